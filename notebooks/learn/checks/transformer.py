"""Lesson 1's checks, against the package's own modules in a small model with random weights."""

import torch

from circuitbook import ModelConfig, Transformer
from circuitbook.notebook.exercises import expect

MODEL = Transformer(ModelConfig(d_model=6, init_scale=0.5), n_tokens=9).double()
MODEL.requires_grad_(False)
RANDOM = torch.Generator().manual_seed(0)
for vector in (each for each in MODEL.parameters() if each.ndim == 1):
    vector += 0.3 * torch.randn(len(vector), generator=RANDOM)  # or a missing bias would pass
TOKENS, LAYER = torch.tensor([3, 0, 7, 3, 8]), MODEL.blocks[0]
X = MODEL.embed(TOKENS)
FUTURE = torch.ones(5, 5, dtype=torch.bool).triu(1)


def attend(x):
    return LAYER.attn(x[None])[0]


def check_embed(embed):
    table = MODEL.embed.weight
    usual = {
        "Those are the table's first rows. Take the rows that `tokens` names.": table[:5],
        "It is transposed. Each position needs a row.": X.T,
    }
    expect(embed(TOKENS, table), X, usual)


def check_layer_norm(layer_norm):
    norm, centred = LAYER.ln1, X - X.mean(-1, keepdim=True)

    def finish(centred, variance):
        return centred / (variance + 1e-5).sqrt() * norm.weight + norm.bias

    variance = X.var(-1, correction=0, keepdim=True)
    plain = centred / (variance + 1e-5).sqrt()
    usual = {
        "`var` and `std` divide by n − 1. Take the plain mean of the squares.": finish(
            centred, X.var(-1, keepdim=True)
        ),
        "Multiply by `norm.weight`, and add `norm.bias`.": plain,
        "Add `norm.bias` at the end.": plain * norm.weight,
        "Subtract each row's mean first.": finish(X, variance),
        "Take each mean along a row, with axis `-1`.": finish(
            X - X.mean(0), X.var(0, correction=0)
        ),
        "Take a mean for each row, not one for the whole matrix.": finish(
            X - X.mean(), X.var(correction=0)
        ),
        "Add `1e-5` to the variance, inside the square root.": finish(centred, variance - 1e-5),
    }
    expect(layer_norm(X.clone(), norm), norm(X), usual)


def check_attention_pattern(attention_pattern):
    q, k, _ = LAYER.attn.qkv(LAYER.ln1(X)).chunk(3, -1)
    scores = q @ k.T / 6**0.5

    def masked(scores, hidden=FUTURE):
        return scores.masked_fill(hidden, -torch.inf)

    usual = {
        "Divide the scores by the square root of d.": masked(q @ k.T).softmax(-1),
        "d is the length of one query, `q.shape[-1]`.": masked(q @ k.T / 5**0.5).softmax(-1),
        "Positions can see the future. Apply the mask.": scores.softmax(-1),
        "Mask before the softmax, so that each row sums to 1.": scores.softmax(-1) * ~FUTURE,
        "Mask with `-torch.inf`. A score of 0 still gets weight.": (scores * ~FUTURE).softmax(-1),
        "The mask hides the past, and should hide the future.": masked(scores, FUTURE.T).softmax(
            -1
        ),
        "Take the softmax along each row, with axis `-1`.": masked(scores).softmax(0),
        "Queries and keys are swapped. A row is a query.": masked(scores.T).softmax(-1),
        "Those are the scores. Finish with the softmax.": masked(scores),
    }
    right = MODEL.run(TOKENS[None], record="pattern")["pattern", 0][0, 0]
    expect(attention_pattern(q, k), right, usual)


def check_attention(attention):
    trace, x = MODEL.run(TOKENS[None], record=["pattern", "v", "z"]), LAYER.ln1(X)
    pattern, v, z = (trace[name, 0][0, 0] for name in ("pattern", "v", "z"))
    usual = {
        "Pass the averaged values through `linear(..., attn.out)`.": z,
        "Average the values `v`, not the input `x`.": LAYER.attn.out(pattern @ x),
        "The pattern is transposed. Use `pattern @ v`.": LAYER.attn.out(pattern.T @ v),
        "Return the output alone. Adding it to the stream comes later.": x + attend(x),
    }
    expect(attention(x.clone(), LAYER.attn), attend(x), usual)


def check_block(block):
    ln1, ln2, mlp = LAYER.ln1, LAYER.ln2, LAYER.mlp
    fetched = attend(ln1(X))
    middle, normed = X + fetched, ln1(X) + fetched
    usual = {
        "Add each part's output to the stream, and do not replace it.": mlp(ln2(fetched)),
        "Add the MLP's output to the stream too.": mlp(ln2(middle)),
        "The MLP must read the stream after attention has added to it.": middle + mlp(ln2(X)),
        "The MLP has a norm of its own, `layer.ln2`.": middle + mlp(ln1(middle)),
        "Normalise only what a part reads, not the stream.": ln2(normed) + mlp(ln2(normed)),
        "Each part must read through its norm.": X + attend(X) + mlp(X + attend(X)),
    }
    expect(block(X.clone(), LAYER), LAYER(X[None])[0], usual)


def check_forward(forward):
    trace = MODEL.run(TOKENS[None], record="resid_post")
    first, last, logits = trace["resid_post", 0][0], trace["resid_post", 1][0], trace.logits[0]
    usual = {
        "Apply `model.ln_final` before the readout.": last @ MODEL.embed.weight.T,
        "That is the stream. Multiply it by the table's transpose.": MODEL.ln_final(last),
        "Only the first layer ran. Loop over `model.blocks`.": MODEL.unembedded(first),
        "Return the logits themselves, with no softmax.": logits.softmax(-1),
        "Return the logits of every position, not only the last.": logits[-1],
    }
    expect(forward(TOKENS, MODEL), logits, usual)


CHECKS = {
    "embed": check_embed,
    "layer_norm": check_layer_norm,
    "attention_pattern": check_attention_pattern,
    "attention": check_attention,
    "block": check_block,
    "forward": check_forward,
}
