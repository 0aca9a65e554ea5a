"""Interventions inside an attention layer."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Literal

import torch
from jaxtyping import Float, Int
from torch import Tensor

from circuitbook.config import ModelConfig
from circuitbook.hooks import (
    Activation,
    Context,
    Footprint,
    Heads,
    Intervention,
    Mask,
    Part,
    Residual,
    Scores,
    Site,
    Tokens,
    Trace,
    attn,
)
from circuitbook.interventions import checks
from circuitbook.interventions.checks import BuiltIn, Indices, Valued


@dataclass(frozen=True)
class RemoveAttention(BuiltIn):
    """Zero a layer's whole attention output, bias included. Its MLP stays.

    Zero may be far from anything that later layers have seen, so a fall in accuracy shows that
    the layer is needed, not that it carries information about the input.
    """

    layer: int = field(metadata=checks.LAYER)

    def footprint(self, config: ModelConfig) -> Footprint:
        own = [attn(self.layer)]
        return Footprint(layers=[self.layer], rowwise=True, reads=own, overrides=own)

    def on_attn_out(self, layer: int, attn_out: Residual) -> Residual:
        return torch.zeros_like(attn_out) if layer == self.layer else attn_out


@dataclass(frozen=True)
class RemoveHead(BuiltIn):
    """Zero one head before the output projection, whose bias stays."""

    layer: int = field(metadata=checks.LAYER)
    head: int = field(metadata=checks.HEAD)

    def footprint(self, config: ModelConfig) -> Footprint:
        head = Site("head", self.layer, self.head)
        return Footprint(
            layers=[self.layer], rowwise=True, reads=[attn(self.layer), head], overrides=[head]
        )

    def on_z(self, layer: int, z: Heads) -> Heads:
        if layer == self.layer:
            z[:, self.head] = 0
        return z


@dataclass(frozen=True)
class SetHead(RemoveHead, Valued):
    """Give one head the output `value`, before the output projection, at every position."""

    value: Float[Tensor, "#batch #position d_head"]

    def footprint(self, config: ModelConfig) -> Footprint:
        return replace(super().footprint(config), per_example=self._per_example())

    def bind(self, context: Context) -> Intervention:
        self._require_value(context, context.tokens.shape[1], context.config.d_head)
        return super().bind(context)

    def on_z(self, layer: int, z: Heads) -> Heads:
        if layer == self.layer:
            z[:, self.head] = self.value.to(z)
        return z


@dataclass(frozen=True)
class _InHeads(BuiltIn):
    """Acts in some `heads`, or by default in all of them."""

    heads: Indices = field(default=None, kw_only=True, metadata=checks.HEADS)

    def _sites(
        self,
        config: ModelConfig,
        kind: Literal["row", "edge", "key"],
        layers: Indices,
        queries: Indices,
        source: int | None = None,
    ) -> set[Part]:
        places = product(layers, self.heads or range(config.n_heads), queries)
        return {Site(kind, layer, head, query, source) for layer, head, query in places}

    def _cells(self, n_heads: int, queries: Indices) -> tuple[Tensor, Tensor]:
        """An index into the two axes (head, query)."""
        return torch.tensor(self.heads or range(n_heads))[:, None], torch.tensor(queries)


@dataclass(frozen=True)
class _Edge(_InHeads):
    """The attention that the `targets` pay to `source`, in some `layers`."""

    source: int = field(metadata=checks.POSITION)
    targets: Indices = field(metadata=checks.POSITIONS)
    layers: Indices = field(metadata=checks.LAYERS)
    binds_to_another = True

    def bind(self, context: Context) -> Intervention:
        super().bind(context)
        if self.source > min(self.targets):
            raise ValueError(f"{self}: position {min(self.targets)} cannot read from the future")
        if self.source < context.config.bottleneck < max(self.targets):
            raise ValueError(f"{self}: the model's bottleneck has already cut this edge")
        return self

    def _footprint(self, reads: set[Part], overrides: set[Part], *per_example: str) -> Footprint:
        return Footprint(
            layers=self.layers,
            first_position=min(self.targets),
            last_position=max(self.targets),
            rowwise=True,
            per_example=per_example,
            reads={*map(attn, self.layers), *reads, *overrides},
            overrides=overrides,
        )


@dataclass(frozen=True)
class BlockEdge(_Edge):
    """Stop the `targets` from attending to `source` at some `layers`.

    The blocked weight is shared among the other keys, which can itself disturb the model, and
    the source's information may still arrive through a third position.
    """

    def footprint(self, config: ModelConfig) -> Footprint:
        rows = self._sites(config, "row", self.layers, self.targets)
        edges = self._sites(config, "edge", self.layers, self.targets, self.source)
        return self._footprint(reads=rows, overrides=edges)

    def bind(self, context: Context) -> Intervention:
        super().bind(context)
        return _Blocked(self, context.config.n_heads)


@dataclass(frozen=True)
class _Blocked(Intervention):
    edge: BlockEdge
    n_heads: int

    def on_mask(self, layer: int, allowed: Mask) -> Mask:
        edge = self.edge
        if layer in edge.layers and edge.heads is None:
            allowed[..., edge.targets, edge.source] = False
        elif layer in edge.layers:
            allowed = allowed & torch.ones(self.n_heads, 1, 1, dtype=torch.bool)
            allowed[..., *edge._cells(self.n_heads, edge.targets), edge.source] = False
        return allowed


@dataclass(frozen=True)
class PatchKeyValue(_Edge):
    """Give the `targets` the key and value that `source` has in a clean run of `donor`.

    Other rows read the original. `donor` holds one sequence for each example, and needs to reach
    only as far as `source`. No change in the output shows that this edge does not carry the
    difference between example and donor; another edge may.
    """

    donor: Tokens

    def footprint(self, config: ModelConfig) -> Footprint:
        edges = self._sites(config, "edge", self.layers, self.targets, self.source)
        keys = self._sites(config, "key", self.layers, self.targets, self.source)
        return self._footprint(edges, keys, "donor")

    def bind(self, context: Context) -> Intervention:
        super().bind(context)
        theirs = self._run(self.donor, self.source, context, "k", "v")
        return _Patched(self, theirs, context.latest)


@dataclass(frozen=True)
class _Patched(Intervention):
    edge: PatchKeyValue
    theirs: Trace
    ours: Mapping[Activation, Tensor]
    acts_first = True  # so that other edits of the scores and of z act on the patched ones

    def on_scores(self, layer: int, scores: Scores) -> Scores:
        if layer in self.edge.layers:
            heads, rows = self.edge._cells(scores.shape[1], self.edge.targets)
            source = self.edge.source
            q, k = self.ours["q"][:, heads, rows], self.theirs["k", layer][:, heads, source]
            scores[:, heads, rows, source] = (q * k).sum(-1) * q.shape[-1] ** -0.5
        return scores

    def on_z(self, layer: int, z: Heads) -> Heads:
        if layer in self.edge.layers:
            heads, rows = self.edge._cells(z.shape[1], self.edge.targets)
            source = self.edge.source
            change = self.theirs["v", layer][:, heads, source] - self.ours["v"][:, heads, source]
            z[:, heads, rows] += self.ours["pattern"][:, heads, rows, source][..., None] * change
        return z


@dataclass(frozen=True)
class ForceAttention(_InHeads):
    """Make each of the `queries` attend only to its `keys`, in one layer.

    `keys` holds positions, with shape (batch, query), or (batch, query, n) to split the weight
    evenly among n keys. A key of -1 is ignored, and a row with no key is left alone. A forced row
    may be one that the model would never produce.
    """

    layer: int = field(metadata=checks.LAYER)
    queries: Indices = field(metadata=checks.POSITIONS)
    keys: Int[Tensor, "batch query *n"]

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.keys < -1).any() or (self.keys == -1).all():
            raise ValueError(f"{self}: keys must be positions or -1, and not all -1")

    def footprint(self, config: ModelConfig) -> Footprint:
        rows = self._sites(config, "row", [self.layer], self.queries)
        return Footprint(
            layers=[self.layer],
            first_position=min(self.queries),
            last_position=max(self.queries),
            rowwise=True,
            per_example=["keys"],
            reads={attn(self.layer), *rows},
            overrides=rows,
        )

    def bind(self, context: Context) -> Intervention:
        super().bind(context)
        if self.keys.ndim > 3 or self.keys.shape[:2] != (len(context.tokens), len(self.queries)):
            raise ValueError(f"{self} needs keys for each example and each query")
        keys, queries = torch.atleast_3d(self.keys).cpu(), torch.tensor(self.queries)[:, None]
        narrow = context.config.bottleneck
        if (keys > queries).any():
            raise ValueError(f"{self}: a query cannot read from the future")
        if ((keys >= 0) & (keys < narrow) & (queries > narrow)).any():
            raise ValueError(f"{self}: a query cannot read past the model's bottleneck")
        if max(self.queries) == 0:
            raise ValueError(f"{self} has no effect: position 0 can attend only to itself")
        return self

    def on_pattern(self, layer: int, pattern: Scores) -> Scores:
        if layer == self.layer:
            heads, rows = self._cells(pattern.shape[1], self.queries)
            hits = torch.atleast_3d(self.keys).cpu()[..., None] == torch.arange(pattern.shape[-1])
            hits = hits.sum(2)[:, None].to(pattern)
            count = hits.sum(-1, keepdim=True)
            pattern[:, heads, rows] = (hits / count).where(count > 0, pattern[:, heads, rows])
        return pattern
