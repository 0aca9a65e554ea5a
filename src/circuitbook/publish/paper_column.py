"""Measuring the verdicts on other models than the chapters' own, and checking them for drift."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from circuitbook.files import write_atomically
from circuitbook.notebook import paper_size
from circuitbook.notebook.paper_size import Column, Columns
from circuitbook.notebook.verdicts import NOT_RUN
from circuitbook.publish.scorecard import column
from circuitbook.publish.site import execute_all


def _on(group: str, chapters: Sequence[str]) -> Column:
    with TemporaryDirectory() as scratch:
        execute_all(chapters, {"group": group}, Path(scratch))
        return column(Path(scratch))


def measure() -> Columns:
    small = _on(paper_size.SMALL, paper_size.CHAPTERS)
    return Columns(small=small, larger=_on(paper_size.LARGER, paper_size.POOLED))


def refresh(folder: Path | None = None) -> None:
    """Measure both columns again, or let a paper-scale run's verdicts join the second."""
    if folder is None:
        columns = measure()
    else:
        run, columns = column(folder), paper_size.stored().model_copy(deep=True)
        if {result.scale for result in run.results.values()} != {"paper"}:
            raise ValueError(f"{folder} must hold verdicts at paper scale, and no others")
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
