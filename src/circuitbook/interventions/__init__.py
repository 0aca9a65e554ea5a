"""What can be done to a forward pass.

Each intervention is a small frozen value. They compose in any order, and one that cannot take
effect is an error. Layers, heads and positions count from 0.
"""

from circuitbook.hooks import EMBED, READOUT, Footprint, Intervention, attn, mlp
from circuitbook.interventions.attention import (
    BlockEdge,
    ForceAttention,
    PatchKeyValue,
    RemoveAttention,
    RemoveHead,
    SetHead,
)
from circuitbook.interventions.paths import Drop, Freeze, Replace
from circuitbook.interventions.residual import PatchStream, SetStream

__all__ = [
    "EMBED", "READOUT", "BlockEdge", "Drop", "Footprint", "ForceAttention", "Freeze",
    "Intervention", "PatchKeyValue", "PatchStream", "RemoveAttention", "RemoveHead", "Replace",
    "SetHead", "SetStream", "attn", "mlp",
]  # fmt: skip
