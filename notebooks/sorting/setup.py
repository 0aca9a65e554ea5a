# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The sorting task
#
# *Transformers Learn Two Competing Sorting Algorithms*, §2
#
# **Can a two-layer transformer learn to sort?** It reads a list such as `9 3 40`, and must write
# `3 9 40`. The paper's models get almost every list right, and its question is *how*. It finds that
# different random starting weights, or *seeds*, give two types of sorter. A *two-stage* model needs
# both of its attention layers, and a *single-stage* one can do without the second, which we call
# *attention 2*. This chapter sets out the task, and the models that the later chapters take apart.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
group = None  # None is the nearest to the paper's; with seeds or a recipe setting, sorting/main
models = None  # a file, folder or glob of your own, in place of the group
n_sequences = 1000  # the lists behind each score
show_seeds = True  # draw a thin line for each seed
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

from circuitbook import notebook as nb
from circuitbook.analysis.seeds import LEARNED_ACCURACY
from circuitbook.notebook import plots, style

settings = nb.start(globals(), "sorting/setup", audit_last=True)
GROUP = nb.nearest("sorting/paper-size-unsteered")
recipe = nb.recipe("sorting", group=GROUP)
task = recipe.task
N, K = task.vocab, task.length
nb.require_length(recipe, N)

# %% [markdown]
# ## One list by hand
#
# The model reads K distinct values out of a vocabulary of N, in a random order, and then a
# separator. It must write the same values from smallest to largest. So at every step after the
# first it holds a *current value*, the one just written, and has to find that value's *successor*:
# the smallest input that is larger.
#
# The paper gives the model no position embeddings, so that a list of any length is a valid input.
# The seed decides the initial weights and nothing else: every model sees the same lists in the
# same order.

# %%
population = nb.population(GROUP)
model = population.models[0]

values = task.fresh(1).prompts[0, :K].tolist()  # or a list of your own, of any length
written = model.generate(task.encode(values).prompts, n_new=len(values))
print("reads: ", *values)
print("writes:", *task.token_names(written[0]))
nb.in_lab([model], {"this list": (task.encode(values).inputs, [])})

# %% [markdown]
# With the default model and list, the second line is the first in order. The model wrote it one
# value at a time, and read each of its own values back to find the next.
#
# So one slip can derail all that follows it. The book therefore mostly scores each step alone,
# after the *right* values so far, which takes one forward pass. Here is that view of a list far
# longer than those of training, in the first few seeds.

# %%
LENGTH = N  # the longest there is: every value once
example = task.replace(length=LENGTH).fresh(1)
right = example.targets[0]

for model in population.models[:5]:
    guessed = model(example.inputs)[0, -LENGTH:].argmax(-1).cpu()  # from the separator on
    slips = (guessed != right).nonzero().flatten().tolist()
    print(f"seed {model.seed}: {LENGTH - len(slips)} of {LENGTH} steps are right")
    for step in slips[:2]:
        print(f"    at step {step} it writes {guessed[step]}, where {right[step]} comes next")
nb.in_lab(population.models[:1], {"this list, in the first seed": (example.inputs, [])})

# %% [markdown]
# With the default models, every seed slips on so long a list, and the slips shown skip past the
# successor. But some seeds slip now and then, and others at most steps, though all were trained
# alike. That is the first sign of the two types.

# %% [markdown]
# ## Longer lists have smaller gaps
#
# The *gap* is the distance from the current value to its successor. K values cut the vocabulary
# into K + 1 stretches, so the mean gap is $(N + 1) / (K + 1)$. At K = N every gap is 1. A longer
# list therefore asks for finer distinctions between values, as well as for a search among more of
# them.


# %%
def gaps_at(k):
    in_order = task.replace(length=k).fresh(settings.n_sequences).targets
    return pd.DataFrame({"K": k, "gap": in_order.diff().flatten()})


