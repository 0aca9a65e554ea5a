"""Reading a model's weights: a head's tables over tokens, and each part's share of a logit."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

import pandas as pd
import torch
from torch import Tensor

from circuitbook.analysis.batches import batches
from circuitbook.analysis.shortcuts import has_pytorch_hooks
from circuitbook.hooks import ACTIVATIONS, EMBED, Heads, attn, mlp
from circuitbook.model import Transformer
from circuitbook.parsing import listed
from circuitbook.tasks import IGNORE, Examples

Tokens = Iterable[int] | None
MAX_CELLS = 25_000_000
N_TRIED = 32
"""The length of the sequence on which a model is checked, before its weights are read."""


def _identities(model: Transformer, tokens: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """What a real pass finds, beside what reading the weights takes it to be."""
    trace, stream = model.run(tokens, record=ACTIVATIONS), model.embedded(tokens)
    for layer, block in enumerate(model.blocks):
        q, k, v = block.attn.project(block.ln1(stream))
        allowed = model.config.allowed(torch.arange(tokens.shape[1])).to(model.device)
        scores = (q @ k.mT * block.attn.scale).where(allowed, -torch.inf)
        yield trace["scores", layer], scores
        yield trace["z", layer], scores.softmax(-1) @ v
        heads = (attn(layer, head) for head in range(model.config.n_heads))
        written = sum(model.written_by(head, trace["z", layer]) for head in heads)
        yield trace["resid_mid", layer], stream + written + block.attn.out.bias
        middle = trace["resid_mid", layer]
        yield trace["mlp_out", layer], block.mlp(block.ln2(middle))
        stream = trace["resid_post", layer]
        yield stream, middle + trace["mlp_out", layer]
    normed = _read_out(model, stream) * _inverse_spread(model, stream) + model.ln_final.bias
    yield trace.logits, normed @ model.unembedding.T


@torch.no_grad()
def follows_its_weights(model: Transformer) -> bool:
    """Whether the model is put together as a closed form assumes. Its MLPs may be anything."""
    if has_pytorch_hooks(model):
        return False
    length = min(model.config.n_positions or N_TRIED, N_TRIED)
    tokens = torch.arange(length)[None] % model.n_tokens
    tolerance = torch.finfo(model.dtype).eps ** 0.5
    try:
        for found, assumed in _identities(model, tokens):
            scale = found.nan_to_num(neginf=0).abs().max().item()
            if not torch.allclose(found, assumed, rtol=0, atol=tolerance * scale):
                return False
    except (KeyError, AttributeError):  # an activation or a weight is no longer there
        return False
    return True


def require_unhooked(model: Transformer) -> None:
    if not follows_its_weights(model):
        raise ValueError("This reads the weights, so it cannot follow hooks or modules of yours")


def _axes(model: Transformer, layer: int, head: int, **axes: Tokens) -> list[pd.Index]:
    require_unhooked(model)
    if layer not in range(model.config.n_layers) or head not in range(model.config.n_heads):
        raise ValueError(f"This model has no {attn(layer, head)}")
    rows, columns = (
        pd.Index(range(model.n_tokens) if own is None else [*map(int, listed(own))], name=name)
        for name, own in axes.items()
    )
    if not all(
        len(own) and 0 <= own.min() <= own.max() < model.n_tokens for own in (rows, columns)
    ):
        raise ValueError(f"Name at least one token, and each from 0 to {model.n_tokens - 1}")
    if len(rows) * len(columns) > MAX_CELLS:
        raise ValueError(f"A table is limited to {MAX_CELLS:,} cells: name the tokens to include")
    return [rows, columns]


def _projected(model: Transformer, layer: int, tokens: pd.Index) -> tuple[Heads, Heads, Heads]:
    block = model.blocks[layer]
    return block.attn.project(block.ln1(model.embed.weight[None, tokens.tolist()]))


def _read_out(model: Transformer, written: Tensor) -> Tensor:
    """The linear part of the final norm: all but its division by the spread, and its bias."""
    return (written - written.mean(-1, keepdim=True)) * model.ln_final.weight


def _inverse_spread(model: Transformer, stream: Tensor) -> Tensor:
    return (stream.var(-1, correction=0, keepdim=True) + model.ln_final.eps).rsqrt()


@torch.no_grad()
def qk_table(
    model: Transformer, layer: int, head: int = 0, queries: Tokens = None, keys: Tokens = None
) -> pd.DataFrame:
    """A head's attention score for each query token and key token, by default all of them.

    Each token's embedding goes through the layer's own norm, and the biases and the scaling count.
    So at layer 0 of a model without positions, these are its scores exactly. Elsewhere they leave
    out the positions, and whatever earlier layers write.
    """
    rows, columns = _axes(model, layer, head, query=queries, key=keys)
    q, k = _projected(model, layer, rows)[0][0, head], _projected(model, layer, columns)[1][0, head]
    scores = q @ k.T * model.blocks[layer].attn.scale
    return pd.DataFrame(scores.cpu().double().numpy(), rows, columns)


@torch.no_grad()
def ov_table(
    model: Transformer, layer: int, head: int = 0, sources: Tokens = None, outputs: Tokens = None
) -> pd.DataFrame:
    """What a head adds directly to each output token's logit, if it attends only to a source token.

    The source is read as in `qk_table`. The final norm centres the result and applies its gain. It
    would also divide by the spread of the whole stream, which is left out, as a positive factor.
    """
    rows, columns = _axes(model, layer, head, source=sources, output=outputs)
    written = model.written_by(attn(layer, head), _projected(model, layer, rows)[2])[0]
    logits = _read_out(model, written) @ model.unembedding[columns.tolist()].T
    return pd.DataFrame(logits.cpu().double().numpy(), rows, columns)


@torch.no_grad()
def logit_attribution(
    model: Transformer, examples: Examples, rivals: Tensor | None = None
) -> pd.DataFrame:
    """Each `component`'s direct part in the target's `logit`, as a mean over the answer tokens.

    The parts are the embeddings, each `head` and MLP of each `layer`, and all the biases, and they
    sum to the logit. With `rivals`, of the targets' shape, they sum to the target's logit less the
    rival's. The final norm's divisor is held at the value that it has for the whole stream. A part
    that acts only through later layers gets nothing here.
    """
    require_unhooked(model)
    if rivals is not None and rivals.shape != examples.targets.shape:
        raise ValueError(f"rivals needs the shape of the targets, {tuple(examples.targets.shape)}")
    layers, heads = range(model.config.n_layers), range(model.config.n_heads)
    parts = [EMBED, *(attn(*own) for own in product(layers, heads)), *map(mlp, layers)]
    biases = torch.stack([block.attn.out.bias for block in model.blocks]).sum(0)
    scored = examples.targets != IGNORE
    if rivals is not None:
        scored &= rivals.cpu() != IGNORE
    sums = defaultdict[object, float](float)
    for rows, batch, _ in batches(model, examples, exact=True):
        trace, own = batch.run(record=["resid_pre", "z", "mlp_out", "resid_post"]), scored[rows]
        direction = model.unembedding[examples.targets[rows][own]]
        if rivals is not None:
            direction = direction - model.unembedding[rivals.cpu()[rows][own]]
        scaled = direction * _inverse_spread(model, trace["resid_post", layers[-1]][own])
        for part in parts:
            written = model.written_by(part, trace[part.output])[own]
            sums[part] += (_read_out(model, written) * scaled).sum().item()
        from_biases = _read_out(model, biases) * scaled + model.ln_final.bias * direction
        sums["biases"] += from_biases.sum().item()
    places = [(part.layer if part != EMBED else None, part.head) for part in parts]
    table = pd.DataFrame([*places, (None, None)], columns=["layer", "head"], dtype="Int64")
    table.insert(0, "component", list(map(str, sums)))
    return table.assign(logit=[total / int(scored.sum()) for total in sums.values()])
