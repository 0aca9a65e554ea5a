"""What an intervention is, and how some of them are made ready for a pass."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from typing import ClassVar, TypeVar

from torch import Tensor

from circuitbook.config import ModelConfig
from circuitbook.hooks.activations import (
    ACTIVATIONS,
    Activation,
    Component,
    Mask,
    Residual,
    Tokens,
    Trace,
)
from circuitbook.hooks.footprint import Footprint
from circuitbook.hooks.values import Value
from circuitbook.parsing import unknown

HOOKS = tuple(f"on_{name}" for name in (*ACTIVATIONS, "mask", "read"))
Key = TypeVar("Key")


class OnDemand(Mapping[Key, Tensor]):
    """Tensors that are made only if a hook looks them up."""

    def __init__(self) -> None:
        self.makers: dict[Key, Callable[[], Tensor]] = {}

    def __getitem__(self, key: Key) -> Tensor:
        return self.makers[key]()

    def __iter__(self) -> Iterator[Key]:
        return iter(self.makers)

    def __len__(self) -> int:
        return len(self.makers)


@dataclass(frozen=True)
class Context:
    """The forward pass that an intervention is about to join."""

    config: ModelConfig
    tokens: Tokens
    n_examples: int
    """Of the whole analysis, where `tokens` is one batch of it."""
    interventions: "Edits"
    run_clean: Callable[..., Trace]
    """``run_clean(tokens, record=names)`` runs the model with no intervention."""
    written_by: Callable[[Component, Tensor], Residual]
    """What a component writes to the stream, given the activation at its `output`."""
    latest: OnDemand[Activation] = field(default_factory=OnDemand)
    """For a hook inside an attention, that attention's activations so far."""


class Intervention(Value):
    """A change to a forward pass. A subclass defines the hooks that it needs.

    Whatever `record` can keep, ``on_<that name>(self, layer, x)`` can change. It is called at every
    layer with a copy of the activation, for whole sequences, and returns the value to use:

    - (batch, position, d_model): ``resid_pre``, ``attn_out``, ``resid_mid``, ``mlp_out`` and
      ``resid_post``. At layer 0, ``resid_pre`` is the embeddings.
    - (batch, head, position, d_head): ``q``, ``k``, ``v``, and the heads' outputs ``z``.
    - (batch, head, query, key): ``scores``, which are masked and recorded after this, and
      ``pattern``, after the softmax, which is neither masked nor normalised again.
    - (batch, position, d_mlp): ``mlp_hidden``, after the GELU.

    What it returns is cast and broadcast to match. A subclass that is a dataclass compares, hashes
    and prints by its fields, tensors included.
    """

    acts_first: ClassVar[bool] = False
    """Interventions act in the order of their list, after any for which this is true."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in dir(cls):
            if name.startswith("on_") and name not in HOOKS and callable(getattr(cls, name)):
                raise unknown("hook", name, HOOKS)
        if "footprint" not in vars(cls):  # a parent's promises are about the parent's code
            if not getattr(cls.footprint, "__module__", "").startswith("circuitbook."):
                raise ValueError(  # our own hooks test their layers, and a reader's need not
                    f"{cls.__name__} needs its own method footprint, or its parent's hooks would "
                    "act at every layer and position. If the parent's promises hold for it too, "
                    "return super().footprint(config)."
                )
            cls.footprint = Intervention.footprint  # type: ignore[method-assign]
        if not callable(cls.footprint):
            raise ValueError(f"{cls.__name__} needs a method: def footprint(self, config)")

    def _unchanged(self, layer: int, x: Tensor, /) -> Tensor:
        return x

    on_resid_pre = on_q = on_k = on_v = on_scores = on_pattern = on_z = on_attn_out = _unchanged
    on_resid_mid = on_mlp_hidden = on_mlp_out = on_resid_post = _unchanged

    def on_mask(self, layer: int, allowed: Mask, /) -> Mask:
        """True where a query may attend to a key, on the CPU. An edit may add an axis of heads."""
        return allowed

    def on_read(
        self, reader: Component, resid: Residual, written: Mapping[Component, Residual], /
    ) -> Residual:
        """The stream as one reader sees it, given what each component has written so far."""
        return resid

    def bind(self, context: Context) -> "Intervention":
        """Called before each pass, with its tokens. Returns the intervention whose hooks it calls.

        So it can compute what the hooks need, or raise if they could not take effect.
        """
        return self

    def footprint(self, config: ModelConfig) -> Footprint | None:
        """Where this acts. With None, an analysis is one call of the model on all its examples.

        A subclass does not inherit its parent's footprint, but can return ``super()``'s.
        """
        return None


Edits = Sequence[Intervention]


def hooks_of(edit: Intervention) -> frozenset[str]:
    """The names of the hooks that it defines."""

    def is_own(name: str) -> bool:
        return getattr(getattr(edit, name), "__func__", None) is not getattr(Intervention, name)

    return frozenset(filter(is_own, HOOKS))


def footprint_of(edit: Intervention, config: ModelConfig) -> Footprint | None:
    if not isinstance(edit, Intervention):
        raise ValueError(f"{edit} must be an Intervention")
    footprint = edit.footprint(config)
    if not isinstance(footprint, Footprint | None):
        raise ValueError(f"{type(edit).__name__}.footprint must return a Footprint")
    return footprint


@dataclass(frozen=True)
class Bound:
    """An intervention in one pass."""

    given: Intervention
    actor: Intervention
    """What `given.bind` returned, whose `hooks` the pass calls."""
    hooks: frozenset[str]
    declared: bool
    footprint: Footprint
    """If none was declared, one that covers every layer and position."""


def _require_fit(edit: Intervention, footprint: Footprint, context: Context) -> None:
    n_layers, length = context.config.n_layers, context.tokens.shape[1]
    layers = range(n_layers) if footprint.layers is None else footprint.layers
    if not layers or not all(0 <= layer < n_layers for layer in layers):
        raise ValueError(f"{edit}: its footprint needs layers from 0 to {n_layers - 1}")
    last = length - 1 if footprint.last_position is None else footprint.last_position
    if not 0 <= footprint.first_position <= last < length:
        raise ValueError(f"{edit}: its footprint needs positions in order, from 0 to {length - 1}")


def _bind(edit: Intervention, context: Context) -> Bound:
    declared = footprint_of(edit, context.config)
    actor = edit.bind(context)
    hooks = hooks_of(actor) if isinstance(actor, Intervention) else frozenset()
    if not hooks:
        raise ValueError(f"{edit} must be an Intervention, and bind to one that has a hook")
    footprint = declared or Footprint()
    _require_fit(edit, footprint, context)
    return Bound(edit, actor, hooks, declared is not None, footprint)


def bind_all(context: Context) -> list[Bound]:
    """Check the interventions alone and against each other, and put them in their order."""
    bound = [_bind(edit, context) for edit in context.interventions]
    for one, other in permutations(bound, 2):
        if one.footprint.is_undone_by(other.footprint):
            raise ValueError(f"{one.given} cannot take effect beside {other.given}")
    return sorted(bound, key=lambda edit: not edit.actor.acts_first)
