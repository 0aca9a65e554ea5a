"""Removing a part by putting a typical value in its place, which is gentler than zero."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from circuitbook.analysis.batches import activations
from circuitbook.analysis.statistics import SEED
from circuitbook.hooks import Component, Intervention
from circuitbook.interventions import Replace, SetHead
from circuitbook.model import Transformer
from circuitbook.tasks import Examples


def _outputs(
    model: Transformer, examples: Examples, part: Component, head: int | None
) -> Iterator[Tensor]:
    config = model.config
    if part.kind == "readout" or not 0 <= part.layer < config.n_layers:
        raise ValueError(f"This model has no {part} that writes to the residual stream")
    for named in {head, part.head} - {None}:
        if (
            part.kind != "attn"
            or named not in range(config.n_heads)
            or None not in (head, part.head)
        ):
            raise ValueError(f"{part} has no head {named}")
    key = part.output if head is None else ("z", part.layer)
    for (found,) in activations(model, examples, [key]):
        yield model.written_by(part, found) if head is None else found[:, head]


def _instead(part: Component, head: int | None, value: Tensor) -> Intervention:
    return Replace(part, value=value) if head is None else SetHead(part.layer, head, value)


def mean_ablation(
    model: Transformer, examples: Examples, part: Component, head: int | None = None
) -> Intervention:
    """Replace a part, or one `head` of it, with its mean over `examples` at each position."""
    sums = (batch.sum(0, keepdim=True) for batch in _outputs(model, examples, part, head))
    return _instead(part, head, reduce(torch.add, sums) / len(examples))


def resample_ablation(
    model: Transformer,
    examples: Examples,
    part: Component,
    head: int | None = None,
    seed: int = SEED,
) -> Intervention:
    """Replace it with its output on another of the `examples`. Use this on those same examples."""
    if len(examples) < 2:
        raise ValueError("Resampling needs at least two examples")
    order = np.random.default_rng(seed).permutation(len(examples))
    others = np.roll(order, 1)[order.argsort()]  # one cycle, so that none draws itself
    return _instead(part, head, torch.cat([*_outputs(model, examples, part, head)])[others])
