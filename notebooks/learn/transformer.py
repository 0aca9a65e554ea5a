# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A transformer by hand
#
# *Lesson 1*, about 40 minutes
#
# **What does a transformer compute, exactly?** You will take the weights of a small one that has
# learned to sort, and write every step from its input to its answer, until your numbers are its
# numbers.
#
# - **You need** Python, and to know what a dot product and a matrix product are. The PyTorch that
#   you need is explained here.
# - **You will be able to** write embeddings, LayerNorm and attention, and say what the residual
#   stream is and who reads and writes it. The other lessons rest on this.
#
# In the notebook, run every cell in order, with Shift+Enter. The folded ones only draw. In each
# exercise, put your code in place of `raise NotImplementedError`, and run the `check` below it. If
# you leave one unwritten, its check lends you the book's solution, so the rest still works.

# %% tags=["set-up"]
import pandas as pd
import torch

import circuitbook
from circuitbook import notebook as nb
from circuitbook.notebook import diagrams, style
from circuitbook.notebook.exercises import Checker

check = Checker(globals(), "transformer")
model = circuitbook.load("sorting/paper-size-unsteered", seed=0, device="cpu")

# %% tags=["hide-input"]
figure, ax = style.panels(height=2.9)
arrow = {"arrowstyle": "-|>", "color": style.GREY, "shrinkA": 0, "shrinkB": 0}
ax.annotate("", (10.1, 0), (0.7, 0), arrowprops=arrow | {"color": style.BLUE, "lw": 3})
ax.text(5.4, -0.3, "the residual stream: a vector for each position", ha="center", va="top")
diagrams.box(ax, 0, 0, "embed", diagrams.TINTS[0])
diagrams.box(ax, 11, 0, "norm, and\nreadout", diagrams.TINTS[0])
for x, name, start, end in ((0, "tokens", 1.1, 0.3), (11, "logits", 0.45, 1.1)):
    ax.text(x, 1.2, name, ha="center")
    ax.annotate("", (x, end), (x, start), arrowprops=arrow)
parts = ["attention 1", "MLP 1", "attention 2", "MLP 2"]
for index, part in enumerate(parts):
    x, is_mlp = 2.1 + 2.15 * index, index % 2
    diagrams.box(ax, x, 1.55, f"{part:^15}", diagrams.TINTS[3 if is_mlp else 2])
    job = "works on each\nposition alone" if is_mlp else "fetches from\nearlier positions"
    ax.text(x, 1.95, job, ha="center", size=9)
    ax.annotate("", (x - 0.5, 1.3), (x - 0.5, 0), arrowprops=arrow)
    diagrams.box(ax, x - 0.5, 0.6, "norm", diagrams.TINTS[1], fontsize=8.5)
    ax.annotate("", (x + 0.5, 0.2), (x + 0.5, 1.3), arrowprops=arrow)
    ax.text(x + 0.5, 0, "+", ha="center", va="center", bbox={"boxstyle": "circle", "fc": "white"})
ax.set(xlim=(-0.8, 11.9), ylim=(-0.75, 2.6))
ax.set_axis_off()
nb.figure(
    "model",
    figure,
    pd.DataFrame({"part": ["embed", *parts, "readout"]}),
    "**The whole model.** Tokens become vectors. Four parts in turn each read those vectors, "
    "through a norm, and add something to them. The sum is turned into a score, or logit, for "
    "every token that could come next.",
    alt="A line for the residual stream, with two attentions and two MLPs that read and add to it.",
)

# %% [markdown]
# ## The task, as tokens
#
# A transformer reads a row of symbols, called *tokens*, and at each position predicts the token
# that comes next. This one has a token for each of the values 0 to 255, and one more, 256, for a
# separator, SEP. It was trained on rows that hold a list, the separator, and the same list in
# order. So from the separator on, predicting the next token is sorting.

# %%
values = [140, 95, 181, 60, 122, 101]
tokens = model.task.encode([values]).inputs[0]
print(tokens.tolist())

# %% [markdown]
# The row stops one short: the largest value is the last thing to predict, and nothing reads it.
#
# `tokens` is a PyTorch *tensor*, an array of numbers with a `shape`. Here are the main operations
# that this lesson needs:
#
# | Write | To get |
# |---|---|
# | `a @ b`, `a.T` | a matrix product; a transpose |
# | `a + b`, `a * b`, `a ** 2`, `a.sqrt()` | entry by entry. A lone row or column is repeated |
# | `a[[3, 0, 3]]` | rows 3, 0 and 3, stacked. A tensor of whole numbers can index too |
# | `a.mean(-1, keepdim=True)` | each row's mean, as a column. `-1` names the last axis |
# | `a.shape[-1]`, `len(a)` | the length of a row; the number of rows |
# | `a.argmax(-1)` | the index of each row's largest entry |
# | `a.chunk(3, -1)` | each row cut into three equal parts, as three tensors |
# | `a.item()` | a tensor's one entry, as a plain number |
#
# ## Embeddings
#
# The model cannot compute with a symbol, so it keeps a learned vector for each, its *embedding*.
# They are the rows of one table. Their length is called `d_model`.

