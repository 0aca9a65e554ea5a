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
# **Does a sorter call on its second attention layer when the task is hard for its size?** [Some
# sorters need that layer](two_algorithms.ipynb) (*two-stage*), and others do not (*single-stage*).
# A larger *vocabulary*, the range of values that lists are drawn from, makes neighbouring values
# harder to tell apart. A greater *width*, the number of dimensions in which the model represents
# each value, makes that easier. So the paper expects, and finds, that a larger vocabulary favours
# two-stage models, and a wider model single-stage ones.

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
from circuitbook.papers.sorting.solution_types import TWO_STAGE, TWO_STAGE_ACCURACY, TYPES, classify

settings = nb.start(globals(), "sorting/capacity", audit_last=True)
vocab_plan = nb.plan("sorting/vocabulary", nb.each("vocab", settings.vocabs))
width_plan = nb.plan("sorting/width", nb.each("d_model", settings.widths))

# %% [markdown]
# ## One seed by hand
#
# A model is two-stage if it sorts at most half of its lists with its second attention layer,
# *attention 2*, removed. Here is one seed at each vocabulary N, and then at each width.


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
# With the default seed, a larger vocabulary does not bring in attention 2: the model just sorts
# worse, with it or without. A smaller width does: the narrowest model sorts nothing without it.
# Other seeds go other ways, so we count them.
#
# ## A larger vocabulary
#
# Every vocabulary gets the same width and the same number of steps. A seed that sorts fewer than
# 95% of fresh lists has not *learned*, and has no type. It is counted and drawn, and left out of
# the share. Brackets hold 95% intervals.

# %%
vocab_shares = by_vocab.shares("vocab")
nb.table(vocab_shares.rename_axis("N"))

at_vocab = vocab_shares["two-stage share"]
rise = stats.share_difference(at_vocab.iloc[-1], at_vocab.iloc[0])
nb.source(classify, accuracy_keeping)

# %% tags=["hide-input"]
nb.figure(
    "vocabulary",
    sweep_plots.outcomes(by_vocab, "vocab", "vocabulary N"),
    by_vocab.table,
    "**The type of sorter against the vocabulary** (the paper's Figure 9). Left: the two-stage "
    "share among the seeds that learned, with 95% intervals. Bars are the share that did not "
    "learn. Right: a point for each seed. The paper has almost no two-stage models at N = 64, and "
    "mostly two-stage models at 512.",
    alt="The share of two-stage seeds at each vocabulary, and accuracy without attention 2.",
)

# %% [markdown]
# If one type fails to learn more often, leaving out the failures tilts the share. So we look at
# them too.

# %%
largest = by_vocab.table[by_vocab.table.vocab == by_vocab.table.vocab.max()]
failed = largest[~largest.type.isin(TYPES)]
like_single_stage = (failed.ablated_accuracy > TWO_STAGE_ACCURACY).sum()


# %% tags=["hide-input", "scoring"]
def ends(sweep, setting):
    values = sweep.table[setting]
    return sweep.learned.where(values.isin([values.min(), values.max()])[sweep.learned.table.index])


types = by_vocab.table.groupby("vocab").type
first, last = (types.get_group(n) for n in at_vocab.index[[0, -1]])
early = by_vocab.where(by_vocab.table.seed < 12).shares("vocab")["two-stage share"]
of_all = stats.share_difference(stats.share(last == TWO_STAGE), stats.share(first == TWO_STAGE))
nb.score(
    "S28",
    ends(by_vocab, "vocab"),
    rise=rise,
    learned=int(last.isin(TYPES).sum()),
    tried=len(last),
    of_all=of_all,
    first_seeds=stats.share_difference(early.iloc[-1], early.iloc[0]) if len(early) else math.nan,
)
nb.say(
    f"At the largest vocabulary, {last.isin(TYPES).sum()} of {len(last)} seeds learned, and "
    f"{(last == TWO_STAGE).mean():.0%} of all {len(last)} are two-stage."
)
if like_single_stage:
    nb.say(
        f"Of the {len(failed)} that failed, {like_single_stage} sort most lists without attention "
        "2, like single-stage models that fell short. Leaving them out raises the two-stage share."
    )

