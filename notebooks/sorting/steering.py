# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Steering by initial scale
#
# *Transformers Learn Two Competing Sorting Algorithms*, §5.1, Figure 6
#
# **Can we choose a sorter's algorithm before training starts?** Left alone, [the random seed
# decides](two_algorithms.ipynb) whether a two-layer sorter comes to need its second attention layer
# (*two-stage*) or not (*single-stage*). The paper takes that choice away from the seed by
# *steering*: it makes one layer's starting weights slightly larger. A larger second layer gives two
# stages, and a larger first layer gives one. The *tilt* Δ is the standard deviation of the second
# layer's starting weights, less that of the first's.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
deltas = None  # the values of Δ to try beside 0
n_sequences = 1000  # the lists behind each score
lengths = None  # the list lengths to test
show_seeds = True  # draw a thin line for each seed
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import pandas as pd

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.accuracy import accuracy
from circuitbook.analysis.seeds import over_models
from circuitbook.interventions import RemoveAttention
from circuitbook.notebook import plots, style
from circuitbook.notebook.sorting import sweep_plots
from circuitbook.papers.sorting.lengths import by_length, length_grid
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE, TWO_STAGE_ACCURACY

settings = nb.start(globals(), "sorting/steering", audit_last=True)
plan = nb.steering_plan()
task = plan.recipes[0].task
N, K, grid = task.vocab, task.length, length_grid(task, settings.lengths)
nb.require_length(plan.recipes, N)

# %% [markdown]
# ## One seed by hand
#
# One layer's matrices start at the base standard deviation, and the other's is larger by the size
# of Δ. The embedding keeps the base scale, and a seed has the same starting weights at every Δ, but
# for that factor. Here is one seed under each tilt: the size of its starting weights, and how many
# lists it sorts after training with its second attention layer, *attention 2*, removed.

# %%
population = nb.sweep(plan)
lists = task.fresh(settings.n_sequences)
removed = RemoveAttention(1)

for model in population.where(population.table.seed == population.table.seed.min()).models:
    first, second = (block.mlp.up.weight.std() for block in model.untrained().blocks[:2])
    predicted = model(lists.inputs, [removed])[:, K:].argmax(-1)
    sorts = lists.exact(predicted).double().mean()
    start = f"layers start at {first:.3f} and {second:.3f}"
    print(f"{start}: sorts {sorts:4.0%} without attention {removed.layer + 1}")

# %% [markdown]
# With the default seed, the model hardly misses attention 2 until its second layer starts well
# above its first, and from there it cannot sort without it. Every line has the same random numbers
# and the same training lists, so the tilt alone changed the algorithm.
#
# ## Every seed
#
# A model is two-stage if it sorts at most half of its lists without attention 2. We count those at
# each tilt, over a wider range than the paper's. Brackets hold 95% intervals.

# %%
shares = population.shares("delta")
nb.table(shares.rename_axis("Δ"))
nb.source(population.shares)

# %% tags=["hide-input"]
PAPER = {-0.002: 0, 0: 0.26, 0.003: 1}
nb.figure(
    "shares",
    sweep_plots.outcomes(population, "delta", "Δ, layer 2's initial scale less layer 1's", PAPER),
    population.table,
    "**The type of sorter against the tilt Δ** (the paper's Figure 6, top). Left: the share of "
    "seeds that give a two-stage model, with 95% intervals. Diamonds are the paper's shares, at Δ "
    "= −0.002, 0 and 0.003. Right: the share of lists that each model sorts without its second "
    "attention layer. The values of Δ are evenly spaced, not to scale.",
    alt="The share of two-stage seeds at each Δ, and each seed's accuracy without attention 2.",
    main=True,
)

# %% tags=["hide-input", "scoring"]
rates = shares["two-stage share"]


def judge(id, side, pick):
    tried = sorted((d for d in rates.index if d * side > 0 and pd.notna(rates[d].value)), key=abs)
    best = pick(tried, key=lambda delta: rates[delta].value, default=float("nan"))
    share, slight = (rates.get(delta, stats.share([])) for delta in (best, [*tried, best][0]))
    nb.score(
        id, population.where(population.table.delta == best), share=share, delta=best, slight=slight
    )
    return share, best


most, up = judge("S24", +1, max)
fewest, down = judge("S25", -1, min)
sides = [("second", most, up), ("first", fewest, down)]
sides = [(layer, share, delta) for layer, share, delta in sides if pd.notna(delta)]
for layer, share, delta in sides:
    tilt = f"{delta:g}".replace("-", "−")
    nb.say(
        f"With the {layer} layer the larger, the tilt that works best is Δ = {tilt}, where "
        f"{share.value:.0%} of seeds are two-stage."
    )

