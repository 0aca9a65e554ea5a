"""The training loss with each distinct prefix of a batch computed once, and padding not at all.

Outside attention, a token's activations depend only on the tokens that it can see. A batch of
digit packs has about a fifth fewer such prefixes than slots.
"""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn import functional as F

from circuitbook.hooks import Tokens
from circuitbook.model import Transformer
from circuitbook.tasks.base import IGNORE, Layout

ROUND_TO = 32
"""The matmul library keeps a kernel for each shape, so the shapes should be few."""


class PrefixTree(NamedTuple):
    nodes: Int[Tensor, "batch slot"]
    """The node of each slot. Padding, which no scored slot sees, points at any node."""
    slots: Int[Tensor, " node"]
    """One slot of each node, as an index into the flattened batch."""


def prefix_tree(inputs: Tokens, targets: Tokens, layout: Layout) -> PrefixTree:
    tokens, allowed = inputs.numpy(), layout.allowed.numpy()
    # Two hops, because a scored slot depends on what its bottleneck sees.
    needed = (targets.numpy() != IGNORE) @ (allowed[-targets.shape[1] :] @ allowed)
    nodes, slots = np.zeros_like(tokens), np.zeros(0, dtype=np.int64)
    for slot in range(tokens.shape[1]):
        rows, seen = np.flatnonzero(needed[:, slot]), np.flatnonzero(allowed[slot, :slot])
        parents = nodes[rows, seen[-1]] if len(seen) else 0
        prefixes = parents * (tokens.max() + 1) + tokens[rows, slot]
        _, first, own = np.unique(prefixes, return_index=True, return_inverse=True)
        nodes[rows, slot] = len(slots) + own
        slots = np.append(slots, rows[first] * tokens.shape[1] + slot)
    slots = np.pad(slots, (0, -len(slots) % ROUND_TO))
    return PrefixTree(torch.from_numpy(nodes), torch.from_numpy(slots))


def tree_loss(
    model: Transformer, inputs: Tokens, targets: Tokens, layout: Layout, tree: PrefixTree
) -> tuple[Float[Tensor, ""], Float[Tensor, "batch answer"]]:
    """What `scored_loss` gives. Attention is written out: the fused kernel is slow in bfloat16."""
    config, n_scored = model.config, targets.shape[1]
    resid = model.embed(inputs.flatten()[tree.slots])
    if config.n_positions:
        resid = resid + model.pos_embed(layout.positions[tree.slots % inputs.shape[1]])
    resid, mask = model.dropout(resid), torch.where(layout.allowed, 0.0, -1e30)
    for layer, block in enumerate(model.blocks):
        parts = block.attn.qkv(block.ln1(resid))[tree.nodes].chunk(3, -1)
        q, k, v = (part.unflatten(-1, (config.n_heads, -1)).transpose(1, 2) for part in parts)
        last = layer == config.n_layers - 1
        if last:
            q, mask, resid = q[:, :, -n_scored:], mask[-n_scored:], resid[tree.nodes[:, -n_scored:]]
        pattern = ((q @ k.mT).to(resid.dtype) * config.d_head**-0.5 + mask).softmax(-1)
        z = (block.attn.dropout(pattern.to(v.dtype)) @ v).transpose(1, 2).flatten(2)
        z = z if last else z.flatten(0, 1)[tree.slots]
        resid = resid + block.attn.dropout(block.attn.out(z))
        resid = resid + block.mlp(block.ln2(resid))
    logits = F.linear(model.ln_final(resid), model.unembedding)
    losses = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
    return losses.sum() / (targets != IGNORE).sum(), losses.detach().view_as(targets)
