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
# **Does the size of the initial weights decide a sorter's type, even when both layers share it?**
# The paper finds an even split between [the two types](two_algorithms.ipynb) at tiny scales,
# single-stage models at large ones, and no simple rule between. It also warns that
# [steering](steering.ipynb) with a much larger second layer gives two-stage models that divide
# their work less well.
#
# By default, these models have N = 64 values and lists of K = 8, which is [smaller than the
# paper's](../../book/guide/departures.md#the-sweeps).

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

settings = nb.start(globals(), "sorting/initial_scale")
common_plan = nb.plan("sorting/common-scale", nb.each("init_scale", settings.scales))
tilted_plan = nb.steering_plan()
task = tilted_plan.recipes[0].task
N, K, grid = task.vocab, task.length, choose_gaps(task, settings.gaps)
nb.require_length(tilted_plan.recipes, N)

# %% [markdown]
# ## One seed by hand
#
# Every matrix, and the embedding, starts with the same standard deviation σ. Here is one seed at
# each σ, scored with and without attention 2.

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
# ## Every seed
#
# We say that a σ *still learns* if more than half of its seeds sort 95% of fresh lists.

# %%
shares = common.shares("init_scale")
nb.table(shares.rename_axis("σ"))

# %% tags=["hide-input"]
nb.figure(
    "shares",
    sweep_plots.outcomes(common, "init_scale", "common initial scale σ"),
    common.table,
    "**Solution type against the common scale** (the paper's Figure 7). Left: the share among the "
    "seeds that learned, with Wilson's 95% interval. Right: a point for each seed. The scales are "
    "evenly spaced, not to scale. "
    "In the paper's figure, about half of the seeds are two-stage at tiny scales, and almost none "
    "at large ones.",
    alt="The share of two-stage seeds at each σ, and each seed's accuracy without attention 2.",
    main=True,
)

# %%
rates = shares["two-stage share"]
learning = rates[shares[TWO_STAGE] + shares[SINGLE_STAGE] > shares[NOT_LEARNED] + shares[DIVERGED]]
large, small = learning.iloc[-1] if len(learning) else stats.share([]), rates.iloc[0]

ends = common.where(common.table.init_scale.isin([rates.index[0], learning.index.max()]))
nb.score("S27", ends, large=large, small=small)

# %% [markdown]
# ## The cost of steering too far
#
# We return to the steered models, and keep the two-stage ones with Δ ≥ 0. If their layers [divide
# the work by gap](gaps.ipynb), the first layer can take a gap of 1 by itself. Single-stage models
# are left out, because they pass that test by definition.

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
# The registered measure compares the hardest steering with none. A cost of going *too far* should
# also show between the gentlest steering and the hardest.


# %%
def fall(start, end):
    at_start, at_end = unit[(unit.delta == start) & (start < end)], unit[unit.delta == end]
    return stats.difference(at_start.without_attention_2, at_end.without_attention_2)


hardest = max(round(r.model.scales[-1] - r.model.scales[0], 12) for r in tilted_plan.recipes)
cost, beyond_gentle = fall(0, hardest), fall(unit.delta[unit.delta > 0].min(), hardest)
compared = [tilted.where(tilted.table.delta == delta) for delta in (0, hardest)]
nb.score("S26", compared, cost=cost, beyond_gentle=beyond_gentle)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
peak = rates.map(lambda share: share.value).fillna(-1).idxmax()
nb.answer(
    nb.holds("S27"),
    "Yes. A tiny scale gives both types, and a large one mostly single-stage models.",
    "No, not in the way that the paper describes.",
    f"Of the seeds that learned, {small.value:.0%} are two-stage at σ = {rates.index[0]:g}, and "
    f"{large.value:.0%} at σ = {learning.index.max():g}.",
    f"The share is highest at σ = {peak:g}, where it is {rates[peak].value:.0%}.",
    f"We have {'shown' if beyond_gentle.low > 0 else 'not shown'} a cost of steering too far.",
    f"The hardest steering lowers the first layer's own accuracy at gap 1 by {cost:z.2f} against "
    f"none, and by {beyond_gentle:z.2f} against the gentlest.",
)

# %% [markdown]
# ## Things to try
#
# - In the seed by hand, put 1 in place of `common.table.seed.min()`, or any seed up to 11. At which
#   σ is it two-stage?
# - Use `RemoveAttention(0)` there. Does any scale give a model that can do without attention 1?
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/initial_scale -p scales "0.01, 0.3"
# ```
