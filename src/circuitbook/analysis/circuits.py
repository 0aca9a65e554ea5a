"""A greedy right-to-left search for a sparse circuit of attention edges."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import count
from math import nan

import pandas as pd
import torch

from circuitbook.analysis.batches import batches, with_progress
from circuitbook.analysis.patching import answered_correctly
from circuitbook.interventions import BlockEdge
from circuitbook.model import Transformer
from circuitbook.tasks import Examples

Drops = Callable[[int, int, int], float]
"""The fall in exact accuracy when (source, destination) is blocked at layers 0 to the third."""
Relation = tuple[str, str]
PATIENCE = 2
FAITHFUL = 0.85
"""A circuit that keeps less than this share of the accuracy gets a warning."""


def edge_drops(model: Transformer, examples: Examples) -> Drops:
    """Measure drops on demand, each once.

    An answer is exactly right under greedy decoding if and only if it is under teacher forcing,
    so one pass does the work of one for each token. The cache spares each pass whatever it shares
    with the one before, which is most when each layer has an edit of its own.
    """
    parts = [batch for _, batch, _ in batches(model, examples)]
    progress = with_progress(count(), "passes")

    @torch.no_grad()
    def n_right(*cuts: BlockEdge) -> int:
        progress.update()
        right = (batch.examples.exact(batch.predict(cuts, to_score=True)) for batch in parts)
        return sum(int(each.sum()) for each in right)

    clean = n_right()

    @cache
    def drop(source: int, destination: int, through: int) -> float:
        cuts = [BlockEdge(source, [destination], [layer]) for layer in range(through + 1)]
        return clean / len(examples) - n_right(*cuts) / len(examples)

    return drop


def kept_through(drops: Iterable[float], threshold: float, fraction: float) -> int | None:
    """The last layer that the greedy rule keeps, given the cumulative drop at each layer.

    The first drop of at least `threshold` is kept. A later layer is kept if it adds more than
    `fraction` of that first drop to the last one kept. Two misses in a row end the walk.
    """
    kept, first, level = None, 0.0, 0.0
    for layer, drop in enumerate(drops):
        if kept is None:
            if drop >= threshold:
                kept, first, level = layer, drop, drop
        elif drop - level > fraction * first:
            kept, level = layer, drop
        elif layer - kept >= PATIENCE:
            break
    return kept


def search(
    drops: Drops,
    streams: Sequence[str],
    n_outputs: int,
    n_layers: int,
    threshold: float = 0.02,
    fraction: float = 0.2,
    bottleneck: int = 0,
) -> pd.DataFrame:
    """A row for each candidate edge tried, with the `depth` searched and the layer `kept_through`.

    The last `n_outputs` streams are searched at full depth. A prompt stream with a kept edge is
    then searched up to that edge's layer, once for each stream that it mattered `via`. An edge
    across the model's `bottleneck` is no candidate.
    """
    first_output = len(streams) - n_outputs
    wanted: list[dict[str, int]] = [{} for _ in range(first_output)]
    wanted += [{"answer": n_layers - 1} for _ in range(n_outputs)]
    rows = []
    for destination, name in reversed(list(enumerate(streams))):
        for via, depth in wanted[destination].items():
            for source in range(bottleneck if destination > bottleneck else 0, destination):
                curve = (drops(source, destination, layer) for layer in range(depth + 1))
                kept = kept_through(curve, threshold, fraction)
                rows.append((streams[source], name, via, depth, nan if kept is None else kept))
                if kept is not None and source < first_output:
                    wanted[source][name] = max(kept, wanted[source].get(name, 0))
    return pd.DataFrame(rows, columns=["source", "destination", "via", "depth", "kept_through"])


def find(
    model: Transformer,
    examples: Examples,
    streams: Sequence[str],
    threshold: float = 0.02,
    fraction: float = 0.2,
) -> pd.DataFrame:
    """`search` one model with one rule. `streams` names each position of the examples.

    Every row has the circuit's `kept_only_accuracy` on those examples. A warning says if it is low.
    """
    if not len(streams) == len(set(streams)) == examples.inputs.shape[1]:
        raise ValueError(f"streams must be {examples.inputs.shape[1]} different names")
    drops, config = edge_drops(model, examples), model.config
    rule = threshold, fraction, config.bottleneck
    circuit = search(drops, streams, examples.n_answers, config.n_layers, *rule)
    clean, kept = (
        answered_correctly(model, examples, edits).mean()
        for edits in ([], keep_only(circuit, streams))
    )
    if kept < FAITHFUL * clean or not clean:
        warnings.warn(
            f"This circuit alone answers {kept:.0%} of the examples, and the whole model "
            f"{clean:.0%}, so it does not explain the model. Try a lower threshold.",
            stacklevel=2,
        )
    return circuit.assign(kept_only_accuracy=kept)


def relations(circuit: pd.DataFrame) -> dict[Relation, int]:
    """The distinct kept edges of a search, each with its last kept layer."""
    kept = circuit.groupby(["source", "destination"])["kept_through"].max().dropna()
    return {relation: int(layer) for relation, layer in kept.items()}


def sparsity(circuit: pd.DataFrame) -> dict[str, float]:
    """The shares of candidates kept, with a repeated search counted each time."""
    return {
        "relations_kept": circuit["kept_through"].notna().mean(),
        "layer_edges_kept": (circuit["kept_through"] + 1).sum() / (circuit["depth"] + 1).sum(),
    }


def keep_only(circuit: pd.DataFrame, streams: Sequence[str]) -> list[BlockEdge]:
    """Block every candidate that the search did not keep, as deep as it was searched."""
    kept = relations(circuit)
    # What a prompt stream reads at the last layer can reach no answer.
    useful = circuit["depth"].max() - (circuit["via"] != "answer")
    depths = (
        circuit["depth"]
        .clip(upper=useful)
        .groupby([circuit["source"], circuit["destination"]])
        .max()
    )
    return [
        BlockEdge(streams.index(source), [streams.index(destination)], layers)
        for (source, destination), depth in depths.items()
        if (layers := range(kept.get((source, destination), -1) + 1, depth + 1))
    ]


def overlap(*circuits: Iterable[Relation]) -> float:
    """Intersection over union."""
    sets = [set(circuit) for circuit in circuits]
    union = set.union(*sets)
    return len(set.intersection(*sets)) / len(union) if union else nan
