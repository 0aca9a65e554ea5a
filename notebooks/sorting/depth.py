# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Four layers
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 16.1, Figures 16 and 17
#
# **Given four layers, does a sorter use its first few, and no others?** With two layers, [some
# seeds leave the second idle](two_algorithms.ipynb). The paper finds that a four-layer model needs
# its first one, two, three or four attention layers. Smaller initial weights in the later layers
# favour using just the first, and using more than one still helps on long lists.
#
# By default, these models have N = 64 values and lists of K = 8, which is [smaller than the
# paper's](../../book/guide/departures.md#the-sweeps).

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
n_sequences = 1000  # the lists behind each score
n_events = 200  # the lists built for each gap
lengths = None  # the list lengths to test
gaps = None  # None is the paper's, scaled to this task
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
from circuitbook.analysis import removals
from circuitbook.analysis import statistics as stats
from circuitbook.interventions import RemoveAttention
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting.attention import attention_summary
from circuitbook.papers.sorting.gaps import by_layer_and_gap, choose_gaps
from circuitbook.papers.sorting.lengths import by_length, length_grid

settings = nb.start(globals(), "sorting/depth")
plan = nb.plan("sorting/depth")
task, depth = plan.recipes[0].task, plan.recipes[0].model.n_layers
N, K = task.vocab, task.length
grid, gap_grid = length_grid(task, settings.lengths), choose_gaps(task, settings.gaps)
nb.require_length(plan.recipes, N)

# %% [markdown]
# ## One model by hand
#
# We keep the first few attention layers, and remove the rest. Every MLP stays. The outcomes that
# `nb.sweep` prints call a model two-stage if it sorts at most half of its lists with attention 1
# alone. The next section has finer rules.

# %%
population = nb.sweep(plan)
model, examples = population.models[0], task.fresh(settings.n_sequences)

for kept in [range(count) for count in range(depth + 1)]:
    removed = [RemoveAttention(layer) for layer in range(depth) if layer not in kept]
    predicted = model(examples.inputs, removed)[:, K:].argmax(-1)
    sorts = examples.exact(predicted).double().mean()
    print(f"with attention {[layer + 1 for layer in kept]} kept, it sorts {sorts:.1%}")

