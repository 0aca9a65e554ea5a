"""Which attention layers and heads a model can do without."""

from itertools import combinations

import pandas as pd

from circuitbook.analysis.accuracy import accuracy
from circuitbook.interventions import RemoveAttention, RemoveHead
from circuitbook.model import Transformer
from circuitbook.tasks import Examples

TOLERANCE = 0.01
"""A part is removable if the model loses no more sample accuracy than this."""
MAX_SUBSET_LAYERS = 8


def _harmless(scores: pd.Series, own: float) -> pd.Series:
    return (own - scores).round(9) <= TOLERANCE


def by_layers_kept(model: Transformer, examples: Examples) -> pd.DataFrame:
    """Accuracy with each subset of the attention layers `kept`, and the others removed.

    `needed` marks the smallest subset that is `enough`, and the most accurate if there are several.
    """
    layers, rows = range(model.config.n_layers), []
    if len(layers) > MAX_SUBSET_LAYERS:
        raise ValueError(f"Trying every subset is limited to {MAX_SUBSET_LAYERS} layers")
    for size in range(len(layers) + 1):
        for kept in combinations(layers, size):
            removed = [RemoveAttention(layer) for layer in layers if layer not in kept]
            scores = accuracy(model, examples, removed).iloc[0]
            rows.append({"kept": kept, "n_kept": size, **scores})
    frame = pd.DataFrame(rows)
    frame["enough"] = _harmless(frame["sample_accuracy"], frame["sample_accuracy"].iloc[-1])
    best = frame[frame["enough"]].sort_values(
        ["n_kept", "sample_accuracy"], ascending=[True, False]
    )
    return frame.assign(needed=frame.index == best.index[0])


def cheapest_head(model: Transformer, examples: Examples) -> pd.DataFrame:
    """For each layer, sample accuracy without the head that it misses least."""
    config, own = model.config, accuracy(model, examples)["sample_accuracy"].item()
    rows = [
        accuracy(model, examples, [RemoveHead(layer, head)]).assign(layer=layer, head=head)
        for layer in range(config.n_layers)
        for head in range(config.n_heads)
    ]
    frame = pd.concat(rows, ignore_index=True)
    best = frame.loc[frame.groupby("layer")["sample_accuracy"].idxmax()]
    return best.assign(removable=_harmless(best["sample_accuracy"], own))
