# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Common scale, and steering too far
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 13, Figures 7 and 8
#
# **Does the size of the starting weights decide a sorter's type, even when both layers share it?**
# A two-layer sorter either [comes to need its second attention layer](two_algorithms.ipynb)
# (*two-stage*) or does not (*single-stage*). Its weights start as random numbers, drawn from a
# *seed*, whose standard deviation σ is the *initial scale*. The paper finds an even split between
# the two types at tiny scales, single-stage models at large ones, and no simple rule between.
#
# The paper also warns against [steering](steering.ipynb) too far, by starting the second layer much
# larger than the first. The second half of this chapter tests that.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
scales = None  # the common scales σ to try
deltas = None  # the tilts Δ to try beside 0
n_sequences = 1000  # the lists behind each score
n_events = 200  # the lists built for each gap
gaps = None  # None is the paper's, scaled to this task
show_seeds = True  # draw a thin line for each seed
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import pandas as pd

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.seeds import DIVERGED, NOT_LEARNED
from circuitbook.interventions import RemoveAttention
from circuitbook.notebook import plots, style
from circuitbook.notebook.sorting import sweep_plots
from circuitbook.papers.sorting.gaps import by_gap, choose_gaps
from circuitbook.papers.sorting.lengths import by_length
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE

settings = nb.start(globals(), "sorting/initial_scale", audit_last=True)
common_plan = nb.plan("sorting/common-scale", nb.each("init_scale", settings.scales))
tilted_plan = nb.steering_plan()
task = tilted_plan.recipes[0].task
N, K, grid = task.vocab, task.length, choose_gaps(task, settings.gaps)
nb.require_length(tilted_plan.recipes, N)

# %% [markdown]
# ## One seed by hand
#
# Every matrix, and the embedding, starts with the same standard deviation σ. Here is one seed at
# each σ, scored with and without its second attention layer, *attention 2*.

# %%
common = nb.sweep(common_plan)
lists = task.fresh(settings.n_sequences)


def sorts(model, edits=()):
    return lists.exact(model(lists.inputs, edits)[:, K:].argmax(-1)).double().mean()


removed = RemoveAttention(1)
for model in common.where(common.table.seed == common.table.seed.min()).models:
    sigma, intact, alone = model.config.init_scale, sorts(model), sorts(model, [removed])
    print(
        f"σ = {sigma:<5}: sorts {intact:4.0%}; {alone:4.0%} without attention {removed.layer + 1}"
    )

# %% [markdown]
# With the default seed, the type does not follow σ in one direction. The model needs attention 2 at
# one middle scale, and sorts most lists without it on either side. At the largest scale it never
# learns to sort.
#
# ## Every seed
#
# A model has *learned* if it sorts 95% of fresh lists, and is then two-stage if it sorts at most
# half without attention 2. We say that a σ *still learns* if more than half of its seeds do.
# Brackets hold 95% intervals.

# %%
shares = common.shares("init_scale")
nb.table(shares.rename_axis("σ"))

rates = shares["two-stage share"]
learning = rates[shares[TWO_STAGE] + shares[SINGLE_STAGE] > shares[NOT_LEARNED] + shares[DIVERGED]]

# %% tags=["hide-input"]
nb.figure(
    "shares",
    sweep_plots.outcomes(common, "init_scale", "common initial scale σ"),
    common.table,
    "**The type of sorter against the initial scale** (the paper's Figure 7). Left: the share of "
    "two-stage models among those that learned to sort, with 95% intervals. A bar is the share "
    "that failed to learn. Right: the share of lists that each model sorts without its second "
    "attention layer. The scales are evenly spaced, not to scale. In the paper's figure, about "
    "half are two-stage at tiny scales, and almost none at large ones.",
    alt="The share of two-stage seeds at each σ, and each seed's accuracy without attention 2.",
    main=True,
)

# %% tags=["hide-input", "scoring"]
large, small = learning.iloc[-1] if len(learning) else stats.share([]), rates.iloc[0]
ends = common.where(common.table.init_scale.isin([rates.index[0], learning.index.max()]))
nb.score("S27", ends, large=large, small=small)

peak = rates.map(lambda share: share.value).fillna(-1).idxmax()
if len(learning):
    nb.say(
        f"The smallest scale is σ = {rates.index[0]:g}, and the largest that still learns is "
        f"{learning.index.max():g}. The two-stage share is highest at σ = {peak:g}."
    )

# %% [markdown]
# ## Does steering too far have a cost?
#
# We return to the steered models, whose second layer starts larger than their first by a *tilt* Δ,
# and keep the two-stage ones with Δ ≥ 0. The paper's concern is that the layers then stop [dividing
# the work by *gap*](gaps.ipynb), the distance from one sorted value to the next. If they do divide
# it, the first layer can take a gap of 1 by itself. Single-stage models are left out, because they
# pass that test by definition. The table also has *token accuracy*, the share of steps that are
# right, on long lists.

