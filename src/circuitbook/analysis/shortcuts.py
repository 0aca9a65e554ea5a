"""Whether a model may go through the cache, and in which precision. A short trial decides."""

from copy import copy
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from circuitbook.analysis.cache import Cache
from circuitbook.arithmetic import gelu_gate, linear
from circuitbook.hooks import Tokens
from circuitbook.model import Transformer

Module = TypeVar("Module", bound=nn.Module)
CLOSE_CALL = 0.05
"""A lead between two logits that float32 rounding is far too small to overturn."""
_HOOK_TABLES = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def has_pytorch_hooks(model: nn.Module) -> bool:
    """PyTorch has no public way to ask."""
    if nn.modules.module._has_any_global_hook():
        return True
    return any(getattr(module, table) for module in model.modules() for table in _HOOK_TABLES)


def _copy(module: Module, dtype: torch.dtype) -> Module:
    """A copy with weights in `dtype`, and no hooks. `deepcopy` would take as long as a pass."""
    twin = copy(module)
    vars(twin).update({table: {} for table in _HOOK_TABLES})
    twin._modules = {
        name: None if part is None else _copy(part, dtype) for name, part in module._modules.items()
    }
    twin._parameters = {
        name: None if weight is None else nn.Parameter(weight.to(dtype), requires_grad=False)
        for name, weight in module._parameters.items()
    }
    return twin


def without_pytorch_hooks(model: Transformer) -> Transformer:
    return _copy(model, model.dtype) if has_pytorch_hooks(model) else model


class _QuickLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class _QuickTanhGelu(nn.GELU):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) if x.requires_grad else gelu_gate(x).mul_(x)


def _quick_copy(model: Transformer, dtype: torch.dtype) -> Transformer:
    twin, config = _copy(model, dtype), model.config
    if config.tied:  # so that the unembedding is a linear layer too
        twin.config = config.replace(tied=False)
        twin.unembed = nn.Linear(config.d_model, model.n_tokens, bias=False, device="meta")
        twin.unembed.weight = twin.embed.weight
    for module in twin.modules():
        if type(module) is nn.Linear:
            module.__class__ = _QuickLinear
        elif type(module) is nn.GELU and module.approximate == "tanh":
            module.__class__ = _QuickTanhGelu
    return twin


def _float32_is_whole(device: torch.device) -> bool:
    """TF32 and autocast round enough to overturn a prediction."""
    backend: Any = torch.backends.cuda if device.type == "cuda" else torch.backends.mkldnn
    reduced = backend.matmul.fp32_precision not in ("none", "ieee")
    return not reduced and not torch.is_autocast_enabled(device.type)


def _passes_trial(runner: Transformer, tokens: Tokens, expected: Tensor) -> bool:
    """Whether the cache, given one sequence in two halves, finds the `expected` logits.

    It does not if a module has been made to mix examples, or to care where a row is or what
    follows it, or to draw random numbers, or if float32 is too coarse for its weights.
    """
    length = tokens.shape[1]
    start, middle = length // 4, (length + 1) // 2
    first = Cache(runner, expected.dtype, tokens, range(start, middle), n_examples=1)
    first.run()
    second = first.anew(runner, tokens, range(start, length))
    second.clean = first.clean
    error = (second.run().logits - expected[:, start:]).abs().max()
    rounding = torch.finfo(runner.dtype).eps ** 0.5 * expected.abs().max()
    return bool(error <= rounding and error <= CLOSE_CALL / 10)


@torch.no_grad()
def runner_for(model: Transformer, tokens: Tokens, exact: bool) -> Transformer | None:
    """The model or a quicker copy, whose cached passes over such `tokens` give the plain results.

    With `exact`, it has the model's own precision. None means that there is no such model.
    """
    if has_pytorch_hooks(model):
        return None
    expected = model(tokens[[0, -1]])[:1]
    precisions = [model.dtype] if model.dtype in (torch.float32, torch.float64) else []
    if model.dtype == torch.float64 and not exact and _float32_is_whole(model.device):
        precisions.insert(0, torch.float32)
    for precision in (*precisions, None):
        try:
            runner = _quick_copy(model, precision) if precision else model
            if _passes_trial(runner, tokens[:1], expected):
                return runner
        except Exception:  # a reader's module may take only whole sequences, or only float64
            continue
    return None
