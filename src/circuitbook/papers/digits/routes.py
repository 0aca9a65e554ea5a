"""Cutting and patching the routes between a digit model's streams."""

from collections.abc import Sequence
from itertools import product

import pandas as pd

from circuitbook.analysis import patching
from circuitbook.interventions import PatchKeyValue
from circuitbook.models.file import TrainedModel
from circuitbook.papers.digits.queries import factors, held_out
from circuitbook.tasks.digit_prompts import D_ONES, OUTPUTS, STREAMS, Queries, encode

PAPER_RELATIONS = frozenset(
    [
        *product(["N_hundreds", "N_tens", "N_ones", "B_ones", "D_ones"], ["O[0]", "O[1]"]),
        ("O[0]", "O[1]"),
        ("N_tag", "N_hundreds"),
        ("N_tag", "N_tens"),
        ("B_tag", "B_tens"),
        ("B_tag", "B_ones"),
        ("B_tens", "B_ones"),
        ("D_tag", "D_ones"),
    ]
)
"""The edges that all three of the paper's circuits share."""
RULES = tuple(product((0.01, 0.02, 0.05), (0.1, 0.2, 0.3)))
"""The paper's sweep of the circuit search's `threshold` and `fraction`."""


def route_ablation(model: TrainedModel) -> pd.DataFrame:
    """Test accuracy as D_ones→O is blocked at more and more layers."""
    return patching.cumulative_ablation(model, encode(held_out(model, "test")), D_ONES, OUTPUTS)


def separate_fields(donors: Queries, layers: Sequence[int]) -> list[PatchKeyValue]:
    """Make each field of a prompt read the earlier fields of its donor, and not its own.

    Whatever is then combined before the outputs is wrong, while attention keeps its usual spread.
    `donors` has one query for each example.
    """
    prompt, tokens = range(OUTPUTS[0]), encode(donors).inputs
    return [
        PatchKeyValue(source, later, layers, tokens)
        for source in prompt
        if (later := [p for p in prompt[source:] if STREAMS[p][0] != STREAMS[source][0]])
    ]


def patch_layer(model: TrainedModel, layer: int = 1) -> pd.DataFrame:
    """Patch D_ones→O at one layer, for every ordered pair of test queries that differ in D."""
    queries = held_out(model, "test")
    examples = encode(queries)
    pairs = patching.all_pairs(examples, factors(queries), vary="D")
    return patching.patch_route(model, examples, pairs, D_ONES, OUTPUTS, [layer])


def patch_full_route(model: TrainedModel) -> pd.DataFrame:
    """Patch D_ones→O at every layer, with N, B and D donors for the same correct test queries."""
    queries = held_out(model, "test")
    examples, layers = encode(queries), range(model.config.n_layers)
    pairs = patching.matched_pairs(examples, factors(queries))
    pairs = pairs[patching.answered_correctly(model, examples)[pairs["source"]]]
    return patching.patch_route(model, examples, pairs, D_ONES, OUTPUTS, layers)
