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
# **In finding a list's minimum, is it the single-stage model that does better on long lists?** A
# two-layer transformer may come to need its second attention layer (*two-stage*), or not
# (*single-stage*). [In sorting](two_algorithms.ipynb), only two-stage models handle lists much
# longer than those that they were trained on. The paper finds both types again when the task is
# just to name the smallest value, but with that ranking reversed.
#
# The paper explains this by the lists that defeat each type. Two-stage models suffer more when the
# minimum is *crowded* by near values, as it is in a long list. Single-stage models suffer more when
# its nearest *rival*, the second-smallest value, has many copies.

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

settings = nb.start(globals(), "sorting/minimum", audit_last=True)
task = nb.recipe("minimum", min_layers=2).task
K, grid, counts = task.length, longer_lists(task, settings.lengths), minima.rival_counts(task)
nb.require_length(nb.recipe(), max(grid))

# %% [markdown]
# ## Three lists by hand
#
# The input is K values below N, drawn with replacement, and then a separator. The answer is one
# token. As with sorting, a model is two-stage if it gets at most half of its answers right without
# its second attention layer, *attention 2*. We give a model of each type three lists with the same
# minimum.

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

# %% [markdown]
# With the default models, both find the minimum of the random list, and only the single-stage one
# still does without attention 2. The other two lists defeat both, even intact. In the crowd they
# write some other value nearby, and among the duplicates they write the rival.

# %% tags=["hide-input"]
nb.draw_paths(model.config.n_layers, {"": [RemoveAttention(1)]}, "**The test of a model's type.**")

# %% [markdown]
# ## Every seed, on longer lists
#
# We score every model that learned the task on random lists, from the training length upward.


# %%
def single_minus_two(frame):
    single, two = (frame[frame.type == kind] for kind in (SINGLE_STAGE, TWO_STAGE))
    return stats.difference(single.token_accuracy, two.token_accuracy)


learned = population.learned
curves = learned.measure(by_length, grid, settings.n_sequences)
longest = curves[curves.eval_length == grid[-1]]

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
    "**Minimum-finders by type** (the paper's Figure 1). Left: how often each model names the "
    "minimum, intact and with its second attention layer removed. Right: the intact models on "
    "longer lists. Thin lines are single models, and thick lines are each type's mean. In the "
    "paper's figure, single-stage models do better on long lists.",
    alt="Each seed's accuracy with and without attention 2, and accuracy against list length.",
    main=True,
)


# %% tags=["hide-input", "scoring"]
def by_seeds(name, measure, frame):
    """A measurement on every seed, and on those that we had before each addition."""
    earlier = {f"{name}_{n}": measure(frame[frame.seed < n]) for n in (24, 48)}
    return {name: measure(frame), **earlier}


shares = by_seeds("share", lambda own: stats.share(own.type == TWO_STAGE), learned.table)
nb.score("M01", learned, **shares)
leads = by_seeds("lead", single_minus_two, longest)
nb.score("M02", learned, **leads)

spared = learned.of_type(SINGLE_STAGE).table.ablated_accuracy
nb.say(
    f"On lists of {grid[-1]} values, the single-stage models' lead in accuracy is "
    f"{leads['lead']:+.2f}, with a 95% interval in brackets. A single-stage model need not leave "
    f"attention 2 quite idle: {(spared >= 0.8).sum()} of our {len(spared)} keep 80% of their "
    "answers without it."
)

# %% [markdown]
# ## Do different lists defeat the two types?
#
# We keep the training length, and give the minimum rivals of one of three kinds:
#
# - **Crowded:** the values just above it, once each. Long random lists look like this.
# - **Duplicates:** copies of the second-smallest value, as far from the minimum as in a random
#   list.
# - **Close duplicates:** the same, at a distance drawn log-uniformly from 1 to N/K.
#
# The other values lie above the rivals. We compare the types on the first two kinds, with the
# largest number of rivals.

# %%
rivals = learned.measure(minima.by_rivals, counts, settings.n_sequences)

hardest = rivals[rivals.rivals == counts[-1]]
in_crowds, in_copies = (hardest[hardest.case == case] for case in ("crowded", "duplicates"))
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

# %% tags=["hide-input", "scoring"]
crowded = by_seeds("crowded", single_minus_two, in_crowds)
duplicates = by_seeds("duplicates", single_minus_two, in_copies)
nb.score("M03", learned, **crowded, **duplicates)
differ = {
    True: "Each is somewhat worse where the paper says",
    False: "Not clearly as in the paper",
    None: "This run cannot say",
}
nb.say(
    f"**{differ[nb.holds('M03')]}.** The single-stage models' lead is {crowded['crowded']:+.2f} "
    f"where the minimum is crowded, and {duplicates['duplicates']:+.2f} where its rival has many "
    "copies. Over both types, accuracy on the most crowded lists is "
    f"{in_crowds.token_accuracy.mean():.0%}."
)

# %% [markdown]
# ## Does accuracy step up at a margin of log n?
#
# Why should copies hurt? Let the separator's attention give the minimum a score of $a_1$, and each
# of $n$ copies of its rival $a_2$. After the softmax, the minimum gets more attention than all the
# copies together exactly when the *margin* $a_1 - a_2$ is above $\log n$. That is arithmetic. The
# paper's hypothesis is that the *answer* depends on it, which we can test: if so, accuracy should
# step up where the margin passes $\log n$, at every $n$.
#
# We measure the margin on close duplicates, in the last attention that each type needs. In
# attention 2 the copies' scores differ, so $a_2$ is the one score that would give them the same
# total weight. A large margin also means a distant rival, which is easy for other reasons. So we
# look for the step just around $\log n$.

