# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The sorting task
#
# *Transformers Learn Two Competing Sorting Algorithms*, §2
#
# **What does a small transformer have to learn in order to sort, and what changes when the list
# gets longer?** This chapter sets out the task and the models that the later ones take apart.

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
n_heads = None
init_scale = None
batch_size = None

# %% tags=["hide-input"]
import pandas as pd

from circuitbook.notebook import plots, style
from circuitbook.notebook.chapter import Chapter

chapter = Chapter(globals())
settings = chapter.settings
recipe = chapter.recipe()
task = recipe.task
chapter.glue(
    N=task.vocab,
    K=task.length,
    mean_gap=f"{task.mean_gap:.1f}",
    layers=recipe.model.n_layers,
    heads=recipe.model.n_heads,
    width=recipe.model.d_model,
    parameters=f"{recipe.model.n_parameters(task.n_tokens):,}",
    steps=f"{recipe.training.steps:,}",
    batch=recipe.training.batch_size,
)

# %% [markdown]
# ## The task
#
# The model reads K = {glue:text}`K` distinct values out of N = {glue:text}`N`, in a random order,
# and then a separator. It must write the same values from smallest to largest. So at every step
# after the first it holds a *current value*, the one just written, and has to find that value's
# *successor*: the smallest input that is larger.
#
# Each model has {glue:text}`layers` layers, {glue:text}`heads` attention head a layer, width
# {glue:text}`width` and {glue:text}`parameters` parameters. The paper gives it no position
# embeddings, so that a list of any length is a valid input. The seed decides the initial weights
# and nothing else: every model sees the same lists in the same order.

# %%
population = chapter.population()
model = population.models[0]

example = task.fresh(1)
written = model.generate(example.prompts, n_new=task.length)
print("reads: ", *task.token_names(example.prompts[0]))
print("writes:", *task.token_names(written[0]))

# %% [markdown]
# ## Longer lists have smaller gaps
#
# The *gap* is the distance from the current value to its successor. K values cut the vocabulary
# into K + 1 stretches, so the mean gap is (N + 1) / (K + 1), which is {glue:text}`mean_gap` in
# training. At K = N every gap is 1. A longer list therefore asks for finer distinctions between
# values, as well as for a search among more of them.

# %% tags=["hide-input"]
sizes = sorted({2, task.length, *(max(2, task.vocab // parts) for parts in (1, 2, 4, 8, 16))})
gaps_at = {
    k: pd.Series(task.replace(length=k).fresh(settings.n_sequences).targets.diff().flatten())
    for k in sizes
}

# %% tags=["hide-input", "remove-output"]
figure, (left, right) = style.panels(1, 2)
drawn = sorted({max(2, task.vocab // 16), task.length, max(2, task.vocab // 2)})
for k, colour in zip(drawn, style.shades(len(drawn)), strict=True):
    shares = gaps_at[k].value_counts(normalize=True).sort_index()
    left.plot(shares.index, shares, color=colour, label=f"K = {k}")
left.set(xlabel="gap", ylabel="share of steps", xlim=(0, 5 * task.mean_gap), ylim=(0, None))
left.legend()
predicted = [task.replace(length=k).mean_gap for k in sizes]
right.plot(sizes, predicted, color=style.GREY, label="(N + 1) / (K + 1)")
right.plot(sizes, [gaps_at[k].mean() for k in sizes], "o", color=style.BLACK, label="sampled")
plots.log_axis(right, sizes, task.length)
right.set(xlabel="list length K", ylabel="mean gap", ylim=(0, None))
right.legend()
chapter.figure("gaps", figure)
chapter.glue(
    unit_training=f"{(gaps_at[task.length] == 1).mean():.0%}",
    unit_half=f"{(gaps_at[max(2, task.vocab // 2)] == 1).mean():.0%}",
)

# %% [markdown]
# ```{glue:figure} gaps
# ---
# alt: >-
#   Two line charts: the distribution of gaps at several list lengths, and the mean gap against
#   list length, sampled and predicted.
# ---
# **Gaps in random lists.** Left: how often each gap occurs, at several lengths. Right: the mean
# gap against the length. Gaps of 1 make up {glue:text}`unit_training` of the steps in training,
# and {glue:text}`unit_half` at K = N/2.
# ```
#
# ## Learning
#
# Training takes {glue:text}`steps` steps, each on {glue:text}`batch` freshly drawn lists, so there
# is no training set to memorise. We use two measures throughout. *Token accuracy* is the share of
# steps at which the model names the right value, given the right values so far. *Sample accuracy*
# is the share of lists with every step right, which is the same as the share that greedy decoding
# sorts perfectly.
#
# We count a model as having *learned* the task at a sample accuracy of 0.95. That threshold is our
# choice, and models that miss it are counted and drawn, never dropped.

# %%
curves = population.measure(lambda model: pd.DataFrame(model.card.curve))

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(2, 2, height=2.5, sharex=True)
last = recipe.model.n_layers - 1
signals = {
    "loss": "loss",
    "sample_accuracy": "sample accuracy",
    f"token_accuracy_without_attn_{last}": f"token accuracy without attention {last + 1}",
    f"attn_{last}_norm": f"weight norm of attention {last + 1}",
}
for ax, (signal, title) in zip(axes.flat, signals.items(), strict=True):
    if signal in curves:
        plots.curves_by_type(ax, curves, "step", signal, settings.show_seeds, markers=False)
    ax.set_title(title)
axes[0, 0].set_yscale("log")
for ax in axes[1]:
    ax.set_xlabel("training step")
plots.legend(figure)
chapter.figure("learning", figure)

# %% [markdown]
# ```{glue:figure} learning
# ---
# alt: >-
#   Four line charts against the training step, with a line for each seed: loss, sample
#   accuracy, accuracy without the last attention layer, and that layer's weight norm.
# ---
# **Learning curves**, on a fixed set of validation lists. Thin lines are seeds, and thick lines
# are means. The colours are the two solution types that the [next chapter](two_algorithms.ipynb)
# defines. Each model file carries its own curve.
# ```
#
# ## Answer

# %% tags=["hide-input"]
table, learned = population.table, population.learned
outcome = (
    "Sorting at the training length is well within reach, which leaves open whether every model "
    "does it in the same way."
    if len(learned) > len(table) / 2
    else "Most did not learn the task, so this recipe says little about how a transformer sorts."
)
chapter.say(
    "answer",
    f"{len(learned)} of {len(table)} models learned to sort. Sample accuracy runs from "
    f"{table.own_accuracy.min():.3f} to {table.own_accuracy.max():.3f}. {outcome}",
)

# %% [markdown]
# The [next chapter](two_algorithms.ipynb) removes one attention layer at a time, and tries longer
# lists.
