# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Your own study
#
# *Lesson 5*, about 45 minutes
#
# **How does a transformer find the largest of three numbers?** This time there is no paper. You
# will define the task, write down a prediction, and only then train some models and let the
# prediction be scored. The result is a template for a question of your own.
#
# - **You need** attention patterns, from [lesson 1](transformer.ipynb), `ForceAttention`, from
#   [lesson 2](sorter.ipynb), and the untrained control, from [lesson 3](probes.ipynb).
# - **You will be able to** turn a hunch into a claim that can fail, test it over several seeds, and
#   recognise a pass that means nothing.

# %% tags=["set-up"]
from itertools import permutations

import numpy as np
import pandas as pd
import torch

from circuitbook import ModelConfig, Transformer
from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.accuracy import accuracy
from circuitbook.claims.judge import judge
from circuitbook.interventions import ForceAttention, RemoveAttention
from circuitbook.notebook import style
from circuitbook.notebook.exercises import Checker
from circuitbook.tasks import Examples

check = Checker(globals(), "study")

# %% [markdown]
# ## A task
#
# The model reads three different values from 0 to 9, and then a separator, the token 10. At the
# separator it must write the largest. So the prompt `[4, 8, 1, 10]` has the answer 8.
#
# ### Exercise 1: largest_of_three
#
# `permutations(range(10), 3)` yields every ordered triple of different values. Build a list of all
# the prompts and a list of their answers, one number each, and return `Examples.from_parts(prompts,
# answers)`. That holds the prompts as a tensor, `inputs`, and the answers as a column, `targets`.


# %% tags=["exercise"]
def largest_of_three():
    """-> Examples"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def largest_of_three():
    triples = list(permutations(range(10), 3))
    prompts = [[*triple, 10] for triple in triples]
    return Examples.from_parts(prompts, [max(triple) for triple in triples])


# %%
check("largest_of_three")

# %% [markdown]
# There are so few prompts that a model could just memorise them. So we *hold out* a fifth: no model
# trains on those, and every measurement uses them. Our models will have no vectors for positions,
# so to them `[4, 8, 1]` and `[1, 4, 8]` are the same question. We therefore hold out whole *sets*
# of three, each in all its six orders.

# %%
examples = largest_of_three()
sets, which = examples.inputs.sort(1).values.unique(dim=0, return_inverse=True)
is_held_out = np.random.default_rng(0).permutation(len(sets))[which.numpy()] < len(sets) // 5
held_out, training = examples[np.flatnonzero(is_held_out)], examples[np.flatnonzero(~is_held_out)]
print(len(training), "prompts to train on, and", len(held_out), "held out")

# %% [markdown]
# ## A prediction, made first
#
# We will train models with one layer and one head. Here is a hunch: **the separator attends to the
# largest value, and copies whatever it attends to.** It could be wrong. The model might attend to
# all three values evenly, and leave its MLP to pick the largest from the blend.
#
# The hunch has two halves, and each needs a number:
#
# | Name | What is measured | If the hunch is exact | By chance |
# |---|---|---|---|
# | `looks` | the separator's attention weight on the largest value | 1 | 1/4 |
# | `follows` | how often it writes the second largest, if forced to attend there | 1 | about 1/10 |
#
# Chance is 1/4 for `looks` because there are four tokens, counting the separator. The first measure
# only watches, as a probe does. The second intervenes.
#
# Decide **now** what would count as a pass. Once you have seen a result, it is very easy to find a
# threshold that it meets, and a test that could not have failed shows nothing.
#
# Each seed gives another model, so we will take the mean over eight seeds, with its *95% interval*:
# the range in which the mean over many more seeds would probably lie. A criterion such as
# `"> 0.3"` asks only about the mean. `"clearly > 0.3"` asks it of the whole interval.
#
# ### Exercise 2: prediction
#
# Return a claim in the form below, but with the two measures `looks` and `follows`. Give each a
# criterion with `clearly`, which chance would miss and the hunch would meet. The thresholds are
# yours to choose, and the check does not know how the study comes out.
#
# ```python
# nb.Claim(
#     id="R01",
#     statement="The model is usually right.",
#     source="my own study",
#     values={"right": ["share of answers that are right", "clearly > 0.9"]},
# )
# ```


# %% tags=["exercise"]
def prediction():
    """-> an nb.Claim"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def prediction():
    return nb.Claim(
        id="R01",
        statement="The separator attends to the largest value, and copies what it attends to.",
        source="my own study",
        values={
            "looks": ["attention on the largest value", "clearly > 0.5"],
            "follows": ["answers that follow forced attention", "clearly > 0.5"],
        },
    )