# %%
print("tokens × d_model:", tuple(model.embed.weight.shape))

# %% [markdown]
# ### Exercise 1: embed
#
# Return the embedding of each token, as a matrix with a row for each position.


# %% tags=["exercise"]
def embed(tokens, table):
    """(position,) and (token, d_model) -> (position, d_model)"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def embed(tokens, table):
    return table[tokens]


# %%
check("embed")

# %% [markdown]
# That matrix is the start of the *residual stream*, the model's working memory. It keeps its shape
# to the end, and every later part only adds to it.
#
# ## LayerNorm
#
# As parts add to it, the stream grows. So each part first puts its own copy on a standard scale.
# For one position's vector $x$, whose entries have the mean $\mu$,
#
# $$\text{LayerNorm}(x) = \frac{x - \mu}{\sqrt{\sigma^2 + 10^{-5}}} \cdot w + b$$
#
# Here $\sigma^2$ is the mean of $(x - \mu)^2$, and the small constant prevents a division by zero.
# The vectors $w$ and $b$ are learned, and act entry by entry.
#
# ### Exercise 2: layer_norm
#
# Normalise each row of `x` by itself. $w$ is `norm.weight`, and $b$ is `norm.bias`.


# %% tags=["exercise"]
def layer_norm(x, norm):
    """(position, d_model) -> (position, d_model)"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def layer_norm(x, norm):
    centred = x - x.mean(-1, keepdim=True)
    variance = (centred**2).mean(-1, keepdim=True)
    return centred / (variance + 1e-5).sqrt() * norm.weight + norm.bias


# %%
check("layer_norm")

# %% [markdown]
# ## Attention
#
# So far each position knows only its own token. *Attention* is the one part that moves information
# between positions. From its vector, each position makes three more:
#
# - a *query* $q$: what am I looking for?
# - a *key* $k$: what can I be found by?
# - a *value* $v$: what do I hand to whoever finds me? (This is a vector, and not one of the list's
# values.)
#
# Position $i$ gives position $j$ the *score* $q_i \cdot k_j / \sqrt{d}$, where $d$ is the length of
# those vectors. A position must not see the tokens that it has to predict, so every score with
# $j > i$ is set to $-\infty$. That is the *causal mask*. Then the *softmax* turns each row of
# scores into weights that are positive and sum to 1: it takes $e^{\text{score}}$, and divides by
# the row's total. The matrix of weights is the *attention pattern*.
#
# Here are the last two steps on their own, for three positions whose scores are all equal:

# %%
scores = torch.zeros(3, 3)
future = torch.ones(3, 3, dtype=torch.bool).triu(1)  # True above the diagonal
print(scores.masked_fill(future, -torch.inf).softmax(-1))

# %% [markdown]
# ### Exercise 3: attention_pattern
#
# Return the pattern, with a row for each query and a column for each key.
#
# <details><summary>Hint</summary>One matrix product gives every dot product of a row of
# <code>q</code> with a row of <code>k</code>. Then scale, mask and take the softmax.</details>


# %% tags=["exercise"]
def attention_pattern(q, k):
    """(position, d) and (position, d) -> (position, position)"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def attention_pattern(q, k):
    scores = q @ k.T / q.shape[-1] ** 0.5
    future = torch.ones(len(q), len(q), dtype=torch.bool).triu(1)
    return scores.masked_fill(future, -torch.inf).softmax(-1)


# %%
check("attention_pattern")

# %% [markdown]
# Queries, keys and values each come from a *linear layer*: a learned matrix, and a learned vector
# that is added afterwards. The model keeps all three in one layer, whose output is cut in three.


# %% tags=["set-up"]
def linear(x, layer):
    return x @ layer.weight.T + layer.bias


def queries_keys_values(x, attn):
    return linear(x, attn.qkv).chunk(3, -1)


# %% [markdown]
# ### Exercise 4: attention
#
# Get `q, k, v` from `queries_keys_values(x, attn)`. Give each position the average of the values,
# weighted by its row of the pattern. Pass that through one more linear layer, `attn.out`, and
# return the result. `x` has already been normalised.


# %% tags=["exercise"]
def attention(x, attn):
    """(position, d_model) -> (position, d_model)"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def attention(x, attn):
    q, k, v = queries_keys_values(x, attn)
    return linear(attention_pattern(q, k) @ v, attn.out)


# %%
check("attention")

# %% [markdown]
# Your functions can already show where the first attention looks.

# %%
first = model.blocks[0]
q, k, v = queries_keys_values(layer_norm(embed(tokens, model.embed.weight), first.ln1), first.attn)
pattern = attention_pattern(q, k)

