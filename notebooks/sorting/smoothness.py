# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How smooth the scores are
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 18, Figure 23
#
# **Do attention 2's scores fall more steadily than attention 1's?** To pick the next value of a
# sorted list, a layer must score each value above the current one higher than the one after it.
# Attention 1 has to manage that across the whole vocabulary. With a [hint](hints.ipynb), attention
# 2 needs it only in a short window. The paper shows a picture in which attention 2's curve is the
# smoother, and we add a number.
#
# By default, the models are those of `sorting/mechanism`. Like those behind the paper's figure,
# they have N = 512 values and lists of K = 32, but they [train for less
# time](../../book/guide/departures.md#sorters), at a rate that we chose to give two stages.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
group = None  # None is the nearest to the paper's; with seeds or a recipe setting, sorting/main
models = None  # a file, folder or glob of your own, in place of the group
compare = None  # a second group, whose verdicts are shown beside these
n_sequences = 1000  # the lists that decide a model's type
value = None  # the current value z; None is the middle of the vocabulary, or the paper's 250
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
GROUP = nb.nearest("sorting/mechanism")
z = hints.current_value(nb.recipe("sorting", group=GROUP), settings.value)

# %% [markdown]
# ## One model by hand
#
# We fix the current value z, and take each layer's score for every key. Attention 2 gets hints
# that lie one, two and three mean gaps above z. Inside a window, a pair of neighbouring keys
# *breaks the trend* if the larger key scores higher, because the model would then prefer it to the
# successor.

# %%
population = nb.population(GROUP)
model = nb.shown(population)
scores = hints.Scores(model, z)

first, second = scores.first_attention(), scores.over_x()  # by key, and by hint and key
tried = sorted({scores.window(mean_gaps) for mean_gaps in (1, 2, 3)})

hint = tried[-1]
for name, profile in (("attention 1", first), ("attention 2", second.loc[hint])):
    rises = np.diff(profile.loc[z + 1 : hint]) > 0
    print(f"{name}, keys {z + 1} to {hint}:", "".join(np.where(rises, "↑", "↓")))

# %% tags=["hide-input"]
profiles = pd.DataFrame({"attention 1": first} | {f"hint {x}": second.loc[x] for x in tried})
colours = [style.COLOURS["attention 1"], style.PURPLE, style.ORANGE, style.BLUE]
figure, axes = style.panels(1, 2)
for ax, keys in zip(axes, (slice(None), slice(max(0, z - 3), scores.window(4))), strict=True):
    for (name, own), colour in zip(profiles.items(), colours, strict=False):
        label = name if name == "attention 1" else f"attention 2, {name}"
        ax.plot((own - own.max()).loc[keys], color=colour, linewidth=1.2, label=label)
    ax.axvline(z, color=style.GREY, linestyle=":")
    ax.set_xlabel("key t")
axes[0].set(ylabel="score, less the best", title=f"every key, seed {model.seed}")
axes[1].set_title("just above the current value")
plots.legend(figure)
nb.figure(
    "profiles",
    figure,
    profiles,
    f"**Each layer's score for each key, at the current value z = {z}** (the paper's Figure 23). A "
    "window runs from the dotted line up to the hint. In the paper's figure, attention 1's curve "
    "is noisy throughout, and attention 2's are smoother inside their windows.",
    alt="Score against key: attention 1, and attention 2 under three hints, overall and near z.",
    main=True,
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
    ax.set_xlim(-0.6, 1.6)
    plots.fraction_axis(ax, "attention", "share" if column == "rises" else "", title)
plots.legend(figure)
nb.figure(
    "roughness",
    figure,
    roughness,
    "**Three measures of roughness**, averaged over the windows. Lower is smoother. Each point is "
    "a seed." + " Single-stage models are the control." * any(roughness.type != TWO_STAGE),
    alt="Three strip charts of roughness, with a point for each seed and attention layer.",
)

# %% [markdown]
# ## Verdict
#
# The closed-form score assumes that attention 2 reads the first MLP alone, which [fails in the
# default models](mlp1_only.ipynb). So the card has a control that we added after seeing the
# results, in which it reads the whole residual stream. As a *null control*, we compare the same two
# layers before training, when neither has learned any order.


# %%
def leads(windows):
    """For each measure, attention 1's roughness minus attention 2's."""
    by_layer = windows.groupby(["model", "layer"])[measures].mean()
    differences = -by_layer.groupby("model").diff()
    return [stats.mean(differences[column]) for column in measures]


own = roughness[roughness.type == TWO_STAGE].set_index("model")
one, two = own[own.layer == 0], own[own.layer == 1]
lead, turns, off_peak = leads(windows[windows.type == TWO_STAGE])

on = population.of_type(TWO_STAGE)
whole, _, whole_off_peak = leads(on.measure(hints.smoothness, z, whole=True))
blank, _, blank_off_peak = leads(on.untrained().measure(hints.smoothness, z))
nb.score(
    "S17",
    on,
    lead=lead,
    turns=turns,
    off_peak=off_peak,
    whole=whole,
    whole_off_peak=whole_off_peak,
    nulls={"untrained": {"lead": blank, "off_peak": blank_off_peak}},
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
nb.answer(
    nb.holds("S17"),
    "Yes. Within its window, attention 2's scores break the falling trend less often.",
    "No, but they are smoother in another sense: they are closer to a single hump."
    if off_peak.clearly_above(0) and not blank_off_peak.clearly_above(0)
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
# - Set `value = 20`, near the bottom of the vocabulary. Is attention 1 as rough there?
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/smoothness -p value 20
# ```
