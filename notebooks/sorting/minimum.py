# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Finding the minimum
#
# *Transformers Learn Two Competing Sorting Algorithms*, §6, Figure 1
#
# **In finding a list's minimum, is it the single-stage model that generalises?** That is the first
# step of sorting, and one attention layer is enough for it too. The paper finds [both solution
# types](two_algorithms.ipynb) again, with the ranking reversed: here the models that leave
# attention 2 idle do better on long lists. It explains this by the inputs that defeat each type: a
# minimum that is *crowded* by near values, or whose nearest *rival* has many copies.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
group = "minimum/main"
models = None  # a file, folder or glob of your own, in place of the group
n_sequences = 1000  # the lists behind each score
lengths = None  # the list lengths to test
show_seeds = True  # draw a thin line for each seed
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None
init_scale = None

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.interventions import RemoveAttention
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting import minima
from circuitbook.papers.sorting.attention import MIN_EVENTS
from circuitbook.papers.sorting.lengths import by_length, longer_lists
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE, TYPES

settings = nb.start(globals(), "sorting/minimum")
task = nb.recipe("minimum", min_layers=2).task
K, grid, counts = task.length, longer_lists(task, settings.lengths), minima.rival_counts(task)
nb.require_length(nb.recipe(), max(grid))

# %% [markdown]
# ## Three lists by hand
#
# The input is K values below N, drawn with replacement, and then a separator. The answer is one
# token. We know of no public code for this task, so what the paper leaves open is our choice. As
# with sorting, a model is two-stage if it gets at most half of its answers right without attention
# 2.

# %%
population = nb.population()
shown = [nb.shown(population, kind) for kind in TYPES]

values = task.fresh(1).prompts[0, :K].numpy()
lowest = values.min()
lists = {
    "random": values,
    "crowded": np.minimum(lowest + np.arange(K), task.vocab - 1),
    "duplicates": np.array([np.sort(values)[1]] * (K - 1) + [lowest]),
}
for name, own in lists.items():
    tokens = task.encode(own[None]).inputs
    for model in shown:
        intact, alone = (model(tokens, e)[0, -1].argmax() for e in ([], [RemoveAttention(1)]))
        print(
            f"{name}, with the minimum {lowest}: "
            f"seed {model.seed} writes {intact}, or {alone} without attention 2"
        )

# %% tags=["hide-input"]
nb.draw_paths(model.config.n_layers, {"": [RemoveAttention(1)]}, "**The test of a model's type.**")

# %% [markdown]
# ## Every seed, on longer lists
#
# Our first 24 seeds gave too few single-stage models, and so did 48. We then added seeds in order,
# eight at a time and looking only at their types, until each type had eight. Each card has the
# earlier seeds' figures too.

# %%
learned = population.learned
curves = learned.measure(by_length, grid, settings.n_sequences)

# %% tags=["hide-input"]
figure, (left, right) = style.panels(1, 2, height=3, width_ratios=[2, 3], sharey=True)
plots.strips(left, population.table, {"own_accuracy": "none", "ablated_accuracy": "2"})
plots.fraction_axis(left, "attention layer removed", "accuracy", "Each point is a seed")
plots.curves_by_type(right, curves, "eval_length", "token_accuracy", settings.show_seeds)
plots.log_axis(right, grid, K)
right.set(xlabel="list length K", title="Longer lists, nothing removed")
plots.legend(figure)
nb.figure(
    "types",
    figure,
    curves,
    "**Minimum-finders by type** (the paper's Figure 1). Thin lines are seeds, and thick lines are "
    "each type's mean. Lists above the training length are scored on at most 128 samples. "
    "In the paper's figure, single-stage models do better on long lists.",
    alt="Each seed's accuracy with and without attention 2, and accuracy against list length.",
    main=True,
)


# %%
def single_minus_two(frame):
    single, two = (frame[frame.type == kind] for kind in (SINGLE_STAGE, TWO_STAGE))
    return stats.difference(single.token_accuracy, two.token_accuracy)


def by_seeds(name, measure, frame):
    """A measurement on every seed, and on those that we had before each addition."""
    earlier = {f"{name}_{n}": measure(frame[frame.seed < n]) for n in (24, 48)}
    return {name: measure(frame), **earlier}


two_stage = learned.table.type == TWO_STAGE
shares = by_seeds("share", lambda own: stats.share(own.type == TWO_STAGE), learned.table)
nb.score("M01", learned, **shares)

leads = by_seeds("lead", single_minus_two, curves[curves.eval_length == grid[-1]])
nb.score("M02", learned, **leads)

# %% [markdown]
# ## What defeats each type
#
# We keep the training length, and give the minimum rivals of one of three kinds:
#
# - **Crowded:** the values just above it, once each. Long random lists look like this.
# - **Duplicates:** copies of the second-smallest value, as far from the minimum as in a random
#   list.
# - **Close duplicates:** the same, at a distance drawn log-uniformly from 1 to N/K.
#
# The other values lie above the rivals. The verdict uses the first two kinds, with the largest
# number of rivals.

# %%
rivals = learned.measure(minima.by_rivals, counts, settings.n_sequences)
nb.source(*minima.RIVALS.values())

# %% tags=["hide-input"]
figure, axes = style.panels(1, 3, sharey=True)
for ax, case in zip(axes, minima.RIVALS, strict=True):
    own = rivals[rivals.case == case]
    plots.curves_by_type(ax, own, "rivals", "token_accuracy", settings.show_seeds)
    plots.fraction_axis(ax, "rivals", "accuracy" if ax is axes[0] else "", case)
    plots.log_axis(ax, counts)
