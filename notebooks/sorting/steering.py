# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Steering by initial scale
#
# *Transformers Learn Two Competing Sorting Algorithms*, §5.1, Figure 6
#
# **Can we choose the algorithm before training starts?** Left alone, the seed decides. The paper
# reports that a slightly larger initial scale in one layer is enough to take the choice away from
# it: in the second layer for two stages, and in the first for one.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
deltas = None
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
import pandas as pd

from circuitbook.analysis import statistics as stats
from circuitbook.notebook import sweep_plots
from circuitbook.notebook.chapter import Chapter, if_measured
from circuitbook.papers.sorting.lengths import by_length, length_grid
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE

chapter = Chapter(globals())
settings = chapter.settings
plan = chapter.steering_plan()
task = plan.recipes[0].task
N, K = task.vocab, task.length
grid = length_grid(task, settings.lengths)
chapter.glue(N=N, K=K, base=f"{plan.recipes[0].model.init_scale:g}")

# %% [markdown]
# ## Tilt the two layers
#
# One layer's matrices start with a standard deviation of {glue:text}`base`, and the other's with
# that plus |Δ|. A positive Δ makes the second layer the larger. The embedding keeps the base
# scale, and a seed has the same initial weights at every Δ, but for that factor.
#
# Only the solution type matters here, so the laptop models are cheaper than the main group's. These
# sort K = {glue:text}`K` values out of N = {glue:text}`N`. At laptop scale we also try a wider
# range of Δ than the paper does, because small batches add noise that
# a small tilt may not outweigh.

# %%
population = chapter.sweep(plan)
shares = population.shares("delta")

# %% tags=["hide-input", "remove-output"]
chapter.figure(
    "shares",
    sweep_plots.outcomes(population, "delta", "Δ, the second layer's scale less the first's"),
)

# %% [markdown]
# ```{glue:figure} shares
# ---
# alt: >-
#   Above, the share of two-stage seeds at each Δ, with intervals. Below, each seed's accuracy
#   without attention 2 at each Δ.
# ---
# **Solution type against Δ** (the paper's Figure 6, top). Above: the share among the seeds that
# learned, with Wilson's 95% interval. Below: a point for each seed. The values of Δ are evenly
# spaced, not to scale. The paper reports 0 at Δ = −0.002, 0.26 at 0, and 1 at 0.003.
# ```

# %% tags=["hide-input"]
chapter.table(shares.rename(index="{:g}".format).rename_axis("Δ"))
rates = shares["two-stage share"]


def best(candidates, pick):
    """The Δ with the most extreme share, and of those the nearest to zero."""
    measured = [delta for delta in sorted(candidates, key=abs) if pd.notna(rates[delta].value)]
    delta = pick(measured, key=lambda delta: rates[delta].value, default=None)
    return (stats.share([]), "") if delta is None else (rates[delta], f"That is at Δ = {delta:g}.")


most, where = best(rates.index[rates.index > 0], max)
chapter.score(
    "S24",
    most,
    most.value >= 0.9,
    yes="A larger second layer makes at least nine seeds in ten two-stage.",
    no="No larger second layer in the grid makes nine seeds in ten two-stage.",
    detail=where,
)
fewest, where = best(rates.index[rates.index < 0], min)
chapter.score(
    "S25",
    fewest,
    fewest.value <= 0.1,
    yes="A larger first layer leaves at most one seed in ten two-stage.",
    no="Every larger first layer in the grid leaves more than one seed in ten two-stage.",
    detail=where,
)

# %% [markdown]
# Each criterion takes the best Δ on its side, and the interval does not allow for that choice. The
# table has every Δ.
#
# ## Does a steered model behave like its type?
#
# Steering is only useful if a model that was pushed to two stages also sorts long lists.

# %%
curves = population.learned.measure(by_length, grid, settings.n_sequences)

# %% tags=["hide-input", "remove-output"]
parts = {f"Δ = {delta:g}".replace("-", "−"): curves[curves.delta == delta] for delta in rates.index}
chapter.figure("lengths", sweep_plots.length_panels(parts, 4, K, settings.show_seeds))

# %% [markdown]
# ```{glue:figure} lengths
# ---
# alt: >-
#   A small line chart for each Δ, of token accuracy against list length for two-stage and
#   single-stage seeds.
# ---
# **Length generalisation at each Δ** (the paper's Figure 6, bottom). Thin lines are seeds, and
# thick lines are each type's mean.
# ```


# %% tags=["hide-input"]
def lead(k):
    """Each seed counts once for each type, because its models at several Δ are not independent."""
    steered = curves[(curves.delta != 0) & (curves.eval_length == k)]
    return stats.difference(
        *(
            steered[steered.type == kind].groupby("seed").token_accuracy.mean()
            for kind in (TWO_STAGE, SINGLE_STAGE)
        )
    )


leads = {k: lead(k) for k in (N // 2, N)}
measure = "token accuracy of steered models, two-stage minus single-stage"
chapter.table(pd.DataFrame({"length": list(leads), measure: list(leads.values())}))

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
slight = [rates[delta] for delta in rates.index if 0 < abs(delta) <= 0.003]
shifts = [stats.share_difference(rate, rates[0]) for rate in slight]
chapter.answer(
    (
        "S24 S25",
        "Yes: the relative scale of the two layers can send almost every seed to either algorithm.",
        "The relative scale does not send almost every seed both ways in this grid.",
    ),
    (
        any(shift.low > 0 or shift.high < 0 for shift in shifts) if shifts else None,
        "A tilt as slight as the paper's, of 0.003 or less, is enough to move the share.",
        "A tilt as slight as the paper's, of 0.003 or less, does not clearly move the share.",
    ),
    (
        if_measured(all(each.low > 0 for each in leads.values()), *leads.values()),
        "Models steered to two stages sort long lists better than those steered to one.",
        "Models steered to two stages are not clearly better on long lists.",
    ),
)

# %% [markdown]
# The [next chapter](initial_scale.ipynb) asks what steering too hard costs.
