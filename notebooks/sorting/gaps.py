# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Small gaps, large gaps
#
# *Transformers Learn Two Competing Sorting Algorithms*, §4.1, Figure 3
#
# **Is it length that defeats a single-stage sorter, or the small gaps that come with it?** A long
# list has more values to search, and its values lie closer together. The paper blames the
# closeness. It also proposes that a two-stage model divides the work: the first layer takes the
# small gaps, and attention 2 the large ones.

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
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.accuracy import accuracy
from circuitbook.notebook import plots, style
from circuitbook.notebook.chapter import Chapter
from circuitbook.papers.sorting import cases
from circuitbook.papers.sorting.gaps import by_gap, choose_gaps
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE

chapter = Chapter(globals())
settings = chapter.settings
task = chapter.recipe(min_layers=2).task
grid = choose_gaps(task, settings.gaps)
chapter.glue(K=task.length, events=settings.n_events)

# %% [markdown]
# ## Two experiments
#
# The first separates gap from length. We keep the training length, K = {glue:text}`K`, and shuffle
# a run of consecutive values, so that every gap is 1.
#
# The second fixes the gap at one step. Large gaps are rare in random lists, so we build
# {glue:text}`events` lists for each gap, each as random as it can be while some value's successor
# lies exactly that far above it. At that step we record where attention 1 looks, and whether the
# model is still right without attention 2.


# %%
def experiment(population, gaps=None):
    task = population.task
    runs = population.learned.measure(accuracy, cases.consecutive(task, settings.n_sequences))
    binned = population.learned.measure(by_gap, choose_gaps(task, gaps), settings.n_events)
    return runs, binned


runs, binned = experiment(chapter.population(), grid)

# %% [markdown]
# ## Consecutive values

# %% tags=["hide-input", "remove-output"]
figure, ax = style.panels(height=2.8)
columns = {
    "own_accuracy": "random lists,\nsample accuracy",
    "sample_accuracy": "consecutive values,\nsample accuracy",
    "token_accuracy": "consecutive values,\ntoken accuracy",
}
plots.strips(ax, runs, columns)
plots.fraction_axis(ax, "", "accuracy")
plots.legend(figure)
chapter.figure("consecutive", figure)

# %% [markdown]
# ```{glue:figure} consecutive
# ---
# alt: >-
#   A strip chart of each seed's accuracy on random lists and on shuffled consecutive values,
#   coloured by solution type.
# ---
# **Lists of the training length in which every gap is 1.** Each point is a seed.
# ```


# %% tags=["hide-input"]
def judge(runs, binned):
    two, single = (runs[runs.type == kind].sample_accuracy for kind in (TWO_STAGE, SINGLE_STAGE))
    lead = stats.difference(two, single)
    own = binned[binned.type == TWO_STAGE]
    slopes = stats.slopes(own, "gap", "input_mass").dropna()
    falls = stats.share(slopes < 0)
    at_one = stats.median(own[own.gap == 1].without_attention_2)
    return {
        "S06": (lead, lead.low > 0 and two.mean() >= 0.9),
        "S07": (falls, falls.value >= 0.8),
        "S08": (at_one, at_one.value >= 0.9),
    }


verdicts = judge(runs, binned)
chapter.score(
    "S06",
    *verdicts["S06"],
    yes="Two-stage models sort consecutive values, and single-stage models do clearly worse.",
    no="Two-stage models do clearly better, but they too fail on too many of these lists."
    if verdicts["S06"][0].low > 0
    else "Two-stage models do not do clearly better than single-stage models.",
    detail="Two-stage sample accuracy is "
    f"{stats.mean(runs[runs.type == TWO_STAGE].sample_accuracy)}.",
)

# %% [markdown]
# ## The division of work
#
# Attention 1 can put its weight on the input, where the answer is, or on the separator and the
# values already written, where it is not. We say that a seed's mass on the input *falls* with the
# gap if its least-squares slope is negative.

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(2, 2, height=2.5, sharex=True, sharey=True)
titles = {
    "input_mass": "attention 1 on the input",
    "sep_mass": "attention 1 on the separator",
    "prefix_mass": "attention 1 on values already written",
    "without_attention_2": "accuracy without attention 2",
}
for ax, (column, title) in zip(axes.flat, titles.items(), strict=True):
    plots.curves_by_type(ax, binned, "gap", column, settings.show_seeds)
    plots.fraction_axis(ax, "gap" if ax in axes[1] else "", "", title)
    plots.log_axis(ax, grid)
plots.legend(figure)
chapter.figure("by-gap", figure)

# %% [markdown]
# ```{glue:figure} by-gap
# ---
# alt: >-
#   Four line charts against the gap: attention 1's weight on the input, on the separator and on
#   the values already written, and accuracy without attention 2.
# ---
# **Each layer's part, by gap** (the paper's Figure 3). Thin lines are seeds, and thick lines are
# means. The gaps are the paper's six, scaled to this task's mean gap, unless `gaps` is set.
# ```

# %% tags=["hide-input"]
chapter.score(
    "S07",
    *verdicts["S07"],
    yes="In most two-stage models, attention 1 turns away from the input as the gap grows.",
    no="Too few two-stage models turn attention 1 away from the input as the gap grows.",
)
unit = binned[(binned.type == TWO_STAGE) & (binned.gap == 1)].without_attention_2
chapter.score(
    "S08",
    *verdicts["S08"],
    yes="At gap 1, the typical two-stage model manages without attention 2.",
    no="The typical two-stage model needs attention 2 even at gap 1.",
    detail=f"{(unit >= 0.9).sum()} of {len(unit)} seeds reach 0.9.",
)

# %% [markdown]
# ## At the paper's size
#
# We apply the same criteria to the `compare` group. By default that is a few
# [models of the paper's own shape](../guide/departures.md#sorters), so its intervals are wide.

# %% tags=["hide-input"]
chapter.compare(lambda population: judge(*experiment(population)))

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        verdicts["S06"][0].low > 0,
        "Small gaps are enough to separate the two types, with no change in length.",
        "Small gaps alone do not clearly separate the two types.",
    ),
    (
        "S06",
        "Only the single-stage models are defeated by them.",
        "The paper's stronger claim, that only single-stage models fail on them, is not met.",
    ),
    (
        "S07 S08",
        "Two-stage models divide the work by gap: the first layer can take the smallest by "
        "itself, and attention 1 withdraws from the input as the gap grows.",
        "The evidence that two-stage models divide the work by gap is incomplete here.",
    ),
)
