# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Smoother scores in a narrow window
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 18, Figure 23
#
# **Does attention 2 rank nearby values more cleanly than attention 1?** To pick the successor, a
# layer must score each value above the current one higher than the next. Attention 1 has to manage
# that across the whole vocabulary. With a [hint](hints.ipynb), attention 2 needs it only in a
# short window. The paper argues this from a picture; we add a number.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
group = "sorting/main"
compare = "sorting/paper-size"  # a second group, on which to check the verdicts
n_sequences = 1000
value = None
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
from circuitbook.papers.sorting.solution_types import TWO_STAGE

chapter = Chapter(globals())
settings = chapter.settings
z = hints.current_value(chapter.recipe(), settings.value)
chapter.glue(z=z)

# %% [markdown]
# ## The picture
#
# We fix the current value at z = {glue:text}`z`, and draw each layer's score for the keys around
# it. Attention 2 gets hints that lie one, two and three mean gaps above z.

# %%
population = chapter.population()
model = chapter.shown(population)
scores = hints.Scores(model, z) if model else None

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(1, 2, sharex=True)
if scores:
    xs = sorted(set(map(scores.window, hints.WINDOWS)))
    near = slice(max(0, z - 3), scores.window(5))
    axes[0].plot(scores.first_attention().loc[near], ".-", color=style.COLOURS["attention 1"])
    for x, colour in zip(xs, style.shades(len(xs)), strict=True):
        axes[1].plot(scores.over_x().loc[x, near], ".-", color=colour, label=f"hint x = {x}")
        axes[1].axvline(x, color=colour, linewidth=0.8)
for layer, ax in enumerate(axes):
    if scores:
        ax.axvline(z, color=style.GREY, linestyle=":", label="current value z")
        ax.set(xlabel="key t", ylabel="score", title=f"attention {layer + 1}, seed {model.seed}")
    else:
        plots.absent(ax, TWO_STAGE)
plots.legend(figure)
chapter.figure("profiles", figure)

# %% [markdown]
# ```{glue:figure} profiles
# ---
# alt: >-
#   Two line charts of score against key near the current value: attention 1, and attention 2
#   under three hints.
# ---
# **Scores near the current value** (the paper's Figure 23), unscaled, for the lowest two-stage
# seed or `shown_seed`. Each window runs from just above the dotted line to the hint's own line.
# ```
#
# ## The number
#
# Inside each window, a pair of neighbouring keys *breaks the trend* if the larger key scores
# higher, because the model would then prefer it to the successor. Taking the trend to be a fall is
# our choice. It counts a smooth rise as a fault, so we also show a measure of jaggedness alone:
# how often the score changes direction.


# %%
def experiment(population, z=None):
    windows = population.learned.measure(hints.smoothness, z)
    return windows.groupby(["model", "type", "layer"], as_index=False)[["rises", "turns"]].mean()


smoothness = experiment(population, z)

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(1, 2, sharey=True)
titles = {"rises": "pairs that break the trend", "turns": "changes of direction"}
for ax, (column, title) in zip(axes, titles.items(), strict=True):
    plots.points_by_type(ax, smoothness, smoothness.layer, column)
    ax.set_xticks(np.arange(2), ["attention 1", "attention 2"])
    plots.fraction_axis(ax, "", "share" if column == "rises" else "", title)
plots.legend(figure)
chapter.figure("roughness", figure)

# %% [markdown]
# ```{glue:figure} roughness
# ---
# alt: >-
#   Two strip charts with a point for each seed and attention layer: the share of neighbouring
#   keys that break the trend, and the share of changes in direction.
# ---
# **Two measures of roughness**, averaged over the three windows. Lower is smoother. Single-stage
# models are the control.
# ```


# %% tags=["hide-input"]
def advantage(smoothness, column):
    own = smoothness[smoothness.type == TWO_STAGE].pivot_table(column, "model", "layer")
    own = own.reindex(columns=[0, 1])
    return stats.mean(own[0] - own[1])


def judge(smoothness):
    lead = advantage(smoothness, "rises")
    return {"S17": (lead, lead.low > 0)}


rougher = advantage(smoothness, "rises").high < 0
chapter.score(
    "S17",
    *judge(smoothness)["S17"],
    yes="Attention 2's scores break the falling trend less often than attention 1's.",
    no="Attention 2's scores break the falling trend clearly more often than attention 1's."
    if rougher
    else "Attention 2's scores do not break the falling trend clearly less often.",
    detail=f"In changes of direction, the same difference is {advantage(smoothness, 'turns')}.",
)

# %% [markdown]
# ## At the paper's size
#
# We apply the same criteria to the `compare` group. By default that is a few
# [models of the paper's own shape](../guide/departures.md#sorters), so its intervals are wide.

# %% tags=["hide-input"]
chapter.compare(lambda population: judge(experiment(population)))

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "S17",
        "Within its window, attention 2's scores fall more steadily than attention 1's.",
        "Within its window, attention 2's scores fall less steadily than attention 1's."
        if rougher
        else "Within its window, attention 2's scores fall no more steadily than attention 1's.",
    ),
    (
        advantage(smoothness, "turns").low > 0,
        "They change direction less often, so in that sense they are smoother.",
        "They do not clearly change direction less often.",
    ),
)
