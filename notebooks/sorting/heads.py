# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # More heads
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 16.2, Figures 18 and 19
#
# **Is a spare head like a spare layer?** One head is enough to sort, so every further head is
# spare capacity too. The paper finds that it behaves differently: the seed decides whether a
# second layer is used, but a layer that is used needs all of its few heads. It also finds that a
# second head cures the single-stage model's failure on long lists.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
n_sequences = 1000
lengths = None
show_seeds = True
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
steps = None
init_scale = None

# %% tags=["hide-input"]
import pandas as pd

from circuitbook.analysis import removals
from circuitbook.analysis import statistics as stats
from circuitbook.notebook import plots, style, sweep_plots
from circuitbook.notebook.chapter import Chapter, if_measured
from circuitbook.papers.sorting.lengths import by_length, length_grid
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE

chapter = Chapter(globals())
settings = chapter.settings
plan = chapter.plan("sorting/heads", min_layers=1)
task = plan.recipes[0].task
N, K = task.vocab, task.length
grid = length_grid(task, settings.lengths or [(K + N // 2) // 2])
usual, wide = sorted({recipe.model.d_model for recipe in plan.recipes})
chapter.glue(usual=usual, wide=wide, half=wide // 2)

# %% [markdown]
# ## The models
#
# The models have one or two layers of width {glue:text}`usual`, which the heads share equally. A
# model might then need all its heads only because each is too narrow. So we add one-layer models
# of width {glue:text}`wide` with two heads, each {glue:text}`half` wide. The first row of the
# table shows whether one head of width {glue:text}`usual` can sort. A one-layer model is
# single-stage by definition.

# %%
population = chapter.sweep(plan)

# %% tags=["hide-input"]
titles = {"n_layers": "layers", "d_model": "width", "n_heads": "heads"}
shares = population.shares(*titles).rename_axis(list(titles.values()))
chapter.table(shares)

# %% [markdown]
# ## Remove a head, or a layer
#
# We zero one head before the output projection. Heads have no order, so in each layer we take the
# one that the model misses least, and call it *removable* if sample accuracy falls by 0.01 or
# less. As in the paper, a single-stage model's second layer is not used, and is left out.

# %%
learned = population.learned
several = learned.where(learned.table.n_heads > 1)
cheapest = several.measure(removals.cheapest_head, task.fresh(settings.n_sequences))
used = cheapest[(cheapest.layer == 0) | (cheapest.type == TWO_STAGE)]

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(2, 2, height=2.4, sharey=True)
one_layer, two_layers = (used[used.n_layers == n] for n in (1, 2))
parts = {
    "two layers: without attention 2": (
        population.table.query("n_layers == 2"),
        "ablated_accuracy",
    ),
    "one layer: without a head": (one_layer[one_layer.d_model == usual], "sample_accuracy"),
    "two layers: without a head of the first": (
        two_layers[two_layers.layer == 0],
        "sample_accuracy",
    ),
    "two layers: without a head of the second": (
        two_layers[two_layers.layer == 1],
        "sample_accuracy",
    ),
}
for ax, (title, (frame, column)) in zip(axes.flat, parts.items(), strict=True):
    sweep_plots.strips_by(ax, frame, "n_heads", column)
    plots.fraction_axis(ax, "heads", "lists sorted" if ax in axes[:, 0] else "")
    if frame.empty:
        plots.absent(ax, "such")
    ax.set_title(title, fontsize=10)
plots.legend(figure)
chapter.figure("removals", figure)

# %% [markdown]
# ```{glue:figure} removals
# ---
# alt: >-
#   Four strip charts of sample accuracy against the number of heads: without the second
#   attention layer, and without the least useful head of each used layer.
# ---
# **A spare layer against a spare head** (the paper's Figure 18). Each point is a seed. The head
# that is removed is the one that costs least. The wide models are in the table below.
# ```


# %% tags=["hide-input"]
def all_needed(frame):
    return stats.share(~frame.removable.astype(bool))


rows = [
    {"width": width, "heads": heads, "used layers": len(own)}
    | {
        "accuracy without a head": stats.mean(own.sample_accuracy),
        "no head is removable": all_needed(own),
    }
    for (width, heads), own in used.groupby(["d_model", "n_heads"])
]
chapter.table(pd.DataFrame(rows))
few, many, roomy = (
    all_needed(used[chosen])
    for chosen in (used.n_heads <= 3, used.n_heads > 3, used.d_model == wide)
)
alone = population.table.query("n_layers == 1 and n_heads == 1").type == SINGLE_STAGE
always = few.value >= 0.9 and roomy.value >= 0.9 and alone.mean() > 0.5
chapter.score(
    "S38",
    few,
    always and many.value < few.value,
    yes="A used layer needs all of two or three heads, and less often all of four or eight.",
    no="A used layer needs all of two or three heads, but no less often all of four or eight."
    if always
    else "We do not find that a used layer needs all of two or three heads, where one could sort.",
    detail=f"The share is {roomy} in the wide models, and {many} with four or eight heads. "
    f"One head in one layer learned to sort in {alone.sum()} of {len(alone)} seeds. "
    f"The paper finds its removable heads in second layers; {(used.layer == 1).sum()} of the "
    f"{len(used)} used layers here are second layers.",
)

# %% [markdown]
# ## Long lists

# %%
curves = learned.measure(by_length, grid, settings.n_sequences)


# %% tags=["hide-input", "remove-output"]
def describe(layers, width, heads):
    counts = f"{layers} layer{'s' * (layers > 1)}, {heads} head{'s' * (heads > 1)}"
    return f"{counts}, wide" if width == wide else counts


parts = {
    describe(layers, width, heads): curves[
        (curves.n_layers == layers) & (curves.d_model == width) & (curves.n_heads == heads)
    ]
    for layers, width, heads in sorted(
        shares.index, key=lambda shape: (shape[1], shape[2], shape[0])
    )
}
chapter.figure("long-lists", sweep_plots.length_panels(parts, 4, K, settings.show_seeds))

# %% [markdown]
# ```{glue:figure} long-lists
# ---
# alt: >-
#   A small line chart for each number of layers and heads, of token accuracy against list
#   length.
# ---
# **Length generalisation by the number of heads** (the paper's Figure 19). Thin lines are seeds,
# and thick lines are each type's mean.
# ```
#
# The claim is about single-stage models, so the verdict pools those of one and of two layers, at
# width {glue:text}`usual`. The table takes them apart.

# %% tags=["hide-input"]
single = curves[(curves.type == SINGLE_STAGE) & (curves.d_model == usual)]


def gain(frame, k):
    """A seed counts once for each number of heads: its models share their first layer's start."""
    own = frame[frame.eval_length == k]
    return stats.difference(
        *(own[own.n_heads == n].groupby("seed").token_accuracy.mean() for n in (2, 1))
    )


rows = [
    {"layers": n, "two heads minus one, at K = N/2": gain(own, N // 2), "at K = N": gain(own, N)}
    for n, own in single.groupby("n_layers")
]
chapter.table(pd.DataFrame(rows))
full, half = gain(single, N), gain(single, N // 2)
two_heads = stats.mean(single[(single.n_heads == 2) & (single.eval_length == N)].token_accuracy)
chapter.score(
    "S39",
    full,
    full.low > 0 and half.low > 0,
    yes="Single-stage models sort long lists clearly better with two heads than with one.",
    no="A second head does not clearly help single-stage models at both long lengths.",
    detail=f"At K = N/2 the difference is {half}. With two heads, accuracy at K = N is "
    f"{two_heads}.",
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        if_measured(always, few, roomy),
        "No: a layer that is used needs all of its two or three heads, even where one is "
        "wide enough to sort.",
        "We do not find that a used layer always needs all of its few heads.",
    ),
    (
        if_measured(many.value < few.value, many, few),
        "With four or eight heads, one can more often be spared.",
        "Unlike in the paper, one of four or eight heads can be spared no more often.",
    ),
    (
        "S39",
        "A second head helps a single-stage model on long lists.",
        "A second head does not clearly help a single-stage model on long lists.",
    ),
)

# %% [markdown]
# Zeroing a head also shifts the stream that the next MLP reads. A model that fails without a head
# depends on it, but that does not show that the head does a separate job.
