# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The training length
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 15, Figures 11 to 15
#
# **Does a sorter handle best the gaps that it saw in training?** A *gap* is the distance between
# neighbours in a sorted list. The more values a list has, the closer they lie, so short training
# lists make small gaps rare, and long ones make large gaps rare. The paper finds that longer
# training lists teach the small gaps and cost the large ones. We follow [both types of
# sorter](two_algorithms.ipynb): *two-stage* models, which need their second attention layer, and
# *single-stage* ones, which do not.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
lengths = None  # the training lengths K to try
n_sequences = 1000  # the lists behind each score
n_events = 200  # the lists built for each gap or run
show_seeds = True  # draw a thin line for each seed
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import pandas as pd

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.notebook import plots, style
from circuitbook.notebook.sorting import sweep_plots
from circuitbook.papers.sorting import cases
from circuitbook.papers.sorting.attention import attention_summary
from circuitbook.papers.sorting.gaps import accuracy_by_gap, accuracy_in_runs, by_gap
from circuitbook.papers.sorting.lengths import by_length
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE, TYPES

settings = nb.start(globals(), "sorting/training_length", audit_last=True)
plan = nb.plan("sorting/training-length", nb.each("length", settings.lengths))
tasks = sorted((recipe.task for recipe in plan.recipes), key=lambda task: task.length)
N, trained = tasks[0].vocab, [task.length for task in tasks]
shortest, longest, widest = trained[0], trained[-1], cases.largest_gap(tasks[-1])
nb.require_length(plan.recipes, N)

# %% [markdown]
# ## One hard list by hand
#
# With K values out of a vocabulary of N, the mean gap is $(N + 1)/(K + 1)$. We take one seed,
# trained at each length K. Each model gets a list of its own training length, with consecutive
# values from 0 and then one jump to the top of the vocabulary, N − 1.

# %%
population = nb.sweep(plan)
learned = population.learned

for model in population.where(population.table.seed == population.table.seed.min()).models:
    k = model.task.length
    values = [N - 1, *reversed(range(k - 1))]
    written = model.generate(model.task.encode(values).prompts, k)[0]
    print(f"trained on {k:2} values, it writes", *model.task.token_names(written))

# %% [markdown]
# With the default seed, the models that trained on short lists make the jump, but the one with the
# shortest skips a value on the way. Those that trained on longer lists get the consecutive values
# right, and then fall short of the top. Each mistake is on the kind of gap that its model seldom
# saw.
#
# ## Small gaps and large gaps, in every seed
#
# We take the two difficulties apart. One kind of list holds a *run* of consecutive values, and only
# the steps inside the run are scored. The other holds one chosen gap, and only that step is scored.
# Its gaps go up to the largest that can exist at every training length, so that short lists gain
# nothing from having more room.

