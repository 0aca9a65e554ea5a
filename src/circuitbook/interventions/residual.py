"""Interventions on the residual stream itself."""

from dataclasses import dataclass, field

import torch
from jaxtyping import Float
from torch import Tensor

from circuitbook.config import ModelConfig
from circuitbook.hooks import EMBED, Context, Footprint, Intervention, Residual, Site, Tokens
from circuitbook.interventions import checks
from circuitbook.interventions.checks import BuiltIn, Indices, Valued

Projection = Float[Tensor, "*position d_model d_model"]
EMBEDDINGS = -1
"""The layer after which the stream is the embeddings."""


@dataclass(frozen=True)
class StreamEdit(BuiltIn):
    """The residual stream at some `positions`, after the block `layer`."""

    layer: int = field(metadata=checks.LAYER | {"lowest": EMBEDDINGS})
    positions: Indices = field(metadata=checks.POSITIONS)
    projection: Projection | None = field(default=None, kw_only=True)
    binds_to_another = True

    def bind(self, context: Context) -> Intervention:
        super().bind(context)
        square = (context.config.d_model,) * 2
        shapes = square, (len(self.positions), *square)
        if self.projection is not None and self.projection.shape not in shapes:
            raise ValueError(f"{self} needs a projection of shape {shapes[0]} or {shapes[1]}")
        return self

    def _footprint(self, *per_example: str) -> Footprint:
        streams = [Site("stream", self.layer, position=position) for position in self.positions]
        at_start = self.layer == EMBEDDINGS  # where layer 0's keys carry it on to later rows
        return Footprint(
            layers=[0 if at_start else self.layer],
            first_position=min(self.positions),
            last_position=None if at_start else max(self.positions),
            rowwise=True,
            per_example=per_example,
            reads=streams,
            overrides=[*streams, Site("sum", self.layer)],
        )

    def _setting(self, value: Residual) -> Intervention:
        kind = _SetEmbeddings if self.layer == EMBEDDINGS else _SetAfterBlock
        return kind(self, value)


@dataclass(frozen=True)
class _Set(Intervention):
    where: StreamEdit
    value: Residual

    def _set(self, x: Residual) -> Residual:
        positions, projection = self.where.positions, self.where.projection
        value, own = self.value.to(x), x[:, positions]
        if projection is not None:
            each = projection.to(x).expand(len(positions), -1, -1)
            value = own + torch.einsum("bpd,pde->bpe", value - own, each)
        x[:, positions] = value
        return x


class _SetEmbeddings(_Set):
    def on_resid_pre(self, layer: int, x: Residual) -> Residual:
        return self._set(x) if layer == 0 else x


class _SetAfterBlock(_Set):
    def on_resid_post(self, layer: int, x: Residual) -> Residual:
        return self._set(x) if layer == self.where.layer else x


@dataclass(frozen=True)
class SetStream(StreamEdit, Valued):
    """Put `value` in the residual stream at some `positions`, after the block `layer`.

    Layer -1 is the embeddings. With a `projection` P, for all the positions or one for each, only
    that part changes: a row x becomes x + (value − x) P. The result may be a state that no input
    produces.
    """

    value: Residual

    def footprint(self, config: ModelConfig) -> Footprint:
        return self._footprint(*self._per_example())

    def bind(self, context: Context) -> Intervention:
        super().bind(context)
        self._require_value(context, len(self.positions), context.config.d_model)
        return self._setting(self.value)


@dataclass(frozen=True)
class PatchStream(StreamEdit):
    """`SetStream` to what the same positions hold in a clean run of `donor`.

    `donor` holds one sequence for each example. Later layers still read the example's own tokens at
    the other positions, so no change in the output does not show that the stream lacks something.
    """

    donor: Tokens

    def footprint(self, config: ModelConfig) -> Footprint:
        return self._footprint("donor")

    def bind(self, context: Context) -> Intervention:
        super().bind(context)
        key = EMBED.output if self.layer == EMBEDDINGS else ("resid_post", self.layer)
        theirs = self._run(self.donor, max(self.positions), context, key[0])[key]
        return self._setting(theirs[:, self.positions])
