"""Greedy change: keep subtracting the largest coin that fits, and write each remainder."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from circuitbook.parsing import Int
from circuitbook.tasks.base import IGNORE, Array, Examples
from circuitbook.tasks.lists import MAX_LENGTH, ListTask, distinct


class Coins(ListTask):
    """``c1 … cK SEP amount`` followed by the remainders, down to 0 or for `max_coins` steps.

    The coins are distinct and always include 1, so that every amount can be paid.
    """

    key = "coins"
    max_coins: Int = Field(default=8, ge=1, le=MAX_LENGTH)

    @model_validator(mode="after")
    def _enough_coins(self) -> Self:
        if self.length >= self.vocab:
            raise ValueError(f"vocab = {self.vocab} has too few coins for length = {self.length}")
        return self

    @property
    def n_positions(self) -> int:
        return self.length + 1 + self.max_coins

    def encode(self, coins: Array, amounts: Array) -> Examples:
        left, remainders = amounts[:, None], []
        for _ in range(self.max_coins):
            after = left - np.where(coins <= left, coins, 0).max(1, keepdims=True)
            if (stuck := left[(after == left) & (left > 0)]).size:
                raise ValueError(f"No coin fits the remainder {stuck[0]}: add the coin 1")
            remainders.append(np.where(left > 0, after, IGNORE))
            left = after
        prompts = np.hstack([self.with_separator(coins), amounts[:, None]])
        return Examples.from_parts(prompts, np.hstack(remainders))

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        others = 2 + distinct(n, self.length - 1, self.vocab - 2, rng)
        coins = rng.permuted(np.hstack([others, np.ones((n, 1), dtype=np.int64)]), axis=1)
        return self.encode(coins, rng.integers(1, self.vocab, n))
