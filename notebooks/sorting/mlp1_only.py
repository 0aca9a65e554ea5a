# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What attention 2 reads
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 17, Figures 21 and 22
#
# **Does attention 2's pattern depend on the first MLP's output alone?** Attention 2 reads the sum
# of three parts: the embedding, attention 1's output, and the first MLP's output. The [closed-form
# score](hints.ipynb) assumes that only the last matters. In 13 of the paper's 15 two-stage models,
# hiding the other two hardly moves the pattern, by a distance that runs from 0 to 2. N is the
# number of values, and K the length of a list.
#
# The paper pools 40 models of eight shapes. We pool our three shapes, and draw each apart: the
# small `sorting/main`, and `sorting/paper-size-unsteered` and `sorting/mechanism`, which are two of
# the paper's.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
group = "sorting/all-shapes"  # the paper's grid of 40 models at paper scale
models = None  # a file, folder or glob of your own, in place of the group
vocabs = None  # with lengths, a grid of your own
lengths = None
n_sequences = 1000  # the lists behind each score
# Recipe settings. None keeps the group's own, and any other value trains new models.
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import pandas as pd

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.interventions import EMBED, Drop, attn, mlp  # noqa: F401
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting.pathways import MLP1_ONLY, mlp1_only
from circuitbook.papers.sorting.solution_types import TWO_STAGE

settings = nb.start(globals(), "sorting/mlp1_only")
CLOSE, HARMLESS = nb.claim("S19").limits["close"], nb.claim("S20").limits["harmless"]

# %% [markdown]
# ## One list by hand
#
# `Drop` hides one part of the residual stream from one reader, while every other reader sees
# everything. Code counts layers from 0, so `attn(1)` is attention 2. We compare its attention rows
# with and without the change by their $\ell_1$ distance: 0 if they are the same, and 2 if they do
# not overlap. We take a model of the largest shape.

# %%
hidden = [Drop(EMBED, readers=attn(1)), Drop(attn(0), readers=attn(1))]  # used here and below

population = nb.grid()
model = nb.shown(population.where(population.table.vocab == population.table.vocab.max()))
one = model.task.fresh(1)
print(f"N = {model.task.vocab}, K = {model.task.length}")

clean = model.run(one.inputs, record=["pattern"])["pattern", 1]
changed = model.run(one.inputs, hidden, record=["pattern"])["pattern", 1]
distances = (clean - changed).abs().sum(-1)[0, :, -one.n_answers :].mean(0)
print("distance at the first steps:", *(f"{distance:.2f}" for distance in distances[:12]))
print(f"over all steps: {distances.mean():.2f}")

# %% tags=["hide-input"]
nb.is_papers_experiment(set(hidden) == set(MLP1_ONLY))
nb.draw_paths(model.config.n_layers, {"": hidden}, "**What attention 2 may no longer read.**")

# %% [markdown]
# ## Every model
#
# We measure the mean distance, and the sample accuracy that is lost. Single-stage models are the
# control: they have no use for attention 2.

# %%
results = population.learned.measure(mlp1_only, settings.n_sequences, hidden)
two_stage = results[results.type == TWO_STAGE]
two_stage = two_stage.assign(
    close=two_stage.distance < CLOSE, unharmed=two_stage.accuracy_lost < HARMLESS
)
nb.source(mlp1_only)

# %% tags=["hide-input"]
PAPER = {"distance": [0.005, 0.133, 0.299], "accuracy_lost": [0.0005]}
figure, axes = style.panels(1, 2, height=3.1)
for ax, column, limit in zip(axes, ("distance", "accuracy_lost"), (CLOSE, HARMLESS), strict=True):
    plots.strips(ax, results, column, by={"vocab": "N={}", "length": "K={}"})
    plots.papers_strip(ax, PAPER[column])
    ax.axhline(limit, color=style.GREY, linestyle="--", linewidth=1, label="criterion")
    ax.set_yscale("symlog", linthresh=0.001)
axes[0].set(ylabel="ℓ1 distance", ylim=(0, 2.5))
axes[1].set(ylabel="sample accuracy lost", ylim=(min([-0.002, *2 * results.accuracy_lost]), 1.5))
plots.legend(figure)
nb.figure(
    "restricted",
    figure,
    results,
    "**Attention 2 with parts of its input hidden** (the paper's Figures 21 and 22). Each point is "
    "a model. The axes are logarithmic above 0.001. The paper's distances are those at N = 512 and "
    "K = 32, and its two outliers. Its loss is the largest outside those two.",
    alt="For each model, the distance between attention 2's two patterns, and the accuracy lost.",
    main=True,
)

