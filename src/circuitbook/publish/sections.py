"""A notebook's headings, and the fold around its closing section."""

import re
from copy import deepcopy
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import nbformat
from markdown_it import MarkdownIt

from circuitbook.notebook.sources import Notebook
from circuitbook.templates import render

CLOSING = "how-sure-is-this"
FOLD_START, FOLD_END = (str(render("article", part)) for part in ("fold_start", "fold_end"))


def slug(title: str) -> str:
    """A heading's anchor, as the site spells it."""
    return re.sub(r"[\W_]+", "-", title.lower()).strip("-")


@dataclass(frozen=True)
class Heading:
    cell: Any
    title: str
    level: int
    n_lines: int
    """Those of its cell, as far as its own end."""

    @property
    def anchor(self) -> str:
        return slug(self.title)

    def split(self) -> tuple[str, str]:
        """Its cell's text as far as its own end, and the rest."""
        lines = re.split(r"\r\n?|\n", self.cell.source)
        return "\n".join(lines[: self.n_lines]), "\n".join(lines[self.n_lines :])

    def follow_with(self, html: str) -> None:
        """This moves any later heading of its cell, so work from the last to the first."""
        self.cell.source = f"\n\n{html}\n\n".join(self.split())


def headings(notebook: Notebook) -> list[Heading]:
    parser = MarkdownIt()
    return [
        Heading(cell, text.content, int(token.tag[1]), token.map[1])
        for cell in notebook.cells
        if cell.cell_type == "markdown"
        for token, text in pairwise(parser.parse(cell.source))
        if token.type == "heading_open" and token.level == 0 and token.map
    ]


def fold_closing_section(notebook: Notebook, verdicts: str) -> list[Any]:
    """If the last section is "How sure is this?", fold it under `verdicts`. Returns its cells."""
    sections = [heading for heading in headings(notebook) if heading.level <= 2]
    if not sections or (sections[-1].level, sections[-1].anchor) != (2, CLOSING):
        return []
    above, below = sections[-1].cell, deepcopy(sections[-1].cell)
    title, below.source = sections[-1].split()
    above.source, below.id = f"{title}\n\n{verdicts}", "fold-text"
    start, end = (
        nbformat.v4.new_markdown_cell(html, id=id, metadata={"is_fold": True})
        for id, html in (("fold-start", FOLD_START), ("fold-end", FOLD_END))
    )
    place = 1 + next(index for index, cell in enumerate(notebook.cells) if cell is above)
    folded = [below, *notebook.cells[place:]]
    notebook.cells[place:] = [start, *folded, end]
    return folded
