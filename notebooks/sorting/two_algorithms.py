# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Two algorithms from one recipe
#
# *Transformers Learn Two Competing Sorting Algorithms*, §3, Figures 1 and 2
#
# **Does the random seed decide which of two algorithms a sorter learns?** One attention layer is
# enough for [the task](setup.ipynb), and these models have two. The paper reports that some seeds
# leave the second idle, that others depend on it, and that only those others can sort lists longer
# than they were trained on, up to one that holds the whole vocabulary of values.
#
# By default, the models are those of `sorting/paper-size-unsteered`. They have the paper's own
# architecture, with N = 256 values and lists of K = 16, but [train for less
# time](../../book/guide/departures.md#sorters).

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
group = None  # None is the nearest to the paper's; with seeds or a recipe setting, sorting/main
models = None  # a file, folder or glob of your own, in place of the group
n_sequences = 1000  # the lists behind each score
lengths = None  # the list lengths to test
shown_seed = None  # the model to show, in place of the lowest seed of its type
show_seeds = True  # draw a thin line for each seed
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None
n_heads = None
init_scale = None
batch_size = None

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.accuracy import accuracy
from circuitbook.interventions import RemoveAttention
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting.attention import attention_summary
from circuitbook.papers.sorting.lengths import by_length, length_grid
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE, TYPES

settings = nb.start(globals(), "sorting/two_algorithms")
GROUP = nb.nearest("sorting/paper-size-unsteered")
recipe = nb.recipe("sorting", min_layers=2, group=GROUP)
task = recipe.task
N, K = task.vocab, task.length
grid = length_grid(task, settings.lengths)
nb.require_length(recipe, N)

# %% [markdown]
# ## One list by hand
#
# `RemoveAttention` zeroes the whole output of one attention layer, and keeps everything else. Code
# counts layers from 0, so the paper's attention 2 is layer 1. We call a model
# **two-stage** if it sorts at most half of its lists without attention 2, and **single-stage**
# otherwise.

# %%
without_first, without_second = [RemoveAttention(0)], [RemoveAttention(1)]

population = nb.population(GROUP)
shown = {kind: nb.shown(population, kind) for kind in TYPES}
examples = task.fresh(settings.n_sequences)
one = task.fresh(1)

print("the sorted list:        ", *one.targets[0].tolist())
for model in shown.values():
    for name, edits in (("intact", []), ("no attention 2", without_second)):
        written = model.generate(one.prompts, K, edits)[0]
        print(f"seed {model.seed}, {name}:".ljust(24), *task.token_names(written))

# %% tags=["hide-input"]
nb.draw_paths(
    recipe.model.n_layers,
    {"": without_second},
    "**The test of a model's type.** Each part reads the residual stream, and adds its output to "
    "it. The readout turns the sum into a prediction.",
)
cases = {"intact": (one.inputs, []), "no attention 2": (one.inputs, without_second)}
nb.in_lab(list(shown.values()), cases)

# %% [markdown]
# ## Every seed
#
# We score each model with each attention removed, on fresh lists of the training length K. Then we
# give the intact models lists of other lengths, from 2 values up to the whole vocabulary N. Lists
# above the training length are scored on at most 128 samples.

# %%
ablations = population.table.assign(
    first=population.measure(accuracy, examples, without_first).sample_accuracy.to_numpy(),
    second=population.measure(accuracy, examples, without_second).sample_accuracy.to_numpy(),
)
curves = population.learned.measure(by_length, grid, settings.n_sequences)
nb.source(accuracy, by_length)

