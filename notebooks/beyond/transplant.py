# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Transplanting attention 1
#
# *Our own study. The sorting paper moves no part from one model to another.*
#
# **Does a sorter's success on long lists come from where its first attention layer looks?** The
# paper finds [two types of sorter](../sorting/two_algorithms.ipynb). A *two-stage* one needs both
# of its attention layers, and sorts lists far longer than it trained on. A *single-stage* one needs
# only the first, *attention 1*, and fails on them. We give one model, the *host*, the attention-1
# *pattern* of another, the *donor*: how much each position attends to each earlier one.
#
# Why the first layer, when the second defines the types? In a long list, each value is close to the
# next, and the paper's §4.1 finds that attention 1 handles such small *gaps*. The transplant
# changes only where the host looks. What it reads there, and all that it does afterwards, still
# come from its own weights.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-23"; None is the whole group
group = "sorting/main"  # the verdicts on transplants are from this one
models = None  # a file, folder or glob of your own, in place of the group
n_sequences = 200  # the lists at the training length
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
from itertools import product

import numpy as np
import pandas as pd

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.batches import predict
from circuitbook.analysis.weights import qk_table
from circuitbook.interventions import Footprint, ForceAttention, Intervention
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting.attention import MIN_EVENTS
from circuitbook.papers.sorting.lengths import examples_at
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE, TYPES

settings = nb.start(globals(), "beyond/transplant", audit_last=True)
recipe = nb.recipe("sorting", min_layers=2)
depth = recipe.model.n_layers
nb.require_length(recipe, recipe.task.vocab)
nb.draw_paths(
    depth,
    {"": [ForceAttention(0, [1], np.zeros((1, 1)))]},
    "**The transplant.** Only attention 1's pattern is the donor's. Every weight is the host's.",
)

# %% [markdown]
# ## One transplant by hand
#
# A pattern is the softmax of the products of queries and keys. So the host gets the donor's pattern
# if it uses the donor's queries and keys. `bind` is called before each forward pass, and an
# `on_…` method can change the activation of that name. The `footprint` says that it acts in
# the first layer alone, on each row apart, which lets an analysis run it in batches.


# %%
class Transplant(Intervention):
    def __init__(self, donor):
        self.donor = donor

    def footprint(self, config):
        return Footprint(layers=[0], rowwise=True)

    def bind(self, context):
        first, stream = self.donor.blocks[0], self.donor.embedded(context.tokens)
        self.theirs = first.attn.project(first.ln1(stream))
        return self

    def on_q(self, layer, q):
        return self.theirs[0]

    def on_k(self, layer, k):
        return self.theirs[1]


# %% [markdown]
# We try it on one model of each type, of the paper's own architecture. The list holds half of all
# the possible values, far more than in training. At each *step*, the model is given the right
# values so far, and must write the next.

