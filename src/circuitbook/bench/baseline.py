"""A trainer in the style of nanoGPT, and a plain circuit search, to time ours against."""

from collections.abc import Callable
from itertools import count

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from circuitbook.analysis.circuits import Drops
from circuitbook.interventions import BlockEdge
from circuitbook.model import Transformer
from circuitbook.models.recipe import Training
from circuitbook.tasks import IGNORE, Examples
from circuitbook.training.muon import Muon

Batch = tuple[Tensor, Tensor]
"""Inputs, and a target for every position."""


def plain_loss(model: Transformer, inputs: Tensor, targets: Tensor) -> Tensor:
    """Every position through every layer, with PyTorch's fused attention."""
    x = model.embed(inputs)
    if model.config.n_positions:
        x = x + model.pos_embed.weight[: inputs.shape[1]]
    for block in model.blocks:
        z = F.scaled_dot_product_attention(*block.attn.project(block.ln1(x)), is_causal=True)
        x = x + block.attn.out(z.transpose(1, 2).flatten(2))
        x = x + block.mlp(block.ln2(x))
    logits = F.linear(model.ln_final(x), model.unembedding)
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def sorting_batch(size: int, vocab: int, length: int, device: torch.device) -> Batch:
    values = torch.rand(size, vocab, device=device).topk(length).indices
    ordered = values.sort().values
    inputs = torch.cat([values, torch.full((size, 1), vocab, device=device), ordered[:, :-1]], 1)
    return inputs, F.pad(ordered, (length, 0), value=IGNORE)


def plain_trainer(
    model: Transformer, plan: Training, draw: Callable[[], Batch]
) -> Callable[[], None]:
    """A function that takes one step, with the optimiser that the plan names."""
    weights = dict(model.named_parameters())
    muon = [
        n for n in weights if plan.optimizer == "muon" and "blocks" in n and weights[n].ndim > 1
    ]
    rest = [weight for name, weight in weights.items() if name not in muon]
    fused = model.device.type == "cuda"
    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.AdamW(rest, plan.rate(0), plan.betas, weight_decay=0, fused=fused)
    ]
    if muon:
        rate = torch.tensor(plan.rate(0), device=model.device)
        optimizers.append(Muon([weights[name] for name in muon], rate, plan.weight_decay, fused))

    steps = count()

    def step() -> None:
        scheduled = plan.rate(next(steps))
        for group in (group for optimizer in optimizers for group in optimizer.param_groups):
            group["lr"] = torch.tensor(scheduled) if torch.is_tensor(group["lr"]) else scheduled
        with torch.autocast(model.device.type, torch.bfloat16, enabled=fused):
            loss = plain_loss(model, *draw())
        model.zero_grad()
        loss.backward()
        if plan.clip_norm:
            nn.utils.clip_grad_norm_(model.parameters(), plan.clip_norm)
        for optimizer in optimizers:
            optimizer.step()

    return step


def plain_drops(model: Transformer, examples: Examples) -> Drops:
    """Each drop from scratch, with a full forward pass for each token of the answer."""

    @torch.no_grad()
    def exact(*cut: BlockEdge) -> float:
        tokens = examples.prompts.to(model.device)
        for _ in range(examples.n_answers):
            present = [edge for edge in cut if min(edge.targets) < tokens.shape[1]]
            tokens = torch.cat([tokens, model(tokens, present)[:, -1:].argmax(-1)], 1)
        return examples.accuracy(tokens[:, -examples.n_answers :])["sample_accuracy"]

    clean = exact()
    return lambda source, target, last: clean - exact(BlockEdge(source, [target], range(last + 1)))
