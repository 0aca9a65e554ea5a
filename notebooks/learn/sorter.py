# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How a sorter sorts
#
# *Lesson 2*, about 45 minutes, or 15 to read
#
# **Nobody told this transformer how to sort. What did it come up with?** It writes one value at a
# time, and at each step it must find the *successor*: the smallest value in the list that is above
# the one just written. The picture shows one real step.

# %% tags=["hide-input", "set-up"]
import pandas as pd
import torch

import circuitbook
from circuitbook import notebook as nb
from circuitbook.analysis.accuracy import accuracy
from circuitbook.interventions import ForceAttention, RemoveAttention
from circuitbook.notebook import diagrams, plots, style
from circuitbook.notebook.exercises import Checker

check = Checker(globals(), "sorter")
GROUP = "sorting/paper-size-unsteered"


# %% tags=["hide-input"]
def draw_row_of_tokens(ax, row, length):
    for x, name in enumerate([*row, "?"]):
        tint = diagrams.TINTS[3 if x <= length else 1 if x == len(row) - 1 else 0]
        diagrams.box(ax, x + 0.5, 14, f"{name:^3}", tint, fontsize=7, family="monospace")
    ax.text(0, 14.7, "the list", size=9.5)
    ax.text(length + 1, 14.7, "what the model has written", size=9.5)


def draw_algorithm(model):
    examples, length = model.task.fresh(100), model.task.length
    done = length // 2
    trace = model.run(examples.inputs[:, : length + done + 1], record="pattern")
    ordered, order = examples.inputs[:, :length].sort()
    first, second = (trace["pattern", layer][:, 0, -1].gather(1, order) for layer in (0, 1))
    shown = (first[:, done + 1 :] > 0.5).any(1).nonzero()[0].item()
    values, hint = ordered[shown].tolist(), first[shown].argmax().item()
    bars = {
        "attention 1": first[shown],
        "attention 2": second[shown],
        "readout": trace.logits[shown, -1].softmax(-1)[ordered[shown]],
    }
    current, chosen = values[done - 1], values[second[shown].argmax()]
    written = trace.logits[shown, -1].argmax().item()
    stories = [
        (11.6, "1. Attention 1 takes a rough look", f"It favours values a little above {current}."
         f"\nHere it overshoots, to {values[hint]}: the hint."),
        (8.6, "2. MLP 1 passes the hint on", "Attention 2 makes its query from that."),
        (6.4, "3. Attention 2 looks closely", f"It searches from {current} up to the hint,"
         f"\nand settles on {chosen}."),
        (2.7, "4. MLP 2 and the readout", f"They turn what was fetched into\nthe token {written}."),
    ]  # fmt: skip

    figure, ax = style.panels(height=4.7)
    draw_row_of_tokens(ax, model.task.token_names(examples.inputs[shown])[: -done + 1], length)
    for y, title, story in stories:
        ax.text(0, y, title, weight="bold", size=10)
        ax.text(0, y - 0.35, story, va="top", size=9.5, linespacing=1.4)
    xs = 11.3 + 0.94 * torch.arange(length).numpy()
    for index, name, tint, side in ((done - 1, "just written", 1, 1), (done, "successor", 0, -1)):
        ax.bar(xs[index], 12.3, 0.94, bottom=0, color=diagrams.TINTS[tint])
        ax.text(xs[index] + 0.1 * side, 12.5, name, ha="right" if side > 0 else "left", size=9.5)
    for floor, (name, heights) in zip((9.3, 4.7, 0.8), bars.items(), strict=True):
        ax.bar(
            xs, 2.6 * heights.numpy(), 0.7, bottom=floor, color=style.COLOURS.get(name, style.BLUE)
        )
        ax.plot([10.8, 26], [floor, floor], color=style.GREY, linewidth=0.8)
        label = "probability" if name == "readout" else f"weight of {name}"
        ax.text(10.8, floor + 1.9, label, size=8.5, color="#555555")
        for x, value in zip(xs, values, strict=True):
            ax.text(x, floor - 0.15, value, ha="center", va="top", size=7.5)
    tip = (xs[hint] + 0.4, 9.3 + 1.6 * first[shown, hint].item())
    ax.annotate("the hint", tip, (tip[0] + 1.2, 11.2), arrowprops={"arrowstyle": "->"}, size=9.5)
    span = {"arrowstyle": "|-|,widthA=0.3,widthB=0.3", "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", (xs[done - 1], 7.8), (xs[hint], 7.8), arrowprops=span)
    ax.text(xs[hint] + 0.4, 7.8, "the window to search", va="center", size=9.5)
    ax.set(xlim=(-0.1, 26.1), ylim=(0, 15.3))
    ax.set_axis_off()
    nb.figure(
        "algorithm",
        figure,
        pd.DataFrame({"value": values, **bars}),
        "**One step of a two-stage sorter.** The bars are from a real run, and are drawn over the "
        "list's values in rising order. The last are the softmax of the logits. The words give a "
        "paper's explanation, and we test the hint below. We show the first of our lists on which "
        "attention 1 gives most of its weight to a value beyond the successor. More often it is "
        "already right. Weight that is not drawn goes to SEP and to what has been written.",
        alt="Three bar charts over a list's values. Attention 1 peaks beyond the successor, while "
        "attention 2 and the output peak on it.",
    )


