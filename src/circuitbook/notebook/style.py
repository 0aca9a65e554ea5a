"""The book's one plot style. A colour means the same thing in every chapter."""

import io
import math
import re
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, GREY, BLACK = "#E69F00", "#56B4E9", "#8C8C8C", "#1A1A1A"

COLOURS = {
    "two-stage": BLUE, "single-stage": VERMILION, "not learned": GREY, "diverged": BLACK,
    "attention 1": GREEN, "attention 2": PURPLE, "ours": BLUE, "source": SKY, "donor": ORANGE,
}  # fmt: skip
MARKERS = {"two-stage": "o", "single-stage": "s", "not learned": "X", "diverged": "P"}
PAPER: dict[str, Any] = {
    "color": BLACK,
    "marker": "D",
    "markerfacecolor": "none",
    "linestyle": "",
    "markersize": 6,
}
"""How a paper's own values are drawn."""
WIDTH = 8.4
DENSE = 1500
"""A layer with more points than this is stored as pixels."""
_SVG_METADATA = ("Creator", "Date", "Format", "Type")


def use() -> None:
    mpl.rcdefaults()
    mpl.rcParams.update(
        {
            "font.size": 10.5,
            "axes.titlesize": 11,
            "axes.titlelocation": "left",
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.prop_cycle": f"cycler(color={[BLACK, ORANGE, SKY, GREY]})",
            "legend.frameon": False,
            "legend.fontsize": 9.5,
            "lines.linewidth": 1.9,
            "lines.markersize": 4.5,
            "image.cmap": "cividis",
            "font.sans-serif": ["DejaVu Sans", "Verdana"],
            "svg.fonttype": "none",
            "svg.hashsalt": "circuitbook",
        }
    )


def shades(n: int) -> list[Any]:
    """Colours for the values of an ordered quantity."""
    return [mpl.colormaps["viridis"](0.88 * index / max(1, n - 1)) for index in range(n)]


def panels(
    rows: int = 1, columns: int = 1, height: float = 2.9, **options: Any
) -> tuple[Figure, Any]:
    """A page-wide figure and its axes. `height` is that of one row, in inches."""
    figure = Figure(figsize=(WIDTH, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def grid(n: int, columns: int, **options: Any) -> tuple[Figure, list[Axes]]:
    """`panels` for any number of axes, in reading order."""
    figure, axes = panels(-(-n // columns), min(n, columns), squeeze=False, **options)
    for spare in axes.flat[n:]:
        spare.remove()
    return figure, list(axes.flat[:n])


def svg(figure: Figure) -> str:
    """The figure as one line of SVG, without the digits and names that would triple its size."""
    for ax in figure.axes:
        layers: list[Any] = [*ax.lines, *ax.collections]
        for layer in layers:
            points = layer.get_xydata() if layer in ax.lines else layer.get_offsets()
            layer.set_rasterized(layer.get_rasterized() or len(points) > DENSE)
        for image in ax.images:
            image.set_interpolation("none" if math.prod(image.get_size()) <= 2**16 else "auto")
    saved = io.StringIO()
    figure.savefig(saved, format="svg", dpi=150, metadata=dict.fromkeys(_SVG_METADATA))

    def shorten(found: re.Match[str]) -> str:
        return re.sub(r"(\.\d)\d+", r"\1", " ".join(found[0].split()))

    text = "<svg" + saved.getvalue().partition("<svg")[2]
    text = re.sub(r'(?<=\s)[dxy]="[^"<>]*"(?=[^<>]*>)', shorten, text)
    return re.sub(r'(?<=>)\n *|(?<=<g) id="[^"]*"', "", text)
