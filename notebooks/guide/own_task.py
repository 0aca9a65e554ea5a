# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Adding a task
#
# **Can these tools open up a model of your own?** This tutorial defines a task that neither paper
# has, trains it in seconds, and puts every general analysis to it. Nothing in the package changes,
# and the same code works in a script or a module.
#
# Training drifts between processors, so the numbers here are in the figures, and the text states
# only conclusions. Those are what nbval compares.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
from tempfile import TemporaryDirectory

from circuitbook import notebook as nb
from circuitbook.notebook import plots, style

settings = nb.start(globals(), "guide/own_task")
scratch = TemporaryDirectory()
folder, where, chosen_seeds = scratch.name, settings.device, settings.seeds or "0-3"
my_changes = ({"steps": 40} if settings.scale == "smoke" else {}) | nb.recipe_changes()

# %% [markdown]
# ## Define it
#
# In *lookup*, a prompt holds some values, then a pointer to one of them, then `=`. The answer is
# the value pointed at. A task needs a `key`, the size of its vocabulary, and a way to draw
# examples. Its fields become recipe settings, and are stored with each model.

# %%
import numpy as np
import pandas as pd
from pydantic import Field

import circuitbook
from circuitbook.analysis import circuits, patching, probes
from circuitbook.analysis.seeds import Population
from circuitbook.tasks import Examples, Task


class Lookup(Task):
    """`5 2 7 @1 =` has the answer 2."""

    key = "lookup"
    vocab: int = Field(default=8, ge=2)
    length: int = Field(default=3, ge=2)

    @property
    def n_tokens(self):
        return self.vocab + self.length + 1  # the values, the pointers, and =

    @property
    def streams(self):
        return [*(f"value {i}" for i in range(self.length)), "pointer", "="]

    def sample(self, n, rng):
        values = rng.integers(self.vocab, size=(n, self.length))
        pointer = rng.integers(self.length, size=n)
        equals = np.full(n, self.n_tokens - 1)
        prompts = np.column_stack([values, self.vocab + pointer, equals])
        return Examples.from_parts(prompts, answers=values[np.arange(n), pointer])


# %% [markdown]
# Answers may have several tokens, and a target of `IGNORE` is not scored. Draw everything from
# `rng`, so that a run can be repeated. To hold data out, also define `split`, `feed` and
# `validation`, as the [digit task](../../book/guide/api.md#tasks) does.
#
# ## Train it
#
# A recipe's defaults are the sorting paper's, which are large and have no position embeddings, so
# set what you need. Seeds train side by side.
#
# Four names below come from this page's parameters. In a script, set `my_changes = {}`,
# `chosen_seeds = "0-3"`, `where = "auto"` and `folder = "models"`.

# %%
recipe = circuitbook.Recipe(task=Lookup()).change(
    d_model=32, n_positions=16, init_scale=0.1, steps=600, batch_size=64, learning_rate=0.005
)
recipe = recipe.change(**{"warmup_steps": 50, "curve_points": 4} | my_changes)
models = circuitbook.train(recipe, chosen_seeds, device=where, store=folder, progress=False)

population = Population(models)
print(f"{len(population.learned)} of {len(population)} seeds learned the task")

# %% [markdown]
# ## Probe and patch
#
# There are two natural algorithms. The pointer's position could fetch the value and hand it to
# `=`. Or `=` could read only the pointer, and fetch the value itself. A probe shows where the
# answer is *represented*.
#
# Patching shows what is *used*. We let `=` read the pointer's stream from a donor that differs
# only in its values, or only in its pointer. Under the second algorithm, a donor with other values
# would change nothing.

# %%
task = recipe.task
examples = task.fresh(1000)
answers = pd.DataFrame({"answer": examples.targets[:, 0]})
scores = population.measure(probes.probe_streams, examples, task.streams, answers)

POINTER, EQUALS, LAYERS = task.length, task.length + 1, range(recipe.model.n_layers)
tokens = examples.inputs.numpy()
factors = pd.DataFrame(
    {"values": list(map(str, tokens[:, :POINTER])), "pointer": tokens[:, POINTER]}
)
pairs = patching.matched_pairs(examples, factors)
patched = population.measure(patching.patch_route, examples, pairs, POINTER, [EQUALS], LAYERS)
rates = {
    factor: own.groupby("seed")[["source_match", "donor_match"]].mean()
    for factor, own in patched.groupby("differs_in")
}

