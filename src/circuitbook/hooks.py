"""What an intervention is, and how a forward pass calls it."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self, get_args

from jaxtyping import Bool, Float, Int
from numpy import ndarray
from torch import Tensor

from circuitbook.config import ModelConfig
from circuitbook.parsing import listed, unknown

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
HOOKS = tuple(f"on_{name}" for name in (*ACTIVATIONS, "mask", "read"))
SHARED, PER_EXAMPLE = {"per_example": False}, {"per_example": True}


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

    logits: Float[Tensor, "batch position token"]

    def __init__(self, record: Iterable[Activation] = ()) -> None:
        self.wanted = frozenset(listed(record))
        self.activations: dict[tuple[Activation, int], Tensor] = {}
        for name in self.wanted.difference(ACTIVATIONS):
            raise unknown("activation", name, ACTIVATIONS)

    def keep(self, name: Activation, layer: int, x: Tensor) -> Tensor:
        if name in self.wanted:
            self.activations[name, layer] = x
        return x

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
    """``run_clean(tokens, record=names)`` runs the model with no intervention."""
    written_by: Callable[[Component, Tensor], Residual]
    """What a component writes to the stream, given the activation at its `output`."""
    latest: dict[Activation, Tensor] = field(default_factory=dict)
    """As the pass goes on, the newest value of each activation, for a hook that needs another."""


class Intervention:
    """A change to a forward pass. A subclass defines the hooks that it needs.

    Whatever `record` can keep, ``on_<that name>(self, layer, x)`` can change. It is called at every
    layer with a copy of the activation, for whole sequences, and returns the value to use:

    - (batch, position, d_model): ``resid_pre``, ``attn_out``, ``resid_mid``, ``mlp_out`` and
      ``resid_post``. At layer 0, ``resid_pre`` is the embeddings.
    - (batch, head, position, d_head): ``q``, ``k``, ``v``, and the heads' outputs ``z``.
    - (batch, head, query, key): ``scores``, which are masked and recorded after this, and
      ``pattern``, after the softmax, which is neither masked nor normalised again.
    - (batch, position, d_mlp): ``mlp_hidden``, after the GELU.

    What it returns is cast and broadcast to match. `on_mask`, `on_read` and `bind` are below.

    Analyses run in batches, and cut a tensor attribute to each if its first axis counts the
    examples. If it might be a shared axis of that size, they refuse it until a dataclass marks it
    with ``field(metadata=PER_EXAMPLE)`` or ``field(metadata=SHARED)``.
    """

    acts_first: ClassVar[bool] = False
    """Interventions act in the order of their list, after any for which this is true."""

    def __init_subclass__(cls) -> None:
        for name in dir(cls):
            if name.startswith("on_") and name not in HOOKS and callable(getattr(cls, name)):
                raise unknown("hook", name, HOOKS)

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

    def needs(self, context: Context) -> set[Hashable]:
        """Labels, such as ``attn(0)``, for what must not be among another's `overrides`."""
        return set()

    def overrides(self, context: Context) -> set[Hashable]:
        return set()

    def reaches(self, position: int, last_layer: int) -> bool:
        """Whether this can change the logits at `position` or later, as decoding needs."""
        return True

    def take(self, rows: slice | Tensor, total: int) -> Self:
        """The same intervention for one batch out of `total` examples."""
        declared, cut = getattr(self, "__dataclass_fields__", {}), {}
        for name in {*declared, *vars(self)}:
            value, marks = getattr(self, name, None), getattr(declared.get(name), "metadata", {})
            fits = isinstance(value, Tensor | ndarray) and value.shape[:1] == (total,)
            if value is not None and marks.get("per_example", fits):
                if len(value) != total:
                    raise ValueError(f"{name} has {len(value)} rows for {total} examples")
                cut[name] = value[rows]
        return self._with(**cut) if cut else self

    def _with(self, **values: Any) -> Self:
        """`dataclasses.replace` would call a subclass's own ``__init__``, without its arguments."""
        other = copy(self)
        for name, value in values.items():
            object.__setattr__(other, name, value)
        return other

    def _defines(self, hook: str) -> bool:
        return getattr(getattr(self, hook), "__func__", None) is not getattr(Intervention, hook)


@dataclass
class Hook:
    """``hook(name, x)`` lets the interventions change a value, records it, and returns it."""

    edits: Sequence[Intervention] = ()
    trace: Trace = field(default_factory=Trace)
    latest: dict[Activation, Tensor] = field(default_factory=dict)
    written: dict[Component, Residual] = field(default_factory=dict)
    layer: int = 0

    def __call__(self, name: Activation, x: Tensor) -> Tensor:
        x = self.latest[name] = self._edited(f"on_{name}", self.layer, x)
        for component in (EMBED, attn(self.layer), mlp(self.layer)):
            if component.output == (name, self.layer):
                self.written[component] = x
        return self.trace.keep(name, self.layer, x)

    def read(self, reader: Component, resid: Residual) -> Residual:
        return self._edited("on_read", reader, resid, self.written)

    def mask(self, allowed: Mask) -> Mask:
        allowed = self._edited("on_mask", self.layer, allowed)
        if not allowed.any(-1).all():
            raise ValueError(f"The interventions mask every key of a query in layer {self.layer}")
        return allowed

    def _edited(self, hook: str, where: int | Component, x: Tensor, *more: Any) -> Tensor:
        for edit in (each for each in self.edits if each._defines(hook)):
            changed = getattr(edit, hook)(where, x.clone(), *more)
            if not isinstance(changed, Tensor):
                raise ValueError(f"{type(edit).__name__}.{hook} must return a tensor")
            x = changed.to(x) if hook == "on_mask" else changed.to(x).expand_as(x)
        return x


def bind_all(context: Context) -> list[Intervention]:
    """Check the interventions alone and against each other."""
    given = context.interventions
    bound = [each.bind(context) if isinstance(each, Intervention) else None for each in given]
    for each, edit in zip(given, bound, strict=True):
        if not isinstance(edit, Intervention) or not any(map(edit._defines, HOOKS)):
            raise ValueError(f"{each} must be an Intervention, and bind to one that has a hook")
    overridden = [each.overrides(context) for each in given]
    for index, needed in enumerate(each.needs(context) for each in given):
        for other, parts in enumerate(overridden):
            if other != index and not needed.isdisjoint(parts):
                raise ValueError(f"{given[index]} cannot take effect beside {given[other]}")
    return sorted(filter(None, bound), key=lambda edit: not edit.acts_first)


def require_reach(edits: Iterable[Intervention], first_answer: int, config: ModelConfig) -> None:
    for edit in edits:
        if isinstance(edit, Intervention) and not edit.reaches(first_answer, config.n_layers - 1):
            raise ValueError(f"{edit} changes only prompt rows of the last layer, so no answer")