# %% [markdown]
# ## Is the paper's own tilt enough, at its own recipe?
#
# The models above are small, and train on small batches, whose noise a slight tilt may not
# outweigh. Those of `sorting/paper-start` have the paper's own shape, batch, learning rate,
# schedule and Δ, but are stopped early, at step 400 of 60,000. They do not yet sort whole lists, so
# we tell their type by *token accuracy*, the share of single steps that are right. A run counts as
# two-stage if removing attention 2 lowers that by 0.1 or more. The parameters above do not change
# these models.

# %%
STAGED = nb.claim("X14").limits["staged"]
started = nb.shipped("sorting/paper-start")
their_lists = started[0].task.fresh(min(500, settings.n_sequences))


def early_type(model):
    whole, without = (
        accuracy(model, their_lists, edits).token_accuracy.item()
        for edits in ([], [RemoveAttention(1)])
    )
    first, second = model.config.scales
    kind = TWO_STAGE if whole - without >= STAGED else SINGLE_STAGE
    row = {"delta": round(second - first, 6), "token_accuracy": whole, "lost": whole - without}
    return pd.DataFrame([row | {"type": kind}])


early = over_models(started, early_type)
early_shares = {delta: stats.share(own == TWO_STAGE) for delta, own in early.groupby("delta").type}
lowest, equal, highest = early_shares.values()

# %% tags=["hide-input"]
figure, (left, right) = style.panels(1, 2, sharex=True)
places = range(len(early_shares))
plots.intervals(left, places, list(early_shares.values()), label="ours, stopped early")
left.plot(places, list(PAPER.values()), label="the paper, at the end", zorder=5, **style.PAPER)
plots.fraction_axis(left, "Δ", "two-stage share")
plots.strips(right, early, "lost", by={"delta": "{:g}"})
right.axhline(STAGED, color=style.GREY, linestyle="--", linewidth=1, label="threshold")
right.set(xlabel="Δ", ylabel="token accuracy lost\nwithout attention 2")
plots.legend(figure)
nb.figure(
    "paper-start",
    figure,
    early,
    f"**The paper's own recipe, at step {started[0].card.kept_step}.** Left: the share of seeds "
    "that are two-stage by then, with 95% intervals, beside the paper's shares of finished models. "
    "Right: what each seed loses without attention 2.",
    alt="The early two-stage share at each Δ, and what each seed loses without attention 2.",
)


# %% tags=["hide-input", "scoring"]
def rule_is_right(model):
    curve = pd.DataFrame(model.card.curve).set_index("step")
    then = curve.loc[: started[0].card.kept_step].iloc[-1]
    says_two = then.token_accuracy - then.token_accuracy_without_attn_1 >= STAGED
    return says_two == (curve.sample_accuracy_without_attn_1.iloc[-1] <= TWO_STAGE_ACCURACY)


checks = [rule_is_right(model) for model in nb.shipped("sorting/paper-size-unsteered")]
nb.score(
    "X14",
    started,
    up=highest,
    down=lowest,
    equal=equal,
    accuracy=early.token_accuracy.min(),
    rule=stats.share(checks),
)
enough = {True: "Yes", False: "Not by our criterion", None: "This run cannot say"}[nb.holds("X14")]
nb.say(
    f"**{enough}.** At the paper's own recipe, {lowest.value:.0%}, {equal.value:.0%} and "
    f"{highest.value:.0%} of seeds are two-stage early on, at Δ = −0.002, 0 and 0.003. The paper's "
    "finished models give 0%, 26% and 100%, and our criterion asks that each tilt send almost "
    "every seed its way."
)

# %% [markdown]
# ## Does a steered model behave like its type?
#
# Steering is only useful if a model that was pushed to two stages also sorts long lists. We go back
# to the small models, and lengthen their lists until they hold all N values of the vocabulary.

# %%
curves = population.learned.measure(by_length, grid, settings.n_sequences)


def lead(k):
    steered = curves[(curves.delta != 0) & (curves.eval_length == k)]
    two, single = (steered[steered.type == kind] for kind in (TWO_STAGE, SINGLE_STAGE))
    return stats.difference(*(own.groupby("seed").token_accuracy.mean() for own in (two, single)))