# %% tags=["hide-input"]
names = model.task.token_names(tokens)
figure, ax = style.panels(height=3.4)
image = ax.imshow(pattern.numpy(), vmin=0, vmax=1, aspect=0.55)
ax.set_xticks(range(len(names)), names, size=9)
ax.set_yticks(range(len(names)), names, size=9)
ax.set(xlabel="key: the position that is read", ylabel="query: the position that reads")
figure.colorbar(image, label="weight")
nb.figure(
    "pattern",
    figure,
    pd.DataFrame(pattern),
    "**The first attention's pattern.** Nothing lies above the diagonal, because of the mask. "
    "Read the rows below SEP: each number looks back into the list, at numbers a little above "
    "itself, and partly at SEP. Lesson 2 is about that.",
    alt="A heat map of attention weights, in which each written value attends to a larger one.",
)

# %% [markdown]
# ## The MLP, and a whole layer
#
# The other kind of part, the *MLP*, works on each position alone. It is two linear layers with a
# bend between them: GELU, which keeps large positive numbers and takes negative ones to nearly 0.
# Attention fetches, and the MLP computes with what was fetched.


# %% tags=["set-up"]
def mlp(x, weights):
    hidden = torch.nn.functional.gelu(linear(x, weights.up), approximate="tanh")
    return linear(hidden, weights.down)


# %% [markdown]
# ### Exercise 5: block
#
# A *layer*, or *block*, is an attention and then an MLP. Follow the first figure:
#
# 1. Normalise the stream with `layer.ln1`, apply the attention `layer.attn`, and **add** the
#    result to the stream.
# 2. Normalise the new stream with `layer.ln2`, apply the MLP `layer.mlp`, and add that too.
#
# Only the copy that a part reads is normalised. The stream itself never is.


# %% tags=["exercise"]
def block(x, layer):
    """The stream before a layer -> the stream after it"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def block(x, layer):
    x = x + attention(layer_norm(x, layer.ln1), layer.attn)
    return x + mlp(layer_norm(x, layer.ln2), layer.mlp)


# %%
check("block")

# %% [markdown]
# ## From the stream to an answer
#
# After the last layer comes the *readout*. A copy of the stream is normalised once more, and its
# dot product with each token's embedding is that token's *logit*. The token with the highest logit
# is the prediction. Using one table for both ends is called *tying*.
#
# ### Exercise 6: forward
#
# Put it together. The table is `model.embed.weight`, the layers are in `model.blocks`, and the last
# norm is `model.ln_final`.


# %% tags=["exercise"]
def forward(tokens, model):
    """(position,) -> (position, token): at each position, a logit for every next token"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def forward(tokens, model):
    x = embed(tokens, model.embed.weight)
    for layer in model.blocks:
        x = block(x, layer)
    return layer_norm(x, model.ln_final) @ model.embed.weight.T


# %%
check("forward")

# %% [markdown]
# Now let it sort. Give it the list and the separator, append its prediction, and repeat. The
# package's own `model(...)` takes a *batch* of rows, so `tokens[None]` makes a batch of one.

# %%
row = [*values, 256]
for _ in values:
    row.append(forward(torch.tensor(row), model)[-1].argmax().item())
print("your transformer writes", row[len(values) + 1 :])
print("its logits are the package's:", forward(tokens, model).allclose(model(tokens[None])[0]))

# %% [markdown]
# ## The stream is a sum
#
# Since parts only add, the final stream is the embedding plus four outputs. `model.run` records any
# of these *activations*, by name and layer, and code counts layers from 0.

# %%
trace = model.run(tokens[None], record=["resid_pre", "attn_out", "mlp_out", "resid_post"])
total = trace["resid_pre", 0]  # the stream before layer 0, which is the embeddings
for layer in (0, 1):
    total = total + trace["attn_out", layer] + trace["mlp_out", layer]
print("the five terms add up to the final stream:", total.allclose(trace["resid_post", 1]))

# %% [markdown]
# This is what makes a transformer open to experiment. You can read a term, remove it, or swap it
# for another, and see what becomes of the answer. The other lessons do all three.
#
# ## What you now know
#
# - Each position has one vector, its residual stream. Every part reads it and adds to it.
# - Only attention moves information between positions, and only from earlier to later ones. One
#   position sees another through that one's key and value, and in no other way.
# - Larger transformers differ little. Most run several attentions side by side in a layer, called
#   *heads*. Most also tell each token its position, for example by adding a vector for it. The
#   model of lessons 3 and 4 does both.
#
# ## Test yourself
#
# 1. You change the last token of the row. Which logits can change?
#    <details><summary>Answer</summary>Only the last position's. The mask keeps every earlier
#    position from reading it.</details>
# 2. You shuffle the unsorted list. What happens to the first attention's output at the separator?
#    <details><summary>Answer</summary>Nothing. This model has no vectors for positions, so the
#    separator averages the same values with the same weights, in another order.</details>
# 3. You remove both attentions. Could the MLPs still sort?
#    <details><summary>Answer</summary>No. Each position would know only its own token, and nothing
#    of the list.</details>
#
# Next: [How a sorter sorts](sorter.ipynb).
