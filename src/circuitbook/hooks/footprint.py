"""Where an intervention acts. Conflicts, reach, batching and reuse all follow from this."""

from collections.abc import Collection
from dataclasses import dataclass
from operator import index
from typing import Literal, NamedTuple

from circuitbook.hooks.activations import Component
from circuitbook.parsing import listed


class Site(NamedTuple):
    """Something finer than a component, inside one layer or at its end."""

    kind: Literal[
        "head",  # a head's output
        "row",  # all the attention that a position pays, in one head
        "edge",  # the attention that it pays to `source`
        "key",  # the key and value that it reads at `source`
        "stream",  # a position's residual stream after the layer
        "sum",  # that the stream after the layer is still the sum of what was written to it
    ]
    layer: int
    head: int | None = None
    position: int | None = None
    source: int | None = None


Part = Component | tuple[Component, Component] | Site
"""A component, the path from a component to one of its readers, or a site."""


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """Where an intervention acts. To declare one is to make three promises.

    - Each example's result depends on that example alone.
    - No position reads a later one.
    - It only computes its result, from its own fields and the pass. It counts nothing, draws
      nothing at random, and does not act otherwise for the interventions that are beside it.

    An analysis may then call the hooks on a batch at a time, and on an example more than once.
    """

    layers: Collection[int] | None = None
    """The layers at which its hooks are called: by default, all. The readout is in the last."""
    first_position: int = 0
    """The first row that it changes. Whatever its hooks return for earlier rows is ignored."""
    last_position: int | None = None
    """Likewise the last row: by default, the end of the sequence."""
    rowwise: bool = False
    """A fourth promise: no row reads an earlier one either, so rows not needed may be zeros."""
    per_example: Collection[str] = ()
    """The names of its tensors whose first axis counts the examples. They are cut to each batch."""
    reads: Collection[Part] = ()
    """What it cannot take effect without, such as ``attn(0)``."""
    overrides: Collection[Part] = ()
    """What it removes or replaces. It is refused beside an intervention that `reads` that."""

    def __post_init__(self) -> None:
        if self.layers is not None:
            object.__setattr__(self, "layers", frozenset(map(index, listed(self.layers))))
        for name in ("per_example", "reads", "overrides"):
            object.__setattr__(self, name, frozenset(listed(getattr(self, name))))

    def covers(self, layer: int) -> bool:
        return self.layers is None or layer in self.layers

    def is_undone_by(self, other: "Footprint") -> bool:
        return not frozenset(self.reads).isdisjoint(other.overrides)
