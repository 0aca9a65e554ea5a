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
# **Given four attention layers, does a sorter use its first few, and no others?** One is enough to
# sort, and with two, [some models leave the second idle](two_algorithms.ipynb). The paper removes
# attention layers from trained four-layer models, to see which they need. It finds that each needs
# its first one, two, three or four, and never skips a layer. Smaller starting weights in the later
# layers favour using just the first, and models that use more do better on long lists.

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

settings = nb.start(globals(), "sorting/depth", audit_last=True)
plan = nb.plan("sorting/depth")
task, depth = plan.recipes[0].task, plan.recipes[0].model.n_layers
N, K = task.vocab, task.length
grid, gap_grid = length_grid(task, settings.lengths), choose_gaps(task, settings.gaps)
nb.require_length(plan.recipes, N)

# %% [markdown]
# ## One model by hand
#
# We keep the first few attention layers, and remove the rest. Every MLP stays. The outcomes that
# `nb.sweep` prints call a model two-stage if it sorts at most half of its lists with the first,
# *attention 1*, alone. The next section has a finer rule.

# %%
population = nb.sweep(plan)
model, examples = population.models[0], task.fresh(settings.n_sequences)

for kept in [range(count) for count in range(depth + 1)]:
    removed = [RemoveAttention(layer) for layer in range(depth) if layer not in kept]
    predicted = model(examples.inputs, removed)[:, K:].argmax(-1)
    sorts = examples.exact(predicted).double().mean()
    print(f"with attention {[layer + 1 for layer in kept]} kept, it sorts {sorts:.1%}")

# %% [markdown]
# The default model sorts few lists, or none, until its last attention layer is back. It has spread
# over all four layers a task that one could do.

