"""A Sphinx extension through which prose pages show what the chapters measured."""

from html import escape
from pathlib import Path
from typing import Any

from docutils import nodes
from docutils.parsers.rst.directives.images import Figure
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from circuitbook.notebook import claims


class _FromChapters(SphinxDirective):
    required_arguments = 1

    @property
    def book(self) -> Path:
        self.env.note_reread()  # a chapter may change while this page does not
        return Path(self.env.srcdir) / "book"

    def results(self) -> list[claims.Result]:
        """The verdicts whose ids start with one of the argument's letters."""
        return [result for result in claims.results(self.book) if result.id[0] in self.arguments[0]]

    def link(self, page: str, anchor: str, text: str) -> str:
        up = "../" * self.env.docname.count("/")
        return f"<a href='{up}book/{page}.html#{anchor}'>{escape(text)}</a>"


class Scorecard(_FromChapters):
    """Every claim, with its verdict and a link to the evidence."""

    def run(self) -> list[nodes.Node]:
        cards = []
        for result in self.results():
            claim = claims.all_claims()[result.id]
            evidence = self.link(result.chapter, result.id, "Evidence") if result.chapter else ""
            section = f"(§{claim.section})" if claim.section else ""
            heading = f"{escape(claim.statement)} {section} {evidence}"
            cards.append(claims.card_html(result, heading, Finding=result.finding))
        return [nodes.raw("", "\n".join(cards), format="html")]


class Tally(_FromChapters):
    """How many claims got each verdict, and a link to each."""

    def run(self) -> list[nodes.Node]:
        results, lines = self.results(), []
        for verdict in (claims.REPRODUCED, claims.NOT_REPRODUCED, claims.NOT_RUN):
            if ids := [result.id for result in results if result.verdict == verdict]:
                links = " ".join(self.link("scorecard", id, id) for id in ids)
                count = f"<b>{len(ids)} of {len(results)}:</b>"
                badge = claims.badge(verdict, ids[0])
                lines.append(f"<p class='tally'>{badge} {count} {links}</p>")
        return [nodes.raw("", "\n".join(lines), format="html")]


class Misses(_FromChapters):
    """The claims that were not reproduced, in words."""

    def run(self) -> list[nodes.Node]:
        ids = [result.id for result in self.results() if result.verdict == claims.NOT_REPRODUCED]
        items = "".join(
            f"<li>{self.link('scorecard', id, id)} {escape(claims.all_claims()[id].statement)}</li>"
            for id in ids
        )
        heading = "<p><b>The claims that miss their criteria:</b></p>"
        return (
            [nodes.raw("", f"{heading}<ul class='misses'>{items}</ul>", format="html")]
            if ids
            else []
        )


class ChapterFigure(Figure, _FromChapters):  # type: ignore[misc]
    """A chapter's figure, named as ``chapter::key``. myst-nb's own cannot cross pages."""

    def run(self) -> list[nodes.Node]:
        chapter, _, key = self.arguments[0].partition("::")
        for output in claims.notebook_outputs(self.book / f"{chapter}.ipynb"):
            if output.get("metadata", {}).get("scrapbook", {}).get("name") == key:
                self.arguments[0] = "data:image/png;base64," + output["data"]["image/png"].strip()
                return list(super().run())
        raise self.error(f"{chapter} has no figure {key!r}")


def _drop_thebe(app: Sphinx, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    """Jupyter Book always adds scripts for remote kernels, which raise errors in the page."""
    scripts = context["script_files"]
    scripts[:] = [js for js in scripts if "thebe" not in f"{js.filename}{js.attributes}".lower()]


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_directive("scorecard", Scorecard)
    app.add_directive("tally", Tally)
    app.add_directive("misses", Misses)
    app.add_directive("chapter-figure", ChapterFigure)
    app.connect("html-page-context", _drop_thebe)
    return {"parallel_read_safe": True}
