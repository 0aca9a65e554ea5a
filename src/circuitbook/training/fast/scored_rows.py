"""The training loss for any model, with fused attention under any layout."""

from jaxtyping import Float
from torch import Tensor
from torch.nn import functional as F

from circuitbook.hooks import Tokens
from circuitbook.model import Transformer
from circuitbook.tasks.base import IGNORE, Layout

Losses = Float[Tensor, "example answer"]


def scored_loss(
    model: Transformer, inputs: Tokens, targets: Tokens, layout: Layout
) -> tuple[Float[Tensor, ""], Losses]:
    """The mean loss and each target's own. The last block computes only the scored rows."""
    resid, n_scored = model.embed(inputs), targets.shape[1]
    if model.config.n_positions:
        resid = resid + model.pos_embed(layout.positions)
    resid, allowed = model.dropout(resid), layout.allowed
    dropout = model.config.dropout if model.training else 0.0
    for layer, block in enumerate(model.blocks):
        q, k, v = block.attn.project(block.ln1(resid))
        if layer == model.config.n_layers - 1:
            q, resid, allowed = q[:, :, -n_scored:], resid[:, -n_scored:], allowed[-n_scored:]
        z = F.scaled_dot_product_attention(q, k, v, allowed, dropout)
        resid = resid + block.attn.dropout(block.attn.out(z.transpose(1, 2).flatten(2)))
        resid = resid + block.mlp(block.ln2(resid))
    logits = F.linear(model.ln_final(resid), model.unembedding)
    losses = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
    return losses.sum() / (targets != IGNORE).sum(), losses.detach().view_as(targets)
