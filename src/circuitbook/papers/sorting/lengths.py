"""Accuracy on lists of other lengths than the training length."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from circuitbook.analysis.accuracy import accuracy
from circuitbook.models.file import TrainedModel
from circuitbook.parsing import listed
from circuitbook.tasks import Coins, Examples, Sorting
from circuitbook.tasks.lists import ListTask

LONG_SEQUENCES = 128
"""How many sequences score a length above the training length."""


def examples_at(model: TrainedModel, length: int, n: int = 1000) -> Examples:
    """Fresh examples of the model's task, with lists of another length."""
    long = length > model.card.recipe.settings["length"]
    return model.task.replace(length=length).fresh(min(n, LONG_SEQUENCES) if long else n)


def length_grid(task: Sorting, lengths: Iterable[int] | None = None) -> list[int]:
    """The given lengths, or a spread from 2 up. K, N/2 and N are always included."""
    if lengths is None:
        powers = (2**power for power in range(1, task.length.bit_length()))
        lengths = [
            *powers,
            *np.geomspace(task.length, task.vocab // 2 or 1, 3).round(),
            3 * task.vocab // 4,
        ]
    grid = sorted({*map(int, lengths), task.length, task.vocab // 2, task.vocab})
    return [task.replace(length=k).length for k in grid]  # which checks each against the task


def longer_lists(task: ListTask, lengths: Iterable[int] | None = None) -> list[int]:
    """K and the given lengths, or else a spread of longer ones.

    The spread ends at N/2 for sorting, at three quarters of the coins, and at 32 K for the minimum.
    """
    if lengths is None:
        limits = {Sorting: task.vocab // 2, Coins: 3 * task.vocab // 4}
        longest = max(task.length, limits.get(type(task), 32 * task.length))
        lengths = np.geomspace(task.length, longest, 6).round()
    return [task.replace(length=k).length for k in sorted({*map(int, lengths), task.length})]


def by_length(model: TrainedModel, lengths: Iterable[int], n: int = 1000) -> pd.DataFrame:
    """Accuracy at each list length."""
    rows = [
        accuracy(model, examples_at(model, k, n)).assign(eval_length=k) for k in listed(lengths)
    ]
    return pd.concat(rows, ignore_index=True)
