# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Ablating the route
#
# *Represented Is Not Computed*, §2.3, Figure 3A
#
# **Do the outputs need to read D_ones only in the early layers?** D_ones is the residual stream at
# the prompt's token for the place D, where [a probe finds the quotient](probes.ipynb). If the two
# output streams picked up a finished quotient there, the layers after it forms should matter most.
# The paper finds the opposite: the read at layer 1 matters, and those in the deep layers do not. We
# cut that one read, at some layers.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0, 42"; None is the whole group
group = "digits/main"
models = None  # a file, folder or glob of your own, in place of the group
# Recipe settings. None keeps the group's own, and any other value trains new models.
n_layers = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.patching import cumulative_ablation
from circuitbook.analysis.seeds import over_models
from circuitbook.interventions import BlockEdge
from circuitbook.notebook import plots, style
from circuitbook.papers import digits
from circuitbook.papers.digits import OUTPUTS, STREAMS

nb.start(globals(), "digits/ablation")
depth = nb.recipe("digits", min_layers=2).model.n_layers

# %% [markdown]
# ## One query by hand
#
# An *ablation* removes a part, to see what breaks. `BlockEdge` stops some positions from attending
# to another at some layers, and changes nothing else. Layers count from 0, and attention at layer 1
# reads what layer 0 wrote. 583 is 1462 in base 7, so the right answer here is 06.

# %%
STREAM = "D_ones"  # the stream that the outputs may not read, here and below
position = STREAMS.index(STREAM)

cuts = {
    "the first two layers": [BlockEdge(position, OUTPUTS, layers=[0, 1])],
    "the deeper half": [BlockEdge(position, OUTPUTS, layers=range(depth // 2, depth))],
}
loaded = nb.models()
source = "N 583 B 7 D 1"
for name, edits in {"nothing": [], **cuts}.items():
    print(f"with {name} cut:", digits.ask(loaded[0], source, edits))

# %% tags=["hide-input"]
nb.is_papers_experiment(STREAM == "D_ones")
nb.draw_routes(STREAMS, depth, cuts, f"**The two cuts** of the route from {STREAM} to the outputs.")
tokens = digits.encode(digits.parse_prompt(source)).inputs
nb.in_lab(loaded[:1], {f"{name} cut": (tokens, edits) for name, edits in cuts.items()})

# %% [markdown]
# ## Every test query and seed
#
# The *forward* sweep blocks layer 0, then layers 0 and 1, and so on. The *reverse* sweep starts
# from the last layer.


# %%
def sweep_both_ways(model):
    examples = digits.encode(digits.held_out(model, "test"))
    return cumulative_ablation(model, examples, position, OUTPUTS)


sweeps = over_models(loaded, sweep_both_ways)
forward, reverse = sweeps[sweeps.sweep == "forward"], sweeps[sweeps.sweep == "reverse"]
nb.source(cumulative_ablation)

# %% tags=["hide-input"]
PAPER_FORWARD = {0: 0.9983, 1: 0.9983, 2: 0.7308, 3: 0.5585} | {depth: 0.3206}
PAPER_REVERSE = {0: 0.3206, 1: 0.3506, 2: 0.9104, 4: 0.9975} | {depth: 0.9983}
figure, (left, right) = style.panels(1, 2, height=3.1, sharey=True)
plots.curves(left, forward, "n_blocked", "accuracy", "ours", band=True, marker="o")
from_layer = reverse.assign(first=depth - reverse.n_blocked)
plots.curves(right, from_layer, "first", "accuracy", "ours", band=True, marker="o")
for ax, values in ((left, PAPER_FORWARD), (right, PAPER_REVERSE)):
    known = {x: y for x, y in values.items() if x <= depth}
    ax.plot(list(known), list(known.values()), label="the paper, for D_ones", **style.PAPER)
left.set_xticks(range(depth + 1), ["none", *range(depth - 1), "all"])
right.set_xticks(range(depth + 1), ["all", *range(1, depth), "none"])
right.invert_xaxis()
plots.fraction_axis(left, "blocked from layer 0 through", "exact accuracy", "Forward sweep")
plots.fraction_axis(right, "blocked from the last layer back through", "", "Reverse sweep")
plots.legend(figure)
nb.figure(
    "sweeps",
    figure,
    sweeps,
    f"**Test accuracy with the route from {STREAM} blocked** (the paper's Figure 3A). Thin lines "
    "are seeds, and the band is the 95% interval. Diamonds are the values that the paper states "
    "for its ten-layer models, layer for layer.",
    alt="Exact accuracy as the route is blocked at more layers, from the front and from the back.",
    main=True,
)

# %% [markdown]
# ## Verdicts
#
# A *null control* asks whether a network without the mechanism would pass too, but an untrained one
# has no accuracy to lose, so its staying low under every cut counts for nothing.


# %%
def blocked(sweep, count):
    return stats.mean(sweep[sweep.n_blocked == count].accuracy)


clean, first, early, every = (blocked(forward, count) for count in (0, 1, 2, depth))
deep, late = blocked(reverse, depth - depth // 2), blocked(reverse, depth - 1)

costs = {"cost": clean.value - early.value, "first_cost": clean.value - first.value}
nulls = {"untrained": nb.no_answers(loaded)}

nb.score("D10", loaded, early=early, **costs, nulls=nulls)
nb.score("D11", loaded, accuracy=every, nulls=nulls)
# The early cuts are this one's contrast: they show that a cut can do harm.
nb.score("D12", loaded, accuracy=deep, change=deep.value - clean.value, **costs, nulls=nulls)
nb.score("D13", loaded, accuracy=late, change=late.value - every.value, nulls=nulls)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
nb.answer(
    nb.holds("D10", "D11", "D12"),
    f"Yes. The outputs need {STREAM} from layer 1, and have finished with it by the deeper half.",
    f"No. The outputs' need for {STREAM} does not follow the paper's pattern.",
    f"Accuracy is {clean.value:.1%} with nothing cut, and {first.value:.1%} with layer 0 cut.",
    f"Cutting layers 0 and 1 leaves {early.value:.1%}, and cutting from layer {depth // 2} on "
    f"leaves {deep.value:.1%}.",
)

# %% [markdown]
# Blocking puts the model in a state that it never met in training, and shows only *when* the route
# matters. The [next chapter](patch_layer.ipynb) patches what the route carries instead.

# %% [markdown]
# ## Things to try
#
# - Set `STREAM = "N_ones"`. Until which layer do the outputs go on reading the number?
# - In the query by hand, cut one output alone, with `OUTPUTS[:1]` and then `OUTPUTS[1:]`. Which
#   output needs the route for this query?
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run digits/ablation -p group digits/companion
# ```
