"""Cutting and patching an attention route, and choosing donors that differ in one factor."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import torch

from circuitbook.analysis.batches import batches, predict, predict_each
from circuitbook.analysis.statistics import SEED
from circuitbook.hooks import Intervention
from circuitbook.interventions import BlockEdge, PatchKeyValue
from circuitbook.model import Transformer
from circuitbook.tasks import Examples
from circuitbook.tasks.base import Array


def cumulative_ablation(
    model: Transformer, examples: Examples, source: int, targets: Sequence[int]
) -> pd.DataFrame:
    """Exact accuracy with a route blocked at the first few layers, and at the last few."""
    layers = range(model.config.n_layers)
    spans = [*(layers[: last + 1] for last in layers), *(layers[first:] for first in layers[1:])]
    answers = predict_each(model, examples, [[BlockEdge(source, targets, s)] for s in spans])
    exact = {
        blocked: examples.accuracy(own)["sample_accuracy"]
        for blocked, own in zip([range(0), *spans], answers, strict=True)
    }
    return pd.DataFrame(
        {"sweep": sweep, "n_blocked": count, "accuracy": exact[blocked]}
        for count in range(len(layers) + 1)
        for sweep, blocked in (
            ("forward", layers[:count]),
            ("reverse", layers[len(layers) - count :]),
        )
    )


def _donors(examples: Examples, factors: pd.DataFrame, vary: str) -> Iterator[tuple[int, Array]]:
    """For each example, those that match it in every other factor and have another answer."""
    answers = np.unique(examples.targets.numpy(), axis=0, return_inverse=True)[1]
    others = [factors[name].to_numpy() for name in factors.columns.drop(vary)]
    for members in factors.groupby(others or np.zeros(len(factors))).indices.values():
        for source in members:
            yield source, members[answers[members] != answers[source]]


def all_pairs(examples: Examples, factors: pd.DataFrame, vary: str) -> pd.DataFrame:
    """Every `source` and `donor` that differ in their answer and in the factor `vary` alone."""
    pairs = [(s, donor) for s, donors in _donors(examples, factors, vary) for donor in donors]
    return pd.DataFrame(pairs, columns=["source", "donor"], dtype=int)


def matched_pairs(examples: Examples, factors: pd.DataFrame, seed: int = SEED) -> pd.DataFrame:
    """One random donor for each factor (`differs_in`), for the sources that have all of them."""
    rng = np.random.default_rng(seed)
    rows = [
        (vary, source, rng.choice(donors))
        for vary in factors.columns
        for source, donors in _donors(examples, factors, vary)
        if len(donors)
    ]
    pairs = pd.DataFrame(rows, columns=["differs_in", "source", "donor"])
    return pairs[pairs.groupby("source")["donor"].transform("size") == factors.shape[1]]


def answered_correctly(
    model: Transformer, examples: Examples, interventions: Iterable[Intervention] = ()
) -> np.ndarray:
    """Whether each greedy answer is right, which it is if and only if the teacher-forced one is."""
    return examples.exact(predict(model, examples, interventions, to_score=True)).numpy()


@torch.no_grad()
def patch_route(
    model: Transformer,
    examples: Examples,
    pairs: pd.DataFrame,
    source: int,
    targets: Sequence[int],
    layers: Iterable[int],
) -> pd.DataFrame:
    """`pairs`, with whether the patched greedy answer is the source's own or the donor's."""
    own, donors = (examples[pairs[role].to_numpy(int)] for role in ("source", "donor"))
    patch = PatchKeyValue(source, targets, layers, donors.inputs)
    matches = np.zeros((2, len(pairs)), bool)
    for part, batch, edits in batches(model, own, [patch]) if len(pairs) else ():
        predicted = batch.predict(edits)
        matches[:, part] = [
            batch.writes(each.targets[part], edits, predicted) for each in (own, donors)
        ]
    return pairs.assign(source_match=matches[0], donor_match=matches[1])
