"""Accuracy, with and without parts of the model."""

from collections.abc import Iterable

import pandas as pd

from circuitbook.analysis.batches import predict
from circuitbook.hooks import Intervention
from circuitbook.model import Transformer
from circuitbook.tasks import Examples


def accuracy(
    model: Transformer, examples: Examples, interventions: Iterable[Intervention] = ()
) -> pd.DataFrame:
    """One row: teacher-forced token accuracy, and sample accuracy, the greedy exact match."""
    return pd.DataFrame([examples.accuracy(predict(model, examples, interventions, to_score=True))])
