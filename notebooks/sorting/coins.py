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
# **In making change, do models that rely more on their second attention layer cope better with more
# coins?** To pay an amount *greedily*, take the largest coin that fits, and repeat. We train
# two-layer transformers to do that with small sets of coins, and test them on larger sets. A
# model's *reliance* is the accuracy that it loses when its second attention layer, *attention 2*,
# is removed. The paper finds every degree of reliance, unlike [sorting's two clean
# types](two_algorithms.ipynb), and that more goes with doing better on larger sets. We add a
# *control*: does this link survive without the easy amounts that a single coin pays?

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

settings = nb.start(globals(), "sorting/coins", audit_last=True)
task = nb.recipe("coins", min_layers=2).task
grid = longer_lists(task, settings.lengths)
nb.require_length(nb.recipe(), max(grid))

# %% [markdown]
# ## One amount by hand
#
# The input is some distinct coins in a random order, a separator, and an amount. The model writes
# what is left after each coin. So where sorting looks up the next value above, this task looks up
# the next value below.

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

# %% [markdown]
# Each number of the right answer is the one before, less the largest coin that fits. The default
# model pays this amount rightly even without attention 2. Reliance is a matter of how many amounts
# it then gets wrong, so it takes many to measure.

# %% tags=["hide-input"]
nb.draw_paths(model.config.n_layers, {"": [RemoveAttention(1)]}, "**The test of reliance.**")

# %% [markdown]
# ## Every seed
#
# We measure reliance by *sample accuracy*, the share of amounts with every step right, and set it
# against sample accuracy on the largest sets of coins. A *rank correlation* of 1 would mean that
# the two put the seeds in the same order, and 0 that they are unrelated.
#
# One shortcut needs watching: "answer 0" is right whenever the amount is itself a coin, which is
# more often in a larger set. The figure shows that baseline, and the control scores the models on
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

link = stats.correlation(largest.reliance, largest.sample_accuracy, ranks=True)
harder_link = stats.correlation(largest.reliance, unaided, ranks=True)
below = largest.sample_accuracy < grid[-1] / (task.vocab - 1)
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
    "**Reliance on attention 2, and accuracy with more coins.** Each line or point is a model that "
    "learned the task, coloured by its reliance. Left: accuracy as the set of coins grows. A "
    "model writes what is left to pay after each coin, and the dashed line is the score for always "
    "answering “nothing left”, which is right if the amount is a coin. Middle: accuracy on "
    "the largest sets, against reliance. Right: the same, on amounts that are not a coin.",
    alt="Accuracy against the number of coins, and against reliance with and without easy amounts.",
    main=True,
)

# %% tags=["hide-input", "scoring"]
limits, ablated = nb.claim("C01").limits, learned.table.ablated_accuracy
nb.score("C01", learned, between=stats.share(ablated.between(limits["low"], limits["high"])))
nb.score("C02", learned, correlation=link, harder=harder_link, below_baseline=stats.share(below))
if len(learned):
    nb.say(
        f"Without attention 2, the {len(largest)} seeds pay from {ablated.min():.0%} to "
        f"{ablated.max():.0%} of amounts perfectly. The rank correlation is {link:z.2f} on all "
        f"amounts, and {harder_link:z.2f} in the control, with 95% intervals in brackets. On the "
        f"largest sets, {below.sum()} seeds do worse than always answering 0."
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


def link_in(end):
    reliance = end.own_accuracy - end.ablated_accuracy
    return stats.correlation(reliance, end.sample_accuracy, ranks=True)


links = {"sorting": link_in(ends["sorting"]), "minimum": link_in(ends["minimum"]), "coins": link}
nb.table(pd.DataFrame(links.items(), columns=["task", "reliance against generalisation"]))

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
    "the training length. Right: the intact models on longer inputs. A model counts as two-stage "
    "if its accuracy without attention 2 is at most 0.5, whether or not the task has two clusters. "
    "In the paper's figure, needing attention 2 helps on long inputs in sorting and coins, and "
    "hurts in finding the minimum.",
    alt="For each task, accuracy with and without attention 2, and accuracy against input length.",
)
signs = {
    name: "positive" if own.low > 0 else "negative" if own.high < 0 else "unclear"
    for name, own in links.items()
}
nb.say(
    f"By this one measure, the link is {signs['sorting']} for sorting, {signs['minimum']} for the "
    f"minimum, and, before the control, {signs['coins']} for coins."
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
needs_easy_amounts = link.clearly_above(0) and not harder_link.clearly_above(0)
nb.answer(
    False if needs_easy_amounts else nb.holds("C02"),
    "Yes. More reliance goes with doing better on large sets of coins.",
    "Inconclusive. The link is no longer clear once the easy amounts are left out."
    if needs_easy_amounts
    else "No, not clearly.",
    f"Across our models, reliance has a rank correlation of {link.value:z.2f} with accuracy on the "
    "largest sets of coins."
    if pd.notna(link.value)
    else "",
    "In the control, which leaves out the amounts that a single coin pays, it is "
    f"{harder_link.value:z.2f}."
    if pd.notna(harder_link.value)
    else "",
    on=population,
)

# %% [markdown]
# ## Things to try
#
# 1. In the amount by hand, set `coins = np.array([[1, 2, 5, 10, 20, 50]])`, which is fewer than in
#    training. Coins must be below `vocab`. Is attention 2 still spare?
#    <details><summary>What to expect</summary>No. The intact model pays rightly, but without
#    attention 2 it goes wrong at the first step. One model needs that layer for some inputs, and
#    not for others.</details>
# 2. With the first coins again, set `model = population.models[43]`, the seed that relies most on
#    attention 2.
#    <details><summary>What to expect</summary>Intact, it gives the same right answer as the first
#    model. Without attention 2, it is wrong from the first step.</details>
# 3. Set `lengths = [12, 16]`, where the models still beat the baseline. Does the control hold
#    there?
#    <details><summary>What to expect</summary>Not clearly. Both correlations are positive but
#    modest, and the control's interval reaches down to about zero. The models make few mistakes at
#    this size, so there is little to tell them apart.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/coins -p lengths "12, 24"
# ```

# %% [markdown]
# ## How sure is this?
#
# We know of no public code for this task, so three details are our choice: every set holds the coin
# 1, the answer stops after `max_coins` remainders, and nothing after a 0 is scored. Outside the
# control, sets larger than those of training are scored on at most 128 amounts each.
#
# Our first 24 seeds left the correlation unclear, so we added as many as an effect of its size
# would need, 60 in all, and fixed that number before training them. A pass whose control fails is
# inconclusive.

# %% tags=["hide-input"]
nb.audit()
