"""A large batch's gradient, summed over pieces whose activations stay in a CPU's cache."""

from collections.abc import Callable

import torch

from circuitbook.hooks import Tokens
from circuitbook.tasks.base import IGNORE
from circuitbook.training.fast.folded import Gradients
from circuitbook.training.fast.scored_rows import Losses

STREAM_VALUES = 2**19
"""The most that a piece's residual stream holds. Half or twice as much is about as fast."""

GradientFunction = Callable[[Tokens, Tokens], tuple[Gradients, Losses]]


def in_pieces(
    gradients: GradientFunction, d_model: int, inputs: Tokens, targets: Tokens
) -> tuple[Gradients, Losses]:
    size = max(1, STREAM_VALUES // (inputs.shape[1] * d_model))
    if len(inputs) <= size:
        return gradients(inputs, targets)
    total, losses = Gradients(), []
    n_scored = int((targets != IGNORE).sum())
    for some_inputs, some_targets in zip(inputs.split(size), targets.split(size), strict=True):
        scored_here = int((some_targets != IGNORE).sum())
        if n_scored and not scored_here:  # it has no mean loss, and adds nothing to the batch's
            losses.append(torch.zeros(some_targets.shape))
            continue
        grads, some_losses = gradients(some_inputs, some_targets)
        share = scored_here / max(1, n_scored)
        for weight, grad in grads.items():
            total[weight] = total.get(weight, 0) + share * grad
        losses.append(some_losses)
    return total, torch.cat(losses)
