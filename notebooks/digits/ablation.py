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
# **Do the outputs need to read D_ones only in the early layers?** The model is asked for [the digit
# at place D of a number N in base B](setup.ipynb). Its *outputs*, the two positions that write the
# answer, can attend to D_ones, the residual stream at D's token, where [a probe finds the
# quotient](probes.ipynb) $\lfloor N / B^D \rfloor$. We block that attention at chosen layers. If
# the outputs picked up a finished quotient, the layers after it forms should matter most. The paper
# finds the opposite: layer 1 matters, and the deep layers do not.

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

nb.start(globals(), "digits/ablation", audit_last=True)
depth = nb.recipe("digits", min_layers=2).model.n_layers

# %% [markdown]
# ## One query by hand
#
# An *ablation* removes a part, to see what breaks. The part here is a *route*: the outputs'
# attention to one stream. `BlockEdge` cuts it at some layers, and changes nothing else. Layers
# count from 0, and attention at layer 1 reads what layer 0 wrote. 583 is 1462 in base 7, so the
# right answer here is 06.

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

# %% [markdown]
# With the defaults, the early cut spoils the answer, although the outputs may still read D_ones at
# every later layer. The deep cut changes nothing. So for this query, the outputs take what they
# need early.

# %% tags=["hide-input"]
nb.is_papers_experiment(STREAM == "D_ones")
nb.draw_routes(
    STREAMS,
    depth,
    cuts,
    f"**The two cuts** of the route from {STREAM} to the outputs. Each column is one position's "
    "stream, and layers run upward. The dashed arrows are the reads that are blocked.",
)
tokens = digits.encode(digits.parse_prompt(source)).inputs
nb.in_lab(loaded[:1], {f"{name} cut": (tokens, edits) for name, edits in cuts.items()})

# %% [markdown]
# ## Every test query and seed
#
# The *forward* sweep blocks layer 0, then layers 0 and 1, and so on. It shows when the outputs
# begin to need the route. The *reverse* sweep starts from the last layer, and shows when they have
# finished with it.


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
    f"**Share of test queries answered correctly, as the outputs lose sight of {STREAM}** (the "
    "paper's Figure 3A). Left: more and more layers are blocked, starting from the first. Right: "
    "starting from the last. Thin lines are our seeds, and the band is the 95% interval of their "
    "mean. Diamonds are the paper's ten-layer models, at the same layer numbers.",
    alt="Exact accuracy as the route is blocked at more layers, from the front and from the back.",
    main=True,
)

# %% [markdown]
# Look for the step at which each curve falls. If both fall at the same layer, the read at that
# layer matters most.


# %%
def blocked(sweep, count):
    return stats.mean(sweep[sweep.n_blocked == count].accuracy)


clean, first, early, every = (blocked(forward, count) for count in (0, 1, 2, depth))
deep, late = blocked(reverse, depth - depth // 2), blocked(reverse, depth - 1)

nb.say(
    f"Accuracy is {clean.value:.1%} with nothing blocked, {first.value:.1%} with layer 0 blocked, "
    f"and {early.value:.1%} with layer 1 blocked too. With every layer blocked it is "
    f"{every.value:.1%}, and opening layer 0 alone makes that {late.value:.1%}."
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
costs = {"cost": clean.value - early.value, "first_cost": clean.value - first.value}
nulls = {"untrained": nb.no_answers(loaded)}

nb.score("D10", loaded, early=early, **costs, nulls=nulls)
nb.score("D11", loaded, accuracy=every, nulls=nulls)
# The early cuts are this one's contrast: they show that a cut can do harm.
nb.score("D12", loaded, accuracy=deep, change=deep.value - clean.value, **costs, nulls=nulls)
nb.score("D13", loaded, accuracy=late, change=late.value - every.value, nulls=nulls)

nb.answer(
    nb.holds("D10", "D11", "D12"),
    f"Yes. The outputs need {STREAM} as early as layer 1, but hardly in the deeper half.",
    f"No. The outputs' need for {STREAM} does not follow the paper's pattern.",
    f"Blocking it at layers 0 and 1 takes accuracy from {clean.value:.1%} to {early.value:.1%}.",
    f"Blocking it in the deeper half of the layers leaves {deep.value:.1%}.",
)

# %% [markdown]
# Blocking puts the model in a state that it never met in training, and shows only *when* the route
# matters. The [next chapter](patch_layer.ipynb) patches what the route carries instead.

# %% [markdown]
# ## Things to try
#
# 1. Set `STREAM = "B_ones"`, and then `"N_ones"`. Until which layer do the outputs go on reading
#    the base, and the number?
#    <details><summary>What to expect</summary>The base is like D: layer 1 matters, and the deep
#    layers do not. The number is the opposite. Blocking the first two layers costs nothing, and
#    each later one costs a little, up to the last.</details>
# 2. In the query by hand, cut one output alone, with `OUTPUTS[:1]` and then `OUTPUTS[1:]`. Which
#    output needs the route?
#    <details><summary>What to expect</summary>Only the second, which writes the 6. In base 7 the
#    answer's first digit is 0 at every place, so the first output has no need of D.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run digits/ablation -p group digits/companion
# ```

# %% [markdown]
# ## How sure is this?
#
# A *null control* asks whether a network without the mechanism would pass too. An untrained one has
# no accuracy to lose, so its staying low under every cut counts for nothing. That the deep cut does
# no harm counts only in *contrast* with the early cut, which shows that a cut can.

# %% tags=["hide-input"]
nb.audit()
