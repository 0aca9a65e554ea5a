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
# **Can the first layer's outputs be thrown away once the next part has read them?** Every part of a
# transformer adds its output to one running sum, the *residual stream*, and the *readout* turns the
# final sum into a prediction. For a [two-stage sorter](two_algorithms.ipynb), the paper describes a
# pipeline: attention 1's output (a1) matters only to the first MLP, and that MLP's output (m1) only
# to the second layer. If so, we can take each out of the sum once it has been read.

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
from circuitbook.claims.claim import Criterion
from circuitbook.interventions import READOUT, Drop, attn, mlp
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting.pathways import REMOVALS, clean_up
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE

settings = nb.start(globals(), "sorting/clean_up", audit_last=True)
AGREES = nb.claim("S22").limits["agrees"]

# %% [markdown]
# ## One list by hand
#
# `Drop` hides a part from some readers. Code counts layers from 0, so `attn(0)` is attention 1. The
# paper tests two removals separately, and concludes that both parts can go. We also test them
# together. Here are the first 16 predictions of one model, with the paper's usual N = 256 values if
# we have one.

# %%
no_a1 = Drop(attn(0), readers=[attn(1), mlp(1), READOUT])
no_m1 = Drop(mlp(0), readers=READOUT)
removals = {"no_a1": [no_a1], "no_m1": [no_m1], "neither": [no_a1, no_m1]}  # used here and below

population = nb.grid()
from_usual = (population.table.vocab - 256).abs()
model = nb.shown(population.where(from_usual == from_usual.min()))
one = model.task.fresh(1)
print(f"N = {model.task.vocab}, K = {model.task.length}")

for name, edits in {"clean": [], **removals}.items():
    predicted = model(one.inputs, edits)[0, -one.n_answers :].argmax(-1)
    print(f"{name:>7}:", *(f"{value:3}" for value in predicted[:16].tolist()))

# %% [markdown]
# Read each row against the first. Where they agree, the model did not need the hidden part at that
# step.

# %% tags=["hide-input"]
nb.is_papers_experiment(removals == removals | REMOVALS)
nb.draw_paths(model.config.n_layers, removals, "**The removals.** A dashed arrow is a hidden read.")

# %% [markdown]
# ## Which removals do the models survive?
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
    "Each point is a model, with N values and lists of K. At 1, it did not need the part. The "
    "diamonds are the paper's: on the left its lowest and mean value, and in the middle the same "
    "for its 12 models that cope, and the range of its other 5.",
    alt="Each model's agreement with its clean predictions after each removal, by shape.",
    main=True,
)

# %%
agrees, both = two_stage.no_m1 >= AGREES, two_stage.neither >= AGREES


def lowest(rows):
    shapes = rows.groupby("vocab").no_a1
    return ", ".join(f"{own.min():.1%} at N = {n}" for n, own in shapes) or "unknown"


def passing(rows):
    shapes = (rows.no_m1 >= AGREES).groupby(rows.vocab)
    return ", ".join(f"{own.sum()} of {len(own)} at N = {n}" for n, own in shapes) or "none"


nb.say(
    f"**Without a1,** the least that a two-stage model keeps is {lowest(two_stage)}. "
    f"**Without m1** at the readout, {agrees.sum()} of {len(two_stage)} keep {AGREES:.0%} or more: "
    f"{passing(two_stage)}. With both parts gone, {both.sum()} do."
)

# %% [markdown]
# ## Answer


# %% tags=["hide-input", "scoring"]
def without_a1(rows):
    return {"lowest": stats.extreme(rows.no_a1, min)}


def without_m1(rows):
    return {
        "agrees": stats.share(rows.no_m1 >= AGREES),
        "both": stats.share(rows.neither >= AGREES),
    }


on = learned.where(needs_second)
blank = on.untrained().measure(clean_up, 20, removals)
nb.score("S21", on, **without_a1(two_stage), nulls={"untrained": without_a1(blank)})
nb.score("S22", on, **without_m1(two_stage), nulls={"untrained": without_m1(blank)})
spares_a1 = two_stage.no_a1.map(Criterion(nb.claim("S21").values["lowest"][1]).allows)
nb.answer(
    nb.holds("S21"),
    {
        True: "Yes, both attention 1's and, in most models, the first MLP's.",
        False: "Only in part. Attention 1's can, but the readout often needs the first MLP's.",
        None: "Only in part. Attention 1's can, but untrained networks also pass the MLP's test.",
    }[nb.holds("S22")],
    "No. Some models still need attention 1's output after the first MLP has read it.",
    f"Of our two-stage models, {1 - spares_a1.mean():.0%} need that output later on, "
    f"and without it the worst keeps only {two_stage.no_a1.min():.0%} of its predictions.",
    f"The readout needs the first MLP's output in {1 - agrees.mean():.0%} of the models.",
)

# %% [markdown]
# ## Things to try
#
# 1. Add `"no_a2": [Drop(attn(1), readers=READOUT)]` to `removals`. Does attention 2 reach the
#    readout directly, or through the second MLP?
#    <details><summary>What to expect</summary>Through the second MLP. Without the direct path, a
#    model of the paper's size keeps nearly all its predictions.</details>
# 2. Add `"unread": [Drop(attn(0), readers=mlp(0))]`, which hides a1 from the first MLP alone.
#    <details><summary>What to expect</summary>Most predictions change. So a1 is essential, until
#    that MLP has read it.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/clean_up -p group sorting/mechanism
# ```

# %% [markdown]
# ## How sure is this?
#
# The paper pools 40 models of eight shapes. We pool our three: the small `sorting/main`, and
# `sorting/paper-size-unsteered` and `sorting/mechanism`, which are two of the paper's.
#
# As a *null control*, we make the same removals in these seeds before training, on a few lists: a
# part that does nothing yet is not missed either. A shape that passes untrained gives no evidence,
# so the table below the cards has each shape's median.

# %% tags=["hide-input"]
nb.audit()
nb.table(blank.groupby(["vocab", "length"])[list(removals)].median().add_suffix(", untrained"))
nb.say(
    f"Before training, the least that is kept without a1 is {lowest(blank)}, and those that pass "
    f"without m1 are {passing(blank)}."
)
