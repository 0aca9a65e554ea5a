# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Adding a task
#
# **Does a small transformer learn addition modulo 31, or only memorise it?** There are only 961
# such sums, so a model that is scored on its training data can look perfect and know nothing. We
# train on four fifths of the sums, and test on some that were *held out*. For contrast, we also
# train on just one fifth.
#
# This tutorial shows how to bring a task of your own: define it, train on it in seconds, and open
# the models up. Nothing in the package changes, and the same code works in a script or a module.

# %% tags=["parameters"]
scale = "laptop"  # "smoke" trains for a few steps only
device = "auto"
seeds = None  # such as "0-7"; None is 0 to 3
# Recipe settings. None keeps those of the recipe below.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
from tempfile import TemporaryDirectory

from circuitbook import notebook as nb
from circuitbook.notebook import model_plots, style

settings = nb.start(globals(), "guide/own_task")
scratch = TemporaryDirectory()
folder, where, chosen_seeds = scratch.name, settings.device, settings.seeds or "0-3"
my_changes = ({"stop_at": 40} if settings.scale == "smoke" else {}) | nb.recipe_changes()

# %% [markdown]
# ## Define it
#
# A `FiniteTask` needs a `key`, the size of its vocabulary, and its whole `domain`. Its fields
# become recipe settings, and are stored with each model. Each seed then holds out a fifth of the
# domain: half to validate, and half to test.

# %%
from itertools import product

import numpy as np
import pandas as pd

import circuitbook
from circuitbook.analysis import circuits, sweeps
from circuitbook.analysis.ablations import mean_ablation
from circuitbook.analysis.metrics import logit_lens, metrics
from circuitbook.analysis.seeds import Population
from circuitbook.interventions import mlp
from circuitbook.tasks import Examples, FiniteTask


class Addition(FiniteTask):
    """`20 15 =` has the answer 4."""

    key = "addition"
    vocab: int = 31
    length: int = 2

    @property
    def n_tokens(self):
        return self.vocab + 1  # the numbers, and =

    def domain(self):
        terms = np.array(list(product(range(self.vocab), repeat=self.length)))
        prompts = np.column_stack([terms, np.full(len(terms), self.vocab)])
        return Examples.from_parts(prompts, answers=terms.sum(1) % self.vocab)


# %% [markdown]
# ## Train it
#
# A recipe's defaults are the sorting paper's, which are large and have no position embeddings, so
# set what you need. A model passes the test if it answers at least 95% of its test sums.
#
# Four names below come from this page's parameters. In a script, set `my_changes = {}`,
# `chosen_seeds = "0-3"`, `where = "auto"` and `folder = "models"`.

# %%
shape = {
    "n_layers": 1,
    "d_model": 32,
    "n_heads": 4,
    "n_positions": 8,
    "tied": False,
    "init_scale": 0.1,
}
training = {"steps": 1500, "batch_size": 128, "learning_rate": 0.01, "weight_decay": 1}
recipe = circuitbook.Recipe(task=Addition()).change(**shape | training | my_changes)


def train(recipe):
    return Population(
        circuitbook.train(recipe, chosen_seeds, device=where, store=folder, progress=False)
    )


population, starved = train(recipe), train(recipe.change(held_out=0.8))
for name, own in (("four fifths", population), ("a fifth", starved)):
    print(
        f"trained on {name} of the sums: {'some' if len(own.learned) else 'no'} seeds pass the test"
    )

# %% tags=["hide-input"]
for name, own in (("most", population), ("few", starved)):
    figure, tested = model_plots.learning_curves(own.models), own.table.own_accuracy
    figure.axes[1].set(
        title=f"on the test sums: {tested.min():.0%} to {tested.max():.0%}", ylim=(0, 1.04)
    )
    nb.figure(
        f"curves-{name}",
        figure,
        own.measure(lambda model: pd.DataFrame(model.card.curve)),
        f"**Trained on {name} of the sums.** The loss (left) and the share of sums answered "
        "correctly (right), on training sums and on held-out validation sums, with a line for "
        "each seed. A model that only memorised would improve on the training sums alone.",
        alt="Loss and accuracy through training, on training sums and on held-out sums.",
        main=name == "most",
    )

# %% [markdown]
# With the defaults, the held-out lines follow the training lines in the first figure, and part from
# them in the second. The training lines alone would not tell the two apart.
#
# ## Open it up
#
# `model.held_out()` gives a model's own test sums. A *patching sweep* copies one site at a time
# from a *donor*, here another test sum, and measures how far the *logits*, the model's scores for
# each answer, move towards the donor's answer. The *logit lens* reads out an answer early, before
# the last layer is done. We also replace the first MLP's output by its mean, to see whether the
# model needs it.


# %%
def with_donors(model, sweep):
    examples = model.held_out()
    return sweep(model, examples, donors=examples[np.roll(range(len(examples)), 1)])


