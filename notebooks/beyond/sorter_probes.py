# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is represented computed in the sorters?
#
# *Our own study. It turns the method of Represented Is Not Computed on the other paper's models.*
#
# **Does a probe find the answer in a part of a sorter that goes unused?** The digits paper shows
# that a *probe*, a linear fit, can [read a quantity](../digits/probes.ipynb) that the model [does
# not use](../digits/patch_route.ipynb). Sorters offer a clean test. A *two-stage* sorter needs its
# second attention layer, and in a *single-stage* one [that layer is
# idle](../sorting/two_algorithms.ipynb). A sorter's answer is the next value, the *successor*. That
# is easy to guess from the current value, so we probe for the *gap* between the two.
#
# If a probe read the gap from the idle layer, probing alone would mistake one algorithm for the
# other.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
group = "sorting/main"
models = None  # a file, folder or glob of your own, in place of the group
n_sequences = 200  # the lists behind each probe
n_events = 200  # the pairs of lists behind each patch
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
from circuitbook.interventions import Replace, attn
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting import cases
from circuitbook.papers.sorting.components import probe_components, swap_components
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE, TYPES

settings = nb.start(globals(), "beyond/sorter_probes", audit_last=True)
task, depth = nb.recipe("sorting", min_layers=2).task, nb.recipe("sorting").model.n_layers
sources, donors = cases.moved_successor(task, settings.n_events)
NAMES = {"EMBED": "e"} | {
    f"{part}({index})": f"{part[0]}{index + 1}"
    for index in range(depth)
    for part in ("attn", "mlp")
}

# %% [markdown]
# ## One patch by hand
#
# A *patch* tests whether a part is used. We take two lists that differ only in the successor at one
# step. The model sorts the first, the *source*. At that step, we replace the output of *attention
# 2*, the second attention layer, with the one that it has for the other list, the *donor*. If the
# model uses that output, its answer should change. If it uses nothing else, it should write the
# donor's successor.

# %%
population = nb.population()
source, donor = sources[:1], donors[:1]
successor, step = source.targets[0].max(0)  # only that step has a target
row = task.length + step

for model in [nb.shown(population, kind) for kind in TYPES]:
    own, theirs = (model.run(e.inputs, record=["attn_out"])["attn_out", 1] for e in (source, donor))
    own[:, row] = theirs[:, row]
    patch = Replace(attn(1), value=own)
    written = model(source.inputs, [patch])[0, row].argmax()
    print(
        f"seed {model.seed} writes {written}: "
        f"the source has {successor}, and the donor {donor.targets.max()}"
    )

# %% [markdown]
# With the defaults, the two-stage model no longer writes the source's successor, so it does use
# attention 2. It does not write the donor's either, so that is not all that it uses. The
# single-stage model answers as if nothing had happened.

# %% tags=["hide-input"]
nb.draw_paths(depth, {"": [patch]}, "**The patch.** Everything after it sees the donor's output.")

# %% [markdown]
# ## What is represented, and what is used
#
# At each step the residual stream is a sum: the current value's embedding e, and the outputs of
# each attention (a1, a2) and MLP (m1, m2). We fit a probe to each part alone, and score it on
# held-out steps by R², where 1 is perfect and 0 is no better than the mean. The successor is a poor
# target by itself, because it is always a little above the current value, so even e predicts it
# well. The *gap* to the successor needs the list, and is our main target.
#
# Then we patch each part in turn. The replacement is seen by everything after it, or only by the
# *readout*, which turns the stream into the answer.

# %%
learned, examples = population.learned, task.fresh(settings.n_sequences)
probes = learned.measure(probe_components, examples)
probes["before"] = learned.measure(lambda model: probe_components(model.untrained(), examples)).r2
swaps = learned.measure(swap_components, sources, donors)
nb.source(probe_components, swap_components)

# %% tags=["hide-input"]
figure, axes = style.panels(2, 2, height=1.8, sharex=True)
parts = {
    "probe: the successor": probes[probes.target == "successor"],
    "probe: the gap": probes[probes.target == "gap"],
    "patch: seen by everything after": swaps[swaps.path == "all"],
    "patch: seen by the readout alone": swaps[swaps.path == "direct"],
}
for ax, (title, frame) in zip(axes.flat, parts.items(), strict=True):
    column, label = ("r2", "R²") if "r2" in frame else ("donors", "donor's answer")
    plots.points_by_type(ax, frame, frame.component.map(list(NAMES).index).astype(float), column)
    plots.fraction_axis(ax, "", label, title)
    ax.set_xticks(range(len(NAMES)), NAMES.values())
    ax.set_xlim(-0.5, len(NAMES) - 0.5)
    if column == "r2":
        before = frame.groupby("component").before.mean().reindex(NAMES).to_numpy()
        ax.plot(before, "_", color=style.BLACK, ms=26, mew=1.5, label="before training")
        ax.set_ylim(min(-0.04, probes.r2.min() - 0.04))
