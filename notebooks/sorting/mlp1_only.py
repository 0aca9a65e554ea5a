# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What attention 2 reads
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 17, Figures 21 and 22
#
# **Does attention 2 read the first MLP alone, because that MLP drowns out the rest?** In a
# [two-stage sorter](two_algorithms.ipynb), attention 2 picks the next value. What it reads is the
# sum of three parts: the token's embedding, attention 1's output, and the first MLP's output. In 13
# of its 15 models, the paper finds that hiding the first two hardly changes where attention 2
# looks. We repeat that test, and then ask why.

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
from itertools import cycle

import numpy as np
import pandas as pd

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.interventions import EMBED, Drop, attn, mlp  # noqa: F401
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting.pathways import MLP1_ONLY, loudness, mlp1_only
from circuitbook.papers.sorting.solution_types import TWO_STAGE, TypedPopulation

settings = nb.start(globals(), "sorting/mlp1_only", audit_last=True)
CLOSE, HARMLESS = nb.claim("S19").limits["close"], nb.claim("S20").limits["harmless"]
CONSTANT, FACTOR = (nb.claim("X13").limits[name] for name in ("constant", "factor"))

# %% [markdown]
# ## One list by hand
#
# `Drop` hides one part of the residual stream from one reader, while every other reader sees
# everything. Code counts layers from 0, so `attn(1)` is attention 2. We compare its attention rows
# with and without the change by their $\ell_1$ distance: 0 if they are the same, and 2 if they do
# not overlap. Our models come in three *shapes*, with N values and lists of K. We take one
# two-stage model of each.

# %%
hidden = [Drop(EMBED, readers=attn(1)), Drop(attn(0), readers=attn(1))]  # used here and below

population = nb.grid()
PARTS = {"the embedding": "resid_pre", "attention 1": "attn_out", "the first MLP": "mlp_out"}
for _, shape in population.table.groupby(["vocab", "length"]):
    model = nb.shown(population.where(population.table.index.isin(shape.index)))
    one = model.task.fresh(1)
    steps = slice(-one.n_answers, None)  # the positions that write the sorted list

    clean = model.run(one.inputs, record=["pattern", *PARTS.values()])
    changed = model.run(one.inputs, hidden, record=["pattern"])
    distance = (clean["pattern", 1] - changed["pattern", 1]).abs().sum(-1)[..., steps].mean()
    print(f"N = {model.task.vocab}, K = {model.task.length}: the distance is {distance:.3f}")
    for part, name in PARTS.items():
        print(f"  mean norm of {part}: {clean[name, 0][0, steps].norm(dim=-1).mean():.0f}")

# %% [markdown]
# A distance near 0 means that attention 2 looks where it did before. The norms suggest a reason.
# Attention 2 reads through a LayerNorm, which keeps only the direction of the sum, and a part that
# is far longer than the others sets that direction by itself.

# %% tags=["hide-input"]
nb.is_papers_experiment(set(hidden) == set(MLP1_ONLY))
nb.draw_paths(model.config.n_layers, {"": hidden}, "**What attention 2 may no longer read.**")

# %% [markdown]
# ## Does the pattern stay the same, in every model?
#
# We measure the mean distance, and the share of lists that are no longer sorted perfectly: the
# *sample accuracy* that is lost. Single-stage models are the control, since they have no use for
# attention 2.

# %%
results = population.learned.measure(mlp1_only, settings.n_sequences, hidden)
two_stage = results[results.type == TWO_STAGE]
two_stage = two_stage.assign(
    close=two_stage.distance < CLOSE, unharmed=two_stage.accuracy_lost < HARMLESS
)
nb.source(mlp1_only)

# %% tags=["hide-input"]
PAPER = {"distance": [0.005, 0.133, 0.299], "accuracy_lost": [0.0005]}
figure, axes = style.panels(1, 2, height=3.1)
for ax, column, limit in zip(axes, ("distance", "accuracy_lost"), (CLOSE, HARMLESS), strict=True):
    plots.strips(ax, results, column, by={"vocab": "N={}", "length": "K={}"})
    plots.papers_strip(ax, PAPER[column])
    ax.axhline(limit, color=style.GREY, linestyle="--", linewidth=1, label="criterion")
    ax.set_yscale("symlog", linthresh=0.001)
