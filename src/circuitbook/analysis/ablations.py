"""Removing a part by putting a typical value in its place, which is gentler than zero."""

import numpy as np
import torch
from torch import Tensor

from circuitbook.analysis.batches import traces
from circuitbook.analysis.statistics import SEED
from circuitbook.hooks import Activation, Component, Intervention
from circuitbook.interventions import Replace, SetHead
from circuitbook.model import Transformer
from circuitbook.tasks import Examples

_OUTPUTS: dict[str, Activation] = {"embed": "resid_pre", "attn": "attn_out", "mlp": "mlp_out"}


def _outputs(model: Transformer, examples: Examples, part: Component, head: int | None) -> Tensor:
    config = model.config
    if part.kind not in _OUTPUTS or not 0 <= part.layer < config.n_layers:
        raise ValueError(f"This model has no {part} that writes to the residual stream")
    if head is not None and (part.kind != "attn" or not 0 <= head < config.n_heads):
        raise ValueError(f"{part} has no head {head}")
    name: Activation = _OUTPUTS[part.kind] if head is None else "z"
    every_row = Examples(examples.inputs, examples.inputs)
    found = (trace[name, part.layer] for _, trace in traces(model, every_row, record=[name]))
    return torch.cat([each if head is None else each[:, head] for each in found])


def _instead(part: Component, head: int | None, value: Tensor) -> Intervention:
    return Replace(part, value=value) if head is None else SetHead(part.layer, head, value)


def mean_ablation(
    model: Transformer, examples: Examples, part: Component, head: int | None = None
) -> Intervention:
    """Replace a part, or one `head` of it, with its mean over `examples` at each position."""
    return _instead(part, head, _outputs(model, examples, part, head).mean(0))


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
    return _instead(part, head, _outputs(model, examples, part, head)[others])
