"""Measuring the verdicts on other models than the chapters' own, and checking them for drift."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from circuitbook.claims.result import NOT_RUN
from circuitbook.files import write_atomically
from circuitbook.notebook.sorting.populations import SMALL
from circuitbook.publish import paper_size, scorecard
from circuitbook.publish.paper_size import Column, Columns, column
from circuitbook.publish.site import execute_all

LARGER = "sorting/paper-size-unsteered"
POOLED = ("sorting/mlp1_only", "sorting/clean_up")
"""These pool several sizes, so their verdicts at the paper's size alone are measured apart."""
CHAPTERS = (
    "sorting/two_algorithms", "sorting/gaps", "sorting/hijacks", "sorting/hints",
    "sorting/smoothness", "sorting/split_hints", "sorting/value_and_gap", *POOLED,
)  # fmt: skip


def _on(group: str, chapters: Sequence[str]) -> Column:
    with TemporaryDirectory() as scratch:
        execute_all(chapters, {"group": group}, Path(scratch))
        return column(Path(scratch))


def measure() -> Columns:
    return Columns(small=_on(SMALL, CHAPTERS), larger=_on(LARGER, POOLED))


def refresh(folder: Path | None = None) -> None:
    """Measure both columns again, or let a paper-scale run's verdicts join the second."""
    if folder is None:
        columns = measure()
    else:
        run, columns = column(folder), paper_size.stored().model_copy(deep=True)
        if {result.scale for result in run.results.values()} != {"paper"}:
            raise ValueError(f"{folder} must hold verdicts at paper scale, and no others")
        if edited := [result.id for result in scorecard.results(folder) if result.is_readers]:
            raise ValueError(f"{edited[0]} in {folder} is not by the book's code and criteria")
        columns.larger.recipes |= run.recipes
        columns.larger.results |= {id: r for id, r in run.results.items() if r.verdict != NOT_RUN}
    write_atomically(paper_size.FILE, (columns.model_dump_json(indent=1) + "\n").encode())


def check() -> None:
    """Verdicts from a paper-scale run are left out, because their models are not shipped."""
    drifted = set[str]()
    for (_, now), (_, stored) in zip(measure(), paper_size.stored(), strict=True):
        drifted |= now.results.keys() - stored.results.keys()
        for id, result in stored.results.items():
            found = now.results.get(id), now.recipes.get(result.chapter)
            if result.scale != "paper" and found != (result, stored.recipes[result.chapter]):
                drifted.add(id)
    if drifted:
        names = ", ".join(sorted(drifted))
        raise RuntimeError(f"These differ from {paper_size.FILE.name}: {names}")
