"""A Sphinx extension through which prose pages show what the chapters measured."""

from functools import cache
from html import escape
from itertools import groupby
from pathlib import Path
from typing import Any

from docutils import nodes
from docutils.parsers.rst.directives.images import Figure
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from circuitbook.notebook import cards, paper_size
from circuitbook.notebook.claims import NOT_REPRODUCED, NOT_RUN, REPRODUCED, Result, claim
from circuitbook.publish import scorecard

_results = cache(scorecard.results)


def _html(text: str) -> list[nodes.Node]:
    return [nodes.raw("", text, format="html")]


class _FromChapters(SphinxDirective):
    required_arguments = 1

    @property
    def book(self) -> Path:
        self.env.note_reread()  # a chapter may change while this page does not
        return Path(self.env.srcdir) / "book"

    def results(self) -> list[Result]:
        """The verdicts whose ids start with one of the argument's letters."""
        return [result for result in _results(self.book) if result.id[0] in self.arguments[0]]

    def output(self) -> Any:
        """The output that the argument names as ``chapter::name``."""
        chapter, _, name = self.arguments[0].partition("::")
        for output in scorecard.notebook_outputs(self.book / f"{chapter}.ipynb"):
            if output.get("metadata", {}).get("name") == name:
                return output
        raise self.error(f"{chapter} has no output {name!r}")

    def link(self, page: str, anchor: str, text: str) -> str:
        up = "../" * self.env.docname.count("/")
        return f"<a href='{up}book/{page}.html#{anchor}'>{escape(text)}</a>"

    def in_words(self, id: str) -> str:
        return f"{self.link('scorecard', id, id)} {escape(claim(id).statement)}"


class Scorecard(_FromChapters):
    """Every claim, with its verdict and a link to the evidence."""

    def run(self) -> list[nodes.Node]:
        def card(result: Result) -> str:
            evidence = self.link(result.chapter, result.id, "Evidence") if result.chapter else ""
            section = claim(result.id).section
            return cards.card(result, f"(§{section}) {evidence}" if section else evidence)

        return _html("\n".join(map(card, self.results())))


class Tally(_FromChapters):
    """How many claims got each verdict, and a link to each."""

    def run(self) -> list[nodes.Node]:
        results, lines = self.results(), []
        for verdict in (REPRODUCED, NOT_REPRODUCED, NOT_RUN):
            if own := [result for result in results if result.verdict == verdict]:
                links = " ".join(self.link("scorecard", each.id, each.id) for each in own)
                count = f"<b>{len(own)} of {len(results)}:</b>"
                lines.append(f"<p class='tally'>{cards.badge(own[0])} {count} {links}</p>")
        return _html("\n".join(lines))


class Misses(_FromChapters):
    """The claims that were not reproduced, in words, grouped by the reason."""

    def run(self) -> list[nodes.Node]:
        def reason(result: Result) -> str:
            miss = claim(result.id).miss
            return miss.reason if miss and result.on_shipped_models else "not explained"

        missed = sorted(
            (each for each in self.results() if each.verdict == NOT_REPRODUCED), key=reason
        )
        parts = []
        for why, own in groupby(missed, reason):
            items = "".join(f"<li>{self.in_words(each.id)}</li>" for each in own)
            parts.append(f"<p><b>Missed, and {escape(why)}:</b></p><ul class='misses'>{items}</ul>")
        return _html("".join(parts))


class Caveats(_FromChapters):
    """The claims that were reproduced, but say less than their words suggest."""

    def run(self) -> list[nodes.Node]:
        items = "".join(
            f"<li>{self.in_words(each.id)} <i>{escape(claim(each.id).caveat)}</i></li>"
            for each in self.results()
            if each and each.on_shipped_models and claim(each.id).caveat
        )
        return _html(
            f"<p><b>Reproduced, with a caveat:</b></p><ul class='misses'>{items}</ul>" * bool(items)
        )


class PaperSize(_FromChapters):
    """Our verdicts beside those at the paper's size: all, or a named one and any that differ."""

    optional_arguments = 1

    def run(self) -> list[nodes.Node]:
        column, rows = paper_size.stored(), []
        for ours in self.results():
            larger = column.results.get(ours.id)
            named = self.arguments[1:] in ([], [ours.id])
            if larger is not None and (named or bool(larger) != bool(ours)):
                cells = [
                    f"{cards.badge(each)}<br>{each.ours}, on {cards.count_models(each.n_models)}"
                    for each in (ours, larger)
                ]
                rows.append(
                    "<tr><td>" + "</td><td>".join([self.in_words(ours.id), *cells]) + "</td></tr>"
                )
        head = "<tr><th>Claim</th><th>Our main models</th><th>At the paper's size</th></tr>"
        recipes = " ".join(dict.fromkeys(column.recipes.values()))
        recipe = f"<p class='run-note'>At the paper's size: {escape(recipes)}</p>"
        return _html(f"<table class='table sizes'>{head}{''.join(rows)}</table>{recipe}")


class ChapterText(_FromChapters):
    """What a chapter said, such as ``digits/patch_route::answer``."""

    def run(self) -> list[nodes.Node]:
        first_paragraph = self.output()["data"]["text/markdown"].split("\n\n")[0]
        return list(self.parse_text_to_nodes(first_paragraph))


class ChapterFigure(Figure, _FromChapters):  # type: ignore[misc]
    """A chapter's figure, such as ``digits/patch_route::matches``."""

    def run(self) -> list[nodes.Node]:
        output = self.output()
        self.options["alt"] = output["metadata"]["image/png"]["alt"]
        self.arguments[0] = "data:image/png;base64," + output["data"]["image/png"].strip()
        return list(super().run())


def _describe_figures(app: Sphinx, tree: nodes.document) -> None:
    """myst-nb leaves out the alt text that an output carries."""
    if (path := Path(app.env.doc2path(app.env.docname))).suffix == ".ipynb":
        outputs = scorecard.notebook_outputs(path)
        figures = [each for each in outputs if "image/png" in each.get("data", ())]
        for image, output in zip(tree.findall(nodes.image), figures, strict=True):
            image["alt"] = output["metadata"]["image/png"]["alt"]


def _drop_thebe(app: Sphinx, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    """Jupyter Book always adds scripts for remote kernels, which raise errors in the page."""
    scripts = context["script_files"]
    scripts[:] = [js for js in scripts if "thebe" not in f"{js.filename}{js.attributes}".lower()]


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_directive("scorecard", Scorecard)
    app.add_directive("tally", Tally)
    app.add_directive("misses", Misses)
    app.add_directive("caveats", Caveats)
    app.add_directive("paper-size", PaperSize)
    app.add_directive("chapter-text", ChapterText)
    app.add_directive("chapter-figure", ChapterFigure)
    app.connect("doctree-read", _describe_figures)
    app.connect("html-page-context", _drop_thebe)
    return {"parallel_read_safe": True}
