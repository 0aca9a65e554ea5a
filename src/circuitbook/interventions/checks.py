"""Checking the layers, heads, positions and tensors that a built-in intervention is given."""

from collections.abc import Iterator
from dataclasses import Field, dataclass, fields
from operator import index
from typing import Any, ClassVar

from torch import Tensor

from circuitbook.hooks import Activation, Context, Intervention, Tokens, Trace
from circuitbook.hooks.intervention import HOOKS
from circuitbook.parsing import listed

Indices = Any
"""One whole number or several, the same for every example. They are kept as a tuple."""
LAYER, HEAD, POSITION = ({"names": kind} for kind in ("layer", "head", "position"))
LAYERS, HEADS, POSITIONS = (one | {"several": True} for one in (LAYER, HEAD, POSITION))


@dataclass(frozen=True)
class BuiltIn(Intervention):
    """Checks each field whose metadata says what it names."""

    binds_to_another: ClassVar[bool] = False
    """Whether its hooks are those of another class, which `bind` returns."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.binds_to_another and not vars(cls).keys().isdisjoint(HOOKS):
            raise ValueError(
                f"The hooks of {cls.__name__} would never be called, because its parent binds to "
                "another class. Put them in an Intervention of their own, and list the two."
            )

    def __post_init__(self) -> None:
        for item, given in self._index_fields():
            kind, several = item.metadata["names"], "several" in item.metadata
            chosen = self._whole_numbers(item.name, given)
            if not several and len(chosen) != 1:
                raise ValueError(f"{self} takes one {kind}. Use one intervention for each.")
            object.__setattr__(self, item.name, chosen if several else chosen[0])
            if not chosen or len(set(chosen)) < len(chosen):
                raise ValueError(f"{self} must name at least one {kind}, and none twice")

    def _index_fields(self) -> Iterator[tuple[Field[Any], Any]]:
        for item in fields(self):
            if "names" in item.metadata and getattr(self, item.name) is not None:
                yield item, getattr(self, item.name)

    def _whole_numbers(self, name: str, given: Any) -> tuple[int, ...]:
        shape, n_examples = getattr(given, "shape", ()), self._n_examples()
        one_for_each = n_examples > 1 and shape == (n_examples,)
        if len(shape) > 1 or one_for_each:
            raise ValueError(
                f"{name} are the same for every example: give them as a flat list. "
                "To change another place in each example, write your own intervention."
            )
        chosen = listed(given)
        if any("bool" in str(getattr(each, "dtype", type(each))) for each in chosen):
            raise ValueError(f"{name} must be numbers, not a mask of truth values")
        return tuple(map(index, chosen))

    def _n_examples(self) -> int:
        """A tensor of that many places may be meant as one for each example."""
        return len(getattr(self, "donor", ()))

    def bind(self, context: Context) -> Intervention:
        config, length = context.config, context.tokens.shape[1]
        counts = {"layer": config.n_layers, "head": config.n_heads, "position": length}
        for item, given in self._index_fields():
            kind, lowest = item.metadata["names"], item.metadata.get("lowest", 0)
            for each in listed(given):
                if not lowest <= each < counts[kind]:
                    last = counts[kind] - 1
                    raise ValueError(f"{self}: there is no {kind} {each}, only 0 to {last}")
        return self

    def _run(self, donor: Tokens, reach: int, context: Context, *record: Activation) -> Trace:
        """A clean run of the donors, as far as the position `reach`."""
        if donor.ndim != 2 or len(donor) != len(context.tokens) or donor.shape[1] <= reach:
            raise ValueError(f"{self} needs a donor for each example that reaches position {reach}")
        return context.run_clean(donor[:, : context.tokens.shape[1]], record=record)


class Valued(BuiltIn):
    """Has a `value` of shape (example, position, feature), or one that broadcasts to that."""

    value: Tensor

    def _n_examples(self) -> int:
        return len(self.value) if self.value.shape[1:-1] == (1,) else 1

    def _per_example(self) -> list[str]:
        return ["value"] if self.value.ndim == 3 and len(self.value) > 1 else []

    def _require_value(self, context: Context, n_positions: int, width: int) -> None:
        if self.value.ndim == 2 and len(self.value) == context.n_examples > 1:
            raise ValueError(
                f"{self}: the value's {context.n_examples} rows could be examples or positions. "
                "Give value[:, None] for examples, or value[None] for positions."
            )
        shape = len(context.tokens), n_positions, width
        own = (1,) * (3 - self.value.ndim) + self.value.shape
        fits = len(own) == 3 and own[0] in (1, shape[0]) and own[1] in (1, shape[1])
        if not fits or own[2] != width:
            raise ValueError(f"{self} needs a value of shape {shape}, or one that broadcasts to it")
