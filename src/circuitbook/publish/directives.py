"""A Sphinx extension through which prose pages show what the chapters measured."""

import json
from functools import cache
from html import escape
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective, SphinxRole

from circuitbook.notebook import cards, paper_size
from circuitbook.notebook.claims import (
    NOT_REPRODUCED,
    NOT_RUN,
    REPRODUCED,
    Result,
    claim,
    verdict_word,
)
from circuitbook.notebook.paths import default_parameters, published_chapters, section, title
from circuitbook.publish import score_table, scorecard
from circuitbook.publish.site import TIMES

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

    def link(self, target: str, text: str, title: str = "") -> str:
        """`target` is a place in the scorecard, such as ``#D15``."""
        url = "../" * self.env.docname.count("/") + f"book/scorecard.html{target}"
        return f"<a href='{escape(url)}' title='{escape(title)}'>{escape(text)}</a>"


class Scorecard(_FromChapters):
    """Every claim, in a table."""

    def run(self) -> list[nodes.Node]:
        return _html(score_table.table(self.results()))


class Tally(_FromChapters):
    """How many claims got each verdict, with links to those rows of the scorecard."""

    def run(self) -> list[nodes.Node]:
        results, parts = self.results(), []
        for verdict in (REPRODUCED, NOT_REPRODUCED, NOT_RUN):
            if own := [result for result in results if result.verdict == verdict]:
                rows = {"paper": score_table.paper(own[0].id), "verdict": verdict_word(own[0])}
                count = self.link(f"?{urlencode(rows)}", f"{len(own)} of {len(results)} claims")
                parts.append(f"<span>{cards.badge(own[0])} {count}</span>")
        return _html(f"<p class='tally'>{' '.join(parts)}</p>")


class Misses(_FromChapters):
    """The claims that were not reproduced, grouped by the reason."""

    def run(self) -> list[nodes.Node]:
        items = []
        missed = sorted(filter(score_table.reason, self.results()), key=score_table.reason)
        for why, own in groupby(missed, score_table.reason):
            links = (self.link(f"#{r.id}", r.id, claim(r.id).statement) for r in own)
            items.append(f"<li><b>{escape(why.capitalize())}:</b> {', '.join(links)}</li>")
        return _html(f"<ul>{''.join(items)}</ul>")


class Caveats(_FromChapters):
    """The claims that were reproduced, but say less than their words suggest, folded."""

    def run(self) -> list[nodes.Node]:
        own = list(filter(score_table.has_caveat, self.results()))
        items = "".join(
            f"<li>{self.link(f'#{each.id}', claim(each.id).statement)} {escape(each.caveat)}</li>"
            for each in own
        )
        summary = f"<summary>{len(own)} of those reproduced come with a caveat</summary>"
        return _html(f"<details class='caveats'>{summary}<ul>{items}</ul></details>" * bool(own))


class PaperSize(_FromChapters):
    """The models behind the scorecard's second column."""

    required_arguments = 0

    def run(self) -> list[nodes.Node]:
        recipes = " ".join(dict.fromkeys(paper_size.stored().recipes.values()))
        return _html(f"<p class='run-note'>{escape(recipes)}</p>")


class Ours(SphinxRole):
    """A figure of the scorecard, in a sentence. See `scorecard.quote`."""

    def run(self) -> tuple[list[nodes.Node], list[nodes.system_message]]:
        self.env.note_reread()
        found = _results(Path(self.env.srcdir) / "book")
        return [nodes.Text(scorecard.quote(found, self.text))], []


class ChapterList(_FromChapters):
    """Each chapter's section of its paper, its parameters, and its time in the last whole run."""

    required_arguments = 0

    def run(self) -> list[nodes.Node]:
        from circuitbook.notebook.settings import RECIPE_SETTINGS  # imports torch

        everywhere = {"scale", "device", "seeds", *RECIPE_SETTINGS}
        times = json.loads((self.book / TIMES).read_bytes())
        rows = ["| Chapter | In the paper | Parameters | Seconds |", "|---|---|---|--:|"]
        for name in published_chapters():
            own = ", ".join(f"`{p}`" for p in default_parameters(name) if p not in everywhere)
            link, seconds = f"[{title(name)}](../{name}.ipynb)", times["seconds"].get(name, "–")
            rows.append(f"| {link}<br>`{name}` | {section(name)} | {own} | {seconds} |")
        minutes = sum(times["seconds"].values()) / 60
        total = f"That is {minutes:.0f} minutes in all, one process each, on: {times['hardware']}."
        return list(self.parse_text_to_nodes("\n".join([*rows, "", total])))


class ChapterAnswer(_FromChapters):
    """The bold words with which a chapter's answer opens."""

    def run(self) -> list[nodes.Node]:
        answer = scorecard.named_output(self.book / f"{self.arguments[0]}.ipynb", "answer")
        return list(self.parse_text_to_nodes(answer["text/markdown"].split("**")[1]))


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
    app.add_directive("chapter-answer", ChapterAnswer)
    app.add_directive("chapter-list", ChapterList)
    app.add_role("ours", Ours())
    app.connect("html-page-context", _drop_thebe)
    return {"parallel_read_safe": True}