draw_algorithm(circuitbook.load(GROUP, seed=0, device="cpu"))

# %% [markdown]
# That is one of two algorithms. *Transformers Learn Two Competing Sorting Algorithms, and Only One
# Length-Generalizes* finds that the very same training can also give a sorter that skips step 3.
# Both sort the lists that they were trained for, but only the one above copes with longer lists.
# We go through the picture part by part, and then meet the other sorter.
#
# - **You need** the idea of attention and of the residual stream, from
#   [lesson 1](transformer.ipynb). To only read, skip the exercises: the text does not rest on them.
# - **You will be able to** read an algorithm from weights and attention, test that reading by
#   forcing the model's attention, and tell the two kinds of sorter apart.
#
# ## The task
#
# A list has 16 different values from 0 to 255. The model reads it and a separator, SEP, and then
# writes it in order. It has two layers, each an attention with one head and an MLP. As in the
# paper, we call them attention 1 and attention 2, though **code counts layers from 0**.
#
# We watch one step in the middle of many lists. At each step the model is given the right values
# so far, so one mistake does not cause the next. The first folded cell imports all that the
# exercises name.

# %% tags=["set-up"]
model = circuitbook.load(GROUP, seed=0, device="cpu")
examples = model.task.fresh(500)
lists = examples.inputs[:, :16]  # (list, position): the values, unsorted
ordered = examples.targets  # the same values, sorted
ROW = 24  # SEP is at position 16, so this position holds the eighth value written
successors = ordered[:, 8]  # what the model should write there: the ninth

# %% [markdown]
# ### Exercise 1: successor
#
# First do the model's job, in plain Python. `values` is an unsorted Python list, and `current` is
# one of them, but not the largest.


# %% tags=["exercise"]
def successor(values, current):
    """successor([40, 7, 85, 12], 12) is 40."""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def successor(values, current):
    return min(value for value in values if value > current)


# %%
check("successor")

# %% [markdown]
# Finding a successor takes two things: rule out what is too small, and prefer the smallest of the
# rest. It needs no count of the steps, and no knowledge of where in the list a value stands. The
# model has neither built in, since it has no embeddings for positions.
#
# ## The embeddings put neighbours together
#
# To a new model, 100 and 101 are two unrelated symbols. All that it knows of their order is what
# training has left in its weights. The *cosine* of two embeddings is 1 if they point the same way,
# and 0 if they are at right angles.


# %%
def cosines(model):
    vectors = model.embed.weight[:256] - model.embed.weight[:256].mean(0)
    directions = vectors / vectors.norm(dim=1, keepdim=True)
    return directions @ directions.T


alike = {"trained": cosines(model), "before training": cosines(model.untrained())}

# %% tags=["hide-input"]
by_distance = pd.DataFrame(
    {name: [own.diagonal(d).mean().item() for d in range(1, 61)] for name, own in alike.items()},
    index=pd.RangeIndex(1, 61, name="distance"),
)
figure, ax = style.panels(height=2.3)
for name, colour in zip(alike, (style.BLUE, style.GREY), strict=True):
    ax.plot(by_distance[name], color=colour, label=name)
