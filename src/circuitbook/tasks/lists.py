"""What the tasks of the sorting paper share: a list of values, then a separator."""

from math import perm
from typing import Any

import numpy as np
from pydantic import Field

from circuitbook.parsing import Int
from circuitbook.tasks.base import Array, Task

MAX_VOCAB = 65_536
MAX_LENGTH = 4_096


class ListTask(Task):
    """`length` values (the paper's K) from 0 to `vocab` - 1 (its N). The separator is `vocab`."""

    vocab: Int = Field(default=256, ge=2, le=MAX_VOCAB)
    length: Int = Field(default=16, ge=1, le=MAX_LENGTH)

    @property
    def n_tokens(self) -> int:
        return self.vocab + 1

    @property
    def fewest_inputs(self) -> int:
        """No input of one of our tasks is likelier than one in this many."""
        return perm(self.vocab - 2, self.length - 1)

    def token_names(self, tokens: Any) -> list[str]:
        return ["SEP" if token == self.vocab else str(int(token)) for token in tokens]

    def with_separator(self, values: Array) -> Array:
        return np.hstack([values, np.full((len(values), 1), self.vocab)])


def distinct(n: int, length: int, vocab: int | Array, rng: np.random.Generator) -> Array:
    """`n` uniform draws of `length` distinct values below `vocab`, each in a random order."""
    values = np.empty((length, n), dtype=np.int32)
    for index in range(length):  # Floyd's algorithm, whose cost does not grow with the vocabulary
        top = vocab - length + index
        draw = rng.integers(0, top + 1, n, dtype=np.int32)
        values[index] = np.where((values[:index] == draw).any(0), top, draw)
    return rng.permuted(np.ascontiguousarray(values.T, dtype=np.int64), axis=1)
