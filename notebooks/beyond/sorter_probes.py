# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is represented computed in the sorters?
#
# *Our own study. It turns the method of Represented Is Not Computed on the other paper's models.*
#
# **Can a probe tell which parts of a sorter do the work?** The digits paper shows that a quantity
# can be readable from a stream and go unused. Sorters give that warning a clean test, because we
# know of a part that goes unused: a single-stage model's attention 2. If a probe reads the next
# value from it anyway, probing alone would mistake one algorithm for the other.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
group = "sorting/main"
n_sequences = 200
n_events = 200
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import pandas as pd

from circuitbook.analysis import statistics as stats
from circuitbook.notebook import plots, style
from circuitbook.notebook.chapter import Chapter, if_measured
from circuitbook.papers.sorting import cases
from circuitbook.papers.sorting.components import probe_components, swap_components
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE, TYPES

chapter = Chapter(globals())
settings = chapter.settings
recipe = chapter.recipe(min_layers=2)
examples = recipe.task.fresh(settings.n_sequences)
sources, donors = cases.moved_successor(recipe.task, settings.n_events)
names = {"EMBED": "e"} | {
    f"{part}({layer})": f"{part[0]}{layer + 1}"
    for layer in range(recipe.model.n_layers)
    for part in ("attn", "mlp")
}
chapter.glue(lists=settings.n_sequences, pairs=settings.n_events)

# %% [markdown]
# ## What is represented
#
# At each step the residual stream is a sum: the current value's embedding e, and the outputs of
# each attention (a1, a2) and MLP (m1, m2). We fit a linear probe to each part alone, on every step
# of {glue:text}`lists` lists, and score it on held-out steps.
#
# The successor is a poor target by itself, because it is always a little above the current value,
# so even e predicts it well. The *gap* to the successor needs the input, and is our main target.
# The control is each model before training.

# %%
learned = chapter.population().learned
probes = learned.measure(probe_components, examples)
untrained = learned.measure(lambda model: probe_components(model.untrained(), examples))

# %% [markdown]
# ## What is used
#
# We build {glue:text}`pairs` pairs of lists that differ only in the successor at one step. At that
# step we replace one part with the same part from the other list, the *donor*, and see whether the
# model writes the donor's successor. The replacement is seen by everything after it, or, for the
# *direct* path, by the readout alone.

# %%
swaps = learned.measure(swap_components, sources, donors)

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(2, 2, height=2.5, sharex=True)
parts = {
    "probe: the successor": (probes[probes.target == "successor"], "r2"),
    "probe: the gap": (probes[probes.target == "gap"], "r2"),
    "swap: seen by everything after": (swaps[swaps.path == "all"], "donors"),
    "swap: seen by the readout alone": (swaps[swaps.path == "direct"], "donors"),
}
places = {component: place for place, component in enumerate(names)}
for ax, (title, (frame, column)) in zip(axes.flat, parts.items(), strict=True):
    plots.points_by_type(ax, frame, frame.component.map(places).astype(float), column)
    plots.fraction_axis(ax, "", "R²" if column == "r2" else "donor's successor written", title)
    ax.set_xticks(range(len(names)), names.values())
    ax.set_xlim(-0.5, len(names) - 0.5)
for ax, target in zip(axes[0], ("successor", "gap"), strict=True):
    before = untrained[untrained.target == target].groupby("component").r2.mean().reindex(names)
    ax.plot(
        before.to_numpy(),
        "_",
        color=style.BLACK,
        markersize=26,
        markeredgewidth=1.5,
        label="before training",
    )
    ax.set_ylim(min(-0.04, probes.r2.min() - 0.04, before.min() - 0.04))
plots.legend(figure)
chapter.figure("components", figure)

# %% [markdown]
# ```{glue:figure} components
# ---
# alt: >-
#   Four strip charts over the five parts of the residual stream, by solution type. Above, probe
#   scores for the successor and for the gap. Below, how often a swap brings the donor's
#   successor.
# ---
# **What each part holds (above), and what the answer takes from it (below).** Each point is a
# seed. The embedding is not swapped, because both lists have the same current value.
# ```