# %% [markdown]
# The verdicts pool the shapes, as the paper does. Here are the two-stage models by shape, and then
# the five whose attention changes most. The paper has two outliers, at distances 0.133 and 0.299.

# %%
shapes = two_stage.groupby(["vocab", "length"])
nb.table(pd.concat([shapes.size().rename("models"), shapes[["close", "unharmed"]].sum()], axis=1))

outliers = two_stage.sort_values("distance", ascending=False, ignore_index=True).head(5)
nb.table(outliers[["vocab", "length", "seed", "distance", "accuracy_lost"]])

# %% [markdown]
# ## Why do the shapes differ?
#
# A LayerNorm sees the direction of a sum, which its largest part decides. So the first MLP should
# be all that attention 2 reads wherever its output is far larger than the rest of the stream. We
# added this measure after seeing the results.


# %%
def dominance(model):
    trace = model.run(model.task.fresh(20).inputs, record=["resid_mid", "mlp_out"])
    ratios = trace["mlp_out", 0].norm(dim=-1) / trace["resid_mid", 0].norm(dim=-1)
    return pd.DataFrame({"ratio": [ratios.median().item()]})


sizes = population.of_type(TWO_STAGE).measure(dominance).assign(distance=two_stage.distance.array)
nb.table(sizes.groupby(["vocab", "length"])[["ratio", "distance"]].median(), digits=2)

# %% tags=["hide-input"]
link = stats.correlation(sizes.ratio, sizes.distance, ranks=True)
trend = "falls" if link.high < 0 else "rises" if link.low > 0 else "does not clearly change"
nb.say(
    f"**The distance {trend} as the MLP's output grows.** Over the two-stage models, its norm over "
    f"that of the other parts has a rank correlation of {link:z.2f} with the distance."
)

# %% [markdown]
# ## Verdicts
#
# The second claim concerns only the models whose pattern stays close. As a *null control*, we hide
# the same parts in these seeds before training, on a few lists: attention that is nearly even
# hardly moves, whatever it reads.


# %%
def closeness(results):
    return {
        "close": stats.share(results.distance < CLOSE),
        "median": stats.median(results.distance),
    }


on = population.of_type(TWO_STAGE)
blank = on.untrained().measure(mlp1_only, 10, hidden)
nb.table(blank.groupby(["vocab", "length"]).distance.median().to_frame("distance, untrained"))
nb.score("S19", on, **closeness(two_stage), nulls={"untrained": closeness(blank)})

close = two_stage[two_stage.close]
nb.score(
    "S20",
    on.having(close),
    unharmed=stats.share(close.unharmed),
    of_all=stats.share(two_stage.unharmed),
    nulls={"untrained": nb.no_answers(on.having(close))},
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
nb.answer(
    nb.holds("S19"),
    "Yes. In most two-stage models, the hidden parts hardly move attention 2's pattern.",
    "No. Hiding the other parts moves the pattern, and our largest models then stop sorting."
    if shapes.ngroups > 1 and shapes.accuracy_lost.median().iloc[-1] > 0.5
    else "No. Hiding the other parts moves the pattern by more than in the paper.",
    f"The distance is below {CLOSE} in {len(close)} of {len(two_stage)} two-stage models, and its "
    f"median is {two_stage.distance.median():.3f} out of a possible 2.",
    *(
        f"At N = {vocab}, that median is {own.distance.median():.2f}, and {own.unharmed.sum()} of "
        f"{len(own)} still sort as well."
        for (vocab, _), own in reversed(list(shapes))
        if shapes.ngroups > 1
    ),
    f"Before training, the distance is below {CLOSE} in {(blank.distance < CLOSE).sum()} of "
    "the same seeds.",
    f"Of all {len(two_stage)}, {two_stage.unharmed.sum()} lose less than {HARMLESS} of "
    "their sample accuracy.",
)

# %% [markdown]
# ## Things to try
#
# - Keep only one of the two `Drop`s in `hidden`. Which part accounts for the distance?
# - Hide the first MLP instead, with `hidden = [Drop(mlp(0), readers=attn(1))]`.
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/mlp1_only -p group sorting/mechanism
# ```
