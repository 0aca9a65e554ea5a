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
# **Does attention 2 search only between the current value and a hint from attention 1?** A sorter
# must find the *successor* of the value that it has just written. The paper proposes that in a
# [two-stage model](two_algorithms.ipynb), attention 1 makes a rough guess, and hands it on as a
# *hint*. Attention 2 then only has to rank the few values up to that hint, and so is the more
# accurate layer. The paper's closed form for its score assumes that it reads the first MLP alone.
#
# By default, the models are those of `sorting/mechanism`. Like those behind the paper's figure,
# they have N = 512 values and lists of K = 32, but they [train for less
# time](../../book/guide/departures.md#sorters), at a rate that we chose to give two stages. For the
# real lists, the paper uses N = 256 and K = 16, and so do we, with `sorting/paper-size-unsteered`.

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
import torch

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.interventions import ForceAttention
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting import hints
from circuitbook.papers.sorting.attention import attention_by_length
from circuitbook.papers.sorting.lengths import length_grid
from circuitbook.papers.sorting.pathways import mlp1_only
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE, TYPES

settings = nb.start(globals(), "sorting/hints")
GROUP = nb.nearest("sorting/mechanism")
REAL = nb.nearest("sorting/paper-size-unsteered")
recipe, real = (nb.recipe("sorting", group=own) for own in (GROUP, REAL))
task, z = recipe.task, hints.current_value(recipe, settings.value)
N, K = task.vocab, real.task.length
grid = [k for k in length_grid(real.task, settings.lengths) if k >= K]

# %% [markdown]
# ## One hint by hand
#
# The list holds the current value z and some values above it. We force attention 1, at the step
# after z, onto each of them in turn, and see where attention 2 then looks.

# %%
population = nb.population(GROUP)
model = nb.shown(population)

values = [v for v in (z + 7, z + 2, z, z + 30, z + 4, z + 12, z + 18) if v < N]
tokens, others = task.encode(values).inputs, sorted(set(values) - {z})
step = len(values) + 1 + sorted(values).index(z)  # where it has just written z

print("attention 2's weight on each value")
for hint in others:
    force = ForceAttention(0, [step], torch.tensor([[values.index(hint)]]))
    weights = model.run(tokens, [force], record=["pattern"])["pattern", 1][0, 0, step]
    row = ", ".join(f"{v}: {weights[values.index(v)]:.2f}" for v in others)
    print(f"after {z}, hint {hint}: {row}")

# %% tags=["hide-input"]
nb.draw_paths(model.config.n_layers, {"": [force]}, "**The hint is set, and attention 2 is free.**")
nb.in_lab([model], {"the last hint": (tokens, [force])})

# %% [markdown]
# ## Attention 2's score, in closed form
#
# Suppose that attention 1 puts all its weight on one value, and that attention 2 reads only the
# first MLP's output (the [next chapter](mlp1_only.ipynb) tests that assumption). Then attention
# 2's score needs no list. It is a function $s(z, x, t, y)$ of four tokens:
#
# | | at the query | at the key |
# |---|---|---|
# | the token itself | z, the current value | t, a candidate |
# | what attention 1 attends to there | x, the hint | y |
#
# We vary x or y over the whole vocabulary. While one varies, the other is held at y = z, or at x
# one mean gap above z. A test in the package holds this closed form to a real forward pass.
#
# Where the assumption fails, that score is not the model's. So, after seeing the results, we added
# a control in which attention 2 reads the whole residual stream, as it really does. It changes no
# verdict.

# %%
scores = hints.Scores(model, z)
tables = {"x (query side)": scores.over_x(), "y (key side)": scores.over_y()}
nb.source(hints.Scores)

