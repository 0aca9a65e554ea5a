"""Plots of a population against a setting that was swept."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from circuitbook.analysis.seeds import DIVERGED, NOT_LEARNED
from circuitbook.notebook import plots, style
from circuitbook.papers.sorting.solution_types import TYPES, TypedPopulation


def two_stage_share(
    ax: Axes, population: TypedPopulation, by: str, label: str, papers: Mapping[float, float] = {}
) -> None:
    """The share at each value of `by`, over bars for the seeds that failed."""
    shares = population.shares(by)
    places, failed = np.arange(len(shares)), shares[NOT_LEARNED] + shares[DIVERGED]
    if failed.any():
        total = failed + shares[list(TYPES)].sum(axis=1)
        ax.bar(places, failed / total, 0.5, color=style.GREY, alpha=0.4, label="share that failed")
    plots.intervals(ax, places, list(shares["two-stage share"]))
    if known := {x: y for x, y in papers.items() if shares.index[0] <= x <= shares.index[-1]}:
        at = np.interp(list(known), shares.index, places)
        ax.plot(at, list(known.values()), label="the paper", **style.PAPER)
    plots.fraction_axis(ax, label, "two-stage share")
    ax.set_xticks(places, [f"{value:g}" for value in shares.index])


def outcomes(
    population: TypedPopulation, by: str, label: str, papers: Mapping[float, float] = {}
) -> Figure:
    """The two-stage share at each value of `by`, beside the measurements that it counts."""
    figure, (left, right) = style.panels(1, 2, sharex=True)
    two_stage_share(left, population, by, label, papers)
    plots.strips(right, population.table, "ablated_accuracy", by={by: "{:g}"})
    plots.fraction_axis(right, label, "sorted without attention 2")
    for ax in (left, right) if population.table[by].nunique() > 5 else ():
        ax.tick_params(axis="x", labelsize=8.5)
    plots.legend(figure)
    return figure


def length_panels(
    parts: Mapping[str, pd.DataFrame], columns: int, trained: int, seeds: bool = True
) -> Figure:
    """Token accuracy against list length by type, with a panel for each title."""
    figure, axes = style.grid(len(parts), columns, height=1.9, sharey=True)
    for ax, (title, own) in zip(axes, parts.items(), strict=True):
        ax.set_title(title, fontsize=10)
        if own.empty:
            plots.absent(ax, "learned")
            continue
        plots.curves_by_type(ax, own, "eval_length", "token_accuracy", seeds)
        lengths = own["eval_length"]
        plots.log_axis(ax, {lengths.min(), trained, lengths.max() // 2, lengths.max()}, trained)
    figure.supxlabel("list length K", fontsize="medium")
    figure.supylabel("token accuracy", fontsize="medium")
    plots.legend(figure)
    return figure
