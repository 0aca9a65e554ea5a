"""Standard functions, in forms that a CPU computes sooner. Only their rounding differs."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

ONEDNN_PAYS = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
"""The usual library leaves AVX-512 unused on AMD's processors, and so takes twice as long."""
VECTOR = 16
"""PyTorch works on a shorter row one value at a time."""
GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715 * GELU_LINEAR


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, in the same precision."""
    if ONEDNN_PAYS and x.is_cpu and x.dtype == torch.float32 and not x.requires_grad:
        result: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
        return result
    return F.linear(x, weight, bias)


def product(a: Tensor, b: Tensor) -> Tensor:
    """``a @ b``, for a matrix `b`."""
    return linear(a, b.T)


def softmax(x: Tensor) -> Tensor:
    """``x.softmax(-1)``. Short rows are taken side by side, which is several times as quick."""
    if x.is_cpu and x.shape[-1] < VECTOR:
        return x.movedim(-1, 0).softmax(0).movedim(0, -1).contiguous()
    return x.softmax(-1)


def gelu_gate(x: Tensor) -> Tensor:
    """The tanh GELU is x times this sigmoid. PyTorch's own takes over twice as long."""
    return torch.addcmul(x.new_full((), GELU_LINEAR), x, x, value=GELU_CUBIC).mul_(x).sigmoid_()