# %% tags=["hide-input"]
later = [RemoveAttention(index) for index in range(depth // 2, depth)]
nb.draw_paths(depth, {"": later}, "**One subset:** the earlier attention layers are kept.")

# %% [markdown]
# ## Every subset and seed
#
# A model might also skip a layer, so we try every subset. A model *needs* the smallest subset that
# is enough, and is *single-stage* if that is attention 1 alone. By our rule, a subset is enough if
# its *sample accuracy*, the share of lists sorted perfectly, stays within 0.01 of the intact
# model's.
#
# The models come from four *recipes*, which differ in their *initial scales*: the standard
# deviation of the starting weights in the first layer, and then in the later ones. The paper's pair
# starts the first layer at 0.01, and the later ones the same or smaller. We add a pair whose first
# layer starts larger.

# %%
learned = population.learned
subsets = learned.measure(removals.by_layers_kept, examples)
subsets["prefix"] = np.array([kept == tuple(range(len(kept))) for kept in subsets.kept], bool)
subsets["single"] = np.array([kept == (0,) for kept in subsets.kept], bool)
recipes = pd.Series(
    [f"{m.config.scales[0]:g}, then {m.config.scales[-1]:g}" for m in population.models]
)


def count_by_recipe(needed, rule):
    names = needed.kept.map(lambda kept: "+".join(str(layer + 1) for layer in kept))
    outcomes = names.reindex(recipes.index).fillna("no type").rename(f"layers needed, by {rule}")
    nb.table(pd.crosstab(outcomes, recipes))


ours = subsets[subsets.needed].set_index("model")
papers_pair = ours[recipes[ours.index].isin(recipes.unique()[:2])]
lowered, equal = ours[ours.delta < 0].single, ours[ours.delta == 0].single
count_by_recipe(ours, "our rule")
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
    "**How many attention layers a model needs** to sort almost as well as with all four (the "
    "paper's Figure 16). Left: a bar for each choice of scales, the size of the starting weights. "
    "In the paper's choices, the first layer's is 0.01. Hatching marks models that skip a layer, "
    "and diamonds the paper's share that need only one. Right: the lists sorted with only the "
    "first few attention layers. Thin lines are models, and thick lines are means.",
    alt="The share of seeds that need each number of layers, and accuracy as more layers are kept.",
    main=True,
)
nb.say(
    f"The needed layers are the first few in {ours.prefix.sum()} of {len(ours)} models, and in "
    f"{papers_pair.prefix.sum()} of the {len(papers_pair)} with the paper's scales. With smaller "
    f"later layers, {lowered.sum()} of {len(lowered)} models need attention 1 alone, against "
    f"{equal.sum()} of {len(equal)} with equal scales."
)

# %% [markdown]
# ## Does the rule for "enough" matter?
#
# The paper's rule asks for a sample accuracy of 0.999, so under it a model that is below 0.999 when
# intact has no type. Both that rule and ours count a layer that mends one list in fifty as needed.
# The rule of the two-layer chapters, *by halves*, is far looser: a subset is enough if it sorts
# more than half of the lists.


# %%
def smallest(enough):
    ranked = subsets[enough].sort_values(["n_kept", "sample_accuracy"], ascending=[True, False])
    return ranked.groupby("model").head(1).set_index("model")


strict, halves = smallest(subsets.sample_accuracy >= 0.999), smallest(subsets.sample_accuracy > 0.5)
papers_halves = halves.prefix[halves.index.isin(papers_pair.index)]
count_by_recipe(strict, "the paper's rule")
count_by_recipe(halves, "halves")


# %% tags=["hide-input", "scoring"]
def more_single(needed):
    lowered, equal = needed[needed.delta < 0].single, needed[needed.delta == 0].single
    return stats.share_difference(stats.share(lowered), stats.share(equal))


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
nb.score(
    "S36",
    learned,
    more=more_single(ours),
    lowered=int(lowered.sum()),
    equal=int(equal.sum()),
    papers_pair=more_single(papers_pair),
    strict_more=more_single(strict),
)
changed = sum(kept != halves.kept.get(index) for index, kept in ours.kept.items())
nb.say(
    f"**{'Yes' if changed else 'Not here'}.** Going by halves changes the needed layers of "
    f"{changed} of the {len(ours)} models. They are then the first few in {halves.prefix.sum()}, "
    f"and in {papers_halves.sum()} of the {len(papers_halves)} with the paper's scales. By the "
    f"paper's rule, they are the first few in {strict.prefix.sum()} of the {len(strict)} models "
    "that are accurate enough for it."
)

# %% [markdown]
# ## Do more layers help on long lists?
#
# We lengthen the lists from the training length K until they hold all N values of the vocabulary,
# and score *token accuracy*, the share of steps that are right. The figure groups the models by our
# rule, and the table by halves.

# %%
curves = learned.measure(by_length, grid, settings.n_sequences)


def lead(k, needed):
    own = curves[curves.eval_length == k].join(needed.single, on="model", how="inner")
    multi, single = (own[own.single == flag] for flag in (False, True))
    return stats.difference(
        *(each.groupby("seed").token_accuracy.mean() for each in (multi, single))
    )


by_our_rule, by_halves = lead(N, ours), lead(N, halves)
stages = halves.n_kept.clip(upper=3).rename("layers needed by halves, up to 3")
whole = curves[curves.eval_length == N].join(stages, on="model").groupby(stages.name)
nb.table(whole.token_accuracy.agg(**{"models": "size", "token accuracy at K = N": "mean"}))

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

# %% tags=["hide-input", "scoring"]
nb.score(
    "S37",
    [learned.where(~ours.single), learned.where(ours.single)],
    lead=by_our_rule,
    half=lead(N // 2, ours),
    single=int(ours.single.sum()),
    strict_lead=lead(N, strict),
    by_halves=by_halves,
    half_by_halves=lead(N // 2, halves),
)
helps = {True: "Yes", False: "Not clearly", None: "This run cannot say"}[nb.holds("S37")]
nb.say(
    f"**{helps}.** On the whole vocabulary, the lead in token accuracy of models that need more "
    f"than attention 1 is {by_our_rule:z.2f} by our rule, and {by_halves:z.2f} by halves. Brackets "
    "hold 95% intervals."
)

# %% [markdown]
# ## Does the two-layer mechanism carry over?
#
# With two layers, the first [takes the small *gaps*](gaps.ipynb), the steps at which the next value
# is near. The second [narrows the first's *candidates*](hints.ipynb), the inputs that get more than
# a trace of its attention. The natural extension is a chain, in which each layer takes larger gaps
# and keeps fewer candidates than the one before. The paper looked briefly and found neither.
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
    "**The needed layers of models that need three or more.** Left: each layer's weight on the "
    "input, by gap. Right: its number of candidates. Thin lines are seeds, and thick ones means.",
    alt="Each layer's weight on the input against the gap, and its number of candidates.",
)
usual = sum(each.value > 0.5 for each in (larger_gaps, fewer))
nb.say(
    f"**{['No', 'In part', 'Yes'][usual]}.** Of the {len(deep)} models that need three layers or "
    f"more, each layer takes larger gaps than the one before in {larger_gaps.value:.0%}, and keeps "
    f"fewer candidates in {fewer.value:.0%}."
    if len(deep)
    else "**This run cannot say:** no model needs three layers or more."
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
nb.answer(
    nb.holds("S35"),
    "Yes. The layers that a model needs are nearly always its first few, and how many varies.",
    "No, not over all our models, though nearly always with the paper's starting weights."
    if papers_pair.prefix.mean() >= 0.9
    else "No, not as regularly as in the paper.",
    f"The needed layers are the first few in {ours.prefix.mean():.0%} of our models, and in "
    f"{papers_pair.prefix.mean():.0%} of those whose weights start at the paper's scales."
    if len(papers_pair)
    else "",
    "If we ask only which layers suffice to sort half of the lists, that last share is "
    f"{papers_halves.mean():.0%}."
    if len(papers_pair)
    else "",
)

# %% [markdown]
# ## Things to try
#
# 1. In the model by hand, let `kept` run over `[[1, 2, 3], [0, 2, 3], [0, 1, 3]]`, which counts
#    from 0. Which layer does it miss least?
#    <details><summary>What to expect</summary>The first, though every one of these removals costs
#    it many lists. Unlike the paper's two-layer sorters, this model still sorts most lists without
#    attention 1.</details>
# 2. Take `population.models[-1]` there, whose later layers started small. How many does it need?
#    <details><summary>What to expect</summary>Attention 1 alone sorts nearly as many lists as all
#    four. It falls just outside our tolerance, so this model needs two layers by our rule, and one
#    by halves.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/depth -p seeds 0-7
# ```

# %% [markdown]
# ## How sure is this?
#
# By default, these models have N = 64 values and lists of K = 8, which is [smaller than the
# paper's](../../book/guide/departures.md#the-sweeps). Many are below the paper's 0.999 when intact,
# which is why the verdicts use our rule. We added the rule by halves after seeing the results, and
# the cards give it as an *amended* measure.
#
# We added the second pair of recipes because the paper's gave almost no single-stage models. The
# paper's pair has 12 seeds a recipe. For ours we trained 18, and then 12 more because too few were
# single-stage. None was dropped, and the verdicts pool all the models. On long lists, a seed counts
# once for each type, because its models under several recipes are not independent.

# %% tags=["hide-input"]
nb.audit()
