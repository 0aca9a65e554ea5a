# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Finding the minimum
#
# *Transformers Learn Two Competing Sorting Algorithms*, §6, Figure 1
#
# **Is the two-stage solution always the one that generalises?** Finding a list's smallest value is
# the first step of sorting, and one attention layer is enough for it too. The paper finds both
# solution types again, with the ranking reversed: here the single-stage models do better on long
# lists. It explains this by the inputs that defeat each type.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
group = "minimum/main"
n_sequences = 1000
lengths = None
show_seeds = True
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

from circuitbook.analysis import statistics as stats
from circuitbook.notebook import plots, style
from circuitbook.notebook.chapter import Chapter, if_measured
from circuitbook.papers.sorting import minima
from circuitbook.papers.sorting.attention import MIN_EVENTS
from circuitbook.papers.sorting.lengths import by_length, longer_lists
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE, TYPES

chapter = Chapter(globals())
settings = chapter.settings
recipe = chapter.recipe("minimum", min_layers=2)
task = recipe.task
N, K = task.vocab, task.length
grid, counts = longer_lists(task, settings.lengths), minima.rival_counts(task)
chapter.glue(N=f"{N:,}", K=K, longest=grid[-1], most=counts[-1])
chapter.glue(width=recipe.model.d_model, sigma=f"{recipe.model.init_scale:g}")

# %% [markdown]
# ## Finding a recipe that gives both types
#
# The input is K = {glue:text}`K` values below N = {glue:text}`N`, drawn with replacement, and then
# a separator. The answer is one token. We know of no public code for this task, so what the paper
# leaves open is our choice.
#
# Like the paper, we first looked for one initial scale, common to both layers, that gives both
# types. The table has every setting of that search, on pilot seeds, and no verdict uses these
# models. Pilots at K = 8, with N up to 1,024, gave two stages only with unequal scales.

# %%
search = chapter.reference("minimum/search")

# %% tags=["hide-input"]
titles = {"vocab": "N", "d_model": "width", "learning_rate": "rate", "init_scale": "σ"}
tried = search.shares(*titles).drop(columns=["two-stage share", "diverged"])
tried["accuracy without attention 2, by seed"] = search.table.groupby(
    list(titles)
).ablated_accuracy.agg(lambda own: ", ".join(f"{value:.2f}" for value in own))
chapter.table(tried.rename_axis(list(titles.values())))
minutes = sum(model.card.provenance.seconds for model in search.models) / 60
chapter.say("search", f"These {len(search)} runs took {minutes:.0f} minutes in all.")

# %% [markdown]
# ## Types, and long lists
#
# The models from here on have width {glue:text}`width` and σ = {glue:text}`sigma`, and seeds that
# the search did not use. As with sorting, a model is two-stage if it gets at most half of its
# answers right without attention 2.

# %%
population = chapter.population()
learned = population.learned
curves = learned.measure(by_length, grid, settings.n_sequences)

# %% tags=["hide-input", "remove-output"]
figure, (left, right) = style.panels(1, 2, height=3.2, width_ratios=[2, 3], sharey=True)
plots.strips(left, population.table, {"own_accuracy": "none", "ablated_accuracy": "2"})
plots.fraction_axis(left, "attention layer removed", "accuracy", "Each point is a seed")
plots.curves_by_type(right, curves, "eval_length", "token_accuracy", settings.show_seeds)
plots.log_axis(right, grid, K)
right.set(xlabel="list length K", title="Longer lists, nothing removed")
plots.legend(figure)
chapter.figure("types", figure)

# %% [markdown]
# ```{glue:figure} types
# ---
# alt: >-
#   Left, a strip chart of each seed's accuracy with and without attention 2. Right, accuracy
#   against list length for two-stage and single-stage seeds.
# ---
# **Minimum-finders by type** (the paper's Figure 1). Thin lines are seeds, and thick lines are
# each type's mean. Lists above the training length are scored on at most 128 samples.
# ```


# %% tags=["hide-input"]
def single_minus_two(frame):
    return stats.difference(
        *(frame[frame.type == kind].token_accuracy for kind in (SINGLE_STAGE, TWO_STAGE))
    )


needs = stats.share(learned.table.type == TWO_STAGE)
between = learned.table.ablated_accuracy.between(0.1, 0.9).sum()
chapter.score(
    "M01",
    needs,
    0.1 <= needs.value <= 0.9,
    yes="One recipe gives minimum-finders of both types.",
    no="Almost every minimum-finder is of the same type.",
    detail=f"Without attention 2, {between} of {len(learned)} score between 0.1 and 0.9.",
)
lead = single_minus_two(curves[curves.eval_length == grid[-1]])
chapter.score(
    "M02",
    lead,
    lead.low > 0,
    yes="Single-stage models do clearly better on the longest lists.",
    no="Two-stage models do clearly better on the longest lists, which is the reverse of "
    "the paper's finding."
    if lead.high < 0
    else "Neither type does clearly better on the longest lists.",
)

# %% [markdown]
# ## What defeats each type
#
# We keep the training length, and give the minimum up to {glue:text}`most` rivals of one of three
# kinds:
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

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(1, 3, sharey=True)
for ax, case in zip(axes, minima.RIVALS, strict=True):
    own = rivals[rivals.case == case]
    plots.curves_by_type(ax, own, "rivals", "token_accuracy", settings.show_seeds)
    plots.fraction_axis(ax, "rivals", "accuracy" if ax is axes[0] else "", case)
    plots.log_axis(ax, counts)
plots.legend(figure)
chapter.figure("rivals", figure)

