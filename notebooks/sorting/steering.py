# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Steering by initial scale
#
# *Transformers Learn Two Competing Sorting Algorithms*, §5.1, Figure 6
#
# **Can we choose the algorithm before training starts?** Left alone, [the seed
# decides](two_algorithms.ipynb) whether a sorter uses its second attention layer. The paper reports
# that slightly larger initial weights in one layer take the choice away from the seed. A larger
# second layer gives two stages, and a larger first layer gives one. The *tilt* Δ is the difference
# between their standard deviations.
#
# By default, these models have N = 64 values and lists of K = 8, which is [smaller than the
# paper's](../../book/guide/departures.md#the-sweeps). One section runs the start of the paper's own
# recipe instead.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
deltas = None  # the values of Δ to try beside 0
n_sequences = 1000  # the lists behind each score
lengths = None  # the list lengths to test
show_seeds = True  # draw a thin line for each seed
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import pandas as pd

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.accuracy import accuracy
from circuitbook.analysis.seeds import over_models
from circuitbook.interventions import RemoveAttention
from circuitbook.notebook import plots, style
from circuitbook.notebook.sorting import sweep_plots
from circuitbook.papers.sorting.lengths import by_length, length_grid
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE, TWO_STAGE_ACCURACY

settings = nb.start(globals(), "sorting/steering")
plan = nb.steering_plan()
task = plan.recipes[0].task
N, K, grid = task.vocab, task.length, length_grid(task, settings.lengths)
nb.require_length(plan.recipes, N)

# %% [markdown]
# ## One seed by hand
#
# One layer's matrices start at the base standard deviation, and the other's at that plus |Δ|. A
# positive Δ makes the second layer the larger. The embedding keeps the base scale, and a seed has
# the same initial weights at every Δ, but for that factor. Here is one seed under each tilt: its
# initial weights, and how many lists it sorts after training with attention 2 removed.

# %%
population = nb.sweep(plan)
lists = task.fresh(settings.n_sequences)

for model in population.where(population.table.seed == population.table.seed.min()).models:
    first, second = (block.mlp.up.weight.std() for block in model.untrained().blocks[:2])
    predicted = model(lists.inputs, [RemoveAttention(1)])[:, K:].argmax(-1)
    sorts = lists.exact(predicted).double().mean()
    print(f"layers start at {first:.3f} and {second:.3f}: sorts {sorts:4.0%} without attention 2")

# %% [markdown]
# ## Every seed
#
# A model is two-stage if that share is a half or less. Only the type matters here, so these models
# are smaller than those of the earlier chapters. We also try a wider range of Δ than the paper
# does, because small batches add noise that a small tilt may not outweigh.

# %%
shares = population.shares("delta")
nb.table(shares.rename_axis("Δ"))
nb.source(population.shares)

# %% tags=["hide-input"]
PAPER = {-0.002: 0, 0: 0.26, 0.003: 1}
nb.figure(
    "shares",
    sweep_plots.outcomes(population, "delta", "Δ, layer 2's initial scale less layer 1's", PAPER),
    population.table,
    "**Solution type against Δ** (the paper's Figure 6, top). Left: the share that need "
    "attention 2, with Wilson's 95% interval. Right: a point for each seed. The values of Δ are "
    "evenly spaced, not to scale. Diamonds are the paper's values, at Δ = −0.002, 0 and 0.003.",
    alt="The share of two-stage seeds at each Δ, and each seed's accuracy without attention 2.",
    main=True,
)

# %% [markdown]
# Each criterion takes the best Δ on its side, and the interval does not allow for that choice.

# %%
rates = shares["two-stage share"]


def judge(id, side, pick):
    tried = sorted((d for d in rates.index if d * side > 0 and pd.notna(rates[d].value)), key=abs)
    best = pick(tried, key=lambda delta: rates[delta].value, default=float("nan"))
    share, slight = (rates.get(delta, stats.share([])) for delta in (best, [*tried, best][0]))
    nb.score(
        id, population.where(population.table.delta == best), share=share, delta=best, slight=slight
    )
    return share, best


most, up = judge("S24", +1, max)
fewest, down = judge("S25", -1, min)

# %% [markdown]
# ## Is the paper's own tilt enough, at its own recipe?
#
# The models of `sorting/paper-start` have the paper's shape, batch, learning rate, schedule and Δ.
# They depart from it only in their arithmetic, and in being stopped early, at step 400 of 60,000.
# They do not yet sort whole lists, so they need another test of their type: a run counts as
# two-stage if it loses a tenth or more of its token accuracy without attention 2. The
# parameters above do not change these models.

# %%
STAGED = nb.claim("X14").limits["staged"]
started = nb.shipped("sorting/paper-start")
their_lists = started[0].task.fresh(min(500, settings.n_sequences))


def early_type(model):
    whole, without = (
        accuracy(model, their_lists, edits).token_accuracy.item()
        for edits in ([], [RemoveAttention(1)])
    )
    first, second = model.config.scales
    kind = TWO_STAGE if whole - without >= STAGED else SINGLE_STAGE
    row = {"delta": round(second - first, 6), "token_accuracy": whole, "lost": whole - without}
    return pd.DataFrame([row | {"type": kind}])


early = over_models(started, early_type)
early_shares = {delta: stats.share(own == TWO_STAGE) for delta, own in early.groupby("delta").type}
lowest, equal, highest = early_shares.values()