# %% [markdown]
# ## A wider model
#
# Now the vocabulary stays the same, and the width varies. The MLP grows with the width.

# %%
width_shares = by_width.shares("d_model")
nb.table(width_shares.rename_axis("width"))

at_width = width_shares["two-stage share"]
fall = stats.share_difference(at_width.iloc[0], at_width.iloc[-1])

# %% tags=["hide-input"]
PAPER = {32: 1, 80: 0}
nb.figure(
    "widths",
    sweep_plots.outcomes(by_width, "d_model", "width", PAPER),
    by_width.table,
    "**The type of sorter against the width** (the paper's Figure 10). Left: the two-stage share "
    "among the seeds that learned, with 95% intervals. Right: a point for each seed. At its N = "
    "256, the paper's share falls from 1 at width 32 to 0 at width 80.",
    alt="The share of two-stage seeds at each width, and each seed's accuracy without attention 2.",
)

# %% [markdown]
# ## The two together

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
    "**The share of two-stage models** among those that learned to sort, with 95% intervals (the "
    "paper's Figures 9 and 10). Bars are the share of models that failed to learn. In the paper, "
    "whose models are larger, the two-stage share rises with the vocabulary, and falls from 1 at "
    "width 32 to 0 at width 80.",
    alt="The share of two-stage seeds against the vocabulary, and against the width.",
    main=True,
)

# %% tags=["hide-input"]
for name, rates in (("a vocabulary of", at_vocab), ("width", at_width)):
    nb.say(
        f"From {name} {rates.index[0]} to {rates.index[-1]}, the two-stage share goes from "
        f"{rates.iloc[0].value:.0%} to {rates.iloc[-1].value:.0%}."
    )

# %% [markdown]
# ## Answer


# %% tags=["hide-input", "scoring"]
def moves(change):
    return f"{'falls' if change < 0 else 'rises'} by {100 * abs(change):.0f} percentage points"


nb.score("S29", ends(by_width, "d_model"), fall=fall)
nb.answer(
    nb.holds("S28", "S29"),
    "Yes. A larger vocabulary favours two stages, and a wider model a single stage.",
    "No, not clearly, in at least one of the two sweeps.",
    f"Among models that learn to sort, the two-stage share {moves(rise.value)} from our smallest "
    f"vocabulary to our largest, at which {last.isin(TYPES).mean():.0%} of seeds learn."
    if not math.isnan(rise.value)
    else "",
    f"From our narrowest model to our widest, it {moves(-fall.value)}."
    if not math.isnan(fall.value)
    else "",
)

# %% [markdown]
# ## Things to try
#
# 1. Set `widths = [32, 48]`. How much of the change lies between those two?
#    <details><summary>What to expect</summary>More than half of it, and the fall is still clear. A
#    modest change of width is enough to change the usual type.</details>
# 2. Set `vocabs = [32, 128]`, which leaves out the vocabulary that most seeds fail to learn. Does
#    the claim still hold?
#    <details><summary>What to expect</summary>No. The share still rises, but its interval now
#    includes no change. Our evidence rests on the largest vocabulary.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run sorting/capacity -p widths "24, 64"
# ```

# %% [markdown]
# ## How sure is this?
#
# These sweeps show a tendency, and not its cause. The initial scale and the learning rate are the
# same at every width, so a wider layer also starts with a larger output and takes larger steps. The
# vocabulary sweep's width was [chosen on pilot seeds](../../book/guide/departures.md#the-sweeps),
# so that the smallest vocabulary is single-stage; a narrower pilot was mostly two-stage at every
# vocabulary.
#
# Few of our first 12 seeds learned the largest vocabulary, so we added 24 there, a number that we
# fixed first. The card also has the rise over the first seeds alone, and over all seeds, failures
# included. The intervals on shares are Wilson's.

# %% tags=["hide-input"]
nb.audit()
