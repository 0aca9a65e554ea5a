"""Verdicts as text that fits the terminal."""

import shutil
import textwrap
from collections.abc import Callable, Sequence

from tabulate import tabulate

from circuitbook.claims.result import READERS, Result
from circuitbook.notebook.paths import BOOK
from circuitbook.publish import paper_size
from circuitbook.publish.scorecard import differences, results


def _table(found: Sequence[Result], more: Callable[[Result], dict[str, str]]) -> str:
    """A row for each result, and under them how the run differed, and what it could not settle."""
    rows, notes = [], dict[str, list[str]]()
    for own in found:
        verdict = f"{own.in_words}, {READERS}" if own.is_readers else own.in_words
        rows.append({"id": own.id, "verdict": verdict, "measured": own.headline} | more(own))
        rows[-1]["models"] = str(own.n_models or "")
        for note in (differences(own), "" if own.settled else own.finding):
            notes.setdefault(note, []).append(own.id)
    columns = shutil.get_terminal_size((120, 24)).columns
    widths = [max(len(name) + 2, *(len(row[name]) for row in rows)) for name in rows[0]]
    while sum(widths) + 2 * len(widths) > columns and max(widths) > 12:
        widths[widths.index(max(widths))] -= 1
    lines = (f"{', '.join(ids)}: {note}" for note, ids in notes.items() if note)
    table = tabulate(rows, headers="keys", disable_numparse=True, maxcolwidths=widths)
    return "\n".join([table, *(textwrap.fill(line, columns) for line in lines)])


def scorecard(found: Sequence[Result]) -> str:
    def more(own: Result) -> dict[str, str]:
        others = (f"{name}: {other.in_words}" for name, other in paper_size.beside(own).items())
        about = {"criterion": own.claim.criterion, "paper": own.claim.papers_value()}
        return about | {"beside it": "; ".join(others)}

    return _table(found, more) if found else "These notebooks score no claim."


def beside_the_book(found: Sequence[Result]) -> str:
    books = {result.id: f"{result.in_words}, {result.headline}" for result in results(BOOK)}
    return _table(found, lambda own: {"the book": books.get(own.id, "")})
