# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Where the first layer is enough
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 21, Figure 30
#
# **Without attention 2, does a two-stage model sort large values better than small ones?** A
# [two-stage sorter](two_algorithms.ipynb) needs its second attention layer, but not at every step.
# When the *gap* to the next value is small, [the first layer often copes alone](gaps.ipynb). The
# paper asks whether that also depends on the value that was just written. In the one model that it
# shows, the first layer does much better on large values.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
group = None  # None is the nearest to the paper's; with seeds or a recipe setting, sorting/main
models = None  # a file, folder or glob of your own, in place of the group
compare = None  # a second group, whose verdicts are shown beside these
n_sequences = 1000  # the lists that decide a model's type
n_events = 200  # the lists built for each bin and gap
gaps = None  # None is the paper's 1, 10 and 50, scaled to this task
show_seeds = True  # draw a thin line for each seed
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.interventions import RemoveAttention
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting import cases
from circuitbook.papers.sorting.gaps import by_value_and_gap, choose_gaps, scaled
from circuitbook.papers.sorting.solution_types import TWO_STAGE
from circuitbook.tasks import IGNORE

settings = nb.start(globals(), "sorting/value_and_gap", audit_last=True)
GROUP = nb.nearest("sorting/paper-kind")
task = nb.recipe("sorting", min_layers=2, group=GROUP).task
grid = choose_gaps(task, settings.gaps, papers=(1, 10, 50))

# %% [markdown]
# ## Single steps by hand
#
# `with_gap` builds a list in which a chosen value's successor lies exactly one gap above it. We
# read the prediction at that step, with attention 2 removed.

# %%
population = nb.population(GROUP)
model = nb.shown(population)
removed = [RemoveAttention(1)]

worked = {}
for gap in grid:
    for current in (0, (task.vocab - gap) // 2, task.vocab - gap - 1):
        one = cases.with_gap(task, 1, gap, values=range(current, current + 1))
        predicted = model(one.inputs, removed)[:, -task.length :].argmax(-1).cpu()
        written = predicted[one.targets != IGNORE].item()
        print(f"gap {gap:2}: after {current:3} comes {current + gap:3}, and it writes {written:3}")
        worked[f"{current} to {current + gap}"] = one.inputs, removed, current

# %% [markdown]
# For each gap, the lines take a small, a middling and a large current value. Where the last two
# numbers agree, the first layer was enough.

# %% tags=["hide-input"]
nb.draw_paths(model.config.n_layers, {"": removed}, "**What is removed** in the steps by hand.")
nb.in_lab([model], worked)

# %% [markdown]
# ## Does the current value matter, over every seed?
#
# We cut the vocabulary into eight bins, and build lists for each bin and gap. Where a bin has no
# value with room for the gap above it, the point is missing.

# %%
cells = population.learned.measure(by_value_and_gap, grid, settings.n_events)
nb.source(by_value_and_gap)

# %% tags=["hide-input"]
# Read from the paper's words: by gap, the accuracy at a share of the vocabulary.
PAPER = {1: {0.05: 0, 0.49: 1, 0.95: 1}, 10: {0.95: 0.7}, 50: {0.05: 0, 0.49: 0, 0.85: 0}}
PAPER = {scaled(task, [gap])[0]: points for gap, points in PAPER.items()}
figure, axes = style.grid(len(grid), columns=3, height=3, sharex=True, sharey=True)
for ax, gap in zip(axes, grid, strict=True):
    own = cells[cells.gap == gap]
    plots.curves_by_type(ax, own, "value", "without_attention_2", settings.show_seeds)
    for share, value in PAPER.get(gap, {}).items():
        ax.plot(share * task.vocab, value, label="the paper's one seed", zorder=5, **style.PAPER)
    label = "accuracy without attention 2" if ax in axes[::3] else ""
    plots.fraction_axis(ax, "current value", label, f"gap {gap}")
plots.legend(figure)
nb.figure(
    "cells",
    figure,
    cells,
    "**Accuracy without attention 2, by current value and gap** (the paper's Figure 30), on "
    f"{settings.n_events} lists a point. Thin lines are seeds, and thick lines are means. "
    "The diamonds are approximate, since the paper describes its curves in words.",
    alt="For each gap, accuracy without attention 2 against the current value, by seed.",
    main=True,
)

# %%
own = cells[cells.type == TWO_STAGE]
at_gap_1 = own[own.gap == 1]
rises = stats.slopes(at_gap_1, "value", "without_attention_2") > 0
by_value = at_gap_1.groupby("value").without_attention_2.mean()
first, last = by_value.head(1).mean(), by_value.tail(1).mean()
unit, widest = (own[own.gap == gap].groupby("model").without_attention_2 for gap in (1, grid[-1]))

# %% tags=["hide-input"]
nb.say(
    f"**At gap 1, a fitted line rises in {rises.sum()} of {len(rises)} two-stage seeds.** Their "
    f"mean accuracy is {first:.0%} on the smallest values, {last:.0%} on the largest, and "
    f"{by_value.min():.0%} at its lowest. Over all values, the first layer alone gets "
    f"{unit.mean().mean():.0%} of steps right at gap 1, and {widest.mean().mean():.0%} at gap "
    f"{grid[-1]}."
    if len(own)
    else "This run has no two-stage model to measure."
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
on = population.of_type(TWO_STAGE)
nulls = {"untrained": nb.no_answers(on)}
nb.score("S23", on, fall=stats.mean(unit.mean() - widest.mean()), nulls=nulls)
nb.score("S40", on, rises=stats.share(rises), ceiling=stats.share(unit.min() >= 0.9), nulls=nulls)
nb.answer(
    nb.holds("S40"),
    "Yes, in most of these seeds."
    if last - first > 0.5
    else "Yes, but far less than in the paper's model.",
    "No, not in most of these seeds.",
    f"Where the next value is just one higher, the first layer alone gets {first:.0%} of steps "
    f"right on the smallest values, and {last:.0%} on the largest.",
    f"The accuracy rises with the value in {rises.mean():.0%} of two-stage models.",
)

# %% [markdown]
# ## Things to try
#
# 1. In the steps by hand, set `removed = []`. Which steps did attention 2 put right?
#    <details><summary>What to expect</summary>Nearly every step is then right. The largest gap
#    gains the most.</details>
# 2. Set `group = "sorting/main"`, whose vocabulary is small for its width. Is there any room to
#    rise at gap 1?
#    <details><summary>What to expect</summary>Little. In many of these seeds, the first layer is
#    nearly perfect at gap 1 for every value.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/value_and_gap -p gaps "5, 20, 100"
# ```

# %% [markdown]
# ## How sure is this?
#
# The paper's figure has sorters with N = 512 values and lists of K = 32. By default we use N = 256
# and K = 16, with nearly the same mean gap, because [those of ours work as the paper's
# do](../../book/guide/departures.md#sorters). Set `group = "sorting/mechanism"` for the larger
# ones.
#
# We say that a seed's accuracy *rises* with the current value if its least-squares slope at gap 1
# is positive, however slightly. The paper gives two pictures of gap 1: in its Figure 3b most seeds
# are perfect there without attention 2, while this appendix's one seed is near chance for small
# values. A seed of the first kind has no room to rise, so we count those too. The *null control*,
# an untrained network, is right only by luck, so any slope that it has is noise.

# %% tags=["hide-input"]
nb.audit()
