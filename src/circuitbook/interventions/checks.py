"""Reading and checking the layers, heads and positions that an intervention names."""

from collections.abc import Iterable
from operator import index

from torch import Tensor

from circuitbook.hooks import Intervention

Indices = int | Iterable[int]


def as_tuple(values: Indices) -> tuple[int, ...]:
    return tuple(map(index, values)) if isinstance(values, Iterable) else (index(values),)


def require(owner: Intervention, kind: str, values: Indices, count: int) -> None:
    chosen = as_tuple(values)
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"{owner} must name at least one {kind}, and none twice")
    for value in chosen:
        if not 0 <= value < count:
            raise ValueError(f"{owner}: there is no {kind} {value}, only 0 to {count - 1}")


def require_one(owner: Intervention, kind: str, value: int, count: int) -> None:
    if isinstance(value, Iterable):
        raise ValueError(f"{owner} takes one {kind}. Use one intervention for each.")
    require(owner, kind, value, count)


def rows_of(positions: Indices, n_rows: int, length: int) -> list[int]:
    """Where `positions` lie among the last `n_rows` rows of the sequence."""
    skipped = length - n_rows
    return [position - skipped for position in as_tuple(positions) if position >= skipped]


def broadcast(owner: Intervention, value: Tensor, shape: tuple[int, ...]) -> Tensor:
    """One vector, or one example's, stands for all."""
    sizes = zip(value.shape[::-1], shape[::-1], strict=False)
    if (
        value.shape[-1:] != shape[-1:]
        or value.ndim > len(shape)
        or any(a not in (1, b) for a, b in sizes)
    ):
        raise ValueError(f"{owner} needs a value of shape {shape}, or one that broadcasts to it")
    return value.expand(shape)


def has_rows(value: Tensor) -> bool:
    """Whether a value differs between examples."""
    return value.ndim == 3 and len(value) > 1
