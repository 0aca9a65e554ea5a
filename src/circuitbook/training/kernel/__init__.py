"""A C++ kernel for the gradients of the sorting paper's models, compiled for each shape.

At these sizes PyTorch spends most of a step between the matrix products. The kernel takes 16
sequences through the whole model while they are in the cache, and multiplies in bfloat16.
"""

import ctypes
import hashlib
import os
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch
from filelock import FileLock
from platformdirs import user_cache_path
from torch import Tensor

from circuitbook.hooks import Tokens
from circuitbook.model import Transformer
from circuitbook.tasks.base import IGNORE, Layout
from circuitbook.training.folded import Gradients

SOURCES = [Path(__file__).with_name(name) for name in ("step.cpp", "layers.h", "lanes.h")]
FLAGS = [
    *("-std=c++17", "-O2", "-ftree-vectorize", "-shared", "-fPIC", "-fvisibility=hidden"),
    *("-mavx512bf16", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma"),
    # Sums may be reordered, but NaN must survive, because it tells that a run has diverged.
    *("-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math", "-fno-math-errno"),
]
LIMITS = {"TOKENS": 8_193, "LENGTH": 128, "LAYERS": 8, "WIDTH": 128, "HEADS": 16}
"""Past these, 16 sequences are far too large for the cache."""


def _shape(model: Transformer, length: int) -> dict[str, int]:
    config = model.config
    sizes = {"TOKENS": model.n_tokens, "LENGTH": length, "LAYERS": config.n_layers}
    return sizes | {"WIDTH": config.d_model, "HIDDEN": config.d_mlp, "HEADS": config.n_heads}


def covers(model: Transformer, layout: Layout) -> bool:
    config, length = model.config, len(layout.positions)
    if config.n_positions or config.dropout or not config.tied or config.activation != "gelu_tanh":
        return False
    small = all(_shape(model, length)[name] <= limit for name, limit in LIMITS.items())
    return small and torch.equal(layout.allowed, Layout.causal(length).allowed)


@cache
def _compiled(**shape: int) -> Callable[..., None]:
    command = [os.environ.get("CXX", "g++"), *FLAGS, *(f"-D{k}={v}" for k, v in shape.items())]
    text = " ".join(command).encode() + b"".join(source.read_bytes() for source in SOURCES)
    path = user_cache_path("circuitbook") / "kernels" / f"{hashlib.sha256(text).hexdigest()}.so"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            draft = path.with_suffix(".tmp")
            subprocess.run([*command, SOURCES[0], "-o", draft], check=True)
            draft.replace(path)
    function = ctypes.PyDLL(str(path)).gradients  # holds the GIL: the kernel's buffers are global
    function.argtypes = [*[ctypes.c_void_p] * 3, ctypes.c_int, ctypes.c_void_p]
    function.restype = None
    return function


class Kernel:
    """The gradients of one model. Its weights must stay where they are in memory."""

    def __init__(self, model: Transformer, length: int) -> None:
        self.shape = _shape(model, length)
        self.grads: Gradients = {weight: torch.zeros_like(weight) for weight in model.parameters()}
        self.addresses = torch.tensor([t.data_ptr() for pair in self.grads.items() for t in pair])

    def gradients(self, inputs: Tokens, targets: Tokens) -> tuple[Gradients, Tensor]:
        """The mean loss's gradient in each weight, and each target's loss."""
        inputs, targets = inputs.long().contiguous(), targets.long().contiguous()
        self._check(inputs, targets)
        losses = torch.empty(targets.shape)
        _compiled(**self.shape, ANSWERS=targets.shape[1])(
            *(t.data_ptr() for t in (self.addresses, inputs, targets)),
            len(inputs),
            losses.data_ptr(),
        )
        return self.grads, losses

    def _check(self, inputs: Tokens, targets: Tokens) -> None:
        """The kernel indexes memory with these, unchecked."""
        n_tokens, length = self.shape["TOKENS"], self.shape["LENGTH"]
        if inputs.shape != (len(targets), length) or targets.shape[1] > length:
            raise ValueError(f"every example needs {length} input tokens, and no more answers")
        for tokens in (inputs.numpy(), targets.numpy()[targets.numpy() != IGNORE]):
            if not 0 <= tokens.min(initial=0) <= tokens.max(initial=0) < n_tokens:
                raise ValueError(f"tokens must lie between 0 and {n_tokens - 1}")
