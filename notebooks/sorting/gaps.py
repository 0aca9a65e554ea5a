# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Small gaps, large gaps
#
# *Transformers Learn Two Competing Sorting Algorithms*, §4.1, Figure 3
#
# **Are small gaps enough to tell the two types of sorter apart, even in short lists?** A sorter
# writes a list's values in order, and the *gap* is the distance from one to the next. *Two-stage*
# models, which need their second attention layer, [can sort long lists](two_algorithms.ipynb), and
# *single-stage* ones cannot. A long list has more values to search, but also smaller gaps. The
# paper blames the gaps: it finds that single-stage models fail even on a short *run* of consecutive
# values, such as `7 5 8 6`.
#
# The paper also proposes that a two-stage model divides the work. Its first layer takes the small
# gaps, and its second attention layer, *attention 2*, the large ones.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
group = None  # None is the nearest to the paper's; with seeds or a recipe setting, sorting/main
models = None  # a file, folder or glob of your own, in place of the group
compare = None  # a second group, whose verdicts are shown beside these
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
from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.accuracy import accuracy
from circuitbook.interventions import RemoveAttention
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting import cases
from circuitbook.papers.sorting.gaps import by_gap, choose_gaps
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE

settings = nb.start(globals(), "sorting/gaps", audit_last=True)
GROUP = nb.nearest("sorting/paper-size-unsteered")
task = nb.recipe("sorting", min_layers=2, group=GROUP).task
K, grid = task.length, choose_gaps(task, settings.gaps)

# %% [markdown]
# ## One list by hand
#
# We take one list in a two-stage model, and go through its steps from the smallest gap to the
# largest. At each we note how much of attention 1's weight is on the unsorted input, where the
# answer is, and whether the model is right without attention 2.

# %%
population = nb.population(GROUP)
model = nb.shown(population)
one = task.fresh(1)
in_order = one.targets[0]

# Rows from K + 1 on hold the value just written, and predict the next.
pattern = model.run(one.inputs, record=["pattern"])["pattern", 0]
on_input = pattern[0, :, K + 1 :, :K].sum(-1).mean(0)
alone = model(one.inputs, [RemoveAttention(1)])[0, K + 1 :].argmax(-1).cpu()

print("gap  attention 1 on the input  right without attention 2")
for step in in_order.diff().argsort(stable=True):
    gap, right = in_order.diff()[step], bool(alone[step] == in_order[step + 1])
    print(f"{gap:3}  {on_input[step]:24.2f}  {right}")

# %% [markdown]
# Read down the columns. With the default model, attention 1 stays on the input at small gaps, and
# drifts away from it at large ones. Without attention 2, the model still gets about half of the
# small gaps right, and hardly any of the large ones.

# %% tags=["hide-input"]
nb.draw_paths(model.config.n_layers, {"": [RemoveAttention(1)]}, "**Without attention 2.**")
nb.in_lab([model], {"this list, without attention 2": (one.inputs, [RemoveAttention(1)])})

# %% [markdown]
# ## Consecutive values
#
# To separate gap from length, we keep the training length and shuffle a run of consecutive values,
# so that every gap is 1. We score all the steps, and then only those inside the run, since finding
# the run's first value involves no gap.

# %%
learned, n = population.learned, settings.n_sequences
runs = learned.measure(accuracy, cases.consecutive(task, n))
runs["inside"] = learned.measure(accuracy, cases.with_run(task, n, K)).sample_accuracy

two, single = runs[runs.type == TWO_STAGE], runs[runs.type == SINGLE_STAGE]
lead = stats.difference(two.sample_accuracy, single.sample_accuracy)

# %% tags=["hide-input"]
figure, ax = style.panels(height=2.8)
columns = {
    "own_accuracy": "random lists",
    "sample_accuracy": "consecutive values,\nevery step",
    "inside": "consecutive values,\nsteps inside the run",
}
plots.strips(ax, runs, columns)
ax.plot([0, 2 - 0.17], [1, 1], label="the paper's two-stage models", **style.PAPER)
plots.fraction_axis(ax, "", "lists with no wrong step")
plots.legend(figure)
nb.figure(
    "consecutive",
    figure,
    runs,
    "**Random lists, and shuffled runs of consecutive values,** all as long as the lists of "
    f"training, {K} values. Each point is one model. The right-hand group leaves out the first "
    "value written, which follows no gap. In the paper, only the single-stage models fail on a "
    "run.",
    alt="Each seed's accuracy on random lists and on consecutive values, coloured by type.",
    main=True,
)

# %% tags=["hide-input", "scoring"]
nb.score(
    "S06",
    learned,
    lead=lead,
    two_stage=stats.mean(two.sample_accuracy),
    inside_lead=stats.difference(two.inside, single.inside),
    inside_two_stage=stats.mean(two.inside),
    inside_single_stage=stats.mean(single.inside),
)
has_both_types = len(two) > 0 and len(single) > 0
if has_both_types:
    nb.say(
        f"Two-stage models sort {two.sample_accuracy.mean():.0%} of the runs, where the paper's "
        f"sort nearly all, and single-stage models {single.sample_accuracy.mean():.0%}. Leaving "
        f"out the first value written, those are {two.inside.mean():.0%} and "
        f"{single.inside.mean():.0%}."
    )

