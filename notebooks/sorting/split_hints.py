# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # When the hint is split
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 19, Figures 24 to 28
#
# **When attention 1 spreads its weight over several values, which of them acts as the hint?** The
# [closed-form score](hints.ipynb) assumed a single one. The paper finds that a split behaves like
# its smallest value, not like its mean, which would suit a search for the successor.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
group = "sorting/main"
compare = "sorting/paper-size"  # a second group, on which to check the verdicts
n_sequences = 1000
value = None
spacings = None
shown_seed = None
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import numpy as np

from circuitbook.analysis import statistics as stats
from circuitbook.notebook import plots, style
from circuitbook.notebook.chapter import Chapter
from circuitbook.papers.sorting import hints
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE

chapter = Chapter(globals())
settings = chapter.settings
recipe = chapter.recipe()
z = hints.current_value(recipe, settings.value)
deltas = hints.choose_spacings(recipe.task, z, settings.spacings)
middle = deltas[len(deltas) // 2]
chapter.glue(z=z, delta=middle, deltas=", ".join(map(str, deltas)))

# %% [markdown]
# ## Splitting the hint
#
# Attention 1 now attends equally to n values, spaced δ apart, from x<sub>min</sub> up. We use n
# from 2 to 4 and δ of {glue:text}`deltas`, at the current value z = {glue:text}`z`. Only the query
# side is split. (This appendix of the paper names the key side's y as the score's main input,
# where its §4.2 finds that y has no effect. We take the appendix to mean x.)

# %%
population = chapter.population()
model = chapter.shown(population)
scores = hints.Scores(model, z) if model else None

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(2, 2, height=2.6, sharex=True, sharey=True)
for n, ax in enumerate(axes.flat, 1):
    if scores:
        image = plots.score_map(ax, scores.over_x(n, middle), z, like=scores.over_x())
        ax.set(title=f"n = {n}, seed {model.seed}", ylabel="smallest hint")
        ax.label_outer()
    else:
        plots.absent(ax, TWO_STAGE)
if scores:
    figure.colorbar(image, ax=axes, label="score below the row's best", shrink=0.7)
chapter.figure("maps", figure)

# %% [markdown]
# ```{glue:figure} maps
# ---
# alt: >-
#   Four heat maps of attention 2's score over keys and hints, for a single hint and for splits
#   over two, three and four values.
# ---
# **The score under split hints** (the paper's Figure 24), at δ = {glue:text}`delta`, for the
# lowest two-stage seed or `shown_seed`. Dotted lines mark z.
# ```

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(3, len(deltas), height=1.9, sharex=True, sharey=True, squeeze=False)
for (row, column), ax in np.ndenumerate(axes):
    if not scores:
        plots.absent(ax, TWO_STAGE)
        continue
    table = scores.over_x(row + 2, deltas[column])
    xs = sorted(set(map(scores.window, hints.WINDOWS)))
    for x, colour in zip(xs, style.shades(len(xs)), strict=True):
        if x in table.index:
            profile = table.loc[x, max(0, z - 3) : scores.window(5)]
            ax.plot(profile - profile.max(), color=colour, label=f"smallest hint {x}")
    ax.axvline(z, color=style.GREY, linestyle=":")
    ax.set(title=f"n = {row + 2}, δ = {deltas[column]}", xlabel="key t", ylabel="score")
    ax.label_outer()
plots.legend(figure)
chapter.figure("slices", figure)

# %% [markdown]
# ```{glue:figure} slices
# ---
# alt: >-
#   A grid of line charts of score against key, for each split size and spacing, with a line for
#   each smallest hint.
# ---
# **Slices of the score** (the paper's Figures 25 to 27), for the same model. Each line is shifted
# so that its peak is 0.
# ```
#
# ## Minimum or mean?
#
# The paper observes that the best key lies nearer to x<sub>min</sub> than to the split's mean. But
# the best key can lie below x<sub>min</sub>, and any such key is nearer to x<sub>min</sub> by
# arithmetic alone. A test that can fail compares like with like: is the split's best key nearer to
# the one that a *single* hint at x<sub>min</sub> gives, or to the one that a single hint at the
# mean gives? Ties are left out, and a mean between two values is interpolated.

# %%
splits = population.learned.measure(hints.split_hints, deltas, z)

# %% tags=["hide-input", "remove-output"]
figure, (left, right) = style.panels(1, 2, height=3.2)
own = splits[(splits.type == TWO_STAGE) & (splits.n == 3) & (splits.spacing == deltas[-1])]
lines = {
    "at_minimum": ("one hint at the minimum", style.SKY, "--"),
    "at_mean": ("one hint at the mean", style.ORANGE, ":"),
    "best_key": ("the split", style.BLACK, "-"),
}
for column, (label, colour, dashes) in lines.items():
    plots.curves(left, own, "x", column, label, seeds=False, color=colour, linestyle=dashes)
left.set(xlabel="smallest hint", ylabel="best key", title=f"n = 3, δ = {deltas[-1]}")
splits["naive"] = (splits.best_key - splits.x).abs() < (splits.best_key - splits.mean_hint).abs()
shares = splits.groupby(["model", "type"], as_index=False)[["naive", "follows_minimum"]].mean()
plots.strips(right, shares, {"naive": "the paper's\nmeasure", "follows_minimum": "like with\nlike"})
right.axhline(0.5, color=style.GREY, linewidth=0.8)
plots.fraction_axis(right, "", "share nearer the minimum", "Each point is a seed")
plots.legend(figure, 3)
chapter.figure("bias", figure)

# %% [markdown]
# ```{glue:figure} bias
# ---
# alt: >-
#   Left, the mean best key against the smallest hint, for a split and for single hints at its
#   minimum and its mean. Right, each seed's share of splits that favour the minimum, by two
#   measures.
# ---
# **A split against single hints** (after the paper's Figure 28). Left: means over two-stage
# seeds. Right: all splits, with single-stage models as the control.
# ```


# %% tags=["hide-input"]
def bias(splits, kind=TWO_STAGE):
    return stats.mean(splits[splits.type == kind].groupby("model").follows_minimum.mean())


def judge(splits):
    return {"S18": (bias(splits), bias(splits).low > 0.5)}


chapter.score(
    "S18",
    *judge(splits)["S18"],
    yes="A split acts more like its smallest value than like its mean.",
    no="A split acts more like its mean than like its smallest value."
    if bias(splits).high < 0.5
    else "A split does not clearly act more like its smallest value than like its mean.",
    detail=f"The paper's own measure gives {stats.mean(shares[shares.type == TWO_STAGE].naive)}. "
    f"Single-stage models score {bias(splits, SINGLE_STAGE)} on ours.",
)

# %% [markdown]
# ## At the paper's size
#
# We apply the same criteria to the `compare` group. By default that is a few
# [models of the paper's own shape](../guide/departures.md#sorters), so its intervals are wide.


# %% tags=["hide-input"]
def check(population):
    own = hints.choose_spacings(population.task, population.task.vocab // 2)
    return judge(population.of_type(TWO_STAGE).measure(hints.split_hints, own))


chapter.compare(check)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "S18",
        "The smallest value of a split has more than its share of influence on where "
        "attention 2 looks.",
        "Once like is compared with like, a split acts more like its mean than its smallest value."
        if bias(splits).high < 0.5
        else "Once like is compared with like, there is no clear sign that the smallest value "
        "dominates a split.",
    )
)