# %%
tilted = nb.sweep(tilted_plan).of_type(TWO_STAGE)
tilted = tilted.where(tilted.table.delta >= 0)
binned = tilted.measure(by_gap, grid, settings.n_events)
long = tilted.measure(by_length, [N // 2, N], settings.n_sequences)

unit = binned[binned.gap == 1]
summary = {"gap 1, without attention 2": unit.groupby("delta").without_attention_2.agg(stats.mean)}
for k, own in long.groupby("eval_length"):
    summary[f"token accuracy at K = {k}"] = own.groupby("delta").token_accuracy.agg(stats.mean)
nb.table(pd.DataFrame(summary).rename_axis("Δ"))
nb.source(by_gap)

# %% tags=["hide-input"]
figure, axes = style.panels(1, 2, sharey=True)
titles = {
    "input_mass": "attention 1 on the input",
    "without_attention_2": "accuracy without attention 2",
}
by_delta = binned.groupby("delta")
for ax, (column, title) in zip(axes, titles.items(), strict=True):
    for (delta, own), colour in zip(by_delta, style.shades(by_delta.ngroups), strict=True):
        plots.curves(ax, own, "gap", column, f"Δ = {delta:g}", settings.show_seeds, color=colour)
    plots.fraction_axis(ax, "gap", "", title)
    plots.log_axis(ax, grid)
plots.legend(figure)
nb.figure(
    "division",
    figure,
    binned,
    "**The division of work in two-stage models, by Δ** (the paper's Figure 8). Thin lines are "
    "seeds, and thick lines are means. "
    "The paper's figure shows less division of work, in some seeds, under the hardest steering.",
    alt="Attention 1's weight on the input, and accuracy without attention 2, by gap and by Δ.",
)

# %% [markdown]
# We first compare the hardest steering with none. But that would also show a cost of steering at
# all. A cost of going *too far* should show between the gentlest steering and the hardest, too.


# %%
def fall(start, end):
    at_start, at_end = unit[(unit.delta == start) & (start < end)], unit[unit.delta == end]
    return stats.difference(at_start.without_attention_2, at_end.without_attention_2)


hardest = max(round(r.model.scales[-1] - r.model.scales[0], 12) for r in tilted_plan.recipes)
cost, beyond_gentle = fall(0, hardest), fall(unit.delta[unit.delta > 0].min(), hardest)

# %% tags=["hide-input", "scoring"]
compared = [tilted.where(tilted.table.delta == delta) for delta in (0, hardest)]
nb.score("S26", compared, cost=cost, beyond_gentle=beyond_gentle)
is_shown = cost.clearly_above(0) and beyond_gentle.clearly_above(0)
nb.say(
    f"**{'Yes' if is_shown else 'We have not shown one'}.** Under the hardest steering, the fall "
    f"in the first layer's own accuracy at gap 1 is {cost:z.2f} against no steering, and "
    f"{beyond_gentle:z.2f} against the gentlest."
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
nb.answer(
    nb.holds("S27"),
    "Yes. A tiny scale gives both types, and a large one mostly single-stage models.",
    "No, not in the way that the paper describes.",
    f"Of the models that learned to sort, {small.value:.0%} are two-stage at our smallest scale, "
    f"and {large.value:.0%} at the largest at which most still learn."
    if pd.notna(small.value - large.value)
    else "",
    f"The highest share, at any scale, is {rates[peak].value:.0%}." if len(learning) else "",
)

# %% [markdown]
# ## Things to try
#
# 1. In the seed by hand, put 2 in place of `common.table.seed.min()`. At which σ is it two-stage?
#    <details><summary>What to expect</summary>At two of the small scales, and again at a large one,
#    with a single-stage model between. The scale shifts the odds, and does not fix the type of any
#    one seed.</details>
# 2. Set `scales = [0.03, 0.3]`. Does the answer survive without the tiny scales?
#    <details><summary>What to expect</summary>No. The smaller of these two gives nearly all
#    two-stage models, and not an even split. The share does not simply fall as σ grows, so it
#    matters where a sweep starts.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/initial_scale -p scales "0.01, 0.3"
# ```

# %% [markdown]
# ## How sure is this?
#
# By default, these models have N = 64 values and lists of K = 8, which is [smaller than the
# paper's](../../book/guide/departures.md#the-sweeps). The intervals on shares are Wilson's. For the
# cost of steering, the *registered* measure, which was fixed beforehand, compares the hardest
# steering with none. The comparison with the gentlest is its *control*, and a pass whose control
# fails is inconclusive.

# %% tags=["hide-input"]
nb.audit()
