"""A notebook rearranged as an article: the answer and its figure first, and the audit folded.

The site and ``circuitbook run`` both show a notebook so.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat

from circuitbook.claims.report import card
from circuitbook.claims.result import MIME_TYPE, Result
from circuitbook.notebook.sources import INJECTED, PARAMETERS, SCORING, Notebook, outputs, tags
from circuitbook.publish import paper_size, scorecard
from circuitbook.publish.figures import Figure, chapter_number, figures, is_figure
from circuitbook.publish.sections import fold_closing_section, headings
from circuitbook.templates import render

BRIEF = 80
"""The opening has as many of the answer's sentences as fit in this many words."""


def dress(notebook: Notebook, name: str, site_links: str = "") -> None:
    """Change a notebook in place.

    `site_links` is the line that ends the opening on the site. Without it, the page stands alone.
    """
    on_site = bool(site_links)
    results, drawn = scorecard.attributed(notebook), figures(notebook, name, embedded=not on_site)
    title, source, question, rest = _take_introduction(notebook, name)
    number = chapter_number(name)
    byline = " · ".join(filter(None, [f"Chapter {number}" if number else "", source]))
    answer = _brief_answer(notebook)
    main = next((figure for figure in drawn.values() if figure.main), None)
    opening = [
        title,
        byline and render("article", "boxed", "byline", byline),
        question,
        _whose_run(results),
        answer and render("article", "boxed", "answer", answer),
        main and _figure(main, results),
        site_links,
        rest,
    ]
    notebook.cells[0].source = "\n\n".join(str(part) for part in opening if part)

    places = {f"figure-{own.name}": f"Figure {own.number}" for own in drawn.values()}
    for heading in reversed(headings(notebook)):
        if tested := _tested_at(heading.anchor, results):
            heading.follow_with(render("article", "claims", tested, "Claims tested here:"))
            places[heading.anchor] = f"the section “{heading.title}”"
    folded = fold_closing_section(notebook, render("article", "claims", _latest(results)))

    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    _fold(code)
    cards = _cards(results, places, on_site)
    figure_pages = {name: _figure(own, results, own.main) for name, own in drawn.items()}
    for cell in code:
        kept = (output for output in cell.outputs if _name(output) != "caption")
        in_fold = any(cell is other for other in folded)
        cell.outputs = [_dressed(own, figure_pages, cards, on_site, in_fold) for own in kept]


def _name(output: Any) -> str:
    """That of a sentence or a note. A figure's name is the reader's to choose."""
    return "" if is_figure(output) else output.get("metadata", {}).get("name", "")


def _take_introduction(notebook: Notebook, name: str) -> tuple[str, str, str, str]:
    """Put its cell first. Returns the title, the line in italics, one paragraph, and the rest."""
    prose = (cell for cell in notebook.cells if cell.cell_type == "markdown")
    first = next(prose, None)
    if first is None or not first.source.lstrip().startswith("# "):
        as_text = re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", Path(name).name)
        first = nbformat.v4.new_markdown_cell(f"# {as_text}", id="title")
    notebook.cells = [first, *(cell for cell in notebook.cells if cell is not first)]
    title, _, text = first.source.lstrip().partition("\n")
    paragraphs = text.strip().split("\n\n")
    source = paragraphs.pop(0) if re.match(r"\*[^*\s]", paragraphs[0]) else ""
    if paragraphs and paragraphs[0].startswith(("```", "$$")):  # which may hold a blank line
        paragraphs.insert(0, "")
    return title, source, "".join(paragraphs[:1]), "\n\n".join(paragraphs[1:])


def _brief_answer(notebook: Notebook) -> str:
    answers = [output for output in outputs(notebook) if _name(output) == "answer"]
    if not answers:
        return ""
    lead, *sentences = answers[-1].data["text/markdown"].splitlines() or [""]
    while sentences[1:] and len(" ".join([lead, *sentences]).split()) > BRIEF:
        sentences.pop()
    return " ".join([lead, *sentences])


def _whose_run(results: Sequence[Result]) -> str:
    """Above an answer to one of the book's questions, any way in which the run is another."""
    differences = (scorecard.differences(result) for result in results if result.claim.chapter)
    fullest = max(differences, key=len, default="")
    return fullest and render("article", "another_run", fullest)


def _latest(results: Sequence[Result]) -> list[Result]:
    """A notebook may score a claim more than once."""
    return list({result.id: result for result in results}.values())


def _tested_at(anchor: str, results: Sequence[Result]) -> list[Result]:
    return [result for result in _latest(results) if anchor and result.claim.anchor == anchor]


def _figure(figure: Figure, results: Sequence[Result], again: bool = False) -> str:
    has_data = len(figure.csv.splitlines()) > 1
    tested = _tested_at(f"figure-{figure.name}", results)
    return render("article", "figure", figure, tested, has_data, again)


def _fold(code: Sequence[Any]) -> None:
    after_parameters = False
    for cell in code:
        is_set_up, after_parameters = after_parameters, bool({PARAMETERS, INJECTED} & {*tags(cell)})
        if cell.source.strip() == "nb.audit()":
            cell.metadata.mystnb = {"remove_code_source": True}
            continue
        if PARAMETERS in tags(cell):
            label = "Parameters"
        elif INJECTED in tags(cell):
            label = "Parameters of this run"
        elif SCORING in tags(cell) or any(MIME_TYPE in o.get("data", ()) for o in cell.outputs):
            label = "Scoring code"
        elif is_set_up:
            label = "Set-up"
        else:
            continue
        cell.metadata.tags = sorted({*tags(cell), "hide-input"})
        cell.metadata.mystnb = dict.fromkeys(("code_prompt_show", "code_prompt_hide"), label)


def _cards(results: Sequence[Result], places: Mapping[str, str], on_site: bool) -> Iterator[str]:
    """Each again, now that it is known whose run this is. `places` names the page's anchors."""
    for index, result in enumerate(results):
        anchor, links = result.claim.anchor, {}
        if anchor in places:
            links[f"See {places[anchor]}"] = f"#{anchor}"
        if on_site:
            more = ", with its verdict on other models" if paper_size.beside(result) else ""
            links[f"In the scorecard{more}"] = f"../scorecard.html#{result.id}"
        yield card(result, results[:index], links)


def _dressed(
    output: Any, figure_pages: Mapping[str, str], cards: Iterator[str], on_site: bool, in_fold: bool
) -> Any:
    if is_figure(output):
        kind, text = "markdown", figure_pages[output.metadata["name"]]
    elif MIME_TYPE in output.get("data", ()):
        kind, text = "html", next(cards)
    elif _name(output) == "models" and not in_fold:
        kind, text = "html", render("article", "models", output.data["text/plain"])
    elif _name(output) == "lab" and on_site:
        kind, text = "html", render("article", "lab", output.metadata["links"])
    else:
        return output
    return nbformat.v4.new_output("display_data", {f"text/{kind}": str(text)})
