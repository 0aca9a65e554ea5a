"""The figures that an executed notebook holds, and their files on the site."""

import base64
import colorsys
import gzip
import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from circuitbook.notebook.environment import SVG
from circuitbook.notebook.paths import BOOK, published_chapters
from circuitbook.publish.scorecard import notebook_outputs


@dataclass(frozen=True)
class Figure:
    chapter: str
    name: str
    number: str
    """Such as 12.1, which no figure of a paper has."""
    svg: str
    alt: str
    caption: str
    packed_data: str
    main: bool

    @property
    def stem(self) -> str:
        """Its files' path in the book, without a suffix."""
        return f"{self.chapter}-figures/{self.name}"

    @property
    def address(self) -> str:
        return f"{self.chapter}.html#figure-{self.name}"

    def save(self, book: Path) -> None:
        (book / self.stem).parent.mkdir(parents=True, exist_ok=True)
        (book / f"{self.stem}.svg").write_text(self.svg, "utf-8")
        (book / f"{self.stem}.dark.svg").write_text(darkened(self.svg), "utf-8")
        (book / f"{self.stem}.csv").write_bytes(gzip.decompress(base64.b64decode(self.packed_data)))


def is_figure(output: dict[str, Any]) -> bool:
    """A reader's plain plot is none of ours."""
    return "csv.gz" in output.get("metadata", ())


def chapter_number(chapter: str) -> int:
    return [*published_chapters(), chapter].index(chapter) + 1


def figures(book: Path, chapter: str) -> dict[str, Figure]:
    """A chapter's figures by name. The main one comes first, as on its page."""
    pairs = [p for p in pairwise(notebook_outputs(book / f"{chapter}.ipynb")) if is_figure(p[0])]
    pairs.sort(key=lambda pair: not pair[0]["metadata"]["main"])
    found = {}
    for count, (image, caption) in enumerate(pairs, 1):
        name, alt, data, main = (image["metadata"][k] for k in ("name", "alt", "csv.gz", "main"))
        number, text = f"{chapter_number(chapter)}.{count}", caption["data"]["text/markdown"]
        found[name] = Figure(chapter, name, number, image["data"][SVG], alt, text, data, main)
    return found


@cache
def counterparts() -> dict[str, list[tuple[int, str, list[list[str]]]]]:
    """For each paper's figures: its number, what it shows, and the chapters and names of ours."""
    papers = yaml.safe_load((BOOK / "gallery.yaml").read_bytes())
    return {
        paper: [(n, shows, [each.split("#") for each in ours]) for n, (shows, *ours) in own.items()]
        for paper, own in papers.items()
    }


def darkened(svg: str) -> str:
    """For a dark page: greys and tints are inverted, and colours and heat maps keep their hues."""

    def recolour(found: re.Match[str]) -> str:
        hue, light, saturation = colorsys.rgb_to_hls(
            *(x / 255 for x in bytes.fromhex(found[0][1:]))
        )
        light = 0.92 - 0.85 * light if saturation < 0.05 or light > 0.8 else max(light, 0.44)
        return (
            "#" + bytes(round(255 * x) for x in colorsys.hls_to_rgb(hue, light, saturation)).hex()
        )

    recoloured = re.sub(r"(?:(?<=fill: )|(?<=stroke: ))#[0-9a-f]{6}", recolour, svg)
    return recoloured.replace("<svg", '<svg fill="#ebebeb"', 1)  # black is left unsaid
