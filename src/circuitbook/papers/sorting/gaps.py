"""How a sorter's two layers share the work, by the gap from the current value to its successor."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from circuitbook.analysis.accuracy import accuracy
from circuitbook.analysis.batches import predict
from circuitbook.interventions import ForceAttention, Freeze, Intervention, RemoveAttention, attn
from circuitbook.models.file import TrainedModel
from circuitbook.papers.sorting import cases
from circuitbook.papers.sorting.attention import MIN_EVENTS, attention_summary
from circuitbook.parsing import listed
from circuitbook.tasks import Examples, Sorting, Task

PAPER_GAPS, PAPER_MEAN_GAP = (1, 5, 10, 20, 40, 60), 513 / 33
N_OFFSETS = 4


def sorting_task(task: Task) -> Sorting:
    if not isinstance(task, Sorting):
        raise ValueError(f"This needs sorters, not models of the {task.key} task")
    cases.require_papers_answers(task, Sorting)
    return task


def scaled(task: Sorting, distances: Iterable[int]) -> list[int]:
    """Distances at the paper's N = 512 and K = 32, in proportion to this task's mean gap."""
    return sorted({max(1, round(d * task.mean_gap / PAPER_MEAN_GAP)) for d in distances})


def choose_gaps(
    task: Task, gaps: Sequence[int] | None = None, papers: Sequence[int] = PAPER_GAPS
) -> list[int]:
    """The given gaps, checked and with gap 1 added, or else the paper's, scaled."""
    task = sorting_task(task)
    if gaps is None:
        gaps = [min(gap, cases.largest_gap(task)) for gap in scaled(task, papers)]
    for gap in gaps:
        cases.check_gap(task, gap)
    return sorted({1, *gaps})


def choose_offsets(
    task: Task, gaps: Sequence[int], offsets: Sequence[int] | None = None
) -> dict[int, list[int]]:
    """For each gap, the given offsets above it, or else a few from gap + 1 to 3 × gap."""
    task, chosen = sorting_task(task), {}
    for offset in offsets or ():
        cases.check_gap(task, min(gaps), offset)
    for gap in gaps:
        top = min(max(3 * gap, *scaled(task, [20])), task.vocab - 1)
        spread = np.linspace(gap + 1, top, N_OFFSETS).round().astype(int).tolist()
        chosen[gap] = sorted({offset for offset in offsets or spread if offset > gap})
        cases.check_gap(task, gap, max(offsets or spread))
    return chosen


Edits = Callable[[int, Tensor], Iterable[Intervention]]


def _written(model: TrainedModel, examples: Examples, edits: Edits = lambda *_: ()) -> Tensor:
    """The prediction at each example's one scored step, under ``edits(its position, the rows)``.

    Examples with the same step run together.
    """
    steps, written = examples.targets.argmax(1), torch.empty(len(examples), dtype=torch.long)
    for step in steps.unique().tolist():
        rows, position = steps == step, examples.n_answers + step
        own = edits(position, rows)
        written[rows] = predict(model, examples[rows], own, range(position, position + 1))[:, 0]
    return written


def _right(model: TrainedModel, cells: Sequence[Examples], *edits: Intervention) -> list[float]:
    """Accuracy on each of some equal sets of lists with one scored step."""
    examples = Examples.join(cells)
    right = _written(model, examples, lambda *_: edits) == examples.targets.amax(1)
    return right.view(len(cells), -1).double().mean(1).tolist()


def by_gap(model: TrainedModel, gaps: Iterable[int], n: int = MIN_EVENTS) -> pd.DataFrame:
    """At each gap, attention 1's mass by region, and accuracy with and without attention 2."""
    cells = {gap: cases.with_gap(sorting_task(model.task), n, gap) for gap in listed(gaps)}
    first = pd.DataFrame(attention_summary(model, examples).iloc[0] for examples in cells.values())
    ablated = _right(model, list(cells.values()), RemoveAttention(1))
    columns = {
        "gap": list(cells),
        "accuracy": list(first["correct"]),
        "without_attention_2": ablated,
    }
    return pd.DataFrame(columns).join(
        first[["input_mass", "sep_mass", "prefix_mass"]].reset_index(drop=True)
    )


