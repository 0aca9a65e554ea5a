"""Which attention layers and heads a model can do without."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import pandas as pd
from torch import Tensor

from circuitbook.analysis.batches import predict_each
from circuitbook.hooks import Pass, Residual
from circuitbook.interventions import RemoveAttention, RemoveHead
from circuitbook.model import Transformer
from circuitbook.tasks import Examples

TOLERANCE = 0.01
"""A part is removable if the model loses no more sample accuracy than this."""
MAX_SUBSET_LAYERS = 8

Layers = tuple[RemoveAttention, ...]
OneHead = tuple[RemoveHead, ...]


def _sharing_lower_layers(
    model: Transformer, batch: Examples, variants: Sequence[Layers]
) -> Iterator[tuple[Layers, Tensor]]:
    """Variants that agree up to a layer share its computation."""
    n_layers, length = model.config.n_layers, batch.inputs.shape[1]

    def onward(resid: Residual, layer: int, alike: list[Layers]) -> Iterator[tuple[Layers, Tensor]]:
        if layer == n_layers:
            yield alike[0], model.unembedded(resid)
            return
        later = {RemoveAttention(each) for each in range(layer + 1, n_layers)}
        for removed in (False, True):
            if own := [each for each in alike if (RemoveAttention(layer) in each) == removed]:
                last = batch.n_answers if all(later <= set(each) for each in own) else None
                after = model.blocks[layer](resid, layer, Pass(length, own[0]), last)
                yield from onward(after, layer + 1, own)

    return onward(model.embedded(batch.inputs), 0, list(variants))


def _subtracting_heads(
    model: Transformer, batch: Examples, variants: Sequence[OneHead]
) -> Iterator[tuple[OneHead, Tensor]]:
    """What a head wrote is taken off the clean stream, so its layer's attention runs only once."""
    clean = model.run(batch.inputs, record=["z", "resid_mid"], last=batch.n_answers)
    for variant in variants:
        trace = clean
        for edit in variant:
            layer, out = edit.layer, model.blocks[edit.layer].attn.out.weight
            written = (
                clean["z", layer][:, edit.head] @ out.chunk(model.config.n_heads, 1)[edit.head].T
            )
            start = layer, clean["resid_mid", layer] - written
            trace = model.run(
                batch.inputs, [RemoveAttention(layer)], last=batch.n_answers, resume=start
            )
        yield variant, trace.logits


def accuracy_keeping(
    model: Transformer, examples: Examples, subsets: Sequence[Sequence[int]]
) -> list[dict[str, float]]:
    """Token and sample accuracy with only each subset of the attention layers."""
    layers = range(model.config.n_layers)
    if absent := set().union(*subsets).difference(layers):
        raise ValueError(f"There is no layer {min(absent)} to keep, only 0 to {layers[-1]}")
    variants = [tuple(RemoveAttention(i) for i in layers if i not in kept) for kept in subsets]
    return [*map(examples.accuracy, predict_each(model, examples, variants, _sharing_lower_layers))]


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
    variants: list[OneHead] = [(), *((RemoveHead(layer, head),) for layer, head in heads)]
    own, *without = map(
        examples.accuracy, predict_each(model, examples, variants, _subtracting_heads)
    )
    frame = pd.DataFrame(without).join(pd.DataFrame(heads, columns=["layer", "head"]))
    best = frame.loc[frame.groupby("layer")["sample_accuracy"].idxmax()]
    return best.assign(removable=_harmless(best["sample_accuracy"], own["sample_accuracy"]))
