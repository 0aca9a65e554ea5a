# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Used once, then discarded
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 20, Figure 29
#
# **Can the first layer's outputs be thrown away once the next part has read them?** The final
# residual stream is a sum of five parts: the embedding e, and the outputs of each attention (a1,
# a2) and MLP (m1, m2). The paper describes a pipeline, in which a1 matters only to the first MLP,
# and m1 only to the second block, so that the readout could do with $e + a_2 + m_2$.
#
# The paper pools 40 models of eight shapes. We pool our three shapes, and draw each apart: the
# small `sorting/main`, and `sorting/paper-size-unsteered` and `sorting/mechanism`, which are two of
# the paper's.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
group = "sorting/all-shapes"  # the paper's grid of 40 models at paper scale
models = None  # a file, folder or glob of your own, in place of the group
vocabs = None  # with lengths, a grid of your own
lengths = None
n_sequences = 1000  # the lists behind each score
# Recipe settings. None keeps the group's own, and any other value trains new models.
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.interventions import READOUT, Drop, attn, mlp
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting.pathways import REMOVALS, clean_up
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE

settings = nb.start(globals(), "sorting/clean_up")
AGREES = nb.claim("S22").limits["agrees"]

# %% [markdown]
# ## One list by hand
#
# `Drop` hides a part from some readers. Code counts layers from 0, so `attn(0)` is attention 1. The
# paper tests two removals separately, and concludes that both parts can go. We also test them
# together. Here are the first 16 predictions of one model of the largest shape.

# %%
no_a1 = Drop(attn(0), readers=[attn(1), mlp(1), READOUT])
no_m1 = Drop(mlp(0), readers=READOUT)
removals = {"no_a1": [no_a1], "no_m1": [no_m1], "neither": [no_a1, no_m1]}  # used here and below

population = nb.grid()
model = nb.shown(population.where(population.table.vocab == population.table.vocab.max()))
one = model.task.fresh(1)
print(f"N = {model.task.vocab}, K = {model.task.length}")

for name, edits in {"clean": [], **removals}.items():
    predicted = model(one.inputs, edits)[0, -one.n_answers :].argmax(-1)
    print(f"{name:>7}:", *(f"{value:3}" for value in predicted[:16].tolist()))

# %% tags=["hide-input"]
nb.is_papers_experiment(removals == removals | REMOVALS)
nb.draw_paths(model.config.n_layers, removals, "**The removals.** A dashed arrow is a hidden read.")

# %% [markdown]
# ## Every model
#
# The measure is the share of steps at which the prediction stays the same. This appendix has its
# own rule for the types, which we follow from here on: a model is two-stage if its *token*
# accuracy without attention 2 is below 0.9.

# %%
learned = population.learned
needs_second = learned.table.ablated_token_accuracy < 0.9

results = learned.measure(clean_up, settings.n_sequences, removals)
results["type"] = results.model.map(needs_second).map({True: TWO_STAGE, False: SINGLE_STAGE})
two_stage = results[results.type == TWO_STAGE]

nb.table(two_stage.groupby(["vocab", "length"])[list(removals)].median())
nb.source(clean_up)

# %% tags=["hide-input"]
PAPER = {"no_a1": [0.985, 0.999], "no_m1": [0.02, 0.47, 0.91, 0.976]}
TITLES = {"no_a1": "no a1 after MLP 1", "no_m1": "no m1 at the readout", "neither": "both removals"}
figure, axes = style.grid(len(removals), 3, height=2.9, sharey=True)
for ax, name in zip(axes, removals, strict=True):
    plots.strips(ax, results, name, by={"vocab": "N={}", "length": "K={}"})
    if name in PAPER:
        plots.papers_strip(ax, PAPER[name])
    ax.tick_params(axis="x", labelsize=8.5)
    plots.fraction_axis(ax, "", "predictions unchanged" * (ax in axes[::3]), TITLES.get(name, name))
plots.legend(figure)
nb.figure(
    "agreement",
    figure,
    results,
    "**Agreement with the unchanged model** (the paper's Figure 29, and both removals together). "
    "Each point is a model; at 1, it did not need the part. Left, the diamonds are the paper's "
    "lowest and mean two-stage values. Middle, they are the lowest and mean of its 12 models that "
    "pass, and the range of its 5 that fail.",
    alt="Each model's agreement with its clean predictions after each removal, by shape.",
    main=True,
)

# %% [markdown]
# ## Verdicts
#
# They pool the shapes, as the paper does. As a *null control*, we make the same removals in these
# seeds before training, on a few lists: a part that does nothing yet is not missed either.


# %%
def without_a1(results):
    return {"lowest": stats.extreme(results.no_a1, min)}


def without_m1(results):
    return {
        "agrees": stats.share(results.no_m1 >= AGREES),
        "both": stats.share(results.neither >= AGREES),
    }


on = learned.where(needs_second)
blank = on.untrained().measure(clean_up, 20, removals)
nb.table(blank.groupby(["vocab", "length"])[list(removals)].median().add_suffix(", untrained"))
nb.score("S21", on, **without_a1(two_stage), nulls={"untrained": without_a1(blank)})
nb.score("S22", on, **without_m1(two_stage), nulls={"untrained": without_m1(blank)})

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
agrees, both = two_stage.no_m1 >= AGREES, two_stage.neither >= AGREES


def lowest(results):
    shapes = results.groupby("vocab").no_a1
    return ", ".join(f"{own.min():.1%} at N = {n}" for n, own in shapes) or "unknown"


def passing(results):
    shapes = (results.no_m1 >= AGREES).groupby(results.vocab)
    return ", ".join(f"{own.sum()} of {len(own)} at N = {n}" for n, own in shapes) or "none"


nb.answer(
    nb.holds("S21"),
    {
        True: "Yes, both attention 1's and, in most models, the first MLP's.",
        False: "Only in part. Attention 1's can, but the readout often needs the first MLP's.",
        None: "Only in part. Attention 1's can, but untrained networks also pass the MLP's test.",
    }[nb.holds("S22")],
    "No. Some models still need attention 1's output after the first MLP has read it.",
    "The lowest share of predictions that a two-stage model keeps without a1 is "
    f"{lowest(two_stage)}.",
    f"Without m1 at the readout, {agrees.sum()} of {len(two_stage)} keep {AGREES:.0%} or more: "
    f"{passing(two_stage)}.",
    f"With both parts gone, {both.sum()} do.",
    f"Before training, the lowest share without a1 is {lowest(blank)}, and those that pass "
    f"without m1 are {passing(blank)}. A shape that passes untrained gives no evidence.",
)

# %% [markdown]
# ## Things to try
#
# - Add `"no_a2": [Drop(attn(1), readers=READOUT)]` to `removals`. Does attention 2 reach the
#   readout directly, or through the second MLP?
# - Add `"unread": [Drop(attn(0), readers=mlp(0))]`, which hides a1 from the first MLP alone. The
#   pipeline says that this is fatal.
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/clean_up -p group sorting/mechanism
# ```
