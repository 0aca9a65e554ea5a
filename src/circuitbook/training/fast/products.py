"""The large matrix products of the folded fast path."""

import torch
from torch import Tensor

THROUGH_ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
"""PyTorch's usual library leaves out AVX-512 on AMD's processors, and so takes twice as long."""


def product(a: Tensor, b: Tensor) -> Tensor:
    """``a @ b``, in the same precision."""
    if THROUGH_ONEDNN and a.dtype == torch.float32:
        result: Tensor = torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")
        return result
    return a @ b