# %% tags=["hide-input"]
def readable(frame, kind, component, target="gap"):
    own = frame[(frame.type == kind) & (frame.component == component) & (frame.target == target)]
    return own.set_index("model").r2


def changed(kind, component):
    return swaps[
        (swaps.type == kind) & (swaps.component == component) & (swaps.path == "all")
    ].changed


rows = [
    {
        "type": kind,
        "part": names[component],
        "R² of the gap": stats.mean(readable(probes, kind, component)),
        "before training": stats.mean(readable(untrained, kind, component)),
        "answers that a swap changes": stats.mean(changed(kind, component)),
    }
    for kind in TYPES
    for component in list(names)[1:]
]
chapter.table(pd.DataFrame(rows), digits=2)

idle = readable(probes, SINGLE_STAGE, "attn(1)")
held, learned_part = (
    stats.mean(idle),
    stats.mean(idle - readable(untrained, SINGLE_STAGE, "attn(1)")),
)
moved = stats.mean(changed(SINGLE_STAGE, "attn(1)"))
contrast = stats.difference(changed(TWO_STAGE, "attn(1)"), changed(SINGLE_STAGE, "attn(1)"))
represented = held.value >= 0.25 and learned_part.low > 0
unused = moved.value < 0.05 and contrast.low > 0
chapter.score(
    "X03",
    held,
    represented and unused,
    yes="A probe reads the gap from a single-stage model's attention 2, and the answer "
    "does not use it.",
    no="The swaps do not show that only two-stage models use attention 2."
    if represented
    else "A probe reads too little of the gap from a single-stage model's attention 2.",
    detail=f"A swap there changes {moved} of single-stage answers, and {contrast} more of "
    "two-stage answers.",
)

# %% [markdown]
# ## A fairer probe
#
# We added this after seeing the results above, and it changes no verdict. The gap is a difference,
# so a part that holds only the successor can score zero on it. Here the probe is given the current
# value too. We set its score beside the swaps, for every part of both types.

# %% tags=["hide-input"]
fairer = pd.DataFrame(
    {
        "type": kind,
        "part": names[component],
        "R² of the gap, given the current value": stats.mean(
            readable(probes, kind, component, "conditional gap")
        ),
        "answers that a swap changes": stats.mean(changed(kind, component)),
    }
    for kind in TYPES
    for component in list(names)[1:]
)
chapter.table(fairer, digits=2)
decisive = stats.mean(changed(SINGLE_STAGE, "mlp(0)"))
faint = stats.mean(readable(probes, SINGLE_STAGE, "mlp(0)", "conditional gap"))

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        if_measured(represented, held),
        "A probe reads the gap to the next value from a single-stage sorter's attention "
        f"2, with an R² of {held.value:z.2f}.",
        "A probe reads little of the gap to the next value from a single-stage sorter's "
        f"attention 2: its R² is {held.value:z.2f}.",
    ),
    (
        if_measured(unused, moved, contrast),
        f"Swapping that part changes only {moved.value:.1%} of the answers.",
        f"Swapping that part changes {moved.value:.1%} of the answers.",
    ),
    (
        "X03",
        "So here too, represented is not computed.",
        "So this part is not a clear case of something represented and not computed.",
    ),
    (
        if_measured(decisive.value >= 0.9 and faint.value < 0.25, decisive, faint),
        f"The probe errs the other way: the first MLP decides {decisive.value:.0%} of "
        "those models' answers, yet even a probe that is also given the current value "
        f"reads the gap from it with an R² of only {faint.value:z.2f}.",
        f"The first MLP decides {decisive.value:.0%} of those models' answers, "
        "and a probe that is also given the current value "
        f"reads the gap from it with an R² of {faint.value:z.2f}.",
    ),
)

# %% [markdown]
# A linear probe can miss what is stored in another form, so a low R² does not show that a part
# lacks the gap. The swaps do not depend on how it is stored.
