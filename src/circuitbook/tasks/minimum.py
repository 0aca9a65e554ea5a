"""Minimum-finding: read values, which may repeat, then write the smallest."""

import numpy as np

from circuitbook.tasks.base import Array, Examples
from circuitbook.tasks.lists import ListTask


class Minimum(ListTask):
    """``x1 … xK SEP`` followed by the minimum."""

    key = "minimum"

    @property
    def n_positions(self) -> int:
        return self.length + 1

    def encode(self, values: Array) -> Examples:
        return Examples.from_parts(self.with_separator(values), values.min(1, keepdims=True))

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        return self.encode(rng.integers(0, self.vocab, (n, self.length)))
