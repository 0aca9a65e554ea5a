"""The kinds of plot that several chapters draw."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import FuncFormatter, NullLocator

from circuitbook.analysis.statistics import Estimate, mean
from circuitbook.notebook.style import (
    BLACK,
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    MARKERS,
    ORANGE,
    PAPER,
    PURPLE,
)


def _types(frame: pd.DataFrame) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Each type of model in a table, with its rows and its look. Any new type gets a look too."""
    kinds, spare = frame.get("type", pd.Series("ours", frame.index)), cycle([GREEN, PURPLE, ORANGE])
    for kind in dict.fromkeys([*MARKERS, *kinds]):
        if (rows := (kinds == kind).to_numpy()).any():
            colour = COLOURS.get(kind) or next(spare)
            yield kind, rows, {"color": colour, "marker": MARKERS.get(kind, "o")}


def curves(
    ax: Axes,
    frame: pd.DataFrame,
    x: str,
    y: str,
    label: str | None = None,
    seeds: bool = True,
    band: bool = False,
    **line: Any,
) -> None:
    """A thin line for each model and a thick one for their mean. Missing values leave gaps."""
    if frame.empty:
        return
    line.setdefault("color", COLOURS.get(label or "", BLUE))
    each = frame.groupby([x, "model"])[y].mean().unstack()
    if seeds:
        alpha = min(0.5, 1.1 / each.shape[1] ** 0.5)
        ax.plot(each.index, each, color=line["color"], linewidth=0.7, alpha=alpha)
    if band:
        low, high = np.array([(e.low, e.high) for e in map(mean, each.to_numpy())]).T
        ax.fill_between(each.index, low, high, color=line["color"], alpha=0.15, linewidth=0)
    ax.plot(each.index, each.mean(axis=1), label=label, zorder=3, **line)


def curves_by_type(
    ax: Axes, frame: pd.DataFrame, x: str, y: str, seeds: bool = True, markers: bool = True
) -> None:
    for kind, rows, look in _types(frame):
        marker = look["marker"] if markers else None
        curves(ax, frame[rows], x, y, kind, seeds, color=look["color"], marker=marker)


def points_by_type(ax: Axes, frame: pd.DataFrame, places: Any, y: str) -> None:
    """A point for each row, scattered about its place, with the first two types side by side."""
    across = np.asarray(places) + np.random.default_rng(0).uniform(-0.13, 0.13, len(frame))
    sides = dict(zip(MARKERS, (-0.17, 0.17), strict=False))
    for kind, rows, look in _types(frame):
        x = across[rows] + sides.get(kind, 0)
        ax.scatter(x, frame[y][rows], 24, label=kind, alpha=0.7, linewidths=0, **look)


def strips(
    ax: Axes, frame: pd.DataFrame, columns: Mapping[str, str] | str, by: Mapping[str, str] = {}
) -> None:
    """A strip of points, one a model, for each of some `columns`, under its label.

    Or for one column, a strip for each value of others: ``by={"vocab": "N={}"}``.
    """
    if isinstance(columns, str):
        groups = frame.groupby(list(by))
        points_by_type(ax, frame, groups.ngroup(), columns)
        labels = ["\n".join(by.values()).format(*key).replace("-", "−") for key, _ in groups]
    else:
        for position, column in enumerate(columns):
            points_by_type(ax, frame, position, column)
        labels = list(columns.values())
    ax.set_xticks(range(len(labels)), labels, rotation=90 * (len(by) > 1 and len(labels) > 4))
    ax.set_xlim(-0.5, max(1, len(labels)) - 0.5)


def papers_strip(ax: Axes, values: Sequence[float]) -> None:
    """One more strip, on the right of `strips`, for the values that a paper gives."""
    labels = [label.get_text() for label in ax.get_xticklabels()]
    ax.plot([len(labels)] * len(values), values, label="the paper", **PAPER)
    ax.set_xticks(range(len(labels) + 1), [*labels, "the\npaper"])
    ax.set_xlim(-0.5, len(labels) + 0.5)


def intervals(ax: Axes, x: Iterable[Any], estimates: Sequence[Estimate], **line: Any) -> None:
    value, low, high = np.array([list(vars(e).values()) for e in estimates]).reshape(-1, 3).T
    errors = np.maximum([value - low, high - value], 0)
    line = dict[str, Any](marker="o", capsize=3, color=BLUE) | line
    ax.errorbar(list(x), value, errors, **line)


def fraction_axis(ax: Axes, xlabel: str, ylabel: str, title: str = "") -> None:
    ax.set(xlabel=xlabel, ylabel=ylabel, title=title, ylim=(-0.04, 1.04))


def log_axis(ax: Axes, values: Iterable[float], trained: float | None = None) -> None:
    """A logarithmic x axis with ticks at `values`, and a dotted line at the training length."""
    ticks: list[float] = []
    values = sorted(values)
    for value in reversed(values):
        if not ticks or ticks[-1] / value >= (values[-1] / values[0]) ** (1 / 9):
            ticks.append(value)
    ax.set_xscale("log")
    ax.set_xticks(ticks)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_locator(NullLocator())
    if trained:
        ax.axvline(trained, color=GREY, linestyle=":", linewidth=1.2, label="training length")


def legend(figure: Figure, columns: int = 5) -> None:
    """One legend above all the panels, with each label once."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)


def absent(ax: Axes, kind: str) -> None:
    """Say so where a run has no model to draw."""
    ax.text(0.5, 0.5, f"no {kind} model\nin this run", ha="center", transform=ax.transAxes)
    ax.set_axis_off()


def thinned(table: pd.DataFrame) -> pd.DataFrame:
    """At most 128 evenly spaced rows and columns, which is all that a panel can show."""
    step = -(-max(table.shape) // 128)
    return table.iloc[::step, ::step].round(1)


def score_map(ax: Axes, scores: pd.DataFrame, z: int, like: pd.DataFrame) -> AxesImage:
    """Scores below each row's best, on the colour scale of the table `like`."""
    own, reference = (table.sub(table.max(axis=1), axis=0) for table in (scores, like))
    extent = (0, own.columns[-1], 0, own.index[-1])
    floor = float(np.median(reference))
    image = ax.imshow(own, origin="lower", aspect="auto", vmin=floor, vmax=0, extent=extent)
    for line in (ax.axhline, ax.axvline):
        line(z, color=PURPLE, linestyle=":", linewidth=1.2)
    ax.set_xlabel("key t")
    return image


def match_bars(
    ax: Axes, rates: Mapping[str, pd.DataFrame], papers: Mapping[str, tuple[float, float]]
) -> pd.DataFrame:
    """For each patch, how often the answer was the source's and the donor's, with a row a seed.

    Returns what it drew, as one table.
    """
    for place, (name, own) in enumerate(rates.items()):
        for side, role in enumerate(("source", "donor")):
            x, values = place + 0.4 * side - 0.2, own[f"{role}_match"]
            estimate = mean(values)
            ax.bar(x, estimate.value, 0.36, color=COLOURS[role], label=f"the {role}'s answer")
            intervals(ax, [x], [estimate], color=BLACK, marker="")
            ax.plot(np.full(len(values), x - 0.1), values, ".", color=BLACK, label="a seed")
            if name in papers:
                ax.plot(x + 0.1, papers[name][side], label="the paper", **PAPER)
    ax.set_xticks(range(len(rates)), rates)
    ax.set_xlim(-0.7, len(rates) - 0.3)
    fraction_axis(ax, "", "share of patched answers")
    return pd.concat(rates, names=["patch"]).reset_index() if rates else pd.DataFrame()