# %%
LAST = {SINGLE_STAGE: 0, TWO_STAGE: 1}  # the last attention that each type needs

margins = learned.measure(minima.margins, counts, settings.n_sequences)
margins["excess"] = margins.margin - np.log(margins.rivals)
margins["above"] = margins.excess > 0
deciding = margins[margins.layer == margins.type.map(LAST)]
with_copies = deciding[deciding.rivals > 1]


def rate(correct):
    """Accuracy, where there are enough lists to tell."""
    return correct.mean() if len(correct) >= MIN_EVENTS else np.nan


def either_side(lists):
    """Accuracy where the margin is below log n, and where it is above."""
    return lists.correct[~lists.above].mean(), lists.correct[lists.above].mean()


close = with_copies[with_copies.excess.abs() < 1]
around_log_n = {kind: either_side(own) for kind, own in close.groupby("type")}
nb.source(minima.margins)

# %% tags=["hide-input"]
near = deciding[deciding.margin.abs() < 5]
bins = near.groupby(["type", "rivals", (near.margin * 2).round() / 2]).correct.agg(rate)
bins = bins.reset_index()
figure, axes = style.panels(1, 2, sharey=True)
for ax, kind in zip(axes, TYPES, strict=True):
    for count, colour in zip(counts, style.shades(len(counts)), strict=True):
        own = bins[(bins.type == kind) & (bins.rivals == count)]
        ax.plot(own.margin, own.correct, marker=".", color=colour, label=f"n = {count}")
        ax.axvline(np.log(count), color=colour, linestyle=":", linewidth=1.2)
    label = f"attention {LAST[kind] + 1}'s margin, a₁ − a₂"
    plots.fraction_axis(ax, label, "accuracy" if ax is axes[0] else "", kind)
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
for kind, (below, above) in around_log_n.items():
    nb.say(
        f"**{'Roughly' if above - below > 0.5 else 'No'}, in {kind} models.** On lists with "
        f"copies, accuracy is {below:.0%} where the margin is less than 1 below log n, and "
        f"{above:.0%} where it is less than 1 above. A true step would go from none to all."
    )

# %% [markdown]
# With the default models, the two-stage curves are steep, and each climbs close to its own dotted
# line. The single-stage curves are ramps, which start to climb well before theirs. In both types,
# more copies call for a larger margin, but only in two-stage models does $\log n$ say roughly how
# large.
#
# ## Answer

# %% tags=["hide-input", "scoring"]
single, two = (longest[longest.type == kind].token_accuracy for kind in (SINGLE_STAGE, TWO_STAGE))
nb.answer(
    nb.holds("M02"),
    "Yes. Two stages are not always the better solution.",
    "No. The single-stage models do not do clearly better on long lists.",
    f"On our longest lists, of {grid[-1]} values, single-stage models name the minimum "
    f"{single.mean():.0%} of the time, and two-stage models {two.mean():.0%}."
    if len(single) and len(two)
    else "",
)

# %% [markdown]
# ## Things to try
#
# 1. In the lists by hand, space the crowd out, with `4 * np.arange(K)`, and then 8 and 16. When
#    does it stop hurting each type?
#    <details><summary>What to expect</summary>Both models still miss at 4. The single-stage one is
#    right at 8, and both are at 16. With the same number of rivals, what hurts is how near they
#    are.</details>
# 2. Cut the duplicates from `K - 1` copies to 2, then 5, then 8. Which of these two models fails
#    first?
#    <details><summary>What to expect</summary>Both are right with 2 copies, and both write the
#    rival with 8. At 5, it is the two-stage model that fails, against the average trend: the types
#    differ little here, so one list can go either way.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/minimum -p lengths "64, 1024"
# ```

# %% [markdown]
# ## How sure is this?
#
# We know of no public code for this task, so what the paper leaves open is our choice. Lists above
# the training length are scored on at most 128 samples.
#
# Our first 24 seeds gave too few single-stage models, and so did 48. We then added seeds in order,
# eight at a time and looking only at their types, until each type had eight. Each card has the
# earlier seeds' figures too.
#
# The band around log n is our own choice, made after seeing the figure, and no verdict rests on it.
# Below are all the lists with at least two copies, at any margin, for both attention layers. A ramp
# would part those above log n from the rest as well as a step would, so this table cannot tell the
# two apart.

# %% tags=["hide-input"]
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
for kind, own in with_copies.groupby("type"):
    below, above = either_side(own)
    nb.say(
        f"Pooled over the {kind} models, accuracy is {above:.0%} where attention "
        f"{LAST[kind] + 1}'s margin passes log n, and {below:.0%} where it does not."
    )

# %% [markdown]
# Like the paper, we first looked for one initial scale, common to both layers, that gives both
# types. Here is every setting of that search. No verdict uses these pilot seeds. Pilots at K = 8,
# with N up to 1,024, gave two stages only with unequal scales.

# %% tags=["hide-input"]
search = nb.reference("minimum/search")
titles = {"vocab": "N", "d_model": "width", "learning_rate": "rate", "init_scale": "σ"}
tried = search.shares(*titles).drop(columns=["two-stage share", "diverged"])
nb.table(tried.rename_axis(list(titles.values())))
nb.audit()
