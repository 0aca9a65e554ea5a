# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Hijacking each attention
#
# *Transformers Learn Two Competing Sorting Algorithms*, §4.1 and Appendix 22, Figure 4
#
# **Does control of the answer pass from attention 1 to attention 2 as the gap grows?** The *gap* is
# the distance from the value that a sorter has just written to the next one up, its *successor*.
# [Two-stage models](two_algorithms.ipynb) need both attention layers to find it. A *hijack* forces
# one layer to look at a wrong value, a *decoy*, and succeeds if the model writes that. For
# attention 1, we hijack only its *direct path* to the answer, and hold attention 2 as it was.
#
# The paper finds that attention 1 has some direct control at small gaps, which fades, and that
# attention 2 has almost complete control at every gap.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
group = None  # None is the nearest to the paper's; with seeds or a recipe setting, sorting/main
models = None  # a file, folder or glob of your own, in place of the group
compare = None  # a second group, whose verdicts are shown beside these
n_sequences = 1000  # the lists that decide a model's type
n_events = 200  # the lists built for each gap and decoy
gaps = None  # None is the paper's, scaled to this task
offsets = None  # how far above the current value the decoys lie
show_seeds = True  # draw a thin line for each seed
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
from itertools import cycle

import torch

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.interventions import ForceAttention, Freeze, attn, mlp  # noqa: F401
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting.gaps import (
    choose_gaps,
    choose_offsets,
    hijack,
    papers_hijacks,
    scaled,
)
from circuitbook.papers.sorting.solution_types import TWO_STAGE, TYPES

settings = nb.start(globals(), "sorting/hijacks", audit_last=True)
GROUP = nb.nearest("sorting/paper-kind")
task = nb.recipe("sorting", min_layers=2, group=GROUP).task
grid = choose_gaps(task, settings.gaps)
aims = choose_offsets(task, grid, settings.offsets)
# From the authors' data, by gap: the farthest offset, then each hijack's success at the nearest
# offset and at that one. From gap 40 on, they are bounds over all offsets.
PAPER = {
    1: (20, (0.46, 0.44), (0.72, 0.18)),
    5: (30, (0.25, 0.14), (0.84, 0.30)),
    10: (45, (0.045, 0.02), (0.97, 0.55)),
    20: (80, (0.05, 0.01), (1.0, 0.85)),
    40: (160, (0.025, 0.025), (0.89, 0.89)),
    60: (200, (0.08, 0.08), (0.93, 0.93)),
}
PAPER = {scaled(task, [gap])[0]: (*scaled(task, row[:1]), *row[1:]) for gap, row in PAPER.items()}
farthest = {gap: row[0] for gap, row in PAPER.items() if gap < row[0] < task.vocab}

# %% [markdown]
# ## The two hijacks
#
# `ForceAttention` puts all of a layer's weight, at the positions `queries`, on the positions
# `keys`. Code counts layers from 0, so attention 1 is layer 0. A change to attention 1 would also
# reach the answer through attention 2. To test its *direct* path, `Freeze` holds attention 2's
# output at what it was in the clean run. That path still passes through both MLPs.


# %%
def hijacks(queries, keys):
    """The experiments, by name. Change one or add one, and everything below follows."""
    return {
        "direct": [ForceAttention(0, queries, keys), Freeze(attn(1))],
        "second": [ForceAttention(1, queries, keys)],
    }


# %% [markdown]
# ## One list by hand
#
# The model's input is the list, a separator, and the values written so far. At each step, our decoy
# is the value *after* the successor. These are ordinary gaps, at which the paper expects the second
# hijack to work, and the direct one mostly to fail.

# %%
population = nb.population(GROUP)
model = nb.shown(population)

values = task.fresh(1).prompts[0, :-1].tolist()  # a random list, without its separator
tokens, in_order = task.encode(values).inputs, sorted(values)
print("the list:", *values)

for current, successor, decoy in zip(in_order[:6], in_order[1:], in_order[2:], strict=False):
    step = len(values) + 1 + in_order.index(current)  # where it has just written `current`
    keys = torch.tensor([[values.index(decoy)]])
    experiments = hijacks([step], keys)
    written = {
        name: model(tokens, edits)[0, step].argmax().item()
        for name, edits in {"clean": [], **experiments}.items()
    }
    print(f"after {current:3}, successor {successor:3}, decoy {decoy:3}: writes {written}")

# %% [markdown]
# Each line is one step, under each hijack in turn. A hijack that makes the model write the decoy
# has control of that step. One that leaves the successor in place has been outvoted by the other
# layer.

