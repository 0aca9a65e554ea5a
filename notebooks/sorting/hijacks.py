# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Hijacking each attention
#
# *Transformers Learn Two Competing Sorting Algorithms*, §4.1 and Appendix 22, Figure 4
#
# **If one attention layer is made to look at the wrong value, does the model write that value?**
# Removing a layer shows that it is needed. Steering it shows that it is in control. The paper
# finds that attention 1 has some direct control at small gaps, and that attention 2 takes over at
# large ones.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
group = "sorting/main"
compare = "sorting/paper-size"  # a second group, on which to check the verdicts
n_sequences = 1000
n_events = 200
gaps = None
offsets = None
show_seeds = True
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
from circuitbook.notebook.chapter import Chapter
from circuitbook.papers.sorting.gaps import choose_gaps, choose_offsets, hijack
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE

chapter = Chapter(globals())
settings = chapter.settings
task = chapter.recipe(min_layers=2).task
aims = choose_offsets(task, choose_gaps(task, settings.gaps), settings.offsets)
chapter.glue(events=settings.n_events)

# %% [markdown]
# ## The two hijacks
#
# Take a step whose current value is i, whose successor is i + *gap*, and whose list also holds a
# decoy, i + *offset*. We put all of one attention layer's weight, at that step only, on the decoy.
# The hijack succeeds if the model writes the decoy.
#
# - **Direct path of attention 1:** `[ForceAttention(0, …), Freeze(attn(1))]`. The forced output
#   reaches both MLPs and the readout, while attention 2 keeps the output that it had in the clean
#   run.
# - **Attention 2:** `[ForceAttention(1, …)]`. The first layer is untouched.
# - **Both:** the share of lists on which each hijack, run separately, succeeds.
#
# Each pair of gap and offset gets {glue:text}`events` built lists. Single-stage models are the
# control.

# %%
population = chapter.population()
rates = population.learned.measure(hijack, aims, settings.n_events)
two_stage = rates[rates.type == TWO_STAGE]

# %% tags=["hide-input", "remove-output"]
PATHS = {
    "direct": ("attention 1, direct path", style.COLOURS["attention 1"], "^"),
    "second": ("attention 2", style.COLOURS["attention 2"], "o"),
    "both": ("both", style.BLACK, "x"),
}
figure, axes = style.grid(len(aims), columns=3, height=2.3, sharey=True)
for ax, gap in zip(axes, aims, strict=True):
    for path, (label, colour, marker) in PATHS.items():
        own = two_stage[two_stage.gap == gap]
        plots.curves(
            ax, own, "offset", path, label, settings.show_seeds, color=colour, marker=marker
        )
    plots.fraction_axis(ax, "offset", "success" if ax in axes[::3] else "", f"gap {gap}")
    ax.set_xticks(aims[gap])
plots.legend(figure)
chapter.figure("hijacks", figure)

# %% [markdown]
# ```{glue:figure} hijacks
# ---
# alt: >-
#   A line chart for each gap, of hijack success against the decoy's offset, for attention 1's
#   direct path, attention 2 and both.
# ---
# **Hijack success in two-stage models** (the paper's Figure 4). Thin lines are seeds, and thick
# lines are means.
# ```
#
# Here are the same rates averaged over the offsets, beside the control.

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(1, 2, sharey=True)
for ax, kind in zip(axes, (TWO_STAGE, SINGLE_STAGE), strict=True):
    for path, (label, colour, marker) in PATHS.items():
        own = rates[rates.type == kind]
        plots.curves(ax, own, "gap", path, label, settings.show_seeds, color=colour, marker=marker)
    plots.fraction_axis(ax, "gap", "success" if kind == TWO_STAGE else "", kind)
    plots.log_axis(ax, aims)
plots.legend(figure)
chapter.figure("control", figure)

# %% [markdown]
# ```{glue:figure} control
# ---
# alt: >-
#   Two line charts of hijack success against the gap, for two-stage and for single-stage
#   models.
# ---
# **Hijack success by gap and solution type.** Thin lines are seeds, and thick lines are means.
# ```


# %% tags=["hide-input"]
def by_seed(rates, path):
    return rates[rates.type == TWO_STAGE].pivot_table(path, "model", "gap")


def judge(rates, gaps):
    direct, second, both = (by_seed(rates, path).reindex(columns=gaps) for path in PATHS)
    fades = stats.mean(direct[1] - direct[max(gaps)])
    worst = min((stats.mean(second[gap]) for gap in gaps), key=lambda each: each.value)
    joint = stats.mean(both[1])
    return {
        "S09": (fades, fades.low > 0),
        "S10": (worst, worst.value >= 0.9),
        "S11": (joint, 0.05 <= joint.value <= 0.4),
    }


verdicts = judge(rates, list(aims))
chapter.score(
    "S09",
    *verdicts["S09"],
    yes="Attention 1's direct path has more control at gap 1 than at the largest gap.",
    no="Attention 1's direct path does not clearly lose control as the gap grows.",
)

# %% [markdown]
# ## Where the paper and its data differ
#
# The paper's text puts the attention-2 hijack near 100% at every gap. The data in its authors'
# repository has it at 72% at gap 1 for the nearest decoy, falling to 18% for the farthest. Their
# plotting script also draws "both" as the smaller of the two rates, where the text describes a
# joint rate on the same inputs. We score the text's version of each, and show the other beside it.

# %% tags=["hide-input"]
at_one = two_stage[two_stage.gap == 1]
ends = [stats.mean(at_one[at_one.offset == aims[1][end]].second) for end in (0, -1)]
smaller = at_one[["direct", "second"]].min(axis=1).groupby(at_one.model).mean()
chapter.table(
    pd.DataFrame(
        {
            "at gap 1": [
                "attention 2, nearest decoy",
                "attention 2, farthest decoy",
                "the smaller rate",
            ],
            "ours": [*ends, stats.mean(smaller)],
            "the authors' data": ["0.72", "0.18", "about 0.2"],
        }
    )
)
middle = (ends[0].value + ends[1].value) / 2
resembles = "paper's text" if abs(middle - 1) < abs(middle - (0.72 + 0.18) / 2) else "authors' data"
chapter.score(
    "S10",
    *verdicts["S10"],
    yes="Attention 2 controls the answer at every gap.",
    no="Averaged over the decoys, attention 2's control of the answer is only partial.",
    detail=f"At its best gap the rate is {two_stage.groupby('gap').second.mean().max():.2f}. "
    f"At gap 1, our rates are nearer to the {resembles}.",
)
chapter.score(
    "S11",
    *verdicts["S11"],
    yes="At gap 1, there are inputs on which either path can decide the answer.",
    no="At gap 1, the joint rate lies outside the range that would match the paper's.",
)

# %% [markdown]
# ## At the paper's size
#
# We apply the same criteria to the `compare` group. By default that is a few
# [models of the paper's own shape](../guide/departures.md#sorters), so its intervals are wide.


# %% tags=["hide-input"]
def check(population):
    grid = choose_gaps(population.task)
    offsets_by_gap = choose_offsets(population.task, grid)
    return judge(
        population.of_type(TWO_STAGE).measure(hijack, offsets_by_gap, settings.n_events), grid
    )


chapter.compare(check)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "S09",
        "Attention 1's direct control of the answer fades as the gap grows.",
        "Attention 1's direct control of the answer does not clearly fade as the gap grows.",
    ),
    (
        "S10",
        "Attention 2 can steer the answer at every gap.",
        "Attention 2's control is less complete than the paper's text describes.",
    ),
)

# %% [markdown]
# Try both hijacks on a list of your own in the [sorting lab](../lab/sorting.md).
