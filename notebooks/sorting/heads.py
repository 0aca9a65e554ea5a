# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # More heads
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 16.2, Figures 18 and 19
#
# **Does an attention layer that is in use need all of its heads?** A layer's *heads* are attentions
# that work side by side. One is enough to sort, so any others are spare capacity, like [a second
# layer](two_algorithms.ipynb), which *single-stage* sorters leave idle and *two-stage* ones come to
# need. The paper finds that heads are not left idle: a layer in use needs all of two or three, and
# can spare one only if it has four or eight. We also test *steered* models, whose second layer
# starts with larger weights so that they come to use it.
#
# The paper also finds that a second head cures the single-stage model's failure on long lists.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
n_sequences = 1000  # the lists behind each score
lengths = None  # the list lengths to test
show_seeds = True  # draw a thin line for each seed
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
steps = None
init_scale = None

# %% tags=["hide-input"]
import pandas as pd

from circuitbook import notebook as nb
from circuitbook.analysis import removals
from circuitbook.analysis import statistics as stats
from circuitbook.interventions import RemoveHead
from circuitbook.notebook import plots, style
from circuitbook.notebook.sorting import sweep_plots
from circuitbook.papers.sorting.lengths import by_length, length_grid
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE

settings = nb.start(globals(), "sorting/heads", audit_last=True)
plan = nb.plan("sorting/heads", min_layers=1)
task = plan.recipes[0].task
N, K = task.vocab, task.length
grid = length_grid(task, settings.lengths or [(K + N // 2) // 2])
usual, wide = sorted({recipe.model.d_model for recipe in plan.recipes})
nb.require_length(plan.recipes, N)

# %% [markdown]
# ## One model by hand
#
# The models have one or two layers, whose width the heads share equally. `RemoveHead` zeroes one
# head before the layer's output projection. We take one model with the most heads, and remove each
# in turn.

# %%
population = nb.sweep(plan)
examples = task.fresh(settings.n_sequences)
model = max(reversed(population.models), key=lambda model: model.config.n_heads)

for index in range(model.config.n_layers):
    scores = []
    for gone in [[head] for head in range(model.config.n_heads)]:
        removed = [RemoveHead(index, head) for head in gone]
        predicted = model(examples.inputs, removed)[:, K:].argmax(-1)
        scores.append(f"{gone} {examples.exact(predicted).double().mean():.0%}")
    print(f"lists sorted without these heads of attention {index + 1}:\n   ", ", ".join(scores))

# %% [markdown]
# By default, this is a steered model. It can lose any one of several heads of its first layer,
# *attention 1*, at no cost. It misses every head of attention 2, though it sorts most lists without
# any one.
#
# ## Every model
#
# Heads have no order, so in each layer we take the one that the model misses least. We call it
# *removable* if the share of lists sorted perfectly falls by 0.01 or less. As in the paper, a
# single-stage model's second layer is not in use, and is left out.
#
# With several heads, our default seeds leave their second layer idle, and the paper finds its
# removable heads in second layers. That is why we add the [steered](steering.ipynb) models.

# %%
learned = population.learned
several = learned.where(learned.table.n_heads > 1)
cheapest = several.measure(removals.cheapest_head, examples)

used = cheapest[(cheapest.layer == 0) | (cheapest.type == TWO_STAGE)]
used = used.assign(attention=used.layer + 1, steered=used.delta > 0).astype({"removable": bool})
by_kind = used.groupby(["steered", "attention", "d_model", "n_heads"]).removable
counts = by_kind.agg(**{"used layers": "size", "with a removable head": "sum"})
nb.table(counts.rename_axis(["steered", "attention", "width", "heads"]))
nb.source(removals.cheapest_head)


# %% tags=["hide-input"]
def draw_removals(models, layers):
    figure, axes = style.panels(1, 4, height=2.9, sharey=True)
    two = layers[layers.n_layers == 2]
    parts = {
        "two layers,\nwithout attention 2": models[models.n_layers == 2],
        "one layer,\nwithout a head": layers[layers.n_layers == 1],
        "two layers, without\na head of the first": two[two.layer == 0],
        "two layers, without\na head of the second": two[two.layer == 1],
    }
    for ax, (title, frame) in zip(axes.flat, parts.items(), strict=True):
        column = "sample_accuracy" if "head" in title else "ablated_accuracy"
        plots.strips(ax, frame, column, by={"n_heads": "{}"})
        plots.fraction_axis(ax, "heads", "lists sorted" if ax is axes[0] else "")
        if frame.empty:
            plots.absent(ax, "such")
        ax.set_title(title, fontsize=10)
    plots.legend(figure)
    return figure, parts


table = population.table
nb.figure(
    "removals",
    *draw_removals(table[table.delta == 0], used[~used.steered]),
    "**A spare layer against a spare head** (the paper's Figure 18). Each point is an unsteered "
    "model, at the share of lists that it sorts after a removal. The first panel removes the whole "
    "second attention layer. The others remove the one head that costs least, from a layer in use, "
    "and are empty if no model uses that layer. In the paper's figure, some models can spare the "
    "second layer, and none can spare one of two heads.",
    alt="Accuracy against the number of heads, without attention 2 and without the cheapest head.",
    main=True,
)
nb.figure(
    "steered",
    *draw_removals(table[table.delta > 0], used[used.steered]),
    "**The same in models that we steered** to use their second layer, so none has just one layer. "
    "The paper has no such models.",
    alt="The same four panels, for the models whose second layer started at a larger scale.",
)

# %% tags=["hide-input", "scoring"]
few, many, roomy = used[used.n_heads <= 3], used[used.n_heads > 3], used[used.d_model == wide]
alone = population.table.query("n_layers == 1 and n_heads == 1").type == SINGLE_STAGE
nb.score(
    "S38",
    several,
    few=stats.share(~few.removable),
    wide=stats.share(~roomy.removable),
    alone=stats.share(alone),
    fewer=stats.share_difference(stats.share(~few.removable), stats.share(~many.removable)),
    unsteered=stats.share(~few[~few.steered].removable),
    first_layers=int(used[used.layer == 0].removable.sum()),
    second_layers=int(used[used.layer == 1].removable.sum()),
)
spare = used[used.removable]
nb.say(
    f"A head is removable in {few.removable.sum()} of the {len(few)} layers in use with two or "
    f"three heads, and in {many.removable.sum()} of the {len(many)} with four or eight."
)
if len(spare):
    nb.say(
        f"Of those {len(spare)} layers, {spare.steered.sum()} are in steered models, and "
        f"{(spare.layer == 1).sum()} are second layers, where the paper finds them."
    )

# %% [markdown]
# Zeroing a head also shifts the stream that the next MLP reads. A model that fails without a head
# depends on it, but that does not show that the head does a separate job.
#
# ## Does a second head help on long lists?
#
# With one head, single-stage models fail as the lists grow toward all N values of the vocabulary.
# We compare them with single-stage models that have two, by *token accuracy*, the share of steps
# that are right. Brackets hold 95% intervals.

# %%
unsteered = learned.where(learned.table.delta == 0)
curves = unsteered.measure(by_length, grid, settings.n_sequences)
single = curves.query("type == @SINGLE_STAGE and d_model == @usual and n_heads <= 2")


def gain(frame, k):
    two, one = (frame[(frame.eval_length == k) & (frame.n_heads == n)] for n in (2, 1))
    return stats.difference(*(own.groupby("seed").token_accuracy.mean() for own in (two, one)))


nb.table(
    pd.DataFrame(
        {
            "layers": n,
            "two heads minus one, at K = N/2": gain(own, N // 2),
            "at K = N": gain(own, N),
        }
        for n, own in single.groupby("n_layers")
    )
)

# %% tags=["hide-input"]
parts = {
    f"layers {count}, heads {heads}{', wide' * (width == wide)}": own
    for (width, heads, count), own in curves.groupby(["d_model", "n_heads", "n_layers"])
}
nb.figure(
    "long-lists",
    sweep_plots.length_panels(parts or {"": curves}, 4, K, settings.show_seeds),
    curves,
    "**Accuracy on longer lists, by the number of layers and heads** (the paper's Figure 19), in "
    "the unsteered models. Thin lines are seeds, and thick lines are each type's mean. The axis "
    "does not start at zero. In the paper's figure, single-stage models fail on long lists only if "
    "they have one head.",
    alt="For each number of layers and heads, token accuracy against list length.",
)

# %% tags=["hide-input", "scoring"]
compared = [learned.having(single[single.n_heads == count]) for count in (2, 1)]
pooled = gain(single, N)
nb.score("S39", compared, gain=pooled, half=gain(single, N // 2))
helps = {True: "Yes", False: "Not clearly", None: "This run cannot say"}[nb.holds("S39")]
nb.say(
    f"**{helps}.** On the whole vocabulary, a single-stage model's gain in token accuracy from a "
    f"second head is {pooled:z.2f}."
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
nb.answer(
    nb.meets("S38", "few"),
    "Yes with two or three heads, and less often with four or eight."
    if nb.holds("S38")
    else "Yes with two or three heads, though we do not see the rest of the paper's pattern.",
    "Only in part. Unsteered models need every head, but steered ones can often spare one."
    if len(spare) and spare.steered.all()
    else "No, not always, even with two or three heads.",
    *(
        f"In {'steered' if steered else 'unsteered'} models, {own.mean():.0%} of the layers in use "
        "with two or three heads can lose one at almost no cost."
        for steered, own in few.groupby("steered").removable
    ),
)

# %% [markdown]
# ## Things to try
#
# 1. In the model by hand, let `gone` run over `[[0], [0, 4], [0, 4, 5, 6]]`. Can heads that are
#    spared alone also be spared together?
#    <details><summary>What to expect</summary>In attention 1, nearly: half of its heads can go at
#    little cost. In attention 2 the losses add up, until few lists are sorted.</details>
# 2. Choose an unsteered model with two heads there:
#    `model = next(m for m in population.models if m.config.n_heads == 2)`.
#    <details><summary>What to expect</summary>It sorts almost nothing without either head, although
#    a model with one head can learn the task. Training has spread the work over both.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/heads -p lengths "16, 48"
# ```

# %% [markdown]
# ## How sure is this?
#
# By default, these models have N = 64 values and lists of K = 8, which is [smaller than the
# paper's](../../book/guide/departures.md#the-sweeps). The steered models are our addition. Their
# second layer's initial scale is larger by the tilt Δ, and their seeds were fixed before training.
#
# A model might need all its heads only because each is too narrow. So, like the paper, we include
# one-layer models of twice the width with two heads, and the table's first row shows whether one
# head of the usual width can sort. A one-layer model is single-stage by definition.
#
# The claim about long lists is about single-stage models, so its verdict pools the unsteered ones
# of one and of two layers, at the usual width. A seed counts once for each number of heads, because
# its models share their first layer's start.

# %% tags=["hide-input"]
titles = {"n_layers": "layers", "d_model": "width", "delta": "Δ", "n_heads": "heads"}
nb.table(population.shares(*titles).rename_axis(list(titles.values())))
nb.audit()
