"""Interventions on what some readers see of one component of the residual stream."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from circuitbook.config import ModelConfig
from circuitbook.hooks import (
    EMBED,
    READOUT,
    Component,
    Context,
    Footprint,
    Intervention,
    Part,
    Residual,
    Site,
    attn,
    mlp,
)
from circuitbook.hooks.intervention import footprint_of
from circuitbook.interventions.checks import BuiltIn, Valued
from circuitbook.interventions.residual import StreamEdit
from circuitbook.parsing import listed


def _in_order(config: ModelConfig) -> list[Component]:
    layers = range(config.n_layers)
    return [EMBED, *(part(layer) for layer in layers for part in (attn, mlp)), READOUT]


@dataclass(frozen=True)
class _Path(BuiltIn):
    """What some `readers` see of one `component` of the residual stream. None means all of them."""

    component: Component
    readers: Any = None
    binds_to_another = True

    def __post_init__(self) -> None:
        if self.readers is not None:
            object.__setattr__(self, "readers", listed(self.readers))

    def _later(self, config: ModelConfig) -> list[Component]:
        order, whole = _in_order(config), self.component.whole
        if whole not in order[:-1] or self.component.head not in (None, *range(config.n_heads)):
            raise ValueError(
                f"{self}: the components are {order[:-1]}, with {config.n_heads} heads"
            )
        return order[order.index(whole) + 1 :]

    def _readers(self, config: ModelConfig) -> set[Component]:
        later = self._later(config)
        readers = set(later if self.readers is None else self.readers)
        if not readers or not readers <= set(later):
            raise ValueError(f"{self}: the readers of {self.component} are {later}")
        return readers

    def _footprint(self, config: ModelConfig, *also_reads: Part) -> Footprint:
        component, readers = self.component, self._readers(config)
        paths: set[Part] = {(component, reader) for reader in readers}
        hidden_from_all = len(readers) == len(self._later(config))
        # The stream must carry the component, apart from the rest, as far as its last reader.
        end = config.n_layers if READOUT in readers else max(each.layer for each in readers)
        sums = (Site("sum", layer) for layer in range(component.layer, end))
        reads = {*paths, *sums, *(self.readers or ()), *also_reads}
        layers = {config.n_layers - 1 if each == READOUT else each.layer for each in readers}
        if component.head is not None:  # a head is in the stream only as a part of its attention
            reads |= {component.whole, *((component.whole, reader) for reader in readers)}
            layers.add(component.layer)
        return Footprint(
            layers=layers,
            rowwise=True,
            reads=reads,
            overrides=paths | {component} if hidden_from_all else paths,
        )

    def _showing(self, value: Residual, context: Context) -> Intervention:
        kind = _Shown if self.component.head is None else _ShownForHead
        return kind(self.component, self._readers(context.config), value, context)


@dataclass
class _Shown(Intervention):
    component: Component
    readers: set[Component]
    instead: Residual
    context: Context

    def _own(self, written: Mapping[Component, Residual]) -> Residual:
        return written[self.component]

    def on_read(
        self, reader: Component, resid: Residual, written: Mapping[Component, Residual]
    ) -> Residual:
        if reader in self.readers:
            resid -= self._own(written)
            resid += self.instead.to(resid)
        return resid


@dataclass
class _ShownForHead(_Shown):
    """The stream holds only the sum of the heads, so this one's part is noted on the way."""

    written_by_head: Residual = field(init=False)

    def on_attn_out(self, layer: int, x: Residual) -> Residual:
        if layer == self.component.layer:
            self.written_by_head = self.context.written_by(self.component, self.context.latest["z"])
        return x

    def _own(self, written: Mapping[Component, Residual]) -> Residual:
        return self.written_by_head


@dataclass(frozen=True)
class Drop(_Path):
    """Hide a component from some readers, or from all: ``Drop(mlp(0), readers=READOUT)``.

    The reader's LayerNorm then rescales what is left, so the other components grow.
    """

    def footprint(self, config: ModelConfig) -> Footprint:
        own = self.component
        return self._footprint(config, own, Site("head", own.layer, own.head))

    def bind(self, context: Context) -> Intervention:
        return self._showing(torch.zeros(()), context)


@dataclass(frozen=True)
class Replace(_Path, Valued):
    """Show some readers, or all, `value` in place of a component, at every position."""

    value: Residual = field(kw_only=True)

    def footprint(self, config: ModelConfig) -> Footprint:
        return replace(self._footprint(config), per_example=self._per_example())

    def bind(self, context: Context) -> Intervention:
        self._require_value(context, context.tokens.shape[1], context.config.d_model)
        return self._showing(self.value, context)


@dataclass(frozen=True)
class Freeze(_Path):
    """Show some readers, or all, the value that a component has in the clean run.

    This closes the paths through that component to another intervention's effect. Effects along
    different paths need not add up to the whole.
    """

    def footprint(self, config: ModelConfig) -> Footprint:
        return self._footprint(config)

    def bind(self, context: Context) -> Intervention:
        config, key = context.config, self.component.output
        upstream = _in_order(config)[1 : -len(self._later(config))]
        others = (other for other in context.interventions if not isinstance(other, Freeze))
        if not any(_changes(other, upstream, config) for other in others):
            raise ValueError(f"{self} has no effect: no other intervention changes it")
        clean = context.run_clean(context.tokens, record=key[0])[key]
        return self._showing(context.written_by(self.component, clean), context)


def _changes(edit: Intervention, components: list[Component], config: ModelConfig) -> bool:
    """Whether an intervention may act inside, or on the input of, any of the components."""
    footprint = footprint_of(edit, config)
    if footprint is None:
        return True
    if isinstance(edit, _Path):
        return not edit._readers(config).isdisjoint(components)
    if isinstance(edit, StreamEdit):
        return any(component.layer > edit.layer for component in components)
    if named := {part for part in footprint.reads if isinstance(part, Component)}:
        return not named.isdisjoint(components)
    last_layer = max((component.layer for component in components), default=0)
    return any(map(footprint.covers, range(last_layer + 1)))