# %%
check("prediction")

# %% [markdown]
# ## The measurements
#
# Write these before training too. Their checks use models whose right results are known.
#
# ### Exercise 3: looks
#
# `examples.inputs` has the shape `(example, 4)`: three values, and the separator at position 3.
# `model.run(examples.inputs, record="pattern")["pattern", 0]` has the shape `(example, head, query,
# key)`, and there is one head. Return the weight that the separator gives to the largest **value**,
# as a mean over examples. Take care: the separator's own token is larger than any value.
#
# <details><summary>Hint</summary><code>examples.inputs[:, :3].argmax(1)</code> gives a position for
# each example, and <code>weights[torch.arange(len(weights)), positions]</code> takes one entry from
# each row.</details>


# %% tags=["exercise"]
def looks(model, examples):
    """-> a number from 0 to 1"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def looks(model, examples):
    weights = model.run(examples.inputs, record="pattern")["pattern", 0][:, 0, 3]
    largest = examples.inputs[:, :3].argmax(1)
    return weights[torch.arange(len(weights)), largest].mean().item()


# %%
check("looks")

# %% [markdown]
# ### Exercise 4: follows
#
# `values, positions = examples.inputs[:, :3].sort(1)` sorts each row upwards, and says where each
# value came from. So column 1 of both is about the second largest. `ForceAttention(0, [3], keys)`
# makes the separator attend to `keys`, a column of positions with the shape `(example, 1)`. The
# index `[:, 1:2]` keeps a column's shape, where `[:, 1]` would not. And `model(examples.inputs,
# [intervention])[:, 3].argmax(1)` is what the model then writes. Return the share of examples in
# which that is the second largest value.


# %% tags=["exercise"]
def follows(model, examples):
    """-> a number from 0 to 1"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def follows(model, examples):
    values, positions = examples.inputs[:, :3].sort(1)
    written = model(examples.inputs, [ForceAttention(0, [3], positions[:, 1:2])])[:, 3].argmax(1)
    return (written == values[:, 1]).double().mean().item()


# %%
check("follows")

# %% [markdown]
# `measure` takes both on every model, and `stats.mean` gives a mean with its interval. `new_model`
# makes a model whose random weights are decided by its seed. `init_scale` is their typical size,
# and `tied=False` gives the readout a table of its own.


# %%
def measure(models):
    return {
        "looks": stats.mean([looks(model, held_out) for model in models]),
        "follows": stats.mean([follows(model, held_out) for model in models]),
    }


def new_model(seed):
    shape = ModelConfig(n_layers=1, n_heads=1, d_model=16, tied=False, init_scale=0.1)
    return Transformer(shape, n_tokens=11, seed=seed).double()


# %% [markdown]
# ## A null control
#
# The table's last column was only a guess at chance. A *null control* measures it: the same test,
# on models that cannot have the mechanism. If they pass too, your pass is *weak*, and is no
# evidence for the claim.
#
# ### Exercise 5: null_control
#
# Our null is the same seeds before training. `new_model` and `measure` are functions such as those
# above. Return what `measure` gives for a list with one new model for each of the `seeds`.


