# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A hint from the first layer
#
# *Transformers Learn Two Competing Sorting Algorithms*, §4.2, Figures 5 and 20
#
# **What does attention 2 gain from coming second?** The paper's proposal is that attention 1 makes
# a rough guess at the successor, and hands it on as a *hint*. Attention 2 then only has to rank
# the few values between the current one and the hint.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
group = "sorting/main"
compare = "sorting/paper-size"  # a second group, on which to check the verdicts
n_sequences = 1000
lengths = None
value = None
shown_seed = None
show_seeds = True
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import pandas as pd

from circuitbook.analysis import statistics as stats
from circuitbook.notebook import plots, style
from circuitbook.notebook.chapter import Chapter
from circuitbook.papers.sorting import hints
from circuitbook.papers.sorting.attention import attention_by_length
from circuitbook.papers.sorting.lengths import length_grid
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE, TYPES

chapter = Chapter(globals())
settings = chapter.settings
recipe = chapter.recipe()
task = recipe.task
z = hints.current_value(recipe, settings.value)
grid = length_grid(task, settings.lengths)
chapter.glue(z=z)

# %% [markdown]
# ## Which attention finds the successor?
#
# At every step we note whether each layer's most-attended input is the successor, and how many
# inputs get a weight above 0.04: its *candidates*. The sections below explain the second
# measurement, of attention 2's scores.


# %%
def experiment(population, lengths=None, z=None):
    task = population.task
    longer = [k for k in length_grid(task, lengths) if k >= task.length]
    attention = population.learned.measure(attention_by_length, longer, settings.n_sequences)
    return attention, population.learned.measure(hints.hint_summary, z)


population = chapter.population()
attention, summary = experiment(population, grid, z)


# %% tags=["hide-input"]
def candidates(attention, kind, k):
    own = attention[(attention.type == kind) & (attention.layer == 0)]
    return own[own.eval_length == k].candidates


def judge(attention, summary):
    trained = attention[attention.eval_length == attention.length]
    finds = trained[trained.type == TWO_STAGE].pivot_table("finds_successor", "model", "layer")
    finds = finds.reindex(columns=[0, 1])
    lead = stats.mean(finds[1] - finds[0])
    own = summary[summary.type == TWO_STAGE]
    side, inside = stats.median(own.variance_ratio), stats.mean(own.in_window)
    near, far = stats.mean(own.near_slope), stats.mean(own.far_slope)
    ratios = [
        stats.ratio(candidates(attention, TWO_STAGE, k), candidates(attention, SINGLE_STAGE, k))
        for k in sorted(set(attention.eval_length)) or [0]
    ]
    return {
        "S12": (lead, lead.low > 0),
        "S13": (side, side.value >= 5),
        "S14": (inside, inside.value >= 0.7 and near.value >= 0.25),
        "S15": (far, far.value < near.value / 2),
        "S16": (ratios[0], all(each.value < 1 for each in ratios)),
    }


verdicts = judge(attention, summary)
trained = attention[attention.eval_length == task.length]
rows = [
    {
        "type": kind,
        "attention": layer + 1,
        "finds the successor": stats.mean(own.finds_successor),
        "candidates": own.candidates.mean(),
        "steps with no candidate": own.no_candidates.mean(),
    }
    for (kind, layer), own in trained.groupby(["type", "layer"])
]
chapter.table(pd.DataFrame(rows))
chapter.score(
    "S12",
    *verdicts["S12"],
    yes="In two-stage models, attention 2 finds the successor more often than attention 1.",
    no="Attention 2 does not find the successor clearly more often than attention 1.",
)

# %% [markdown]
# ## Attention 2's score, in closed form
#
# Suppose that attention 1 puts all its weight on one value, and that attention 2 reads only the
# first MLP's output (the [next chapter](mlp1_only.ipynb) tests that assumption). Then attention
# 2's score is a function s(z, x, t, y) of four tokens:
#
# | | at the query | at the key |
# |---|---|---|
# | the token itself | z, the current value | t, a candidate |
# | what attention 1 attends to there | x, the hint | y |
#
# We fix z = {glue:text}`z`, and vary x or y over the whole vocabulary. While one varies, the other
# is held at y = z, or at x one mean gap above z. A test in the package holds this formula to a
# real forward pass with forced attention.

# %%
model = chapter.shown(population)
scores = hints.Scores(model, z) if model else None

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(1, 2, height=3.2)
if scores:
    tables = {"x (query side)": scores.over_x(), "y (key side)": scores.over_y()}
    for ax, (side, table) in zip(axes, tables.items(), strict=True):
        image = plots.score_map(ax, table, z, like=tables["x (query side)"])
        ax.set(ylabel=f"attention 1's target {side}", title=f"varying {side[0]}, seed {model.seed}")
    figure.colorbar(image, ax=axes, label="score below the row's best")
else:
    for ax in axes:
        plots.absent(ax, TWO_STAGE)
chapter.figure("score", figure)

