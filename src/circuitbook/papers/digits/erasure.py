"""Erasing a quantity from one position's residual stream, after every layer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from torch import Tensor

from circuitbook.analysis.probes import RANK_TOLERANCE
from circuitbook.analysis.statistics import SEED
from circuitbook.hooks import Pass, Tokens, Trace
from circuitbook.interventions import SetStream
from circuitbook.interventions.streams import Projection
from circuitbook.model import Transformer

BATCH = 128
States = Float[Tensor, "example d_model"]
Method = Callable[[States], Projection]
"""From centred states, the projection onto what is to be erased."""


def _reduced_svd(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V, without the directions that the probes would take for rounding noise."""
    u, s, vh = torch.linalg.svd(matrix, full_matrices=False)
    kept = s > s[0] * RANK_TOLERANCE**0.5
    return u[:, kept], s[kept], vh[kept].T


def _whitened(states: States, target: ArrayLike) -> tuple[Tensor, Tensor, Tensor]:
    """The map that whitens the states, the centred target, and the two's whitened covariance.

    The first layer's variances span twelve powers of ten. Inverting their covariance would leave
    noise above the rank cut-off, which differs between processors, so we factor the states.
    """
    columns = torch.tensor(np.asarray(target, float)).view(len(states), -1).to(states)
    columns = columns - columns.mean(0)
    u, s, v = _reduced_svd(states)
    return v / s, columns, u.T @ columns


def _onto(directions: Tensor) -> Projection:
    projection: Tensor = directions @ torch.linalg.pinv(directions)
    return projection


def probe_direction(target: ArrayLike) -> Method:
    """The direction that a probe reads. Another probe can often read the target from the rest."""

    def method(states: States) -> Projection:
        whiten, _, covariance = _whitened(states, target)
        return _onto(whiten @ covariance)

    return method


def random_direction(seed: int = SEED) -> Method:
    rng = np.random.default_rng(seed)
    return lambda states: _onto(torch.tensor(rng.normal(size=(states.shape[1], 1))).to(states))


def every_linear_trace(target: ArrayLike) -> Method:
    """The smallest change that leaves the states uncorrelated with each column of the target.

    This is least-squares concept erasure (LEACE). It also damages whatever the target correlates
    with.
    """

    def method(states: States) -> Projection:
        whiten, columns, covariance = _whitened(states, target)
        u, s, v = _reduced_svd(covariance)  # one-hot columns have one direction fewer
        return whiten @ u @ (states.T @ columns @ v / s).T

    return method


@dataclass(frozen=True)
class Eraser:
    """For each layer, the mean state at `position` and the projection onto what is erased."""

    position: int
    layers: tuple[tuple[Tensor, Projection], ...] = ()

    def edits(self, n_examples: int) -> list[SetStream]:
        return [
            SetStream(layer, self.position, mean.expand(n_examples, 1, -1), projection=projection)
            for layer, (mean, projection) in enumerate(self.layers)
        ]


class Streams:
    """One position's residual stream in some sequences, from which to fit or check an eraser."""

    def __init__(self, model: Transformer, tokens: Tokens, position: int) -> None:
        self.model, self.position = model, position
        self.batches, clean_states = [], []
        for batch in tokens[:, : position + 1].split(BATCH):
            trace = model.run(batch, record=["k", "v", "resid_post"], last=1)
            clean_states.append(self._take_states(trace))
            self.batches.append((batch, trace))
        self.clean = torch.cat(clean_states, 1)

    def _take_states(self, trace: Trace) -> Tensor:
        """In float64, whose rounding is below the probes' rank tolerance."""
        layers = range(self.model.config.n_layers)
        return torch.stack(
            [trace.activations.pop(("resid_post", i))[:, -1] for i in layers]
        ).double()

    def states(self, eraser: Eraser) -> Float[Tensor, "layer example d_model"]:
        """The stream after each layer, under an eraser."""
        if not eraser.layers:
            return self.clean
        parts = []
        for batch, clean in self.batches:
            edits = eraser.edits(len(batch))
            trace = self.model.run(batch, edits, record=["resid_post"], last=1, reuse=clean)
            parts.append(self._take_states(trace))
        return torch.cat(parts, 1)

    def _through(self, layer: int, states: States) -> States:
        """One block's output at this position, when its input there is `states`."""
        block, parts = self.model.blocks[layer], states.to(self.model.unembedding).split(BATCH)
        after = (
            block(own[:, None], layer, Pass(self.position + 1, clean=clean))[:, 0]
            for own, (_, clean) in zip(parts, self.batches, strict=True)
        )
        return torch.cat(list(after)).double()

    def fit(self, method: Method) -> Eraser:
        """Erase after each layer that a later one can read.

        Each is fitted with the earlier erasures in place, because a layer can restore the quantity.
        """
        layers, states = [], self.clean[0]
        for layer in range(self.model.config.n_layers - 1):
            states = self._through(layer, states) if layer else states
            mean = states.mean(0)
            projection = method(states - mean)
            layers.append((mean, projection))
            states = states + (mean - states) @ projection
        return Eraser(self.position, tuple(layers))
