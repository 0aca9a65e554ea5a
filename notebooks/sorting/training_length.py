# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The training length
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 15, Figures 11 to 15
#
# **Does a sorter handle only the gaps that it saw in training?** The mean gap between neighbours
# in a sorted list is (N + 1)/(K + 1). Short training lists make small gaps rare, and long ones
# make large gaps rare. If gaps explain length generalisation, the training length should decide
# which inputs defeat a model.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
lengths = None
n_sequences = 1000
n_events = 200
show_seeds = True
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import pandas as pd

from circuitbook.analysis import statistics as stats
from circuitbook.notebook import plots, style, sweep_plots
from circuitbook.notebook.chapter import Chapter, each, if_measured
from circuitbook.papers.sorting import cases
from circuitbook.papers.sorting.attention import attention_summary
from circuitbook.papers.sorting.gaps import accuracy_by_gap, accuracy_in_runs, by_gap
from circuitbook.papers.sorting.lengths import by_length
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE, TYPES

chapter = Chapter(globals())
settings = chapter.settings
plan = chapter.plan("sorting/training-length", each("length", settings.lengths))
tasks = sorted((recipe.task for recipe in plan.recipes), key=lambda task: task.length)
N, trained = tasks[0].vocab, [task.length for task in tasks]
shortest, longest = trained[0], trained[-1]
widest = cases.largest_gap(tasks[-1])
stride = -(-widest // 17)
chapter.glue(N=N, shortest=shortest, widest=widest, stride=stride)

# %% [markdown]
# ## Which type does each length give?
#
# The vocabulary stays at N = {glue:text}`N`. The paper notes that the two-stage share rises and
# falls. To tell that from noise, we measure the largest peak or dip between the two ends, and
# compare it with the same after shuffling the seeds' types among the lengths.

# %%
population = chapter.sweep(plan)
learned = population.learned
types = learned.table.groupby("length").type
depth, p_value = stats.turning_depth(own == TWO_STAGE for _, own in types)

# %% tags=["hide-input", "remove-output"]
chapter.figure("shares", sweep_plots.outcomes(population, "length", "training length K"))

# %% [markdown]
# ```{glue:figure} shares
# ---
# alt: >-
#   Above, the share of two-stage seeds at each training length, with intervals. Below, each
#   seed's accuracy without attention 2.
# ---
# **Solution type against the training length** (the paper's Figure 11). Above: the share among the
# seeds that learned, with Wilson's 95% interval. Below: a point for each seed.
# ```

# %% tags=["hide-input"]
chapter.table(population.shares("length").rename_axis("K"))
chapter.score(
    "S30",
    stats.Estimate(depth),
    p_value < 0.05,
    yes="The share turns by more than chance would make it.",
    no="The share has no peak or dip beyond what chance would give.",
    detail=f"The permutation test gives p = {p_value:.3f}.",
)

# %% [markdown]
# ## Which two-stage models generalise?
#
# Trained on only {glue:text}`shortest` values, two-stage models have seen few small gaps. The
# paper offers two predictors of how far each one gets, both measured at the training length:
# attention 1's weight on the input when the gap is 1, and the size of its [candidate
# set](hints.ipynb). Each criterion needs at least 12 such seeds.

# %%
long = learned.measure(by_length, [N // 2, N], settings.n_sequences)
short = learned.where((learned.table.length == shortest) & (learned.table.type == TWO_STAGE))
at_unit_gap = short.measure(by_gap, [1], settings.n_events)
attention = short.measure(attention_summary, tasks[0].fresh(settings.n_sequences))

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(1, 2, sharey=True)
for ax, k, title in zip(axes, (N // 2, N), ("at K = N/2", "at K = N"), strict=True):
    sweep_plots.strips_by(ax, long[long.eval_length == k], "length", "token_accuracy")
    plots.fraction_axis(ax, "training length", "token accuracy" if ax is axes[0] else "", title)
plots.legend(figure)
chapter.figure("reach", figure)

# %% [markdown]
# ```{glue:figure} reach
# ---
# alt: >-
#   Two strip charts of each seed's token accuracy on long lists, for each training length.
# ---
# **Accuracy on long lists, by training length.** Each point is a seed.
# ```

# %% tags=["hide-input", "remove-output"]
predictors = {
    "attention 1 on the input at gap 1": at_unit_gap.set_index("model").input_mass,
    "size of attention 1's candidate set": attention[attention.layer == 0]
    .set_index("model")
    .candidates,
}
reach = {k: long[long.eval_length == k].set_index("model").token_accuracy for k in (N // 2, N)}
figure, axes = style.panels(2, 2, height=2.3, sharex="col", sharey="row")
for row, k, name in zip(axes, (N, N // 2), ("N", "N/2"), strict=True):
    row[0].set_ylabel(f"token accuracy\nat K = {name}")
    for ax, (label, values) in zip(row, predictors.items(), strict=True):
        ax.plot(values, reach[k][values.index], "o", color=style.COLOURS[TWO_STAGE], alpha=0.7)
        ax.set_xlabel("" if k == N else label)
chapter.figure("predictors", figure)

# %% [markdown]
# ```{glue:figure} predictors
# ---
# alt: >-
#   Four scatter plots of accuracy on long lists against two properties of attention 1, with a
#   point for each two-stage seed.
# ---
# **Two predictors of generalisation** (the paper's Figures 12 and 13). Each point is a two-stage
# seed of the shortest training length.
# ```


# %% tags=["hide-input"]
def correlations(values):
    enough = values if len(values) >= 12 else values[:0]
    return [stats.correlation(enough, reach[k][enough.index]) for k in (N, N // 2)]


(mass, half_mass), (size, half_size) = map(correlations, predictors.values())
chapter.score(
    "S31",
    mass,
    mass.low > 0 and half_mass.low > 0,
    yes="Models whose attention 1 stays on the input at gap 1 sort long lists better.",
    no="Attention 1's weight on the input does not clearly predict better sorting of long lists.",
    detail=f"At K = N/2 the correlation is {half_mass}, over {len(short)} seeds.",
)
chapter.score(
    "S32",
    size,
    size.high < 0 and half_size.high < 0,
    yes="Models with smaller candidate sets sort long lists better.",
    no="A smaller candidate set does not clearly predict better sorting of long lists.",
    detail=f"At K = N/2 the correlation is {half_size}.",
)

# %% [markdown]
# ## Small gaps and large gaps
#
# Both kinds of adversarial list have the model's own training length. The first holds a run of
# consecutive values, and only the steps inside the run are scored. The second holds one chosen
# gap, and only that step is scored. We try gaps in strides of {glue:text}`stride` up to
# {glue:text}`widest`, the largest that can exist at every training length, so that short lists
# gain nothing from having more room.

# %%
runs = learned.measure(accuracy_in_runs, settings.n_events)
jumps = learned.measure(accuracy_by_gap, range(1, widest + 1, stride), settings.n_events)


# %% tags=["hide-input", "remove-output"]
def by_training_length(frame, x, xlabel, ylabel):
    figure, axes = style.panels(1, 2, sharey=True)
    for ax, kind in zip(axes, TYPES, strict=True):
        for k, colour in zip(trained, style.shades(len(trained)), strict=True):
            own = frame[(frame.type == kind) & (frame.length == k)]
            plots.curves(
                ax,
                own,
                x,
                "token_accuracy",
                f"K = {k}",
                settings.show_seeds,
                color=colour,
                marker=".",
            )
        ax.set(xlabel=xlabel, ylabel=ylabel if ax is axes[0] else "", title=kind)
    plots.legend(figure, columns=6)
    return figure


figure = by_training_length(
    runs, "run", "consecutive values in the list", "accuracy inside the run"
)
for ax in figure.axes:
    plots.log_axis(ax, {2, *runs.run})
chapter.figure("runs", figure)

# %% [markdown]
# ```{glue:figure} runs
# ---
# alt: >-
#   Two line charts, one for each type, of accuracy inside a run against the run's length, with
#   a colour for each training length.
# ---
# **Small gaps** (the paper's Figure 14). Colours are training lengths, thin lines are seeds, and
# thick lines are means. The axis does not start at zero.
# ```


# %% tags=["hide-input"]
def inside(k, run):
    return runs[(runs.type == SINGLE_STAGE) & (runs.length == k) & (runs.run == run)].token_accuracy


gain = stats.difference(inside(longest, longest), inside(shortest, shortest))
chapter.score(
    "S33",
    gain,
    gain.low > 0,
    yes="Single-stage models trained on the longest lists are clearly better on a list "
    "that is one run.",
    no="Single-stage models trained on the longest lists are not clearly better on a list "
    "that is one run.",
    detail="On a run of just two values, the difference is "
    f"{stats.difference(inside(longest, 2), inside(shortest, 2))}.",
)

# %% tags=["hide-input", "remove-output"]
chapter.figure("jumps", by_training_length(jumps, "gap", "gap", "accuracy at that step"))

# %% [markdown]
# ```{glue:figure} jumps
# ---
# alt: >-
#   Two line charts, one for each type, of accuracy against the size of one gap, with a colour
#   for each training length.
# ---
# **Large gaps** (the paper's Figure 15), drawn in the same way.
# ```
#
# The paper gives no threshold. We call a gap *handled* if at least 90% of its steps are right, and
# take the largest such gap for each model.
# A mean of {glue:text}`widest` is only a lower bound.

# %% tags=["hide-input"]
passed = jumps.gap.where(jumps.token_accuracy >= 0.9, 0)
handled = learned.table.assign(gap=passed.groupby(jumps.model).max())
largest = pd.DataFrame(
    {
        kind: [
            stats.mean(handled[(handled.type == kind) & (handled.length == k)].gap) for k in trained
        ]
        for kind in TYPES
    },
    pd.Index(trained, name="largest gap handled, at K ="),
)
chapter.table(largest, digits=1)
ahead = sum(two.value >= single.value for two, single in largest.itertuples(index=False))
shrinks = stats.difference(*(handled[handled.length == k].gap for k in (shortest, longest)))
chapter.score(
    "S34",
    shrinks,
    shrinks.low > 0 and ahead > len(trained) / 2,
    yes="Longer training lists cost the large gaps, and two-stage models usually reach as "
    "far or further.",
    no="Longer training lists cost the large gaps, but we do not see two-stage models "
    "reach as far at most lengths."
    if shrinks.low > 0
    else "Longer training lists do not clearly cost the large gaps.",
    detail=f"Two-stage models match or beat single-stage ones at {ahead} of {len(trained)} "
    "lengths; "
    f"{(handled.groupby('length').type.nunique() == 2).sum()} lengths have both types.",
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "S33",
        "Training on longer lists teaches single-stage models the small gaps.",
        "Training on longer lists does not clearly teach single-stage models the small gaps.",
    ),
    (
        if_measured(shrinks.low > 0, shrinks),
        "Models trained on longer lists handle a smaller largest gap.",
        "The largest gap handled does not clearly shrink.",
    ),
    (
        "S31 S32",
        "Among two-stage models, both of the paper's predictors tell which will generalise.",
        "Among two-stage models, only one of the paper's predictors tells which will generalise."
        if any(chapter.verdicts[id][1] for id in ("S31", "S32"))
        else "Among two-stage models, neither of the paper's predictors clearly tells which will "
        "generalise.",
    ),
)