# %% tags=["hide-input"]
figure, (left, right) = style.panels(1, 2, height=3.1, width_ratios=[2, 3])
plots.strips(left, ablations, {"own_accuracy": "none", "first": "1", "second": "2"})
left.plot([0, 1, 2, 2], [1, 0, 0, 1], label="the paper's clusters", **style.PAPER)
plots.fraction_axis(
    left, "attention layer removed", "lists sorted perfectly", "Each point is a seed"
)
plots.curves_by_type(right, curves, "eval_length", "token_accuracy", settings.show_seeds)
plots.log_axis(right, grid, K)
plots.fraction_axis(right, "list length K", "token accuracy", "Other lengths, nothing removed")
plots.legend(figure)
nb.figure(
    "headline",
    figure,
    {"ablations": ablations, "lengths": curves},
    "**Solution type and length generalisation** (the paper's Figure 1). Two-stage models fail "
    "without attention 2, and single-stage ones do not. Right: the share of steps that are right, "
    "with a thin line for each seed. In the paper's figure, two-stage models stay near 1 at every "
    "length, and single-stage ones fall away.",
    alt="Accuracy with each attention removed, and accuracy against list length by type.",
    main=True,
)

# %% [markdown]
# One wrong step spoils a whole list, so sample accuracy is the harsher test. Very short lists are
# unfamiliar too, because their gaps are larger than those of training.

# %% tags=["hide-input"]
figure, ax = style.panels(height=3)
plots.curves_by_type(ax, curves, "eval_length", "sample_accuracy", settings.show_seeds)
plots.log_axis(ax, grid, K)
plots.fraction_axis(ax, "list length K", "lists sorted perfectly")
plots.legend(figure)
nb.figure(
    "samples",
    figure,
    curves,
    "**Whole lists sorted, by length.** Thin lines are seeds, and thick lines are means.",
    alt="Sample accuracy against list length, with a line for each seed, coloured by type.",
)

# %% [markdown]
# A list of length N holds every value, so "add 1 to the current value" sorts it without looking at
# the input at all. To rule out that shortcut, each claim about K = N must also hold at K = N/2.

# %%
limits, sorts = nb.claim("S01").limits, ablations.type.isin(TYPES)
low, high = ablations["second"] < limits["low"], ablations["second"] > limits["high"]
smaller = min((low & sorts).mean(), (high & sorts).mean())
nb.score("S01", population, clustered=stats.share(low | high), smaller=smaller)
nb.score("S02", population, highest=stats.extreme(ablations["first"], max))


def scores(kind, k):
    return curves[(curves.type == kind) & (curves.eval_length == k)].token_accuracy


