"""A figure's stored forms."""

import base64
import gzip
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb

from circuitbook import notebook as nb
from circuitbook.notebook import cell_outputs, style
from circuitbook.notebook.environment import SVG
from circuitbook.notebook.paths import BOOK, published_chapters
from circuitbook.publish.figures import chapter_figures, darkened


def test_a_stored_figure_keeps_its_text_and_data_and_draws_a_dense_layer_as_pixels(monkeypatch):
    shown = []
    monkeypatch.setattr(cell_outputs, "display", shown.append)
    style.use()
    figure, ax = style.panels()
    ax.scatter(*np.random.default_rng(0).random((2, 20_000)))
    ax.set_title('a <g id="b"> x="0.125"')
    nb.figure("dense", figure, pd.DataFrame({"x": [1 / 3], "n": [1234567]}), "A caption.")
    svg = shown[0].forms[SVG]
    assert 'a <g id="b"> x="0.125"' in ElementTree.fromstring(svg).itertext()
    assert svg.count("<image") == 1 and svg.count("<use") < 100
    assert (
        gzip.decompress(base64.b64decode(shown[0].metadata["csv.gz"])) == b"x,n\n0.33333,1234567\n"
    )


@pytest.mark.parametrize("chapter", published_chapters())
def test_no_caption_names_a_colour_that_a_dark_page_inverts(chapter):
    for figure in chapter_figures(BOOK, chapter).values():
        words = f"{figure.caption} {figure.alt}"
        assert not re.search(r"\b(black|white)\b", words, re.IGNORECASE), figure.name


def luminance(colour):
    rgb = np.array(to_rgb(colour))
    linear = np.where(rgb < 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


@pytest.mark.parametrize("colour", [*dict.fromkeys(style.COLOURS.values()), "#000000"])
def test_each_colour_stands_out_from_the_dark_background(colour):
    page, mark = re.findall(r": (#\w+)", darkened(f"fill: #ffffff; stroke: {colour.lower()}"))
    assert (luminance(mark) + 0.05) / (luminance(page) + 0.05) >= 3  # WCAG's ratio for graphics
