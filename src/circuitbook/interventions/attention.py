"""Interventions inside an attention layer."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import torch
from jaxtyping import Int
from torch import Tensor

from circuitbook.hooks import (
    Context,
    Heads,
    Intervention,
    Mask,
    Residual,
    Scores,
    Tokens,
    Trace,
    attn,
)
from circuitbook.interventions.checks import Indices, as_tuple, require, require_one, rows_of


@dataclass(frozen=True)
class RemoveAttention(Intervention):
    """Zero a layer's whole attention output, bias included. Its MLP stays.

    Zero may be far from anything that later layers have seen, so a fall in accuracy shows that
    the layer is needed, not that it carries information about the input.
    """

    layer: int

    def bind(self, context: Context) -> Intervention:
        require_one(self, "layer", self.layer, context.config.n_layers)
        return self

    def needs(self, context: Context) -> set[Hashable]:
        return {attn(self.layer)}

    overrides = needs

    def removes_attention(self, layer: int) -> bool:
        return layer == self.layer

    def on_attn_out(self, layer: int, attn_out: Residual) -> Residual:
        return torch.zeros_like(attn_out) if layer == self.layer else attn_out


@dataclass(frozen=True)
class RemoveHead(Intervention):
    """Zero one head before the output projection, whose bias stays."""

    layer: int
    head: int

    def bind(self, context: Context) -> Intervention:
        require_one(self, "layer", self.layer, context.config.n_layers)
        require_one(self, "head", self.head, context.config.n_heads)
        return self

    def needs(self, context: Context) -> set[Hashable]:
        return {attn(self.layer), self}

    def overrides(self, context: Context) -> set[Hashable]:
        return {self}

    def on_z(self, layer: int, z: Heads) -> Heads:
        if layer != self.layer:
            return z
        return z.index_fill(1, torch.tensor([self.head], device=z.device), 0)


@dataclass(frozen=True)
class _Edge(Intervention):
    """The attention that the `targets` pay to `source`, in every head of some `layers`."""

    source: int
    targets: Indices
    layers: Indices

    def __post_init__(self) -> None:
        object.__setattr__(self, "targets", as_tuple(self.targets))
        object.__setattr__(self, "layers", as_tuple(self.layers))

    def bind(self, context: Context) -> Intervention:
        require(self, "layer", self.layers, context.config.n_layers)
        require(self, "position", self.source, context.tokens.shape[1])
        require(self, "position", self.targets, context.tokens.shape[1])
        if self.source > self.first_position:
            raise ValueError(f"{self}: position {self.first_position} cannot read from the future")
        if self.source < context.config.bottleneck < max(as_tuple(self.targets)):
            raise ValueError(f"{self}: the model's bottleneck has already cut this edge")
        return self

    @property
    def first_position(self) -> int:
        return min(as_tuple(self.targets))

    def reaches(self, position: int, last_layer: int) -> bool:
        return min(as_tuple(self.layers)) < last_layer or max(as_tuple(self.targets)) >= position

    def _parts(self, kind: str, *source: int) -> set[Hashable]:
        layers, targets = as_tuple(self.layers), as_tuple(self.targets)
        return {(kind, layer, target, *source) for layer in layers for target in targets}

    def needs(self, context: Context) -> set[Hashable]:
        attentions = set(map(attn, as_tuple(self.layers)))
        return self._parts("edge", self.source) | attentions | self.overrides(context)


@dataclass(frozen=True)
class BlockEdge(_Edge):
    """Stop the `targets` from attending to `source` at some `layers`.

    The blocked weight is shared among the other keys, which can itself disturb the model, and
    the source's information may still arrive through a third position.
    """

    def needs(self, context: Context) -> set[Hashable]:
        return super().needs(context) | self._parts("row")

    def overrides(self, context: Context) -> set[Hashable]:
        return self._parts("edge", self.source)

    def on_mask(self, layer: int, allowed: Mask) -> Mask:
        if layer in as_tuple(self.layers):
            allowed = allowed.clone()
            allowed[rows_of(self.targets, *allowed.shape), self.source] = False
        return allowed


@dataclass(frozen=True)
class PatchKeyValue(_Edge):
    """Give the `targets` the key and value that `source` has in a clean run of `donor`.

    Other rows read the original. `donor` holds one sequence for each example, and needs to reach
    only as far as `source`. No change in the output shows that this edge does not carry the
    difference between example and donor; another edge may.
    """

    donor: Tokens = field(repr=False)
    _clean: Trace | None = field(default=None, repr=False, kw_only=True)

    def bind(self, context: Context) -> Intervention:
        super().bind(context)
        shape = tuple(self.donor.shape)
        if len(shape) != 2 or shape[0] != len(context.tokens) or shape[1] <= self.source:
            raise ValueError(f"{self} needs a donor for each example that reaches the source")
        clean = context.run_clean(self.donor[:, : self.source + 1], record=("k", "v"), last=1)
        return replace(self, _clean=clean)

    def overrides(self, context: Context) -> set[Hashable]:
        return self._parts("patch", self.source)

    def on_scores(self, layer: int, scores: Scores, q: Heads) -> Scores:
        if self._clean and layer in as_tuple(self.layers):
            rows = rows_of(self.targets, *scores.shape[2:])
            key = self._clean["k", layer][:, :, -1:]
            scores = scores.clone()
            scores[:, :, rows, self.source] = (q[:, :, rows] * key).sum(-1)
        return scores

    def on_mix(self, layer: int, z: Heads, pattern: Scores, v: Heads) -> Heads:
        if self._clean and layer in as_tuple(self.layers):
            rows = rows_of(self.targets, *pattern.shape[2:])
            change = self._clean["v", layer][:, :, -1:] - v[:, :, self.source, None]
            z = z.clone()
            z[:, :, rows] += pattern[..., self.source, None][:, :, rows] * change
        return z


@dataclass(frozen=True)
class ForceAttention(Intervention):
    """Make each of the `queries` attend only to its `keys`, in every head of one layer.

    `keys` holds positions, with shape (batch, query), or (batch, query, n) to split the weight
    evenly among n keys. A key of -1 is ignored, and a row with no key is left alone. A forced row
    may be one that the model would never produce.
    """

    layer: int
    queries: Indices
    keys: Int[Tensor, "batch query *n"] = field(repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "queries", as_tuple(self.queries))

    def bind(self, context: Context) -> Intervention:
        require_one(self, "layer", self.layer, context.config.n_layers)
        require(self, "position", self.queries, context.tokens.shape[1])
        queries = torch.tensor(self.queries, device=self.keys.device)
        if self.keys.ndim > 3 or self.keys.shape[:2] != (len(context.tokens), len(queries)):
            raise ValueError(f"{self} needs keys for each example and each query")
        keys = torch.atleast_3d(self.keys)
        if (keys > queries[:, None]).any():
            raise ValueError(f"{self}: a query cannot read from the future")
        narrow = context.config.bottleneck
        if ((keys >= 0) & (keys < narrow) & (queries[:, None] > narrow)).any():
            raise ValueError(f"{self}: a query cannot read past the model's bottleneck")
        if keys.min() < -1 or keys.max() < 0:
            raise ValueError(f"{self}: keys must be positions or -1, and not all -1")
        return replace(self, keys=keys)

    @property
    def first_position(self) -> int:
        return min(as_tuple(self.queries))

    def reaches(self, position: int, last_layer: int) -> bool:
        return self.layer < last_layer or max(as_tuple(self.queries)) >= position

    def needs(self, context: Context) -> set[Hashable]:
        return self.overrides(context) | {attn(self.layer)}

    def overrides(self, context: Context) -> set[Hashable]:
        return {("row", self.layer, query) for query in as_tuple(self.queries)}

    def on_pattern(self, layer: int, pattern: Scores) -> Scores:
        if layer != self.layer:
            return pattern
        n_rows, length = pattern.shape[2:]
        computed = torch.tensor(self.queries) >= length - n_rows
        keys = self.keys[:, computed].to(pattern.device)
        forced = pattern.new_zeros(*keys.shape[:2], length)
        forced.scatter_add_(2, keys.clamp(min=0), (keys >= 0).to(pattern.dtype))
        count = forced.sum(-1, keepdim=True)[:, None]
        rows = rows_of(self.queries, n_rows, length)
        pattern = pattern.clone()
        even = forced[:, None] / count.clamp(min=1)
        pattern[:, :, rows] = torch.where(count > 0, even, pattern[:, :, rows])
        return pattern