# %% tags=["hide-input"]
figure, (left, right) = style.panels(1, 2, sharex=True)
places = range(len(early_shares))
plots.intervals(left, places, list(early_shares.values()), label="ours, stopped early")
left.plot(places, list(PAPER.values()), label="the paper, at the end", zorder=5, **style.PAPER)
plots.fraction_axis(left, "Δ", "two-stage share")
plots.strips(right, early, "lost", by={"delta": "{:g}"})
right.axhline(STAGED, color=style.GREY, linestyle="--", linewidth=1, label="threshold")
right.set(xlabel="Δ", ylabel="token accuracy lost\nwithout attention 2")
plots.legend(figure)
nb.figure(
    "paper-start",
    figure,
    early,
    f"**The paper's own recipe, at step {started[0].card.kept_step}.** Left: the share of seeds "
    "that are two-stage by then, with Wilson's 95% interval, beside the paper's shares of finished "
    "models. Right: a point for each seed.",
    alt="The early two-stage share at the paper's three values of Δ, and each seed's loss.",
)

# %% [markdown]
# An early type need not be the final one. We can check the rule on the only finished models of this
# shape that we have, from their learning curves. Those had another batch and rate.


# %%
def rule_is_right(model):
    curve = pd.DataFrame(model.card.curve).set_index("step")
    then = curve.loc[: started[0].card.kept_step].iloc[-1]
    says_two = then.token_accuracy - then.token_accuracy_without_attn_1 >= STAGED
    return says_two == (curve.sample_accuracy_without_attn_1.iloc[-1] <= TWO_STAGE_ACCURACY)


checks = [rule_is_right(model) for model in nb.shipped("sorting/paper-size-unsteered")]
nb.score(
    "X14",
    started,
    up=highest,
    down=lowest,
    equal=equal,
    accuracy=early.token_accuracy.min(),
    rule=stats.share(checks),
)

# %% tags=["hide-input"]
at_its_recipe = (
    f"At the paper's own recipe, {lowest.value:.0%}, {equal.value:.0%} and {highest.value:.0%} of "
    "seeds are two-stage early on, at Δ = −0.002, 0 and 0.003. The paper's finished models give "
    "0%, 26% and 100%."
)
enough = {True: "Yes", False: "Not by our criterion", None: "This run cannot say"}[nb.holds("X14")]
nb.say(
    f"**{enough}.** {at_its_recipe} The early rule gives the final type of {sum(checks)} of our "
    f"{len(checks)} finished models."
)

# %% [markdown]
# ## Does a steered model behave like its type?
#
# Steering is only useful if a model that was pushed to two stages also sorts long lists. In the
# table, each seed counts once for each type, because its models at several Δ are not independent.

# %%
curves = population.learned.measure(by_length, grid, settings.n_sequences)


def lead(k):
    steered = curves[(curves.delta != 0) & (curves.eval_length == k)]
    two, single = (steered[steered.type == kind] for kind in (TWO_STAGE, SINGLE_STAGE))
    return stats.difference(*(own.groupby("seed").token_accuracy.mean() for own in (two, single)))


leads = pd.DataFrame(
    {"K": k, "token accuracy, two-stage minus single": lead(k)} for k in (N // 2, N)
)
nb.table(leads)

# %% tags=["hide-input"]
parts = {f"Δ = {delta:g}".replace("-", "−"): curves[curves.delta == delta] for delta in rates.index}
nb.figure(
    "lengths",
    sweep_plots.length_panels(parts, 4, K, settings.show_seeds),
    curves,
    "**Length generalisation at each Δ** (the paper's Figure 6, bottom). Thin lines are seeds, and "
    "thick lines are each type's mean. "
    "In the paper's figure, two-stage models generalise at every Δ, and single-stage models at "
    "none.",
    alt="For each Δ, token accuracy against list length for two-stage and single-stage seeds.",
)
clear = [lead(k).clearly_above(0) for k in (N // 2, N)]
nb.say(
    "**This run cannot say:** it needs steered models of both types."
    if pd.isna(lead(N).value)
    else f"**{'Yes' if all(clear) else 'In part' if any(clear) else 'Not clearly'}.** Among the "
    f"steered models, the two-stage ones lead in token accuracy by {lead(N):z.2f} on the whole "
    f"vocabulary, and by {lead(N // 2):z.2f} on lists half as long."
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
PAPERS_TILT = 0.003
nb.answer(
    nb.holds("S24", "S25"),
    "Yes, with a tilt as slight as the paper's."
    if max(up, -down) <= PAPERS_TILT
    else "Yes, though our small models need a larger tilt than the paper's.",
    "No. The tilts that we tried do not send almost every seed both ways.",
    at_its_recipe,
    f"Of the small models, {rates[0].value:.0%} are two-stage with no tilt.",
    f"At Δ = {up:g} that is {most.value:.0%}." * pd.notna(up),
    f"At Δ = {down:g} it is {fewest.value:.0%}.".replace("-", "−") * pd.notna(down),
)

# %% [markdown]
# The [next chapter](initial_scale.ipynb) asks what steering too hard costs.

# %% [markdown]
# ## Things to try
#
# - In the seed by hand, put 1 in place of `population.table.seed.min()`, or any seed up to 11. At
#   which tilt does it change type?
# - Set `deltas = [-0.02, 0.006]` and `seeds = "0"`. The one model for 0.006 trains in half a
#   minute, and stays in your store. A verdict needs 8 seeds.
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/steering -p deltas -0.02,0.04
# ```