# %% tags=["exercise"]
def null_control(seeds, new_model, measure):
    """-> what `measure` returns"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def null_control(seeds, new_model, measure):
    return measure([new_model(seed) for seed in seeds])


# %%
check("null_control")

# %% [markdown]
# ## Train, and score
#
# Now nothing is left to choose. Each step of training draws a batch of examples, and measures the
# *loss*: how little probability the model gives to the right answers. The gradient says which way
# each weight should move to lower it, and the optimiser moves them a little. We settled the number
# of steps on other seeds, looking only at accuracy. This cell takes a few seconds.


# %%
def train(seed):
    model, rng = new_model(seed), np.random.default_rng(seed)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(100):
        batch = training[rng.integers(len(training), size=64)]
        loss = torch.nn.functional.cross_entropy(model(batch.inputs)[:, 3], batch.targets[:, 0])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return model


SEEDS = range(8)
models = [train(seed) for seed in SEEDS]
right = [accuracy(model, held_out).sample_accuracy.item() for model in models]
nb.say(f"The worst of the models answers {min(right):.0%} of the held-out prompts.")

# %% [markdown]
# Check that first, since a model that has not learned the task has no mechanism to find. Then
# `judge` compares the measurements with your criteria. It is the function that decides every
# verdict in this book.

# %%
claim, found, null = prediction(), measure(models), null_control(SEEDS, new_model, measure)
result = judge(claim, found, models, nulls={"untrained": null})


# %% tags=["hide-input"]
def report(name, result, found, null):
    figure, axes = style.panels(1, len(found), height=1.9, squeeze=False)
    rows = []
    for ax, measured in zip(axes[0], found, strict=True):
        for y, who, own, colour in (
            (1, "trained", found, style.BLUE),
            (0, "null", null, style.GREY),
        ):
            estimate = own[measured]
            ax.plot([estimate.low, estimate.high], [y, y], color=colour)
            ax.plot(estimate.value, y, "o", color=colour, markersize=6)
            ax.text(min(max(estimate.value, 0.18), 0.82), y + 0.25, f"{estimate:.2f}", ha="center")
            rows.append((measured, who, estimate.value, estimate.low, estimate.high))
        ax.set_yticks([0, 1], ["untrained", "trained"])
        ax.set(xlim=(-0.03, 1.03), ylim=(-0.5, 1.8))
        ax.set_title(f"{measured}: needs {result.claim.needs(measured)}")
    nb.figure(
        name,
        figure,
        pd.DataFrame(rows, columns=["measure", "models", "mean", "low", "high"]),
        f"**{result.claim.statement}** Means over seeds, with their 95% intervals.",
        alt="Each measure's mean and interval, for the trained models and for the untrained ones.",
    )
    control = "passes too, so this pass is **weak**" if result.weak else "does not pass"
    remark = f" The null control {control}." if result else ""
    means = (f"`{m}` is {found[m].value:.2f}, and {null[m].value:.2f} untrained." for m in found)
    nb.say(" ".join([f"The claim is **{result.word()}**.{remark}", *means]))


report("prediction", result, found, null)

# %% [markdown]
# If your claim missed, that is a result, and you should report it. Do not move the threshold. You
# may add a better measure beside the first, if you say that you chose it afterwards, and it is best
# tested on new seeds.
#
# ## A pass that means nothing
#
# Here is a claim that sounds just as good: the model needs its attention, since it fails without
# it. We score it in the same way.

# %%
careless = nb.Claim(
    id="R02",
    statement="Without its attention, the model is usually wrong.",
    source="my own study",
    values={"left": ["accuracy without attention", "clearly < 0.5"]},
)


def damage(models):
    tables = [accuracy(model, held_out, [RemoveAttention(0)]) for model in models]
    return {"left": stats.mean([table.sample_accuracy.item() for table in tables])}


left, left_untrained = damage(models), null_control(SEEDS, new_model, damage)
weak = judge(careless, left, models, nulls={"untrained": left_untrained})
report("careless", weak, left, left_untrained)

# %% [markdown]
# An untrained model is usually wrong too, with its attention or without. The statement is true, but
# a model with no mechanism meets it, so it cannot be evidence for one. A better claim would ask how
# much accuracy the ablation *takes away*.
#
# ## What you now know
#
# 1. Define a task, and hold some of it out.
# 2. State the claim, its measures and its thresholds before you look.
# 3. Intervene as well as watch.
# 4. Use several seeds. In lesson 2, two seeds learned different algorithms.
# 5. Run the same test where the mechanism is absent.
# 6. Report the verdict, whichever it is, and claim no more. Ours is about these tiny models and
#    this training, and not about transformers at large.
#
# ## Now ask your own question
#
# Change one thing, write a new prediction, and only then run it.
#
# 1. Ask for the **middle** value. Can one head look straight at it?
#    <details><summary>Something to think about</summary>The separator's query is always the same,
#    so each value has one fixed score. Can fixed scores favour the middle of every triple? You may
#    need more steps, and the checks above will no longer apply.</details>
# 2. Give the model two layers. Does every seed use both?
#    <details><summary>Something to think about</summary>This is the sorting paper's question. Use
#    <code>RemoveAttention(1)</code>, and look at each seed: a mean would hide two types.</details>
# 3. Mend the careless claim, so that untrained models miss it.
#    <details><summary>Something to think about</summary>Measure the accuracy with attention, less
#    the accuracy without. An untrained model has almost nothing to lose.</details>
#
# For a larger study, the package can do the splitting, train seeds side by side, and keep them: see
# the book's [Adding a task](../guide/own_task.ipynb). [Writing a chapter](../guide/writing.md)
# turns a study into a page, with a card for each claim. In the book's [scorecard](../scorecard.md),
# both papers are judged as your claim was.