ax.set(xlabel="distance between two values", ylabel="mean cosine")
ax.legend()
nb.figure(
    "embeddings",
    figure,
    by_distance,
    "**Close values have similar embeddings.** The cosine is "
    f"{by_distance.trained[1]:.2f} for neighbours, and {by_distance.trained[20]:z.2f} for values "
    "that are 20 apart.",
    alt="The cosine of two embeddings falls with the distance between their values, once trained.",
)

# %% [markdown]
# So the model has learned what is near what. That also makes neighbours the hardest values to tell
# apart, which will matter on long lists.
#
# ## Attention 1 looks a little higher
#
# Attention 1 reads nothing but embeddings. So the score that one token gives another depends on
# those two tokens alone, whatever the list, and we can write down every score in advance. That is
# its *QK table*: a row for each query token, and a column for each key token.
#
# ### Exercise 2: qk_table
#
# Treat the whole table of embeddings, `model.embed.weight`, as one long input. A part of the model
# can be called, and then does what your function of lesson 1 did. With `layer = model.blocks[0]`,
# `layer.ln1(x)` normalises it, and `layer.attn.qkv(x).chunk(3, -1)` gives queries, keys and values.
# Return every query's dot product with every key, divided by the square root of their length. Use
# no mask and no softmax: those depend on the list.


# %% tags=["exercise"]
def qk_table(model):
    """-> (query token, key token)"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def qk_table(model):
    layer = model.blocks[0]
    q, k, _ = layer.attn.qkv(layer.ln1(model.embed.weight)).chunk(3, -1)
    return q @ k.T / q.shape[-1] ** 0.5


# %%
check("qk_table")

# %% tags=["hide-input"]
table = qk_table(model)[:256, :256]
table = table - table.max(1, keepdim=True).values  # a softmax ignores a shift of the whole row
figure, (left, right) = style.panels(1, 2, height=3.2, width_ratios=[1, 1.25])
figure.colorbar(left.imshow(table.numpy(), vmin=-12, origin="lower", aspect="auto"), extend="min")
left.axhline(100, color=style.GREEN, linewidth=1)
left.set(xlabel="key: a value in the list", ylabel="query: the value just written")
left.set_title("Every score")
right.axvline(100, color=style.GREY, linestyle=":")
right.plot(range(70, 171), table[100, 70:171], color=style.GREEN)
right.set(xlabel="key: a value in the list", ylabel="score", title="The row for the query 100")
nb.figure(
    "table",
    figure,
    pd.DataFrame({"key": range(256), "score from 100": table[100]}),
    "**Attention 1's QK table,** with each row's highest score set to 0. The bright band lies just "
    "beside the diagonal, where the key is a little above the query. On the right is the row "
    "that the green line marks.",
    alt="A heat map with a bright band beside its diagonal, and one row: a cliff, then a slope.",
)

# %% [markdown]
# The row is a cliff and then a slope. The cliff rules out what is too small, and the slope prefers
# the smallest of the rest. So among the values that happen to be in the list, the successor tends
# to score highest. **As we will see, such a table is the core of both algorithms.**
#
# But the slope is bumpy, and a bump can put a later value above the successor. How often?
#
# ### Exercise 3: most_attended
#
# `weights` has one position's attention to each place of the unsorted list, for many lists. Return
# the **value** that gets the most weight in each list.
#
# <details><summary>Hint</summary><code>weights.argmax(1)</code> gives a position for each list, and
# <code>lists[torch.arange(len(lists)), positions]</code> takes one entry from each row.</details>


# %% tags=["exercise"]
def most_attended(weights, lists):
    """(list, position) and (list, position) -> (list,)"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def most_attended(weights, lists):
    return lists[torch.arange(len(lists)), weights.argmax(1)]


# %%
check("most_attended")


# %%
def step(model, interventions=()):
    """For each list: where each attention looks most at ROW, and what the model writes there."""
    trace = model.run(examples.inputs[:, : ROW + 1], interventions, record="pattern")
    first, second = (trace["pattern", layer][:, 0, ROW, :16] for layer in (0, 1))  # head 0
    return most_attended(first, lists), most_attended(second, lists), trace.logits[:, ROW].argmax(1)


