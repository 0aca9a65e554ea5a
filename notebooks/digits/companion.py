# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A shallower model, and the limits of the result
#
# *Represented Is Not Computed*, §4.4 and §3
#
# **Does the same pattern appear with fewer layers?** In the main models, the outputs [take only the
# place D](patch_route.ipynb) from D_ones, the stream where a probe finds the quotient. A model with
# layers to spare might compute things that it never uses. The paper also repeats its causal tests
# with five layers in place of ten, and finds the same. We go from six to four, in one model, as it
# does.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0, 42"; None is the whole group
group = "digits/companion"
models = None  # a file, folder or glob of your own, in place of the group
# Recipe settings. None keeps the group's own, and any other value trains new models.
n_layers = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.seeds import over_models
from circuitbook.interventions import BlockEdge, PatchKeyValue
from circuitbook.notebook import plots, style
from circuitbook.papers import digits
from circuitbook.papers.digits import D_ONES, OUTPUTS, STREAMS

nb.start(globals(), "digits/companion")
depth = nb.recipe("digits", min_layers=2).model.n_layers

# %% [markdown]
# ## The three tests on one query
#
# We [block the route](ablation.ipynb), [patch it at layer 1](patch_layer.ipynb), and [patch it at
# every layer](patch_route.ipynb). 752 is 2123 in base 7, so the source's right answer is 02. We
# chose a query that the block breaks, which it does not do to all.

# %%
source, donor = "N 752 B 7 D 1", "N 752 B 7 D 2"
donor_tokens = digits.encode(digits.parse_prompt(donor)).inputs
tests = {
    "layers 0 and 1 blocked": [BlockEdge(D_ONES, OUTPUTS, [0, 1])],
    "layer 1 patched": [PatchKeyValue(D_ONES, OUTPUTS, [1], donor_tokens)],
    "every layer patched": [PatchKeyValue(D_ONES, OUTPUTS, range(depth), donor_tokens)],
}

loaded = nb.models()
print("the donor's own answer:", digits.ask(loaded[0], donor))
for name, edits in {"untouched": [], **tests}.items():
    print(f"{name:>22}:", digits.ask(loaded[0], source, edits))

# %% tags=["hide-input"]
nb.draw_routes(STREAMS, depth, tests, "**The three tests** of the route from D_ones.")

# %% [markdown]
# ## Every test query


# %%
def rates(pairs):
    return pairs.groupby("seed")[["source_match", "donor_match"]].mean()


forward = over_models(loaded, digits.route_ablation).query("sweep == 'forward'")
one_layer = rates(over_models(loaded, digits.patch_layer))
pairs = over_models(loaded, digits.patch_full_route)
every_layer = {factor: rates(pairs[pairs.differs_in == factor]) for factor in "NBD"}
nb.source(digits.route_ablation, digits.patch_layer, digits.patch_full_route)

# %% tags=["hide-input"]
patches = {"D, at\nlayer 1": one_layer, **every_layer}
PAPER = dict(zip(patches, [(0.2142, 0.6343), (1.0, 0.0), (1.0, 0.0), (0.0, 0.9987)], strict=True))
figure, (left, right) = style.panels(1, 2, height=3.1, width_ratios=[2, 3])
plots.curves(left, forward, "n_blocked", "accuracy", marker="o")
left.plot([0, 2], [0.9989, 0.6446], **style.PAPER)
left.set_xticks(forward.n_blocked.unique())
plots.fraction_axis(left, "early layers blocked", "exact accuracy", "Blocking")
data = plots.match_bars(right, patches, PAPER)
plots.legend(figure)
right.set(title="Patching", xlabel="the donor differs in")
nb.figure(
    "tests",
    figure,
    {"blocking": forward, "patching": data},
    f"**The causal tests with {depth} layers.** Left: the outputs may not read D_ones in the first "
    "layers. Right: they read it from a donor. Diamonds are the paper's five-layer model.",
    alt="Accuracy as more early layers are blocked, and source and donor matches for four patches.",
    main=True,
)

# %% [markdown]
# ## Verdict

# %%
accuracy = forward.groupby("n_blocked").accuracy.mean()
nb.score(
    "D22",
    loaded,
    follows=stats.mean(every_layer["D"].donor_match),
    kept_n=stats.mean(every_layer["N"].source_match),
    kept_b=stats.mean(every_layer["B"].source_match),
    lead=stats.mean(one_layer.donor_match - one_layer.source_match),
    cost=accuracy[0] - accuracy[2],
    exact=accuracy[0],
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
nb.answer(
    nb.holds("D22"),
    f"Yes. With {depth} layers too, the route carries D alone.",
    "No. At least one part of the pattern is missing here.",
    f"A donor with another N leaves {every_layer['N'].source_match.mean():.1%} of answers as they "
    f"were, and one with another B leaves {every_layer['B'].source_match.mean():.1%}.",
    f"One with another D brings its own answer {every_layer['D'].donor_match.mean():.1%} of the "
    f"time, or {one_layer.donor_match.mean():.0%} with layer 1 alone patched.",
    f"Blocking the first two layers takes accuracy from {accuracy[0]:.0%} to {accuracy[2]:.0%}.",
)

# %% [markdown]
# ## What these tests can and cannot show
#
# "Computed" here means *used in forming the answer*. When a probe succeeds at D_ones and donors
# with another N or B change nothing, the quantity is present there and is not used from there.
# Every position shares the same weights, so whatever machinery works at the outputs also runs at
# D_ones, and may leave readable by-products.
#
# The tests cannot show that the model never forms a quotient. It may do so inside the output
# streams, which none of them opens. They also have no positive control. Two studies of our own
# [supply the control](../beyond/bottleneck.ipynb) and [open the
# streams](../beyond/output_streams.ipynb).

# %% [markdown]
# ## Things to try
#
# - Make the donor `"N 583 B 7 D 2"`, with another N and another D at once. The answer should be
#   the *source's* number at the *donor's* place, and not the donor's own.
# - Set `group = "digits/fixed-order"`, a model that only ever saw the fields in one order.
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run digits/companion -p group digits/fixed-order
# ```
