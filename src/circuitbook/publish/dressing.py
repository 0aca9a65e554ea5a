"""A notebook rearranged as an article: the answer and its figure first, and the set-up folded."""

import re
from collections.abc import Mapping
from typing import Any

import nbformat

from circuitbook.notebook.cards import render
from circuitbook.notebook.sources import Notebook
from circuitbook.publish.figures import Figure, chapter_number, is_figure

BRIEF = 420
"""The opening has as many of the answer's sentences as fit in this many characters."""
_FOLDED = {"nb.start(": "Set-up", "nb.score(": "Scoring code"}


def _fold(cell: Any) -> None:
    tags = cell.metadata.setdefault("tags", [])
    labels = ["Parameters"] * ("parameters" in tags)
    labels += [label for call, label in _FOLDED.items() if call in cell.source]
    if labels:
        cell.metadata.tags = list({*tags, "hide-input"})
        cell.metadata.mystnb = dict.fromkeys(("code_prompt_show", "code_prompt_hide"), labels[0])


def _dressed(output: Any, figures: Mapping[str, Figure]) -> Any:
    about, forms = output.get("metadata", {}), output.get("data", {})
    if is_figure(output):
        figure = figures[about["name"]]
        forms = {"text/markdown": render("article", "again" if figure.main else "figure", figure)}
    elif about.get("name") == "models":
        forms = {"text/html": render("article", "models", forms["text/plain"])}
    elif about.get("name") == "lab":
        forms = {"text/html": render("article", "lab", about["links"])}
    elif "text/html" in forms:
        back = r"\1<a href='../scorecard.html#\2' title='In the scorecard'>\2</a>"
        page = re.sub(r"(class='verdict' id='(\w+)'><p><b>)\2", back, forms["text/html"])
        forms = {"text/html": page}
    else:
        return output
    return nbformat.v4.new_output("display_data", forms)


def _brief(answer: str) -> str:
    lead, *sentences = answer.splitlines()
    while sentences[1:] and len(" ".join([lead, *sentences])) > BRIEF:
        sentences.pop()
    return " ".join([lead, *sentences])


def dress(notebook: Notebook, chapter: str, figures: Mapping[str, Figure], links: str) -> None:
    """Change a notebook in place. `links` is the line that ends its opening."""
    answer = ""
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        _fold(cell)
        names = [output.get("metadata", {}).get("name") for output in cell.outputs]
        if "answer" in names:
            answer = _brief(cell.outputs[names.index("answer")].data["text/markdown"])
        kept = (o for o, name in zip(cell.outputs, names, strict=True) if name != "caption")
        cell.outputs = [_dressed(output, figures) for output in kept]
    for first in [cell for cell in notebook.cells if cell.cell_type == "markdown"][:1]:
        title, _, text = first.source.partition("\n")
        paragraphs = text.strip().split("\n\n")
        source = paragraphs.pop(0) if re.match(r"\*[^*]", paragraphs[0]) else ""
        main = next((figure for figure in figures.values() if figure.main), None)
        byline = " · ".join(filter(None, [f"Chapter {chapter_number(chapter)}", source]))
        parts = [title, render("article", "boxed", "byline", byline), *paragraphs[:1]]
        parts += [render("article", "boxed", "answer", answer)] * bool(answer)
        parts += [render("article", "figure", main)] if main else []
        first.source = "\n\n".join([*parts, links, *paragraphs[1:]])
