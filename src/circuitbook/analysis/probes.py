"""Linear probes: how much of a quantity a least-squares readout recovers from each stream."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict
from torch import Tensor

from circuitbook.analysis.batches import activations, decode, stream_keys
from circuitbook.analysis.statistics import SEED
from circuitbook.model import Transformer
from circuitbook.tasks import Examples

FOLDS = 5
INPUT_LAYER = -1
"""The residual stream before the first block. Layer 0 is the stream after it."""
RANK_TOLERANCE = 1e-10
"""Directions with less than this share of the top variance are left out, as too faint to trust."""


class _Regressions:
    """Cross-validated least squares at many sites, from running sums, in constant memory."""

    def __init__(self, targets: pd.DataFrame, fold_seed: int) -> None:
        values = torch.from_numpy(np.array(targets, float))
        if len(values) < 2 * FOLDS or not values.isfinite().all():
            raise ValueError(f"A probe needs finite targets for at least {2 * FOLDS} examples")
        self.targets, self.seen = values - values.mean(0), 0
        self.folds = torch.empty(len(values), dtype=torch.long)
        splitter = KFold(FOLDS, shuffle=True, random_state=fold_seed)
        for fold, (_, held_out) in enumerate(splitter.split(values)):
            self.folds[held_out] = fold

    def add(self, features: Float[Tensor, "site example feature"]) -> None:
        features = features.double()
        sites, count, width = features.shape
        if not self.seen:
            self.origin = features[:, :1].clone()  # sums about a real point lose fewer digits
            size = 1 + width + self.targets.shape[1]
            self.sums = features.new_zeros(FOLDS, sites, size, size)
        rows = slice(self.seen, self.seen + count)
        targets = self.targets[rows].to(features).expand(sites, -1, -1)
        columns = torch.cat(
            [features.new_ones(sites, count, 1), features - self.origin, targets], 2
        )
        for fold, sums in enumerate(self.sums):
            own = columns[:, self.folds[rows] == fold]
            sums.baddbmm_(own.mT, own)
        self.seen += count

    def r2(self) -> Float[Tensor, "site target"]:
        """The mean over folds of the held-out R²."""
        sums, scores = self.sums.cpu(), []
        width, noise = self.origin.shape[2], 1e-20 * self.origin.square().mean(2).cpu()
        x, y = slice(0, width), slice(width, None)
        for held_out in sums:
            mean, covariance = _moments(sums.sum(0) - held_out)
            variance = covariance[:, x, x].diagonal(dim1=1, dim2=2)
            scale = torch.where(variance > noise, variance.rsqrt(), 0)[..., None]
            standardised = covariance[:, x, x] * scale * scale.mT
            inverse = torch.linalg.pinv(standardised, rtol=RANK_TOLERANCE, hermitian=True)
            weights = scale * (inverse @ (scale * covariance[:, x, y]))

            to_error = torch.cat(
                [-weights, torch.eye(weights.shape[2]).expand(len(mean), -1, -1)], 1
            )
            own_mean, own = _moments(held_out)
            bias = ((own_mean - mean)[..., None] * to_error).sum(1)
            error = (own @ to_error * to_error).sum(1) + bias.square()
            scores.append(1 - error / own[:, y, y].diagonal(dim1=1, dim2=2))
        return torch.stack(scores).mean(0)


def _moments(sums: Tensor) -> tuple[Tensor, Tensor]:
    """Means and covariances, from sums of products whose first column is the constant 1."""
    averages = sums / sums[:, :1, :1]
    mean = averages[:, 0, 1:]
    return mean, averages[:, 1:, 1:] - mean[:, :, None] * mean[:, None]


def probe_features(
    features: np.ndarray, targets: pd.DataFrame, fold_seed: int = SEED
) -> pd.DataFrame:
    """The R² of each column of `targets` from given features, such as the raw inputs."""
    regressions = _Regressions(targets, fold_seed)
    regressions.add(torch.from_numpy(np.array(features))[None])
    return pd.DataFrame({"target": targets.columns, "r2": regressions.r2()[0].numpy()})


def probe_predictions(features: np.ndarray, target: ArrayLike, fold_seed: int = SEED) -> np.ndarray:
    """What `probe_features` predicts for each example, from the fit that leaves out its fold."""
    folds = KFold(FOLDS, shuffle=True, random_state=fold_seed)
    probe = Ridge(alpha=RANK_TOLERANCE)
    return np.asarray(cross_val_predict(probe, features, target, cv=folds))


def probe_streams(
    model: Transformer,
    examples: Examples,
    streams: Sequence[str],
    targets: pd.DataFrame,
    fold_seed: int = SEED,
) -> pd.DataFrame:
    """The R² of each column of `targets` from the residual stream, at every position and layer.

    `streams` names the positions. The answer positions hold the model's own greedy tokens.
    """
    if len(streams) != examples.inputs.shape[1] or len(targets) != len(examples):
        raise ValueError("A probe needs a name for each position, and targets for each example")
    if examples.n_answers > 1:  # the last answer token is no stream's input
        examples = examples.with_answers(decode(model, examples))
    regressions, layers = _Regressions(targets, fold_seed), range(model.config.n_layers)
    for states in activations(model, examples, stream_keys(model)):
        regressions.add(torch.stack(states).transpose(1, 2).flatten(0, 1))
    index = pd.MultiIndex.from_product(
        [[INPUT_LAYER, *layers], streams, targets.columns], names=["layer", "stream", "target"]
    )
    return pd.DataFrame({"r2": regressions.r2().flatten().numpy()}, index).reset_index()
