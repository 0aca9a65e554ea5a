"""What an intervention is, and how a forward pass calls it."""

from circuitbook.hooks.activations import (
    ACTIVATIONS,
    EMBED,
    READOUT,
    Activation,
    Component,
    Heads,
    Logits,
    Mask,
    Residual,
    Scores,
    Tokens,
    Trace,
    attn,
    mlp,
)
from circuitbook.hooks.footprint import Footprint, Part, Site
from circuitbook.hooks.hook import Hook, Window
from circuitbook.hooks.intervention import Bound, Context, Edits, Intervention, bind_all

__all__ = [
    "ACTIVATIONS", "EMBED", "READOUT", "Activation", "Bound", "Component", "Context", "Edits",
    "Footprint", "Heads", "Hook", "Intervention", "Logits", "Mask", "Part", "Residual", "Scores",
    "Site", "Tokens", "Trace", "Window", "attn", "bind_all", "mlp",
]  # fmt: skip
