# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Greedy coins, and three tasks side by side
#
# *Transformers Learn Two Competing Sorting Algorithms*, §6, Figure 1
#
# **In making change, do the models that rely more on attention 2 generalise further?** To pay an
# amount greedily, take the largest coin that fits, and repeat. Sorting looks up the next value
# above, and this looks up the next value below. The paper finds no [two clean
# types](two_algorithms.ipynb) here. Models rely on attention 2 to every degree, and those that rely
# on it more do better on larger sets of coins. That should also hold in our control, without the
# easy amounts that one coin pays, leaving 0.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
group = "coins/main"
models = None  # a file, folder or glob of your own, in place of the group
n_sequences = 1000  # the amounts behind each score
lengths = None  # the numbers of coins to test
show_seeds = True  # draw a thin line for each seed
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
from circuitbook.analysis.accuracy import accuracy
from circuitbook.interventions import RemoveAttention
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting.lengths import by_length, longer_lists
from circuitbook.tasks import IGNORE

settings = nb.start(globals(), "sorting/coins")
task = nb.recipe("coins", min_layers=2).task
grid = longer_lists(task, settings.lengths)
nb.require_length(nb.recipe(), max(grid))

# %% [markdown]
# ## One amount by hand
#
# The input is some distinct coins in a random order, a separator, and an amount. The model writes
# what is left after each coin. We know of no public code for this task, so three details are our
# choice: every set holds the coin 1, the answer stops after `max_coins` remainders, and nothing
# after a 0 is scored.

# %%
population = nb.population()
model = population.models[0]

coins = task.fresh(1).prompts[:, : task.length].numpy()  # or np.array([[1, 5, 20]])
amount = max(set(range(1, task.vocab)) - set(coins[0]), default=1)  # which takes several coins
one = task.encode(coins, amounts=np.array([amount]))
right = one.targets[one.targets != IGNORE].tolist()

print("reads:              ", *task.token_names(one.prompts[0]))
print("the right answer:   ", *right)
for name, edits in (("the model writes:   ", []), ("without attention 2:", [RemoveAttention(1)])):
    print(name, *task.token_names(model.generate(one.prompts, len(right), edits)[0]))

# %% tags=["hide-input"]
nb.draw_paths(model.config.n_layers, {"": [RemoveAttention(1)]}, "**The test of reliance.**")

# %% [markdown]
# ## Every seed
#
# A model's *reliance* is the sample accuracy that it loses without attention 2. We set it against
# sample accuracy on the largest sets of coins. Our first 24 seeds left that correlation unclear,
# so we added as many as an effect of its size would need, 60 in all, and fixed that number before
# training them.
#
# One shortcut needs watching: "answer 0" is right whenever the amount is itself a coin, which is
# more often in a larger set. The figure shows that baseline, and we also score the models on
# amounts that are not a coin.

# %%
learned = population.learned
curves = learned.measure(by_length, grid, settings.n_sequences)
curves["reliance"] = curves.own_accuracy - curves.ablated_accuracy
largest = curves[curves.eval_length == grid[-1]]

pool = task.replace(length=grid[-1]).fresh(settings.n_sequences)
harder = pool[pool.targets[:, 0] > 0]
unaided = (
    learned.measure(accuracy, harder).sample_accuracy if len(harder) else largest.reliance * np.nan
)
nb.source(by_length)

# %% tags=["hide-input"]
figure, (left, right, control) = style.panels(1, 3, height=3.1, sharey=True)
look = {"cmap": "viridis_r", "vmin": 0, "vmax": max([0.1, *largest.reliance])}
points = right.scatter(largest.reliance, largest.sample_accuracy, 26, largest.reliance, **look)
control.scatter(largest.reliance, unaided, 26, largest.reliance, **look)
for _, own in curves.groupby("model"):
    colour = points.to_rgba(own.reliance.iloc[0])
    left.plot(own.eval_length, own.sample_accuracy, linewidth=1, color=colour)
