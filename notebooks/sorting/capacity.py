# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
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
# a larger vocabulary favours [two-stage models](two_algorithms.ipynb), and a wider model
# single-stage ones.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0-7"; None is the whole group
vocabs = None  # the vocabularies N to try
widths = None  # the widths to try
n_sequences = 1000  # the lists behind each score
# Recipe settings. None keeps the group's own, and any other value trains new models.
length = None
steps = None
learning_rate = None
init_scale = None

# %% tags=["hide-input"]
import math

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.removals import accuracy_keeping
from circuitbook.interventions import RemoveAttention
from circuitbook.notebook import plots, style
from circuitbook.notebook.sorting import sweep_plots
from circuitbook.papers.sorting.solution_types import TWO_STAGE, TYPES, classify

settings = nb.start(globals(), "sorting/capacity")
vocab_plan = nb.plan("sorting/vocabulary", nb.each("vocab", settings.vocabs))
width_plan = nb.plan("sorting/width", nb.each("d_model", settings.widths))

# %% [markdown]
# ## One seed by hand
#
# A model is two-stage if it sorts at most half of its lists with attention 2 removed. Here is one
# seed at each vocabulary, and then at each width.


# %%
def sorts(model, edits=()):
    lists = model.task.fresh(settings.n_sequences)
    predicted = model(lists.inputs, edits)[:, -lists.n_answers :].argmax(-1)
    return lists.exact(predicted).double().mean()


by_vocab, by_width = nb.sweep(vocab_plan), nb.sweep(width_plan)
for sweep in (by_vocab, by_width):
    for model in sweep.where(sweep.table.seed == sweep.table.seed.min()).models:
        shape = f"N = {model.task.vocab:3}, width {model.config.d_model}"
        intact, alone = sorts(model), sorts(model, [RemoveAttention(1)])
        print(f"{shape}: sorts {intact:4.0%}, and {alone:4.0%} without attention 2")

# %% [markdown]
# ## A larger vocabulary
#
# Every vocabulary gets the same width and the same number of steps. A seed that sorts fewer than
# 95% of fresh lists has no type. It is counted and drawn, and left out of the share. If one type
# fails more often, that tilts the share, so the card also gives it over all seeds. Few of our
# first 12 seeds learned the largest vocabulary, so we added 24 there, a number that we fixed first.

# %%
vocab_shares = by_vocab.shares("vocab")
nb.table(vocab_shares.rename_axis("N"))
nb.source(classify, accuracy_keeping)

# %% tags=["hide-input"]
nb.figure(
    "vocabulary",
    sweep_plots.outcomes(by_vocab, "vocab", "vocabulary N"),
    by_vocab.table,
    "**Solution type against the vocabulary** (the paper's Figure 9). Left: the share among the "
    "seeds that learned, with Wilson's 95% interval. Right: a point for each seed. The paper has "
    "almost no two-stage models at N = 64, and mostly two-stage models at 512.",
    alt="The share of two-stage seeds at each vocabulary, and accuracy without attention 2.",
)


# %%
def ends(sweep, setting):
    values = sweep.table[setting]
    return sweep.learned.where(values.isin([values.min(), values.max()])[sweep.learned.table.index])


at_vocab, types = vocab_shares["two-stage share"], by_vocab.table.groupby("vocab").type
first, last = (types.get_group(n) for n in at_vocab.index[[0, -1]])
early = by_vocab.where(by_vocab.table.seed < 12).shares("vocab")["two-stage share"]
nb.score(
    "S28",
    ends(by_vocab, "vocab"),
    rise=stats.share_difference(at_vocab.iloc[-1], at_vocab.iloc[0]),
    learned=int(last.isin(TYPES).sum()),
    tried=len(last),
    of_all=stats.share_difference(stats.share(last == TWO_STAGE), stats.share(first == TWO_STAGE)),
    first_seeds=stats.share_difference(early.iloc[-1], early.iloc[0]) if len(early) else math.nan,
)

# %% [markdown]
# ## A wider model
#
# Now the vocabulary stays the same. The MLP grows with the width.

# %%
width_shares = by_width.shares("d_model")
nb.table(width_shares.rename_axis("width"))

# %% tags=["hide-input"]
PAPER = {32: 1, 80: 0}
nb.figure(
    "widths",
    sweep_plots.outcomes(by_width, "d_model", "width", PAPER),
    by_width.table,
    "**Solution type against the width** (the paper's Figure 10). Left: the share of seeds that "
    "need attention 2, with Wilson's 95% interval. Right: a point for each seed. At its N = 256, "
    "the paper's share falls from 1 at width 32 to 0 at width 80.",
    alt="The share of two-stage seeds at each width, and each seed's accuracy without attention 2.",
)

# %%
at_width = width_shares["two-stage share"]
fall = stats.share_difference(at_width.iloc[0], at_width.iloc[-1])
nb.score("S29", ends(by_width, "d_model"), fall=fall)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
figure, (left, right) = style.panels(1, 2, sharey=True)
sweep_plots.two_stage_share(left, by_vocab, "vocab", "vocabulary N")
sweep_plots.two_stage_share(right, by_width, "d_model", "width", PAPER)
right.set_ylabel("")
plots.legend(figure)
nb.figure(
    "both",
    figure,
    {"vocabulary": by_vocab.table, "width": by_width.table},
    "**The two sweeps together** (the paper's Figures 9 and 10): the share of two-stage models "
    "among the seeds that learned, with 95% intervals. In the paper, whose models are larger, it "
    "also rises with the vocabulary, and falls to 0 by width 80.",
    alt="The share of two-stage seeds against the vocabulary, and against the width.",
    main=True,
)


# %% tags=["hide-input"]
def change(rates, name):
    return (
        f"From {name} {rates.index[0]} to {rates.index[-1]}, the two-stage share goes from "
        f"{rates.iloc[0].value:.0%} to {rates.iloc[-1].value:.0%}."
    )


nb.answer(
    nb.holds("S28", "S29"),
    "Yes. A larger vocabulary favours two stages, and a wider model a single stage.",
    "No, not clearly, in at least one of the two sweeps.",
    change(at_width, "width"),
    change(at_vocab, "a vocabulary of"),
    f"That last figure rests on the {last.isin(TYPES).sum()} of {len(last)} seeds that learned.",
    f"Of all {len(last)}, {(last == TWO_STAGE).mean():.0%} are two-stage.",
)

# %% [markdown]
# These sweeps show a tendency, and not its cause. The initial scale and the learning rate are the
# same at every width, so a wider layer also starts with a larger output and takes larger steps. The
# vocabulary sweep's width was [chosen on pilot seeds](../../book/guide/departures.md#the-sweeps),
# at which the smallest vocabulary is single-stage; a narrower pilot was mostly two-stage at every
# vocabulary.

# %% [markdown]
# ## Things to try
#
# - Set `widths = [32, 48]`, to see how much of the change lies between those two.
# - Set `vocabs = [32, 128]`, which leaves out the vocabulary that most seeds fail. Does the claim
#   still hold?
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/capacity -p widths "24, 64"
# ```