# %% tags=["hide-input"]
later = [RemoveAttention(index) for index in range(depth // 2, depth)]
nb.draw_paths(depth, {"": later}, "**One subset:** the earlier attention layers are kept.")

# %% [markdown]
# ## Every subset and seed
#
# A model *needs* the smallest subset of its attention layers that is enough, and is single-stage
# if that is attention 1 alone. By our rule, a subset is enough if it stays within 0.01 of the
# model's own sample accuracy. The paper's rule asks for 0.999, which assumes far longer training:
# under it, a model that is below 0.999 when intact has no type. Both count a layer that mends one
# list in fifty as a stage. So, after seeing the results, we added the rule of the two-layer
# chapters, *by halves*: a subset is enough if it sorts more than half of the lists.
#
# The recipes come in two pairs. Each has one recipe with equal scales, and one with smaller scales
# after the first layer. The first pair is the paper's. We added the second, whose first layer
# starts larger, because the first gave almost no single-stage models. The paper's pair has 12 seeds
# a recipe. For ours we trained 18, and then 12 more because too few were single-stage. None was
# dropped, and the verdicts pool all the models.

# %%
learned = population.learned
subsets = learned.measure(removals.by_layers_kept, examples)
subsets["prefix"] = [kept == tuple(range(len(kept))) for kept in subsets.kept]
subsets["single"] = [kept == (0,) for kept in subsets.kept]


def smallest(enough):
    ranked = subsets[enough].sort_values(["n_kept", "sample_accuracy"], ascending=[True, False])
    return ranked.groupby("model").head(1).set_index("model")


ours = subsets[subsets.needed].set_index("model")
strict, halves = smallest(subsets.sample_accuracy >= 0.999), smallest(subsets.sample_accuracy > 0.5)

recipes = pd.Series(
    [f"{m.config.scales[0]:g}, then {m.config.scales[-1]:g}" for m in population.models]
)
for rule, needed in (("our rule", ours), ("the paper's rule", strict), ("halves", halves)):
    names = needed.kept.map(lambda kept: "+".join(str(layer + 1) for layer in kept))
    outcomes = names.reindex(recipes.index).fillna("no type").rename(f"layers needed, by {rule}")
    nb.table(pd.crosstab(outcomes, recipes))
nb.source(removals.by_layers_kept, removals.accuracy_keeping)

# %% tags=["hide-input"]
figure, (left, right) = style.panels(1, 2, height=3.1)
counts = range(1, depth + 1)
colours = dict(zip(counts, [style.VERMILION, *style.shades(depth - 1)], strict=True))
shares = pd.crosstab(recipes[ours.index], ours.n_kept, normalize="index")
shares = shares.reindex(columns=counts, fill_value=0)
prefixes = subsets[subsets.prefix & (subsets.n_kept > 0)]


def by_need(ax, frame, x, y):
    for n, colour in colours.items():
        own = frame[frame.model.map(ours.n_kept) == n]
        plots.curves(ax, own, x, y, f"needs {n}", settings.show_seeds, color=colour, marker="o")


labels = shares.index.str.replace(", then ", ",\n")
skipping = pd.crosstab(recipes[ours.index], ours.n_kept, ~ours.prefix, aggfunc="mean")
skipping = (skipping.reindex_like(shares) * shares).fillna(0)
for n, colour in colours.items():
    below = shares.loc[:, : n - 1].sum(axis=1)
    left.bar(labels, shares[n], 0.7, below, color=colour)
    left.bar(labels, skipping[n], 0.7, below, fill=False, hatch="///", edgecolor="white", lw=0)
PAPER_SINGLE = {"0.01, then 0.01": 0 / 50, "0.01, then 0.005": 14 / 50}
look = style.PAPER | {"markerfacecolor": style.ORANGE}  # a hollow one would be lost in the bars
left.plot(shares.index.map(PAPER_SINGLE).astype(float), label="the paper: needs 1", **look)
plots.fraction_axis(left, "scales of the first and later layers", "share of the seeds that learned")
by_need(right, prefixes, "n_kept", "sample_accuracy")
plots.fraction_axis(right, "first attention layers kept", "lists sorted perfectly")
right.set_xticks(counts)
plots.legend(figure)
nb.figure(
    "needed",
    figure,
    subsets.assign(scales=subsets.model.map(recipes)),
    "**How many attention layers are needed**, by our rule (the paper's Figure 16). Left: by "
    "recipe, hatched where those layers are not the first few. Right: accuracy with only the first "
    "few attention layers, for models grouped by how many they need.",
    alt="The share of seeds that need each number of layers, and accuracy as more layers are kept.",
    main=True,
)


# %%
def more_single(needed):
    lowered, equal = needed[needed.delta < 0].single, needed[needed.delta == 0].single
    return stats.share_difference(stats.share(lowered), stats.share(equal))


papers_pair = ours[recipes[ours.index].isin(recipes.unique()[:2])]
nb.score(
    "S35",
    learned,
    prefix=stats.share(ours.prefix),
    types=ours.n_kept.nunique(),
    papers_pair=stats.share(papers_pair.prefix),
    strict_prefix=stats.share(strict.prefix),
    strict_models=len(strict),
    by_halves=stats.share(halves.prefix),
    multi_stage=stats.share(halves[~halves.single].prefix),
)
lowered, equal = ours[ours.delta < 0].single, ours[ours.delta == 0].single
nb.score(
    "S36",
    learned,
    more=more_single(ours),
    lowered=int(lowered.sum()),
    equal=int(equal.sum()),
    papers_pair=more_single(papers_pair),
    strict_more=more_single(strict),
)

# %% [markdown]
# ## Long lists
#
# A seed counts once for each type, because its models under several recipes are not independent.

# %%
curves = learned.measure(by_length, grid, settings.n_sequences)


def lead(k, needed):
    own = curves[curves.eval_length == k].join(needed.single, on="model", how="inner")
    multi, single = (own[own.single == flag] for flag in (False, True))
    return stats.difference(
        *(each.groupby("seed").token_accuracy.mean() for each in (multi, single))
    )


# %% tags=["hide-input"]
figure, ax = style.panels(height=3)
by_need(ax, curves, "eval_length", "token_accuracy")
plots.log_axis(ax, grid, K)
ax.set(xlabel="list length K", ylabel="token accuracy")
plots.legend(figure, columns=5)
nb.figure(
    "long-lists",
    figure,
    curves.join(ours.n_kept, on="model"),
    "**Length generalisation by the number of layers needed** (the paper's Figure 17). Thin lines "
    "are seeds of all the recipes, and thick lines are means. The axis does not start at zero. "
    "In the paper's figure, only the models that need one layer fail on long lists.",
    alt="Token accuracy against list length, with a colour for each number of layers needed.",
)

# %%
nb.score(
    "S37",
    [learned.where(~ours.single), learned.where(ours.single)],
    lead=lead(N, ours),
    half=lead(N // 2, ours),
    single=int(ours.single.sum()),
    strict_lead=lead(N, strict),
    by_halves=lead(N, halves),
    half_by_halves=lead(N // 2, halves),
)
stages = halves.n_kept.clip(upper=3).rename("layers needed by halves, up to 3")
whole = curves[curves.eval_length == N].join(stages, on="model").groupby(stages.name)
nb.table(whole.token_accuracy.agg(**{"models": "size", "token accuracy at K = N": "mean"}))

# %% [markdown]
# ## Does the two-layer mechanism carry over?
#
# With two layers, the first takes the small gaps, and the second narrows the first's candidates.
# The natural extension is a chain, in which each layer takes larger gaps and keeps fewer
# candidates than the one before. The paper looked briefly and found neither.
#
# We test the models that need three layers or more. A layer's *own gap* is the mean of the gaps
# that we try, weighted by its attention to the input at each.


# %%
def in_use(frame):
    return frame.loc[[row.layer in ours.kept[row.model] for row in frame.itertuples()]]


def rises_at_every_layer(values):
    return stats.share([(np.diff(own) > 0).all() for _, own in values.groupby("model")])


deep = learned.where(ours.n_kept >= 3)
binned = in_use(deep.measure(by_layer_and_gap, gap_grid, settings.n_events))
attention = in_use(deep.measure(attention_summary, examples))

sums = binned.assign(weighted=binned.gap * binned.input_mass).groupby(["model", "layer"])
larger_gaps = rises_at_every_layer(sums.weighted.sum() / sums.input_mass.sum())
fewer = rises_at_every_layer(-attention.set_index(["model", "layer"]).candidates)
chains = {"each layer takes larger gaps": larger_gaps, "each keeps fewer candidates": fewer}
nb.table(pd.DataFrame(chains.items(), columns=["chain", f"share of {len(deep)} models"]))

# %% tags=["hide-input"]
figure, (left, right) = style.panels(1, 2)
for n, colour in zip(counts, (style.GREEN, style.PURPLE, style.ORANGE, style.BLACK), strict=False):
    own = binned[binned.layer == n - 1]
    plots.curves(
        left, own, "gap", "input_mass", f"attention {n}", settings.show_seeds, color=colour
    )
plots.fraction_axis(left, "gap", "weight on the input")
plots.log_axis(left, gap_grid)
plots.curves(right, attention.assign(n=attention.layer + 1), "n", "candidates", color=style.GREY)
right.set(xlabel="attention layer", ylabel="size of the candidate set", xticks=counts)
plots.legend(figure)
nb.figure(
    "chain",
    figure,
    {"by gap": binned, "by layer": attention},
    "**The needed layers of the deeper solutions.** Thin lines are seeds, and thick ones means.",
    alt="Each layer's weight on the input against the gap, and its number of candidates.",
)
usual = sum(each.value > 0.5 for each in (larger_gaps, fewer))
nb.say(
    f"**{['No', 'In part', 'Yes'][usual]}.** Of the {len(deep)} models that need three layers or "
    f"more, each layer takes larger gaps than the one before in {larger_gaps.value:.0%}, and keeps "
    f"fewer candidates in {fewer.value:.0%}."
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
papers_halves = halves.prefix[halves.index.isin(papers_pair.index)]
nb.answer(
    nb.holds("S35"),
    "Yes. The layers that a model needs are nearly always its first few, and how many varies.",
    "No, not over all our recipes, though nearly always with the paper's own scales."
    if papers_pair.prefix.mean() >= 0.9
    else "No, not as regularly as in the paper.",
    f"The needed layers are the first few in {ours.prefix.sum()} of {len(ours)} models: in "
    f"{papers_pair.prefix.sum()} of the {len(papers_pair)} with the paper's scales, and, by the "
    f"paper's rule, in {strict.prefix.sum()} of the {len(strict)} that are accurate enough for it.",
    f"By the looser rule of halves, it is {papers_halves.sum()} of the {len(papers_halves)} with "
    "the paper's scales.",
    f"With smaller later layers, {lowered.sum()} of {len(lowered)} models need attention 1 alone, "
    f"against {equal.sum()} of {len(equal)} with equal scales.",
    f"On the whole vocabulary, needing more layers goes with a token accuracy that is "
    f"{lead(N, ours):z.2f} higher, or {lead(N, halves):z.2f} by the rule that we added later.",
)

# %% [markdown]
# ## Things to try
#
# - In the model by hand, let `kept` run over `[[0, 2, 3], [0, 1, 3]]`, which counts from 0. Can it
#   do without a middle layer?
# - Take `population.models[-1]` there, whose later layers started small. How many does it need?
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/depth -p seeds 0-7
# ```
