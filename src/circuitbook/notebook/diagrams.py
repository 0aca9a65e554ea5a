"""Drawings of named streams and of the circuits between them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from circuitbook.analysis.circuits import Relation
from circuitbook.notebook import style

TINTS = ("#DCEBF5", "#FBE9C6", "#D5EFE7", "#E8E8E8")


def tints(streams: Sequence[str]) -> dict[str, str]:
    """Streams whose names start with the same letter form a field, and share a tint."""
    fields = list(dict.fromkeys(name[0] for name in streams))
    return {name: TINTS[fields.index(name[0]) % len(TINTS)] for name in streams}


def box(ax: Axes, x: float, y: float, text: str, tint: str, **font: Any) -> None:
    frame = {"boxstyle": "round,pad=0.4", "facecolor": tint, "edgecolor": style.GREY}
    ax.text(x, y, text, ha="center", va="center", bbox=frame, zorder=4, **font)


def stream_diagram(tokens: Sequence[str], streams: Sequence[str]) -> Figure:
    figure, ax = style.panels(height=1.5)
    for x, (token, (name, tint)) in enumerate(zip(tokens, tints(streams).items(), strict=True)):
        box(ax, x, 0, token, tint, fontsize=16, family="monospace")
        ax.text(x + 0.1, -0.45, name, ha="right", va="top", rotation=40, rotation_mode="anchor")
    ax.set(xlim=(-0.8, len(streams) - 0.5), ylim=(-1.5, 0.45))
    ax.set_axis_off()
    return figure


def _lanes(arcs: Iterable[tuple[int, int]]) -> dict[tuple[int, int], int]:
    """For each arc between two rows, the innermost lane in which it overlaps no other."""
    lanes: dict[tuple[int, int], int] = {}
    for start, end in sorted(arcs, key=lambda arc: (arc[1] - arc[0], arc)):
        taken = {lane for (a, b), lane in lanes.items() if a < end and start < b}
        lanes[start, end] = next(lane for lane in count(1) if lane not in taken)
    return lanes


def circuit_diagram(
    circuits: Sequence[Mapping[Relation, int]],
    streams: Sequence[str],
    published: Collection[Relation],
    n_outputs: int | None = None,
) -> Figure:
    """Streams from top to bottom, with a column for each of the last `n_outputs`.

    By default those are the streams named O[0], O[1] and so on, or else the last one.
    """
    n_outputs = n_outputs or sum(name.startswith("O[") for name in streams) or 1
    figure, ax = style.panels(height=0.33 * len(streams) + 0.15)
    rows = {name: -float(index) for index, name in enumerate(streams)}
    columns = {name: 2.0 + 1.2 * index for index, name in enumerate(streams[-n_outputs:])}
    for name, tint in tints(streams).items():
        text = name if name in columns else f"{name:^10}"
        box(ax, columns.get(name, 0), rows[name], text, tint, family="monospace", fontsize=9)

    relations = sorted({relation for circuit in circuits for relation in circuit})
    arcs = {(a, b): (streams.index(a), streams.index(b)) for a, b in relations if b not in columns}
    lanes = _lanes(arcs.values())
    for source, target in relations:
        layers = [circuit[source, target] for circuit in circuits if (source, target) in circuit]
        everywhere = len(layers) == len(circuits)
        colour = style.BLUE if everywhere else style.GREY
        line: dict[str, Any] = {"color": colour, "ls": "-" if everywhere else "--", "lw": 1.4}
        top, bottom = rows[source], rows[target]
        if target in columns:
            x, y = columns[target], top
            ax.plot([columns.get(source, 0), x], [y, y], zorder=1 + everywhere, **line)
            start, end = (x, y), (x, bottom + 0.42)
        else:
            x, y = -0.5 - 0.36 * lanes[arcs[source, target]], top - 0.5
            ax.plot([-0.4, x, x], [top - 0.12, top - 0.12, bottom + 0.12], **line)
            start, end = (x, bottom + 0.12), (-0.4, bottom + 0.12)
        arrow = {"arrowstyle": "-|>", "shrinkA": 0, "shrinkB": 0, **line}
        ax.annotate("", end, start, arrowprops=arrow, zorder=1 + everywhere)
        label = f"0–{max(layers)}" if max(layers) else "0"
        label += "*" * ((source, target) not in published)
        backing = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": colour}
        ax.text(x, y, label, ha="center", va="center", fontsize=8, bbox=backing, zorder=5)
    ax.set_xlim(min(-2.2, ax.dataLim.x0 - 0.3), 1.3 + 1.2 * n_outputs)
    ax.set_ylim(-len(streams) + 0.4, 0.6)
    ax.set_axis_off()
    return figure