# %% tags=["hide-input"]
papers = papers_hijacks([step], keys)
nb.is_papers_experiment(all(experiments.get(name) == papers[name] for name in papers))
nb.draw_paths(
    model.config.n_layers,
    experiments,
    "**The hijacks.** Each part reads the residual stream and adds its output to it, and the "
    "readout turns the sum into a prediction.",
)
cases = {f"the last step, “{name}”": (tokens, edits) for name, edits in experiments.items()}
nb.in_lab([model], cases)

# %% [markdown]
# ## Which layer has control at each gap?
#
# We build lists that hold a current value i, its successor i + *gap*, and a decoy i + *offset*, and
# hijack that one step. A hijack succeeds if the model writes the decoy. We also count the lists on
# which `direct` and `second` *each* succeed, in separate runs.

# %%
print("for each gap, the decoys' offsets:", *aims.items(), sep="\n")
drawn = {gap: sorted({*own, farthest.get(gap, own[0])}) for gap, own in aims.items()}
# `measure` calls hijack(model, …) on each model that learned to sort, and stacks the tables.
every = population.learned.measure(hijack, drawn, settings.n_events, hijacks)
rates = every.loc[[row.offset in aims[row.gap] for row in every.itertuples()]]
two_stage = rates[rates.type == TWO_STAGE]
nb.source(hijack)

# %% tags=["hide-input"]
COLOURS = {"direct": style.COLOURS["attention 1"], "second": style.COLOURS["attention 2"]}
NAMES = {"direct": "attention 1's direct path", "second": "attention 2"}


def draw(ax, frame, x):
    plots.curves(ax, frame, x, "both", "both, on one list", False, color=style.BLACK, linewidth=1)
    spare = cycle([style.ORANGE, style.SKY, style.VERMILION, style.BLUE])
    for name, marker in zip(experiments, cycle("^osD")):
        colour, label = COLOURS.get(name) or next(spare), NAMES.get(name, name)
        plots.curves(ax, frame, x, name, label, settings.show_seeds, color=colour, marker=marker)


figure, axes = style.grid(len(aims), columns=3, height=1.8, sharey=True)
for ax, gap in zip(axes, aims, strict=True):
    draw(ax, every[(every.type == TWO_STAGE) & (every.gap == gap)], "offset")
    for name, ends in zip(COLOURS, PAPER.get(gap, ())[1:], strict=False):
        look = style.PAPER | {"color": COLOURS[name], "markersize": 8, "zorder": 5}
        ax.plot([gap + 1, PAPER[gap][0]], ends, **look)
    plots.fraction_axis(ax, "decoy's offset" if ax in axes[-3:] else "", "", f"gap {gap}")
axes[0].plot(sum(aims[1]) / len(aims[1]), 0.2, label="the paper", **style.PAPER)
figure.supylabel("decoy written", fontsize="medium")
plots.legend(figure)
nb.figure(
    "hijacks",
    figure,
    every[every.type == TWO_STAGE],
    "**Hijack success in two-stage models** (the paper's Figure 4). A decoy's offset is its "
    "distance above the current value. Thin lines are seeds. Diamonds are the authors' rates; at "
    "the two largest gaps, only an upper bound for attention 1 and a lower one for attention 2. "
    "The line without markers counts the lists on which both hijacks succeed, each in its own run.",
    alt="For each gap, the success of each hijack against the decoy's offset.",
    main=True,
)

kinds = [kind for kind in TYPES if kind == TWO_STAGE or kind in set(rates.type)]
figure, axes = style.grid(len(kinds), 2, height=2.6, sharey=True)
for ax, kind in zip(axes, kinds, strict=True):
    draw(ax, rates[rates.type == kind], "gap")
    plots.fraction_axis(ax, "gap", "decoy written" if kind == TWO_STAGE else "", kind)
    plots.log_axis(ax, aims)
plots.legend(figure)
nb.figure(
    "control",
    figure,
    rates.groupby(["type", "seed", "gap"])[[*experiments, "both"]].mean(),
    "**The same rates by gap,** averaged over the offsets that are printed above, on "
    f"{settings.n_events} lists each. Those leave out the paper's farthest offsets, to which the "
    "first figure goes on. In single-stage models, only attention 1 should matter.",
    alt="The success of each hijack against the gap, for each type of model.",
)


# %%
def by_seed(name, gap, rates=two_stage):
    return rates[rates.gap == gap].groupby("model")[name].mean()


