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

    def widened(self, name: str, x: Tensor) -> Tensor:
        """An activation as an intervention sees it: whole sequences, in the model's precision."""
        return x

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
        acting = [e for e in self.edits if method in e.hooks and e.footprint.covers(self.layer)]
        if not acting:
            return x
        whole = self.window.widened(name, x)
        for edit in acting:
            changed = getattr(edit.actor, method)(where, whole.clone(), *more)
            if not isinstance(changed, Tensor):
                raise ValueError(f"{type(edit.actor).__name__}.{method} must return a tensor")
            changed = changed.to(whole)
            if name != "mask":  # which may gain an axis of heads
                changed = changed.expand_as(whole)
            if not edit.declared and not self.trace.has_undeclared_change:
                self.trace.has_undeclared_change = not changed.equal(whole)
            whole = _within(edit.footprint, changed, whole)
        return self.window.narrowed(whole, x)


def _within(footprint: Footprint, changed: Tensor, unchanged: Tensor) -> Tensor:
    """Change only the rows that the footprint names, so that it is true whatever the hook did."""
    first, last = footprint.first_position, footprint.last_position
    if first == 0 and last is None:
        return changed
    end = unchanged.shape[-2] if last is None else last + 1
    changed, unchanged = torch.broadcast_tensors(changed, unchanged)
    rows = unchanged[..., :first, :], changed[..., first:end, :], unchanged[..., end:, :]
    return torch.cat(rows, -2)
