"""The CPU fast path for one-head models without positions, such as the sorters.

Three identities cut the arithmetic:

- A normalised row sums to zero, so adding 1 to it lets the next matrix carry the LayerNorm's gain
  and every bias.
- With one head, Q·Kᵀ and V·O are one matrix each, and a normalised row is its own key and value.
- In layer 0, scores and values depend on the tokens alone, so they are tables.

At this size autograd's bookkeeping and copies cost as much as the arithmetic, so the gradients
are written out. Each part is a `Pullback` that also notes its weights' gradients in `grads`.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from circuitbook.arithmetic import product
from circuitbook.config import ModelConfig
from circuitbook.hooks import Tokens
from circuitbook.model import Block, Transformer
from circuitbook.tasks.base import IGNORE, Layout
from circuitbook.training.fast.nonlinearities import Pullback, attend, gelu, gelu_tanh, normalise

MAX_TABLE_TOKENS = 600
"""Past this, building the table of scores costs more than it saves."""

Gradients = dict[Tensor, Tensor]


def can_fold(config: ModelConfig, n_tokens: int) -> bool:
    plain = config.n_heads == 1 and not config.n_positions and not config.dropout
    return plain and n_tokens <= MAX_TABLE_TOKENS


def _fold(
    norm: nn.LayerNorm, weight: Tensor, bias: Tensor | None, grads: Gradients
) -> tuple[Tensor, Callable[[Tensor], None]]:
    """The one matrix that does the work of `norm`'s gain and bias and the linear map after it."""
    gain, shift, share = norm.weight, norm.bias, 1 / weight.shape[1]
    # Column sums must come to the bias, so what the gain adds to them is taken off again.
    excess = shift - gain
    offset = weight @ excess if bias is None else torch.addmv(bias, weight, excess)

    def backward(grad: Tensor) -> None:
        grad_offset = grad.mean(1)
        grads[shift] = grad_offset @ weight
        grads[gain] = (grad * weight).sum(0).sub_(grads[shift])
        grads[weight] = grad.mul_(gain).addr_(grad_offset, excess)
        if bias is not None:
            grads[bias] = grad_offset

    return (weight * gain).add_(offset[:, None], alpha=share), backward


def _circuits(
    block: Block, grads: Gradients
) -> tuple[Tensor, Tensor, Callable[[Tensor, Tensor], None]]:
    """The QK and OV matrices, which multiply rows."""
    qkv, out, out_bias = block.attn.qkv, block.attn.out.weight, block.attn.out.bias
    folded, unfold = _fold(block.ln1, qkv.weight, qkv.bias, grads)
    (q, k, v), width = folded.chunk(3), len(out)

    def backward(grad_qk: Tensor, grad_ov: Tensor) -> None:
        grad_qk *= width**-0.5
        grads[out], grads[out_bias] = (v @ grad_ov).T, grad_ov.mean(0)
        unfold(torch.cat([k @ grad_qk.T, q @ grad_qk, (grad_ov @ out).T]))

    ov = torch.addmm(out_bias, v.T, out.T, beta=1 / width)
    return (q.T @ k).mul_(width**-0.5), ov, backward


def _first_attention(
    inputs: Tokens, embed: Tensor, mask: Tensor, block: Block, grads: Gradients
) -> Pullback:
    """From the embedding table to the residual stream, as one row for each query."""
    (batch, length), rows, size = inputs.shape, len(mask), len(embed)
    qk, ov, uncircuit = _circuits(block, grads)
    x, unnormalise = normalise(embed)
    q, queries, keys = x @ qk, inputs[:, -rows:].flatten(), inputs.flatten()
    pairs = ((queries * size).view(batch, rows, 1).int() + inputs[:, None].int()).flatten()
    scores = product(q, x.T).view(-1).index_select(0, pairs).view(batch, rows, length)
    pattern, unattend = attend(scores, mask)
    v = (x @ ov).index_select(0, keys).view(batch, length, -1)
    resid = embed.index_select(0, queries)
    resid.view(batch, rows, -1).baddbmm_(pattern, v)

    def backward(grad: Tensor) -> Tensor:
        by_row = grad.view(batch, rows, -1)
        grad_scores = unattend(torch.bmm(by_row, v.mT)).view(-1)
        grad_table = torch.bincount(pairs, grad_scores, size * size).view(size, size)
        grad_q, grad_v = product(grad_table, x), torch.bmm(pattern.mT, by_row).flatten(0, 1)
        grad_v = torch.zeros_like(x).index_add_(0, keys, grad_v)
        uncircuit(x.T @ grad_q, x.T @ grad_v)
        grad_x = product(grad_table.T, q).addmm_(grad_q, qk.T).addmm_(grad_v, ov.T)
        return unnormalise(grad_x).index_add_(0, queries, grad)

    return resid, backward


