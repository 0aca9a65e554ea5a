"""What the general analyses need to know about the digit task."""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
import pandas as pd

from circuitbook.analysis import patching
from circuitbook.analysis.batches import decode
from circuitbook.hooks import Intervention
from circuitbook.interventions import PatchKeyValue
from circuitbook.model import Transformer
from circuitbook.tasks.digit_prompts import (
    D_ONES,
    OUTPUTS,
    STREAMS,
    TOKENS,
    Queries,
    answers,
    encode,
    parse_prompt,
)
from circuitbook.tasks.digits import Part, queries_in
from circuitbook.training.model_file import TrainedModel

__all__ = [
    "D_ONES", "OUTPUTS", "PAPER_RELATIONS", "STREAMS", "accuracy", "ask", "encode",
    "factors", "held_out", "parse_prompt", "patch_full_route", "patch_layer", "quantities",
    "responses", "route_ablation", "separate_fields",
]  # fmt: skip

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


def held_out(model: TrainedModel, *parts: Part) -> Queries:
    """The queries of ``"val"``, ``"test"`` or both, by the split stored with the model."""
    return np.vstack([queries_in(model.card.split, part) for part in parts])


def factors(queries: Queries) -> pd.DataFrame:
    return pd.DataFrame(queries, columns=["N", "B", "D"])


def quantities(queries: Queries) -> pd.DataFrame:
    """The steps of the textbook formula."""
    number, base, place = queries.T
    power = base**place
    steps = {"B^D": power, "N/B^D": number / power, "⌊N/B^D⌋": number // power}
    return pd.DataFrame(steps | {"answer": answers(queries)})


def responses(
    model: Transformer, queries: Queries, interventions: Iterable[Intervention] = ()
) -> pd.DataFrame:
    """Each query with its right answer and the model's greedy one."""
    examples = encode(queries)
    written = decode(model, examples, interventions)
    right = (written == examples.targets).numpy()
    return factors(queries).assign(
        expected=[f"{answer:02}" for answer in answers(queries)],
        written=["".join(TOKENS[token] for token in row) for row in written.tolist()],
        first_digit=right[:, 0],
        second_digit=right[:, 1],
        exact=right.all(1),
    )


def ask(model: Transformer, prompt: str, interventions: Iterable[Intervention] = ()) -> str:
    """The model's two-digit answer to a prompt such as ``N 255 B 16 D 0``."""
    return str(responses(model, parse_prompt(prompt), interventions)["written"].item())


def accuracy(
    model: Transformer, queries: Queries, interventions: Iterable[Intervention] = ()
) -> pd.DataFrame:
    """One row: the greedy accuracy of each digit, and of both."""
    scored = responses(model, queries, interventions)[["first_digit", "second_digit", "exact"]]
    return scored.mean().to_frame().T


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
