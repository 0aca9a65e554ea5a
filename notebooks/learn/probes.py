# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Probes, and how they mislead
#
# *Lesson 3*, about 35 minutes
#
# **If you can read a quantity from a model's activations, has the model computed it?** You will
# write a probe, and find a step of a textbook formula inside a transformer, just where it ought to
# be. Then you will find out how little that shows.
#
# - **You need** the residual stream, from [lesson 1](transformer.ipynb), and the idea of fitting a
#   line to points. We use NumPy, whose arrays index and multiply as PyTorch's tensors do.
# - **You will be able to** fit and score a linear probe, and put it to three controls before you
#   believe it.

# %% tags=["set-up"]
import numpy as np
import pandas as pd

import circuitbook
from circuitbook import notebook as nb
from circuitbook.notebook import diagrams, plots, style
from circuitbook.notebook.exercises import Checker
from circuitbook.papers import digits
from circuitbook.papers.digits import D_ONES, STREAMS

check = Checker(globals(), "probes")
model = circuitbook.load("digits/main", seed=0, device="cpu")

# %% [markdown]
# ## The task, and a tempting story
#
# The paper *Represented Is Not Computed* trains a transformer to answer this: **written in base B,
# which digit does the number N have at place D?** Places count from the right, and from 0. In base
# 7, 583 is 1462, because 583 = 1·343 + 4·49 + 6·7 + 2. So its digit at place 1 is 6. The model
# writes that as two decimal digits, since a base can be as large as 30. Ours has six layers, which
# code counts from 0.

# %%
print(digits.ask(model, "N 583 B 7 D 1"))

# %% tags=["hide-input"]
row = model.task.token_names(digits.encode(digits.parse_prompt("N 583 B 7 D 1")).inputs[0])
nb.figure(
    "streams",
    diagrams.stream_diagram(row, STREAMS),
    pd.DataFrame({"token": row, "stream": STREAMS}),
    "**The tokens of that question, and the name of each position's residual stream.** D_ones "
    "is at the ones digit of D, and O stands for output. O[0] writes the answer's first "
    "digit, here 0. That is fed back in at O[1], which writes the second. D_ones is the first "
    "position that can see all of N, B and D.",
    alt="Eleven tokens in a row, for N, B, D and the output, each with the name of its stream.",
)

# %% [markdown]
# A person would use a formula, in which $\lfloor x \rfloor$ rounds down and "mod" is the remainder:
#
# $$\text{answer} = \lfloor N / B^D \rfloor \bmod B$$
#
# Its middle step, $\lfloor N / B^D \rfloor$, is the *quotient*. For our question it is 83, and 83
# mod 7 is 6. So here is a tempting story: **the model works out the quotient at D_ones, and the
# outputs fetch it from there and take the remainder.** If so, we should find the quotient in the
# stream at D_ones.
#
# We use questions, or *queries*, that are *held out*: training never showed their N and B together.
# (These queries have nothing to do with those of attention.)

# %%
queries = np.random.default_rng(0).permutation(digits.held_out(model, "val", "test"))[:1500]
tokens = digits.encode(queries).inputs[:, : D_ONES + 1]  # later tokens cannot affect D_ones
print(queries[:3])  # rows of N, B and D

# %% [markdown]
# ### Exercise 1: quotient
#
# Return the quotient of each query. `N, B, D = queries.T` gives the three columns, and `//` divides
# and rounds down.


# %% tags=["exercise"]
def quotient(queries):
    """(query, 3) -> (query,)"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def quotient(queries):
    N, B, D = queries.T
    return N // B**D


# %%
check("quotient")

# %% [markdown]
# ### Exercise 2: streams_at
#
# `trace = model.run(tokens, record="resid_post")` keeps the stream after each layer. Then
# `trace["resid_post", layer]` has the shape `(query, position, d_model)`. Return a list with one
# NumPy array for each of the `model.config.n_layers` layers: the stream at one position, for every
# query. A tensor's `.numpy()` converts it.


# %% tags=["exercise"]
def streams_at(model, tokens, position):
    """-> for each layer, an array of shape (query, d_model)"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def streams_at(model, tokens, position):
    trace = model.run(tokens, record="resid_post")
    layers = range(model.config.n_layers)
    return [trace["resid_post", layer][:, position].numpy() for layer in layers]


# %%
check("streams_at")