axes[0].set(ylabel="ℓ1 distance", ylim=(0, 2.5))
axes[1].set(ylabel="sample accuracy lost", ylim=(min([-0.002, *2 * results.accuracy_lost]), 1.5))
plots.legend(figure)
nb.figure(
    "restricted",
    figure,
    results,
    "**Attention 2 with parts of its input hidden** (the paper's Figures 21 and 22). Each point is "
    "a model. The axes are logarithmic above 0.001. On the left, the paper's diamonds are its "
    "models of our largest shape, and its two outliers. On the right, the diamond is the most that "
    "any of its other 13 models loses.",
    alt="For each model, the distance between attention 2's two patterns, and the accuracy lost.",
)
shapes, close = two_stage.groupby(["vocab", "length"]), two_stage[two_stage.close]
counts = [shapes.size().rename("models"), shapes[["close", "unharmed"]].sum()]
nb.table(pd.concat([*counts, shapes.distance.median().rename("median distance")], axis=1))
nb.say(
    f"**In {len(close)} of {len(two_stage)} two-stage models, it stays *close*:** below the "
    f"paper's distance of {CLOSE}. And {two_stage.unharmed.sum()} are *unharmed*, losing less than "
    f"{HARMLESS} of their sample accuracy. The table counts them by shape."
)

# %% [markdown]
# ## Does loudness explain the distance?
#
# We call the first MLP's norm, over that of the other two parts together, its *loudness*. Hiding
# those parts turns the sum by an angle of about one over the loudness, so the distance should fall
# in proportion. To span a wide range, we add the two-stage models of all our sweeps.

# %%
on = population.of_type(TWO_STAGE)
measured = two_stage.assign(loudness=on.measure(loudness).loudness.array)

swept = TypedPopulation(nb.shipped("sorting/sweeps"), n=200).of_type(TWO_STAGE)
others = swept.measure(mlp1_only, 50, hidden)
others["loudness"] = swept.measure(loudness, 50).loudness
nb.source(loudness)

# %% tags=["hide-input"]
figure, ax = style.panels(height=3.5)
ends = np.array([0.7 * others.loudness.min(), 1.5 * measured.loudness.max()])
rule = CONSTANT / ends
ax.fill_between(ends, rule / FACTOR, rule * FACTOR, color=style.GREY, alpha=0.15, lw=0)
ax.plot(ends, rule, color=style.GREY, linewidth=1, label=f"{CONSTANT} / loudness")
ax.plot(others.loudness, others.distance, ".", color=style.GREY, label="the sweeps")
colours, markers = cycle([style.SKY, style.ORANGE, style.BLUE]), cycle("s^oD")
for (vocab, length), own in measured.groupby(["vocab", "length"]):
    look = {"color": next(colours), "label": f"N = {vocab}, K = {length}"}
    ax.plot(own.loudness, own.distance, next(markers), **look)
ax.axhline(CLOSE, color=style.GREY, linestyle="--", linewidth=1, label="the paper's limit")
ax.set(xscale="log", yscale="log", xlabel="loudness of the first MLP", ylabel="ℓ1 distance")
plots.legend(figure, columns=3)
columns = ["vocab", "length", "seed", "loudness", "distance"]
nb.figure(
    "loudness",
    figure,
    {"the shapes": measured[columns], "the sweeps": others[columns]},
    "**The louder the first MLP, the less attention 2 misses the rest.** Each point is a two-stage "
    "model. Loudness is the size of that MLP's output over the rest of the stream, and the "
    "distance is how far attention 2's weights move when the rest is hidden: twice the share "
    "of them that is redirected. Colours are the groups that the answer compares, by their "
    f"medians. The line is our rule, and the band reaches a factor of {FACTOR:g} to either side.",
    alt="Distance against loudness, on logarithmic axes, with the models along a falling line.",
    main=True,
)


# %%
def fits(rows):
    return (rows.distance * rows.loudness / CONSTANT).between(1 / FACTOR, FACTOR)


