"""Estimates over seeds, with 95% intervals. What cannot be estimated is NaN, never zero."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isnan, nan
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats

RESAMPLES = 100_000
SEED = 20260517
"""The digits paper's bootstrap settings, used throughout."""

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A value and its interval. "Clearly above zero" is ``estimate.low > 0``."""

    value: float
    low: float = nan
    high: float = nan

    def __format__(self, spec: str) -> str:
        if isnan(self.value):
            return "not measurable"
        value, low, high = (format(x, spec or "z.3f") for x in (self.value, self.low, self.high))
        return value if isnan(self.low) else f"{value} [{low}, {high}]"


def _present(values: ArrayLike) -> Values:
    array = np.asarray(values, dtype=float)
    return np.compress(~np.isnan(array), array)


def _bootstrap(statistic: Callable[..., Any], *samples: Values) -> Estimate:
    smallest = min(map(len, samples))
    if smallest < 2:
        return Estimate(float(statistic(*samples, axis=-1)) if smallest else nan)
    rng, draws = np.random.default_rng(SEED), []
    for _ in range(10):  # in parts, to bound memory with many seeds
        resampled = (s[rng.integers(len(s), size=(RESAMPLES // 10, len(s)))] for s in samples)
        draws.append(statistic(*resampled, axis=-1))
    defined = _present(np.concatenate(draws))
    interval = np.percentile(defined, [2.5, 97.5]) if len(defined) else (nan, nan)
    return Estimate(float(statistic(*samples, axis=-1)), *map(float, interval))


def mean(values: ArrayLike) -> Estimate:
    """The mean, with a percentile bootstrap."""
    return _bootstrap(np.mean, _present(values))


def median(values: ArrayLike) -> Estimate:
    return _bootstrap(np.median, _present(values))


def extreme(values: ArrayLike, pick: Callable[[Values], Any]) -> Estimate:
    """The `min` or `max` over seeds, which has no interval."""
    present = _present(values)
    return Estimate(float(pick(present)) if len(present) else nan)


def difference(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The difference between the means of two separate sets of seeds."""
    return _bootstrap(
        lambda a, b, axis: a.mean(axis) - b.mean(axis), _present(first), _present(second)
    )


def ratio(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The ratio of the means of two separate sets of seeds."""
    return _bootstrap(
        lambda a, b, axis: a.mean(axis) / b.mean(axis), _present(first), _present(second)
    )


def share(outcomes: ArrayLike) -> Estimate:
    """The share of true outcomes, with Wilson's interval."""
    present = _present(outcomes)
    if not len(present):
        return Estimate(nan)
    interval = stats.binomtest(int(present.sum()), len(present)).proportion_ci(method="wilson")
    return Estimate(float(present.mean()), float(interval.low), float(interval.high))


def slopes(frame: pd.DataFrame, x: str, y: str) -> pd.Series:
    """Each model's least-squares slope of `y` on `x`. Rounding noise counts as flat."""
    parts = frame.dropna(subset=[y]).groupby("model")
    found = {model: own[y].cov(own[x]) / own[x].var() for model, own in parts if len(own) > 1}
    return pd.Series(found, dtype=float).round(12)
