"""The names of a model's activations and components, and the record of one pass."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from jaxtyping import Bool, Float, Int
from torch import Tensor

from circuitbook.parsing import listed, unknown

Tokens = Int[Tensor, "batch position"]
Residual = Float[Tensor, "batch position d_model"]
Heads = Float[Tensor, "batch head position d_head"]
Scores = Float[Tensor, "batch head query key"]
Mask = Bool[Tensor, "*head query key"]
Logits = Float[Tensor, "batch position token"]

Activation = Literal[
    "resid_pre", "q", "k", "v", "scores", "pattern", "z", "attn_out",
    "resid_mid", "mlp_hidden", "mlp_out", "resid_post",
]  # fmt: skip
"""In every activation, the last axis but one has a row for each position."""
ACTIVATIONS: tuple[Activation, ...] = get_args(Activation)


@dataclass(frozen=True)
class Component:
    """Something that writes to the residual stream, reads from it, or both."""

    kind: Literal["embed", "attn", "mlp", "readout"]
    layer: int = 0
    head: int | None = None

    def __repr__(self) -> str:
        where = self.layer if self.head is None else f"{self.layer}, head={self.head}"
        return f"{self.kind}({where})" if self.kind in ("attn", "mlp") else self.kind.upper()

    @property
    def whole(self) -> "Component":
        return Component(self.kind, self.layer)

    @property
    def output(self) -> tuple[Activation, int]:
        """Where a trace holds what this writes, or for a head, what that is projected from."""
        names: dict[str, Activation] = {"embed": "resid_pre", "attn": "attn_out", "mlp": "mlp_out"}
        return names[self.kind] if self.head is None else "z", self.layer


EMBED, READOUT = Component("embed"), Component("readout")


def attn(layer: int, head: int | None = None) -> Component:
    """The attention of a layer, or what one `head` of it writes, without the output's bias."""
    return Component("attn", layer, head)


def mlp(layer: int) -> Component:
    """The MLP of a layer. Layers count from 0."""
    return Component("mlp", layer)


class Trace:
    """What one forward pass recorded: ``trace.logits`` and ``trace["pattern", layer]``."""

    logits: Logits

    def __init__(self, record: Iterable[Activation] = ()) -> None:
        self.wanted = frozenset(listed(record))
        if misspelt := self.wanted.difference(ACTIVATIONS):
            raise unknown("activation", min(misspelt), ACTIVATIONS)
        self.activations: dict[tuple[Activation, int], Tensor] = {}
        self.has_undeclared_change = False
        """Whether an intervention with no footprint changed a value, and did not only watch."""

    def keep(self, name: Activation, layer: int, x: Tensor) -> Tensor:
        if name in self.wanted:
            self.activations[name, layer] = x
        return x

    def __getitem__(self, key: tuple[Activation, int]) -> Tensor:
        if key in self.activations:
            return self.activations[key]
        name = key[0] if isinstance(key, tuple) else key
        layers = [layer for recorded, layer in self.activations if recorded == name]
        if not layers:
            raise KeyError(f"{name!r} was not recorded; this run recorded {sorted(self.wanted)}")
        # -1 is not taken for the last layer, because interventions take it for the embeddings.
        advice = f"Name a layer from 0 to {max(layers)}: the last is trace[{name!r}, {max(layers)}]"
        if name == "resid_post":
            advice += ", and the embeddings are trace['resid_pre', 0]"
        raise KeyError(f"There is no {key!r}. {advice}.")
