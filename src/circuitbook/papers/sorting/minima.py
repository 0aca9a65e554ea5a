"""What defeats a minimum-finder."""

from collections.abc import Iterable

import pandas as pd
import torch

from circuitbook.analysis.accuracy import accuracy
from circuitbook.analysis.batch import likeliest
from circuitbook.analysis.batches import traces
from circuitbook.models.file import TrainedModel
from circuitbook.papers.sorting import minimum_cases
from circuitbook.papers.sorting.cases import require_papers_answers
from circuitbook.parsing import listed
from circuitbook.tasks import Minimum

RIVALS = {
    "crowded": minimum_cases.crowded,
    "duplicates": minimum_cases.duplicated,
    "close duplicates": minimum_cases.closely_duplicated,
}


def _task(model: TrainedModel) -> Minimum:
    if not isinstance(model.task, Minimum):
        raise ValueError(f"This needs minimum-finders, not models of the {model.task.key} task")
    require_papers_answers(model.task, Minimum)
    return model.task


def rival_counts(task: Minimum) -> list[int]:
    """1, 2, 4, … and as many rivals as a list has room for."""
    most = task.length - 1
    counts = sorted({*(2**power for power in range(most.bit_length())), most})
    minimum_cases.crowded(task, 1, most)  # refuses a vocabulary that is too small
    return counts


def by_rivals(model: TrainedModel, counts: Iterable[int], n: int = 1000) -> pd.DataFrame:
    """Accuracy with each number of rivals: values that crowd the minimum, or duplicates."""
    return pd.concat(
        accuracy(model, build(_task(model), n, count)).assign(rivals=count, case=case)
        for count in listed(counts)
        for case, build in RIVALS.items()
    )


def margins(model: TrainedModel, counts: Iterable[int], n: int = 1000) -> pd.DataFrame:
    """A row for each layer and each list of close duplicates, and whether the answer is `correct`.

    `margin` is the separator's score for the minimum, less that for the second-smallest value.
    Past layer 0 the copies' scores differ, and we take the one score that would give them the same
    total weight. Heads are averaged.
    """
    task, parts = _task(model), []
    for count in listed(counts):
        examples = minimum_cases.closely_duplicated(task, n, count)
        for batch, trace in traces(model, examples, record=["scores"]):
            order = batch.inputs[:, : task.length].argsort(1)[:, : count + 1]
            correct = (likeliest(trace.logits) == batch.targets)[:, 0].numpy()
            for layer in range(model.config.n_layers):
                scores = trace["scores", layer][:, :, -1].mean(1).cpu().gather(1, order)
                copy = scores[:, 1:].logsumexp(1) - torch.tensor(count).to(scores).log()
                columns = {"margin": (scores[:, 0] - copy).numpy(), "correct": correct}
                parts.append(pd.DataFrame(columns | {"layer": layer, "rivals": count}))
    return pd.concat(parts, ignore_index=True)