def by_value_and_gap(
    model: TrainedModel, gaps: Iterable[int], n: int = MIN_EVENTS, bins: int = 8
) -> pd.DataFrame:
    """Accuracy without attention 2 in equal bins of the current value. An empty bin is missing."""
    task, rows, cells = sorting_task(model.task), list[dict[str, float]](), {}
    edges = np.unique(np.linspace(0, task.vocab, bins + 1).round().astype(int))
    for gap in listed(gaps):
        cases.check_gap(task, gap)
        for low, high in pairwise(edges):
            if low + gap < task.vocab:
                cells[len(rows)] = cases.with_gap(task, n, gap, values=range(low, high))
            rows.append({"gap": gap, "value": (low + high - 1) / 2})
    ablated = pd.Series(_right(model, list(cells.values()), RemoveAttention(1)), list(cells))
    return pd.DataFrame(rows).assign(without_attention_2=ablated)


def papers_hijacks(queries: list[int], keys: Tensor) -> Mapping[str, list[Intervention]]:
    """The interventions that `hijack` runs by default."""
    return {
        "direct": [ForceAttention(0, queries, keys), Freeze(attn(1))],
        "second": [ForceAttention(1, queries, keys)],
    }


def hijack(
    model: TrainedModel,
    offsets: Mapping[int, Sequence[int]],
    n: int = MIN_EVENTS,
    hijacks: Callable[[list[int], Tensor], Mapping[str, list[Intervention]]] = papers_hijacks,
) -> pd.DataFrame:
    """How often each of ``hijacks(queries, keys)`` makes the model write the value `offset` above.

    By default, `direct` forces attention 1 while attention 2 keeps its clean output, and `second`
    forces attention 2. `both` is the share of inputs on which each of those two succeeds.
    """
    task = sorting_task(model.task)
    cells = np.array([(gap, offset) for gap in offsets for offset in offsets[gap]])
    built = [cases.with_gap(task, n, gap, offset) for gap, offset in cells.tolist()]
    examples = Examples.join(built)
    gap, offset = torch.from_numpy(cells).repeat_interleave(n, 0).T

    aim = examples.targets.amax(1) - gap + offset
    keys = (examples.inputs[:, : task.length] == aim[:, None]).int().argmax(1, keepdim=True)

    def succeeds(name: str) -> Tensor:
        return _written(model, examples, lambda at, rows: hijacks([at], keys[rows])[name]).eq(aim)

    events = {"gap": gap, "offset": offset} | {name: succeeds(name) for name in hijacks([0], keys)}
    if not {"direct", "second"} <= events.keys():
        raise ValueError('Keep hijacks named "direct" and "second", which the claims are about')
    events["both"] = events["direct"] & events["second"]
    return pd.DataFrame(events).groupby(["gap", "offset"], as_index=False).mean()


def accuracy_by_gap(model: TrainedModel, gaps: Iterable[int], n: int = MIN_EVENTS) -> pd.DataFrame:
    """Accuracy at the one step that must jump each gap."""
    cells = {gap: cases.with_gap(sorting_task(model.task), n, gap) for gap in listed(gaps)}
    right = _right(model, list(cells.values()))
    return pd.DataFrame({"token_accuracy": right, "sample_accuracy": right, "gap": list(cells)})


def accuracy_in_runs(model: TrainedModel, n: int = MIN_EVENTS) -> pd.DataFrame:
    """Accuracy inside runs of 2, 4, 8, … consecutive values, up to the whole list."""
    task = sorting_task(model.task)
    runs = sorted({*(2**power for power in range(1, task.length.bit_length())), task.length})
    return pd.concat(accuracy(model, cases.with_run(task, n, run)).assign(run=run) for run in runs)


def by_layer_and_gap(model: TrainedModel, gaps: Iterable[int], n: int = MIN_EVENTS) -> pd.DataFrame:
    """`attention_summary` at each gap."""
    task = sorting_task(model.task)
    return pd.concat(
        attention_summary(model, cases.with_gap(task, n, gap)).assign(gap=gap)
        for gap in listed(gaps)
    )
