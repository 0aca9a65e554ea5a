# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A hint from the first layer
#
# *Transformers Learn Two Competing Sorting Algorithms*, §4.2, Figures 5 and 20
#
# **Does attention 2 take a rough guess from attention 1, and improve on it?** At each step, a
# sorter must find the *successor*: the next value up from the one that it has just written. A
# [two-stage model](two_algorithms.ipynb) needs both of its attention layers for that. The paper
# proposes that attention 1 guesses, and hands the guess on as a *hint*. Attention 2 then only has
# to search the few values up to the hint.
#
# The paper argues this from a formula for attention 2's scores. We first test it directly, by
# giving models a wrong hint on real lists, and then repeat the paper's analysis.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
group = None  # None is the nearest to the paper's; with seeds or a recipe setting, sorting/main
models = None  # a file, folder or glob of your own, in place of the group
compare = None  # a second group, whose verdicts are shown beside these
n_sequences = 1000  # the lists behind each score
lengths = None  # the list lengths to test
value = None  # the current value z; None is the middle of the vocabulary, or the paper's 250
shown_seed = None  # the model to show, in place of the lowest two-stage seed
show_seeds = True  # draw a thin line for each seed
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import pandas as pd
import torch

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.interventions import ForceAttention
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting import hints
from circuitbook.papers.sorting.attention import attention_by_length
from circuitbook.papers.sorting.lengths import length_grid
from circuitbook.papers.sorting.repair import wrong_hints
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE, TYPES

settings = nb.start(globals(), "sorting/hints", audit_last=True)
GROUP = nb.nearest("sorting/paper-kind")
REAL, LARGER = nb.nearest("sorting/paper-size-unsteered"), nb.nearest("sorting/mechanism")
recipe, real, larger = (nb.recipe("sorting", group=own) for own in (GROUP, REAL, LARGER))
task, z = recipe.task, hints.current_value(recipe, settings.value)
N, K = task.vocab, real.task.length
grid = [k for k in length_grid(real.task, settings.lengths) if k >= K]

# %% [markdown]
# ## A wrong hint by hand
#
# We take a random list, and try a few of its steps, one at a time. `ForceAttention` puts all of
# attention 1's weight at that step on the value *after* the successor, so that the hint is one
# value too far. Code counts layers from 0. Everything after attention 1 is free to react.

# %%
TOO_FAR = 1  # in the steps by hand

population = nb.population(GROUP)
shown = {kind: nb.shown(population, kind) for kind in TYPES}
values = task.fresh(1).prompts[0, :-1].tolist()  # a random list, without its separator
tokens, in_order = task.encode(values).inputs, sorted(values)

forces = {}
for done in range(1, len(values) - max(0, TOO_FAR))[:6]:  # how many values it has written
    current, successor, hint = in_order[done - 1], in_order[done], in_order[done + TOO_FAR]
    step = len(values) + done
    force = forces[current] = ForceAttention(0, [step], torch.tensor([[values.index(hint)]]))
    print(f"after {current}, the successor is {successor}, and the hint is {hint}")
    for kind, model in shown.items():
        trace = model.run(tokens, [force], record=["pattern"])
        top = values[trace["pattern", 1][0, 0, step, : len(values)].argmax()]
        written = trace.logits[0, step].argmax()
        print(f"  {kind:>12}: attention 2's top input is {top:3}, and it writes {written}")

# %% [markdown]
# A model that merely copies what attention 1 looks at writes the hint. One that *repairs* the hint
# turns its attention 2 back to the successor, and writes that. A repair can also fail, so we
# count them next.

# %% tags=["hide-input"]
model = shown[TWO_STAGE]
nb.draw_paths(model.config.n_layers, {"": [force]}, "**The hint is set, and attention 2 is free.**")
cases = {f"the hint after {current}": (tokens, [own]) for current, own in forces.items()}
nb.in_lab([*shown.values()], cases)

# %% [markdown]
# ## Does every two-stage model repair the hint?
#
# Here is the same experiment at the middle step of many lists, in every seed. Single-stage models
# are the control: they sort as well as the others, but with attention 1 alone. By default we add
# our largest sorters, which did not yet exist when we chose this test.

