"""A Sphinx extension that links first uses to the glossary, and indexes what people look for."""

import re
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

from circuitbook.notebook.claims import all_claims
from circuitbook.notebook.paths import published_chapters
from circuitbook.notebook.sources import heading
from circuitbook.publish.figures import counterparts

GLOSSARY = "book/guide/glossary"
_NOT_PROSE = (nodes.reference, nodes.literal, nodes.raw, nodes.math)
_EVERYDAY = {"clearly", "edge", "gap", "head", "hint", "place", "route", "steering", "stream"}
"""These have other meanings too, so they are linked only where the text emphasises them."""


def _definitions(app: Sphinx) -> dict[str, tuple[str, str]]:
    """For each term, its entry's anchor and first sentence."""
    found: dict[str, tuple[str, str]] = {}
    for entry in app.env.get_doctree(GLOSSARY).findall(nodes.definition_list_item):
        *terms, definition = entry.children
        sentence = re.split(r"(?<=\.)\s", " ".join(definition.astext().split()))[0]
        found |= {term.astext().lower(): (terms[0]["ids"][0], sentence) for term in terms}
    return found


def _link_first_uses(app: Sphinx, tree: nodes.document, page: str) -> None:
    if page == GLOSSARY:
        return
    definitions, linked = _definitions(app), set[str]()
    longest_first = sorted(map(re.escape, definitions), key=len, reverse=True)
    words = "|".join(longest_first).replace(r"\ ", r"\s")
    pattern = re.compile(rf"(?<![\w-])({words})s?(?![\w-])", re.IGNORECASE)
    glossary = app.builder.get_relative_uri(page, GLOSSARY)
    for paragraph in list(tree.findall(nodes.paragraph)):
        for text in list(paragraph.findall(nodes.Text)):
            if isinstance(text.parent, _NOT_PROSE) or isinstance(text.parent.parent, _NOT_PROSE):
                continue
            if isinstance(text.parent, nodes.emphasis) and not pattern.fullmatch(text):
                continue  # such as a paper's title
            parts, done = [], 0
            for match in pattern.finditer(text):
                term = " ".join(match[1].lower().split())
                anchor, meaning = definitions[term]
                meant = term not in _EVERYDAY or isinstance(text.parent, nodes.emphasis)
                if meant and anchor not in linked:
                    linked.add(anchor)
                    about = {"refuri": f"{glossary}#{anchor}", "reftitle": meaning}
                    link = nodes.reference("", match[0], internal=True, classes=["term"], **about)
                    parts += [nodes.Text(text[done : match.start()]), link]
                    done = match.end()
            if parts:
                text.parent.replace(text, [*parts, nodes.Text(text[done:])])


def _add_spellings(app: Sphinx, tree: nodes.document) -> None:
    """So that "rerun" finds "re-run", and "generalization" finds "generalisation"."""
    parts = tree.findall(lambda node: isinstance(node, nodes.paragraph | nodes.title | nodes.term))
    prose = " ".join(part.astext() for part in parts).lower()
    joined = {word.replace("-", "") for word in re.findall(r"\b[a-z]+-[a-z]+\b", prose)}
    american = {f"{a}iz{b}" for a, b in re.findall(r"\b([a-z]{4,})is(e[sd]?|ing|ation)\b", prose)}
    american |= {"license"} if "licence" in prose else set()
    if spellings := sorted(joined | american):
        tree += nodes.meta(name="keywords", content=",".join(spellings))


def _index_references(app: Sphinx, tree: nodes.document) -> None:
    """Search drops numbers from a query, but matches an index entry whole, and ranks it first."""
    chapter, targets = app.env.docname.removeprefix("book/"), list[tuple[str, str]]()
    for number, _, ours in (entry for paper in counterparts().values() for entry in paper):
        for name in (name for its_chapter, name in ours if its_chapter == chapter):
            targets += [(f"{f} {number}", f"figure-{name}") for f in ("Figure", "Fig.", "Fig")]
    targets += [(id, id) for id, claim in all_claims().items() if claim.chapter == chapter]
    if chapter in published_chapters():
        cited = re.findall(r"Appendix [\d.]+|§[\d.]+", heading(chapter)[1])
        names = [
            *cited,
            *(each.replace("§", "section ") for each in cited),
            *chapter.split("/")[1:],
        ]
        targets += [(name, "") for name in (*names, chapter)]
    tree += addnodes.index(entries=[("single", *target, "main", None) for target in targets])


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("doctree-read", _add_spellings)
    app.connect("doctree-read", _index_references)
    app.connect("doctree-resolved", _link_first_uses)
    return {"parallel_read_safe": True}
