"""Steps on a CPU that multiplies in bfloat16, compiled so that the rest keeps up.

As on a GPU, the weights and the optimiser's state stay in float32.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor

from circuitbook.hooks import Tokens
from circuitbook.training.folded import Gradients
from circuitbook.training.kernel import Kernel, covers
from circuitbook.training.prefix_tree import prefix_tree, tree_loss
from circuitbook.training.step import Losses, Stepper


def require_support(device: torch.device) -> None:
    if device.type == "cpu" and not torch.cpu._is_avx512_bf16_supported():
        raise ValueError("bfloat16 needs a CPU with AVX512-BF16. This one would only emulate it.")


@cache
def _compiled_loss() -> Callable[..., tuple[Tensor, Losses]]:
    # The pattern matcher would swap in the fused attention kernel, at ten times the cost.
    options: dict[str, Any] = {"pattern_matcher": False, "assert_indirect_indexing": False}
    return torch.compile(tree_loss, options=options)


class Bfloat16Stepper(Stepper):
    """Uses the C++ kernel for the models that it covers, and `torch.compile` for the rest."""

    in_bfloat16 = True

    @cached_property
    def kernel(self) -> Kernel | None:
        covered = covers(self.model, self.layout)
        return Kernel(self.model, len(self.layout.positions)) if covered else None

    def gradients(self, inputs: Tokens, targets: Tokens) -> tuple[Gradients, Losses]:
        if self.kernel:
            return self.kernel.gradients(inputs, targets)
        return super().gradients(inputs, targets)

    def loss(self, inputs: Tokens, targets: Tokens) -> tuple[Tensor, Losses]:
        tree = prefix_tree(inputs, targets, self.layout)
        torch._dynamo.maybe_mark_dynamic(tree.slots, 0)
        with torch.autocast("cpu", torch.bfloat16):
            return _compiled_loss()(self.model, inputs, targets, self.layout, tree)