def share(found, wanted):
    return (found == wanted).double().mean().item()


first, second, written = step(model)
nb.say(
    f"Attention 1 looks most at the successor in {share(first, successors):.1%} of the lists, and "
    f"attention 2 in {share(second, successors):.1%}. The model writes it in "
    f"{share(written, successors):.1%}."
)

# %% [markdown]
# The paper reports about 86% for attention 1 and 99.5% for attention 2, over all steps.
#
# ## The hint, and its repair
#
# The paper's explanation is that attention 1 only has to be roughly right. The value that it finds
# is a *hint*: "the successor is no higher than this". Attention 2 then searches the short window
# from the current value up to the hint, which is easier than ranking all 256 values.
#
# Watching cannot test that, since two things can happen together without one causing the other. So
# we make an *intervention*: we change something inside the model as it runs. If the story is right,
# we can **force attention 1 onto a value that is too high, and attention 2 will repair it**. And if
# attention 2 does depend on the hint, a much worse one should lead it astray, because the window
# then holds too many values to rank. (The book's [chapter on hints](../sorting/hints.ipynb) tests
# the window itself.)
#
# ### Exercise 4: force_hint
#
# `ForceAttention(layer, [row], keys)` puts all the attention of the position `row` on another
# position of your choice, and everything after it in the model sees the result. `keys` holds a
# **position** for each list, in a column of shape `(list, 1)`. Return the intervention that makes
# attention 1, at `row`, look at the value `hints[i]` in list `i`.
#
# <details><summary>Hint</summary><code>hints[:, None]</code> makes a column, so <code>lists ==
# hints[:, None]</code> is true at one place in each row. <code>.long().argmax(1,
# keepdim=True)</code> finds that place.</details>


# %% tags=["exercise"]
def force_hint(lists, hints, row):
    """(list, position), (list,) and a number -> a ForceAttention"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def force_hint(lists, hints, row):
    positions = (lists == hints[:, None]).long().argmax(1, keepdim=True)
    return ForceAttention(0, [row], positions)


# %%
check("force_hint")


# %%
def with_bad_hints(model):
    rows = []
    for too_far in range(4):  # 0 is the successor itself, 1 the list's next value, and so on
        hints = ordered[:, 8 + too_far]
        _, second, written = step(model, [force_hint(lists, hints, ROW)])
        shares = share(second, successors), share(written, successors), share(written, hints)
        rows.append((too_far, *shares))
    names = ["values too far", "attention 2 on successor", "writes successor", "writes hint"]
    return pd.DataFrame(rows, columns=names)


repairs = with_bad_hints(model)
nb.table(repairs, digits=2)

# %% tags=["hide-input"]
nb.say(
    "With a hint that is one value too far, attention 2 still finds the successor in "
    f"{repairs['attention 2 on successor'][1]:.0%} of the lists, and the model writes it in "
    f"{repairs['writes successor'][1]:.0%}. That is the repair. It writes it less often than it "
    "finds it, since the wrong hint also reaches the readout by paths that go around attention "
    "2. With a hint three values too far, attention 2 finds it in only "
    f"{repairs['attention 2 on successor'][3]:.0%}, and the model often writes neither it nor the "
    "hint. So attention 2 does depend on the hint, and can mend only a near miss."
)

# %% [markdown]
# ## The same training, another algorithm
#
# Training starts from random weights, which are decided by a number called the *seed*. Change the
# seed and nothing else, not the data and not its order, and you get another model. Does it sort in
# the same way?
#
# The paper's test is an *ablation*: remove a part, and see what breaks. A model that fails without
# attention 2 is *two-stage*. One that sorts as well as before is *single-stage*.
#
# ### Exercise 5: is_two_stage
#
# `RemoveAttention(layer)` sets an attention's output to zero. `accuracy(model, examples,
# [intervention])` returns a table with one row, from which `.sample_accuracy.item()` is the share
# of lists with **every** step right. (`token_accuracy` is the share of steps that are right.)
# Return whether the model sorts at most half of the lists without attention 2.


# %% tags=["exercise"]
def is_two_stage(model, examples):
    """-> True or False"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def is_two_stage(model, examples):
    return accuracy(model, examples, [RemoveAttention(1)]).sample_accuracy.item() <= 0.5