left.plot(grid, np.array(grid) / (task.vocab - 1), "--", color=style.GREY, label="always 0")
plots.log_axis(left, grid, task.length)
plots.fraction_axis(left, "coins in the set", "amounts paid perfectly", "Each line is a seed")
right.set(xlabel="reliance on attention 2", title=f"With {grid[-1]} coins")
control.set(xlabel="reliance on attention 2", title="The control")
plots.legend(figure)
nb.figure(
    "reliance",
    figure,
    {"by size": curves, "control": largest[["seed", "reliance"]].assign(accuracy=unaided.array)},
    "**Reliance and generalisation.** Reliance, which is also the colour, is the accuracy that a "
    "model loses without attention 2. The control repeats the middle panel on amounts that are not "
    "a coin. Only seeds that learned are drawn; the larger sets have at most 128 amounts each.",
    alt="Accuracy against the number of coins, and against reliance with and without easy amounts.",
    main=True,
)

# %%
limits, ablated = nb.claim("C01").limits, learned.table.ablated_accuracy
nb.score("C01", learned, between=stats.share(ablated.between(limits["low"], limits["high"])))

link = stats.correlation(largest.reliance, largest.sample_accuracy, ranks=True)
harder_link = stats.correlation(largest.reliance, unaided, ranks=True)
below = largest.sample_accuracy < grid[-1] / (task.vocab - 1)
nb.score(
    "C02",
    learned,
    correlation=link,
    harder=harder_link,
    below_baseline=stats.share(below),
)

# %% [markdown]
# ## Three tasks side by side
#
# The other two rows are the main groups of [sorters](two_algorithms.ipynb) and
# [minimum-finders](minimum.ipynb), whatever this run's parameters. One measure covers all three:
# the rank correlation between reliance on attention 2 and sample accuracy on the longest inputs.
# For sorting, the longest here is N/2, where whole lists can still be right. The paper's
# directions are positive for sorting and coins, and negative for the minimum.

# %%
studies = {}
for name in ("sorting", "minimum"):
    loaded = nb.reference(f"{name}/main").learned
    studies[name] = loaded.measure(by_length, longer_lists(loaded.task), 128)
studies["coins"] = curves

ends = {name: own[own.eval_length == own.eval_length.max()] for name, own in studies.items()}
links = [
    (
        name,
        stats.correlation(own.own_accuracy - own.ablated_accuracy, own.sample_accuracy, ranks=True),
    )
    for name, own in ends.items()
]
nb.table(pd.DataFrame(links, columns=["task", "reliance against generalisation"]))

# %% tags=["hide-input"]
figure, axes = style.panels(3, 2, height=2.1, width_ratios=[2, 3], sharey=True)
for (left, right), (name, own) in zip(axes, studies.items(), strict=True):
    plots.strips(left, ends[name], {"own_accuracy": "intact", "ablated_accuracy": "no attention 2"})
    plots.fraction_axis(left, "", "sample accuracy", name)
    plots.curves_by_type(right, own, "eval_length", "sample_accuracy", settings.show_seeds)
    plots.log_axis(right, set(own.eval_length), max(own.length, default=None))
axes[-1, 1].set_xlabel("input length K")
plots.legend(figure)
nb.figure(
    "three-tasks",
    figure,
    studies,
    "**One architecture, three tasks** (the paper's Figure 1). Left: each seed that learned, at "
    "the training length. Right: the intact models on longer inputs. The colours cut each "
    "population at 0.5, whether or not it has two clusters. "
    "In the paper's figure, needing attention 2 helps on long inputs in sorting and coins, and "
    "hurts in finding the minimum.",
    alt="For each task, accuracy with and without attention 2, and accuracy against input length.",
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
nb.answer(
    nb.holds("C02"),
    "Yes. More reliance goes with doing better on large sets of coins.",
    "No, not clearly.",
    f"Over {len(largest)} seeds, reliance has a rank correlation of {link:z.2f} with accuracy "
    "on the largest sets.",
    f"In the control, on amounts that are not themselves a coin, it is {harder_link:z.2f}.",
    f"On the largest sets, {below.sum()} seeds do worse than always answering 0.",
    f"Without attention 2, the seeds pay from {ablated.min():.0%} to {ablated.max():.0%} of "
    "amounts perfectly.",
)

# %% [markdown]
# ## Things to try
#
# - In the amount by hand, set `coins = np.array([[1, 2, 5, 10, 20, 50]])`, which is fewer than in
#   training. Coins must be below `vocab`.
# - Set `lengths = [12, 16]`, where the models still beat the baseline. Does the control hold there?
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/coins -p lengths "12, 24"
# ```