# %% tags=["hide-input"]
assumed = population.of_type(TWO_STAGE).measure(mlp1_only, min(200, settings.n_sequences))
broken = (assumed.accuracy_lost > 0.5).sum()
nb.say(
    f"Made to read the first MLP alone, {broken} of these {len(assumed)} two-stage models fail on "
    f"most lists. Their attention 2 moves by a median distance of {assumed.distance.median():.2f}, "
    "out of a possible 2."
)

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
# ## Does the best key follow the hint, in every seed?
#
# If the hint is an upper bound, the best-scoring key should lie above z and no higher than x, and
# rise with x. The paper also sees it level off once the hint is implausibly far away.
#
# Two *null controls* ask whether these tests could be passed with no hint at work: the same seeds
# before training, and the same best keys with their hints shuffled, since a key that always sat
# just above z would lie below nearly every hint.

# %%
best = population.learned.measure(hints.best_keys, z)

two_stage = population.of_type(TWO_STAGE)
summary = two_stage.measure(hints.hint_summary, z)
whole = two_stage.measure(hints.hint_summary, z, whole=True)
whole_best = two_stage.measure(hints.best_keys, z, whole=True)
blank = two_stage.untrained().measure(hints.hint_summary, z, y_step=max(1, N // 64))
shuffled = two_stage.measure(hints.shuffled_hints, z)
nb.source(hints.best_keys, hints.hint_summary, hints.shuffled_hints)

# %% tags=["hide-input"]
kinds = [kind for kind in TYPES if kind == TWO_STAGE or kind in set(best.type)]
figure, axes = style.grid(len(kinds), 2, height=3, sharey=True)
for ax, kind in zip(axes, kinds, strict=True):
    span, shade = [z, N - 1], {"color": style.GREY, "alpha": 0.2, "lw": 0}
    ax.fill_between(span, z, span, label="between z and the hint", **shade)
    label = "reading MLP 1 alone" if kind == TWO_STAGE else kind
    plots.curves(ax, best[best.type == kind], "x", "best_key", label, False)
    ax.set_xlabel("hint x")
look = {"seeds": False, "color": style.PURPLE}
plots.curves(axes[0], whole_best, "x", "best_key", "reading the whole stream", **look)
spread = best[best.type == TWO_STAGE].groupby("x").best_key.agg(["mean", "std"])
low, high = spread["mean"] - spread["std"], spread["mean"] + spread["std"]
axes[0].fill_between(spread.index, low, high, color=style.BLUE, alpha=0.15, lw=0)
if (z, N) == (hints.PAPER_VALUE, hints.PAPER_VOCAB):
    axes[0].plot([400, 450, 500], [300] * 3, label="the paper's plateau", **style.PAPER)
axes[0].set_ylabel("best-scoring key t")
plots.legend(figure)
nb.figure(
    "window",
    figure,
    {"the first MLP alone": best, "the whole stream": whole_best},
    "**The value that attention 2 scores highest, against the hint** (the paper's Figure 5a), at "
    f"the current value z = {z}. Blue is the mean and SD over seeds when attention 2 reads the "
    "first MLP alone, as the paper assumes. The paper's mean rises with the hint, and levels off "
    "at about 300 for z = 250.",
    alt="Attention 2's best key against the hint, over a shaded wedge between z and the hint.",
    main=True,
)
rising = (summary.near_slope > 0).sum()
nb.say(
    f"**{'Yes' if rising == len(summary) else 'In most' if 2 * rising > len(summary) else 'No'}.** "
    f"Over the nearest quarter of the hints, the best key rises with the hint in {rising} of "
    f"{len(summary)} two-stage seeds, or in {(whole.near_slope > 0).sum()} on the whole stream. "
    f"Before training, it rises in {(blank.near_slope > 0).sum()}, and lies in the window for "
    f"{blank.in_window.mean():.0%} of hints, against {summary.in_window.mean():.0%} after."
)


# %%
def window(summary):
    return {"inside": stats.mean(summary.in_window), "slope": stats.mean(summary.near_slope)}


def plateau(summary):
    far = stats.mean(summary.far_slope)
    return {"far": far, "excess": far.value - summary.near_slope.mean() / 2}


nb.score(
    "S13",
    two_stage,
    ratio=stats.median(summary.variance_ratio),
    whole=stats.median(whole.variance_ratio),
    nulls={"untrained": {"ratio": stats.median(blank.variance_ratio)}},
)
nb.score(
    "S14",
    two_stage,
    **window(summary),
    whole_inside=stats.mean(whole.in_window),
    whole_slope=stats.mean(whole.near_slope),
    spaced_slope=stats.mean(summary.spaced_slope),
    spaced_inside=stats.mean(summary.spaced_in_window),
    nulls={"untrained": window(blank), "shuffled hints": window(shuffled)},
)
nb.score(
    "S15",
    two_stage,
    **plateau(summary),
    whole_far=stats.mean(whole.far_slope),
    nulls={"untrained": plateau(blank)},
)

# %% [markdown]
# ## On real lists
#
# At every step we note whether each layer's most-attended input is the successor, and how many
# inputs get a weight above 0.04: its *candidates*. A longer list packs more values near the current
# one, so a layer that cannot tell them apart spreads its weight over more of them. Steps with no
# candidate are left out of that mean. At average gaps, the paper's attention 1 finds the
# successor at 86% of steps, and attention 2 at 99.5%.

# %%
sorters = nb.population(REAL) if REAL else population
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


def finding(attention):
    """How often each layer of each two-stage seed finds the successor."""
    return [measured("finds_successor", TWO_STAGE, layer, K, attention) for layer in (0, 1)]


on = sorters.of_type(TWO_STAGE)
first, second = finding(attention)
blank_first, blank_second = finding(on.untrained().measure(attention_by_length, K, 50))
nulls = {"untrained": {"lead": stats.mean(blank_second - blank_first)}}
nb.score("S12", on, lead=stats.mean(second - first), nulls=nulls)


def ratios(column):
    return [stats.ratio(*(measured(column, kind, k=k) for kind in TYPES)) for k in grid]


nb.score(
    "S16",
    sorters,
    ratio=ratios("candidates")[0],
    highest=max(ratios("candidates"), key=lambda each: each.value),
    perplexity=max(ratios("perplexity"), key=lambda each: each.value),
    two_stage=stats.mean(measured("perplexity", TWO_STAGE, k=grid[-1])),
    single_stage=stats.mean(measured("perplexity", SINGLE_STAGE, k=grid[-1])),
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
nb.answer(
    nb.holds("S14"),
    "Yes. Attention 2's best key rises with the hint, and stays within it.",
    "No. Attention 2's best key often lies outside that window."
    if nb.meets("S14", "inside") is False
    else "No, not by this test. The best key follows the hint too weakly to show a bound.",
    "The key that attention 2 scores highest lies between the current value and the hint "
    f"{summary.in_window.mean():.0%} of the time, against {shuffled.in_window.mean():.0%} with the "
    f"hints shuffled and {blank.in_window.mean():.0%} before training.",
    f"It follows a near hint at a slope of {summary.near_slope.mean():z.2f}, against "
    f"{shuffled.near_slope.mean():z.2f} when shuffled, and a far one at "
    f"{summary.far_slope.mean():z.2f}.",
    f"That is by the paper's closed form, which misdescribes {broken} of our {len(assumed)} "
    f"models. Without its assumption, the figures are {whole.in_window.mean():.0%}, "
    f"{stats.mean(whole.near_slope):z.2f} and {whole.far_slope.mean():z.2f}." * bool(broken),
    f"On real lists, attention 1 finds the successor at {first.mean():.0%} of steps, and attention "
    f"2 at {second.mean():.0%}.",
)

# %% [markdown]
# ## Things to try
#
# - In the hint by hand, add `z - 5` to the list. Where does attention 2 look when the hint is below
#   z?
# - Set `group = "sorting/main"`, which has single-stage models too, and use
#   `nb.shown(population, SINGLE_STAGE)` there. Does its attention 2 react to the hint?
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell, on the small sorters that
# naming seeds gives:
#
# ```bash
# circuitbook run sorting/hints -p value 20 -p seeds 0-15
# ```
