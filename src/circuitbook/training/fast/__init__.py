"""Every speed trick of training, behind one function from a batch to its gradients.

Tests hold each to autograd through the plain forward pass.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from circuitbook.devices import gpu_plan
from circuitbook.hooks import Tokens
from circuitbook.model import Transformer
from circuitbook.tasks.base import Layout
from circuitbook.training.fast.cuda import can_compile
from circuitbook.training.fast.folded import Gradients, can_fold, folded_gradients
from circuitbook.training.fast.pieces import GradientFunction, in_pieces
from circuitbook.training.fast.scored_rows import Losses, scored_loss


def require_bfloat16(device: torch.device) -> None:
    if device.type == "cpu" and not torch.cpu._is_avx512_bf16_supported():
        raise ValueError("bfloat16 needs a CPU with AVX512-BF16. This one would only emulate it.")
    if device.type == "cuda" and not gpu_plan(device).bfloat16:
        raise ValueError("This GPU would only emulate bfloat16, so it trains in float32.")


@contextmanager
def _in_bfloat16(device: torch.device) -> Iterator[None]:
    """The weights stay in float32. A CPU's fused attention is slow in bfloat16, and is left out."""
    backends = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    with torch.autocast(device.type, torch.bfloat16, cache_enabled=False), sdpa_kernel(backends):
        yield


@cache
def _compiled_loss() -> Callable[..., tuple[Tensor, Losses]]:
    return torch.compile(scored_loss, dynamic=False)


def _by_autograd(model: Transformer, layout: Layout, bfloat16: bool) -> GradientFunction:
    on_gpu = model.device.type == "cuda"
    loss_of = _compiled_loss() if on_gpu and can_compile(model.device) else scored_loss
    weights = list(model.parameters())

    def gradients(inputs: Tokens, targets: Tokens) -> tuple[Gradients, Losses]:
        with _in_bfloat16(model.device) if bfloat16 else nullcontext():
            loss, losses = loss_of(model, inputs, targets, layout, on_gpu)
        return dict(zip(weights, torch.autograd.grad(loss, weights), strict=True)), losses

    return gradients


def _agree(by_hand: GradientFunction, plain: GradientFunction, n_tokens: int, length: int) -> bool:
    """The written-out gradients assume an MLP that a reader may have changed in `model.py`."""
    tokens = torch.arange(2 * length).view(2, length) % n_tokens
    batch = tokens, tokens[:, -1:].flip(0)
    try:
        found, expected = by_hand(*batch)[0], plain(*batch)[0]
        errors = [
            (found[w] - g).norm() - 0.01 * g.norm() for w, g in expected.items() if w.ndim > 1
        ]
    except (AttributeError, KeyError):  # a part that is no longer there, or a new one
        return False
    return all(error <= 1e-7 for error in errors)


def gradient_function(
    model: Transformer, layout: Layout, bfloat16: bool = False
) -> GradientFunction:
    """From a batch to the mean loss's gradient in each weight, and each target's loss."""
    if model.device.type != "cpu":
        return _by_autograd(model, layout, bfloat16)
    gradients = _by_autograd(model, layout, bfloat16)
    by_hand = partial(folded_gradients, model, layout=layout)
    folds = not bfloat16 and can_fold(model.config, model.n_tokens)
    if folds and _agree(by_hand, gradients, model.n_tokens, len(layout.positions)):
        gradients = by_hand
    return partial(in_pieces, gradients, model.config.d_model)
