"""A Sphinx extension through which prose pages show what the chapters measured."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective, SphinxRole

from circuitbook.claims.report import explanations
from circuitbook.claims.result import VERDICTS, Result
from circuitbook.notebook.paths import published_chapters
from circuitbook.notebook.settings import recipe_settings
from circuitbook.notebook.sources import default_parameters, heading
from circuitbook.publish import paper_size, scorecard, sections, summaries
from circuitbook.publish.figures import chapter_figures, counterparts
from circuitbook.publish.site import TIMES
from circuitbook.templates import render

_results = cache(scorecard.results)


def _raw(template: str, macro: str, *arguments: Any) -> list[nodes.Node]:
    return [nodes.raw("", str(render(template, macro, *arguments)), format="html")]


def _facets(result: Result) -> dict[str, str]:
    caveat = result and result.is_books and result.claim.caveat
    why = "with a caveat" if caveat else summaries.reason(result)
    return {
        "paper": result.claim.source,
        "verdict": result.word(),
        "evidence": summaries.evidence(result),
        "reason": why,
    }


class _FromChapters(SphinxDirective):
    optional_arguments, final_argument_whitespace = 1, True

    @property
    def book(self) -> Path:
        self.env.note_reread()  # a chapter may change while this page does not
        return Path(self.env.srcdir) / "book"


class Verdicts(_FromChapters):
    """The claims of the source that the argument names, or all, in one of several forms."""

    def run(self) -> list[nodes.Node]:
        results = [r for r in _results(self.book) if self.arguments in ([], [r.claim.source])]
        reasons, small = dict[str, list[Result]](), paper_size.stored().small.results
        for result in filter(summaries.reason, results):
            reasons.setdefault(summaries.reason(result), []).append(result)
        pairs = [(r, small[r.id]) for r in results if r.id in small and r.is_books]
        doubtful = [r for r in results if r and (r.close or _facets(r)["reason"])]
        by_word = dict[str, list[Result]]()
        for result in sorted(results, key=lambda r: VERDICTS.index(r.verdict)):
            by_word.setdefault(result.word(), []).append(result)
        facets = list(map(_facets, results))
        arguments = {
            "filters": (facets,),
            "summary": (results, by_word.values(), reasons, doubtful),
            "scorecard": (
                results,
                facets,
                paper_size.beside,
                explanations,
                summaries.telling_values,
            ),
            "tally": (results, VERDICTS),
            "changed": ([(r, other) for r, other in pairs if r.verdict != other.verdict],),
        }[self.name]
        return _raw("scorecard", self.name, *arguments)


class ChapterFigure(_FromChapters):
    """A chapter's figure, as a link to it: ``digits/patch_route#matches``."""

    def run(self) -> list[nodes.Node]:
        chapter, name = self.arguments[0].split("#")
        return _raw("article", "linked", chapter_figures(self.book, chapter)[name])


class Gallery(_FromChapters):
    """Each figure of the paper that the argument names, over ours."""

    def run(self) -> list[nodes.Node]:
        read, paper = cache(lambda chapter: chapter_figures(self.book, chapter)), self.arguments[0]
        entries = [
            (number, shows, [read(chapter)[name] for chapter, name in ours])
            for number, shows, ours in counterparts()[paper]
        ]
        return _raw("article", "gallery", entries, paper)


class Ours(SphinxRole):
    """A figure of the scorecard, in a sentence. See `summaries.quote`."""

    def run(self) -> tuple[list[nodes.Node], list[nodes.system_message]]:
        self.env.note_reread()
        found = _results(Path(self.env.srcdir) / "book")
        return [nodes.Text(summaries.quote(found, self.text))], []


class Verdict(SphinxRole):
    """A claim's id and verdict, which lead to its card, on a page in the book's own folder."""

    def run(self) -> tuple[list[nodes.Node], list[nodes.system_message]]:
        self.env.note_reread()
        result = {own.id: own for own in _results(Path(self.env.srcdir) / "book")}[self.text]
        return _raw("cards", "mention", result, f"{result.chapter or 'scorecard'}.html"), []


class ChapterList(_FromChapters):
    """Each chapter's section of its paper, its parameters, and its time in the last whole run."""

    def run(self) -> list[nodes.Node]:
        everywhere = {"scale", "device", "seeds", *recipe_settings()}
        times = json.loads((self.book / TIMES).read_bytes())
        rows = ["| Chapter | In the paper | Parameters | Seconds |", "|---|---|---|--:|"]
        for name in published_chapters():
            own = ", ".join(f"`{p}`" for p in default_parameters(name) if p not in everywhere)
            (title, section), seconds = heading(name), times["seconds"].get(name, "–")
            rows.append(
                f"| [{title}](../{name}.ipynb)<br>`{name}` | {section} | {own} | {seconds} |"
            )
        minutes = sum(times["seconds"].values()) / 60
        total = f"That is {minutes:.0f} minutes in all, one process each, on: {times['hardware']}."
        return list(self.parse_text_to_nodes("\n".join([*rows, "", total])))


def _drop_thebe(app: Sphinx, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    """Jupyter Book always adds scripts for remote kernels, which raise errors in the page."""
    scripts = context["script_files"]
    scripts[:] = [js for js in scripts if "thebe" not in f"{js.filename}{js.attributes}".lower()]


def _end_fold_with_its_section(app: Sphinx, tree: nodes.document) -> None:
    """The end of a notebook lies in its last subsection, and tags must nest."""
    html = {node.astext().strip(): node for node in tree.findall(nodes.raw)}
    if sections.FOLD_START in html:
        end = html[sections.FOLD_END]
        end.parent.remove(end)
        html[sections.FOLD_START].parent.append(end)


def setup(app: Sphinx) -> dict[str, Any]:
    for name in ("filters", "summary", "scorecard", "tally", "changed"):
        app.add_directive(name, Verdicts)
    app.add_directive("chapter-figure", ChapterFigure)
    app.add_directive("gallery", Gallery)
    app.add_directive("chapter-list", ChapterList)
    app.add_role("ours", Ours())
    app.add_role("verdict", Verdict())
    app.add_js_file("folds.js", loading_method="defer")
    app.connect("doctree-read", _end_fold_with_its_section)
    app.connect("html-page-context", _drop_thebe)
    return {"parallel_read_safe": True}
