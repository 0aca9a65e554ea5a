"""Dataclasses that compare, hash and print by their fields, even where those hold tensors."""

import hashlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch import Tensor

MOST_PRINTED = 8
"""A tensor with more entries prints as its shape and a digest."""


class Value:
    """A subclass that is no dataclass has no fields to go by, and is equal only to itself."""

    def __init_subclass__(cls) -> None:
        # `dataclass` writes its own versions of these, unless the class itself already has them.
        for name in ("__eq__", "__hash__", "__repr__"):
            setattr(cls, name, getattr(cls, name))

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if type(self) is not type(other) or not is_dataclass(self):
            return False
        return _same(_state(self), _state(other))

    def __hash__(self) -> int:
        if not is_dataclass(self):
            return id(self)
        simple = (x for x in _state(self).values() if isinstance(x, Number | str))
        return hash((type(self), frozenset(simple)))

    def __repr__(self) -> str:
        if not is_dataclass(type(self)):
            return f"{type(self).__name__}({'...' if vars(self) else ''})"
        names = [item.name for item in fields(self) if item.repr]  # type: ignore[arg-type]
        shown = (f"{name}={_printed(getattr(self, name))}" for name in names)
        return f"{type(self).__name__}({', '.join(shown)})"


def _state(value: Any) -> dict[str, Any]:
    """The fields, and anything else that a subclass's own ``__init__`` has set."""
    return {item.name: getattr(value, item.name, None) for item in fields(value)} | {**vars(value)}


def _same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        return isinstance(a, Tensor) and isinstance(b, Tensor) and a.cpu().equal(b.cpu())
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if hasattr(a, "shape") or hasattr(b, "shape"):  # NumPy's and pandas' == give arrays
        return np.array_equal(a, b)
    return bool(a == b)


def _printed(value: Any) -> str:
    if not isinstance(value, Tensor):
        return repr(value)
    if value.numel() <= MOST_PRINTED:
        return f"tensor({value.tolist()})"
    digest = hashlib.sha256(value.detach().to("cpu", torch.float64).numpy().tobytes())
    return f"<tensor {'×'.join(map(str, value.shape))} #{digest.hexdigest()[:8]}>"