plots.legend(figure)
nb.figure(
    "components",
    figure,
    parts,
    "**What each part holds (above), and what the answer takes from it (below).** The parts are "
    "the current value's embedding e, and each layer's attention (a) and MLP (m), so a2 is the "
    "idle one in single-stage models. Above: a probe's R², where 1 is perfect. Below: how often "
    "taking that part from another list, the donor, brings the donor's answer. Both lists have "
    "the same e. Each point is a model.",
    alt="Probe scores and patching effects for the five parts of the residual stream, by type.",
    main=True,
)

# %% [markdown]
# The gap is a difference, so a part that holds only the successor can score zero on it. The table's
# fourth column therefore gives the probe the current value too.


# %%
def readable(kind, part, target="gap"):
    return probes[(probes.type == kind) & (probes.component == part) & (probes.target == target)]


def changed(kind, part):
    return swaps[(swaps.type == kind) & (swaps.component == part) & (swaps.path == "all")].changed


rows = [
    {
        "type": kind,
        "part": NAMES[part],
        "R² of the gap": stats.mean(readable(kind, part).r2),
        "given the current value": stats.mean(readable(kind, part, "conditional gap").r2),
        "answers that a patch changes": stats.mean(changed(kind, part)),
    }
    for kind in TYPES
    for part in list(NAMES)[1:]
]
nb.table(pd.DataFrame(rows), digits=2)

idle, moved = readable(SINGLE_STAGE, "attn(1)"), changed(SINGLE_STAGE, "attn(1)")
given = {kind: readable(kind, "attn(1)", "conditional gap").r2.mean() for kind in TYPES}
easy = {part: readable(SINGLE_STAGE, part, "successor").r2.mean() for part in ("attn(1)", "EMBED")}
nb.say(
    "In single-stage models, the successor reads from the idle attention with an R² of "
    f"{easy['attn(1)']:z.2f}, but from the current value's embedding alone with "
    f"{easy['EMBED']:z.2f}. Given the current value, the gap reads from attention 2 with "
    f"{given[SINGLE_STAGE]:z.2f} where it is idle, and with {given[TWO_STAGE]:z.2f} where it is "
    "used."
    if all(len(readable(kind, "attn(1)")) for kind in TYPES)
    else "This run lacks one of the two types, so it cannot compare them."
)
if len(moved):
    nb.say(
        f"Patching the idle attention changes {moved.mean():.1%} of the single-stage models' "
        "answers, and patching their first MLP changes "
        f"{changed(SINGLE_STAGE, 'mlp(0)').mean():.0%}."
    )

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
nb.score(
    "X03",
    learned,
    r2=stats.mean(idle.r2),
    gain=stats.mean(idle.r2 - idle.before),
    changed=stats.mean(moved),
    contrast=stats.difference(changed(TWO_STAGE, "attn(1)"), moved),
)

used = readable(TWO_STAGE, "attn(1)").r2.mean()
nb.answer(
    nb.holds("X03"),
    "Yes. Here too, represented is not computed.",
    "Inconclusive. Our probe finds no gap there, but misses it even where the part is used."
    if used < 0.25
    else "No. We found no sign of it, though a linear probe could miss it.",
    f"A probe reads the gap from the idle attention with an R² of {idle.r2.mean():z.2f}, and from "
    f"the same attention in two-stage models with {used:z.2f}.",
    f"Taking the idle attention's output from another list changes {moved.mean():.1%} of answers.",
)

# %% [markdown]
# A linear probe can miss what is stored in another form, so a low R² does not show that a part
# lacks the gap. The patches do not depend on how it is stored.

# %% [markdown]
# ## Things to try
#
# 1. In the patch by hand, use attention 1: change the layer in both `"attn_out", 1` and `attn(1)`
#    to 0.
#    <details><summary>What to expect</summary>The two models change places. The single-stage one
#    now writes the donor's successor, since attention 1 is all that it goes by. On this pair, the
#    two-stage one keeps the source's.</details>
# 2. Take other pairs, such as `sources[1:2]` and `donors[1:2]`. Whose successor does each model
#    write?
#    <details><summary>What to expect</summary>The two-stage model writes the donor's more often
#    than not, and otherwise the source's or neither. The single-stage model keeps the
#    source's.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run beyond/sorter_probes -p seeds 0-15
# ```

# %% [markdown]
# ## How sure is this?
#
# The control for each probe is the same model before training, and the figure's dashes are its mean
# over both types. We added the probe that is given the current value after seeing the results, and
# it changes no verdict.

# %% tags=["hide-input"]
nb.audit()
