# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Can the type be told early?
#
# *Our own study. Transformers Learn Two Competing Sorting Algorithms leaves this question open.*
#
# **Can we tell, a tenth of the way through training, which algorithm a sorter will end with?** The
# paper finds [two types of sorter](../sorting/two_algorithms.ipynb), and the random seed decides
# between them. A *two-stage* one needs its second attention layer, *attention 2*. A *single-stage*
# one does not and, with one attention head, does far worse on long lists. The paper studies only
# finished models. If the type shows early, we can abandon the runs that we do not want.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
group = "sorting/main"
models = None  # a file, folder or glob of your own, in place of the group
n_sequences = 1000  # the lists that decide a model's type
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
from circuitbook.analysis.ablations import mean_ablation
from circuitbook.analysis.accuracy import accuracy
from circuitbook.analysis.weights import qk_table
from circuitbook.interventions import RemoveAttention, attn
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting import forecast
from circuitbook.papers.sorting.screening import RULE, judged_step
from circuitbook.papers.sorting.solution_types import (
    SINGLE_STAGE,
    TWO_STAGE,
    TYPES,
    TypedPopulation,
)

settings = nb.start(globals(), "beyond/early_type", audit_last=True)
plan = nb.recipe("sorting", min_layers=2).training
early = judged_step(plan)
if settings.models and not all(model.card.curve for model in nb.models()):
    raise ValueError("This chapter needs learning curves, which imported models do not have")

# %% [markdown]
# ## Two runs by hand
#
# The models of `sorting/growing` have the recipe of `sorting/main`, and keep their weights at some
# early steps. `model.at(step)` is the model as it was then. We take one seed that ends as each
# type, and ask at each step how many of its next values are right, with attention 2 and without.

# %%
growing = TypedPopulation(nb.shipped("sorting/growing"), settings.n_sequences)
lists = growing.task.fresh(min(500, settings.n_sequences))
pair = {kind: growing.example(kind) for kind in sorted(set(growing.table.type), reverse=True)}


def steps_right(model, edits=()):
    return accuracy(model, lists, edits).token_accuracy.item()


for kind, model in pair.items():
    print(f"seed {model.seed}, which ends {kind}")
    for step in model.kept_steps:
        then = model.at(step)
        whole, without = steps_right(then), steps_right(then, [RemoveAttention(1)])
        print(f"  step {step:4}: {whole:4.0%} right, or {without:4.0%} without attention 2")

# %% [markdown]
# The difference between the two columns is how much the model leans on attention 2. In the shipped
# runs, a difference opens early in both. It lasts in the first run, and soon closes again in the
# second, long before either has finished learning.
#
# ## Does every model first use attention 2?
#
# Now the same for every seed. Removing a layer also removes any constant that it adds, which a
# young model may need although the layer tells it nothing about the list. So we also replace
# attention 2's output by its mean over lists, which takes away only what it says about this one.
#
# Beside that, we follow attention 1. With no position embeddings, its score depends on two tokens
# alone: the current value z, and the value that it might attend to. `qk_table` gives every such
# score from the weights, with a row for each z. A row that peaks at z + 1 is one that [would still
# work on long lists](transplant.ipynb).


# %%
def scores(model):
    values = range(model.task.vocab)
    return qk_table(model, layer=0, head=0, queries=values[:-1], keys=values)


def progress(model):
    whole, best_keys = steps_right(model), scores(model).idxmax(axis=1)
    row = {
        "token_accuracy": whole,
        "removed": whole - steps_right(model, [RemoveAttention(1)]),
        "averaged": whole - steps_right(model, mean_ablation(model, lists, attn(1))),
        "peaks": (best_keys == best_keys.index + 1).mean(),
    }
    return pd.DataFrame([row])


history = growing.learned.measure_snapshots(progress)

