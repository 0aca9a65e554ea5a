"""Erasing a quantity from one position's residual stream, after every layer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from torch import Tensor

from circuitbook.analysis.batches import batches
from circuitbook.analysis.probes import RANK_TOLERANCE
from circuitbook.analysis.statistics import SEED
from circuitbook.hooks import Tokens
from circuitbook.interventions import SetStream
from circuitbook.interventions.residual import Projection
from circuitbook.model import Transformer
from circuitbook.tasks import Examples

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
    columns = torch.from_numpy(np.array(target, float)).reshape(len(states), -1).to(states)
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
        examples, row = Examples(tokens, tokens[:, -1:]), range(position, position + 1)
        self.batches = [batch for _, batch, _ in batches(model, examples, (), row, exact=True)]
        self.clean = self._under(Eraser(position))

    @torch.no_grad()
    def _under(self, eraser: Eraser) -> Tensor:
        """In float64, whose rounding is below the probes' rank tolerance."""
        traces = [
            batch.run(eraser.edits(len(batch.examples)), ["resid_post"]) for batch in self.batches
        ]
        layers = range(self.model.config.n_layers)
        states = (torch.cat([trace["resid_post", i][:, 0] for trace in traces]) for i in layers)
        return torch.stack(list(states)).double()

    def states(self, eraser: Eraser) -> Float[Tensor, "layer example d_model"]:
        """The stream after each layer, under an eraser."""
        return self._under(eraser) if eraser.layers else self.clean

    def fit(self, method: Method) -> Eraser:
        """Erase after each layer that a later one can read.

        Each is fitted with the earlier erasures in place, because a layer can restore the quantity.
        """
        eraser = Eraser(self.position)
        for layer in range(self.model.config.n_layers - 1):
            states = self.states(eraser)[layer]
            mean = states.mean(0)
            eraser = Eraser(self.position, (*eraser.layers, (mean, method(states - mean))))
        return eraser