sizes = sorted({2, K, *(max(2, N // parts) for parts in (1, 2, 4, 8, 16))})
sampled = pd.concat(map(gaps_at, sizes)).groupby("K").gap
shares = sampled.value_counts(normalize=True).sort_index()

# %% tags=["hide-input"]
figure, (left, right) = style.panels(1, 2)
drawn = sorted({max(2, N // 16), K, max(2, N // 2)})
for k, colour in zip(drawn, style.shades(len(drawn)), strict=True):
    left.plot(shares[k], color=colour, label=f"K = {k}")
left.set(xlabel="gap", ylabel="share of steps", xlim=(0, 5 * task.mean_gap), ylim=(0, None))
right.plot(sizes, [(N + 1) / (k + 1) for k in sizes], color=style.GREY, label="(N + 1) / (K + 1)")
right.plot(sampled.mean(), "o", color=style.BLACK, label="sampled")
plots.log_axis(right, sizes, K)
right.set(xlabel="list length K", ylabel="mean gap", ylim=(0, None))
left.legend()
right.legend()
nb.figure(
    "gaps",
    figure,
    shares.to_frame(),
    f"**Gaps in random lists** of values below {N}. Left: how often each gap occurs. Right: the "
    f"mean gap. Gaps of 1 make up {shares[K].get(1, 0):.0%} of the steps in training, and "
    f"{shares[max(2, N // 2)].get(1, 0):.0%} at K = N/2.",
    alt="The distribution of gaps at several list lengths, and the mean gap against list length.",
)

# %% [markdown]
# A model that trains on short lists thus has little practice at the small gaps that make up a long
# one. [A later chapter](gaps.ipynb) tests whether that is what makes long lists hard.
#
# ## Learning
#
# Each training step draws fresh lists, so there is no training set to memorise. We use two measures
# throughout. *Token accuracy* is the share of steps at which the model names the right value, given
# the right values so far. *Sample accuracy* is the share of lists with every step right, which is
# the same as the share that the model sorts perfectly when it reads back its own values.

# %%
curves = population.measure(lambda model: pd.DataFrame(model.card.curve))  # stored in each file

accuracy = population.table.groupby("type").own_accuracy
nb.table(accuracy.agg(models="size", lowest_sample_accuracy="min", highest="max"))

# %% tags=["hide-input"]
figure, axes = style.panels(1, 4, height=2.8, sharex=True)
last = recipe.model.n_layers - 1
signals = {
    "loss": "loss",
    "sample_accuracy": "sample accuracy",
    f"token_accuracy_without_attn_{last}": f"token accuracy\nwithout attention {last + 1}",
    f"attn_{last}_norm": f"weight norm\nof attention {last + 1}",
}
for ax, (signal, title) in zip(axes.flat, signals.items(), strict=True):
    if signal in curves:
        plots.curves_by_type(ax, curves, "step", signal, settings.show_seeds, markers=False)
    else:
        ax.text(0.5, 0.5, "not recorded", ha="center", transform=ax.transAxes)
    ax.set(title=title, xlabel="training step")
axes[0].set_yscale("log")
plots.legend(figure)
nb.figure(
    "learning",
    figure,
    curves,
    "**Learning curves.** Thin lines are seeds, and thick lines are each type's mean. Sample "
    "accuracy is the share of lists that are sorted perfectly, and token accuracy the share of "
    "single values that are right. The third panel tells the types apart: it scores each model "
    "with its second attention layer removed. The fourth shows the size of that layer's weights.",
    alt="Loss, accuracy, accuracy without the last attention, and its weight norm, by step.",
    main=True,
)

# %% [markdown]
# With the default models, sample accuracy alone would hardly tell the types apart. The third panel
# does, and from early in training.
#
# ## Answer

# %% tags=["hide-input", "scoring"]
learned = len(population.learned)
nb.answer(
    learned > len(population) / 2,
    "Yes, on lists as long as those that it was trained on.",
    "No, not with this recipe.",
    f"Of {len(population)} models, each from its own seed, {learned} learned to sort: they get at "
    f"least {LEARNED_ACCURACY:.0%} of new lists entirely right.",
    on=population,
)

# %% [markdown]
# That leaves open whether they all do it in the same way. The [next chapter](two_algorithms.ipynb)
# removes one attention layer at a time, and tries longer lists.

# %% [markdown]
# ## Things to try
#
# 1. In the list by hand, set `values = [200, 3]`. Is a shorter list easier?
#    <details><summary>What to expect</summary>No. The default model finds the 3, and then falls
#    well short of the 200. So large a gap hardly ever occurs in training.</details>
# 2. Set `LENGTH = 64`, and then 128. At which length do the seeds part?
#    <details><summary>What to expect</summary>At 64 every seed is perfect, or nearly. At 128, those
#    that failed on the longest list already miss many steps, and the others hardly any.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell, here on two new small
# sorters, which are too few for an answer but show their curves:
#
# ```bash
# circuitbook run sorting/setup -p seeds 100-101 -p steps 1000
# ```

# %% [markdown]
# ## How sure is this?
#
# By default, the models are those of `sorting/paper-size-unsteered`. They have the paper's own
# architecture, with N = 256 values and lists of K = 16, but [train on smaller batches, at a lower
# rate and for fewer steps](../../book/guide/departures.md#sorters).
#
# We count a model as having *learned* the task at a sample accuracy of 0.95. That threshold is our
# choice, and models that miss it are counted and drawn, never dropped. The learning curves were
# measured during training, on a fixed set of validation lists.

# %% tags=["hide-input"]
nb.say(
    f"Each model has {recipe.model.n_parameters(task.n_tokens):,} parameters, and was trained on "
    f"lists of {K} values below {N}."
)
nb.audit()
