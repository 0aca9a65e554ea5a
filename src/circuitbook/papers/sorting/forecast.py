"""Telling a sorter's type from its learning curve, and what acting on that would save."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.tree import DecisionTreeClassifier

from circuitbook.analysis.statistics import Estimate, Values, paired
from circuitbook.models.file import TrainedModel
from circuitbook.papers.sorting.screening import Rule


def learning_curve(model: TrainedModel) -> pd.DataFrame:
    """A row for each recorded step, with every signal."""
    return pd.DataFrame(model.card.curve)


def fit_rule(signals: pd.DataFrame, two_stage: ArrayLike) -> Rule | None:
    """The threshold on one column that is right most often, or None if nothing divides the types.

    A tie goes to an accuracy, which means the same in another recipe, and then to the widest
    margin in standard deviations.
    """
    labels, merits = np.asarray(two_stage, bool), {}
    for name in signals.columns if len(signals) else ():
        values = signals[name]
        tree = DecisionTreeClassifier(max_depth=1).fit(values.to_frame(), labels).tree_
        if tree.node_count > 1:
            below, above = tree.value[1:, 0, 1]
            rule = Rule(name, float(tree.threshold[0]), bool(below > above))
            margin = (values - rule.threshold).abs().min() / values.std()
            merits[rule] = (rule.passes(signals) == labels).sum(), "accuracy" in name, margin
    return max(merits, key=merits.__getitem__, default=None)


def saving(continued: ArrayLike, two_stage: ArrayLike, spent: float) -> Estimate:
    """The share of steps saved for each two-stage model, against training every seed to the end.

    Runs that are not `continued` stop after the share `spent` of their steps, and yield nothing.
    """
    kept, wanted = np.asarray(continued, float), np.asarray(two_stage, float)
    cost = spent + (1 - spent) * kept

    def saved(cost: Values, found: Values, wanted: Values, axis: int) -> Values:
        finds = found.sum(axis)
        return np.asarray(1 - cost.mean(axis) * wanted.sum(axis) / np.where(finds, finds, np.nan))

    return paired(saved, cost, kept * wanted, wanted)