largest = max(aims)
nb.say(
    " ".join(
        f"**Hijacking {NAMES.get(name, f'“{name}”')}** succeeds {by_seed(name, 1).mean():.0%} of "
        f"the time at gap 1, and {by_seed(name, largest).mean():.0%} at gap {largest}."
        for name in experiments
    )
    if len(two_stage)
    else "This run has no two-stage model to measure."
)

# %% [markdown]
# ## Answer


# %% tags=["hide-input", "scoring"]
def fading(rates):
    return {"fades": stats.mean(by_seed("direct", 1, rates) - by_seed("direct", largest, rates))}


def weakest(rates):
    by_gap = (stats.mean(by_seed("second", gap, rates)) for gap in aims)
    return {"worst": min(by_gap, key=lambda each: each.value)}


on, at_one = population.of_type(TWO_STAGE), two_stage[two_stage.gap == 1]
blank = on.untrained().measure(hijack, aims, 5, hijacks)
nb.score("S09", on, **fading(two_stage), nulls={"untrained": fading(blank)})
nb.score(
    "S10",
    on,
    **weakest(two_stage),
    nearest=stats.mean(at_one[at_one.offset == min(aims[1])].second),
    farthest=stats.mean(at_one[at_one.offset == max(aims[1])].second),
    nulls={"untrained": weakest(blank)},
)
smaller = at_one[["direct", "second"]].min(axis=1).groupby(at_one.model).mean()
nb.score("S11", on, joint=stats.mean(by_seed("both", 1)), smaller=stats.mean(smaller))

gains = by_seed("second", largest).mean() > by_seed("second", 1).mean()
nb.answer(
    nb.holds("S09"),
    {
        True: "Yes. Attention 1's direct control fades, and attention 2 has control at every gap.",
        False: "Only in part. Attention 1's direct control fades, but attention 2's is incomplete.",
        None: "Only in part. Attention 1's direct control fades, but attention 2's test is weak.",
    }[nb.holds("S10")],
    "No. Attention 1's direct control does not clearly fade as the gap grows.",
    f"Hijacking attention 1's direct path succeeds {by_seed('direct', 1).mean():.0%} of the time "
    f"at the smallest gap, and {by_seed('direct', largest).mean():.0%} at the largest.",
    f"Hijacking attention 2 works {'better' if gains else 'no better'} at the largest gap, and "
    f"succeeds {weakest(two_stage)['worst'].value:.0%} of the time at its worst gap.",
)

# %% [markdown]
# The [next chapter](hints.ipynb) asks what attention 1 passes on to attention 2.

# %% [markdown]
# ## Things to try
#
# 1. Add `"whole": [ForceAttention(0, queries, keys)]` to `hijacks`, which leaves attention 2 free
#    to react. Does it undo the hijack, or follow it?
#    <details><summary>What to expect</summary>It succeeds about as often as the direct hijack:
#    sometimes at gap 1, and seldom at larger gaps. Attention 2 does not follow it to the
#    decoy.</details>
# 2. Add `"no_mlp": [ForceAttention(0, queries, keys), Freeze(attn(1)), Freeze(mlp(0))]`. Does
#    attention 1 reach the answer by itself, or through the first MLP?
#    <details><summary>What to expect</summary>Through the MLP. With that frozen too, the hijack
#    almost never succeeds.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell, on the small sorters that
# naming seeds gives:
#
# ```bash
# circuitbook run sorting/hijacks -p seeds 0-15 -p gaps "1, 8"
# ```

# %% [markdown]
# ## How sure is this?
#
# The paper's figure has sorters with N = 512 values and lists of K = 32. By default we use N = 256
# and K = 16, with nearly the same mean gap, because [those of ours work as the paper's
# do](../../book/guide/departures.md#sorters). Set `group = "sorting/mechanism"` for the larger
# ones.
#
# The first figure goes on to the paper's farthest offsets. The verdicts keep to those that we fixed
# first: up to three times the gap, and further at the smallest gaps.
#
# The paper's text puts the attention-2 hijack near 100% at every gap. The data in its authors'
# repository (†) has it at 72% at gap 1 for the nearest decoy, falling to 18% for the farthest.
# Their plotting script also draws the joint rate as the smaller of the two rates, where the text
# describes both succeeding on the same inputs. We score the text's version of each, and show the
# other beside it. As a *null control*, we hijack the same seeds before training, on a few lists,
# in case any network writes the value that it is made to look at.

# %% tags=["hide-input"]
nb.audit()
