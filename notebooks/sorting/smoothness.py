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
# **Do attention 2's scores fall more steadily than attention 1's?** An attention layer gives each
# value in the list a score, and looks most at the highest. To pick the next value of a sorted list,
# its scores above the current value must fall steadily. Attention 1 has to manage that across the
# whole vocabulary. Attention 2 needs it only in a short *window*, up to attention 1's guess, the
# [hint](hints.ipynb). The paper shows a picture in which attention 2's curve is the smoother, and
# we add a number.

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

settings = nb.start(globals(), "sorting/smoothness", audit_last=True)
GROUP = nb.nearest("sorting/paper-kind")
z = hints.current_value(nb.recipe("sorting", group=GROUP), settings.value)

# %% [markdown]
# ## One model by hand
#
# We fix the current value z, and take each layer's score for every *key*: each value that it could
# look at. Attention 2 gets hints that lie one, two and three mean gaps above z. Inside a window, a
# pair of neighbouring keys *breaks the trend* if the larger key scores higher, because the model
# would then prefer it to the successor.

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

# %% [markdown]
# Each ↑ is a break, so a perfect sorter would show only ↓. Arrows that alternate are noise. A run
# of ↑ and then a run of ↓ is a smooth hump, whose peak lies beyond the nearest values.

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
    f"**Each layer's score for each value (key), at the current value z = {z}** (the paper's "
    "Figure 23). A window runs from the dotted line up to the hint. In the paper's figure, "
    "attention 1's curve is noisy throughout, and attention 2's are smoother inside their windows.",
    alt="Score against key: attention 1, and attention 2 under three hints, overall and near z.",
    main=True,
)

# %% [markdown]
# ## Which layer is the rougher, over every seed?
#
# Breaks of the trend count a smooth rise as a fault. So we show two measures of jaggedness alone
# beside them: how often the score changes direction, and how often it departs from a single peak,
# by falling before its highest point or rising after it. Here are the three for the window above,
# and then for every window and seed.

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
    "a seed. Any single-stage models are the control.",
    alt="Three strip charts of roughness, with a point for each seed and attention layer.",
)

# %%
own = roughness[roughness.type == TWO_STAGE].set_index("model")
one, two = (own[own.layer == layer][measures] for layer in (0, 1))
rougher = (one > two).sum()
nb.say(
    f"**That depends on the measure.** Of {len(one)} two-stage seeds, attention 1 has more breaks "
    f"in {rougher.rises}, more changes of direction in {rougher.turns}, and more departures from a "
    f"peak in {rougher.off_peak}."
)

# %% [markdown]
# ## Answer


# %% tags=["hide-input", "scoring"]
def leads(windows):
    """For each measure, attention 1's roughness minus attention 2's."""
    by_layer = windows.groupby(["model", "layer"])[measures].mean()
    differences = -by_layer.groupby("model").diff()
    return [stats.mean(differences[column]) for column in measures]


on = population.of_type(TWO_STAGE)
lead, turns, off_peak = leads(windows[windows.type == TWO_STAGE])
blank, _, blank_off_peak = leads(on.untrained().measure(hints.smoothness, z))
nulls = {"untrained": {"lead": blank, "off_peak": blank_off_peak}}
nb.score("S17", on, lead=lead, turns=turns, off_peak=off_peak, nulls=nulls)

is_a_hump = off_peak.clearly_above(max(0, blank_off_peak.high))  # and more so than untrained
nb.answer(
    nb.holds("S17"),
    "Yes. Within its window, attention 2's scores break the falling trend less often.",
    "No. Attention 2's scores do not fall more steadily.",
    f"From one value to the next, attention 1's score wrongly rises {one.rises.mean():.0%} of the "
    f"time, and attention 2's {two.rises.mean():.0%}.",
    "Attention 2's scores are smoother in another sense, which we chose after seeing the results: "
    "they are closer to a single hump."
    if is_a_hump
    else "",
)

# %% [markdown]
# ## Things to try
#
# 1. In the model by hand, set `hint = tried[0]`. Is the narrowest window a steady fall?
#    <details><summary>What to expect</summary>No. Attention 2's score climbs through much of the
#    window before it falls, in a smooth hump.</details>
# 2. Set `value = 20`, near the bottom of the vocabulary. Is attention 1 as rough there?
#    <details><summary>What to expect</summary>About as rough. The picture changes little along the
#    vocabulary.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/smoothness -p value 20
# ```

# %% [markdown]
# ## How sure is this?
#
# The paper's figure has sorters with N = 512 values and lists of K = 32. By default we use N = 256
# and K = 16, with nearly the same mean gap, because [those of ours work as the paper's
# do](../../book/guide/departures.md#sorters). Set `group = "sorting/mechanism"` for the larger
# ones. Attention 2's scores come from the [closed form](hints.ipynb), in which it [reads the first
# MLP alone](mlp1_only.ipynb).
#
# Taking the trend to be a fall was our choice, fixed in advance. We chose the departures from a
# peak after seeing the results. As a *null control*, we compare the same two layers before
# training, when neither has learned any order.

# %% tags=["hide-input"]
nb.audit()
