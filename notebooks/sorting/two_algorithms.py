# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Two algorithms from one recipe
#
# *Transformers Learn Two Competing Sorting Algorithms*, §3, Figures 1 and 2
#
# **Models that differ only in their initial weights can sort equally well. Do they sort in the
# same way?** One attention layer is enough for the task, and these models have two. The paper
# reports that some seeds leave the second idle, that others depend on it, and that only those
# others can sort lists longer than they were trained on.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
group = "sorting/main"
n_sequences = 1000
lengths = None
shown_seed = None
show_seeds = True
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

from circuitbook.analysis import statistics as stats
from circuitbook.analysis.accuracy import accuracy
from circuitbook.interventions import RemoveAttention
from circuitbook.notebook import plots, style
from circuitbook.notebook.chapter import Chapter
from circuitbook.papers.sorting.attention import attention_summary
from circuitbook.papers.sorting.lengths import by_length, length_grid
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE, TYPES

chapter = Chapter(globals())
settings = chapter.settings
recipe = chapter.recipe(min_layers=2)
task = recipe.task
N, K = task.vocab, task.length
grid = length_grid(task, settings.lengths)
chapter.glue(N=N, K=K, n=f"{settings.n_sequences:,}", steps=f"{recipe.training.steps:,}")

# %% [markdown]
# ## Remove one attention layer
#
# We zero the whole output of one attention layer, keep everything else, and score each model on
# {glue:text}`n` fresh lists of the training length, K = {glue:text}`K`. As in the paper, a model
# is **two-stage** if it then sorts at most half of them without attention 2, and **single-stage**
# otherwise. (Code counts layers from 0, so attention 1 is layer 0.)

# %%
population = chapter.population()
examples = task.fresh(settings.n_sequences)

without_first = population.measure(accuracy, examples, [RemoveAttention(0)])
without_second = population.measure(accuracy, examples, [RemoveAttention(1)])

# %% [markdown]
# Then we give the intact models lists of other lengths, from 2 values up to the whole vocabulary,
# N = {glue:text}`N`.

# %%
curves = population.learned.measure(by_length, grid, settings.n_sequences)

# %% tags=["hide-input", "remove-output"]
figure, (left, right) = style.panels(1, 2, height=3.3, width_ratios=[2, 3])
ablations = without_first.assign(second=without_second.sample_accuracy)
labels = {"own_accuracy": "none", "sample_accuracy": "1", "second": "2"}
plots.strips(left, ablations, labels)
plots.fraction_axis(
    left, "attention layer removed", "lists sorted perfectly", "Each point is a seed"
)
plots.curves_by_type(right, curves, "eval_length", "token_accuracy", settings.show_seeds)
plots.log_axis(right, grid, K)
right.set(xlabel="list length K", ylabel="token accuracy", title="Other lengths, nothing removed")
plots.legend(figure)
chapter.figure("headline", figure)

# %% [markdown]
# ```{glue:figure} headline
# ---
# alt: >-
#   Left, a strip chart of each seed's sample accuracy with no attention layer removed, the
#   first removed and the second removed. Right, token accuracy against list length for two-
#   stage and single-stage seeds.
# ---
# **Solution type and length generalisation** (the paper's Figure 1). Left: sample accuracy at the
# training length. Right: token accuracy at each length, with a thin line for each seed and a thick
# one for each type's mean. The right-hand axis does not start at zero.
# ```

# %% tags=["hide-input"]
ablated = without_second.sample_accuracy
sorts = without_second.type.isin(TYPES)  # a model that never learned belongs to neither type
filled = min((sorts & (ablated < 0.1)).mean(), (sorts & (ablated > 0.9)).mean())
in_cluster = stats.share((ablated < 0.1) | (ablated > 0.9))
chapter.score(
    "S01",
    in_cluster,
    in_cluster.value >= 0.9 and filled >= 0.1,
    yes="The seeds fall into two clusters.",
    no="The seeds do not form two clusters as tight and as well filled as the criterion asks.",
    detail=f"Without attention 2, {(ablated < 0.1).sum()} score below 0.1, {(ablated > 0.9).sum()} "
    f"above 0.9, and {ablated.between(0.1, 0.9).sum()} in between.",
)
best = stats.extreme(without_first.sample_accuracy if sorts.any() else [], max)
chapter.score(
    "S02",
    best,
    best.value < 0.05,
    yes="Every model needs attention 1.",
    no="At least one model sorts some lists without attention 1.",
)

# %% [markdown]
# ## How far does each type generalise?
#
# A list of length N holds every value, so "add 1 to the current value" sorts it without looking at
# the input at all. To rule out that shortcut, each claim about K = N must also hold at K = N/2.
# Lists above the training length are scored on at most 128 samples.


# %% tags=["hide-input"]
def scores(kind, k, measure="token_accuracy"):
    return curves[(curves.type == kind) & (curves.eval_length == k)][measure]