# %% [markdown]
# ```{glue:figure} score
# ---
# alt: >-
#   Two heat maps of attention 2's score for each key, as attention 1's target varies on the
#   query side and on the key side.
# ---
# **The score over (x, t) and over (y, t)** (after the paper's Figure 20), for the lowest two-stage
# seed or `shown_seed`. Each row is shifted so that its best key is 0, which leaves the softmax as
# it is. Dotted lines mark z. Vertical stripes would mean that the target makes no difference.
# ```

# %% tags=["hide-input"]
chapter.score(
    "S13",
    *verdicts["S13"],
    yes="The score depends far more on the query side's context than on the key side's.",
    no="The key side's context matters more than the paper describes.",
)

# %% [markdown]
# ## Does the best key follow the hint?
#
# If the hint is an upper bound, the best-scoring key should lie above z and no higher than x, and
# rise with x. The paper also sees it level off once the hint is implausibly far away.

# %%
best = population.learned.measure(hints.best_keys, z)

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(1, 2, height=3.1, sharey=True)
for ax, kind in zip(axes, TYPES, strict=True):
    span = [z, task.vocab - 1]
    ax.fill_between(
        span, z, span, color=style.GREY, alpha=0.2, lw=0, label="between z and the hint"
    )
    plots.curves(ax, best[best.type == kind], "x", "best_key", kind, settings.show_seeds)
    ax.set(xlabel="hint x", title=kind)
axes[0].set_ylabel("best-scoring key t")
plots.legend(figure)
chapter.figure("window", figure)

# %% [markdown]
# ```{glue:figure} window
# ---
# alt: >-
#   Two line charts of attention 2's best-scoring key against the hint, for two-stage and
#   single-stage seeds, over a shaded wedge between the current value and the hint.
# ---
# **The best key against the hint** (the paper's Figure 5a), at z = {glue:text}`z`, with
# single-stage models as the control. Thin lines are seeds, and thick lines are means.
# ```

# %% tags=["hide-input"]
near = summary[summary.type == TWO_STAGE].near_slope
chapter.score(
    "S14",
    *verdicts["S14"],
    yes="The best key stays between the current value and the hint, and follows a near hint.",
    no="The best key stays in that window, but its mean slope misses the criterion."
    if verdicts["S14"][0].value >= 0.7
    else "The best key leaves that window too often.",
    detail=f"Over the nearest quarter of hints the mean slope is {stats.mean(near)}. The median, "
    f"which one stray key sways less, is {stats.median(near)}.",
)
chapter.score(
    "S15",
    *verdicts["S15"],
    yes="The best key stops following a far hint, and moves back towards the current value."
    if verdicts["S15"][0].high < 0
    else "The best key follows a far hint less than half as strongly as a near one.",
    no="The best key does not level off for far hints.",
)

# %% [markdown]
# ## Candidates on longer lists
#
# A longer list packs more values near the current one, so a layer that cannot tell them apart
# spreads its weight over more of them. Steps with no candidate are left out of the mean; the table
# above gives their share.

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(1, 2, sharey=True)
for layer, ax in enumerate(axes):
    own = attention[attention.layer == layer]
    plots.curves_by_type(ax, own, "eval_length", "candidates", settings.show_seeds)
    plots.log_axis(ax, [k for k in grid if k >= task.length], task.length)
    ax.set(xlabel="list length K", title=f"attention {layer + 1}")
axes[0].set(ylabel="inputs with weight above 0.04", ylim=(0, None))
plots.legend(figure)
chapter.figure("candidates", figure)

# %% [markdown]
# ```{glue:figure} candidates
# ---
# alt: >-
#   Two line charts of the number of candidate inputs against list length, for each attention
#   layer, by solution type.
# ---
# **Candidate-set size by length** (the paper's Figure 5b). Thin lines are seeds, and thick lines
# are means.
# ```

# %% tags=["hide-input"]
chapter.score(
    "S16",
    *verdicts["S16"],
    yes="Attention 1 has fewer candidates in two-stage models, at every length from the "
    "training length up.",
    no="Two-stage models are not shown to have fewer candidates at every length.",
)

# %% [markdown]
# ## At the paper's size
#
# We apply the same criteria to the `compare` group. By default that is a few
# [models of the paper's own shape](../guide/departures.md#sorters), so its intervals are wide.

# %% tags=["hide-input"]
chapter.compare(lambda population: judge(*experiment(population)))

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "S12 S13",
        "In two-stage models, attention 2 is the more accurate layer, and what it takes from "
        "attention 1 arrives mostly through its query.",
        "The paper's account of a more accurate second layer, informed through its query, holds at "
        "most in part.",
    ),
    (
        "S14",
        "It treats that input like an upper bound.",
        f"Its best key lies between the current value and the hint {verdicts['S14'][0].value:.0%} "
        f"of the time, and follows a near hint with a slope of {near.mean():.3f}, which together "
        "miss S14.",
    ),
    ("S15", "It discounts a hint that is far away.", "It does not discount a far hint."),
)