# %%
check("is_two_stage")

# %%
sorters, rows = {}, []
for each in circuitbook.load_all(GROUP, seeds="0-3", device="cpu"):  # the first four seeds
    kind = "two-stage" if is_two_stage(each, examples[:200]) else "single-stage"
    sorters.setdefault(kind, each)  # we go on with the lowest seed of each type
    scores = (accuracy(each, examples[:200], edits) for edits in ([], [RemoveAttention(1)]))
    rows.append((each.seed, *(own.sample_accuracy.item() for own in scores), kind))
nb.table(pd.DataFrame(rows, columns=["seed", "lists sorted", "without attention 2", "type"]))

# %% [markdown]
# All four sort nearly every list. Without attention 2, each loses either everything or nothing. A
# single-stage model has a second attention, but has learned to do without it. So it should have no
# way to repair a bad hint. We force both types, and compare their QK tables.

# %% tags=["hide-input"]
hinted = {"two-stage": repairs, "single-stage": with_bad_hints(sorters["single-stage"])}
figure, (left, right) = style.panels(1, 2)
slopes, peaks = {}, {}
for kind, each in sorters.items():
    look = {"color": style.COLOURS[kind], "label": f"{kind} (seed {each.seed})"}
    left.plot(hinted[kind]["writes successor"], marker=style.MARKERS[kind], **look)
    table = qk_table(each)[:256, :256]
    table = table - table.max(1, keepdim=True).values
    slopes[kind] = [table.diagonal(offset).mean().item() for offset in range(-10, 41)]
    peaks[kind] = share(table.argmax(1)[:-1], torch.arange(1, 256))
    right.plot(range(-10, 41), slopes[kind], **look)
left.set(xticks=range(4), xlabel="the hint is this many values too far", ylabel="share of lists")
left.set_title("Still writes the successor")
right.set(
    xlabel="how far the key is above the query", ylabel="score", title="Attention 1's mean row"
)
plots.legend(figure)
nb.figure(
    "types",
    figure,
    hinted | {"rows": pd.DataFrame(slopes, pd.RangeIndex(-10, 41, name="key less query"))},
    "**Two algorithms.** Left: only the two-stage sorter repairs a bad hint. Right: its attention "
    "1 also has a sharper peak, just above the value written. Each row's highest score is 0.",
    alt="Under a bad hint, the two-stage sorter declines slowly and the other falls to zero. "
    "Beside that, the two-stage sorter's scores have a sharp peak, and the other's a broad one.",
)
nb.say(
    "Forced one value too far, the single-stage sorter writes that wrong value in "
    f"{hinted['single-stage']['writes hint'][1]:.0%} of the lists. Its peak is broader too, as the "
    "right panel shows, and it lies elsewhere: "
    f"only {peaks['single-stage']:.0%} of the rows peak exactly 1 above their query, against "
    f"{peaks['two-stage']:.0%} in the two-stage sorter."
)

# %% [markdown]
# How does a single-stage model sort at all, with so blunt a peak? Left alone, its attention 1
# spreads over the next few values, and the paper suggests that its MLPs pick the smallest from that
# blend. Forcing takes the successor out of the blend, and nothing can bring it back.
#
# ## Only one of them handles long lists
#
# Both types were trained only on lists of 16. Doing a task on longer inputs than were ever seen is
# *length generalisation*. What is new about a long list? The values come from the same range, so
# they are packed more tightly. The *gap*, from a value to its successor, shrinks. We now count the
# steps that are right, since one slip spoils a whole long list.
#
# ### Exercise 6: share_of_neighbours
#
# Given sorted lists, return the share of gaps that are exactly 1, as a plain number. `a[:, 1:]` is
# every column but the first, `a[:, :-1]` is every one but the last, and `.double().mean().item()`
# gives the share of a tensor that is true.


# %% tags=["exercise"]
def share_of_neighbours(ordered):
    """For [[3, 4, 9]] it is 0.5: the gaps are 1 and 5."""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def share_of_neighbours(ordered):
    return (ordered[:, 1:] - ordered[:, :-1] == 1).double().mean().item()


# %%
check("share_of_neighbours")

