"""The places where the forward pass can be read or changed."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self, get_args

from jaxtyping import Bool, Float, Int
from torch import Tensor, cat

from circuitbook.config import ModelConfig

Tokens = Int[Tensor, "batch position"]
Residual = Float[Tensor, "batch position d_model"]
Heads = Float[Tensor, "batch head position d_head"]
Scores = Float[Tensor, "batch head query key"]
Mask = Bool[Tensor, "*head query key"]

Activation = Literal[
    "resid_pre", "q", "k", "v", "scores", "pattern", "z", "attn_out",
    "resid_mid", "mlp_hidden", "mlp_out", "resid_post",
]  # fmt: skip
ACTIVATIONS: tuple[Activation, ...] = get_args(Activation)
SHARED = {"shared": True}
"""Marks a tensor field of an intervention that is the same for every example."""


def listed(values: Any) -> tuple[Any, ...]:
    """One thing is taken wherever a list of them is."""
    return (
        tuple(values) if isinstance(values, Iterable) and not isinstance(values, str) else (values,)
    )


@dataclass(frozen=True)
class Component:
    """Something that writes to the residual stream, reads from it, or both."""

    kind: Literal["embed", "attn", "mlp", "readout"]
    layer: int = 0

    def __repr__(self) -> str:
        layered = self.kind in ("attn", "mlp")
        return f"{self.kind}({self.layer})" if layered else self.kind.upper()


EMBED = Component("embed")
READOUT = Component("readout")


def attn(layer: int) -> Component:
    """The attention of a layer. Layers count from 0."""
    return Component("attn", layer)


def mlp(layer: int) -> Component:
    """The MLP of a layer. Layers count from 0."""
    return Component("mlp", layer)


@dataclass
class Trace:
    """What one forward pass recorded: ``trace.logits`` and ``trace["pattern", layer]``."""

    wanted: frozenset[Activation]
    logits: Float[Tensor, "batch position token"] = field(init=False)
    activations: dict[tuple[Activation, int], Tensor] = field(default_factory=dict)

    def keep(self, layer: int, **values: Tensor) -> None:
        for name in self.wanted.intersection(values):
            self.activations[name, layer] = values[name]

    def __getitem__(self, key: tuple[Activation, int]) -> Tensor:
        if key not in self.activations:
            raise KeyError(f"{key} was not recorded; this run recorded {sorted(self.wanted)}")
        return self.activations[key]


@dataclass(frozen=True)
class Context:
    """The forward pass that an intervention is about to join."""

    config: ModelConfig
    tokens: Tokens
    interventions: Sequence["Intervention"]
    run_clean: Callable[..., Trace]


@dataclass(frozen=True)
class Intervention:
    """A change to a forward pass. A subclass overrides the hooks that it needs.

    A pass may skip rows that cannot have changed, so a hook's query rows are the *last* rows of
    the sequence. Keys always cover all of it. Tensor fields hold one entry for each example,
    unless they are `SHARED`.
    """

    def bind(self, context: Context) -> "Intervention":
        """Raise if this cannot take effect; return the value whose hooks will be called."""
        return self

    def needs(self, context: Context) -> set[Hashable]:
        """The parts of the pass that no other intervention may override."""
        return set()

    def overrides(self, context: Context) -> set[Hashable]:
        return set()

    @property
    def first_position(self) -> int:
        """No position before this one is changed."""
        return 0

    def reaches(self, position: int, last_layer: int) -> bool:
        """Whether this can change the logits at `position` or later."""
        return True

    def take(self, rows: slice | Tensor, total: int) -> Self:
        """The same intervention for one batch out of `total` examples."""
        values = {
            item.name: getattr(self, item.name) for item in fields(self) if item.metadata != SHARED
        }
        tensors = {name: value for name, value in values.items() if isinstance(value, Tensor)}
        for name, tensor in tensors.items():
            if len(tensor) != total:
                raise ValueError(f"{name} has {len(tensor)} rows for {total} examples")
        return replace(self, **{name: tensor[rows] for name, tensor in tensors.items()})

    def removes_attention(self, layer: int) -> bool:
        """If so, a pass that records nothing need not compute that attention."""
        return False

    def on_embed(self, resid: Residual, length: int) -> Residual:
        return resid

    def on_read(
        self, reader: Component, resid: Residual, written: Mapping[Component, Residual]
    ) -> Residual:
        return resid

    def on_scores(self, layer: int, scores: Scores, q: Heads) -> Scores:
        return scores

    def on_mask(self, layer: int, allowed: Mask) -> Mask:
        return allowed

    def on_pattern(self, layer: int, pattern: Scores) -> Scores:
        return pattern

    def on_mix(self, layer: int, z: Heads, pattern: Scores, v: Heads) -> Heads:
        return z

    def on_z(self, layer: int, z: Heads) -> Heads:
        return z

    def on_attn_out(self, layer: int, attn_out: Residual) -> Residual:
        return attn_out

    def on_resid(self, layer: int, resid: Residual, length: int) -> Residual:
        """The stream after a block, in a sequence of `length` tokens."""
        return resid


@dataclass
class Pass:
    """One forward pass under way: its interventions, and what it has written and recorded."""

    length: int
    edits: Sequence[Intervention] = ()
    trace: Trace = field(default_factory=lambda: Trace(frozenset()))
    clean: Trace | None = None
    """Holds the keys and values of the first rows, if the pass skips them."""
    written: dict[Component, Residual] = field(default_factory=dict)

    def write(self, component: Component, output: Residual) -> Residual:
        self.written[component] = output
        return output

    def read(self, reader: Component, resid: Residual) -> Residual:
        for edit in self.edits:
            resid = edit.on_read(reader, resid, self.written)
        return resid

    def skips_attention(self, layer: int) -> bool:
        return not self.trace.wanted and any(edit.removes_attention(layer) for edit in self.edits)

    def with_skipped_rows(self, layer: int, k: Heads, v: Heads) -> tuple[Heads, Heads]:
        if self.clean is None:
            return k, v
        skipped = self.length - k.shape[2]
        early_k, early_v = self.clean["k", layer], self.clean["v", layer]
        return cat([early_k[:, :, :skipped], k], 2), cat([early_v[:, :, :skipped], v], 2)


def bind_all(context: Context) -> list[Intervention]:
    """Check the interventions alone and against each other."""
    given = context.interventions
    bound = [intervention.bind(context) for intervention in given]
    owners: dict[Hashable, list[int]] = {}
    for index, intervention in enumerate(given):
        for part in intervention.overrides(context):
            owners.setdefault(part, []).append(index)
    for index, intervention in enumerate(given):
        for part in intervention.needs(context):
            for other in owners.get(part, ()):
                if other != index:
                    raise ValueError(f"{intervention} cannot take effect beside {given[other]}")
    return bound
