"""Lists built to contain something that random lists rarely do."""

import numpy as np
import torch

from circuitbook.tasks.base import IGNORE, TEST, Array, Examples, stream
from circuitbook.tasks.lists import distinct
from circuitbook.tasks.minimum import Minimum
from circuitbook.tasks.sorting import Sorting


def require_papers_answers(task: Sorting | Minimum, kind: type[Sorting | Minimum]) -> None:
    """Gaps, successors and rivals mean nothing for a subclass that answers in another way."""
    if type(task) is kind:
        return
    papers = kind(vocab=task.vocab, length=task.length).draw(64)
    encoded, drawn = task.encode(papers.inputs[:, : task.length].numpy()), task.draw(64)
    rising = drawn.inputs[:, : task.length].sort().values[:, : papers.n_answers]
    encodes_alike = encoded.inputs.equal(papers.inputs) and encoded.targets.equal(papers.targets)
    if not encodes_alike or not drawn.targets.equal(rising):
        raise ValueError(
            f"This measurement needs the answers of {kind.__name__}, which start from the "
            f"smallest value. {type(task).__name__} has other answers."
        )


def _around(
    task: Sorting, start: Array, chosen: list[int], cleared: int, rng: np.random.Generator
) -> Examples:
    """Lists that hold ``start + chosen``, and nothing else in ``start + range(cleared)``.

    Only the steps from one value of that range to the next are scored.
    """
    require_papers_answers(task, Sorting)
    reserved = sorted({*range(cleared), *chosen})
    others = distinct(len(start), task.length - len(chosen), task.vocab - len(reserved), rng)
    for step in reserved:
        others += others >= start + step
    examples = task.encode(rng.permuted(np.hstack([start + np.array(chosen), others]), axis=1))
    above = examples.targets - torch.from_numpy(start)
    examples.targets[(above <= 0) | (above >= cleared)] = IGNORE
    return examples


def largest_gap(task: Sorting) -> int:
    return task.vocab - task.length + 1 if task.length > 1 else 0


def check_gap(task: Sorting, gap: int, offset: int | None = None) -> None:
    where = f"cannot exist at N = {task.vocab} and K = {task.length}"
    if not 1 <= gap <= largest_gap(task):
        raise ValueError(f"A gap of {gap} {where}: gaps run from 1 to {largest_gap(task)}")
    if offset is not None and not (gap < offset < task.vocab and task.length > 2):
        raise ValueError(
            f"An offset of {offset} beside a gap of {gap} {where}: it needs a third value, "
            f"from {gap + 1} to {task.vocab - 1} above the current one"
        )


def with_gap(
    task: Sorting, n: int, gap: int, offset: int | None = None, values: range | None = None
) -> Examples:
    """Lists in which some value's successor lies exactly `gap` above it. Only that step is scored.

    With `offset`, the list also holds the value that far above. `values` limits the current value.
    The rest of the list is as random as those conditions allow.
    """
    check_gap(task, gap, offset)
    chosen, rng = [0, gap, offset] if offset else [0, gap], stream(TEST, gap, offset or 0)
    possible = range(task.vocab - chosen[-1])
    allowed = [value for value in possible if values is None or value in values]
    if not allowed:
        raise ValueError(f"No value in {values} has room for a gap of {gap} at N = {task.vocab}")
    return _around(task, rng.choice(allowed, (n, 1)), chosen, gap + 1, rng)


def with_run(task: Sorting, n: int, run: int) -> Examples:
    """Lists that hold `run` consecutive values. Only the steps inside the run are scored."""
    if not 2 <= run <= task.length:
        raise ValueError(f"A run of {run} cannot exist at K = {task.length}: runs are 2 to K long")
    rng = stream(TEST, 0, 0, run)
    return _around(
        task, rng.integers(task.vocab - run + 1, size=(n, 1)), list(range(run)), run, rng
    )


def consecutive(task: Sorting, n: int) -> Examples:
    """Shuffled runs that fill the whole list, with every step scored."""
    return task.encode(with_run(task, n, task.length).inputs[:, : task.length].numpy())


def moved_successor(task: Sorting, n: int) -> tuple[Examples, Examples]:
    """Pairs of lists that differ in one value, and the step that writes it, which alone is scored.

    The value moves between its two neighbours, so the step has the same history in both lists.
    """
    require_papers_answers(task, Sorting)
    if task.length < 3 or task.vocab <= task.length:
        raise ValueError("Moving a successor needs K of at least 3, and N above K")
    rng, rows = stream(TEST, 0, 0, 0, 1), np.arange(n)
    # Draw one value more than a list holds. Each list then lacks one of two neighbours.
    values = np.sort(distinct(n, task.length + 1, task.vocab, rng), axis=1)
    step, order = rng.integers(1, task.length, n), rng.random((n, task.length)).argsort(1)
    side, pair = rng.integers(2, size=n), []
    for lacks in (step + side, step + 1 - side):
        kept = values[np.arange(task.length + 1) != lacks[:, None]].reshape(n, -1)
        examples = task.encode(np.take_along_axis(kept, order, 1))
        targets = torch.full_like(examples.targets, IGNORE)
        targets[rows, step] = examples.targets[rows, step]
        pair.append(Examples(examples.inputs, targets))
    return pair[0], pair[1]
