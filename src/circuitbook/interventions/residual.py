"""Interventions on what a reader sees of the residual stream."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from torch import Tensor

from circuitbook.hooks import (
    EMBED,
    READOUT,
    Activation,
    Component,
    Context,
    Intervention,
    Residual,
    attn,
    mlp,
)
from circuitbook.interventions.checks import broadcast, has_rows
from circuitbook.interventions.streams import PatchStream, SetStream


def _in_order(context: Context) -> list[Component]:
    layers = range(context.config.n_layers)
    return [EMBED, *(part(layer) for layer in layers for part in (attn, mlp)), READOUT]


@dataclass(frozen=True)
class _Path(Intervention):
    """What some `readers` see of one `component` of the residual stream. None means all of them."""

    component: Component
    readers: Component | Iterable[Component] | None = None

    def __post_init__(self) -> None:
        if self.readers is not None:
            readers = self.readers if isinstance(self.readers, Iterable) else [self.readers]
            object.__setattr__(self, "readers", tuple(readers))

    def _named_readers(self) -> tuple[Component, ...]:
        return tuple(self.readers) if isinstance(self.readers, Iterable) else ()

    def _readers(self, context: Context) -> tuple[Component, ...]:
        order = _in_order(context)
        if self.component not in order[:-1]:
            raise ValueError(f"{self}: the components are {order[:-1]}")
        later = tuple(order[order.index(self.component) + 1 :])
        readers = later if self.readers is None else self._named_readers()
        if not readers or not set(readers) <= set(later):
            raise ValueError(f"{self}: the readers of {self.component} are {later}")
        return readers

    def bind(self, context: Context) -> Intervention:
        return replace(self, readers=self._readers(context))

    def needs(self, context: Context) -> set[Hashable]:
        paths = self.overrides(context) - {self.component}
        return paths | set(self._named_readers())

    def overrides(self, context: Context) -> set[Hashable]:
        readers, order = self._readers(context), _in_order(context)
        parts: set[Hashable] = {(self.component, reader) for reader in readers}
        hidden_from_all = set(readers) == set(order[order.index(self.component) + 1 :])
        return parts | {self.component} if hidden_from_all else parts

    def on_read(
        self, reader: Component, resid: Residual, written: Mapping[Component, Residual]
    ) -> Residual:
        if reader not in self._named_readers():
            return resid
        n_rows = resid.shape[1]
        return resid - self._excess(written[self.component][:, -n_rows:])

    def _excess(self, actual: Residual) -> Residual:
        return actual


@dataclass(frozen=True)
class Drop(_Path):
    """Hide a component from some readers, or from all: ``Drop(mlp(0), readers=READOUT)``.

    The reader's LayerNorm then rescales what is left, so the other components grow.
    """

    def needs(self, context: Context) -> set[Hashable]:
        return super().needs(context) | {self.component}


@dataclass(frozen=True)
class Replace(_Path):
    """Show some readers, or all, `value` in place of a component, at every position."""

    value: Residual = field(repr=False, kw_only=True)

    def bind(self, context: Context) -> Intervention:
        shape = (*context.tokens.shape, context.config.d_model)
        return replace(
            self, readers=self._readers(context), value=broadcast(self, self.value, shape)
        )

    def take(self, rows: slice | Tensor, total: int) -> Self:
        return super().take(rows, total) if has_rows(self.value) else self

    def _excess(self, actual: Residual) -> Residual:
        return actual - self.value[:, -actual.shape[1] :].to(actual)


@dataclass(frozen=True)
class Freeze(_Path):
    """Show some readers, or all, the value that a component has in the clean run.

    This closes the paths through that component to another intervention's effect. Effects along
    different paths need not add up to the whole.
    """

    def bind(self, context: Context) -> Intervention:
        readers, order = self._readers(context), _in_order(context)
        upstream = order[1 : order.index(self.component) + 1]
        changes = (other for other in context.interventions if not isinstance(other, Freeze))
        if not any(_changes(other, upstream, context) for other in changes):
            raise ValueError(f"{self} has no effect: no other intervention changes it")
        name: Activation = "attn_out" if self.component.kind == "attn" else "mlp_out"
        clean = context.run_clean(context.tokens, record=[name])[name, self.component.layer]
        return Replace(self.component, readers, value=clean)


def _changes(intervention: Intervention, components: list[Component], context: Context) -> bool:
    """Whether an intervention acts inside, or on the input of, any of the components."""
    if isinstance(intervention, _Path):
        return not set(intervention._readers(context)).isdisjoint(components)
    if isinstance(intervention, SetStream | PatchStream):
        return any(component.layer > intervention.layer for component in components)
    needs = intervention.needs(context)
    return not needs or not needs.isdisjoint(components)  # a user's own may declare nothing
