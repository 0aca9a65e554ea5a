"""Interventions inside an attention layer."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import product

import torch
from jaxtyping import Float, Int
from torch import Tensor

from circuitbook.hooks import PER_EXAMPLE, Context, Intervention, Mask, Scores, Tokens, attn
from circuitbook.interventions import checks
from circuitbook.interventions.checks import BuiltIn, Indices, Valued


@dataclass(frozen=True)
class RemoveAttention(BuiltIn):
    """Zero a layer's whole attention output, bias included. Its MLP stays.

    Zero may be far from anything that later layers have seen, so a fall in accuracy shows that
    the layer is needed, not that it carries information about the input.
    """

    layer: int = field(metadata=checks.LAYER)

    def needs(self, context: Context) -> set[Hashable]:
        return {attn(self.layer)}

    overrides = needs

    def on_attn_out(self, layer: int, attn_out: Tensor) -> Tensor:
        return torch.zeros_like(attn_out) if layer == self.layer else attn_out


@dataclass(frozen=True)
class RemoveHead(BuiltIn):
    """Zero one head before the output projection, whose bias stays."""

    layer: int = field(metadata=checks.LAYER)
    head: int = field(metadata=checks.HEAD)

    def needs(self, context: Context) -> set[Hashable]:
        return {attn(self.layer)} | self.overrides(context)

    def overrides(self, context: Context) -> set[Hashable]:
        return {("head", self.layer, self.head)}

    def on_z(self, layer: int, z: Tensor) -> Tensor:
        if layer == self.layer:
            z[:, self.head] = 0
        return z


@dataclass(frozen=True)
class SetHead(RemoveHead, Valued):
    """Give one head the output `value`, before the output projection, at every position."""

    value: Float[Tensor, "#batch #position d_head"] = field(repr=False)

    def bind(self, context: Context) -> Intervention:
        self._broadcast(*context.tokens.shape, context.config.d_head)
        return super().bind(context)

    def on_z(self, layer: int, z: Tensor) -> Tensor:
        if layer == self.layer:
            z[:, self.head] = self.value.to(z)
        return z


@dataclass(frozen=True)
class _InHeads(BuiltIn):
    """Acts in some `heads`, or by default in all of them."""

    heads: Indices = field(default=None, kw_only=True, metadata=checks.HEADS)

    def _parts(self, context: Context, kind: Hashable, *where: Indices) -> set[Hashable]:
        return set(product([kind], *where, self.heads or range(context.config.n_heads)))

    def _cells(self, n_heads: int, queries: Indices) -> tuple[Tensor, Tensor]:
        """An index into the two axes (head, query)."""
        return torch.tensor(self.heads or range(n_heads))[:, None], torch.tensor(queries)


@dataclass(frozen=True)
class _Edge(_InHeads):
    """The attention that the `targets` pay to `source`, in some `layers`."""

    source: int = field(metadata=checks.POSITION)
    targets: Indices = field(metadata=checks.POSITIONS)
    layers: Indices = field(metadata=checks.LAYERS)
    _context: Context = field(init=False, repr=False, compare=False, default=None)  # type: ignore[assignment]

    def bind(self, context: Context) -> Intervention:
        super().bind(context)
        if self.source > min(self.targets):
            raise ValueError(f"{self}: position {min(self.targets)} cannot read from the future")
        if self.source < context.config.bottleneck < max(self.targets):
            raise ValueError(f"{self}: the model's bottleneck has already cut this edge")
        return self._with(_context=context)

    def reaches(self, position: int, last_layer: int) -> bool:
        return bool(min(self.layers) < last_layer or max(self.targets) >= position)

    def needs(self, context: Context) -> set[Hashable]:
        edge = self._parts(context, ("edge", self.source), self.layers, self.targets)
        return edge | set(map(attn, self.layers)) | self.overrides(context)


@dataclass(frozen=True)
class BlockEdge(_Edge):
    """Stop the `targets` from attending to `source` at some `layers`.

    The blocked weight is shared among the other keys, which can itself disturb the model, and
    the source's information may still arrive through a third position.
    """

    def needs(self, context: Context) -> set[Hashable]:
        return super().needs(context) | self._parts(context, "row", self.layers, self.targets)

    def overrides(self, context: Context) -> set[Hashable]:
        return self._parts(context, ("edge", self.source), self.layers, self.targets)

    def on_mask(self, layer: int, allowed: Mask) -> Mask:
        if layer in self.layers and self.heads is None:
            allowed[..., self.targets, self.source] = False
        elif layer in self.layers:
            n_heads = self._context.config.n_heads
            allowed = allowed & torch.ones(n_heads, 1, 1, dtype=torch.bool)
            allowed[..., *self._cells(n_heads, self.targets), self.source] = False
        return allowed


@dataclass(frozen=True)
class PatchKeyValue(_Edge):
    """Give the `targets` the key and value that `source` has in a clean run of `donor`.

    Other rows read the original. `donor` holds one sequence for each example, and needs to reach
    only as far as `source`. No change in the output shows that this edge does not carry the
    difference between example and donor; another edge may.
    """

    donor: Tokens = field(repr=False, metadata=PER_EXAMPLE)
    acts_first = True  # so that other edits of the scores and of z act on the patched ones

    def bind(self, context: Context) -> Intervention:
        bound = super().bind(context)
        return bound._with(_theirs=self._run(self.donor, self.source, context, "k", "v"))

    def overrides(self, context: Context) -> set[Hashable]:
        return self._parts(context, ("patch", self.source), self.layers, self.targets)

    def _donors(self, name: str, layer: int, heads: Tensor) -> Tensor:
        theirs: Tensor = vars(self)["_theirs"][name, layer]
        return theirs[:, heads, self.source]

    def on_scores(self, layer: int, scores: Scores) -> Scores:
        if layer in self.layers:
            heads, rows = self._cells(scores.shape[1], self.targets)
            q, k = self._context.latest["q"][:, heads, rows], self._donors("k", layer, heads)
            scores[:, heads, rows, self.source] = (q * k).sum(-1) * q.shape[-1] ** -0.5
        return scores

    def on_z(self, layer: int, z: Tensor) -> Tensor:
        if layer in self.layers:
            (heads, rows), own = self._cells(z.shape[1], self.targets), self._context.latest
            change = self._donors("v", layer, heads) - own["v"][:, heads, self.source]
            z[:, heads, rows] += own["pattern"][:, heads, rows, self.source][..., None] * change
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
    keys: Int[Tensor, "batch query *n"] = field(repr=False, metadata=PER_EXAMPLE)
    _idle: bool = field(init=False, repr=False, default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "_idle", bool((self.keys < 0).all()))  # of all, not of one batch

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
        if keys.min() < -1 or self._idle:
            raise ValueError(f"{self}: keys must be positions or -1, and not all -1")
        if max(self.queries) == 0:
            raise ValueError(f"{self} has no effect: position 0 can attend only to itself")
        return self

    def reaches(self, position: int, last_layer: int) -> bool:
        return self.layer < last_layer or max(self.queries) >= position

    def needs(self, context: Context) -> set[Hashable]:
        return self.overrides(context) | {attn(self.layer)}

    def overrides(self, context: Context) -> set[Hashable]:
        return self._parts(context, "row", [self.layer], self.queries)

    def on_pattern(self, layer: int, pattern: Scores) -> Scores:
        if layer == self.layer:
            hits = torch.atleast_3d(self.keys).cpu()[..., None] == torch.arange(pattern.shape[-1])
            hits = hits.sum(2)[:, None].to(pattern)
            count, (heads, rows) = hits.sum(-1, True), self._cells(pattern.shape[1], self.queries)
            pattern[:, heads, rows] = (hits / count).where(count > 0, pattern[:, heads, rows])
        return pattern
