"""Where a sorter's attention goes."""

from collections.abc import Iterable

import pandas as pd
import torch
from torch.nn import functional as F

from circuitbook.analysis.batch import likeliest
from circuitbook.analysis.batches import traces
from circuitbook.model import Transformer
from circuitbook.models.file import TrainedModel
from circuitbook.papers.sorting.lengths import examples_at
from circuitbook.parsing import listed
from circuitbook.tasks import IGNORE, Examples

CANDIDATE_WEIGHT = 0.04
MIN_EVENTS = 200
"""A rate that rests on fewer events is reported as missing."""


def attention_rows(model: Transformer, examples: Examples) -> pd.DataFrame:
    """A row for each layer and each scored query but SEP, with the heads averaged."""
    length, parts = examples.n_answers, []
    for batch, trace in traces(model, examples, record=["pattern"]):
        scored = batch.targets != IGNORE
        scored[:, 0] = False
        predicted, targets = likeliest(trace.logits)[scored], batch.targets[scored]
        example = scored.nonzero()[:, 0]
        for layer in range(model.config.n_layers):
            pattern = trace["pattern", layer].mean(1).cpu()[scored]
            on_input = pattern[:, :length]
            columns = {
                "layer": torch.full_like(predicted, layer),
                "correct": predicted == targets,
                "finds_successor": batch.inputs[example, likeliest(on_input)] == targets,
                "finds_prediction": batch.inputs[example, likeliest(pattern)] == predicted,
                "candidates": (on_input > CANDIDATE_WEIGHT).sum(-1),
                "perplexity": torch.special.entr(F.normalize(on_input, 1, -1, 1e-30)).sum(-1).exp(),
                "input_mass": on_input.sum(-1),
                "sep_mass": pattern[:, length].clone(),  # a view would keep the whole pattern
                "prefix_mass": pattern[:, length + 1 :].sum(-1),
            }
            parts.append(columns)
    return pd.DataFrame({name: torch.cat([p[name] for p in parts]).numpy() for name in parts[0]})


def attention_summary(model: Transformer, examples: Examples) -> pd.DataFrame:
    """The means of `attention_rows` for each layer.

    `candidates` leaves out the rows that have none, whose share is `no_candidates`.
    `perplexity` is that of the weights on the input, which needs no threshold.
    `correct_when_misled` is the accuracy where the most-attended input is not the successor.
    """
    rows = attention_rows(model, examples)
    rows["no_candidates"] = rows["candidates"] == 0
    rows["candidates"] = rows["candidates"].mask(rows["no_candidates"])
    rows["correct_when_misled"] = rows["correct"].astype(float).mask(rows["finds_successor"])
    summary = rows.groupby("layer").mean()
    summary["misled_events"] = rows.groupby("layer")["correct_when_misled"].count()
    summary.loc[summary["misled_events"] < MIN_EVENTS, "correct_when_misled"] = float("nan")
    return summary.reset_index()


def attention_by_length(model: TrainedModel, lengths: Iterable[int], n: int = 1000) -> pd.DataFrame:
    """`attention_summary` at each list length."""
    return pd.concat(
        attention_summary(model, examples_at(model, k, n)).assign(eval_length=k)
        for k in listed(lengths)
    )