lead, half = (stats.difference(scores(TWO_STAGE, k), scores(SINGLE_STAGE, k)) for k in (N, N // 2))
nb.score("S03", population.learned, lead=lead, half=half)
median, half = (stats.median(scores(TWO_STAGE, k)) for k in (N, N // 2))
nb.score("S04", population.of_type(TWO_STAGE), median=median, half=half)

# %% [markdown]
# ## Where the attention goes
#
# `record=["pattern"]` keeps each layer's attention weights. We rearrange the input's columns into
# sorted order, so that attending to the successor lights up the diagonal.


# %%
def attention_map(model, layer):
    pattern = model.run(one.inputs, record=["pattern"])["pattern", layer]
    weights = pattern[0, :, K:].mean(0).cpu()  # the output's rows, averaged over the heads
    names = task.token_names(one.inputs[0])
    on_input = pd.DataFrame(weights[:, :K], names[K:], one.inputs[0, :K].tolist())
    return on_input.sort_index(axis=1).assign(rest=weights[:, K:].sum(1))


maps = {
    f"seed {model.seed}, attention {layer + 1}": attention_map(model, layer).rename_axis("current")
    for model in shown.values()
    for layer in (0, 1)
}

# %% tags=["hide-input"]
figure, axes = style.grid(len(maps), 2, height=2.7)
ticks, types = np.arange(0, K, -(-K // 8)), population.table.set_index("seed").type
for ax, (title, weights) in zip(axes, maps.items(), strict=True):
    image = ax.imshow(weights, vmin=0, vmax=1, aspect="auto")
    ax.set_xticks([*ticks, K], weights.columns[[*ticks, K]], fontsize=8)
    ax.set_yticks(ticks, weights.index[ticks], fontsize=8)
    ax.set_title(title, fontsize=10)
    ax.set(xlabel="input value attended to", ylabel="current value")
    ax.label_outer()
figure.colorbar(image, ax=axes, label="attention weight", shrink=0.6)
nb.figure(
    "maps",
    figure,
    maps,
    "**Attention on one list** (the paper's Figure 2). "
    + "".join(f"Seed {m.seed} is {types[m.seed]}. " for m in dict.fromkeys(shown.values()))
    + 'Each row is one step of the output. The last column, "rest", adds up the weight on the '
    "separator and on the values already written. In the paper's figure, a single-stage model's "
    "attention 1 spreads over the next few values, and a two-stage model's attention 2 is sharp.",
    alt="Heat maps of attention from each current value to each input, by layer and type.",
)

# %% [markdown]
# If a single-stage model simply copied the value that it attends to most, it would be wrong
# whenever that value is not the successor. We find those steps, and check the answers. A seed
# needs 200 such steps to count. We also ask how often its idle attention 2 looks most at the token
# that the model goes on to write. An untrained network, our *null control*, would seldom do that
# either, so a low rate counts only in *contrast* with two-stage models, whose attention 2 does find
# the answer.

# %%
single_stage = population.of_type(SINGLE_STAGE)
attention = single_stage.measure(attention_summary, examples)
first, second = attention[attention.layer == 0], attention[attention.layer == 1]
nb.source(attention_summary)

misled = single_stage.having(first[first.correct_when_misled.notna()])
nulls = {"untrained": nb.no_answers(misled)}
nb.score("S05", misled, accuracy=stats.mean(first.correct_when_misled), nulls=nulls)

few = examples[:50]
blank = single_stage.untrained().measure(attention_summary, few)
contrast = population.of_type(TWO_STAGE).measure(attention_summary, few)
n_keys = np.arange(K + 2, 2 * K + 1)  # at each step after the first
nb.score(
    "S41",
    single_stage,
    rate=stats.mean(second.finds_prediction),
    even=np.mean(1 / n_keys),
    lead=stats.mean(contrast[contrast.layer < 2].groupby("model").finds_successor.diff()),
    nulls={"untrained": {"rate": stats.mean(blank[blank.layer == 1].finds_prediction)}},
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
perfectly = curves[(curves.type == TWO_STAGE) & (curves.eval_length == N)].sample_accuracy.mean()
nb.answer(
    nb.holds("S01"),
    "Yes. The seed decides whether a model needs its second attention layer.",
    "No. These seeds do not fall into two clean groups.",
    f"Of {len(population)} models trained in the same way, {(low & sorts).sum()} fail without it, "
    f"{(high & sorts).sum()} hardly miss it, and {(~low & ~high).sum()} lie between.",
    f"On lists of the whole vocabulary, two-stage models get {scores(TWO_STAGE, N).mean():.1%} of "
    f"the steps right, and single-stage models {scores(SINGLE_STAGE, N).mean():.1%}.",
    f"With so many steps, two-stage models sort {perfectly:.0%} of those lists without a mistake.",
)

# %% [markdown]
# This shows that both solutions can be reached from one recipe. It does not show how common each is
# in general: we chose our recipes, on separate pilot seeds, to give both types. The [next
# chapter](gaps.ipynb) asks what it is about long lists that matters.

# %% [markdown]
# ## Things to try
#
# - In the list by hand, add `("no attention 1", without_first)` to the loop. Can either type do
#   without attention 1?
# - Set `group = "sorting/main"`, our small sorters. At which length do their types part?
# - Give a model of each type a list of your own in the [sorting lab](../../book/lab/sorting.md).
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell, on the small sorters that
# naming seeds gives:
#
# ```bash
# circuitbook run sorting/two_algorithms -p seeds 0-15 -p lengths "4, 24, 64"
# ```
