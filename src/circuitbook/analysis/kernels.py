"""The arithmetic of `replay`: the layers' own functions, in forms that a CPU computes sooner."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from circuitbook.model import Block, Transformer

ONEDNN_PAYS = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
"""On AMD's processors, PyTorch's default leaves AVX-512 unused, and oneDNN does not."""


def _float32_is_whole(device: torch.device) -> bool:
    """TF32 and autocast round enough to overturn a prediction, so under them we keep to float64."""
    backend: Any = torch.backends.cuda if device.type == "cuda" else torch.backends.mkldnn
    reduced = backend.matmul.fp32_precision not in ("none", "ieee")
    return not reduced and not torch.is_autocast_enabled(device.type)


def softmax(scores: Tensor) -> Tensor:
    if scores.is_cpu and scores.shape[-1] < 16 and not scores.requires_grad:
        # PyTorch's own takes four times as long on short rows, and exp is slow on masked scores.
        weights = (scores - scores.amax(-1, keepdim=True)).mul_(1 / math.log(2)).exp2_()
        return weights.div_(weights.sum(-1, keepdim=True))
    return scores.softmax(-1)


def _gelu(x: Tensor, approximate: str) -> Tensor:
    if approximate == "none" or x.requires_grad:
        return F.gelu(x, approximate=approximate)
    slope = (8 / torch.pi) ** 0.5  # the tanh form through a sigmoid, in half the time
    inner = torch.addcmul(x.new_full((), slope), x, x, value=0.044715 * slope)
    return inner.mul_(x).sigmoid_().mul_(x)


class Weights:
    """A model's layers in float32, or if `exact` in its own precision. Batches share this copy."""

    def __init__(self, model: Transformer, exact: bool = False) -> None:
        self.model, own = model, model.embed.weight.dtype
        self.exact = exact or own != torch.float64 or not _float32_is_whole(model.device)
        self.dtype = own if self.exact else torch.float32
        self.copies: dict[nn.Module, list[Any]] = {}

    def _of(self, layer: nn.Module) -> list[Any]:
        if layer not in self.copies:
            own: Any = layer.weight, getattr(layer, "bias", None)
            self.copies[layer] = [x if x is None else x.detach().to(self.dtype) for x in own]
        return self.copies[layer]

    def norm(self, layer: nn.LayerNorm, x: Tensor) -> Tensor:
        gain, bias = self._of(layer)
        return F.layer_norm(x, x.shape[-1:], gain, bias, layer.eps)

    def linear(self, layer: nn.Module, x: Tensor) -> Tensor:
        if ONEDNN_PAYS and x.is_cpu and x.dtype == torch.float32 and not x.requires_grad:
            out: Tensor = torch.ops.mkldnn._linear_pointwise(x, *self._of(layer), "none", [], "")
            return out
        return F.linear(x, *self._of(layer))

    def qkv(self, block: Block, x: Tensor) -> Tensor:
        return self.linear(block.attn.qkv, self.norm(block.ln1, x))

    def mlp(self, block: Block, x: Tensor) -> Tensor:
        hidden = self.linear(block.mlp.up, self.norm(block.ln2, x))
        return self.linear(block.mlp.down, _gelu(hidden, block.mlp.gelu.approximate))

    def logits(self, x: Tensor) -> Tensor:
        table = self.model.embed if self.model.config.tied else self.model.unembed
        return self.linear(table, self.norm(self.model.ln_final, x))