# %% [markdown]
# ```{glue:figure} rivals
# ---
# alt: >-
#   Three line charts of accuracy by type against the number of rivals: values that crowd the
#   minimum, duplicates, and close duplicates.
# ---
# **Three kinds of hard list.** Thin lines are seeds, and thick lines are each type's mean.
# ```

# %% tags=["hide-input"]
hardest = rivals[rivals.rivals == counts[-1]]
crowded, duplicates, close = (
    single_minus_two(hardest[hardest.case == case]) for case in minima.RIVALS
)
chapter.score(
    "M03",
    crowded,
    crowded.low > 0 and duplicates.high < 0,
    yes="Single-stage models do better on crowded minima, and two-stage models on duplicates.",
    no="Single-stage models do better on crowded minima, but two-stage models are not "
    "clearly better on duplicates."
    if crowded.low > 0
    else "Single-stage models are not clearly better on crowded minima.",
    detail=f"On duplicates the difference is {duplicates}, and on close ones {close}. "
    "Over both types, accuracy on the most crowded lists is "
    f"{stats.mean(hardest[hardest.case == 'crowded'].token_accuracy)}.",
)

# %% [markdown]
# ## The log n margin
#
# Let the separator give the minimum a score of a₁, and each of n copies of its rival a₂. The
# minimum gets more attention than all the copies together exactly when a₁ − a₂ > log n. That is
# arithmetic. The paper's hypothesis is that the *answer* depends on it, which we can test: if so,
# accuracy should step up where the margin passes log n, at every n.

# %%
margins = learned.measure(minima.margins, counts, settings.n_sequences)
margins["excess"] = margins.margin - np.log(margins.rivals)


# %% tags=["hide-input", "remove-output"]
def rate(correct):
    return correct.mean() if len(correct) >= MIN_EVENTS else np.nan


figure, axes = style.panels(1, 2, sharey=True)
first = margins[margins.layer == 0]
for ax, kind in zip(axes, TYPES, strict=True):
    for count, colour in zip(counts, style.shades(len(counts)), strict=True):
        own = first[(first.type == kind) & (first.rivals == count) & (first.margin < 5)]
        binned = own.correct.groupby((own.margin * 2).round() / 2).agg(rate)
        ax.plot(binned.index, binned, marker=".", color=colour, label=f"n = {count}")
        ax.axvline(np.log(count), color=colour, linestyle=":", linewidth=1.2)
    plots.fraction_axis(
        ax, "attention 1's margin, a₁ − a₂", "accuracy" if ax is axes[0] else "", kind
    )
plots.legend(figure, columns=6)
chapter.figure("margins", figure)

# %% [markdown]
# ```{glue:figure} margins
# ---
# alt: >-
#   Two line charts, one for each type, of accuracy against attention 1's score margin, with a
#   colour for each number of copies and a dotted line at its logarithm.
# ---
# **Accuracy against the real score margin.** The lists are close duplicates, and margins
# above 5 are not drawn. Dotted lines mark log n. Lists are pooled over the
# seeds of a type, in bins of 0.5, and a bin of fewer than 200 lists is left out.
# ```

# %% tags=["hide-input"]
copies = margins[margins.rivals > 1]
rows, steps_up = [], {}
for (kind, layer), own in copies.groupby(["type", "layer"]):
    above, below = (
        side.groupby("model").correct.agg(rate)
        for side in (own[own.excess > 0], own[own.excess <= 0])
    )
    steps_up[kind, layer] = stats.mean(above - below), stats.mean(below)
    rows.append(
        {
            "type": kind,
            "attention": layer + 1,
            "lists with a margin above log n": stats.mean(
                (own.excess > 0).groupby(own.model).mean()
            ),
            "accuracy on those": stats.mean(above),
            "accuracy on the rest": stats.mean(below),
        }
    )
chapter.table(pd.DataFrame(rows), digits=2)
missing = [stats.mean([])] * 2
step, without_margin = steps_up.get((SINGLE_STAGE, 0), missing)
first_step, second_step = (steps_up.get((TWO_STAGE, layer), missing)[0] for layer in (0, 1))

# %% [markdown]
# The table covers lists with at least two copies, with intervals over seeds. In attention 2 the
# copies' scores differ, so a₂ is the one score that would give them the same total weight.
#
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "M01",
        "Minimum-finders come in both types.",
        "These minimum-finders are almost all of one type.",
    ),
    (
        "M02",
        "The single-stage ones do better on long lists, so two stages are not always the "
        "better solution.",
        "The single-stage ones do not do clearly better on long lists, so we do not see "
        "the paper's reversal.",
    ),
    (
        "M03",
        "Two-stage models do worse on crowded minima, and better on duplicates.",
        "The two kinds of hard list do not divide the types as the paper describes.",
    ),
    (
        if_measured(step.low > 0, step),
        "A single-stage model is right more often when its margin passes log n.",
        "Passing log n does not clearly make a single-stage model right more often.",
    ),
    (
        if_measured(without_margin.low > 0.5, without_margin),
        "It does not need that margin, though: without it, most answers are still right.",
        f"Without that margin, it gets {without_margin.value:.0%} of the answers right.",
    ),
    (
        if_measured(second_step.low > first_step.high, first_step, second_step),
        "In two-stage models, it is attention 2's margin that matters more.",
        "In two-stage models, attention 2's margin does not clearly matter more than "
        "attention 1's.",
    ),
)

# %% [markdown]
# A large margin also means a distant rival, which is easy for other reasons. The figure holds the
# margin fixed and varies n, so it is the better guide to whether the number of copies matters.
