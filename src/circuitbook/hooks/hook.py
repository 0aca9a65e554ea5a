"""The one argument through which a block is edited, recorded and given a cache."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from circuitbook.hooks.activations import (
    EMBED,
    Activation,
    Component,
    Heads,
    Mask,
    Residual,
    Trace,
    attn,
    mlp,
)
from circuitbook.hooks.footprint import Footprint
from circuitbook.hooks.intervention import Bound, OnDemand


class Window:
    """The rows that a block computes: here, all of them. `analysis.cache` has a narrower one."""

    def with_past(self, k: Heads, v: Heads) -> tuple[Heads, Heads]:
        """The keys and values of the rows that the block was given, after those of earlier rows."""
        return k, v

    def asked(self, x: Tensor) -> Tensor:
        """The rows whose output the block is asked for."""
        return x

    def first_position(self, x: Tensor) -> int:
        """The position of an activation's first row."""
        return 0

    def widened(self, name: str, x: Tensor) -> Tensor:
        """A copy for an intervention: whole sequences, in the model's own precision."""
        return x.clone()

    def narrowed(self, whole: Tensor, like: Tensor) -> Tensor:
        """The reverse of `widened`."""
        return whole


@dataclass
class Hook:
    """``hook(name, x)`` lets the interventions change a value, records it, and returns it."""

    edits: Sequence[Bound] = ()
    trace: Trace = field(default_factory=Trace)
    latest: OnDemand[Activation] = field(default_factory=OnDemand)
    written: OnDemand[Component] = field(default_factory=OnDemand)
    layer: int = 0
    window: Window = field(default_factory=Window)

    def __call__(self, name: Activation, x: Tensor) -> Tensor:
        if self.edits:
            x = self._edited(name, self.layer, x)
            self._offer(name, x)
        return self.trace.keep(name, self.layer, x)

    def read(self, reader: Component, resid: Residual) -> Residual:
        return self._edited("read", reader, resid, self.written)

    def mask(self, allowed: Mask) -> Mask:
        edited = self._edited("mask", self.layer, allowed)
        if edited is not allowed and not edited.any(-1).all():
            raise ValueError(f"The interventions mask every key of a query in layer {self.layer}")
        return edited

    def _offer(self, name: Activation, x: Tensor) -> None:
        """Let later hooks look this activation up."""
        whole = partial(self.window.widened, name, x)
        self.latest.makers[name] = whole
        if name == "resid_pre" and self.layer == 0:
            self.written.makers[EMBED] = whole
        elif name == "attn_out":
            self.written.makers[attn(self.layer)] = whole
        elif name == "mlp_out":
            self.written.makers[mlp(self.layer)] = whole

    def _edited(self, name: str, where: int | Component, x: Tensor, *more: Any) -> Tensor:
        method = f"on_{name}"
        for edit in self.edits:
            if method not in edit.hooks or not edit.footprint.covers(self.layer):
                continue
            whole = self.window.widened(name, x)
            changed = getattr(edit.actor, method)(where, whole, *more)
            if not isinstance(changed, Tensor):
                raise ValueError(f"{type(edit.actor).__name__}.{method} must return a tensor")
            # A mask may gain an axis of heads.
            heads = changed.shape[:-2] if name == "mask" and x.ndim == 2 else ()
            changed = self.window.narrowed(changed.to(whole).expand(*heads, *whole.shape), x)
            if not edit.declared and not self.trace.has_undeclared_change:
                self.trace.has_undeclared_change = not changed.equal(x)
            x = self._within(edit.footprint, changed, x)
        return x

    def _within(self, footprint: Footprint, changed: Tensor, unchanged: Tensor) -> Tensor:
        """Change only the rows that a footprint names, so that it is true whatever the hook did."""
        if footprint.first_position == 0 and footprint.last_position is None:
            return changed
        start = self.window.first_position(unchanged)
        positions = torch.arange(start, start + unchanged.shape[-2], device=unchanged.device)
        inside = positions >= footprint.first_position
        if footprint.last_position is not None:
            inside &= positions <= footprint.last_position
        return changed.where(inside[:, None], unchanged)