# %%
tried = range(1, widest + 1, -(-widest // 17))
runs = learned.measure(accuracy_in_runs, settings.n_events)
jumps = learned.measure(accuracy_by_gap, tried, settings.n_events)
nb.source(cases.with_run, cases.with_gap)


# %% tags=["hide-input"]
def by_training_length(frame, x, xlabel, ylabel, perfect=()):
    figure, axes = style.panels(1, 2, sharey=True)
    for ax, kind in zip(axes, TYPES, strict=True):
        for k, colour in zip(trained, style.shades(len(trained)), strict=True):
            own = frame[(frame.type == kind) & (frame.length == k)]
            plots.curves(
                ax, own, x, "token_accuracy", f"K = {k}", settings.show_seeds, color=colour
            )
        ax.set(xlabel=xlabel, ylabel=ylabel if ax is axes[0] else "", title=kind)
    for k in perfect:
        axes[0].plot(k, 1, label="the paper", zorder=5, **style.PAPER)
    plots.legend(figure, columns=6)
    return figure


nb.figure(
    "runs",
    by_training_length(
        runs, "run", "consecutive values", "accuracy in the run", [k for k in trained if k >= 12]
    ),
    runs,
    "**Small gaps** (the paper's Figure 14). Colours are training lengths, thin lines are seeds, "
    "and thick lines are means. The axis does not start at zero. "
    "In the paper, two-stage models stay at 1 from a training length of 12, and single-stage ones "
    "reach 0.89 at 32 and 1 at 64.",
    alt="For each type, accuracy inside a run against the run's length, by training length.",
)
nb.figure(
    "jumps",
    by_training_length(jumps, "gap", "gap", "accuracy at that step"),
    jumps,
    "**Accuracy at the step that must jump one gap** (the paper's Figure 15), for each type of "
    "sorter. Colours are the length K of the training lists. Thin lines are single models, and "
    "thick lines are means. In the paper's figure, every model fails abruptly past some gap, which "
    "shrinks as the training lists grow.",
    alt="For each type, accuracy against the size of one gap, by training length.",
    main=True,
)

# %% [markdown]
# We call a gap *handled* if at least 90% of its steps are right, and take the largest such gap for
# each model. Where that is the largest gap tried, it is only a lower bound. For the small gaps, we
# take the single-stage models, on lists that are one whole run.

# %%
passed = jumps.gap.where(jumps.token_accuracy >= 0.9, 0)
handled = learned.table.assign(gap=passed.groupby(jumps.model).max())
largest = handled.pivot_table("gap", "length", "type").reindex(index=trained, columns=TYPES)
nb.table(largest.rename_axis("largest gap handled, at K ="), digits=1)
after_short, after_long = (handled[handled.length == k].gap for k in (shortest, longest))
shrinks = stats.difference(after_short, after_long)

whole = runs[(runs.type == SINGLE_STAGE) & (runs.run == runs.length)]
on_short, on_long = (whole[whole.length == k].token_accuracy for k in (shortest, longest))
gain = stats.difference(on_long, on_short)


# %% tags=["hide-input", "scoring"]
def before_more(frame):
    """Without the seeds that were added."""
    return frame[(frame.length != longest) | (frame.seed < 12)]


ends = [learned.having(whole[whole.length == k]) for k in (longest, shortest)]
at_first = before_more(whole[whole.length == longest]).token_accuracy
nb.score("S33", ends, gain=gain, first_seeds=stats.difference(at_first, on_short))

ahead = (largest[TWO_STAGE] >= largest[SINGLE_STAGE]).mean()
at_first = before_more(handled[handled.length == longest]).gap
first_shrinks = stats.difference(after_short, at_first)
nb.score("S34", learned, shrinks=shrinks, ahead=ahead, first_seeds=first_shrinks)

nb.say(f"The largest gap that we tried is {tried[-1]}.")
if all(ends):
    nb.say(
        f"Inside a run, the {len(on_short)} single-stage models that trained on {shortest} values "
        f"get {on_short.mean():.1%} of the steps right, and the {len(on_long)} that trained on "
        f"{longest} get {on_long.mean():.1%}."
    )

# %% [markdown]
# ## Which type does each length give?
#
# The paper notes that the two-stage share rises and falls with the training length. To tell that
# from noise, we measure the largest peak or dip between the two ends, and compare it with the same
# after shuffling the seeds' types among the lengths.


# %%
def peak_or_dip(table):
    """Its depth, and how often shuffled types give one as deep."""
    return stats.turning_depth(own == TWO_STAGE for _, own in table.groupby("length").type)


dip, p = peak_or_dip(learned.table)
nb.table(population.shares("length").rename_axis("K"))

# %% tags=["hide-input"]
nb.figure(
    "shares",
    sweep_plots.outcomes(population, "length", "training length K"),
    population.table,
    "**The type of sorter against the training length** (the paper's Figure 11). Left: the "
    "two-stage share among the seeds that learned, with 95% intervals. Right: a point for each "
    "seed. The lengths are evenly spaced, not to scale. The paper's share does not move in one "
    "direction over its lengths, from 4 to 64.",
    alt="The share of two-stage seeds at each training length, and accuracy without attention 2.",
)

# %% tags=["hide-input", "scoring"]
_, first_p = peak_or_dip(before_more(learned.table))
nb.score("S30", learned, depth=dip, p=p, first_seeds=first_p)
if pd.notna(p):
    nb.say(
        f"**{'The share turns' if nb.holds('S30') else 'No length clearly stands out'}.** Shuffled "
        f"types give as deep a peak or dip {p:.0%} of the time."
    )

# %% [markdown]
# ## Which two-stage models generalise?
#
# Trained on the shortest lists, two-stage models have seen few small gaps, and differ in how well
# they sort long lists. We score that by *token accuracy*, the share of steps that are right. The
# paper offers two predictors of it, both measured in the first attention layer at the training
# length. One is its weight on the input when the gap is 1. The other is the size of its [*candidate
# set*](hints.ipynb), the inputs that get more than a trace of its attention.

# %%
short = learned.where((learned.table.length == shortest) & (learned.table.type == TWO_STAGE))
long = learned.measure(by_length, [N // 2, N], settings.n_sequences)
attention = short.measure(attention_summary, tasks[0].fresh(settings.n_sequences))

seen = short.table.assign(
    input_mass=short.measure(by_gap, [1], settings.n_events).set_index("model").input_mass,
    candidates=attention[attention.layer == 0].set_index("model").candidates,
    at_n=long[long.eval_length == N].set_index("model").token_accuracy,
    at_half=long[long.eval_length == N // 2].set_index("model").token_accuracy,
).reindex(short.table.index)

# %% tags=["hide-input"]
figure, axes = style.panels(1, 2, sharey=True)
for ax, k, title in zip(axes, (N // 2, N), ("at K = N/2", "at K = N"), strict=True):
    plots.strips(ax, long[long.eval_length == k], "token_accuracy", by={"length": "{}"})
    plots.fraction_axis(ax, "training length", "token accuracy" if ax is axes[0] else "", title)
plots.legend(figure)
nb.figure(
    "reach",
    figure,
    long,
    "**Accuracy on long lists, by training length.** The lists hold half of the vocabulary, and "
    "then all of it. Each point is a seed.",
    alt="Each seed's token accuracy on long lists, for each training length.",
)

figure, axes = style.panels(2, 2, height=2.3, sharex="col", sharey="row")
labels = {
    "input_mass": "attention 1 on the input at gap 1",
    "candidates": "attention 1's candidates",
}
for row, y, name in zip(axes, ("at_n", "at_half"), ("N", "N/2"), strict=True):
    for ax, (x, label) in zip(row, labels.items(), strict=True):
        ax.plot(seen[x], seen[y], "o", color=style.COLOURS[TWO_STAGE], alpha=0.7)
        ax.set(xlabel=label, ylabel=f"token accuracy\nat K = {name}")
        ax.label_outer()
nb.figure(
    "predictors",
    figure,
    seen,
    "**Two predictors of generalisation** (the paper's Figures 12 and 13). Each point is a "
    f"two-stage seed trained on {shortest} values. "
    "The paper finds a correlation of +0.77 for the first, and a similar negative one for the "
    "second.",
    alt="Accuracy on long lists against two properties of attention 1, with a point for each seed.",
)

# %%
links = pd.DataFrame(
    {
        name: [stats.correlation(seen[name], reach) for reach in (seen.at_n, seen.at_half)]
        for name in ("input_mass", "candidates")
    },
    index=pd.Index([N, N // 2], name="correlation with token accuracy, at K ="),
)
nb.table(links.rename(columns=labels), digits=2)

# %% tags=["hide-input", "scoring"]
for id, predictor in (("S31", "input_mass"), ("S32", "candidates")):
    full, half = links[predictor]
    nb.score(id, short, correlation=full, half=half, seeds=len(short))
predict = sum(bool(nb.holds(id)) for id in ("S31", "S32"))
nb.say(
    f"**{['Neither', 'One', 'Each'][predict]} of the paper's two predictors clearly tells,** among "
    f"our {len(short)} two-stage models of the shortest length."
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
nb.answer(
    nb.holds("S34"),
    "Yes. Longer training lists teach the small gaps, and cost the large ones."
    if nb.holds("S33")
    else "Only in part. Longer lists cost the large gaps, and the small ones are unsettled.",
    "No. Longer training lists do not clearly cost the large gaps.",
    "From our shortest training lists to our longest, the largest of the tested gaps that a model "
    f"handles goes from {after_short.mean():.0f} to {after_long.mean():.0f}, on average."
    if pd.notna(shrinks.value)
    else "",
    "On consecutive values, the accuracy of single-stage models changes by "
    f"{100 * gain.value:+.1f} percentage points."
    if all(ends)
    else "",
)

# %% [markdown]
# ## Things to try
#
# 1. In the hard list by hand, replace `N - 1` with 40. Which models now make the jump?
#    <details><summary>What to expect</summary>All of them, so it was the size of the jump that
#    defeated some before. A few that trained on short lists skip a value inside the run, and so
#    have a step left over.</details>
# 2. Set `lengths = [4, 8]`. Does doubling so short a training length already cost the large gaps?
#    <details><summary>What to expect</summary>Yes. The largest gap handled falls clearly, and
#    single-stage models gain a little on consecutive values.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/training_length -p lengths "4, 8, 16"
# ```

# %% [markdown]
# ## How sure is this?
#
# By default, these models have N = 64 values, which is [fewer than the
# paper's](../../book/guide/departures.md#the-sweeps). The paper gives no threshold for a gap that
# is handled, so ours is our own choice. The intervals on shares are Wilson's.
#
# The first 12 seeds at the longest length gave too few single-stage models. We added seeds in
# order, twelve at a time and looking only at their types, until there were eight. The cards have
# the first seeds' figures too.

# %% tags=["hide-input"]
nb.audit()