# %% [markdown]
# ## A probe is a fitted line
#
# No single entry of the stream is likely to be the quotient. But a weighted sum of them might be. A
# *linear probe* predicts a target $y$ from a vector of *features* $x$ as $w \cdot x + b$, with the
# $w$ and $b$ that make the squared error least. The model's own weights do not change. If the probe
# predicts well, we say that the model *represents* the target there.
#
# With enough features, a line can fit anything that it has seen. So we fit on some queries, and
# judge on others.
#
# ### Exercise 3: probe
#
# Fit on `train_x` and `train_y`, and return the predictions for `test_x`.
# `np.linalg.lstsq(A, y)[0]` is the $w$ for which `A @ w` is closest to `y`. It has no $b$, so give
# the features one more column, of ones: `np.column_stack([x, np.ones(len(x))])`.


# %% tags=["exercise"]
def probe(train_x, train_y, test_x):
    """(train, feature), (train,) and (test, feature) -> (test,)"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def probe(train_x, train_y, test_x):
    def with_ones(x):
        return np.column_stack([x, np.ones(len(x))])

    weights = np.linalg.lstsq(with_ones(train_x), train_y)[0]
    return with_ones(test_x) @ weights


# %%
check("probe")

# %% [markdown]
# ### Exercise 4: r_squared
#
# The usual score compares the probe's error with that of always guessing the mean, $\bar{y}$:
#
# $$R^2 = 1 - \frac{\sum (y - \text{prediction})^2}{\sum (y - \bar{y})^2}$$
#
# So 1 is perfect, 0 is no better than the mean, and a negative score is worse.


# %% tags=["exercise"]
def r_squared(predicted, true):
    """(test,) and (test,) -> a number"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def r_squared(predicted, true):
    return 1 - ((true - predicted) ** 2).sum() / ((true - true.mean()) ** 2).sum()


# %%
check("r_squared")

# %% [markdown]
# ## Find the quotient
#
# We fit on two thirds of the queries, and score on the rest, after each layer. For comparison, we
# also fit a line to the three numbers N, B and D themselves.


# %%
def score(features, target):
    cut = len(target) * 2 // 3
    return r_squared(probe(features[:cut], target[:cut], features[cut:]), target[cut:])


target = quotient(queries)
trained = streams_at(model, tokens, D_ONES)
by_layer = pd.DataFrame({"trained": [score(stream, target) for stream in trained]})
best = by_layer.trained.idxmax()
nb.say(
    f"After layer {best}, a probe reads the quotient from D_ones with an R² of "
    f"**{by_layer.trained[best]:.2f}**. N, B and D themselves give {score(queries, target):.2f}."
)

# %% [markdown]
# The paper finds the same: 0.96 from D_ones, and 0.50 from the raw numbers. The quotient is where
# the story said, and it is much easier to read there than from the input. It would be easy to stop
# here, and write that the model computes it.
#
# ## Control 1: a model that knows nothing
#
# A *null control* repeats a test where the thing that you are looking for cannot be present.
# `model.untrained()` is this network with the random weights that it started from. It cannot do the
# task at all. Before you run the cell, guess its R².

# %%
untrained = streams_at(model.untrained(), tokens, D_ONES)
by_layer["untrained"] = [score(stream, target) for stream in untrained]

# %% tags=["hide-input"]
figure, ax = style.panels(height=2.6)
ax.plot(by_layer.trained, "o-", color=style.BLUE, label="D_ones, trained")
ax.plot(by_layer.untrained, "s--", color=style.ORANGE, label="D_ones, untrained")
ax.axhline(score(queries, target), color=style.GREY, linestyle=":", label="N, B and D themselves")
ax.set(xlabel="after layer", ylabel="R² for the quotient", ylim=(0, 1.04))
plots.legend(figure)
nb.figure(
    "layers",
    figure,
    by_layer.rename_axis("layer"),
    "**The probe works nearly as well before training.** Its best R² in the untrained network is "
    f"{by_layer.untrained.max():.2f}.",
    alt="Two high, flat curves of R squared by layer, for the trained and the untrained network.",
)

# %% [markdown]
# A random network does no arithmetic. It only mixes its inputs into many features, and the probe,
# which *is* trained, picks a useful blend of them. So most of the score is not the model's
# achievement. But how can a blend of random features divide?
#
# ## Control 2: a shortcut
#
# Perhaps it does not have to. Look at what the probe is asked to predict.

# %%
by_place = pd.Series(target).groupby(queries[:, 2].clip(max=3)).agg(["size", "mean", "max"])
by_place.columns = ["queries", "mean quotient", "largest quotient"]
nb.table(by_place.rename(index={3: "3 or more"}).rename_axis("place D"), digits=0)

# %% [markdown]
# ### Exercise 5: shortcut
#
# Find **one** feature that gives an R² above 0.95 for the quotient, and needs no division. It may
# use N and whether D is 0, but not B. Return it as one number for each query.
#
# <details><summary>Hint</summary>What is the quotient when D is 0? And how large is it otherwise,
# beside that? In arithmetic, an array such as <code>D == 2</code> counts as ones and
# zeros.</details>


