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
from circuitbook.notebook.paths import BOOK, is_lesson, lessons, published_chapters
from circuitbook.notebook.sources import Notebook, outputs, read_notebook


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
    embedded: bool
    """Whether its page holds its files, and does not link to them."""

    @property
    def stem(self) -> str:
        """Its files' path in the book, without a suffix."""
        return f"{self.chapter}-figures/{self.name}"

    @property
    def address(self) -> str:
        return f"{self.chapter}.html#figure-{self.name}"

    @property
    def csv(self) -> bytes:
        return gzip.decompress(base64.b64decode(self.packed_data))

    def url(self, suffix: str, book: str = "../") -> str:
        """One of its files, from a page that reaches the book's folder by `book`."""
        if not self.embedded:
            return f"{book}{self.stem}.{suffix}"
        kind, content = {"svg": (SVG, self.svg.encode()), "csv": ("text/csv", self.csv)}[suffix]
        return f"data:{kind};base64,{base64.b64encode(content).decode()}"

    def save(self, book: Path) -> None:
        (book / self.stem).parent.mkdir(parents=True, exist_ok=True)
        (book / f"{self.stem}.svg").write_text(self.svg, "utf-8")
        (book / f"{self.stem}.dark.svg").write_text(darkened(self.svg), "utf-8")
        (book / f"{self.stem}.csv").write_bytes(self.csv)


def is_figure(output: dict[str, Any]) -> bool:
    """A reader's plain plot is none of ours."""
    return "csv.gz" in output.get("metadata", ())


def chapter_number(chapter: str) -> int | None:
    chapters = published_chapters()
    return chapters.index(chapter) + 1 if chapter in chapters else None


def _prefix(name: str) -> str:
    """Of its figures' numbers. Lessons count apart, as L1, L2 and so on."""
    if name in lessons():
        return f"L{lessons().index(name) + 1}."
    return f"{number}." if (number := chapter_number(name)) else ""


def figures(notebook: Notebook, chapter: str, embedded: bool = False) -> dict[str, Figure]:
    """A notebook's figures by name. The main one, or else the first, leads, as on its page.

    In a lesson none does, since each would give away what the student is about to find.
    """
    pairs = [pair for pair in pairwise(outputs(notebook)) if is_figure(pair[0])]
    pairs.sort(key=lambda pair: not pair[0]["metadata"]["main"])
    prefix = _prefix(chapter)
    return {
        image["metadata"]["name"]: Figure(
            chapter=chapter,
            name=image["metadata"]["name"],
            number=f"{prefix}{count}",
            svg=image["data"][SVG],
            alt=image["metadata"]["alt"],
            caption=caption["data"]["text/markdown"],
            packed_data=image["metadata"]["csv.gz"],
            main=count == 1 and not is_lesson(chapter),
            embedded=embedded,
        )
        for count, (image, caption) in enumerate(pairs, 1)
    }


def chapter_figures(book: Path, chapter: str) -> dict[str, Figure]:
    return figures(read_notebook(book / f"{chapter}.ipynb"), chapter)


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
