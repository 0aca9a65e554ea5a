"""Interventions inside an attention layer."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Self

import torch
from jaxtyping import Float, Int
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
from circuitbook.interventions.checks import (
    Indices,
    as_tuple,
    broadcast,
    has_rows,
    require,
    require_one,
    rows_of,
)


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
        return {attn(self.layer)} | self.overrides(context)

    def overrides(self, context: Context) -> set[Hashable]:
        return {("head", self.layer, self.head)}

    def on_z(self, layer: int, z: Heads) -> Heads:
        if layer != self.layer:
            return z
        return z.index_fill(1, torch.tensor([self.head], device=z.device), 0)


@dataclass(frozen=True)
class SetHead(RemoveHead):
    """Give one head the output `value`, before the output projection, at every position."""

    value: Float[Tensor, "#batch #position d_head"] = field(repr=False)

    def bind(self, context: Context) -> Intervention:
        shape = (*context.tokens.shape, context.config.d_head)
        super().bind(context)
        return replace(self, value=broadcast(self, self.value, shape))

    def take(self, rows: slice | Tensor, total: int) -> Self:
        return super().take(rows, total) if has_rows(self.value) else self

    def on_z(self, layer: int, z: Heads) -> Heads:
        if layer == self.layer:
            z = z.clone()
            z[:, self.head] = self.value[:, -z.shape[2] :].to(z)
        return z


@dataclass(frozen=True)
class _InHeads(Intervention):
    """Acts in some `heads`, or by default in all of them."""

    heads: Indices | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.heads is not None:
            object.__setattr__(self, "heads", as_tuple(self.heads))

    def bind(self, context: Context) -> Intervention:
        if self.heads is not None:
            require(self, "head", self.heads, context.config.n_heads)
        return self

    def _heads(self, n_heads: int) -> tuple[int, ...]:
        return as_tuple(range(n_heads) if self.heads is None else self.heads)

    def _by_head(self, context: Context, parts: Iterable[Hashable]) -> set[Hashable]:
        """Interventions in different heads do not get in each other's way."""
        if all(getattr(other, "heads", None) is None for other in context.interventions):
            return set(parts)
        return set(product(parts, self._heads(context.config.n_heads)))

    def _only_in_heads(self, changed: Tensor, original: Tensor) -> Tensor:
        if self.heads is None:
            return changed
        chosen = torch.tensor([head in as_tuple(self.heads) for head in range(original.shape[1])])
        return torch.where(chosen[:, None, None].to(original.device), changed, original)


@dataclass(frozen=True)
class _Edge(_InHeads):
    """The attention that the `targets` pay to `source`, in some `layers`."""

    source: int
    targets: Indices
    layers: Indices

    def __post_init__(self) -> None:
        super().__post_init__()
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
        return super().bind(context)

    @property
    def first_position(self) -> int:
        return min(as_tuple(self.targets))

    def reaches(self, position: int, last_layer: int) -> bool:
        return min(as_tuple(self.layers)) < last_layer or max(as_tuple(self.targets)) >= position

    def _parts(self, context: Context, kind: str, *source: int) -> set[Hashable]:
        layers, targets = as_tuple(self.layers), as_tuple(self.targets)
        return self._by_head(context, ((kind, *each, *source) for each in product(layers, targets)))

    def needs(self, context: Context) -> set[Hashable]:
        attentions = set(map(attn, as_tuple(self.layers)))
        return self._parts(context, "edge", self.source) | attentions | self.overrides(context)


@dataclass(frozen=True)
class BlockEdge(_Edge):
    """Stop the `targets` from attending to `source` at some `layers`.

    The blocked weight is shared among the other keys, which can itself disturb the model, and
    the source's information may still arrive through a third position.
    """

    _n_heads: int = field(default=1, repr=False, kw_only=True)

    def bind(self, context: Context) -> Intervention:
        super().bind(context)
        return replace(self, _n_heads=context.config.n_heads)

    def needs(self, context: Context) -> set[Hashable]:
        return super().needs(context) | self._parts(context, "row")

    def overrides(self, context: Context) -> set[Hashable]:
        return self._parts(context, "edge", self.source)

    def on_mask(self, layer: int, allowed: Mask) -> Mask:
        if layer not in as_tuple(self.layers):
            return allowed
        cut = allowed.clone()
        cut[..., rows_of(self.targets, *allowed.shape[-2:]), self.source] = False
        if self.heads is None:
            return cut
        return self._only_in_heads(cut, allowed.expand(1, self._n_heads, -1, -1))[0]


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
        prefix = self.donor[:, : self.source + 1]
        return replace(
            self, _clean=self._clean or context.run_clean(prefix, record=("k", "v"), last=1)
        )

    def overrides(self, context: Context) -> set[Hashable]:
        return self._parts(context, "patch", self.source)

    def on_scores(self, layer: int, scores: Scores, q: Heads) -> Scores:
        if self._clean and layer in as_tuple(self.layers):
            rows = rows_of(self.targets, *scores.shape[2:])
            key = self._clean["k", layer][:, :, -1:]
            patched = scores.clone()
            patched[:, :, rows, self.source] = (q[:, :, rows] * key).sum(-1)
            return self._only_in_heads(patched, scores)
        return scores

    def on_mix(self, layer: int, z: Heads, pattern: Scores, v: Heads) -> Heads:
        if self._clean and layer in as_tuple(self.layers):
            rows = rows_of(self.targets, *pattern.shape[2:])
            change = self._clean["v", layer][:, :, -1:] - v[:, :, self.source, None]
            patched = z.clone()
            patched[:, :, rows] += pattern[..., self.source, None][:, :, rows] * change
            return self._only_in_heads(patched, z)
        return z


@dataclass(frozen=True)
class ForceAttention(_InHeads):
    """Make each of the `queries` attend only to its `keys`, in one layer.

    `keys` holds positions, with shape (batch, query), or (batch, query, n) to split the weight
    evenly among n keys. A key of -1 is ignored, and a row with no key is left alone. A forced row
    may be one that the model would never produce.
    """

    layer: int
    queries: Indices
    keys: Int[Tensor, "batch query *n"] = field(repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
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
        if max(as_tuple(self.queries)) == 0:
            raise ValueError(f"{self} has no effect: position 0 can attend only to itself")
        super().bind(context)
        return replace(self, keys=keys)

    @property
    def first_position(self) -> int:
        return min(as_tuple(self.queries))

    def reaches(self, position: int, last_layer: int) -> bool:
        return self.layer < last_layer or max(as_tuple(self.queries)) >= position

    def needs(self, context: Context) -> set[Hashable]:
        return self.overrides(context) | {attn(self.layer)}

    def overrides(self, context: Context) -> set[Hashable]:
        return self._by_head(
            context, (("row", self.layer, each) for each in as_tuple(self.queries))
        )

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
        changed, even = pattern.clone(), forced[:, None] / count.clamp(min=1)
        changed[:, :, rows] = torch.where(count > 0, even, pattern[:, :, rows])
        return self._only_in_heads(changed, pattern)
