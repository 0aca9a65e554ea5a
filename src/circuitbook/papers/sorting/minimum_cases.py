"""Lists in which the minimum has rivals. The minimum itself is that of a random list."""

import numpy as np

from circuitbook.papers.sorting.cases import require_papers_answers
from circuitbook.tasks.base import TEST, Array, Examples, stream
from circuitbook.tasks.minimum import Minimum


def _with_rivals(task: Minimum, distances: Array, rng: np.random.Generator) -> Examples:
    """Lists with values at `distances` (example, rival) above the minimum, and the rest beyond."""
    require_papers_answers(task, Minimum)
    n, count = distances.shape
    if not 1 <= count < task.length:
        raise ValueError(f"A list of K = {task.length} has room for 1 to K - 1 rivals, not {count}")
    reach = distances.max(1, keepdims=True)
    if reach.max() + 2 > task.vocab:
        raise ValueError(
            f"N = {task.vocab} has no room for a rival {reach.max()} above the minimum"
        )
    typical = rng.integers(task.vocab, size=(n, task.length)).min(1, keepdims=True)
    lowest = np.minimum(typical, task.vocab - 2 - reach)
    rest = rng.integers(lowest + reach + 1, task.vocab, (n, task.length - 1 - count))
    return task.encode(rng.permuted(np.hstack([lowest, lowest + distances, rest]), axis=1))


def crowded(task: Minimum, n: int, count: int) -> Examples:
    """Lists that hold the `count` values just above the minimum, once each."""
    return _with_rivals(task, np.tile(np.arange(1, count + 1), (n, 1)), stream(TEST, 1, count))


def duplicated(task: Minimum, n: int, count: int) -> Examples:
    """Lists with `count` copies of their second-smallest value, as far off as in a random list."""
    rng = stream(TEST, 3, count)
    lowest = np.sort(rng.integers(task.vocab, size=(n, max(2, task.length))), axis=1)[:, :2]
    distance = np.diff(lowest).clip(1, max(1, task.vocab - 2))
    return _with_rivals(task, distance.repeat(count, 1), rng)


def closely_duplicated(task: Minimum, n: int, count: int) -> Examples:
    """`duplicated`, at a distance that is log-uniform from 1 to N/K, so that it is often small."""
    rng = stream(TEST, 2, count)
    distance = (max(1, task.vocab / task.length) ** rng.random((n, 1))).round().astype(np.int64)
    return _with_rivals(task, distance.repeat(count, 1), rng)