# %% tags=["exercise"]
def shortcut(queries):
    """(query, 3) -> (query,)"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def shortcut(queries):
    N, _, D = queries.T
    return N * (D == 0)


# %%
check("shortcut")

# %%
nb.say(f"That one feature gives an R² of **{score(shortcut(queries)[:, None], target):.2f}**.")

# %% [markdown]
# At place 0, the quotient is just N. At every other place it is small beside that. R² counts
# squared errors, so the large values decide it, and "copy N if D is 0, and otherwise say nearly
# nothing" is almost perfect. A probe can earn its score without reading any division.
#
# ## Control 3: score it where it is hard
#
# So we score the same probe again, on only those queries that need a division. To be fair to the
# model, we also fit new probes on such queries alone.

# %%
predicted = probe(trained[best][:1000], target[:1000], trained[best][1000:])
true, hard = target[1000:], queries[1000:, 2] > 0
on_hard = r_squared(predicted[hard], true[hard])

divides = queries[:, 2] > 0
refitted, refitted_untrained = (
    max(score(stream[divides], target[divides]) for stream in streams)
    for streams in (trained, untrained)
)

# %% tags=["hide-input"]
figure, (left, right) = style.panels(1, 2, height=3.1)
left.plot(true[~hard], predicted[~hard], ".", color=style.GREY, label="D = 0: the quotient is N")
for ax in (left, right):
    ax.plot(true[hard], predicted[hard], ".", color=style.VERMILION, label="D ≥ 1: a division")
    ax.axline((0, 0), slope=1, linewidth=0.8, color=style.BLACK)
    ax.set(xlabel="the quotient", ylabel="the probe's prediction")
left.set_title(f"All queries: R² = {r_squared(predicted, true):.2f}")
right.set_title(f"Only D ≥ 1: R² = {on_hard:.2f}")
plots.legend(figure)
nb.figure(
    "predictions",
    figure,
    pd.DataFrame({"D": queries[1000:, 2], "quotient": true, "prediction": predicted}),
    "**One probe, scored twice.** A perfect one would lie on the line. The right panel enlarges "
    "the corner of the left one, where all the dividing is.",
    alt="Predictions against quotients: a tight line over all queries, and a cloud for D above 0.",
)
nb.say(
    f"Where a division is needed, the probe's R² is {on_hard:.2f}, and 0 is what guessing the mean "
    f"would get. New probes for those queries reach {refitted:.2f}, but they reach "
    f"{refitted_untrained:.2f} in the untrained network too."
)

# %% [markdown]
# The first probe spent its fit on D = 0. The new ones do better, but their high score has the same
# flaw: even among these queries, the few large quotients decide R², so a rough guess scores well
# with no exact division. The untrained network shows how far that goes.
#
# ## What you now know
#
# - A probe shows that a quantity **can be read** from a stream, by a reader that you trained.
# - Its score can come from the probe's own fitting, or from a shortcut in the data. So compare it
#   with an untrained network, look for a simple feature that does as well, and score the hard cases
#   apart.
# - In this one model, the trained curve lies above the untrained one, so training made the quotient
# somewhat easier to read. But even a probe that passed every   control could not show that the
# model **uses** what it reads. For that you must change the   stream, and watch the answer. That is
# the paper's real test, and the next lesson.
#
# ## How sure is this?
#
# This was one model, smaller than the paper's, with one split of the queries, and we took the best
# layer by its test score, which flatters a probe a little. The book's [chapter on
# probes](../digits/probes.ipynb) uses every seed. It reproduces the paper's score for the quotient,
# but marks that result as *weak*, since untrained networks meet its criterion too. The paper
# reports the untrained control itself, while the shortcut is our own finding. **Some of its other
# claims do not hold in our models**: its probe for $B^D$ is near perfect, for example, and ours is
# not.
#
# ## Test yourself
#
# 1. A colleague's probe reads the day of the week from a language model, with high accuracy. What
#    do you ask for first?
#    <details><summary>Answer</summary>The same probe on the untrained network, and on simple
#    features of the input. Then an intervention, if the claim is that the model uses it.</details>
# 2. Why could no probe read the quotient well from B_ones?
#    <details><summary>Answer</summary>B_ones comes before D, and the causal mask hides later
#    tokens. Try <code>streams_at(model, tokens, STREAMS.index("B_ones"))</code>.</details>
# 3. Has this lesson shown that the model does not use a quotient from D_ones?
#    <details><summary>Answer</summary>No. It has shown that the probe is poor evidence that it
#    does. Reading a stream cannot settle the matter either way.</details>
#
# Next: [Ablation and patching](patching.ipynb).