lead, half_lead = (
    stats.difference(scores(TWO_STAGE, k), scores(SINGLE_STAGE, k)) for k in (N, N // 2)
)
chapter.score(
    "S03",
    lead,
    lead.low > 0 and half_lead.low > 0,
    yes="Two-stage models sort long lists better.",
    no="Two-stage models are not clearly better at both long lengths.",
    detail=f"At K = N/2 the difference is {half_lead:.4f}.",
)
chapter.glue(
    models=len(population),
    long_two=scores(TWO_STAGE, N).mean(),
    long_single=scores(SINGLE_STAGE, N).mean(),
)
typical, half_typical = (stats.median(scores(TWO_STAGE, k)) for k in (N, N // 2))
chapter.score(
    "S04",
    typical,
    typical.value >= 0.99 and half_typical.value >= 0.99,
    yes="The typical two-stage model gets almost every step right on the whole vocabulary.",
    no="The typical two-stage model makes too many errors on long lists.",
    detail=f"At K = N/2 the median is {half_typical}.",
)

# %% [markdown]
# One wrong step spoils a whole list, so sample accuracy is the harsher test. Very short lists are
# unfamiliar too, because their gaps are larger than those of training.

# %% tags=["hide-input", "remove-output"]
figure, ax = style.panels(height=3)
plots.curves_by_type(ax, curves, "eval_length", "sample_accuracy", settings.show_seeds)
plots.log_axis(ax, grid, K)
plots.fraction_axis(ax, "list length K", "lists sorted perfectly")
plots.legend(figure)
chapter.figure("samples", figure)
perfect = {kind: scores(kind, N, "sample_accuracy").mean() for kind in TYPES}
chapter.glue(perfect_two=perfect[TWO_STAGE], perfect_single=perfect[SINGLE_STAGE])

# %% [markdown]
# ```{glue:figure} samples
# ---
# alt: >-
#   Sample accuracy against list length, with a line for each two-stage and single-stage seed.
# ---
# **Whole lists sorted, by length.** At K = N, mean sample accuracy is {glue:text}`perfect_two` for
# two-stage models and {glue:text}`perfect_single` for single-stage models.
# ```
#
# ## Where the attention goes
#
# The maps below show one list. The input's columns are rearranged into sorted order, so attending
# to the successor lights up the diagonal. We draw the lowest seed of each type, or `shown_seed`.

# %%
shown = {kind: population.example(kind, settings.shown_seed) for kind in TYPES}
one = examples[:1]
patterns = {kind: m.run(one.inputs, record=["pattern"]) for kind, m in shown.items() if m}

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(2, 2, height=2.7)
order = one.inputs[0, :K].argsort()
names, ticks = np.array(task.token_names(one.inputs[0])), np.arange(0, K, -(-K // 8))
for (row, layer), ax in np.ndenumerate(axes):
    kind = TYPES[row]
    if kind not in patterns:
        plots.absent(ax, kind)
        continue
    weights = patterns[kind]["pattern", layer][0, :, K:].mean(0).cpu().numpy()
    elsewhere = weights[:, K:].sum(1, keepdims=True)
    blank = np.full_like(elsewhere, np.nan)
    image = ax.imshow(
        np.hstack([weights[:, order], blank, elsewhere]), vmin=0, vmax=1, aspect="auto"
    )
    ax.set_xticks([*ticks, K + 1], [*names[order][ticks], "rest"], fontsize=9)
    ax.set_yticks(ticks, names[K:][ticks], fontsize=9)
    ax.set_title(f"{kind} (seed {shown[kind].seed}), attention {layer + 1}", fontsize=10)
    ax.set(xlabel="input value attended to" if row else "", ylabel="" if layer else "current value")
if patterns:
    figure.colorbar(image, ax=axes, label="attention weight", shrink=0.6)
chapter.figure("maps", figure)

# %% [markdown]
# ```{glue:figure} maps
# ---
# alt: >-
#   Four heat maps of attention weight, from each current value to each input value, for both
#   attention layers of a two-stage and a single-stage model.
# ---
# **Attention on one list** (the paper's Figure 2). Each row is one step of the output. The last
# column, "rest", adds up the weight on the separator and on the values already written.
# ```
#
# ## When attention 1 looks at the wrong value
#
# If a single-stage model simply copied the value that it attends to most, it would be wrong
# whenever that value is not the successor. We find those steps, and check the answers. A seed
# needs 200 such steps to count. We also ask how often attention 2's strongest key is the token
# that the model goes on to write.

# %%
attention = population.of_type(SINGLE_STAGE).measure(attention_summary, examples)
first, second = (attention[attention.layer == layer] for layer in (0, 1))

# %% tags=["hide-input"]
chapter.table(
    pd.DataFrame(
        {
            "single-stage models": [
                "attention 1's strongest input is not the successor",
                "the answer is right at those steps",
                "attention 2's strongest key is the answer",
            ],
            "mean over seeds": [
                stats.mean(1 - first.finds_successor),
                recovers := stats.mean(first.correct_when_misled),
                on_answer := stats.mean(second.finds_prediction),
            ],
        }
    )
)
chapter.score(
    "S05",
    recovers,
    recovers.value >= 0.9,
    yes="The answer is usually right anyway, so the model does more than copy its strongest key.",
    no="When the strongest key is wrong, the answer is often wrong too.",
    detail=f"{first.correct_when_misled.count()} of {len(first)} seeds had enough such steps.",
)
chapter.score(
    "S41",
    on_answer,
    on_answer.value <= 0.2,
    yes="In single-stage models, attention 2 looks most at the answer in a fifth of the "
    "steps or fewer.",
    no="In single-stage models, attention 2 looks at the answer more often than the paper says.",
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "S01",
        "The seed decides whether a model needs its second attention layer, with few "
        "models in between.",
        "The seeds do not divide cleanly into models that need attention 2 and models that do not.",
    ),
    (
        "S03",
        "The models that need it sort long lists better than those that do not.",
        "The models that need it are not clearly better on long lists.",
    ),
)

# %% [markdown]
# This shows that both solutions can be reached from one recipe. It does not show how common each
# is in general: the laptop recipe was chosen, on separate pilot seeds, to give both types and to
# let two-stage models sort the whole vocabulary.
#
# Give a model of each type a list of your own in the [sorting lab](../lab/sorting.md).