by_position = population.measure(with_donors, sweeps.patch_positions)
by_head = population.measure(with_donors, sweeps.patch_heads)
lens = population.measure(lambda model: logit_lens(model, model.held_out()))

model = population.models[0]
examples, streams = model.held_out(), [*(f"term {i + 1}" for i in range(model.task.length)), "="]
without_mlp = metrics(model, examples, mean_ablation(model, examples, mlp(0)))
pattern = model.run(examples.inputs[:1], record="pattern")["pattern", 0][0]

# %% tags=["hide-input"]
figure, axes = style.panels(1, 2, height=2.5)
model_plots.heatmap(axes[0], by_position, "position", names=streams)
model_plots.heatmap(axes[1], by_head[by_head.seed == model.seed], "head")
nb.figure(
    "sweeps",
    figure,
    {"positions": by_position, "heads": by_head, "lens": lens},
    "**Which sites carry the answer.** Each cell patches one site, and is brighter the more the "
    "donor's answer gains on the right one, in logits. Left: the residual stream, averaged over "
    "seeds. Right: each head of the first model. Each panel has its own colour scale.",
    alt="Two heat maps of the logit difference, by layer and position, and by layer and head.",
)
nb.figure(
    "attention",
    model_plots.attention(pattern, [*model.task.token_names(examples.inputs[0, :-1]), "="]),
    pd.DataFrame(pattern.flatten(0, 1).cpu()),
    "**The first model's attention** on one test sum. Each row shows where one position looks.",
    alt="A heat map of attention weights for each head, labelled with the tokens.",
)
early = lens[lens.layer == -1].token_accuracy.mean() > 0.5
nb.say(
    f"The answer {'can' if early else 'cannot'} be read from the embeddings, and most answers "
    f"{'survive' if without_mlp.sample_accuracy.item() > 0.5 else 'are lost'} when the first MLP "
    "is replaced by its mean."
)

# %% [markdown]
# In the sweep over positions, the terms matter at the input, and only `=` matters after the last
# layer. Attention must carry them across. The circuit search shows how: it blocks one *edge*, one
# position's attention to another, at a time, and keeps those that matter. It warns if what it keeps
# does not explain the model.

# %%
circuit = circuits.find(model, model.task.validation(model.card.split), streams)
reads = [source for source, target in circuits.relations(circuit) if target == "="]
print("= reads from:", *reads)

# %% [markdown]
# A sum depends on every term, so a model that has learned should list them all here.
#
# ## Load the models later
#
# Training the same recipe again only reads the store. A model can also go in a file of its own. In
# a new process, import or define the task's class before opening one.

# %%
circuitbook.write_model(model, f"{folder}/addition.safetensors")
again = circuitbook.read_model(f"{folder}/addition.safetensors").to(model.device)
print(repr(again.task), "same logits:", again(examples.inputs).equal(model(examples.inputs)))

# %% [markdown]
# Leave `store` out to use [your usual store](../../book/guide/models.md#the-store). A task of your
# own is filed under a digest of its examples and its split, as well as its recipe, so a change to
# either trains new models.
#
# A task with too many examples to list subclasses [`Task`](../../book/guide/api.md#tasks), and
# defines `sample(n, rng)` in place of `domain`. It must draw only from `rng`. Answers may have
# several tokens, and a target of `IGNORE` is not scored.
#
# ## Answer

# %% tags=["hide-input", "scoring"]
scratch.cleanup()
memorised = min(m.card.curve["training_sample_accuracy"][-1] for m in starved.models) > 0.9
nb.answer(
    2 * len(population.learned) > len(population),
    "Yes, it learns: most seeds answer at least 95% of sums that they never saw.",
    "No. Most seeds fail on sums that they never saw.",
    "Given only a fifth of the sums, the models memorise those, and fail on the others."
    * (memorised and not len(starved.learned)),
)

# %% [markdown]
# ## Things to try
#
# 1. Multiply in place of adding, with `terms.prod(1)`, and give the task another `key`. Does the
#    same recipe learn it?
#    <details><summary>What to expect</summary>Yes, about as quickly. Leaving 0 aside,
#    multiplication modulo a prime is an addition in disguise: it adds the numbers'
#    logarithms.</details>
# 2. Set `"weight_decay": 0` in `training`. Do the models still generalise?
#    <details><summary>What to expect</summary>With four fifths of the sums, yes. Given that much
#    data, this model needs no weight decay to find the rule.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run guide/own_task -p vocab 13 -p length 3
# ```

# %% [markdown]
# ## How sure is this?
#
# This is a tutorial, and scores no claim. We settled the recipe on other seeds than these. A
# held-out sum may still have been seen with its terms swapped, which makes the test easier.
#
# Training drifts between processors, so the numbers here are in the figures, and the text states
# only conclusions. Those are what nbval compares.
