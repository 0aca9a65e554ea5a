"""The training loss for any model, with fused attention under any layout."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional as F

from circuitbook.hooks import Heads, Mask, Tokens
from circuitbook.model import Transformer
from circuitbook.tasks.base import IGNORE, Layout

Losses = Float[Tensor, "example answer"]
TOGETHER, SHORT, FEW_TOKENS = 4, 16, 32


def _attend_together(q: Heads, k: Heads, v: Heads, allowed: Mask, dropout: float) -> Heads:
    """A GPU's attention works on tiles that one short sequence leaves mostly empty."""
    q, k, v = (x.unflatten(0, (-1, TOGETHER)).transpose(1, 2).flatten(2, 3) for x in (q, k, v))
    own = torch.eye(TOGETHER, dtype=torch.bool, device=allowed.device)
    apart = (own[:, None, :, None] & allowed[:, None]).flatten(2).flatten(0, 1)
    z = F.scaled_dot_product_attention(q, k, v, apart, dropout)
    return torch.unflatten(z, 2, (TOGETHER, -1)).transpose(1, 2).flatten(0, 1)


def scored_loss(
    model: Transformer, inputs: Tokens, targets: Tokens, layout: Layout, for_gpu: bool = False
) -> tuple[Float[Tensor, ""], Losses]:
    """The mean loss and each target's own. The last block computes only the scored rows."""
    if for_gpu and model.n_tokens <= FEW_TOKENS:  # a lookup's gradient would contend for few rows
        one_hot = inputs[..., None] == torch.arange(model.n_tokens, device=inputs.device)
        resid = (one_hot.to(model.embed.weight) @ model.embed.weight).to(model.embed.weight)
    else:
        resid = model.embed(inputs)
    together = for_gpu and inputs.shape[1] <= SHORT and len(inputs) % TOGETHER == 0
    attend, n_scored = (
        _attend_together if together else F.scaled_dot_product_attention,
        targets.shape[1],
    )
    if model.config.n_positions:
        resid = resid + model.pos_embed(layout.positions)
    resid, allowed = model.dropout(resid), layout.allowed
    dropout = model.config.dropout if model.training else 0.0
    for layer, block in enumerate(model.blocks):
        q, k, v = block.attn.project(block.ln1(resid))
        if layer == model.config.n_layers - 1:
            q, resid, allowed = q[:, :, -n_scored:], resid[:, -n_scored:], allowed[-n_scored:]
        z = attend(q, k, v, allowed, dropout)
        resid = resid + block.attn.dropout(block.attn.out(z.transpose(1, 2).flatten(2)))
        resid = resid + block.mlp(block.ln2(resid))
    logits = F.linear(model.ln_final(resid), model.unembedding)
    losses = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
    return losses.sum() / (targets != IGNORE).sum(), losses.detach().view_as(targets)