# %%
larger = nb.reference("sorting/paper-size-unsteered")
two, single = (larger.example(kind) or larger.models[0] for kind in TYPES)
one = examples_at(two, two.task.vocab // 2, n=1)

for host, donor in product((single, two), repeat=2):
    trace = host.run(one.inputs, [Transplant(donor)], record="pattern")
    assert trace["pattern", 0].equal(donor.run(one.inputs, record="pattern")["pattern", 0])
    right = trace.logits[:, -one.n_answers :].argmax(-1).cpu() == one.targets
    whose = "its own" if donor is host else f"seed {donor.seed}'s"
    print(f"seed {host.seed}, with {whose} pattern: {right.sum()} of {one.n_answers} steps right")

# %% tags=["hide-input"]
nb.say(f"Seed {single.seed} is the single-stage model, and seed {two.seed} the two-stage one.")
nb.in_lab([two, single], {"intact": (one.inputs, []), "transplanted": (one.inputs, "swap")})

# %% [markdown]
# With the shipped models, the single-stage host gets many steps wrong with its own pattern, and few
# with the other's. The two-stage host goes the opposite way. On this list, success travels with the
# pattern.
#
# ## Every host
#
# Now each model is a host, with two donors of each type. A donor of the host's own type is the
# control, since any stranger's pattern might disturb it. We do this for the models of the paper's
# size, and for our smaller main models.
#
# Values come from a vocabulary of N, and we use three list lengths K: the training length, N/2, and
# N. At K = N every value is present, and "add 1" is always right, so K = N/2 checks that a host
# really reads its list.


# %%
def donors(host, population, kind):
    others = [model for model in population.of_type(kind).models if model is not host]
    return sorted(others, key=lambda model: (model.seed < host.seed, model.seed))[:2]


def steps_right(host, population):
    """How many steps are right, by the donor's type, the length, and the gap to the next value."""
    trials = [("own", [])]
    trials += [(kind, [Transplant(d)]) for kind in TYPES for d in donors(host, population, kind)]
    lengths = {"training": host.task.length, "N/2": host.task.vocab // 2, "N": host.task.vocab}
    found = []
    for (pattern, edits), (name, k) in product(trials, lengths.items()):
        lists = examples_at(host, k, settings.n_sequences if name == "training" else 32)
        right = predict(host, lists, edits, to_score=True) == lists.targets
        gap = lists.targets.diff(prepend=lists.targets[:, :1])  # 0 for the first step
        own = {"gap": gap.flatten(), "right": right.flatten()}
        found.append(pd.DataFrame(own).assign(pattern=pattern, K=name))
    return (
        pd.concat(found).groupby(["pattern", "K", "gap"]).right.agg(["sum", "size"]).reset_index()
    )


population = nb.population()
sizes = {"the paper's size": larger, "our main models": population}
counts = pd.concat(
    own.learned.measure(steps_right, own).assign(group=name) for name, own in sizes.items()
)

totals = counts.groupby(["group", "type", "model", "K", "pattern"])[["sum", "size"]].sum()
accuracy = (totals["sum"] / totals["size"]).unstack("pattern").reindex(columns=["own", *TYPES])
accuracy = accuracy.reset_index()

# %% tags=["hide-input"]
PATTERNS = {"own": "its own", TWO_STAGE: "two-stage\ndonor", SINGLE_STAGE: "single-stage\ndonor"}
figure, axes = style.panels(2, 3, height=1.8, sharex=True, sharey=True)
for ax, (name, k) in zip(axes.flat, product(sizes, ("N", "N/2", "training")), strict=True):
    plots.strips(ax, accuracy[(accuracy.group == name) & (k == accuracy.K)], PATTERNS)
    title = "the training length" if k == "training" else f"K = {k}"
    plots.fraction_axis(ax, "", name.replace(" ", "\n", 1) * (k == "N"), title * (ax in axes[0]))
    ax.tick_params(axis="x", labelsize=9)
figure.supylabel("token accuracy", fontsize="medium")
plots.legend(figure)
nb.figure(
    "transplants",
    figure,
    accuracy,
    "**The share of next values that a host gets right, by whose attention-1 pattern it uses.** "
    "Each point is a host, coloured by its own type. A list holds K of the N possible values, so "
    "the longest lists are on the left. Above are models of the paper's size, and below are our "
    "main models, which by default are smaller.",
    alt="Each host's accuracy with its own pattern and each type of donor's, at three lengths.",
    main=True,
)

# %% [markdown]
# In each panel, compare a host's own pattern with the other type's.


# %%
def hosts(kind, k="N", name="our main models"):
    return accuracy[(accuracy.group == name) & (accuracy.type == kind) & (k == accuracy.K)]


ONE_TYPE = "this run lacks one of the two types, so it cannot compare them."
for name, k in product(sizes, ("N", "N/2")):
    weak, strong = hosts(SINGLE_STAGE, k, name), hosts(TWO_STAGE, k, name)
    nb.say(
        f"For {name}, at K = {k}, a two-stage pattern takes single-stage hosts from "
        f"{weak.own.mean():.2f} to {weak[TWO_STAGE].mean():.2f}. The reverse takes two-stage hosts "
        f"from {strong.own.mean():.2f} to {strong[SINGLE_STAGE].mean():.2f}."
        if len(weak) and len(strong)
        else f"For {name}, at K = {k}, {ONE_TYPE}"
    )

# %% [markdown]
# ## Why does the pattern matter?
#
# These models have no position embeddings, so attention 1's score depends on two tokens alone: the
# current value z, and the value that it might attend to. `qk_table` gives every such score from the
# weights, with a row for each z. In a long list nearly every value is present, so a row's highest
# scores get the weight. They should be at z + 1, or just above.
#
# We count the rows that peak at z + 1, in the models above and in the book's *sweeps*, which are
# many more sorters, trained by other recipes.


# %%
def scores(model):
    values = range(model.task.vocab)
    return qk_table(model, layer=0, head=0, queries=values[:-1], keys=values)


def peaks(model):
    share = (scores(model).idxmax(axis=1) == np.arange(1, model.task.vocab)).mean()
    return pd.DataFrame({"recipe": [model.card.recipe.key], "share": [share]})


swept = nb.reference("sorting/sweeps")
shares = swept.learned.measure(peaks)

# %% tags=["hide-input"]
figure, axes = style.panels(2, 2, height=2.7)
offsets, tables = np.arange(-4, 17), {}
for ax, kind, model in zip(axes[0], TYPES, (two, single), strict=True):
    table = scores(model)
    tables[kind] = below = table.sub(table.max(axis=1), axis=0).round(1)
    image = ax.imshow(below, origin="lower", aspect="auto", vmin=-10, vmax=0)
    ax.set(xlabel="value attended to", ylabel="current value z", title=f"{kind}, seed {model.seed}")
figure.colorbar(image, ax=axes[0], label="score, less the row's best")


def profile(model):
    table = scores(model).to_numpy()
    table = table - table.max(axis=1, keepdims=True)
    return pd.DataFrame({"offset": offsets, "score": [table.diagonal(d).mean() for d in offsets]})


tables["profiles"] = larger.learned.measure(profile)
plots.curves_by_type(axes[1, 0], tables["profiles"], "offset", "score", markers=False)
axes[1, 0].axvline(1, color=style.GREY, linestyle=":", label="z + 1")
axes[1, 0].set(xlabel="value attended to, less z", ylabel="mean score, less the best")
axes[1, 0].set(title="near z, at the paper's size", ylim=(-8, 0.5))
by_recipe = shares.pivot_table("share", "recipe", "type").reindex(columns=TYPES).dropna()
axes[1, 1].plot(by_recipe[SINGLE_STAGE], by_recipe[TWO_STAGE], "o", color=style.BLACK)
axes[1, 1].axline((0, 0), slope=1, color=style.GREY, linewidth=1)
plots.fraction_axis(axes[1, 1], "single-stage", "two-stage", "rows that peak at z + 1")
plots.legend(figure)
nb.figure(
    "tables",
    figure,
    tables | {"sweeps": shares},
    "**Attention 1's scores, from the weights alone.** Top: the whole table for the two models "
    "above, where bright cells get the weight. Bottom left: its mean along each diagonal, with a "
    "thin line for each seed of the paper's size. Bottom right: how often a row's highest score "
    "is at the very next value, with a point for each recipe of the sweeps that gives both "
    "types. Above the line, two-stage models do so more.",
    alt="Two tables of scores, their profiles near the diagonal, and how often they peak at z + 1.",
)
typical = larger.learned.measure(peaks).groupby("type").share.median().reindex(TYPES)
sharper = typical[TWO_STAGE] > typical[SINGLE_STAGE]
nb.say(
    f"**{'A' if sharper else 'It is not that a'} two-stage pattern favours the very next value.** "
    f"At the paper's size, {typical[TWO_STAGE]:.0%} of a typical two-stage model's rows peak at "
    f"z + 1, and {typical[SINGLE_STAGE]:.0%} of a single-stage model's. That fits what each "
    "type is good at, though we have not changed the peak alone."
    if typical.notna().all()
    else f"At the paper's size, {ONE_TYPE}"
)

# %% [markdown]
# ## What does the transplant cost?
#
# A step's *gap* is the distance from the current value to the next. Long lists have small gaps, and
# lists of the training length mostly large ones. So we look at the training length, gap by gap.

# %%
short = counts[(counts.group == "the paper's size") & (counts.K == "training") & (counts.gap > 0)]
short = short.assign(gaps_from=2 ** np.log2(short.gap).astype(int))
binned = short.groupby(["type", "pattern", "model", "gaps_from"])[["sum", "size"]].sum()
binned = binned[binned["size"] >= MIN_EVENTS]
binned = binned.assign(accuracy=binned["sum"] / binned["size"]).reset_index()

# %% tags=["hide-input"]
figure, axes = style.panels(1, 2, sharey=True)
for ax, kind, other in zip(axes, TYPES[::-1], TYPES, strict=True):
    for pattern, label in (("own", kind), (other, other)):
        own = binned[(binned.type == kind) & (binned.pattern == pattern)]
        look = {"color": style.COLOURS[label], "linestyle": "-" if pattern == "own" else "--"}
        name = "its own pattern" if pattern == "own" else "the other type's pattern"
        plots.curves(ax, own, "gaps_from", "accuracy", **look, marker=style.MARKERS[label])
        ax.plot([], [], color=style.BLACK, linestyle=look["linestyle"], label=name)
    plots.log_axis(ax, {1, 2, *binned.gaps_from})
    plots.fraction_axis(ax, "gap, from this up to the next tick", "steps right", f"{kind} hosts")
    ax.label_outer()
plots.legend(figure)
nb.figure(
    "by-gap",
    figure,
    binned,
    "**Accuracy by gap at the training length,** at the paper's size. Circles mark a two-stage "
    "model's pattern, and squares a single-stage model's. Thin lines are hosts, and thick lines "
    "are means.",
    alt="Accuracy against the gap, for each type of host, with its own and the other's pattern.",
)
at_home = hosts(SINGLE_STAGE, "training", "the paper's size")
costly = at_home.own.mean() - at_home[TWO_STAGE].mean() > 0.05
nb.say(
    f"**{'Accuracy on short lists' if costly else 'Little'}.** "
    "At the training length, a two-stage pattern takes single-stage hosts from "
    f"{at_home.own.mean():.2f} to {at_home[TWO_STAGE].mean():.2f} of steps right."
    if at_home[TWO_STAGE].notna().any()
    else f"At the paper's size, {ONE_TYPE}"
)
widest = binned[(binned.type == SINGLE_STAGE) & (binned.pattern == TWO_STAGE)]
ends = widest.groupby("gaps_from").accuracy.mean()
if len(ends):
    nb.say(
        f"They get {ends.iloc[0]:.0%} right at the smallest gaps, and {ends.iloc[-1]:.0%} at gaps "
        f"from {ends.index[-1]} to {2 * ends.index[-1] - 1}."
    )

# %% [markdown]
# ## Answer


# %% tags=["hide-input", "scoring"]
def moved(own, pattern, sign):
    return stats.mean(sign * (own[pattern] - own.own) / types_gap)


weak, strong, half = hosts(SINGLE_STAGE), hosts(TWO_STAGE), hosts(SINGLE_STAGE, "N/2")
types_gap = strong.own.mean() - weak.own.mean()
nb.score(
    "X09",
    population,
    closed=moved(weak, TWO_STAGE, +1),
    half=stats.mean(half[TWO_STAGE] - half.own),
    same_type=moved(weak, SINGLE_STAGE, np.sign((weak[SINGLE_STAGE] - weak.own).mean())),
    like_with_like=stats.mean(weak[TWO_STAGE] - weak[SINGLE_STAGE]),
)
nb.score(
    "X10",
    population,
    opened=moved(strong, SINGLE_STAGE, -1),
    trained=stats.mean(hosts(TWO_STAGE, "training")[SINGLE_STAGE]),
    same_type=moved(strong, TWO_STAGE, np.sign((strong[TWO_STAGE] - strong.own).mean())),
    like_with_like=stats.mean(strong[TWO_STAGE] - strong[SINGLE_STAGE]),
)

pairs = pd.merge(*(shares[shares.type == kind] for kind in TYPES), on="recipe")
wins = ((np.sign(pairs.share_x - pairs.share_y) + 1) / 2).groupby(pairs.recipe)
auc = stats.paired(
    lambda won, n, axis: won.sum(axis) / n.sum(axis), wins.sum().to_numpy(), wins.size().to_numpy()
)
nb.score("X11", swept, auc=auc, pairs=len(pairs))

contrasts = [stats.mean(own[TWO_STAGE] - own[SINGLE_STAGE]) for own in (weak, strong)]
follows, registered = all(each.clearly_above(0) for each in contrasts), nb.holds("X09", "X10")
controlled = nb.meets("X09", "same_type") and nb.meets("X10", "same_type")
mended, spoiled = (hosts(kind, "N", "the paper's size") for kind in (SINGLE_STAGE, TWO_STAGE))
nb.answer(
    None if registered is None else follows,
    "Yes. Accuracy on long lists follows the type of the pattern."
    if registered
    else "Yes, by a comparison that we chose afterwards.",
    "No. Accuracy on long lists does not clearly follow the type of the pattern.",
    "In models of the paper's size, a two-stage pattern lifts single-stage hosts' share of right "
    f"steps on the longest lists from {mended.own.mean():.2f} to {mended[TWO_STAGE].mean():.2f}.",
    f"The reverse leaves two-stage hosts with {spoiled[SINGLE_STAGE].mean():.2f}.",
    "Our planned test, on smaller models, misses its control: even a donor of the host's own type "
    "does harm."
    if controlled is False
    else "",
)

# %% [markdown]
# This does not show that attention 2 is of no use. The transplant makes a host better on long lists
# at a price on short ones, so it does not make a two-stage model of it. Nor does it show why
# training gives the two types their different patterns.

# %% [markdown]
# ## Things to try
#
# 1. In the transplant by hand, make the list as long as the training length, `two.task.length`.
#    Which host suffers now?
#    <details><summary>What to expect</summary>The single-stage one, when it has the two-stage
#    pattern. A short list has large gaps, which a two-stage model leaves to its attention 2, and
#    this host does not use its own.</details>
# 2. Give the host only the donor's queries, by deleting `on_k` and the `assert`. Is that half of
#    the transplant enough?
#    <details><summary>What to expect</summary>No. With the other model's queries, both hosts get
#    few steps right. A query has a meaning only beside the keys that were trained with
#    it.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run beyond/transplant -p seeds 0-23
# ```

# %% [markdown]
# ## How sure is this?
#
# We fixed the criteria after a pilot on ten models of the paper's size, so those models are no test
# of them. The verdicts on transplants come from our smaller main models, on which we had not tried
# one. A host's donors are the next two of each type in the order of the seeds, and each long length
# has 32 lists. Here are the means behind the main figure.

# %% tags=["hide-input"]
means = accuracy.groupby(["group", "type", "K"])[["own", *TYPES]].mean()
nb.table(means.rename_axis(["models", "hosts", "K"]).add_suffix(" pattern"), digits=2)

# %% [markdown]
# The *types' gap* is the difference between their own accuracies at K = N. The test that we
# registered asks a transplant to close or open most of it, and a donor of the host's own type to
# move the host little. A share above 1 means that a host moves further than the whole gap. The
# comparison that we chose afterwards gives the same hosts each type of donor, so that both patterns
# are a stranger's.
#
# The peaks are tested on models whose tables we had not seen: every sweep with two layers and one
# head. The AUC is the chance that a two-stage model has more rows that peak at z + 1 than a
# single-stage model of the same recipe. Its interval is over recipes.

# %% tags=["hide-input"]
nb.say(
    "In our main models, at K = N, a donor of the host's own type leaves single-stage hosts with "
    f"{weak[SINGLE_STAGE].mean():.2f} of steps right, and two-stage hosts with "
    f"{strong[TWO_STAGE].mean():.2f}. In the later comparison, two-stage donors lead by "
    f"{contrasts[0]:z.2f} and {contrasts[1]:z.2f}."
    if min(len(weak), len(strong)) > 1
    else "A donor of the host's own type needs two models of each type, which this run lacks."
)
nb.audit()
