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
# **Does control of the answer pass from attention 1 to attention 2 as the gap grows?** A sorter
# reads a list, and writes it in order. At each step it holds the value that it has just written,
# and must find the next one up, its *successor*. The distance between the two is the *gap*.
# [Two-stage models](two_algorithms.ipynb) need both of their attention layers for this, and
# single-stage models only the first.
#
# To see which layer is in control, we force it to look at a wrong value, a *decoy*, and check
# whether the model writes that value. The paper finds that attention 1 has some direct control at
# small gaps, which fades, and that attention 2 has almost complete control at every gap.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
group = "sorting/main"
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
from circuitbook.papers.sorting.gaps import choose_gaps, choose_offsets, hijack, papers_hijacks
from circuitbook.papers.sorting.solution_types import TWO_STAGE, TYPES

settings = nb.start(globals(), "sorting/hijacks")
task = nb.recipe("sorting", min_layers=2).task
grid = choose_gaps(task, settings.gaps)
aims = choose_offsets(task, grid, settings.offsets)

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
# The model's input is the list, a separator, and the values written so far. At each step, our
# decoy is the value *after* the successor.

# %%
population = nb.population()
model = nb.shown(population)

values = task.fresh(1).prompts[0, :-1].tolist()  # a random list, without its separator
tokens, in_order = task.encode(values).inputs, sorted(values)
print("the list:", *values)

for current, successor, decoy in zip(in_order[:6], in_order[1:], in_order[2:], strict=False):
    step = len(values) + 1 + in_order.index(current)  # where it has just written `current`
    experiments = hijacks([step], torch.tensor([[values.index(decoy)]]))
    written = {
        name: model(tokens, edits)[0, step].argmax().item()
        for name, edits in {"clean": [], **experiments}.items()
    }
    print(f"after {current:2}, successor {successor:2}, decoy {decoy:2}: writes {written}")

# %% tags=["hide-input"]
papers = papers_hijacks([step], torch.tensor([[0]]))
nb.is_papers_experiment(all(repr(experiments.get(name)) == repr(papers[name]) for name in papers))
nb.draw_paths(
    model.config.n_layers,
    experiments,
    "**The hijacks.** Each part reads the residual stream and adds its output to it, and the "
    "readout turns the sum into a prediction.",
)

# %% [markdown]
# ## Every gap and seed
#
# We build lists that hold a current value i, its successor i + *gap*, and a decoy i + *offset*,
# and hijack that one step. A hijack succeeds if the model writes the decoy. We also count the
# lists on which `direct` and `second` *each* succeed, in separate runs. Single-stage models serve
# as a baseline: there, only attention 1 should matter.

# %%
print("for each gap, the decoys' offsets:", aims)
# `measure` calls hijack(model, …) on each model that learned to sort, and stacks the tables.
rates = population.learned.measure(hijack, aims, settings.n_events, hijacks)
two_stage = rates[rates.type == TWO_STAGE]
nb.source(hijack)

# %% tags=["hide-input"]
COLOURS = {"direct": style.COLOURS["attention 1"], "second": style.COLOURS["attention 2"]}


def draw(ax, frame, x):
    plots.curves(ax, frame, x, "both", "each succeeds", False, color=style.BLACK, linewidth=1)
    spare = cycle([style.ORANGE, style.SKY, style.VERMILION, style.BLUE])
    for name, marker in zip(experiments, cycle("^osD")):
        colour = COLOURS.get(name) or next(spare)
        plots.curves(ax, frame, x, name, name, settings.show_seeds, color=colour, marker=marker)


figure, axes = style.grid(len(aims), columns=3, height=2.3, sharey=True)
for ax, gap in zip(axes, aims, strict=True):
    draw(ax, two_stage[two_stage.gap == gap], "offset")
    plots.fraction_axis(ax, "offset", "decoy written" if ax in axes[::3] else "", f"gap {gap}")
    ax.set_xticks(aims[gap])
plots.legend(figure)
nb.figure(
    "hijacks",
    figure,
    two_stage,
    f"**Hijack success in two-stage models** (after the paper's Figure 4), on "
    f"{settings.n_events} lists a point. Thin lines are seeds, and thick lines are means.",
    alt="For each gap, the success of each hijack against the decoy's offset.",
)

figure, axes = style.panels(1, 2, sharey=True)
for ax, kind in zip(axes, TYPES, strict=True):
    draw(ax, rates[rates.type == kind], "gap")
    plots.fraction_axis(ax, "gap", "decoy written" if kind == TWO_STAGE else "", kind)
    plots.log_axis(ax, aims)
plots.legend(figure)
nb.figure(
    "control",
    figure,
    rates.groupby(["type", "seed", "gap"])[[*experiments, "both"]].mean(),
    "**The same rates, averaged over the offsets**, beside those of single-stage models.",
    alt="The success of each hijack against the gap, in two-stage and in single-stage models.",
)

# %% [markdown]
# ## Verdicts
#
# The paper's text puts the attention-2 hijack near 100% at every gap. The data in its authors'
# repository (†) has it at 72% at gap 1 for the nearest decoy, falling to 18% for the farthest.
# Their plotting script also draws the joint rate as the smaller of the two rates, where the text
# describes both succeeding on the same inputs. We score the text's version of each, and show the
# other beside it.


# %%
def by_seed(name, gap):
    return two_stage[two_stage.gap == gap].groupby("model")[name].mean()


on = population.of_type(TWO_STAGE)  # the models that these verdicts rest on
largest, at_one = max(aims), two_stage[two_stage.gap == 1]
nb.score("S09", on, fades=stats.mean(by_seed("direct", 1) - by_seed("direct", largest)))
nb.score(
    "S10",
    on,
    worst=min((stats.mean(by_seed("second", gap)) for gap in aims), key=lambda each: each.value),
    nearest=stats.mean(at_one[at_one.offset == min(aims[1])].second),
    farthest=stats.mean(at_one[at_one.offset == max(aims[1])].second),
)
smaller = at_one[["direct", "second"]].min(axis=1).groupby(at_one.model).mean()
nb.score("S11", on, joint=stats.mean(by_seed("both", 1)), smaller=stats.mean(smaller))

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
nb.answer(
    nb.holds("S09"),
    "Yes. Attention 1's direct control fades, and attention 2 controls the answer at every gap."
    if nb.holds("S10")
    else "Only in part. Attention 1's direct control fades, but attention 2's is not complete.",
    "No. Attention 1's direct control does not clearly fade as the gap grows.",
    *(
        f"The “{name}” hijack makes two-stage models write the decoy {by_seed(name, 1).mean():.0%} "
        f"of the time at gap 1, and {by_seed(name, largest).mean():.0%} at gap {largest}."
        for name in experiments
    ),
)

# %% [markdown]
# The [next chapter](hints.ipynb) asks what attention 1 passes on to attention 2.

# %% [markdown]
# ## Things to try
#
# - Add `"whole": [ForceAttention(0, queries, keys)]` to `hijacks`, which leaves attention 2 free
#   to react. Does it undo the hijack, or follow it?
# - Add `"no_mlp"`, a copy of the direct hijack with `Freeze(mlp(0))` in it too. Does attention 1
#   reach the answer by itself, or through the first MLP?
# - Try both hijacks on a list of your own in the [sorting lab](../../book/lab/sorting.md).
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/hijacks -p seeds 0-15 -p gaps "1, 8"
# ```
