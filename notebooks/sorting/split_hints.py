# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # When the hint is split
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 19, Figures 24 to 28
#
# **When attention 1 spreads its weight over several values, does the smallest act as the hint?**
# In a two-stage sorter, attention 1 guesses the next value, and attention 2 [searches up to that
# *hint*](hints.ipynb). But attention 1 often splits its weight. The paper finds that attention 2
# then behaves as if the hint were the smallest of those values, and not their mean. We compare
# its favourite value, the *best key*, under a split and under each of those two as a single hint.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
group = None  # None is the nearest to the paper's; with seeds or a recipe setting, sorting/main
models = None  # a file, folder or glob of your own, in place of the group
compare = None  # a second group, whose verdicts are shown beside these
n_sequences = 1000  # the lists that decide a model's type
value = None  # the current value z; None is the middle of the vocabulary, or the paper's 250
spacings = None  # the distances δ between the values of a split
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
import torch

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.interventions import ForceAttention
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting import hints
from circuitbook.papers.sorting.gaps import scaled
from circuitbook.papers.sorting.solution_types import TWO_STAGE

settings = nb.start(globals(), "sorting/split_hints", audit_last=True)
GROUP = nb.nearest("sorting/paper-kind")
recipe = nb.recipe("sorting", group=GROUP)
task, z = recipe.task, hints.current_value(recipe, settings.value)
DELTAS = hints.choose_spacings(task, z, settings.spacings)
middle = DELTAS[len(DELTAS) // 2]

# %% [markdown]
# ## One split by hand
#
# The list holds the current value z and the values just above it. Given several keys,
# `ForceAttention` shares attention 1's weight equally among them. We compare a split with single
# hints at its smallest value and at its mean, by the key that attention 2 then scores highest.

# %%
population = nb.population(GROUP)
model = nb.shown(population)

values = list(range(z, min(z + 25, task.vocab)))
tokens, step = task.encode(values).inputs, len(values) + 1  # z is written first

for split in ([2], [5], [2, 5, 8]):  # positions in the list
    force = ForceAttention(0, [step], torch.tensor([[split]]))
    scores = model.run(tokens, [force], record=["scores"])["scores", 1][0, 0, step, : len(values)]
    hinted, best_key = [values[i] for i in split], values[scores.argmax()]
    print(f"after {z}, hints {hinted} give the best key {best_key}")

# %% [markdown]
# If the smallest value decides, the third line has the first line's best key. If the mean decides,
# it has the second's. With values so near each other, all three can agree, so one case settles
# little.

# %% tags=["hide-input"]
nb.draw_paths(model.config.n_layers, {"": [force]}, "**The hint is set, and attention 2 is free.**")
forces = {values[i]: ForceAttention(0, [step], torch.tensor([[i]])) for i in (2, 5)}
nb.in_lab([model], {f"the single hint {x}": (tokens, [own]) for x, own in forces.items()})

# %% [markdown]
# ## The score under a split
#
# With the [closed-form score](hints.ipynb), we can try every split. Attention 1 attends equally to
# n values, spaced δ apart, from $x_{\min}$ up.

# %%
scores = hints.Scores(model, z)
tables = {(n, delta): scores.over_x(n, delta) for n in (1, 2, 3, 4) for delta in DELTAS}
nb.source(hints.Scores.over_x)

# %% tags=["hide-input"]
maps = {f"n = {n}": plots.thinned(tables[n, middle]) for n in (1, 2, 3, 4)}
figure, axes = style.panels(1, 4, height=2.5, sharex=True, sharey=True)
for ax, (title, table) in zip(axes, maps.items(), strict=True):
    image = plots.score_map(ax, table, z, like=maps["n = 1"])
    ax.set(title=title, ylabel="smallest hint")
    ax.label_outer()
figure.colorbar(image, ax=axes, label="score below the row's best")
nb.figure(
    "maps",
    figure,
    maps,
    f"**The score under split hints** (the paper's Figure 24), at δ = {middle}, in seed "
    f"{model.seed}. Dotted lines mark z = {z}. In the paper's figure, the bright band keeps its "
    "shape at every n.",
    alt="Heat maps of attention 2's score over keys and hints, for splits over one to four values.",
)

figure, axes = style.panels(3, len(DELTAS), height=1.9, sharex=True, sharey=True, squeeze=False)
smallest, slices = [min(z + d, task.vocab - 1) for d in scaled(task, range(10, 51, 10))], {}
for (row, column), ax in np.ndenumerate(axes):
    title, table = f"n = {row + 2}, δ = {DELTAS[column]}", tables[row + 2, DELTAS[column]]
    slices[title] = table.reindex(sorted(set(smallest))).loc[:, max(0, z - 3) : scores.window(5)]
    for (x, profile), colour in zip(slices[title].iterrows(), style.shades(5), strict=False):
        ax.plot(profile - profile.max(), color=colour, label=f"from {x}")
    ax.axvline(z, color=style.GREY, linestyle=":")
    ax.set(title=title, xlabel="key t", ylabel="score")
    ax.label_outer()
plots.legend(figure)
nb.figure(
    "slices",
    figure,
    slices,
    "**Slices of the score** (the paper's Figures 25 to 27), for five smallest hints, each shifted "
    "so that its peak is 0. In the paper's figures, a wider split moves the peak up only a little.",
    alt="Score against key for each split size and spacing, with a line for each smallest hint.",
)

# %% [markdown]
# ## The best key, in every seed
#
# The brightest point in each row of those maps is the best key. Here it is for every split.

# %%
# The paper's figure has one more spacing than the test that we fixed first.
drawn = {*DELTAS} if settings.spacings else {*DELTAS, min(*scaled(task, [10]), DELTAS[-1])}
every = population.learned.measure(hints.split_hints, sorted(drawn), z)
every["from_minimum"] = every.best_key - every.x
every["from_mean"] = every.best_key - every.mean_hint
two_stage, splits = every[every.type == TWO_STAGE], every[every.spacing.isin(DELTAS)].copy()
nb.source(hints.split_hints)

# %% tags=["hide-input"]
figure, (by_n, by_delta, apart) = style.panels(1, 3, height=2.8)
plots.curves(by_n, two_stage, "x", "at_minimum", "n = 1", seeds=False, color=style.BLACK)
for ax, fixed, column, name in (
    (by_n, two_stage.spacing == middle, "n", "n"),
    (by_delta, two_stage.n == 3, "spacing", "δ"),
):
    parts = two_stage[fixed].groupby(column)
    for (size, own), colour in zip(parts, style.shades(parts.ngroups), strict=True):
        plots.curves(ax, own, "x", "best_key", f"{name} = {size}", seeds=False, color=colour)
    ax.plot([z, task.vocab], [z, task.vocab], ":", color=style.GREY, scalex=False, scaley=False)
    ax.set(xlabel="smallest hint", ylabel="best key")
    ax.legend(*ax.get_legend_handles_labels(), fontsize=8, loc="upper left")
by_n.set_title(f"δ = {middle}")
by_delta.set_title("n = 3")
points = two_stage[["from_minimum", "from_mean"]].drop_duplicates()
apart.plot(points.from_minimum, points.from_mean, ".", markersize=1.5, color=style.BLUE)
apart.axline((0, 0), slope=1, color=style.GREY, linestyle=":")
apart.set(xlabel="best key − minimum", ylabel="best key − mean", title="every split")
nb.figure(
    "best-keys",
    figure,
    two_stage[["seed", "n", "spacing", "x", "best_key", "at_minimum"]],
    "**The value that attention 2 scores highest, under a split** of n hints, δ apart (the paper's "
    "Figure 28). Left and middle: means over two-stage seeds, where the paper's curves nearly "
    "coincide. Right: its distance from a split's minimum and from its mean, which the paper finds "
    "much the larger.",
    alt="The best key against the hint by n and by δ, and its distance from minimum and mean.",
    main=True,
)

# %% [markdown]
# ## Minimum or mean?
#
# The paper observes that the best key lies nearer to $x_{\min}$ than to the split's mean. But
# the best key can lie below $x_{\min}$, and any such key is nearer to $x_{\min}$ by
# arithmetic alone. A test that can fail compares like with like: is the split's best key nearer to
# the one that a *single* hint at $x_{\min}$ gives, or to the one that a single hint at the
# mean gives? Here is the test on a few splits of three values.

# %%
single = scores.over_x().idxmax(axis=1)  # the best key for each hint
split = tables[3, middle].idxmax(axis=1)
for x in split.index[z + 1 :: 4][:4]:
    mean = x + middle
    to_minimum, to_mean = abs(split[x] - single[x]), abs(split[x] - single[mean])
    side = (
        "a tie" if to_minimum == to_mean else "the minimum" if to_minimum < to_mean else "the mean"
    )
    print(
        f"hints {x}, {mean}, {mean + middle} give {split[x]}; "
        f"{x} alone gives {single[x]}, and {mean} alone {single[mean]}: {side}"
    )

# %% [markdown]
# Each line is one vote. Here is the share of the votes that the minimum wins, over every split and
# seed, beside the paper's own *naive* measure. Ties are left out, and a mean between two values is
# interpolated.

# %%
splits["naive"] = splits.from_minimum.abs() < splits.from_mean.abs()
shares = splits.groupby(["model", "type"], as_index=False)[["naive", "follows_minimum"]].mean()
nb.table(pd.DataFrame(shares.groupby("type")[["naive", "follows_minimum"]].agg(stats.mean)))

own = shares[shares.type == TWO_STAGE]
nearer, naive = stats.mean(own.follows_minimum), stats.mean(own.naive)
winner = "The minimum" if nearer.low > 0.5 else "The mean" if nearer.high < 0.5 else "Neither"
nb.say(f"**{winner}.** In two-stage models, the minimum wins {nearer:.2f} of the splits.")

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
on = population.of_type(TWO_STAGE)
before = on.untrained().measure(hints.split_hints, DELTAS, z)
nulls = {"untrained": {"nearer": stats.mean(before.groupby("model").follows_minimum.mean())}}
nb.score("S18", on, nearer=nearer, naive=naive, nulls=nulls)
nb.answer(
    nb.holds("S18"),
    "Yes. A split acts more like its smallest value than like its mean.",
    "No. A split acts more like its mean than like its smallest value."
    if nearer.high < 0.5
    else "No. A split does not clearly act more like its smallest value than like its mean.",
    f"In {nearer.value:.0%} of splits, attention 2 looks nearer to where a hint of the smallest "
    "value sends it than to where a hint of the mean does.",
    f"The paper's looser test passes {naive.value:.0%}, but any low enough choice passes that.",
)

# %% [markdown]
# ## Things to try
#
# 1. In the split by hand, weight one value twice by naming its position twice. Compare `[2, 2, 20]`
#    with `[2, 20, 20]`. Does the smallest value still decide?
#    <details><summary>What to expect</summary>Not alone. The best key moves up as the larger value
#    gets more of the weight.</details>
# 2. Set `spacings = [40]`, where the minimum and the mean are further apart.
#    <details><summary>What to expect</summary>The minimum then wins most splits, where at small
#    spacings it wins fewer than half. So the verdict depends on the mix of spacings.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/split_hints -p spacings "1, 4, 10"
# ```

# %% [markdown]
# ## How sure is this?
#
# The paper's figure has sorters with N = 512 values and lists of K = 32. By default we use N = 256
# and K = 16, with nearly the same mean gap, because [those of ours work as the paper's
# do](../../book/guide/departures.md#sorters). Set `group = "sorting/mechanism"` for the larger
# ones. The closed form has attention 2 [read the first MLP alone](mlp1_only.ipynb).
#
# Only the query side is split. This appendix of the paper names the key side's y as the score's
# main input, where its §4.2 finds that y has no effect. We take the appendix to mean x. As a *null
# control*, we try the same splits on these seeds before training, in case the test itself favours
# one side.

# %% tags=["hide-input"]
nb.audit()
