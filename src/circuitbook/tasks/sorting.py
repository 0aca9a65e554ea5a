"""Sorting: read distinct values, then write them from smallest to largest."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import model_validator

from circuitbook.tasks.base import Examples
from circuitbook.tasks.lists import ListTask, distinct


class Sorting(ListTask):
    """``x1 … xK SEP`` followed by the same values in order."""

    key = "sorting"

    @model_validator(mode="after")
    def _enough_values(self) -> Self:
        if self.length > self.vocab:
            raise ValueError(
                f"length (K = {self.length}) cannot exceed vocab (N = {self.vocab}), "
                "because the values are distinct"
            )
        return self

    @property
    def n_positions(self) -> int:
        return 2 * self.length

    @property
    def mean_gap(self) -> float:
        """The expected difference between neighbours in the sorted list."""
        return (self.vocab + 1) / (self.length + 1)

    def encode(self, lists: ArrayLike) -> Examples:
        """Examples from lists of any one length, with shape (example, value)."""
        values = np.atleast_2d(lists)
        ordered = np.sort(values, axis=1)
        if not values.size or values.dtype.kind not in "iu":
            raise ValueError("a list needs at least one value, and values are whole numbers")
        if ordered.min() < 0 or ordered.max() >= self.vocab:
            raise ValueError(f"values must lie between 0 and {self.vocab - 1}")
        if (ordered[:, 1:] == ordered[:, :-1]).any():
            raise ValueError("the values in a list must be distinct")
        return Examples.from_parts(self.with_separator(values), ordered)

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        return self.encode(distinct(n, self.length, self.vocab, rng))
