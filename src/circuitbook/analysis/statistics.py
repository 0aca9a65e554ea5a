"""Estimates over seeds, with 95% intervals. What cannot be estimated is NaN, never zero."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import hypot, isnan, nan
from typing import Any

import numpy as np
import pandas as pd
import scipy  # which loads `stats`, half a second, only when it is used
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 100_000
SEED = 20260517
"""The digits paper's bootstrap settings, used throughout."""
MOST_DRAWN, MOST_HELD = 10_000_000, 1_000_000
"""The numbers of indices that are drawn at once, and of values that a statistic is given."""

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A value and its interval."""

    value: float
    low: float = nan
    high: float = nan

    def clearly_above(self, bound: float) -> bool | None:
        """None if there is no interval to tell by."""
        return None if isnan(self.low) else self.low > bound

    def minus(self, constant: float) -> "Estimate":
        return Estimate(self.value - constant, self.low - constant, self.high - constant)

    def __format__(self, spec: str) -> str:
        if isnan(self.value):
            return "not measurable"
        value, low, high = (format(x, spec or "z.3f") for x in (self.value, self.low, self.high))
        return value if isnan(self.low) else f"{value} [{low}, {high}]"


def _present(values: ArrayLike) -> Values:
    array = np.asarray(values, dtype=float)
    return np.compress(~np.isnan(array), array)


def _in_parts(total: int, most: int) -> list[int]:
    """Sizes that sum to `total`, so that memory stays bounded however many values there are."""
    most = max(1, most)
    return [min(most, total - start) for start in range(0, total, most)]


def _bootstrap(statistic: Callable[..., Any], *samples: Values, together: bool = False) -> Estimate:
    # SciPy's bootstrap agrees exactly on separate samples. On pairs it draws other resamples,
    # which moves the third digit, and one undefined correlation makes its interval NaN.
    smallest = min(map(len, samples))
    if smallest < 2:
        return Estimate(float(statistic(*samples, axis=-1)) if smallest else nan)
    rng, draws = np.random.default_rng(SEED), []
    longest = max(map(len, samples))
    for count in _in_parts(RESAMPLES, min(RESAMPLES // 10, MOST_DRAWN // longest)):
        picks = [rng.integers(len(s), size=(count, len(s))) for s in samples]
        picks = [picks[0]] * len(samples) if together else picks
        step = max(1, MOST_HELD // longest)
        for start in range(0, count, step):
            resampled = (s[p[start : start + step]] for s, p in zip(samples, picks, strict=True))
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


def paired(statistic: Callable[..., Any], *columns: Values) -> Estimate:
    """``statistic(*columns, axis)``, where the columns describe the same seeds."""
    return _bootstrap(statistic, *columns, together=True)


def correlation(x: ArrayLike, y: ArrayLike, ranks: bool = False) -> Estimate:
    """Pearson's correlation, or Spearman's with `ranks`. It needs at least three pairs."""

    def statistic(a: Values, b: Values, axis: int) -> Any:
        a, b = (scipy.stats.rankdata(v, axis=axis) if ranks else v for v in (a, b))
        varies = (np.ptp(a, axis) > 0) & (np.ptp(b, axis) > 0)
        a, b = (v - v.mean(axis, keepdims=True) for v in (a, b))
        spread = np.sqrt((a * a).sum(axis) * (b * b).sum(axis))
        return (a * b).sum(axis) / np.where(varies, spread, nan)

    pairs = np.array([x, y], dtype=float)
    pairs = pairs[:, ~np.isnan(pairs).any(0)]
    return paired(statistic, *pairs) if pairs.shape[1] > 2 else Estimate(nan)


def share(outcomes: ArrayLike) -> Estimate:
    """The share of true outcomes, with Wilson's interval."""
    present = _present(outcomes)
    if not len(present):
        return Estimate(nan)
    interval = scipy.stats.binomtest(int(present.sum()), len(present)).proportion_ci(
        method="wilson"
    )
    return Estimate(float(present.mean()), float(interval.low), float(interval.high))


def share_difference(first: Estimate, second: Estimate) -> Estimate:
    """The difference between two results of `share`, with Newcombe's interval."""
    value = first.value - second.value
    below = hypot(first.value - first.low, second.high - second.value)
    above = hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, value - below, value + above)


def turning_depth(groups: Iterable[ArrayLike], permutations: int = 10_000) -> tuple[float, float]:
    """The depth of the largest interior peak or dip in the groups' means, and its p-value.

    A peak's depth is its height above the higher of the lowest points on its two sides. The
    p-value comes from shuffling the outcomes among the groups.
    """
    samples = [sample for sample in map(_present, groups) if len(sample)]
    if len(samples) < 3:
        return nan, nan
    sizes = np.array([len(sample) for sample in samples])

    def depth(outcomes: Values) -> Values:
        means = np.add.reduceat(outcomes, np.cumsum(sizes) - sizes, axis=-1) / sizes
        both = np.stack([means, -means])
        left = np.minimum.accumulate(both, -1)
        right = np.minimum.accumulate(both[..., ::-1], -1)[..., ::-1]
        return np.asarray((both - np.maximum(left, right)).max(axis=(0, -1)))

    pooled = np.concatenate(samples)
    observed, rng, as_deep = float(depth(pooled)), np.random.default_rng(SEED), 0
    for count in _in_parts(permutations, MOST_HELD // len(pooled)):
        shuffled = rng.permuted(np.tile(pooled, (count, 1)), axis=1)
        as_deep += int((depth(shuffled) >= observed - 1e-12).sum())
    return observed, (1 + as_deep) / (1 + permutations)


def slopes(frame: pd.DataFrame, x: str, y: str) -> pd.Series:
    """Each model's least-squares slope of `y` on `x`. Rounding noise counts as flat."""
    parts = frame.dropna(subset=[y]).groupby("model")
    found = {model: own[y].cov(own[x]) / own[x].var() for model, own in parts if len(own) > 1}
    return pd.Series(found, dtype=float).round(12)
