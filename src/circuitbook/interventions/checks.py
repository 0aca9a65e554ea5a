"""Checking the layers, heads, positions and tensors that a built-in intervention is given."""

from dataclasses import dataclass, fields
from operator import index
from typing import Any, Self

from torch import Tensor

from circuitbook.hooks import Activation, Context, Intervention, Tokens, Trace
from circuitbook.parsing import listed

Indices = Any
"""One whole number or several, the same for every example. They are kept as a tuple."""
LAYER, HEAD, POSITION = ({"names": kind} for kind in ("layer", "head", "position"))
LAYERS, HEADS, POSITIONS = (one | {"several": True} for one in (LAYER, HEAD, POSITION))


@dataclass(frozen=True)
class BuiltIn(Intervention):
    """Checks each field whose metadata says what it names."""

    def __post_init__(self) -> None:
        for item in fields(self):
            if "several" in item.metadata and (given := getattr(self, item.name)) is not None:
                shape, given = getattr(given, "shape", ()), listed(given)
                if len(shape) > 1 or shape == (self._n_examples(),) != (1,):
                    raise ValueError(
                        f"{item.name} are the same for every example: give them as a flat list. "
                        "To change another place in each example, write your own intervention."
                    )
                if any("bool" in str(getattr(each, "dtype", type(each))) for each in given):
                    raise ValueError(f"{item.name} must be numbers, not a mask of truth values")
                object.__setattr__(self, item.name, tuple(map(index, given)))

    def _n_examples(self) -> int:
        """A tensor of that many places may be meant as one for each example."""
        return len(getattr(self, "donor", ()))

    def bind(self, context: Context) -> Intervention:
        config, length = context.config, context.tokens.shape[1]
        for item in fields(self):
            if "names" in item.metadata and (given := getattr(self, item.name)) is not None:
                kind, chosen = item.metadata["names"], listed(given)
                count = {"layer": config.n_layers, "head": config.n_heads, "position": length}[kind]
                if "several" not in item.metadata and chosen[0:1] != (given,):
                    raise ValueError(f"{self} takes one {kind}. Use one intervention for each.")
                if not chosen or len(set(chosen)) < len(chosen):
                    raise ValueError(f"{self} must name at least one {kind}, and none twice")
                for each in chosen:
                    if not item.metadata.get("lowest", 0) <= index(each) < count:
                        raise ValueError(
                            f"{self}: there is no {kind} {each}, only 0 to {count - 1}"
                        )
        return self

    def _run(self, donor: Tokens, reach: int, context: Context, *record: Activation) -> Trace:
        batch, length = context.tokens.shape
        if donor.ndim != 2 or len(donor) != batch or donor.shape[1] <= reach:
            raise ValueError(f"{self} needs a donor for each example that reaches position {reach}")
        return context.run_clean(donor[:, :length], record=record)


class Valued(BuiltIn):
    """Has a `value` of shape (example, position, feature), or one that broadcasts to that."""

    value: Tensor

    def _n_examples(self) -> int:
        return len(self.value) if self.value.shape[1:-1] == (1,) else 1

    def _in_three_axes(self, total: int) -> Self:
        if self.value.ndim == 2 and len(self.value) == total > 1:
            raise ValueError(
                f"{self}: the value's {total} rows could be examples or positions. "
                "Give value[:, None] for examples, or value[None] for positions."
            )
        return self._with(value=self.value[(None,) * (3 - self.value.ndim)])

    def _broadcast(self, *shape: int) -> Tensor:
        value = self._in_three_axes(shape[0]).value
        fits = value.ndim == 3 and all(value.shape[i] in (1, shape[i]) for i in range(2))
        if not fits or value.shape[2] != shape[2]:
            raise ValueError(f"{self} needs a value of shape {shape}, or one that broadcasts to it")
        return value.expand(shape)

    def take(self, rows: slice | Tensor, total: int) -> Self:
        whole = self._in_three_axes(total)
        if len(whole.value) not in (1, total):
            raise ValueError(f"value has {len(whole.value)} rows for {total} examples")
        return super(Valued, whole).take(rows, total)
