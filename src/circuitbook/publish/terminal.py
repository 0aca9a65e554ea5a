"""Verdicts as text that fits the terminal."""

import shutil
import textwrap
from collections.abc import Callable, Iterator, Sequence

from tabulate import tabulate

from circuitbook.claims.result import READERS, VERDICTS, Result
from circuitbook.notebook.paths import BOOK
from circuitbook.publish import paper_size
from circuitbook.publish.scorecard import differences, results


def _columns() -> int:
    return shutil.get_terminal_size((120, 24)).columns


def _wrapped(line: str) -> str:
    return textwrap.fill(line, _columns())


def _table(found: Sequence[Result], more: Callable[[Result], dict[str, str]]) -> str:
    """A row for each result, and under them how the run differed, and what it could not settle."""
    rows, notes = [], dict[str, list[str]]()
    for own in found:
        verdict = f"{own.in_words}, {READERS}" if own.is_readers else own.in_words
        rows.append({"id": own.id, "verdict": verdict, "measured": own.headline} | more(own))
        rows[-1]["models"] = str(own.n_models or "")
        weak = own.weakness and f"Weak, since {own.weakness}."
        for note in (differences(own), "" if own.settled else own.finding, weak):
            notes.setdefault(note, []).append(own.id)
    widths = [max(len(name) + 2, *(len(row[name]) for row in rows)) for name in rows[0]]
    while sum(widths) + 2 * len(widths) > _columns() and max(widths) > 12:
        widths[widths.index(max(widths))] -= 1
    lines = (f"{', '.join(ids)}: {note}" for note, ids in notes.items() if note)
    table = tabulate(rows, headers="keys", disable_numparse=True, maxcolwidths=widths)
    return "\n".join([table, *map(_wrapped, lines)])


def _tallies(found: Sequence[Result]) -> Iterator[str]:
    """A line for each source, such as "digits: 17 reproduced (1 weak), 5 not reproduced"."""
    for source in dict.fromkeys(result.claim.source for result in found):
        of_source, counts = [result for result in found if result.claim.source == source], []
        for verdict in VERDICTS:
            if same := [result for result in of_source if result.verdict == verdict]:
                weak = sum(result.weak for result in same)
                counts.append(f"{len(same)} {same[0].word()}" + (f" ({weak} weak)" if weak else ""))
        yield f"{source}: {', '.join(counts)}"


def scorecard(found: Sequence[Result]) -> str:
    def more(own: Result) -> dict[str, str]:
        others = (f"{name}: {other.in_words}" for name, other in paper_size.beside(own).items())
        about = {"criterion": own.claim.criterion, "paper": own.claim.papers_value()}
        return about | {"beside it": "; ".join(others)}

    if not found:
        return "These notebooks score no claim."
    return "\n".join([_table(found, more), *map(_wrapped, _tallies(found))])


def beside_the_book(found: Sequence[Result]) -> str:
    books = {result.id: f"{result.in_words}, {result.headline}" for result in results(BOOK)}
    return _table(found, lambda own: {"the book": books.get(own.id, "")})
