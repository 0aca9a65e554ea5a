"""Base-digit extraction: given N, B and D, write the coefficient of B^D in N's base-B expansion."""

import random
from itertools import permutations
from typing import Annotated, Any, Literal

import numpy as np

from circuitbook.parsing import AnyCase, unknown
from circuitbook.tasks.base import TEST, Examples, Feed, Split, Task, stream
from circuitbook.tasks.digit_feeds import BRANCHES, PREFIX, Epochs, Packs
from circuitbook.tasks.digit_prompts import (
    CANONICAL,
    MAX_BASE,
    MAX_NUMBER,
    MIN_BASE,
    TOKENS,
    Queries,
    domain,
    encode,
)

HELD_OUT_NUMBERS, HELD_OUT_BASES = 100, 5
Part = Literal["train", "val", "test"]


def queries_in(split: Split, part: Part) -> Queries:
    """One part of a split. A query is held out only if both its number and its base are."""
    number, base, _ = domain().T
    held = {
        name: np.isin(number, split[f"{name}_numbers"]) & np.isin(base, split[f"{name}_bases"])
        for name in ("val", "test")
    }
    held["train"] = ~(held["val"] | held["test"])
    if part not in held:
        raise unknown("part of a split", part, held)
    return domain()[held[part]]


class Digits(Task):
    """``N255B16D0O15E``, with N from 0 to 999 and B from 2 to 30."""

    key = "digits"
    orders: Annotated[Literal["all", "canonical"], AnyCase] = "all"
    """The field orders seen in training. Evaluation uses the canonical one."""
    batches: Annotated[Literal["epochs", "packs", "weighted_packs"], AnyCase] = "epochs"

    @property
    def n_tokens(self) -> int:
        return len(TOKENS)

    @property
    def n_positions(self) -> int:
        return 12

    @property
    def slots_per_sequence(self) -> int:
        return self.n_positions if self.batches == "epochs" else PREFIX + 3 * BRANCHES

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        """Draw from the whole domain, held out or not."""
        return encode(rng.choice(domain(), n))

    def split(self, seed: int) -> Split:
        """The split that the paper's authors get for this seed."""
        rng, split = random.Random(seed), {}
        for kind, values, size in (
            ("numbers", list(range(MAX_NUMBER + 1)), HELD_OUT_NUMBERS),
            ("bases", list(range(MIN_BASE, MAX_BASE + 1)), HELD_OUT_BASES),
        ):
            rng.shuffle(values)
            split[f"val_{kind}"] = sorted(values[:size])
            split[f"test_{kind}"] = sorted(values[size : 2 * size])
        return split

    def feed(self, split: Split, batch_size: int, data_seed: int) -> Feed:
        every = tuple(map("".join, permutations(CANONICAL)))
        orders = every if self.orders == "all" else (CANONICAL,)
        queries = queries_in(split, "train")
        if self.batches == "epochs":
            return Epochs(self, batch_size, data_seed, queries, orders)
        return Packs(self, batch_size, data_seed, queries, orders, self.batches != "packs")

    def validation(self, split: Split) -> Examples:
        return encode(queries_in(split, "val"))

    def test(self, split: Split, n: int) -> Examples:
        return encode(stream(TEST).permutation(queries_in(split, "test"))[:n])

    def token_names(self, tokens: Any) -> list[str]:
        return [TOKENS[token] for token in tokens]
