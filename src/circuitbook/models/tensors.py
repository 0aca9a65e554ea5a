"""Named tensors as a file holds them: in parts, and under a digest."""

import hashlib
from collections.abc import Mapping

import torch
from torch import Tensor

Weights = dict[str, Tensor]


def copied(weights: Mapping[str, Tensor], dtype: torch.dtype = torch.float16) -> Weights:
    """A copy on the CPU, by default in the precision of a model file."""
    return {name: weight.detach().to("cpu", dtype, copy=True) for name, weight in weights.items()}


def digest(tensors: Mapping[str, Tensor]) -> str:
    hashed = hashlib.sha256()
    for name in sorted(tensors):
        hashed.update(name.encode())
        hashed.update(tensors[name].contiguous().flatten().view(torch.uint8).numpy().tobytes())
    return hashed.hexdigest()[:16]


def require_digest(tensors: Mapping[str, Tensor], expected: str) -> None:
    if digest(tensors) != expected:
        raise ValueError("it is damaged, since its weights are not those that were written")


def are_finite(weights: Mapping[str, Tensor]) -> bool:
    return all(weight.isfinite().all() for weight in weights.values())


def joined(parts: Mapping[str, Mapping[str, Tensor]]) -> Weights:
    """Each tensor under ``<part>/<name>``, or its own name if the part has none."""
    return {
        f"{part}/{name}" if part else name: tensor
        for part, tensors in parts.items()
        for name, tensor in tensors.items()
    }


def part_of(tensors: Mapping[str, Tensor], part: str) -> Weights:
    """One part of what was `joined`."""
    if not part:
        return {name: tensor for name, tensor in tensors.items() if "/" not in name}
    prefix = f"{part}/"
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}
