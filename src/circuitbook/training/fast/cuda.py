"""Steps on a GPU, replayed as a CUDA graph.

A small model's step is bound by kernel launches and fills little of the GPU. A graph removes the
launches, and several runs replay theirs at once, each on its own stream.
"""

import sys
from collections.abc import Callable
from functools import cache

import torch

from circuitbook.devices import gpu_plan
from circuitbook.hooks import Tokens
from circuitbook.training.fast.scored_rows import Losses

MAX_TOGETHER = 16
"""PyTorch reuses its 32 streams, and graphs captured on the same one would share scratch memory."""
EAGER_STEPS = 3
"""Real steps taken before the capture, in which compilation and lazy allocation happen."""


@cache
def can_compile(device: torch.device) -> bool:
    """Triton also needs a C compiler and Python's headers, which only a trial shows."""
    if not gpu_plan(device).compiled:
        return False
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.ones(2, device=device))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        print(f"Training uncompiled, which is slower, because of: {cause}", file=sys.stderr)
        return False
    return True


@cache
def stream_for(device: torch.device, slot: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class Replayed:
    """A training step as a graph. It must be called on one stream other than the default."""

    def __init__(self, step: Callable[[Tokens, Tokens], Losses]) -> None:
        self.step, self.steps_taken = step, 0

    def __call__(self, inputs: Tokens, targets: Tokens) -> Losses:
        if self.steps_taken == 0:
            self.inputs, self.targets = inputs.clone(), targets.clone()
        self.steps_taken += 1
        self.inputs.copy_(inputs)
        self.targets.copy_(targets)
        if self.steps_taken <= EAGER_STEPS:
            return self.step(self.inputs, self.targets)
        if self.steps_taken == EAGER_STEPS + 1:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=torch.cuda.current_stream()):
                self.losses = self.step(self.inputs, self.targets)
        self.graph.replay()
        return self.losses.clone()
