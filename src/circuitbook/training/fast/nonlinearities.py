"""Nonlinearities with explicit gradients, for the folded fast path."""

from collections.abc import Callable

import torch
from torch import Tensor

from circuitbook.arithmetic import GELU_CUBIC, GELU_LINEAR, gelu_gate

EPSILON = 1e-5

Pullback = tuple[Tensor, Callable[[Tensor], Tensor]]
"""A result, and a function from its gradient to the input's, which may overwrite its argument."""
aten = torch.ops.aten


def normalise(x: Tensor) -> Pullback:
    """LayerNorm with gain 1 and bias 1. PyTorch's own forward kernel is slow on short rows."""
    width = x.shape[1]
    y = x - x.mean(1, keepdim=True)
    norm = torch.linalg.vector_norm(y, dim=1, keepdim=True)
    scale = torch.full_like(norm, EPSILON).addcmul_(norm, norm, value=1 / width).rsqrt_()
    one = norm.fill_(1)

    def backward(grad: Tensor) -> Tensor:
        kernel, wanted = aten.native_layer_norm_backward.default, [True, False, False]
        result: Tensor = kernel(grad, y, [width], one, one, None, None, wanted)[0]
        return result.mul_(scale)

    return y.mul_(scale).add_(one), backward


def attend(scores: Tensor, mask: Tensor) -> Pullback:
    pattern = scores.add_(mask).softmax(-1)
    return pattern, lambda grad: aten._softmax_backward_data.default(grad, pattern, -1, grad.dtype)


def gelu(x: Tensor) -> Pullback:
    return aten.gelu(x), lambda grad: aten.gelu_backward.grad_input(grad, x, grad_input=grad)


def gelu_tanh(x: Tensor) -> Pullback:
    a, gate = x.new_full((), GELU_LINEAR), gelu_gate(x)
    y = x * gate
    slope = torch.addcmul(a, x, x, value=3 * GELU_CUBIC, out=x).mul_(y).lerp_(x.new_ones(()), gate)
    return y, lambda grad: grad.mul_(slope)
