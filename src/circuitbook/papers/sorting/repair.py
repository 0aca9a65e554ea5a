"""Whether attention 2 repairs a wrong hint from attention 1, on real lists."""

from collections.abc import Iterable

import pandas as pd
import torch

from circuitbook.analysis.batch import likeliest
from circuitbook.analysis.batches import batches
from circuitbook.interventions import ForceAttention
from circuitbook.models.file import TrainedModel
from circuitbook.papers.sorting.gaps import sorting_task
from circuitbook.parsing import listed
from circuitbook.tasks import Examples


@torch.no_grad()
def wrong_hints(model: TrainedModel, too_far: Iterable[int], n: int = 1000) -> pd.DataFrame:
    """A row for each of `too_far`: the middle step, with attention 1 forced onto a wrong value.

    That hint lies so many of the list's values after the successor. The columns are the shares of
    lists in which the model `writes_successor`, `writes_hint`, and in which attention 2's top input
    is the successor (`finds_successor`).
    """
    length, distances = sorting_task(model.task).length, listed(too_far)
    middle = length // 2
    if not all(0 <= middle + distance < length for distance in distances):
        raise ValueError(
            f"In lists of {length}, a hint can be {-middle} to {length - 1 - middle} values too far"
        )
    whole, step = model.held_out(n), length + middle
    examples = Examples(whole.inputs[:, : step + 1], whole.targets[:, : middle + 1])
    places = examples.inputs[:, :length].argsort(1)
    forces = [ForceAttention(0, [step], places[:, [middle + distance]]) for distance in distances]

    rows = []
    for _, batch, edits in batches(model, examples, forces, range(step, step + 1), exact=True):
        values = batch.examples.inputs[:, :length]
        answers = values.sort().values
        batch.run()  # whose keys and values each forced pass reuses
        for distance, force in zip(distances, edits, strict=True):
            trace = batch.run([force], ["pattern"])
            written = likeliest(trace.logits[:, 0])
            top = likeliest(trace["pattern", 1].mean(1)[:, 0, :length])
            events = {
                "writes_successor": written == answers[:, middle],
                "writes_hint": written == answers[:, middle + distance],
                "finds_successor": values.gather(1, top[:, None])[:, 0] == answers[:, middle],
            }
            rows.append(pd.DataFrame(events).assign(too_far=distance))
    return pd.concat(rows).groupby("too_far", as_index=False).mean()
