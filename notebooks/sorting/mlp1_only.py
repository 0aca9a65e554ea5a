# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What attention 2 reads
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 17, Figures 21 and 22
#
# **Does attention 2 read the whole residual stream, or only the first MLP's output?** Its input is
# the sum of three parts: the embedding e, attention 1's output a1, and the first MLP's output m1.
# The [closed-form score](hints.ipynb) assumes that only m1 matters.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
group = "sorting/all-shapes"
vocabs = None
lengths = None
n_sequences = 1000
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import pandas as pd

from circuitbook.analysis import statistics as stats
from circuitbook.notebook import plots, style
from circuitbook.notebook.chapter import Chapter
from circuitbook.papers.sorting.pathways import mlp1_only
from circuitbook.papers.sorting.solution_types import TWO_STAGE

chapter = Chapter(globals())
settings = chapter.settings

# %% [markdown]
# ## Hide the other two parts
#
# We apply `[Drop(EMBED, attn(1)), Drop(attn(0), attn(1))]`, so that attention 2 sees m1 alone
# while every other reader sees everything. Then we measure the ℓ1 distance between its attention
# rows with and without the change (0 if they are the same, 2 if they do not overlap), and the
# sample accuracy lost.
#
# The paper's second claim concerns only the models whose distance is below 0.03, so it cannot be
# measured if there are none.
#
# The paper does this on a grid of 40 models, which is `sorting/grid` at paper scale. At laptop
# scale the grid is the shipped groups. Set `vocabs` and `lengths` for a grid of your own.

# %%
results = chapter.grid().learned.measure(mlp1_only, settings.n_sequences)

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(1, 2, height=3.1)
for ax, (column, limit) in zip(
    axes, {"distance": 0.03, "accuracy_lost": 0.01}.items(), strict=True
):
    plots.strips_by_shape(ax, results, column)
    ax.axhline(limit, color=style.GREY, linestyle="--", linewidth=1, label="criterion")
    ax.set_yscale("symlog", linthresh=0.001)
axes[0].set(ylabel="ℓ1 distance", ylim=(0, 2.5))
axes[1].set(ylabel="sample accuracy lost", ylim=(min([-0.002, *2 * results.accuracy_lost]), 1.5))
plots.legend(figure)
chapter.figure("restricted", figure)

# %% [markdown]
# ```{glue:figure} restricted
# ---
# alt: >-
#   Two strip charts with a point for each model: the distance between attention 2's patterns,
#   and the accuracy lost, for each vocabulary and length.
# ---
# **Attention 2 fed from the first MLP alone** (the paper's Figures 21 and 22). The axes are
# logarithmic above 0.001, so that outliers show. Single-stage models are the control: they have no
# use for attention 2.
# ```


# %% tags=["hide-input"]
def judge(own):
    close = stats.share(own.distance < 0.03)
    unharmed = stats.share(own[own.distance < 0.03].accuracy_lost < 0.01)
    return {"S19": (close, close.value > 0.5), "S20": (unharmed, unharmed.value >= 0.9)}


two_stage = results[results.type == TWO_STAGE]
verdicts = judge(two_stage)
chapter.score(
    "S19",
    *verdicts["S19"],
    yes="In most two-stage models, attention 2's pattern barely changes.",
    no="In half or more of the two-stage models, attention 2's pattern changes by 0.03 or more.",
    detail=f"The median distance is {stats.median(two_stage.distance)}.",
)
chapter.score(
    "S20",
    *verdicts["S20"],
    yes="Where the pattern barely changes, the model still sorts.",
    no="Even where the pattern barely changes, accuracy is often lost.",
    detail=f"That rests on {(two_stage.distance < 0.03).sum()} of {len(two_stage)} two-stage "
    f"models. Over all of them, the median loss is {stats.median(two_stage.accuracy_lost)}.",
)

# %% [markdown]
# ## By shape, and the outliers
#
# The verdicts pool the grid, as the paper does. The first table applies the same criteria to each
# shape. The second lists the five two-stage models whose attention changes most; the paper has two
# outliers, at distances 0.133 and 0.299.

# %% tags=["hide-input"]
chapter.by_shape(two_stage, judge)
names = {"vocab": "N", "length": "K", "seed": "seed", "distance": "ℓ1 distance"}
outliers = two_stage.sort_values("distance", ascending=False).head(5)
names["accuracy_lost"] = "sample accuracy lost"
chapter.table(pd.DataFrame({label: outliers[column] for column, label in names.items()}))

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
unharmed = two_stage.accuracy_lost < 0.01
count = (
    f"{unharmed.sum()} of {len(unharmed)} two-stage models lose less than 0.01 of their accuracy"
)
chapter.answer(
    (
        "S19",
        "In most two-stage models, the first MLP's output all but fixes attention 2's pattern.",
        "The embedding and attention 1 shift attention 2's pattern by more than the "
        "criterion allows.",
    ),
    (
        unharmed.mean() > 0.5,
        f"For sorting, the first MLP's output is usually enough: {count}.",
        f"For sorting, the first MLP's output is not shown to be enough: {count}.",
    ),
)
