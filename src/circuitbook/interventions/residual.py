"""Interventions on the residual stream: on the stream itself, and on what one reader sees of it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from circuitbook import hooks
from circuitbook.hooks import EMBED, READOUT, Component, Context, Intervention, Residual, Tokens
from circuitbook.interventions import checks
from circuitbook.interventions.checks import BuiltIn, Indices, Valued
from circuitbook.parsing import listed

Projection = Float[Tensor, "*position d_model d_model"]


@dataclass(frozen=True)
class _Stream(BuiltIn):
    """The residual stream at some `positions`, after the block `layer`."""

    layer: int = field(metadata=checks.LAYER | {"lowest": -1})
    positions: Indices = field(metadata=checks.POSITIONS)
    projection: Projection | None = field(
        default=None, repr=False, kw_only=True, metadata=hooks.SHARED
    )

    def bind(self, context: Context) -> Intervention:
        super().bind(context)
        square = (context.config.d_model,) * 2
        shapes = square, (len(self.positions), *square)
        if self.projection is not None and self.projection.shape not in shapes:
            raise ValueError(f"{self} needs a projection of shape {shapes[0]} or {shapes[1]}")
        for path in context.interventions:
            if isinstance(path, _Path) and path.component.layer <= self.layer:
                readers = path._readers(context)
                if any(each == READOUT or each.layer > self.layer for each in readers):
                    raise ValueError(f"{self} leaves no separate {path.component} for {path}")
        return self

    def reaches(self, position: int, last_layer: int) -> bool:
        return self.layer < last_layer or max(self.positions) >= position

    def needs(self, context: Context) -> set[Hashable]:
        return {("stream", self.layer, position) for position in self.positions}

    overrides = needs

    def on_resid_pre(self, layer: int, x: Residual) -> Residual:
        return self._set(x) if (layer, self.layer) == (0, -1) else x

    def on_resid_post(self, layer: int, x: Residual) -> Residual:
        return self._set(x) if layer == self.layer else x

    def _set(self, x: Residual) -> Residual:
        value, own = vars(self)["_put"].to(x), x[:, self.positions]
        if self.projection is not None:
            each = self.projection.to(x).expand(len(self.positions), -1, -1)
            value = own + torch.einsum("bpd,pde->bpe", value - own, each)
        x[:, self.positions] = value
        return x


@dataclass(frozen=True)
class SetStream(_Stream, Valued):
    """Put `value` in the residual stream at some `positions`, after the block `layer`.

    Layer -1 is the embeddings. With a `projection` P, for all the positions or one for each, only
    that part changes: a row x becomes x + (value − x) P. The result may be a state that no input
    produces.
    """

    value: Residual = field(repr=False)

    def bind(self, context: Context) -> Intervention:
        super().bind(context)
        shape = len(context.tokens), len(self.positions), context.config.d_model
        return self._with(_put=self._broadcast(*shape))


@dataclass(frozen=True)
class PatchStream(_Stream):
    """`SetStream` to what the same positions hold in a clean run of `donor`.

    `donor` holds one sequence for each example. Later layers still read the example's own tokens at
    the other positions, so no change in the output does not show that the stream lacks something.
    """

    donor: Tokens = field(repr=False, metadata=hooks.PER_EXAMPLE)

    def bind(self, context: Context) -> Intervention:
        super().bind(context)
        key = EMBED.output if self.layer == -1 else ("resid_post", self.layer)
        theirs = self._run(self.donor, max(self.positions), context, key[0])[key]
        return self._with(_put=theirs[:, self.positions])


def _in_order(context: Context) -> list[Component]:
    layers = range(context.config.n_layers)
    return [EMBED, *(part(layer) for layer in layers for part in (hooks.attn, hooks.mlp)), READOUT]


@dataclass(frozen=True)
class _Path(BuiltIn):
    """What some `readers` see of one `component` of the residual stream. None means all of them."""

    component: Component
    readers: Any = None

    def __post_init__(self) -> None:
        if self.readers is not None:
            object.__setattr__(self, "readers", listed(self.readers))

    def _later(self, context: Context) -> list[Component]:
        order, whole, n_heads = _in_order(context), self.component.whole, context.config.n_heads
        if whole not in order[:-1] or self.component.head not in (None, *range(n_heads)):
            raise ValueError(f"{self}: the components are {order[:-1]}, with {n_heads} heads")
        return order[order.index(whole) + 1 :]

    def _readers(self, context: Context) -> set[Component]:
        later = self._later(context)
        readers = set(later if self.readers is None else self.readers)
        if not readers or not readers <= set(later):
            raise ValueError(f"{self}: the readers of {self.component} are {later}")
        return readers

    def bind(self, context: Context) -> Intervention:
        return self._with(readers=self._readers(context), _context=context)

    def needs(self, context: Context) -> set[Hashable]:
        own, whole = self.overrides(context) - {self.component}, self.component.whole
        if self.component != whole:  # a head is in the stream only as a part of its attention
            own |= {whole, *((whole, reader) for reader in self._readers(context))}
        return own | set(self.readers or ())

    def overrides(self, context: Context) -> set[Hashable]:
        paths: set[Hashable] = {(self.component, reader) for reader in self._readers(context)}
        return paths | {self.component} if len(paths) == len(self._later(context)) else paths

    def on_attn_out(self, layer: int, x: Residual) -> Residual:
        if self.component.head is not None and layer == self.component.layer:
            context = vars(self)["_context"]
            vars(self)["_head"] = context.written_by(self.component, context.latest["z"])
        return x

    def on_read(
        self, reader: Component, resid: Residual, written: Mapping[Component, Residual]
    ) -> Residual:
        if reader not in self.readers:
            return resid
        instead: Tensor = vars(self).get("_put", torch.zeros(())).to(resid)
        own: Tensor = vars(self).get("_head", written[self.component.whole])
        return resid - (own - instead)


@dataclass(frozen=True)
class Drop(_Path):
    """Hide a component from some readers, or from all: ``Drop(mlp(0), readers=READOUT)``.

    The reader's LayerNorm then rescales what is left, so the other components grow.
    """

    def needs(self, context: Context) -> set[Hashable]:
        own = self.component
        return super().needs(context) | {own, ("head", own.layer, own.head)}


@dataclass(frozen=True)
class Replace(_Path, Valued):
    """Show some readers, or all, `value` in place of a component, at every position."""

    value: Residual = field(repr=False, kw_only=True)

    def bind(self, context: Context) -> Intervention:
        value = self._broadcast(*context.tokens.shape, context.config.d_model)
        return super().bind(context)._with(_put=value)


@dataclass(frozen=True)
class Freeze(_Path):
    """Show some readers, or all, the value that a component has in the clean run.

    This closes the paths through that component to another intervention's effect. Effects along
    different paths need not add up to the whole.
    """

    def bind(self, context: Context) -> Intervention:
        bound, key = super().bind(context), self.component.output
        upstream = _in_order(context)[1 : -len(self._later(context))]
        others = (other for other in context.interventions if not isinstance(other, Freeze))
        if not any(_changes(other, upstream, context) for other in others):
            raise ValueError(f"{self} has no effect: no other intervention changes it")
        clean = context.run_clean(context.tokens, record=key[0])[key]
        return bound._with(_put=context.written_by(self.component, clean))


def _changes(edit: Intervention, components: list[Component], context: Context) -> bool:
    """Whether an intervention acts inside, or on the input of, any of the components."""
    if isinstance(edit, _Path):
        return not edit._readers(context).isdisjoint(components)
    if isinstance(edit, _Stream):
        return any(component.layer > edit.layer for component in components)
    needs = edit.needs(context)
    return not needs or not needs.isdisjoint(components)  # a user's own may declare nothing
