"""Large matrix products with no gradient, by the quicker of PyTorch's two CPU libraries."""

import torch
from torch import Tensor
from torch.nn import functional as F

ONEDNN_PAYS = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
"""The usual library leaves AVX-512 unused on AMD's processors, and so takes twice as long."""


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, in the same precision."""
    if ONEDNN_PAYS and x.is_cpu and x.dtype == torch.float32 and not x.requires_grad:
        result: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
        return result
    return F.linear(x, weight, bias)


def product(a: Tensor, b: Tensor) -> Tensor:
    """``a @ b``, for a matrix `b`."""
    return linear(a, b.T)
