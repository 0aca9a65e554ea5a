# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Common scale, and steering too far
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 13, Figures 7 and 8
#
# **Does the initial scale matter when both layers share it, and is more steering always better?**
# The paper finds an even split at tiny scales, single-stage models at large ones, and no simple
# rule between. It also warns that a much larger second layer gives two-stage models that divide
# their work less well.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
scales = None
deltas = None
n_sequences = 1000
n_events = 200
gaps = None
show_seeds = True
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import pandas as pd

from circuitbook.analysis import statistics as stats
from circuitbook.analysis.seeds import DIVERGED, NOT_LEARNED
from circuitbook.notebook import plots, style, sweep_plots
from circuitbook.notebook.chapter import Chapter, each, if_measured
from circuitbook.papers.sorting.gaps import by_gap, choose_gaps
from circuitbook.papers.sorting.lengths import by_length
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE

chapter = Chapter(globals())
settings = chapter.settings
common_plan = chapter.plan("sorting/common-scale", each("init_scale", settings.scales))
tilted_plan = chapter.steering_plan()
task = tilted_plan.recipes[0].task
N = task.vocab
grid = choose_gaps(task, settings.gaps)

# %% [markdown]
# ## One scale for everything
#
# Here every matrix, and the embedding, starts with the same standard deviation σ. We say that a σ
# *still learns* if more than half of its seeds sort 95% of fresh lists.

# %%
common = chapter.sweep(common_plan)
shares = common.shares("init_scale")

# %% tags=["hide-input", "remove-output"]
chapter.figure("shares", sweep_plots.outcomes(common, "init_scale", "common initial scale σ"))

# %% [markdown]
# ```{glue:figure} shares
# ---
# alt: >-
#   Above, the share of two-stage seeds at each common scale, with intervals, and the share that
#   failed. Below, each seed's accuracy without attention 2.
# ---
# **Solution type against the common scale** (the paper's Figure 7). Above: the share among the
# seeds that learned, with Wilson's 95% interval. Below: a point for each seed. The scales are
# evenly spaced, not to scale.
# ```

# %% tags=["hide-input"]
chapter.table(shares.rename(index="{:g}".format).rename_axis("σ"))
rates = shares["two-stage share"]
learning = rates[shares[TWO_STAGE] + shares[SINGLE_STAGE] > shares[NOT_LEARNED] + shares[DIVERGED]]
at_largest, at_smallest = learning.iloc[-1] if len(learning) else stats.share([]), rates.iloc[0]
large_holds, small_holds = at_largest.value <= 0.2, 0.25 <= at_smallest.value <= 0.75
chapter.score(
    "S27",
    at_largest,
    large_holds and small_holds,
    yes="A large scale gives single-stage models, and a tiny one gives both types.",
    no="A large scale gives single-stage models, but the tiny one does not give an even split."
    if large_holds
    else "The largest scale that still learns leaves too many two-stage models.",
    detail=f"The largest σ that still learns is {learning.index.max():g}. "
    f"At σ = {rates.index[0]:g} the share is {at_smallest}.",
)

# %% [markdown]
# ## The cost of steering too far
#
# We return to the [steered models](steering.ipynb), and keep the two-stage ones with Δ ≥ 0. If
# their layers [divide the work by gap](gaps.ipynb), the first layer can take a gap of 1 by itself.
# Single-stage models are left out, because they pass that test by definition.

# %%
tilted = chapter.sweep(tilted_plan).of_type(TWO_STAGE)
tilted = tilted.where(tilted.table.delta >= 0)
binned = tilted.measure(by_gap, grid, settings.n_events)
long = tilted.measure(by_length, [N // 2, N], settings.n_sequences)

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(1, 2, sharey=True)
titles = {
    "input_mass": "attention 1 on the input",
    "without_attention_2": "accuracy without attention 2",
}
by_delta = binned.groupby("delta")
for ax, (column, title) in zip(axes, titles.items(), strict=True):
    for (delta, own), colour in zip(by_delta, style.shades(by_delta.ngroups), strict=True):
        plots.curves(
            ax, own, "gap", column, f"Δ = {delta:g}", settings.show_seeds, color=colour, marker="o"
        )
    plots.fraction_axis(ax, "gap", "", title)
    plots.log_axis(ax, grid)
plots.legend(figure)
chapter.figure("division", figure)

# %% [markdown]
# ```{glue:figure} division
# ---
# alt: >-
#   Two line charts against the gap, with a colour for each Δ: attention 1's weight on the
#   input, and accuracy without attention 2.
# ---
# **The division of work in two-stage models, by Δ** (the paper's Figure 8). Thin lines are seeds,
# and thick lines are means.
# ```

# %% tags=["hide-input"]
unit = binned[binned.gap == 1]
columns = {
    "gap 1, without attention 2": (unit, "without_attention_2"),
    "token accuracy at K = N/2": (long[long.eval_length == N // 2], "token_accuracy"),
    "token accuracy at K = N": (long[long.eval_length == N], "token_accuracy"),
}
summary = {
    title: {f"{delta:g}": stats.mean(own[column]) for delta, own in frame.groupby("delta")}
    for title, (frame, column) in columns.items()
}
chapter.table(pd.DataFrame(summary).rename_axis("Δ"))

furthest = max(r.model.scales[-1] - r.model.scales[0] for r in tilted_plan.recipes)
cost, *long_costs = (
    stats.difference(
        frame[frame.delta == 0][column],
        frame[(frame.delta > 0) & (frame.delta == round(furthest, 12))][column],
    )
    for frame, column in columns.values()
)
gentlest = unit.delta[unit.delta > 0].min()
beyond_gentle = stats.difference(
    unit[(unit.delta == gentlest) & (gentlest < round(furthest, 12))].without_attention_2,
    unit[unit.delta == round(furthest, 12)].without_attention_2,
)
unsteered = stats.mean(unit[unit.delta == 0].without_attention_2)
chapter.score(
    "S26",
    cost,
    cost.low > 0,
    yes="After the hardest steering, the first layer is clearly worse at gap 1 by itself.",
    no="The hardest steering does not clearly weaken the first layer at gap 1.",
    detail=f"Unsteered, that accuracy is {unsteered}. From the gentlest steering to the "
    f"hardest, the fall is {beyond_gentle}.",
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        if_measured(large_holds, at_largest),
        "A large common scale gives single-stage models.",
        "A large common scale does not reliably give single-stage models.",
    ),
    (
        if_measured(small_holds, at_smallest),
        "A tiny one gives both types.",
        "A tiny one does not give the even split that the paper reports.",
    ),
    (
        if_measured(unsteered.value >= 0.9, unsteered),
        "Unsteered, the first layer takes a gap of 1 by itself.",
        "These small models divide their work poorly even unsteered: the first layer gets "
        f"{unsteered.value:.0%} of the steps with a gap of 1 right by itself.",
    ),
    (
        "S26",
        "After hard steering, the first layer does worse on small gaps by itself.",
        "Hard steering does not clearly change the first layer's part.",
    ),
    (
        if_measured(beyond_gentle.low > 0, beyond_gentle),
        "It does worse than after the gentlest steering, too.",
        "It does not do clearly worse than after the gentlest steering, so we see no "
        "separate cost of going too far.",
    ),
    (
        if_measured(all(cost.low > 0 for cost in long_costs), *long_costs),
        "Hard steering costs accuracy on long lists.",
        "Hard steering clearly costs accuracy at only one of the two long lengths."
        if any(cost.low > 0 for cost in long_costs)
        else "Hard steering does not clearly cost accuracy at either long length.",
    ),
)
