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
# **Does the random seed decide which of two algorithms a sorter learns?** A *sorter* is a small
# transformer that is [trained to sort lists](setup.ipynb), and its *seed* sets only its starting
# weights. One attention layer is enough for the task, and these models have two. The paper finds
# that some seeds give a *single-stage* model, which still sorts when its second attention layer is
# removed, and others a *two-stage* model, which does not. Only the two-stage models can sort lists
# much longer than those that they were trained on.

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

settings = nb.start(globals(), "sorting/two_algorithms", audit_last=True)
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
# counts layers from 0, so the second, the paper's *attention 2*, is layer 1. We call a model
# two-stage if it sorts at most half of its lists without attention 2, and single-stage otherwise.
# Here is one model of each type.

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

# %% [markdown]
# With the default models, both sort the list when intact, so their answers cannot tell them apart.
# The removal does: the two-stage model skips values and loses its way, and the single-stage model
# writes just what it wrote before.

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
# give the intact models lists of other lengths, from 2 values up to all N values of the
# *vocabulary* that lists are drawn from. *Sample accuracy* is the share of lists that are sorted
# perfectly. *Token accuracy* is the share of steps that are right, each given the right values
# before it.

# %%
ablations = population.table.assign(
    first=population.measure(accuracy, examples, without_first).sample_accuracy.to_numpy(),
    second=population.table.ablated_accuracy,  # already measured, to give each model its type
)
curves = population.learned.measure(by_length, grid, settings.n_sequences)


def scores(kind, k, measure="token_accuracy"):
    return curves[(curves.type == kind) & (curves.eval_length == k)][measure]


two, single = scores(TWO_STAGE, N).mean(), scores(SINGLE_STAGE, N).mean()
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
    "**Two types of sorter** (the paper's Figure 1). Left: the share of lists that each model "
    "sorts, intact and with either attention layer removed. Right: how often the intact models "
    "write the right next value, on lists of other lengths. Thin lines are seeds, and thick lines "
    "are means. In the paper's figure, two-stage models stay near 1 at every length, and "
    "single-stage ones fall away.",
    alt="Accuracy with each attention removed, and accuracy against list length by type.",
    main=True,
)

# %% tags=["hide-input", "scoring"]
limits, sorts = nb.claim("S01").limits, ablations.type.isin(TYPES)
low, high = ablations["second"] < limits["low"], ablations["second"] > limits["high"]
smaller = min((low & sorts).mean(), (high & sorts).mean())
nb.score("S01", population, clustered=stats.share(low | high), smaller=smaller)
nb.score("S02", population, highest=stats.extreme(ablations["first"], max))


