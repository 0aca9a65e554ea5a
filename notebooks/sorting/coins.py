# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Greedy coins, and three tasks side by side
#
# *Transformers Learn Two Competing Sorting Algorithms*, §6, Figure 1
#
# **Does a task that resembles sorting give the same two solutions?** To pay an amount greedily,
# take the largest coin that fits, and repeat. Sorting looks up the next value above, and this
# looks up the next value below. The paper finds that models rely on attention 2 to every degree,
# and that those that rely on it more do better on larger sets of coins.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
group = "coins/main"
n_sequences = 1000
lengths = None
show_seeds = True
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

from circuitbook.analysis import statistics as stats
from circuitbook.analysis.accuracy import accuracy
from circuitbook.notebook import plots, style
from circuitbook.notebook.chapter import Chapter, if_measured
from circuitbook.papers.sorting.lengths import by_length, longer_lists
from circuitbook.tasks import IGNORE

chapter = Chapter(globals())
settings = chapter.settings
task = chapter.recipe("coins", min_layers=2).task
grid = longer_lists(task, settings.lengths)
example = task.fresh(1)
chapter.glue(K=task.length, top=task.vocab - 1, cap=task.max_coins, largest=grid[-1])
chapter.glue(
    given=" ".join(task.token_names(example.prompts[0])),
    written=" ".join(task.token_names(example.targets[example.targets != IGNORE])),
)

# %% [markdown]
# ## The task
#
# The input is K = {glue:text}`K` distinct coins from 1 to {glue:text}`top` in a random order, a
# separator, and an amount. The model writes what is left after each coin. For example, the answer
# to {glue:text}`given` is {glue:text}`written`.
#
# We know of no public code for this task, so three details are our choice: every set holds the
# coin 1, the answer stops after {glue:text}`cap` remainders, and nothing after a 0 is scored.
#
# ## Reliance on attention 2
#
# A model's *reliance* is the sample accuracy that it loses without attention 2. We set it against
# sample accuracy on the largest sets, of {glue:text}`largest` coins.
#
# One shortcut needs watching: "answer 0" is right whenever the amount is itself a coin, which is
# more often in a larger set. The figure shows that baseline, and we also score the models on
# amounts that are not a coin.

# %%
population = chapter.population()
learned = population.learned
curves = learned.measure(by_length, grid, settings.n_sequences)
curves["reliance"] = curves.own_accuracy - curves.ablated_accuracy
largest = curves[curves.eval_length == grid[-1]]

# %% tags=["hide-input", "remove-output"]
figure, (left, right) = style.panels(1, 2, height=3.1, sharey=True)
look = {"cmap": "viridis_r", "vmin": 0, "vmax": max([0.1, *largest.reliance])}
points = right.scatter(largest.reliance, largest.sample_accuracy, 26, largest.reliance, **look)
for _, own in curves.groupby("model"):
    left.plot(
        own.eval_length,
        own.sample_accuracy,
        linewidth=1,
        color=points.to_rgba(own.reliance.iloc[0]),
    )
left.plot(grid, np.array(grid) / (task.vocab - 1), "--", color=style.GREY, label="always 0")
plots.log_axis(left, grid, task.length)
plots.fraction_axis(left, "coins in the set", "amounts paid perfectly", "Each line is a seed")
right.set(xlabel="reliance on attention 2", title=f"With {grid[-1]} coins")
figure.colorbar(points, ax=right, label="reliance")
plots.legend(figure)
chapter.figure("reliance", figure)

# %% [markdown]
# ```{glue:figure} reliance
# ---
# alt: >-
#   Left, each seed's sample accuracy against the number of coins, coloured by its reliance on
#   attention 2. Right, a scatter plot of accuracy on the largest sets against reliance.
# ---
# **Reliance and generalisation.** Only seeds that learned the task are drawn. The dotted line is
# the training size, and larger sets are scored on at most 128 samples.
# ```

