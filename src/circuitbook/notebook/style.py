"""The book's one plot style. A colour means the same thing in every chapter."""

import base64
import io
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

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
WIDTH = 6.8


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


def png(figure: Figure) -> str:
    """The figure in base64, with a palette, which cuts a notebook's size to a third."""
    full, small = io.BytesIO(), io.BytesIO()
    figure.savefig(full, format="png", dpi=160)
    image = Image.open(full).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(small, "png", optimize=True)
    return base64.b64encode(small.getvalue()).decode()
