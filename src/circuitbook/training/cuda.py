"""Steps on a GPU: bfloat16, compiled, and replayed as a CUDA graph.

A small model's step is bound by kernel launches and fills little of the GPU. A graph removes the
launches, and several runs replay theirs at once, each on its own stream.
"""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from circuitbook.hooks import Tokens
from circuitbook.training.fast import scored_loss
from circuitbook.training.step import Losses, Stepper

MAX_TOGETHER = 16
"""PyTorch reuses its 32 streams, and graphs captured on the same one would share scratch memory."""
EAGER_STEPS = 3
"""Real steps taken before the capture, in which compilation and lazy allocation happen."""


@cache
def stream_for(slot: int) -> torch.cuda.Stream:
    return torch.cuda.Stream()


@cache
def _compiled_loss() -> Callable[..., tuple[Tensor, Losses]]:
    return torch.compile(scored_loss, dynamic=False)


class GraphStepper(Stepper):
    """Must be used on one stream other than the default."""

    in_bfloat16 = True
    steps_taken = 0

    def loss(self, inputs: Tokens, targets: Tokens) -> tuple[Tensor, Losses]:
        backends = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False), sdpa_kernel(backends):
            return _compiled_loss()(self.model, inputs, targets, self.layout)

    def step(self, inputs: Tokens, targets: Tokens) -> Losses:
        if self.steps_taken == 0:
            self.inputs, self.targets = inputs.clone(), targets.clone()
        self.steps_taken += 1
        self.inputs.copy_(inputs)
        self.targets.copy_(targets)
        if self.steps_taken <= EAGER_STEPS:
            return super().step(self.inputs, self.targets)
        if self.steps_taken == EAGER_STEPS + 1:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=torch.cuda.current_stream()):
                self.losses = super().step(self.inputs, self.targets)
        self.graph.replay()
        return self.losses.clone()