lead, half = (stats.difference(scores(TWO_STAGE, k), scores(SINGLE_STAGE, k)) for k in (N, N // 2))
nb.score("S03", population.learned, lead=lead, half=half)
median, half = (stats.median(scores(TWO_STAGE, k)) for k in (N, N // 2))
nb.score("S04", population.of_type(TWO_STAGE), median=median, half=half)
nb.say(
    f"Of {len(population)} models trained in the same way, {(low & sorts).sum()} fail without "
    f"attention 2, {(high & sorts).sum()} hardly miss it, and {(~low & ~high).sum()} lie between."
)

# %% [markdown]
# One wrong step spoils a whole list, so sample accuracy is the harsher test. Very short lists are
# unfamiliar too, because their values lie further apart than those of training.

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
if len(scores(TWO_STAGE, N)):
    at_half, at_whole = (scores(TWO_STAGE, k, "sample_accuracy").mean() for k in (N // 2, N))
    nb.say(
        f"A long list gives many chances to slip. Two-stage models sort {at_half:.0%} of the lists "
        f"of {N // 2} values without a mistake, and {at_whole:.0%} of those of all {N}."
    )

# %% [markdown]
# ## Where the attention goes
#
# At each step, a model holds the *current value*, which it has just written, and must find its
# *successor*, the next larger input. `record=["pattern"]` keeps each layer's attention weights. We
# rearrange the input's columns into sorted order, so that attending to the successor lights up the
# diagonal.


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
# With the default models, the two-stage model's attention 2 picks out the successor more sharply
# than its attention 1 does. The single-stage model's attention 1 is smeared over the next few
# values, and its attention 2 mostly looks away from the input.
#
# ## Does a single-stage model copy the value that it attends to?
#
# If it did, it would be wrong whenever the value that it attends to most is not the successor. We
# find those steps in every single-stage model, and check the answers. We also ask how often its
# attention 2 looks most at the value that it goes on to write. Brackets hold 95% intervals over the
# seeds.

# %%
single_stage = population.of_type(SINGLE_STAGE)
attention = single_stage.measure(attention_summary, examples)
first, second = attention[attention.layer == 0], attention[attention.layer == 1]

when_misled = stats.mean(first.correct_when_misled)
finds_prediction = stats.mean(second.finds_prediction)
nb.source(attention_summary)

# %% tags=["hide-input", "scoring"]
misled = single_stage.having(first[first.correct_when_misled.notna()])
nb.score("S05", misled, accuracy=when_misled, nulls={"untrained": nb.no_answers(misled)})

few = examples[:50]
blank = single_stage.untrained().measure(attention_summary, few)
contrast = population.of_type(TWO_STAGE).measure(attention_summary, few)
n_keys = np.arange(K + 2, 2 * K + 1)  # at each step after the first
nb.score(
    "S41",
    single_stage,
    rate=finds_prediction,
    even=np.mean(1 / n_keys),
    lead=stats.mean(contrast[contrast.layer < 2].groupby("model").finds_successor.diff()),
    nulls={"untrained": {"rate": stats.mean(blank[blank.layer == 1].finds_prediction)}},
)
copies = {
    True: "No. It still picks the successor out of the blend that it reads",
    False: "It may, in part",
    None: "This run cannot say",
}
nb.say(
    f"**{copies[nb.holds('S05')]}.** Where attention 1 looks most at a wrong value, accuracy is "
    f"{when_misled:.1%}. The share of steps at which attention 2 looks most at the value that is "
    f"then written is {finds_prediction:.1%}."
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
nb.answer(
    nb.holds("S01"),
    "Yes. The seed decides whether a model needs its second attention layer.",
    "No. These seeds do not fall into two clean groups.",
    f"Though all were trained in the same way, {(low & sorts).mean():.0%} of the models fail "
    "without that layer.",
    "On the longest lists, which hold every possible value, two-stage models write the right next "
    f"value {two:.0%} of the time, and single-stage models {single:.0%}."
    if pd.notna(two - single)
    else "",
)

# %% [markdown]
# The [next chapter](gaps.ipynb) asks what it is about long lists that matters.

# %% [markdown]
# ## Things to try
#
# 1. In the list by hand, add `("no attention 1", without_first)` to the loop. Can either type do
#    without attention 1?
#    <details><summary>What to expect</summary>No. Neither writes anything like the sorted list. The
#    types differ only over the second layer.</details>
# 2. Set `group = "sorting/main"`, our small sorters. At which length do their types part in token
#    accuracy?
#    <details><summary>What to expect</summary>Later. At half the vocabulary both types are still
#    nearly perfect. The single-stage models fall away only beyond that, and less far.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell, on the small sorters that
# naming seeds gives:
#
# ```bash
# circuitbook run sorting/two_algorithms -p seeds 0-15 -p lengths "4, 24, 64"
# ```

# %% [markdown]
# ## How sure is this?
#
# By default, the models are those of `sorting/paper-size-unsteered`. They have the paper's own
# architecture, with N = 256 values and lists of K = 16, but [train on smaller batches, at a lower
# rate and for fewer steps](../../book/guide/departures.md#sorters). We chose our recipes, on
# separate pilot seeds, to give both types. So this chapter shows that one recipe can reach both,
# and not how common each is in general.
#
# Lists above the training length are scored on at most 128 samples. A list of length N holds every
# value, so "add 1 to the current value" sorts it without looking at the input at all. To rule out
# that shortcut, each claim about K = N must also hold at K = N/2.
#
# A seed's accuracy where its attention is misled counts only if it has 200 such steps. An untrained
# network, our *null control*, would also seldom look at the value that it writes. So a low rate in
# single-stage models counts only in *contrast* with two-stage models, whose attention 2 does find
# the answer.

# %% tags=["hide-input"]
nb.audit()