# %% tags=["hide-input"]
kept = growing.models[0].kept_steps
titles = {
    "token_accuracy": "steps right",
    "peaks": "rows of attention 1 that peak at z + 1",
    "removed": "lost when attention 2 is removed",
    "averaged": "lost when it is replaced by its mean",
}
figure, axes = style.panels(2, 2, height=1.85, sharex=True)
for ax, (column, title) in zip(axes.flat, titles.items(), strict=True):
    plots.curves_by_type(ax, history, "snapshot", column, settings.show_seeds)
    plots.log_axis(ax, kept)
    ax.set_title(title)
axes[1, 1].sharey(axes[1, 0])
for ax in axes[1]:
    ax.set_xlabel("training step")
plots.legend(figure)
nb.figure(
    "parting",
    figure,
    history,
    "**The two types through training.** Colours are the types that the runs end with. Thin "
    "lines are seeds, and thick lines are means. Top left: the share of next values that a model "
    "gets right. Below: how much of that it loses when attention 2 is removed, or made the same "
    "for every list. Top right: the share of current values z for which the first attention layer "
    "scores z + 1 highest.",
    alt="Accuracy, attention 1's peaks and reliance on attention 2 through training, by type.",
    main=True,
)

drawn_steps, tables = [*kept[2:-1:2], kept[-1]], {}
figure, axes = style.panels(
    len(pair), len(drawn_steps), 2.0, sharex=True, sharey=True, squeeze=False
)
for row, (kind, model) in zip(axes, pair.items(), strict=True):
    for ax, step in zip(row, drawn_steps, strict=True):
        table = scores(model.at(step))
        tables[f"{kind}, step {step}"] = below = table.sub(table.max(axis=1), axis=0).round(1)
        image = ax.imshow(below, origin="lower", aspect="auto", vmin=-10, vmax=0)
        ax.set_title(f"step {step:,}")
    row[0].set_ylabel(f"{kind}\ncurrent value z")
figure.supxlabel("value attended to", fontsize="medium")
figure.colorbar(image, ax=axes, label="score, less the row's best")
nb.figure(
    "tables",
    figure,
    tables,
    "**Attention 1's scores as they form,** in the two runs above. Bright cells get the weight, if "
    "their value is in the list. A row's successor lies just to the right of the diagonal.",
    alt="Heat maps of attention 1's score for each pair of values, at four steps, for each type.",
)


# %% tags=["hide-input"]
def by_type(column):
    """For each type, a row for each seed and a column for each step."""
    table = history.pivot_table(column, ["type", "seed"], "snapshot").reindex(columns=kept)
    return [table[table.index.get_level_values("type") == kind] for kind in TYPES]


def parted_at(column):
    """The step from which every two-stage seed stays above every single-stage one."""
    two, single = by_type(column)
    apart = (two.min() > single.max())[::-1].cummin()
    return f"from step {apart[apart].index.min():,}" if apart.any() else "at no kept step"


NOTICEABLE = 0.03
two, single = by_type("removed")
recruits = [(own.iloc[:, :-1].max(axis=1) >= NOTICEABLE).sum() for own in (two, single)]
drops = ((single.max(axis=1) >= NOTICEABLE) & (single.iloc[:, -1] < NOTICEABLE)).sum()
informed = (by_type("averaged")[1].max(axis=1) >= NOTICEABLE).sum()
first_uses = bool(sum(recruits) == len(two) + len(single) and drops == len(single) > 0)
nb.say(
    f"**{'Yes, and the single-stage ones then drop it' if first_uses else 'Not every one'}.** At "
    f"some early step, removing attention 2 costs at least {NOTICEABLE:.0%} of the next values in "
    f"{recruits[0]} of {len(two)} runs that end {TWO_STAGE}, and in {recruits[1]} of {len(single)} "
    f"that end {SINGLE_STAGE}. Of the latter, {drops} lose less than that by the end.\n\n"
    f"Training takes {kept[-1]:,} steps. The types are apart {parted_at('removed')} in what they "
    f"lose without attention 2, and {parted_at('peaks')} in attention 1's peaks."
)

# %% [markdown]
# ## What a learning curve shows
#
# Old weights take room, so for a test on many seeds we turn to something cheaper, and to the models
# of `group`. Every model's file holds a learning curve: its loss and accuracy on 256 lists, its
# accuracy without each attention layer, and the weight norm of each attention and MLP. *Token
# accuracy* counts the next values that are right, and *sample accuracy* the lists with no mistake.
# Here are these *signals* at a tenth of training, for one model of each type.


