# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Smoother scores in a narrow window
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 18, Figure 23
#
# **Do attention 2's scores fall more steadily than attention 1's?** To pick the next value of a
# sorted list, a layer must score each value above the current one higher than the one after it.
# Attention 1 has to manage that across the whole vocabulary. With a [hint](hints.ipynb), attention
# 2 needs it only in a short window. The paper shows a picture in which attention 2's curve is the
# smoother, and we add a number.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
group = "sorting/main"
models = None  # a file, folder or glob of your own, in place of the group
compare = None  # a second group, whose verdicts are shown beside these
n_sequences = 1000  # the lists that decide a model's type
value = None  # the current value z; None is the middle of the vocabulary
shown_seed = None  # the model to show, in place of the lowest two-stage seed
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting import hints
from circuitbook.papers.sorting.solution_types import TWO_STAGE

settings = nb.start(globals(), "sorting/smoothness")
z = hints.current_value(nb.recipe("sorting"), settings.value)

# %% [markdown]
# ## One model by hand
#
# We fix the current value z, and take each layer's score for every key. Attention 2 gets hints
# that lie one, two and three mean gaps above z. Inside a window, a pair of neighbouring keys
# *breaks the trend* if the larger key scores higher, because the model would then prefer it to the
# successor.

# %%
population = nb.population()
model = nb.shown(population)
scores = hints.Scores(model, z)

first, second = scores.first_attention(), scores.over_x()  # by key, and by hint and key
tried = sorted({scores.window(mean_gaps) for mean_gaps in (1, 2, 3)})

hint = tried[-1]
for name, profile in (("attention 1", first), ("attention 2", second.loc[hint])):
    rises = np.diff(profile.loc[z + 1 : hint]) > 0
    print(f"{name}, keys {z + 1} to {hint}:", *np.where(rises, "↑", "↓"))

# %% tags=["hide-input"]
figure, axes = style.panels(1, 2, sharex=True)
near = slice(max(0, z - 3), scores.window(5))
axes[0].plot(first.loc[near], ".-", color=style.COLOURS["attention 1"])
for x, colour in zip(tried, style.shades(len(tried)), strict=True):
    axes[1].plot(second.loc[x, near], ".-", color=colour, label=f"hint x = {x}")
    axes[1].axvline(x, color=colour, linewidth=0.8)
for index, ax in enumerate(axes):
    ax.axvline(z, color=style.GREY, linestyle=":", label="current value z")
    ax.set(xlabel="key t", ylabel="score", title=f"attention {index + 1}, seed {model.seed}")
plots.legend(figure)
nb.figure(
    "profiles",
    figure,
    pd.DataFrame({"attention 1": first} | {f"attention 2, hint {x}": second.loc[x] for x in tried}),
    f"**Scores near the current value, z = {z}** (the paper's Figure 23), unscaled. Each window "
    "runs from just above the dotted line to the hint's own line.",
    alt="Score against key near the current value: attention 1, and attention 2 under three hints.",
)

# %% [markdown]
# ## Every seed
#
# Taking the trend to be a fall was our choice, fixed in advance. It counts a smooth rise as a
# fault, so we show two measures of jaggedness alone beside it: how often the score changes
# direction, and how often it departs from a single peak, by falling before its highest point or
# rising after it. Here are the three for the window above, and then for every window and seed.

# %%
for name, profile in (("attention 1", first), ("attention 2", second.loc[hint])):
    window = profile.loc[z + 1 : hint].to_numpy()
    rises = np.diff(window) > 0
    turns = rises[1:] != rises[:-1]
    off_peak = rises != (np.arange(len(rises)) < window.argmax())
    print(f"{name}: {rises.sum()} rises, {turns.sum()} turns, {off_peak.sum()} off its peak")

# %%
windows = population.learned.measure(hints.smoothness, z)
measures = ["rises", "turns", "off_peak"]
roughness = windows.groupby(["model", "type", "layer"], as_index=False)[measures].mean()
nb.source(hints.smoothness)

# %% tags=["hide-input"]
figure, axes = style.panels(1, 3, sharey=True)
titles = ["breaks of the trend", "changes of direction", "departures from a peak"]
for ax, column, title in zip(axes, measures, titles, strict=True):
    plots.points_by_type(ax, roughness, roughness.layer, column)
    ax.set_xticks([0, 1], ["1", "2"])
    plots.fraction_axis(ax, "attention", "share" if column == "rises" else "", title)
plots.legend(figure)
nb.figure(
    "roughness",
    figure,
    roughness,
    "**Three measures of roughness**, averaged over the windows. Lower is smoother. Each point is "
    "a seed, and single-stage models are the control.",
    alt="Three strip charts of roughness, with a point for each seed and attention layer.",
)

# %% [markdown]
# ## Verdict

# %%
own = roughness[roughness.type == TWO_STAGE].set_index("model")
one, two = own[own.layer == 0], own[own.layer == 1]
lead, turns, off_peak = (stats.mean(one[column] - two[column]) for column in measures)
nb.score("S17", population.of_type(TWO_STAGE), lead=lead, turns=turns, off_peak=off_peak)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
nb.answer(
    nb.holds("S17"),
    "Yes. Within its window, attention 2's scores break the falling trend less often.",
    "No, but they are smoother in another sense: they are closer to a single hump."
    if off_peak.low > 0
    else "No. Attention 2's scores are not clearly smoother.",
    f"Neighbouring keys break the falling trend {one.rises.mean():.0%} of the time in attention 1, "
    f"and {two.rises.mean():.0%} in attention 2.",
    f"They depart from a single peak {one.off_peak.mean():.0%} and {two.off_peak.mean():.0%} of "
    "the time. We chose that measure after seeing the results.",
)

# %% [markdown]
# ## Things to try
#
# - In the model by hand, set `hint = tried[0]`. Is the narrowest window a steady fall?
# - Try another current `value`, from 0 up to 9 below the size of the vocabulary.
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/smoothness -p value 20
# ```
