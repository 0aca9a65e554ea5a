# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Vocabulary and width
#
# *Transformers Learn Two Competing Sorting Algorithms*, §5.2 and Appendix 14, Figures 9 and 10
#
# **Does a model call on its second layer when the task is hard for its size?** More values are
# harder to tell apart, and more dimensions make that easier. So the paper expects, and finds, that
# a larger vocabulary favours two stages and a wider model one.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
vocabs = None
widths = None
n_sequences = 1000
# Recipe settings. None keeps the group's own, and any other value trains new models.
length = None
steps = None
learning_rate = None
init_scale = None

# %% tags=["hide-input"]
from circuitbook.analysis import statistics as stats
from circuitbook.notebook import sweep_plots
from circuitbook.notebook.chapter import Chapter, each
from circuitbook.papers.sorting.solution_types import TWO_STAGE, TYPES

chapter = Chapter(globals())
settings = chapter.settings
vocab_plan = chapter.plan("sorting/vocabulary", each("vocab", settings.vocabs))
width_plan = chapter.plan("sorting/width", each("d_model", settings.widths))
chapter.glue(width=vocab_plan.recipes[0].model.d_model, N=width_plan.recipes[0].task.vocab)

# %% [markdown]
# ## A larger vocabulary
#
# The width is {glue:text}`width` throughout, and every vocabulary gets the same number of steps. A
# seed that sorts fewer than 95% of fresh lists has no type. It is counted and drawn, and left out
# of the share.
# If one type fails more often, that tilts the share, so the verdict also gives it over all seeds.

# %%
by_vocab = chapter.sweep(vocab_plan)
vocab_shares = by_vocab.shares("vocab")

# %% tags=["hide-input", "remove-output"]
chapter.figure("vocabulary", sweep_plots.outcomes(by_vocab, "vocab", "vocabulary N"))

# %% [markdown]
# ```{glue:figure} vocabulary
# ---
# alt: >-
#   Above, the share of two-stage seeds at each vocabulary size, with intervals. Below, each
#   seed's accuracy without attention 2.
# ---
# **Solution type against the vocabulary** (the paper's Figure 9). Above: the share among the seeds
# that learned, with Wilson's 95% interval. Below: a point for each seed. The paper has almost no
# two-stage models at N = 64, and mostly two-stage models at 512.
# ```

# %% tags=["hide-input"]
chapter.table(vocab_shares.rename_axis("N"))
rates = vocab_shares["two-stage share"]
rise = stats.share_difference(rates.iloc[-1], rates.iloc[0])
outcomes = by_vocab.table.groupby("vocab").type
last, first = (outcomes.get_group(n) for n in rates.index[[-1, 0]])
of_all = stats.share_difference(stats.share(last == TWO_STAGE), stats.share(first == TWO_STAGE))
chapter.score(
    "S28",
    rise,
    rise.low > 0,
    yes="The largest vocabulary gives clearly more two-stage models than the smallest.",
    no="The largest vocabulary does not give clearly more two-stage models than the smallest.",
    detail=f"At the largest, {(~last.isin(TYPES)).sum()} of {len(last)} seeds did not learn. "
    f"Over all seeds, failures included, the difference is {of_all}.",
)

# %% [markdown]
# ## A wider model
#
# Now the vocabulary stays at N = {glue:text}`N`. The MLP grows with the width.

# %%
by_width = chapter.sweep(width_plan)
width_shares = by_width.shares("d_model")

# %% tags=["hide-input", "remove-output"]
chapter.figure("widths", sweep_plots.outcomes(by_width, "d_model", "width"))

# %% [markdown]
# ```{glue:figure} widths
# ---
# alt: >-
#   Above, the share of two-stage seeds at each width, with intervals. Below, each seed's
#   accuracy without attention 2.
# ---
# **Solution type against the width** (the paper's Figure 10), drawn in the same way. At its N =
# 256, the paper's share falls from 1 at width 32 to 0 at width 80.
# ```

# %% tags=["hide-input"]
chapter.table(width_shares.rename_axis("width"))
rates = width_shares["two-stage share"]
fall = stats.share_difference(rates.iloc[0], rates.iloc[-1])
chapter.score(
    "S29",
    fall,
    fall.low > 0,
    yes="The narrowest models are two-stage clearly more often than the widest.",
    no="The narrowest models are not two-stage clearly more often than the widest.",
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "S28",
        "A larger vocabulary favours two stages.",
        "A larger vocabulary does not clearly favour two stages.",
    ),
    (
        True if rise.low > 0 and last.isin(TYPES).mean() < 0.75 else None,
        "Part of that is selection, because many seeds fail to learn the largest vocabulary.",
        "",
    ),
    ("S29", "A wider model favours one.", "A wider model does not clearly favour one."),
)

# %% [markdown]
# These sweeps show a tendency, and not its cause. The initial scale and the learning rate are the
# same at every width, so a wider layer also starts with a larger output and takes larger steps.
# The vocabulary sweep's width was [chosen on pilot seeds](../guide/departures.md#the-sweeps), at
# which the smallest vocabulary is single-stage; a narrower pilot was mostly two-stage at every
# vocabulary.
