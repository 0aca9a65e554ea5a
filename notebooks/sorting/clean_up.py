# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Used once, then discarded
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 20, Figure 29
#
# **Once a component has fed the next one, does anything else need it?** The final residual stream
# is a sum of five parts: e + a1 + m1 + a2 + m2. The paper describes a pipeline, in which a1
# matters only to the first MLP, and m1 only to the second block, so that the readout could do with
# e + a2 + m2.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
group = "sorting/all-shapes"
vocabs = None
lengths = None
n_sequences = 1000
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
from circuitbook.analysis import statistics as stats
from circuitbook.notebook import plots, style
from circuitbook.notebook.chapter import Chapter
from circuitbook.papers.sorting.pathways import clean_up
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE, TWO_STAGE

chapter = Chapter(globals())
settings = chapter.settings

# %% [markdown]
# ## Two removals, and both together
#
# 1. `Drop(attn(0), [attn(1), mlp(1), READOUT])` hides a1 from everything after the first MLP.
# 2. `Drop(mlp(0), READOUT)` hides m1 from the readout only.
#
# The paper tests each alone, and concludes that both can go. We also test them together. The
# measure is the share of steps at which the prediction stays the same.
#
# The outcomes listed below use the book's usual rule, so the verdicts' counts can differ.
# This appendix has its own rule for the types, which we follow here alone: a model is two-stage if
# its *token* accuracy without attention 2 is below 0.9. The models are the same grid as in [What
# attention 2 reads](mlp1_only.ipynb).

# %%
results = chapter.grid().learned.measure(clean_up, settings.n_sequences)
results["type"] = (results.ablated_token_accuracy < 0.9).map({True: TWO_STAGE, False: SINGLE_STAGE})

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(1, 3, height=3.2, sharey=True)
titles = {"no_a1": "a1 removed", "no_m1": "m1 removed", "neither": "both removed"}
for ax, (column, title) in zip(axes, titles.items(), strict=True):
    plots.strips_by_shape(ax, results, column)
    plots.fraction_axis(ax, "", "agreement" if column == "no_a1" else "", title)
plots.legend(figure)
chapter.figure("agreement", figure)

# %% [markdown]
# ```{glue:figure} agreement
# ---
# alt: >-
#   Three strip charts with a point for each model: agreement with the clean predictions after
#   removing a1, m1 and both, for each vocabulary and length.
# ---
# **Agreement with the unchanged model** (the paper's Figure 29, and both removals together).
# Single-stage models are the control.
# ```


# %% tags=["hide-input"]
def judge(own):
    lowest, keeps = stats.extreme(own.no_a1, min), stats.share(own.no_m1 >= 0.91)
    return {"S21": (lowest, lowest.value >= 0.98), "S22": (keeps, keeps.value > 0.5)}


two_stage = results[results.type == TWO_STAGE]
verdicts = judge(two_stage)
chapter.score(
    "S21",
    *verdicts["S21"],
    yes="No two-stage model needs a1 once the first MLP has read it.",
    no="At least one two-stage model still uses a1 after the first MLP.",
    detail=f"{(two_stage.no_a1 >= 0.98).sum()} of {len(two_stage)} reach 0.98, and the median is "
    f"{stats.median(two_stage.no_a1)}.",
)
chapter.score(
    "S22",
    *verdicts["S22"],
    yes="In most two-stage models, the readout does not need m1.",
    no="In half or more of the two-stage models, the readout needs m1.",
    detail=f"With both parts removed, {(two_stage.neither >= 0.91).sum()} of "
    f"{len(two_stage)} reach 0.91.",
)

# %% [markdown]
# ## By shape
#
# The verdicts pool the grid, as the paper does. Here are the same criteria for each shape.

# %% tags=["hide-input"]
chapter.by_shape(two_stage, judge)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "S21",
        "Attention 1's output is spent once the first MLP has read it.",
        "Attention 1's output is not always spent once the first MLP has read it.",
    ),
    (
        (two_stage.neither >= 0.91).mean() > 0.5,
        "In most two-stage models, e + a2 + m2 is enough for the readout.",
        "In half or more of the two-stage models, e + a2 + m2 is not enough for the readout.",
    ),
)