# %% tags=["hide-input"]
ablated = learned.table.ablated_accuracy
between = stats.share(ablated.between(0.1, 0.9))
chapter.score(
    "C01",
    between,
    between.value >= 0.25,
    yes="Many coin models rely on attention 2 in part.",
    no="Few coin models rely on attention 2 only in part.",
    detail=f"Without it, the {len(ablated)} seeds that learned score from "
    f"{ablated.min():.2f} to {ablated.max():.2f}.",
)
link = stats.correlation(largest.reliance, largest.sample_accuracy, ranks=True)
pool = task.replace(length=grid[-1]).fresh(settings.n_sequences)
harder, unaided = pool[pool.targets[:, 0] > 0], stats.mean([])
if len(harder):
    scores = learned.measure(accuracy, harder).sample_accuracy
    unaided = stats.correlation(largest.reliance, scores, ranks=True)
chapter.score(
    "C02",
    link,
    link.low > 0,
    yes="Models that rely more on attention 2 do better on the largest sets.",
    no="Models that rely more on attention 2 do not do clearly better on the largest sets.",
    detail=f"On amounts that are not a coin, the correlation is {unaided}. "
    f"On the largest sets, {(largest.sample_accuracy < grid[-1] / (task.vocab - 1)).sum()} "
    f"of {len(largest)} seeds do worse than always answering 0.",
)

# %% [markdown]
# ## Three tasks side by side
#
# The other two rows are the main groups of [sorters](two_algorithms.ipynb) and
# [minimum-finders](minimum.ipynb), whatever this run's parameters. One measure covers all three:
# the rank correlation between reliance on attention 2 and sample accuracy on the longest inputs.
# For sorting, the longest here is N/2, where whole lists can still be right.

# %%
studies = {}
for name, other in (("sorting", "sorting/main"), ("minimum", "minimum/main")):
    models = chapter.reference(other).learned
    studies[name] = models.measure(by_length, longer_lists(models.task), 128)
studies["coins"] = curves

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(3, 2, height=2.1, width_ratios=[2, 3], sharey=True)
links = {}
for (left, right), (name, own) in zip(axes, studies.items(), strict=True):
    last = own[own.eval_length == own.eval_length.max()]
    links[name] = stats.correlation(
        last.own_accuracy - last.ablated_accuracy, last.sample_accuracy, ranks=True
    )
    plots.strips(left, last, {"own_accuracy": "intact", "ablated_accuracy": "no attention 2"})
    plots.fraction_axis(left, "", "sample accuracy", name)
    plots.curves_by_type(right, own, "eval_length", "sample_accuracy", settings.show_seeds)
    plots.log_axis(right, set(own.eval_length), max(own.length, default=None))
axes[-1, 1].set_xlabel("input length K")
plots.legend(figure)
chapter.figure("three-tasks", figure)

# %% [markdown]
# ```{glue:figure} three-tasks
# ---
# alt: >-
#   Three rows, for sorting, minimum-finding and coins. In each, a strip chart of accuracy with
#   and without attention 2, and accuracy against input length by type.
# ---
# **One architecture, three tasks** (the paper's Figure 1). Left: each seed that learned, at the
# training length. Right: the intact models on longer inputs. The colours cut each population at
# 0.5, whether or not it has two clusters.
# ```

# %% tags=["hide-input"]
chapter.table(
    pd.DataFrame(
        {
            "task": list(links),
            "reliance against generalisation": list(links.values()),
            "the paper's direction": ["positive", "negative", "positive"],
        }
    )
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "C01",
        "Coin models do not fall into two clusters: many rely on attention 2 in part.",
        "Coin models mostly either need attention 2 or do not.",
    ),
    (
        "C02",
        "More reliance goes with better generalisation, as in sorting.",
        "More reliance does not clearly go with better generalisation.",
    ),
    (
        if_measured(
            links["sorting"].low > 0 and links["minimum"].high < 0,
            links["sorting"],
            links["minimum"],
        ),
        "Across the tasks, the second layer helps sorters and hurts minimum-finders, so "
        "its value depends on the task.",
        "Across the tasks, the correlations have the paper's signs, positive for sorting "
        "and negative for the minimum, but not both clearly."
        if links["sorting"].value > 0 > links["minimum"].value
        else "Across the tasks, we do not see the paper's contrast between sorting and the "
        "minimum.",
    ),
)