# %%
too_far = range(min(4, task.length - task.length // 2))
tested = population if larger == recipe else nb.population(LARGER)
repairs = pd.concat(
    own.learned.measure(wrong_hints, too_far, settings.n_sequences)
    for own in dict.fromkeys([population, tested])
)
nb.source(wrong_hints)

# %% tags=["hide-input"]
TITLES = {
    "writes_successor": "it writes the successor",
    "writes_hint": "it writes the hint",
    "finds_successor": "attention 2 finds the successor",
}
figure, axes = style.panels(1, 3, height=2.7, sharey=True)
for ax, (column, title) in zip(axes, TITLES.items(), strict=True):
    for (kind, vocab), own in repairs.groupby(["type", "vocab"]):
        look = {"color": style.COLOURS[kind], "linestyle": "-" if vocab == N else "--"}
        plots.curves(
            ax, own, "too_far", column, f"{kind}, N = {vocab}", settings.show_seeds, **look
        )
    plots.fraction_axis(ax, "", "", title)
    ax.set_xticks(too_far)
axes[0].set_ylabel("share of lists")
figure.supxlabel("how many values too far the hint is", fontsize="medium")
plots.legend(figure)
nb.figure(
    "repair",
    figure,
    repairs[["vocab", "seed", "type", "too_far", *TITLES]],
    "**What a model does when attention 1 is forced to look too far,** at the middle step of "
    f"{settings.n_sequences:,} lists. At 0, the hint is the successor itself. Thin lines are "
    "seeds, thick lines are means, and N is the number of values. The experiment is our own.",
    alt="How often each type of model writes the successor or the hint, by the hint's error.",
    main=True,
)


# %%
def repaired(kind, distance=1):
    return repairs[(repairs.type == kind) & (repairs.too_far == distance)]


one_off, furthest = repaired(TWO_STAGE), repaired(TWO_STAGE, too_far[-1])
NO_MODEL = "This run has no two-stage model to measure."
usually = (one_off.writes_successor > 0.5).sum()
nb.say(
    f"**{usually} of {len(one_off)} do, on most lists,** if it is one value too far. With a hint "
    f"{too_far[-1]} values too far, they write the successor in "
    f"{furthest.writes_successor.mean():.0%} of lists. An attention 2 that ignored attention 1 "
    "would find the successor equally often under both hints, but it does so in "
    f"{one_off.finds_successor.mean():.0%} and {furthest.finds_successor.mean():.0%} of lists."
    if len(one_off)
    else NO_MODEL
)

# %% [markdown]
# ## Attention 2's score, in closed form
#
# How does the hint act? Suppose that attention 1 puts all its weight on one value, and that
# attention 2 reads only the first MLP's output, as the [next chapter](mlp1_only.ipynb) tests. Then
# attention 2's score needs no list. It is a function $s(z, x, t, y)$ of four tokens:
#
# | | at the query | at the key |
# |---|---|---|
# | the token itself | z, the current value | t, a candidate |
# | what attention 1 attends to there | x, the hint | y |
#
# We vary x or y over the whole vocabulary. While one varies, the other is held at y = z, or at x
# one mean gap above z.

# %%
scores = hints.Scores(model, z)
tables = {"x (query side)": scores.over_x(), "y (key side)": scores.over_y()}
nb.source(hints.Scores)

# %% tags=["hide-input"]
tables = {side: plots.thinned(table) for side, table in tables.items()}
figure, axes = style.panels(1, 2, height=3.2)
for ax, (side, table) in zip(axes, tables.items(), strict=True):
    image = plots.score_map(ax, table, z, like=tables["x (query side)"])
    ax.set(ylabel=f"attention 1's target {side}", title=f"varying {side[0]}, seed {model.seed}")
figure.colorbar(image, ax=axes, label="score below the row's best")
nb.figure(
    "score",
    figure,
    tables,
    "**The score over (x, t) and over (y, t)** (after the paper's Figure 20). Each row is shifted "
    f"so that its best key is 0, which leaves the softmax as it is. Dotted lines mark z = {z}. "
    "Vertical stripes mean that the target makes no difference. The paper describes stripes for y, "
    "and for x a bright band from z up to x.",
    alt="Two heat maps of attention 2's score for each key, as attention 1's target varies.",
)

# %% [markdown]
# ## Does the best key follow the hint?
#
# If the hint is an upper bound, the best-scoring key should lie above z and no higher than x, and
# rise with x. The paper also sees it level off once the hint is implausibly far away.

# %%
best = population.learned.measure(hints.best_keys, z)
two_stage = population.of_type(TWO_STAGE)
summary = two_stage.measure(hints.hint_summary, z)
nb.source(hints.best_keys, hints.hint_summary)

# %% tags=["hide-input"]
kinds = [kind for kind in TYPES if kind == TWO_STAGE or kind in set(best.type)]
figure, axes = style.grid(len(kinds), 2, height=3, sharey=True)
for ax, kind in zip(axes, kinds, strict=True):
    span, shade = [z, N - 1], {"color": style.GREY, "alpha": 0.2, "lw": 0}
    ax.fill_between(span, z, span, label="between z and the hint", **shade)
    plots.curves(ax, best[best.type == kind], "x", "best_key", kind, settings.show_seeds)
    ax.set_xlabel("hint x")
if (z, N) == (hints.PAPER_VALUE, hints.PAPER_VOCAB):
    axes[0].plot([400, 450, 500], [300] * 3, label="the paper's plateau", zorder=5, **style.PAPER)
axes[0].set_ylabel("best-scoring key t")
plots.legend(figure)
nb.figure(
    "window",
    figure,
    best[["seed", "type", "x", "best_key"]],
    "**The value that attention 2 scores highest, against the hint** (the paper's Figure 5a), at "
    f"the current value z = {z}. Thin lines are seeds, and thick lines are means. The paper's mean "
    "rises with the hint, and levels off at about 300 for z = 250.",
    alt="Attention 2's best key against the hint, over a shaded wedge between z and the hint.",
)
nb.say(
    f"**It rises with the hint in {(summary.near_slope > 0).sum()} of {len(summary)} two-stage "
    f"seeds,** at a mean slope of {summary.near_slope.mean():z.2f} over the nearest quarter of the "
    f"hints, and of {summary.far_slope.mean():z.2f} over the far half. It lies between z and the "
    f"hint for {summary.in_window.mean():.0%} of hints."
    if len(summary)
    else NO_MODEL
)

# %% [markdown]
# ## Is attention 2 the more accurate layer?
#
# Now we force nothing. At every step we note whether each layer's most-attended input is the
# successor, and how many inputs get a weight above 0.04: its *candidates*. A longer list packs more
# values near the current one, so a layer that cannot tell them apart spreads its weight over more
# of them. Steps with no candidate are left out of that mean. At average gaps, the paper's attention
# 1 finds the successor at 86% of steps, and attention 2 at 99.5%.

# %%
sorters = population if real == recipe else nb.population(REAL)
attention = sorters.learned.measure(attention_by_length, grid, settings.n_sequences)
trained = attention[attention.eval_length == K].assign(attention=lambda own: own.layer + 1)
columns = ["finds_successor", "candidates", "no_candidates"]
nb.table(trained.groupby(["type", "attention"])[columns].mean())

# %% tags=["hide-input"]
PAPER = [[(1, 1.5), (1, 3.6), (8, 3.1), (8, 8.7)], [(1, 1.5), (16, 6)]]  # by multiple of K
figure, axes = style.panels(1, 2, sharey=True)
for index, ax in enumerate(axes):
    own = attention[attention.layer == index]
    plots.curves_by_type(ax, own, "eval_length", "candidates", settings.show_seeds)
    for times, size in (point for point in PAPER[index] if point[0] * K <= grid[-1]):
        ax.plot(times * K, size, label="the paper", zorder=5, **style.PAPER)
    plots.log_axis(ax, grid, K)
    ax.set(xlabel="list length K", title=f"attention {index + 1}")
axes[0].set(ylabel="inputs with weight above 0.04", ylim=(0, None))
plots.legend(figure)
nb.figure(
    "candidates",
    figure,
    attention,
    "**Candidate-set size by length** (the paper's Figure 5b). Thin lines are seeds, and thick "
    "lines are means. The paper's two upper diamonds on the left are for single-stage models, and "
    "the others for two-stage ones.",
    alt="The number of candidate inputs against list length, for each attention layer, by type.",
)


# %%
def measured(column, kind, layer=0, k=K, attention=attention):
    own = attention[(attention.type == kind) & (attention.layer == layer)]
    return own[own.eval_length == k].set_index("model")[column]


first, second = (measured("finds_successor", TWO_STAGE, layer) for layer in (0, 1))
nb.say(
    f"**It is, in {(second > first).sum()} of {len(first)} two-stage seeds.** Their attention 1 "
    f"finds the successor at {first.mean():.0%} of steps, and attention 2 at {second.mean():.0%}."
    if len(first)
    else NO_MODEL
)

# %% [markdown]
# ## Answer


# %% tags=["hide-input", "scoring"]
def repair(rows):
    return {"writes": stats.mean(rows.writes_successor), "finds": stats.mean(rows.finds_successor)}


def window(summary):
    return {"inside": stats.mean(summary.in_window), "slope": stats.mean(summary.near_slope)}


def plateau(summary):
    far = stats.mean(summary.far_slope)
    return {"far": far, "excess": far.value - summary.near_slope.mean() / 2}


def ratios(column):
    return [stats.ratio(*(measured(column, kind, k=k) for kind in TYPES)) for k in grid]


on, single = tested.of_type(TWO_STAGE), repaired(SINGLE_STAGE)
before = on.untrained().measure(wrong_hints, 1, 50)
nulls = {"untrained": repair(before), SINGLE_STAGE: repair(single)}
nb.score("X12", on, **repair(one_off[one_off.vocab == larger.task.vocab]), nulls=nulls)

blank = two_stage.untrained().measure(hints.hint_summary, z, y_step=max(1, N // 64))
shuffled = two_stage.measure(hints.shuffled_hints, z)
nb.score(
    "S13",
    two_stage,
    ratio=stats.median(summary.variance_ratio),
    nulls={"untrained": {"ratio": stats.median(blank.variance_ratio)}},
)
nb.score(
    "S14",
    two_stage,
    **window(summary),
    spaced_slope=stats.mean(summary.spaced_slope),
    spaced_inside=stats.mean(summary.spaced_in_window),
    nulls={"untrained": window(blank), "shuffled hints": window(shuffled)},
)
nb.score("S15", two_stage, **plateau(summary), nulls={"untrained": plateau(blank)})

on = sorters.of_type(TWO_STAGE)
before = on.untrained().measure(attention_by_length, K, 50)
by_layer = [measured("finds_successor", TWO_STAGE, layer, K, before) for layer in (0, 1)]
nulls = {"untrained": {"lead": stats.mean(by_layer[1] - by_layer[0])}}
nb.score("S12", on, lead=stats.mean(second - first), nulls=nulls)

candidates = ratios("candidates")
nb.score(
    "S16",
    sorters,
    ratio=candidates[0],
    highest=max(candidates, key=lambda each: each.value),
    perplexity=max(ratios("perplexity"), key=lambda each: each.value),
    two_stage=stats.mean(measured("perplexity", TWO_STAGE, k=grid[-1])),
    single_stage=stats.mean(measured("perplexity", SINGLE_STAGE, k=grid[-1])),
)

nb.answer(
    nb.holds("X12"),
    "Yes. Attention 2 usually repairs a hint that is one value too far.",
    "No, not reliably: attention 2 often fails to repair a hint that is one value too far.",
    "When attention 1 is forced onto the value after the right one, two-stage models still write "
    f"the right one in {one_off.writes_successor.mean():.0%} of lists, and their attention 2 looks "
    f"at it most in {one_off.finds_successor.mean():.0%}.",
    f"Single-stage models, which rely on attention 1 alone, write it in "
    f"{single.writes_successor.mean():.0%}."
    if len(single)
    else "",
)

# %% [markdown]
# ## Things to try
#
# 1. In the steps by hand, set `TOO_FAR = -1`, so that the hint is the value just written. Can
#    attention 2 repair a hint that is too *low*?
#    <details><summary>What to expect</summary>Hardly ever, and the model often repeats the value.
#    That fits the paper's reading: the hint is an upper bound, and attention 2 searches below
#    it.</details>
# 2. Set `group = "sorting/main"`, whose models are half as wide.
#    <details><summary>What to expect</summary>The same picture. Their two-stage seeds usually
#    repair a hint that is one value too far, and their single-stage seeds write the hint.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell, on the small sorters that
# naming seeds gives:
#
# ```bash
# circuitbook run sorting/hints -p value 20 -p seeds 0-15
# ```

# %% [markdown]
# ## How sure is this?
#
# The paper's figure has sorters with N = 512 values and lists of K = 32. By default we use N = 256
# and K = 16, with nearly the same mean gap, because [those of ours work as the paper's
# do](../../book/guide/departures.md#sorters). Set `group = "sorting/mechanism"` for the larger
# ones. For each layer's accuracy and candidates, the paper too uses N = 256 and K = 16. The wrong
# hints are scored on `sorting/mechanism` alone, since our pilot had seen some of the others. A test
# in the package holds the closed form to a real pass.
#
# *Null controls* ask whether a test could be passed with no hint at work. One is the same seeds
# before training. Another has the same best keys with their hints shuffled, since a key that always
# sat just above z would lie below nearly every hint. Not every closed-form test beats its null, so
# the answer rests on the wrong hints.

# %% tags=["hide-input"]
nb.audit()
nb.source(hints.shuffled_hints)
