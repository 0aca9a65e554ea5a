"""Interventions on the residual stream itself, at some positions, between two blocks."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Self

import torch
from jaxtyping import Float
from torch import Tensor

from circuitbook.hooks import READOUT, SHARED, Activation, Context, Intervention, Residual, Tokens
from circuitbook.interventions.checks import (
    Indices,
    as_tuple,
    broadcast,
    has_rows,
    require,
    require_one,
    rows_of,
)

Projection = Float[Tensor, "*position d_model d_model"]


@dataclass(frozen=True)
class _Stream(Intervention):
    """The residual stream at some `positions`, after the block `layer`."""

    layer: int
    positions: Indices
    projection: Projection | None = field(default=None, repr=False, kw_only=True, metadata=SHARED)

    def __post_init__(self) -> None:
        object.__setattr__(self, "positions", as_tuple(self.positions))

    def bind(self, context: Context) -> Intervention:
        if self.layer != -1:
            require_one(self, "layer", self.layer, context.config.n_layers)
        require(self, "position", self.positions, context.tokens.shape[1])
        square = (context.config.d_model,) * 2
        shapes = square, (len(as_tuple(self.positions)), *square)
        if self.projection is not None and self.projection.shape not in shapes:
            raise ValueError(f"{self} needs a projection of shape {shapes[0]} or {shapes[1]}")
        for other in context.interventions:
            component = getattr(other, "component", None)
            readers = getattr(other, "readers", None) or [READOUT]
            read_later = any(each == READOUT or each.layer > self.layer for each in readers)
            if component and component.layer <= self.layer and read_later:
                raise ValueError(f"{self} leaves no separate {component} for {other} to act on")
        return self

    @property
    def first_position(self) -> int:
        return min(as_tuple(self.positions))

    def reaches(self, position: int, last_layer: int) -> bool:
        return self.layer < last_layer or max(as_tuple(self.positions)) >= position

    def needs(self, context: Context) -> set[Hashable]:
        return {("stream", self.layer, position) for position in as_tuple(self.positions)}

    overrides = needs


@dataclass(frozen=True)
class SetStream(_Stream):
    """Put `value` in the residual stream at some `positions`, after the block `layer`.

    Layer -1 is the embeddings. With a `projection` P, for all the positions or one for each, only
    that part changes: a row x becomes x + (value − x) P. The result may be a state that no input
    produces.
    """

    value: Float[Tensor, "batch position d_model"] = field(repr=False)

    def bind(self, context: Context) -> Intervention:
        shape = (len(context.tokens), len(as_tuple(self.positions)), context.config.d_model)
        super().bind(context)
        return replace(self, value=broadcast(self, self.value, shape))

    def take(self, rows: slice | Tensor, total: int) -> Self:
        return super().take(rows, total) if has_rows(self.value) else self

    def on_embed(self, resid: Residual, length: int) -> Residual:
        return self.on_resid(-1, resid, length)

    def on_resid(self, layer: int, resid: Residual, length: int) -> Residual:
        if layer != self.layer:
            return resid
        computed = torch.tensor(self.positions) >= length - resid.shape[1]
        rows = rows_of(self.positions, resid.shape[1], length)
        value = self.value[:, computed].to(resid)
        if self.projection is not None:
            each = self.projection.to(resid).expand(len(computed), -1, -1)[computed]
            value = resid[:, rows] + torch.einsum("bpd,pde->bpe", value - resid[:, rows], each)
        resid = resid.clone()
        resid[:, rows] = value
        return resid


@dataclass(frozen=True)
class PatchStream(_Stream):
    """`SetStream` to what the same positions hold in a clean run of `donor`.

    `donor` holds one sequence for each example. Later layers still read the example's own tokens at
    the other positions, so no change in the output does not show that the stream lacks something.
    """

    donor: Tokens = field(repr=False)

    def bind(self, context: Context) -> Intervention:
        super().bind(context)
        shape, positions = tuple(self.donor.shape), list(as_tuple(self.positions))
        if len(shape) != 2 or shape[0] != len(context.tokens) or shape[1] <= max(positions):
            raise ValueError(f"{self} needs a donor for each example that reaches the positions")
        name: Activation = "resid_pre" if self.layer == -1 else "resid_post"
        clean = context.run_clean(self.donor[:, : max(positions) + 1], record=[name])
        value = clean[name, max(self.layer, 0)][:, positions]
        return SetStream(self.layer, positions, value, projection=self.projection)