every = pd.concat([measured, others])
logs = np.log(every[["loudness", "distance"]])
nb.say(
    f"**{fits(every).sum()} of these {len(every)} models lie in the band.** On these axes, the "
    f"slope is {logs.distance.cov(logs.loudness) / logs.loudness.var():.2f}, and the correlation "
    f"{logs.distance.corr(logs.loudness):.2f}."
    if len(every) > 1
    else "This run has too few two-stage models for a line."
)

# %% [markdown]
# The paper has two outliers, at distances of 0.133 and 0.299. The line suggests that their first
# MLPs are quiet, which we cannot check without their weights.

# %% [markdown]
# ## Answer


# %% tags=["hide-input", "scoring"]
def closeness(rows):
    return {"close": stats.share(rows.distance < CLOSE), "median": stats.median(rows.distance)}


def explained(rows):
    return {"fits": stats.share(fits(rows)), "loudness": stats.median(rows.loudness)}


untrained, tested = on.untrained(), on.where(on.table.vocab == on.table.vocab.max())
blank = untrained.measure(mlp1_only, 10, hidden)
blank["loudness"] = untrained.measure(loudness, 10).loudness
nb.score("S19", on, **closeness(two_stage), nulls={"untrained": closeness(blank)})
nb.score(
    "S20",
    on.having(close),
    unharmed=stats.share(close.unharmed),
    of_all=stats.share(two_stage.unharmed),
    nulls={"untrained": nb.no_answers(on.having(close))},
)
own, own_blank = (rows[rows.model.isin(tested.table.index)] for rows in (measured, blank))
nb.score("X13", tested, **explained(own), nulls={"untrained": explained(own_blank)})

typical = measured.groupby("vocab")[["loudness", "distance"]].median().sort_values("loudness")
nb.answer(
    nb.holds("X13"),
    "Yes. The louder that MLP is, the less attention 2 misses the rest."
    if nb.holds("S19")
    else "Only in part. The larger, or “louder”, that MLP's output is, the less the rest matters, "
    "but most of our models are not loud enough.",
    "Only in part. Louder models miss the rest less, but our rule for how much does not hold."
    if logs.distance.corr(logs.loudness) < -0.5
    else "No. Loudness does not predict how much attention 2 misses the rest.",
    *(
        f"In our loudest group of models, hiding the rest redirects {row.distance / 2:.1%} of the "
        f"second attention, where the paper allows {CLOSE / 2:.1%}."
        for row in typical.tail(1).itertuples()
    ),
    *(
        f"In our quietest group, it redirects {row.distance / 2:.1%}."
        for row in typical[:-1].head(1).itertuples()
    ),
)

# %% [markdown]
# ## Things to try
#
# 1. Keep only one of the two `Drop`s in `hidden`. Which part accounts for the distance?
#    <details><summary>What to expect</summary>Mostly attention 1's output, which is the longer of
#    the two. A loud model sorts without either.</details>
# 2. Hide the first MLP instead, with `hidden = [Drop(mlp(0), readers=attn(1))]`.
#    <details><summary>What to expect</summary>The distance nears its maximum of 2, and two-stage
#    models stop sorting.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/mlp1_only -p group sorting/mechanism
# ```

# %% [markdown]
# ## How sure is this?
#
# The paper pools 40 models of eight shapes. For its two claims, we pool our three: the small
# `sorting/main`, and `sorting/paper-size-unsteered` and `sorting/mechanism`, which are two of the
# paper's. The second claim concerns only the models whose pattern stays close. Our own claim, on
# loudness, is scored on the largest shape alone. The sweeps only fill in the figure, on fewer
# lists.
#
# As a *null control*, we hide the same parts in these seeds before training, on a few lists:
# attention that is nearly even hardly moves, whatever it reads. The tables below the cards have
# that distance by shape, and then the five trained models whose attention changes most.

# %% tags=["hide-input"]
nb.audit()
nb.table(blank.groupby(["vocab", "length"]).distance.median().to_frame("distance, untrained"))
outliers = measured.sort_values("distance", ascending=False, ignore_index=True).head(5)
nb.table(outliers[[*columns, "accuracy_lost"]])
