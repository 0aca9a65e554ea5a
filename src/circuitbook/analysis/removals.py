"""Which attention layers and heads a model can do without."""

from collections.abc import Sequence
from itertools import combinations, product

import pandas as pd

from circuitbook.analysis.batches import predict_each
from circuitbook.interventions import RemoveAttention, RemoveHead
from circuitbook.model import Transformer
from circuitbook.tasks import Examples

TOLERANCE = 0.01
"""A part is removable if the model loses no more sample accuracy than this."""
MAX_SUBSET_LAYERS = 8


def accuracy_keeping(
    model: Transformer, examples: Examples, subsets: Sequence[Sequence[int]]
) -> list[dict[str, float]]:
    """Token and sample accuracy with only each subset of the attention layers."""
    layers = range(model.config.n_layers)
    if absent := set().union(*subsets).difference(layers):
        raise ValueError(f"There is no layer {min(absent)} to keep, only 0 to {layers[-1]}")
    removed = [tuple(layer for layer in layers if layer not in kept) for kept in subsets]
    order = sorted(set(removed), reverse=True)  # neighbours then share their lower layers
    _, *answers = predict_each(model, examples, [[*map(RemoveAttention, own)] for own in order])
    return [examples.accuracy(answers[order.index(own)]) for own in removed]


def _harmless(scores: pd.Series, own: float) -> pd.Series:
    return (own - scores).round(9) <= TOLERANCE


def by_layers_kept(model: Transformer, examples: Examples) -> pd.DataFrame:
    """Accuracy with each subset of the attention layers `kept`, and the others removed.

    `needed` marks the smallest subset that is `enough`, and the most accurate if there are several.
    """
    layers = range(model.config.n_layers)
    if len(layers) > MAX_SUBSET_LAYERS:
        raise ValueError(f"Trying every subset is limited to {MAX_SUBSET_LAYERS} layers")
    subsets = [kept for size in range(len(layers) + 1) for kept in combinations(layers, size)]
    frame = pd.DataFrame({"kept": subsets, "n_kept": map(len, subsets)})
    frame = frame.join(pd.DataFrame(accuracy_keeping(model, examples, subsets)))
    frame["enough"] = _harmless(frame["sample_accuracy"], frame["sample_accuracy"].iloc[-1])
    best = frame[frame["enough"]].sort_values(
        ["n_kept", "sample_accuracy"], ascending=[True, False]
    )
    return frame.assign(needed=frame.index == best.index[0])


def cheapest_head(model: Transformer, examples: Examples) -> pd.DataFrame:
    """For each layer, sample accuracy without the head that it misses least."""
    heads = list(product(range(model.config.n_layers), range(model.config.n_heads)))
    variants = [[RemoveHead(layer, head)] for layer, head in heads]
    own, *without = map(examples.accuracy, predict_each(model, examples, variants))
    frame = pd.DataFrame(without).join(pd.DataFrame(heads, columns=["layer", "head"]))
    best = frame.loc[frame.groupby("layer")["sample_accuracy"].idxmax()]
    return best.assign(removable=_harmless(best["sample_accuracy"], own["sample_accuracy"]))