leads = {k: lead(k) for k in (N // 2, N)}
nb.table(pd.DataFrame(leads.items(), columns=["K", "token accuracy, two-stage minus single"]))

# %% tags=["hide-input"]
parts = {f"Δ = {delta:g}".replace("-", "−"): curves[curves.delta == delta] for delta in rates.index}
nb.figure(
    "lengths",
    sweep_plots.length_panels(parts, 4, K, settings.show_seeds),
    curves,
    "**Accuracy on lists of other lengths, at each Δ** (the paper's Figure 6, bottom). Thin lines "
    "are seeds, and thick lines are each type's mean. The axis does not start at zero. In the "
    "paper's figure, two-stage models generalise at every Δ, and single-stage models at none.",
    alt="For each Δ, token accuracy against list length for two-stage and single-stage seeds.",
)
clear = [own.clearly_above(0) for own in leads.values()]
nb.say(
    "**This run cannot say:** it needs steered models of both types."
    if pd.isna(leads[N].value)
    else f"**{'Yes' if all(clear) else 'In part' if any(clear) else 'Not clearly'}.** Among the "
    f"steered models, the two-stage ones lead in token accuracy by {leads[N]:z.2f} on the whole "
    f"vocabulary, and by {leads[N // 2]:z.2f} on lists half as long."
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
PAPERS_TILT = 0.003
nb.answer(
    nb.holds("S24", "S25"),
    "Yes, with a tilt as slight as the paper's."
    if max(up, -down) <= PAPERS_TILT
    else "Yes, though our small models need a larger tilt than the paper's.",
    "No. The tilts that we tried do not send almost every seed both ways.",
    f"With no tilt, {rates[0].value:.0%} of seeds give a two-stage model."
    if pd.notna(rates[0].value)
    else "",
    *(f"A larger {layer} layer can take that to {share.value:.0%}." for layer, share, _ in sides),
)

# %% [markdown]
# The [next chapter](initial_scale.ipynb) asks what steering too hard costs.

# %% [markdown]
# ## Things to try
#
# 1. In the seed by hand, put 2 in place of `population.table.seed.min()`, and then 10. At which
#    tilt does each change type?
#    <details><summary>What to expect</summary>Seed 2 is two-stage at every tilt but the most
#    negative. Seed 10 goes back and forth. A slight tilt does not fix the type of any one
#    seed.</details>
# 2. Set `removed = RemoveAttention(0)` there. Does a much larger second layer take over the whole
#    task?
#    <details><summary>What to expect</summary>No. At every tilt, the model sorts next to nothing
#    without attention 1. Steering adds a second stage, and does not replace the first.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell, where a new value of Δ
# trains new models, in about half a minute each:
#
# ```bash
# circuitbook run sorting/steering -p deltas -0.02,0.04
# ```

# %% [markdown]
# ## How sure is this?
#
# By default, these models have N = 64 values and lists of K = 8, which is [smaller than the
# paper's](../../book/guide/departures.md#the-sweeps). Only their type matters here, so they are
# also smaller than those of the earlier chapters. Each criterion takes the best Δ on its side, and
# the interval, which is Wilson's, does not allow for that choice. A verdict needs 8 seeds. On long
# lists, each seed counts once for each type, because its models at several Δ are not independent.
#
# The models of `sorting/paper-start` depart from the paper only in their arithmetic, and in being
# stopped early. An early type need not be the final one. We can check our rule for it on the
# finished models of this shape, from their learning curves, though those had another batch and
# rate. The runs of `sorting/mechanism`, at a larger shape, do begin at the paper's batch and rate,
# and continue with a smaller batch. The table has each one's loss of token accuracy without
# attention 2 where that change comes, at step 300, beside its final type.

# %% tags=["hide-input"]
nb.say(f"The early rule gives the final type of {sum(checks)} of {len(checks)} finished models.")


def then_and_at_last(model):
    curve = pd.DataFrame(model.card.curve)  # its first point is the last of the earlier run
    lost = (curve.token_accuracy - curve.token_accuracy_without_attn_1).iloc[0]
    needs_second = curve.sample_accuracy_without_attn_1.iloc[-1] <= TWO_STAGE_ACCURACY
    kinds = [TWO_STAGE if is_two else SINGLE_STAGE for is_two in (lost >= STAGED, needs_second)]
    return model.seed, lost, *kinds


continued = map(then_and_at_last, nb.shipped("sorting/mechanism"))
nb.table(pd.DataFrame(continued, columns=["seed", "lost early", "early type", "final type"]), 2)
nb.audit()