def _attention(resid: Tensor, mask: Tensor, block: Block, grads: Gradients) -> Pullback:
    (rows, length), width = mask.shape, resid.shape[1]
    qk, ov, uncircuit = _circuits(block, grads)
    x, unnormalise = normalise(resid)
    x = x.view(-1, length, width)
    asking = x[:, -rows:].reshape(-1, width)
    q = product(asking, qk).view(-1, rows, width)
    pattern, unattend = attend(torch.bmm(q, x.mT), mask)
    z = torch.bmm(pattern, x).view(-1, width)

    def backward(grad: Tensor) -> Tensor:
        grad_z = product(grad, ov.T).view_as(q)
        grad_scores = unattend(torch.bmm(grad_z, x.mT))
        grad_q = torch.bmm(grad_scores, x).view(-1, width)
        uncircuit(product(asking.T, grad_q), product(z.T, grad))
        grad_x = torch.bmm(pattern.mT, grad_z).baddbmm_(grad_scores.mT, q)
        grad_x[:, -rows:].add_(product(grad_q, qk.T).view_as(q))
        result = unnormalise(grad_x.view(-1, width))
        result.view_as(x)[:, -rows:].add_(grad.view_as(q))
        return result

    return product(z, ov).view_as(q).add_(resid.view_as(x)[:, -rows:]).view(-1, width), backward


def _mlp(resid: Tensor, block: Block, grads: Gradients) -> Pullback:
    mlp = block.mlp
    (up, unfold), down = _fold(block.ln2, mlp.up.weight, mlp.up.bias, grads), mlp.down.weight
    x, unnormalise = normalise(resid)
    hidden, ungelu = (gelu_tanh if mlp.gelu.approximate == "tanh" else gelu)(product(x, up.T))

    def backward(grad: Tensor) -> Tensor:
        grads[down], grads[mlp.down.bias] = product(grad.T, hidden), grad.sum(0)
        inner = ungelu(product(grad, down))
        unfold(product(x.T, inner).T)
        return grad.add_(unnormalise(product(inner, up)))

    return resid.add_(mlp.down.bias).add_(product(hidden, down.T)), backward


def _readout(
    resid: Tensor, targets: Tokens, model: Transformer, grads: Gradients
) -> tuple[Tensor, Tensor]:
    """Each target's loss, and the mean loss's gradient in the residual stream."""
    unembed, unfold = _fold(model.ln_final, model.unembedding, None, grads)
    x, unnormalise = normalise(resid)
    index = targets.reshape(-1, 1)
    scored, index = (index != IGNORE).to(x), index.clamp(min=0)
    grad = product(x, unembed.T).softmax(1)
    chance = grad.gather(1, index)
    grad.scatter_(1, index, chance - 1)
    share = scored / scored.sum()  # applied to the narrow side of each product
    unfold(product((x * share).T, grad).T)
    losses = chance.clamp_(min=torch.finfo(chance.dtype).tiny).log_().mul_(scored).neg_()
    return losses.view_as(targets), unnormalise(product(grad, unembed).mul_(share))


@torch.inference_mode()
def folded_gradients(
    model: Transformer, inputs: Tokens, targets: Tokens, layout: Layout
) -> tuple[Gradients, Tensor]:
    """The mean loss's gradient in each weight, and each target's loss."""
    embed, blocks, grads = model.embed.weight, list(model.blocks), Gradients()
    full_mask = torch.where(layout.allowed, 0.0, -torch.inf).to(embed)
    tape = []
    resid: Tensor = embed
    for block in blocks:
        mask = full_mask[-targets.shape[1] :] if block is blocks[-1] else full_mask
        if block is blocks[0]:
            resid, attention_backward = _first_attention(inputs, embed, mask, block, grads)
        else:
            resid, attention_backward = _attention(resid, mask, block, grads)
        resid, mlp_backward = _mlp(resid, block, grads)
        tape += [attention_backward, mlp_backward]
    losses, grad = _readout(resid, targets, model, grads)
    while tape:
        grad = tape.pop()(grad)
    grads[embed] = grad.add_(grads[embed]) if model.config.tied else grad
    return grads, losses
