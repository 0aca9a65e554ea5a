"""A digit model's held-out queries, their textbook quantities, and its answers to them."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from circuitbook.analysis.batches import decode
from circuitbook.hooks import Intervention
from circuitbook.model import Transformer
from circuitbook.models.file import TrainedModel
from circuitbook.tasks.digit_prompts import TOKENS, Queries, answers, encode, parse_prompt
from circuitbook.tasks.digits import Part, queries_in

TYPESET = {
    "B^D": "$B^D$",
    "N/B^D": "$N / B^D$",
    "⌊N/B^D⌋": r"$\lfloor N / B^D \rfloor$",
    "answer": "the answer",
}
"""The names of `quantities`, for a figure."""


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