plots.legend(figure)
nb.figure(
    "rivals",
    figure,
    rivals,
    "**Three kinds of hard list.** Thin lines are seeds, and thick lines are each type's mean.",
    alt="Accuracy by type against the number of rivals, for each of the three kinds.",
)

# %%
hardest = rivals[rivals.rivals == counts[-1]]
crowded = by_seeds("crowded", single_minus_two, hardest[hardest.case == "crowded"])
duplicates = by_seeds("duplicates", single_minus_two, hardest[hardest.case == "duplicates"])
nb.score("M03", learned, **crowded, **duplicates)

# %% [markdown]
# ## Does the answer depend on a log n margin?
#
# Let the separator give the minimum a score of $a_1$, and each of $n$ copies of its rival $a_2$.
# The minimum gets more attention than all the copies together exactly when $a_1 - a_2 > \log n$.
# That is arithmetic. The paper's hypothesis is that the *answer* depends on it, which we can test:
# if so, accuracy should step up where the margin passes $\log n$, at every $n$.
#
# The table covers lists with at least two copies. In attention 2 the copies' scores differ, so
# $a_2$ is the one score that would give them the same total weight.


# %%
def rate(correct):
    return correct.mean() if len(correct) >= MIN_EVENTS else np.nan


margins = learned.measure(minima.margins, counts, settings.n_sequences)
margins["above"] = margins.margin > np.log(margins.rivals)
nb.table(
    pd.DataFrame(
        {
            "type": kind,
            "attention": index + 1,
            "lists with a margin above log n": stats.mean(own.groupby("model").above.mean()),
            "accuracy on those": stats.mean(own[own.above].groupby("model").correct.agg(rate)),
            "on the rest": stats.mean(own[~own.above].groupby("model").correct.agg(rate)),
        }
        for (kind, index), own in margins[margins.rivals > 1].groupby(["type", "layer"])
    ),
    digits=2,
)

# %% tags=["hide-input"]
LAST = {SINGLE_STAGE: 0, TWO_STAGE: 1}  # the last attention that each type needs
near = margins[(margins.layer == margins.type.map(LAST)) & (margins.margin.abs() < 5)]
bins = near.groupby(["type", "rivals", (near.margin * 2).round() / 2]).correct.agg(rate)
bins = bins.reset_index()
figure, axes = style.panels(1, 2, sharey=True)
for ax, kind in zip(axes, TYPES, strict=True):
    for count, colour in zip(counts, style.shades(len(counts)), strict=True):
        own = bins[(bins.type == kind) & (bins.rivals == count)]
        ax.plot(own.margin, own.correct, marker=".", color=colour, label=f"n = {count}")
        ax.axvline(np.log(count), color=colour, linestyle=":", linewidth=1.2)
    label = f"attention {LAST[kind] + 1}'s margin, a₁ − a₂"
    plots.fraction_axis(ax, label, "accuracy" * (ax is axes[0]), kind)
plots.legend(figure, columns=6)
nb.figure(
    "margins",
    figure,
    bins,
    "**Accuracy against the real score margin**, on close duplicates, in the last attention that "
    "each type needs. Dotted lines mark log n. Lists are pooled over the seeds of a type, in bins "
    f"of 0.5. Margins beyond ±5, and bins of fewer than {MIN_EVENTS} lists, are left out.",
    alt="For each type, accuracy against its last attention's margin, by the number of copies.",
)
for kind, index in LAST.items():
    own = margins[(margins.type == kind) & (margins.layer == index) & (margins.rivals > 1)]
    above, below = own[own.above].correct.mean(), own[~own.above].correct.mean()
    if len(own):
        nb.say(
            f"**{'Yes' if above - below > 0.5 else 'No'}, in {kind} models.** Over all their lists "
            f"with copies, accuracy is {above:.0%} where attention {index + 1}'s margin passes "
            f"log n, and {below:.0%} where it does not."
        )

# %% [markdown]
# A large margin also means a distant rival, which is easy for other reasons. The figure holds the
# margin fixed and varies n, so it is the better guide to whether the number of copies matters.
#
# ## How the recipe was found
#
# Like the paper, we first looked for one initial scale, common to both layers, that gives both
# types. Here is every setting of that search. No verdict uses these pilot seeds. Pilots at K = 8,
# with N up to 1,024, gave two stages only with unequal scales.

# %%
search = nb.reference("minimum/search")
titles = {"vocab": "N", "d_model": "width", "learning_rate": "rate", "init_scale": "σ"}
tried = search.shares(*titles).drop(columns=["two-stage share", "diverged"])
nb.table(tried.rename_axis(list(titles.values())))

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
spared = learned.table.ablated_accuracy[~two_stage]
on_crowds = hardest[hardest.case == "crowded"].token_accuracy.mean()
nb.answer(
    nb.holds("M02"),
    "Yes. Two stages are not always the better solution.",
    "No. The single-stage models do not do clearly better on long lists.",
    f"On lists of {grid[-1]} values, the single-stage models' accuracy, less that of the two-stage "
    f"models, is {leads['lead']:+.2f}.",
    f"Of the {len(spared)} single-stage models, {(spared >= 0.8).sum()} keep 80% of their answers "
    "without attention 2.",
    f"At the training length, their lead is {crowded['crowded']:+.2f} where the minimum is "
    f"crowded, and {duplicates['duplicates']:+.2f} where its rival has many copies.",
    f"Over both types, accuracy on the most crowded lists is {on_crowds:.0%}.",
)

# %% [markdown]
# ## Things to try
#
# - In the lists by hand, space the crowd out, with `4 * np.arange(K)`, and then 8 and 16. When
#   does it stop hurting each type?
# - Cut the duplicates from `K - 1` copies to 2, then 5, then 8. Which of these two models fails
#   first?
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/minimum -p lengths "64, 1024"
# ```
