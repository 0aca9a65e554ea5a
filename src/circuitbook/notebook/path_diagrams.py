"""Drawings of an experiment, made from its interventions, so that they change with it.

In all of them, grey is untouched, a black cross is cut, orange is patched in or forced, pale blue
is held at its clean value, and a blue ring is where a probe reads.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from circuitbook import interventions as edits
from circuitbook.hooks import EMBED, READOUT, Component, Intervention, attn, mlp
from circuitbook.notebook import cell_outputs, plots, style
from circuitbook.notebook.diagrams import box, tints

Experiments = Mapping[str, Iterable[Intervention]]
_COLOURS = {"cut": style.BLACK, "patched or forced": style.ORANGE, "frozen": style.SKY}
CUT, SWAPPED, FROZEN = _COLOURS
PROBED = "read by a probe"


def _arrow(
    ax: Axes, start: tuple[float, float], end: tuple[float, float], how: str, bend: float
) -> None:
    look = {"color": _COLOURS[how], "linestyle": "--" if how == CUT else "-", "linewidth": 1.6}
    arrow = {"arrowstyle": "-|>", "connectionstyle": f"arc3,rad={bend}", **look}
    ax.annotate("", end, start, arrowprops=arrow)


def _mark(ax: Axes, x: float, y: float, how: str) -> None:
    look: dict[str, Any] = {"color": _COLOURS.get(how, style.BLUE), "linestyle": "", "zorder": 6}
    shape: dict[str, dict[str, Any]] = {
        CUT: {"marker": "x", "mew": 2},
        PROBED: {"marker": "o", "mfc": "none", "mew": 1.5},
    }
    ax.plot(x, y, markersize=8, label=how, **look | shape.get(how, {"marker": "o"}))


def _route(ax: Axes, streams: Sequence[str], n_layers: int, own: Iterable[Intervention]) -> None:
    for x, (name, tint) in enumerate(tints(streams).items()):
        ax.plot([x] * (n_layers + 1), range(-1, n_layers), ".-", color="#C4C4C4", linewidth=1.2)
        box(ax, x, -2, name.replace("_", "\n"), tint, fontsize=7.5)
    for edit in own:
        if isinstance(edit, edits.BlockEdge | edits.PatchKeyValue):
            how = CUT if isinstance(edit, edits.BlockEdge) else SWAPPED
            for layer in edit.layers:  # attention reads what the layer below wrote
                _mark(ax, edit.source, layer - 1, how)
                for target in edit.targets:
                    _arrow(ax, (edit.source, layer - 1), (target, layer), how, 0)
        elif isinstance(edit, edits.PatchStream | edits.SetStream):
            for position in edit.positions:
                _mark(ax, position, edit.layer, SWAPPED)
    ax.set_yticks(range(-1, n_layers), ["input", *(f"after layer {i}" for i in range(n_layers))])
    ax.set(xticks=[], xlim=(-0.6, len(streams) - 0.4), ylim=(-2.8, n_layers - 0.6))
    ax.tick_params(length=0, labelsize=9)
    ax.spines[:].set_visible(False)


def _circuit(ax: Axes, n_layers: int, own: Iterable[Intervention]) -> None:
    order = [EMBED, *(part(i) for i in range(n_layers) for part in (attn, mlp)), READOUT]
    changed: dict[Component, str] = {}
    for edit in own:
        if isinstance(edit, edits.RemoveAttention | edits.RemoveHead | edits.ForceAttention):
            changed[attn(edit.layer)] = SWAPPED if isinstance(edit, edits.ForceAttention) else CUT
        elif isinstance(edit, edits.Drop | edits.Replace | edits.Freeze):
            how = {edits.Drop: CUT, edits.Freeze: FROZEN}.get(type(edit), SWAPPED)
            if not isinstance(edit.readers, tuple):
                changed[edit.component.whole] = how
            for reader in edit.readers if isinstance(edit.readers, tuple) else ():
                start, end = order.index(edit.component.whole), order.index(reader)
                _arrow(ax, (start, 0.7), (end, 0.7), how, -0.45 / (end - start) ** 0.75)
                _mark(ax, start, 0.7, how)
    last, stream = len(order) - 1, {"arrowstyle": "-|>", "color": style.GREY}
    ax.annotate("", (last, -0.45), (0, -0.45), arrowprops=stream)
    ax.text(last / 2, -0.55, "residual stream", ha="center", va="top", size=8.5, color="#555555")
    for x, part in enumerate(order):
        names = {"attn": f"attention {part.layer + 1}", "mlp": f"MLP {part.layer + 1}"}
        ax.plot([x, x], [-0.45, 0.2], color=style.GREY, linewidth=1)
        tint = {SWAPPED: "#FBE0A6", FROZEN: "#CDE8F8"}.get(changed.get(part, ""), "#EEEEEE")
        box(ax, x, 0.3, names.get(part.kind, part.kind), tint, fontsize=9 if n_layers < 3 else 7)
        if part in changed:
            _mark(ax, x, -0.22, changed[part])
    ax.set(xlim=(-0.5, len(order) - 0.5), ylim=(-0.9, 1.5))
    ax.set_axis_off()


def _show(name: str, axes: Any, experiments: Experiments, caption: str, alt: str) -> None:
    for ax, title in zip(axes, experiments, strict=True):
        ax.set_title(title, fontsize=10, pad=0)
    plots.legend(axes[0].figure)
    cell_outputs.figure(name, axes[0].figure, pd.DataFrame(), caption, alt)


def draw_routes(
    streams: Sequence[str],
    n_layers: int,
    experiments: Experiments,
    caption: str,
    probed: Iterable[int] = (),
    name: str = "route",
) -> None:
    """Show named positions side by side, with the edges or streams that each experiment changes."""
    _, axes = style.grid(len(experiments), 1, height=1.2 + 0.27 * n_layers)
    for ax, own in zip(axes, experiments.values(), strict=True):
        _route(ax, streams, n_layers, own)
    for x, layer in ((x, layer) for x in probed for layer in range(-1, n_layers)):
        _mark(axes[0], x, layer, PROBED)
    alt = "A grid of the model's positions and layers, on which the experiment's routes are marked."
    _show(name, axes, experiments, caption, alt)


def draw_paths(n_layers: int, experiments: Experiments, caption: str, name: str = "path") -> None:
    """Show a model's parts in order, with those that each experiment changes."""
    _, axes = style.grid(len(experiments), 1, height=1.35 + 0.3 / len(experiments))
    for ax, own in zip(axes, experiments.values(), strict=True):
        _circuit(ax, n_layers, own)
    alt = (
        "The model's parts in a row along the residual stream, with those that are changed marked."
    )
    _show(name, axes, experiments, caption, alt)