# %%
rows = []
for length in (16, 32, 64, 128, 256):
    longer = model.task.replace(length=length).fresh(16)
    right = {kind: accuracy(each, longer).token_accuracy.item() for kind, each in sorters.items()}
    rows.append({"length": length, "gaps of 1": share_of_neighbours(longer.targets), **right})
by_length = pd.DataFrame(rows).set_index("length")

# %% tags=["hide-input"]
figure, (left, right) = style.panels(1, 2)
left.plot(by_length["gaps of 1"], marker="o")
for kind in sorters:
    right.plot(by_length[kind], marker=style.MARKERS[kind], color=style.COLOURS[kind], label=kind)
for ax, title in ((left, "Share of gaps that are 1"), (right, "Share of steps that are right")):
    ax.set(xscale="log", xlabel="length of the list", ylim=(0, 1.04), title=title)
    ax.set_xticks(by_length.index, by_length.index)
    ax.minorticks_off()
right.legend()
nb.figure(
    "lengths",
    figure,
    by_length,
    "**Long lists have small gaps, and the single-stage sorter fails on long lists.** On lists of "
    f"128, the two-stage sorter gets {by_length['two-stage'][128]:.0%} of the steps right, and the "
    f"single-stage one {by_length['single-stage'][128]:.0%}. Each point is from 16 lists.",
    alt="As lists grow, gaps of one become common, and only the two-stage sorter stays accurate.",
)

# %% [markdown]
# The paper offers two reasons for the difference. A two-stage model **divides the work**: attention
# 1 deals with small gaps, which are rare in training and common in long lists, and attention 2 is
# there for the larger ones. And the **hint** keeps attention 2's search short. A single-stage model
# has one blunt attention for every gap. The suggestion is that this serves on short lists, while on
# long ones too many values crowd into its blend.
#
# ## What you now know
#
# - A sorter finds each successor by attention, with scores shaped like a cliff and a slope.
# - **The seed decides** whether training gives a single-stage sorter, which does not need attention
#   2, or a two-stage one, in which attention 1 hints and attention 2 refines. Both sort nearly
# every list of the training length, so accuracy there is a poor guide. An ablation tells them
# apart.
# - **Only the two-stage sorter generalises to long lists.** Here the more complex solution is the
#   more robust one. That is no general law: for finding a list's minimum, the paper reports the
#   opposite.
# - The odds can be tilted. The paper gets nearly all two-stage models by starting the second layer
# with slightly larger random weights than the first, and single-stage ones by the reverse.
#
# ## How sure is this?
#
# You saw one model of each type. The book's [chapter on the two
# algorithms](../sorting/two_algorithms.ipynb) tests all our seeds, and finds the same split and the
# same advantage. But our models train far less than the paper's, and **one of its claims does not
# hold in them**: our two-stage sorters make mistakes on the longest lists, where the paper's are
# near perfect. We did not test the division of work here. The [chapter on
# gaps](../sorting/gaps.ipynb) does, and bears out only part of it.
#
# The repair is real, but that does not make it the reason for length generalisation. In
# [an experiment of our own](../beyond/transplant.ipynb), a single-stage model handles long lists
# once it is given a two-stage model's attention-1 pattern. That points to the sharper peak, though
# it rests on a comparison that we chose after seeing the results.
#
# ## Test yourself
#
# 1. Two sorters are perfect on lists of 16. What single experiment predicts which will sort lists
#    of 128, without trying one?
#    <details><summary>Answer</summary>Remove attention 2. The one that <em>breaks</em> is
#    two-stage, and is the one to trust on long lists.</details>
# 2. Why does training not weed out the single-stage algorithm?
#    <details><summary>Answer</summary>It does very well on lists of 16, and training shows nothing
#    else. The crowded lists on which it fails almost never come up.</details>
# 3. Attention 2 nearly always looks at the successor. Why was that not enough to show that it uses
#    a hint?
#    <details><summary>Answer</summary>It might have found the successor with no help. Only changing
#    attention 1, and seeing attention 2 change, shows that one depends on the other.</details>
#
# Try your own lists in the book's [sorting lab](../lab/sorting.md). Next: [Probes, and how they
# mislead](probes.ipynb).
