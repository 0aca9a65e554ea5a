"""The measurements of *Represented Is Not Computed*."""

from circuitbook.papers.digits.queries import (
    TYPESET,
    accuracy,
    ask,
    factors,
    held_out,
    quantities,
    responses,
)
from circuitbook.papers.digits.routes import (
    PAPER_RELATIONS,
    RULES,
    patch_full_route,
    patch_layer,
    route_ablation,
    separate_fields,
)
from circuitbook.tasks.digit_prompts import D_ONES, OUTPUTS, STREAMS, encode, parse_prompt

__all__ = [
    "D_ONES", "OUTPUTS", "PAPER_RELATIONS", "RULES", "STREAMS", "TYPESET", "accuracy", "ask",
    "encode", "factors", "held_out", "parse_prompt", "patch_full_route", "patch_layer",
    "quantities", "responses", "route_ablation", "separate_fields",
]  # fmt: skip
