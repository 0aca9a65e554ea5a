"""A reader's intervention with a footprint, against the built-in one that does the same."""

from dataclasses import dataclass

import torch
from torch import Tensor

from circuitbook.analysis.accuracy import accuracy
from circuitbook.bench.benchmarks import Row, race
from circuitbook.config import ModelConfig
from circuitbook.interventions import Footprint, Intervention, RemoveAttention
from circuitbook.training.library import load

LISTS = 2000


@dataclass(frozen=True)
class ScaleAttention(Intervention):
    """The manual's example."""

    layer: int
    factor: float

    def footprint(self, config: ModelConfig) -> Footprint:
        return Footprint(layers=[self.layer], rowwise=True)

    def on_attn_out(self, layer: int, attn_out: Tensor) -> Tensor:
        return attn_out * self.factor if layer == self.layer else attn_out


def readers_edit(device: torch.device) -> Row:
    """The baseline is the built-in, so a ratio of 1 means that the reader loses nothing."""
    model = load("sorting/main", seed=0, device=str(device))
    examples = model.task.fresh(LISTS)
    built_in_s, readers_s = race(
        lambda: accuracy(model, examples, [RemoveAttention(1)]),
        lambda: accuracy(model, examples, [ScaleAttention(1, factor=0.0)]),
        device,
    )
    return {"baseline_s": built_in_s, "ours_s": readers_s}
