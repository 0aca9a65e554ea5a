# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Where the first layer is enough
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 21, Figure 30
#
# **Without attention 2, which steps can a two-stage model still get right?** [Small gaps, large
# gaps](gaps.ipynb) averaged over the current value. The paper looks inside that average for one
# model, and finds that the first layer copes with large values much better than with small ones.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
group = "sorting/main"
compare = "sorting/paper-size"  # a second group, on which to check the verdicts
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
from circuitbook.analysis.gaps import by_value_and_gap, choose_gaps
from circuitbook.analysis.population import TWO_STAGE
from circuitbook.publish.chapter import Chapter

from circuitbook.analysis import statistics as stats
from circuitbook.publish import plots, style

chapter = Chapter(globals())
settings = chapter.settings
PAPER_GAPS = (1, 10, 50)
grid = choose_gaps(chapter.recipe(min_layers=2).task, settings.gaps, PAPER_GAPS)
chapter.glue(events=settings.n_events)

# %% [markdown]
# ## By value and by gap
#
# We cut the vocabulary into eight bins, and build {glue:text}`events` lists for each bin and gap.
# Where a bin has no value with room for the gap above it, the point is missing. The gaps are the
# paper's 1, 10 and 50, scaled to this task's mean gap, unless `gaps` is set.

# %%
population = chapter.population()
cells = population.learned.measure(by_value_and_gap, grid, settings.n_events)

# %% tags=["hide-input", "remove-output"]
figure, axes = style.grid(len(grid), columns=3, height=3, sharex=True, sharey=True)
for ax, gap in zip(axes, grid, strict=True):
    plots.curves_by_type(
        ax, cells[cells.gap == gap], "value", "without_attention_2", settings.show_seeds
    )
    label = "accuracy without attention 2" if ax in axes[::3] else ""
    plots.fraction_axis(ax, "current value", label, f"gap {gap}")
plots.legend(figure)
chapter.figure("cells", figure)

# %% [markdown]
# ```{glue:figure} cells
# ---
# alt: >-
#   A line chart for each gap, of accuracy without attention 2 against the current value, with a
#   line for each seed.
# ---
# **Accuracy without attention 2, by current value and gap** (the paper's Figure 30). Thin lines
# are seeds, and thick lines are means. Single-stage models are the control.
# ```
#
# We say that a seed's accuracy *rises* with the current value if its least-squares slope at gap 1
# is positive.
#
# The paper gives two pictures of gap 1. In its Figure 3b most seeds are perfect there without
# attention 2, while this appendix's one seed is near chance for small values. We count the seeds
# that look like each.


# %% tags=["hide-input"]
def judge(cells, gaps):
    own = cells[cells.type == TWO_STAGE]
    means = own.pivot_table("without_attention_2", "model", "gap").reindex(columns=gaps)
    fall = stats.mean(means[1] - means[max(gaps)])
    rises = stats.share(stats.slopes(own[own.gap == 1], "value", "without_attention_2") > 0)
    return {"S23": (fall, fall.low > 0), "S40": (rises, rises.value > 0.5)}


verdicts = judge(cells, grid)
chapter.score(
    "S23",
    *verdicts["S23"],
    yes="Losing attention 2 costs more at the largest gap than at gap 1.",
    no="Losing attention 2 does not clearly cost more at the largest gap than at gap 1.",
)
unit = cells[(cells.type == TWO_STAGE) & (cells.gap == 1)].groupby("model").without_attention_2
chapter.score(
    "S40",
    *verdicts["S40"],
    yes="In most two-stage seeds, the first layer does better on larger values.",
    no="The first layer does better on larger values in no more than half of the two-stage seeds.",
    detail=f"Of {unit.ngroups} seeds, {(unit.min() >= 0.9).sum()} reach 0.9 in every bin, "
    "like Figure 3b, "
    f"and {(unit.first() < 0.5).sum()} are below 0.5 in the lowest bin, like the appendix's seed.",
)

# %% [markdown]
# ## At the paper's size
#
# We apply the same criteria to the `compare` group. By default that is a few
# [models of the paper's own shape](../guide/departures.md#sorters), so its intervals are wide.


# %% tags=["hide-input"]
def check(population):
    own = choose_gaps(population.task, None, PAPER_GAPS)
    return judge(
        population.of_type(TWO_STAGE).measure(by_value_and_gap, own, settings.n_events), own
    )


chapter.compare(check)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "S23",
        "The first layer copes better with small gaps than with large ones.",
        "The first layer does not clearly cope better with small gaps than with large ones.",
    ),
    (
        "S40",
        "Its advantage on large values, which the paper shows for one model, appears in "
        "most seeds.",
        "The advantage on large values that the paper shows for one model is not the rule here.",
    ),
)