# %%
def in_words(signal):
    """The curve counts layers from 0, and the book's prose from 1."""
    *words, last = signal.replace("attn", "attention").split("_")
    return " ".join(str(int(word) + 1) if word.isdigit() else word for word in [*words, last])


population = nb.population()
shown = [nb.shown(population, kind) for kind in TYPES]
at_a_tenth = {
    f"seed {model.seed}": pd.DataFrame(model.card.curve).set_index("step").reindex([early]).iloc[0]
    for model in shown
}
nb.table(pd.DataFrame(at_a_tenth).rename(in_words).rename_axis(f"at step {early}"), digits=2)

# %% [markdown]
# Look for a row in which the two columns differ widely. With the defaults, loss and plain accuracy
# are much alike, and accuracy without attention 2 is not.
#
# ## Choose on some seeds, test on the others
#
# With so many signals, one might separate a few seeds by luck. So at each recorded step, we pick
# the one signal and threshold that best predict the final type of the *earlier half* of the seeds.
# We then score that rule on the *later half*, which is held out.

# %%
learned = population.learned
curves = learned.measure(forecast.learning_curve)
signals = curves.columns.difference([*learned.table, "model", "step"])
curves["two_stage"] = curves.type == TWO_STAGE
curves["held_out"] = curves.seed > learned.table.seed.median()


def predict(at_step, rng=None):
    """The rule chosen on the earlier seeds, and its guesses for the later ones."""
    choosing, testing = at_step[~at_step.held_out], at_step[at_step.held_out]
    labels = rng.permutation(choosing.two_stage) if rng else choosing.two_stage
    rule = forecast.fit_rule(choosing[signals], labels)
    guesses = rule.passes(testing) if rule else np.mean([*labels, 0.5]) >= 0.5
    return rule, testing.assign(guess=guesses, right=guesses == testing.two_stage)


by_step = {step: stats.share(predict(own)[1].right) for step, own in curves.groupby("step")}
judged = curves[curves.step == early]
rule, tested = predict(judged)
commoner = max(tested.two_stage.mean(), 1 - tested.two_stage.mean())
nb.source(forecast.fit_rule)

# %% tags=["hide-input"]
figure, (left, right) = style.panels(1, 2, height=3.1)
told = pd.DataFrame(
    map(vars, by_step.values()), pd.Index(by_step, name="step"), ["value", "low", "high"]
)
left.plot(told.value, color=style.BLACK, marker=".", label="rule chosen at that step")
left.fill_between(
    list(by_step), list(told.low), list(told.high), color=style.GREY, alpha=0.25, lw=0
)
left.axhline(commoner, color=style.BLACK, linestyle="--", linewidth=1, label="commoner type")
plots.fraction_axis(left, "training step", "held-out seeds told correctly")
drawn = rule.signal if rule else "loss"
plots.curves_by_type(right, curves[curves.held_out], "step", drawn, settings.show_seeds, False)
right.set(xlabel="training step", ylabel=in_words(drawn).replace(" without", "\nwithout"))
if rule:
    right.plot(
        early, rule.threshold, "_", color=style.BLACK, ms=22, mew=2.5, zorder=4, label="threshold"
    )
for ax in (left, right):
    ax.set_xscale("symlog", linthresh=20, linscale=0.4)
    ticks = [0, *(10**power for power in range(2, len(str(plan.steps))))]
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.set_xlim(0, plan.steps)
    ax.axvline(early, color=style.GREY, linestyle=":", linewidth=1.2)
