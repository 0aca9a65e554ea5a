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
# **Does the paper's result hold in a model with fewer layers?** The model is asked for [the digit
# at place D of a number N in base B](setup.ipynb). A probe finds the quotient
# $\lfloor N / B^D \rfloor$ at D_ones, the residual stream at D's token, yet the positions that
# write the answer [take only D from there](patch_route.ipynb). Perhaps only a model with layers to
# spare holds things that it never uses. So the paper repeats its tests with five layers in place of
# ten, and finds the same. We go from six to four.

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

nb.start(globals(), "digits/companion", audit_last=True)
depth = nb.recipe("digits", min_layers=2).model.n_layers

# %% [markdown]
# ## The three tests on one query
#
# The *route* is the attention of the two output positions to D_ones. We [block it](ablation.ipynb)
# at the first two layers. Then we *patch* it, [at layer 1](patch_layer.ipynb) and [at every
# layer](patch_route.ipynb): the model runs one prompt, the *source*, but its outputs read the
# D_ones of another, the *donor*. 752 is 2123 in base 7, so the source's right answer is 02, and the
# donor's is 01.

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

# %% [markdown]
# With the defaults, the block gives a wrong answer, so the outputs need the route early. Both
# patches give the donor's answer, so the route tells them which place is wanted. We chose a query
# that the block breaks, which it does not do to all.

# %% tags=["hide-input"]
nb.draw_routes(
    STREAMS,
    depth,
    tests,
    "**The three tests** of the route from D_ones. Each column is one position's stream, and "
    "layers run upward.",
)

# %% [markdown]
# ## Every test query
#
# The patch at every layer now has three donors for each source, which differ from it in N, in B or
# in D. If the route carried a quotient, all three would change the answer.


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
    f"**Blocking and patching a model with {depth} layers.** Left: its accuracy when the output "
    "positions may not read D_ones in the first layers. Right: whose answer comes out when they "
    "read it from another prompt, the donor, in place of their own, the source. The first pair "
    "of bars patches layer 1 alone, and the others every layer. Diamonds are the paper's "
    "five-layer model.",
    alt="Accuracy as more early layers are blocked, and source and donor matches for four patches.",
    main=True,
)

# %%
accuracy = forward.groupby("n_blocked").accuracy.mean()
nb.say(
    f"Blocking the first two layers takes accuracy from {accuracy[0]:.0%} to {accuracy[2]:.0%}. "
    f"Patching layer 1 alone brings the donor's answer {one_layer.donor_match.mean():.0%} of the "
    "time."
)

# %% [markdown]
# ## What these tests can and cannot show
#
# In the paper's title, "computed" means *used in forming the answer*. When a probe succeeds at
# D_ones and donors with another N or B change nothing, the quantity is present there and is not
# used from there. Every position shares the same weights, so whatever machinery works at the
# outputs also runs at D_ones, and may leave readable by-products.
#
# The tests cannot show that the model never forms a quotient. It may do so inside the output
# streams, which none of them opens. They also have no *positive control*: a model that does send N
# and B along this route, to show that the patch would notice. Two studies of our own [supply the
# control](../beyond/bottleneck.ipynb) and [open the streams](../beyond/output_streams.ipynb).

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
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

nb.answer(
    nb.holds("D22"),
    f"Yes. With {depth} layers too, the answer takes only D from D_ones.",
    "No. At least one part of the pattern is missing here.",
    "Taking D_ones from a prompt with another N leaves "
    f"{every_layer['N'].source_match.mean():.1%} of the answers as they were, and from one with "
    f"another B, {every_layer['B'].source_match.mean():.1%}.",
    "Taking it from a prompt with another D brings that prompt's answer "
    f"{every_layer['D'].donor_match.mean():.1%} of the time.",
)

# %% [markdown]
# ## Things to try
#
# 1. Make the donor `"N 583 B 7 D 2"`, with another N and another D at once. Which answer will the
#    patches give?
#    <details><summary>What to expect</summary>The digit of the *source's* number at the *donor's*
#    place, and not the donor's own answer. The route brings D, and leaves N behind.</details>
# 2. Set `group = "digits/fixed-order"`, a model that only ever saw N, B and D in that order. Which
#    part of the pattern changes?
#    <details><summary>What to expect</summary>The layer. This model still takes only D from D_ones,
#    but it does so at layer 0. So blocking that layer alone ruins it, and patching layer 1 does
#    next to nothing.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run digits/companion -p group digits/fixed-order
# ```

# %% [markdown]
# ## How sure is this?
#
# Like the paper, we test one shallower model, so by default there is no interval over seeds. The
# card holds it to the criteria that the main models faced.

# %% tags=["hide-input"]
nb.audit()