# %% [markdown]
# ## Do the two layers divide the work by gap?
#
# Large gaps are rare in random lists, so we build lists for each gap. Each is as random as it can
# be while two neighbouring values lie exactly that far apart, and only the step between them is
# scored. Attention 1 can look at three things: the input, the *separator* that ends it, and the
# values already written. Only the input holds the answer.


# %%
def share_falling(binned):
    """The share of seeds whose weight on the input falls as the gap grows."""
    return stats.share(stats.slopes(binned, "gap", "input_mass").dropna() < 0)


binned = learned.measure(by_gap, grid, settings.n_events)
own = binned[binned.type == TWO_STAGE]
falls = share_falling(own)
at_one, at_largest = (stats.median(own[own.gap == g].without_attention_2) for g in (1, grid[-1]))
nb.source(by_gap, cases.with_gap)

# %% tags=["hide-input"]
figure, axes = style.panels(1, 4, height=2.9, sharex=True, sharey=True)
titles = {
    "input_mass": "attention 1 on\nthe input",
    "sep_mass": "attention 1 on\nthe separator",
    "prefix_mass": "attention 1 on\nwritten values",
    "without_attention_2": "accuracy without\nattention 2",
}
for ax, (column, title) in zip(axes, titles.items(), strict=True):
    plots.curves_by_type(ax, binned, "gap", column, settings.show_seeds)
    plots.fraction_axis(ax, "gap", "", title)
axes[-1].plot(1, 1, label="most of the paper's two-stage seeds", zorder=5, **style.PAPER)
plots.legend(figure)
nb.figure(
    "by-gap",
    figure,
    binned,
    f"**Each layer's part, by gap** (the paper's Figure 3), on {settings.n_events} lists a gap. "
    "Thin lines are seeds, and thick lines are means. In the paper's figure, attention 1 moves "
    "from the input to the separator and the written values as the gap grows, and accuracy without "
    "attention 2 falls from 1.",
    alt="Attention 1's weight on three regions, and accuracy without attention 2, against the gap.",
)

# %% tags=["hide-input", "scoring"]
two_stage = population.of_type(TWO_STAGE)
blank = two_stage.untrained().measure(by_gap, grid, 20)
nb.score("S07", two_stage, falls=falls, nulls={"untrained": {"falls": share_falling(blank)}})
nb.score("S08", two_stage, median=at_one, nulls={"untrained": nb.no_answers(two_stage)})

divided = {True: "Yes", False: "Not as fully as in the paper", None: "This run cannot say"}
nb.say(
    f"**{divided[nb.holds('S07', 'S08')]}.** The share of two-stage models whose attention 1 "
    f"leaves the input as the gap grows is {falls:.0%}. Without attention 2, their median accuracy "
    f"is {at_one:.0%} at gap 1, and {at_largest:.0%} at gap {grid[-1]}, with 95% intervals in "
    "brackets. Most of the paper's lose nothing at gap 1."
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
nb.answer(
    None if nb.holds("S06") is None else lead.clearly_above(0),
    "Yes. Single-stage models do clearly worse on a run of small gaps, even in short lists.",
    "No. Small gaps alone do not clearly separate the two types.",
    f"Given shuffled consecutive values, two-stage models sort {two.sample_accuracy.mean():.0%} of "
    f"the lists perfectly, and single-stage models {single.sample_accuracy.mean():.0%}."
    if has_both_types
    else "",
    "The paper's two-stage models are nearly perfect there, so its claim as a whole is not met."
    if nb.holds("S06") is False and lead.clearly_above(0)
    else "",
)

# %% [markdown]
# Removing a layer shows that it is needed. The [next chapter](hijacks.ipynb) asks which layer is
# in control.

# %% [markdown]
# ## Things to try
#
# 1. In the list by hand, use `nb.shown(population, SINGLE_STAGE)`. Does its attention 1 ever leave
#    the input?
#    <details><summary>What to expect</summary>Hardly. It keeps most of its weight there at every
#    gap, and every step is right without attention 2. This model has no second stage to hand the
#    large gaps to.</details>
# 2. Set `one = task.encode([*range(0, 200, 25), *range(200, 216, 2)])`, whose values are far apart
#    and then close together. On which half does the two-stage model's first layer do better by
#    itself?
#    <details><summary>What to expect</summary>On the close values. Attention 1 is almost wholly on
#    the input there, and the model is right more often without attention 2, though not
#    always.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/gaps -p gaps "1, 4, 16, 40"
# ```

# %% [markdown]
# ## How sure is this?
#
# By default, the models are those of `sorting/paper-size-unsteered`. They have the paper's own
# architecture, with N = 256 values and lists of K = 16, but [train on smaller batches, at a lower
# rate and for fewer steps](../../book/guide/departures.md#sorters).
#
# The claim about consecutive values asks more than our question does: two-stage models must also
# sort nearly all of those lists. Its measure was fixed beforehand, and scores every step. We added
# the steps inside the run afterwards, as an *amended* measure.
#
# We say that a seed's weight on the input *falls* with the gap if its least-squares slope is
# negative. As a *null control*, we ask the same of these seeds before training, on a few lists: a
# trend that is already there says nothing about how they sort.

# %% tags=["hide-input"]
nb.audit()
