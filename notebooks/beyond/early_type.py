# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Can the type be told early?
#
# *Our own study. Transformers Learn Two Competing Sorting Algorithms leaves this question open.*
#
# **How soon does a run show which algorithm it will end with?** With one head, two-stage sorters
# generalise much further, and the seed decides the type. If the type shows early, we can abandon
# the other runs, and get a two-stage model for less.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
group = "sorting/main"
n_sequences = 1000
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
from circuitbook.notebook import plots, style
from circuitbook.notebook.chapter import Chapter
from circuitbook.papers.sorting import forecast
from circuitbook.papers.sorting.screening import RULE, judged_step
from circuitbook.papers.sorting.solution_types import TWO_STAGE

chapter = Chapter(globals())
settings = chapter.settings
plan = chapter.recipe(min_layers=2).training
early = judged_step(plan)
chapter.glue(early=f"{early:,}", steps=f"{plan.steps:,}")

# %% [markdown]
# ## Choose on some seeds, test on the others
#
# Every model's file holds a learning curve of cheap signals: loss and accuracy on 256 lists,
# accuracy without each attention layer, and the weight norm of each attention and MLP. At each
# recorded step, we pick the one signal and threshold that best predict the final type of the
# *earlier half* of the seeds. We then score that rule on the *later half*.
#
# We fixed the step for the verdict beforehand, at a tenth of training: step {glue:text}`early` of
# {glue:text}`steps`. The control is the same procedure after shuffling the types of the earlier
# half.

# %%
population = chapter.population().learned
curves = population.measure(forecast.learning_curve)
signals = curves.columns.difference([*population.table, "model", "step"])
curves["two_stage"] = curves.type == TWO_STAGE
curves["held_out"] = curves.seed > population.table.seed.median()


def predict(at_step, rng=None):
    """The rule chosen on the earlier seeds, and its guesses for the later ones."""
    choosing, testing = at_step[~at_step.held_out], at_step[at_step.held_out]
    labels = rng.permutation(choosing.two_stage) if rng else choosing.two_stage
    rule = forecast.fit_rule(choosing[signals], labels)
    guesses = rule.passes(testing) if rule else np.mean([*labels, 0.5]) >= 0.5
    return rule, testing.assign(guess=guesses, right=guesses == testing.two_stage)


by_step = {step: predict(own) for step, own in curves.groupby("step")}
judged = curves[curves.step == early]
rule, tested = predict(judged)
rng = np.random.default_rng(0)
shuffled = pd.Series([predict(judged, rng)[1].right.mean() for _ in range(100)])

# %% tags=["hide-input", "remove-output"]
base_rate = max(tested.two_stage.mean(), 1 - tested.two_stage.mean())
figure, (left, right) = style.panels(1, 2, height=3.1)
scores = [stats.share(own.right) for _, own in by_step.values()]
left.plot(
    list(by_step),
    [each.value for each in scores],
    color=style.BLACK,
    marker=".",
    label="rule chosen at that step",
)
left.fill_between(
    list(by_step),
    [e.low for e in scores],
    [e.high for e in scores],
    color=style.GREY,
    alpha=0.25,
    linewidth=0,
)
left.axhline(base_rate, color=style.BLACK, linestyle="--", linewidth=1, label="commoner type")
plots.fraction_axis(left, "training step", "later seeds told correctly")
drawn = rule.signal if rule else "loss"
plots.curves_by_type(right, curves[curves.held_out], "step", drawn, settings.show_seeds, False)
right.set(xlabel="training step", ylabel=drawn.replace("_without", "\nwithout").replace("_", " "))
if rule:
    right.plot(
        early,
        rule.threshold,
        "_",
        color=style.BLACK,
        markersize=22,
        markeredgewidth=2.5,
        zorder=4,
        label="threshold",
    )
for ax in (left, right):
    ax.set_xscale("symlog", linthresh=20, linscale=0.4)
    ticks = [0, *(10**power for power in range(2, len(str(plan.steps))))]
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.set_xlim(0, plan.steps)
    ax.axvline(early, color=style.GREY, linestyle=":", linewidth=1.2)
plots.legend(figure, columns=3)
chapter.figure("forecast", figure)

# %% [markdown]
# ```{glue:figure} forecast
# ---
# alt: >-
#   Left, the share of held-out seeds whose type is predicted correctly against the training
#   step. Right, the chosen signal through training for each held-out seed, by final type.
# ---
# **Telling the type from the curve.** Left: accuracy on the later seeds, with Wilson's 95%
# interval. Right: the signal that was chosen at the dotted step, for those seeds. Layers in a
# signal's name count from 0, so "attn 1" is attention 2.
# ```

# %% tags=["hide-input"]
right_share = stats.share(tested.right if rule else [])
chapter.score(
    "X01",
    right_share,
    right_share.low > base_rate,
    yes="The final type shows a tenth of the way through training.",
    no="A tenth of the way through, the rule does not clearly beat guessing the commoner type.",
    detail=f"The rule expects two stages if {rule}, where layers count from 0. "
    f"Of the {len(tested)} later seeds, the commoner type is "
    f"{base_rate:.3f}, and rules chosen on shuffled types score {shuffled.mean():.3f} on average.",
)

# %% [markdown]
# ## What restarting saves
#
# We replay the later seeds under two policies, and count the training steps for each two-stage
# model obtained. One trains every seed to the end. The other stops the seeds that the rule
# rejects, and gets nothing from them, even where the rule was wrong. The control stops as many
# seeds at random. Steps stand for compute, because both policies record the same curve.

# %%
spent = early / plan.steps
saved = forecast.saving(tested.guess, tested.two_stage, spent)
perfect = forecast.saving(tested.two_stage, tested.two_stage, spent)

continued = np.float64(tested.guess.mean())
at_random = 1 - (spent + (1 - spent) * continued) / continued if continued else np.nan

# %% tags=["hide-input"]
chapter.table(
    pd.DataFrame(
        {
            "which runs stop early": [
                "those that the rule rejects",
                "as many, at random (expected)",
                "exactly the single-stage ones",
            ],
            "share of steps saved": [saved, at_random, perfect],
        }
    )
)
chapter.score(
    "X02",
    saved,
    saved.low > 0 and saved.value > at_random,
    yes="Abandoning the rejected runs makes each two-stage model clearly cheaper.",
    no="Abandoning the rejected runs does not make a two-stage model clearly cheaper.",
)
same = rule is not None and str(rule) == str(RULE)
chapter.say(
    "option",
    "This is the rule that the training option uses."
    if same
    else f"The training option uses another rule than this run's: {RULE}.",
)

# %% [markdown]
# [`circuitbook train --until-two-stage`](../guide/models.md#until-a-sorter-is-two-stage) applies
# the policy to new seeds.
#
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "X01",
        "Yes. After a tenth of training, one threshold tells the type of "
        f"{right_share.value:.0%} of held-out seeds.",
        "Not reliably after a tenth of training.",
    ),
    (
        "X02",
        f"Restarting on it saves {saved.value:.0%} of the steps for each two-stage model.",
        "Restarting then does not clearly save compute.",
    ),
)

# %% [markdown]
# The rule was chosen and tested on one recipe, and the saving is larger where two-stage models are
# rarer. Where it is allowed, [steering by initial scale](../sorting/steering.ipynb) wastes no runs
# at all.