plots.legend(figure, columns=3)
nb.figure(
    "forecast",
    figure,
    {"rules": told.reset_index(), "signals": curves[curves.held_out]},
    "**Telling the type from the curve.** Left: the share of held-out seeds that each step's "
    "rule gets right, with Wilson's 95% interval. The dashed line is for always guessing the "
    "commoner type. Right: for those seeds, the signal that was chosen at the dotted step, "
    f"{early:,}.",
    alt="The share of held-out seeds told correctly at each step, and the chosen signal by type.",
)
if rule:
    nb.say(
        f"At step {early:,}, the rule expects two stages if {in_words(rule.signal)} is "
        f"{'at most' if rule.below else 'above'} {rule.threshold:.3g}."
    )
if str(rule) == str(RULE):
    nb.say("`circuitbook train --until-two-stage` uses this rule.")

# %% [markdown]
# ## What restarting saves
#
# We replay the later seeds under two policies, and count the training steps for each two-stage
# model obtained. One trains every seed to the end. The other stops the seeds that the rule rejects,
# and gets nothing from them, even where the rule was wrong.

# %%
spent = early / plan.steps
saved = forecast.saving(tested.guess, tested.two_stage, spent)
nb.say(
    f"The rule stops {len(tested) - tested.guess.sum()} of {len(tested)} runs, which saves "
    f"{saved.value:.0%} of the steps for each two-stage model."
    if (tested.guess & tested.two_stage).any()
    else "No run that the rule lets go on is two-stage, so there is no saving to measure."
)
nb.source(forecast.saving)

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
rng = np.random.default_rng(0)
shuffled = pd.Series([predict(judged, rng)[1].right.mean() for _ in range(100)])
later = learned.having(tested)
right_share = stats.share(tested.right if rule else [])
nb.score(
    "X01", later, accuracy=right_share, lead=right_share.minus(commoner), shuffled=shuffled.mean()
)

continued = np.float64(tested.guess.mean())
at_random = 1 - (spent + (1 - spent) * continued) / continued if continued else np.nan
nb.score("X02", later, saved=saved, lead=saved.value - at_random)

signal = in_words(drawn).replace("sample accuracy", "share of lists sorted")
nb.answer(
    nb.holds("X01"),
    "Yes. A single measurement, a tenth of the way through training, tells the type.",
    "No, not clearly better than guessing the commoner type.",
    f"We measure the model's {signal}." if rule else "",
    f"We choose a threshold on half of the seeds. Of the {len(tested)} in the other half, it gets "
    f"{tested.right.sum()} right.",
    f"Abandoning the runs that it rejects saves {saved.value:.0%} of the training for each "
    "two-stage model.",
)

# %% [markdown]
# [`circuitbook train --until-two-stage`](../../book/guide/models.md#until-a-sorter-is-two-stage)
# applies the policy to new seeds. The rule was chosen and tested on one recipe, and the saving is
# larger where two-stage models are rarer. Where it is allowed, [steering by initial
# scale](../sorting/steering.ipynb) wastes no runs at all.

# %% [markdown]
# ## Things to try
#
# 1. In `progress`, remove attention 1 instead, with `RemoveAttention(0)`. From which step does a
#    model depend on it?
#    <details><summary>What to expect</summary>From when it first learns anything, in both types. At
#    the end, a single-stage model gets almost nothing right without it, while a two-stage model
#    still gets some steps.</details>
# 2. Keep only the weight norms, which need no extra forward pass, with
#    `signals = signals[signals.str.endswith("norm")]`. Do they tell as early?
#    <details><summary>What to expect</summary>Nearly. At a tenth of training, a small norm in
#    attention 1 tells the two-stage seeds just as well.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run beyond/early_type -p seeds 0-23
# ```

# %% [markdown]
# ## How sure is this?
#
# The runs with kept weights are an exploration. They get no verdict, and we chose what counts as a
# noticeable loss after seeing the curves.
#
# For the rule, we fixed the step of the verdict beforehand. Its control is the same procedure after
# shuffling the types of the earlier half. The control for the saving stops as many seeds at random.
# Steps stand for compute, because both policies record the same curve.

# %% tags=["hide-input"]
nb.say(
    f"Replacing attention 2 by its mean also costs at least {NOTICEABLE:.0%} of the next values, "
    f"at some step, in {informed} of the {len(single)} runs that end {SINGLE_STAGE}."
)
nb.audit()