# %% tags=["hide-input"]
figure, (left, right) = style.panels(1, 2, height=3.1)
for stream, colour in zip(task.streams[-3:], (style.GREY, style.BLUE, style.BLACK), strict=True):
    plots.curves(left, scores[scores.stream == stream], "layer", "r2", stream, color=colour)
left.set_xticks([-1, *LAYERS], ["input", *LAYERS])
left.set(title="Probing for the answer", xlabel="layer", ylabel="R²")
data = plots.match_bars(right, rates, {})
right.set(title="Patching pointer→=", xlabel="the donor differs in")
plots.legend(figure, columns=3)
nb.figure(
    "tests",
    figure,
    {"probes": scores, "patches": data},
    "**What is represented, and what is used.** Thin lines and dots are seeds.",
    alt="A probe's R² by layer from three streams, and source and donor matches under a patch.",
)

# %% [markdown]
# ## Search for a circuit
#
# The search blocks one attention edge at a time, and keeps those that matter. `relations` gives
# each kept edge with its last kept layer.

# %%
found = [circuits.relations(circuits.find(model, examples, task.streams)) for model in models]

# %% tags=["hide-input"]
shares = pd.DataFrame(0.0, pd.Index(task.streams[1:], name="to"), task.streams[:-1])
for source, destination in (edge for circuit in found for edge in circuit):
    shares.loc[destination, source] += 1 / len(found)
figure, ax = style.panels(height=2.5)
image = ax.imshow(shares.where(np.tri(len(shares), dtype=bool)), vmin=0, vmax=1, aspect="auto")
ax.set_xticks(range(len(shares)), shares.columns)
ax.set_yticks(range(len(shares)), shares.index)
ax.set(xlabel="from", ylabel="to")
figure.colorbar(image, label="share of seeds")
nb.figure(
    "circuit",
    figure,
    shares,
    "**The edges that the search keeps.** Blank cells would read from the future.",
    alt="A grid of sources and destinations, shaded by the share of seeds that keep each edge.",
)

# %% [markdown]
# ## Load the models later
#
# Training the same recipe again only reads the store. A model can also go in a file of its own. In
# a new process, import or define the task's class before opening one.

# %%
again = circuitbook.train(recipe, chosen_seeds, device=where, store=folder)
circuitbook.write_model(again[0], f"{folder}/lookup.safetensors")
model = circuitbook.read_model(f"{folder}/lookup.safetensors").to(models[0].device)
print(repr(model.task), "same logits:", model(examples.inputs).equal(models[0](examples.inputs)))

# %% [markdown]
# Leave `store` out to use [your usual store](../../book/guide/models.md#the-store). A task of your
# own is filed under a digest of some of its examples as well as its recipe, so a change to
# `sample` trains new models. A change to `split` or `feed` alone does not: give the task a new
# `key`.
#
# ## Answer

# %% tags=["hide-input"]
scratch.cleanup()
readable = scores[(scores.stream == "pointer") & (scores.layer == 0)].r2.mean() > 0.7
used = rates["values"].donor_match.mean() > rates["values"].source_match.mean()
into_output = [source for source, share in shares.loc["="].items() if share > 0.5]
nb.answer(
    bool(readable and used) if len(population.learned) else None,
    "Yes. These models look the value up at the pointer, and pass it on.",
    "These tests do not show the value being looked up at the pointer and passed on.",
    f"After the first layer, the answer {'can' if readable else 'cannot'} be read well from the "
    f"pointer's stream, and a donor with other values {'brings' if used else 'does not bring'} its "
    "own answer more often than the source keeps its.",
    f"In most circuits, = reads from: {', '.join(into_output) or 'nothing'}.",
)

# %% [markdown]
# ## Things to try
#
# - Point at two values, and ask for both.
# - Give the model one layer, with `n_layers=1`. Can it still learn the task?
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run guide/own_task -p length 5
# ```
