"""Measuring the scorecard's column "at the paper's size", and checking it for drift."""

from pathlib import Path
from tempfile import TemporaryDirectory

from circuitbook.files import write_atomically
from circuitbook.notebook import paper_size
from circuitbook.notebook.verdicts import NOT_RUN
from circuitbook.publish.scorecard import notebook_outputs, results
from circuitbook.publish.site import execute_all


def read(folder: Path) -> paper_size.Column:
    """The verdicts in a folder of executed chapters, and the models that each chapter studied."""
    found = {result.id: result for result in results(folder) if result.verdict != NOT_RUN}

    def recipe(chapter: str | None) -> str:
        outputs = notebook_outputs(folder / f"{chapter}.ipynb")
        return " ".join(
            o["data"]["text/plain"] for o in outputs if o.get("metadata") == {"name": "models"}
        )

    return paper_size.Column(
        recipes={r.chapter: recipe(r.chapter) for r in found.values()}, results=found
    )


def measure() -> paper_size.Column:
    """The book's own chapters, run on the shipped models of the paper's size."""
    with TemporaryDirectory() as scratch:
        execute_all(paper_size.CHAPTERS, {"group": paper_size.GROUP}, Path(scratch))
        return read(Path(scratch))


def refresh(folder: Path | None = None) -> None:
    """Measure the column again, or let a paper-scale run's verdicts replace its own."""
    if folder is None:
        column = measure()
    else:
        run, old = read(folder), paper_size.stored()
        if {result.scale for result in run.results.values()} != {"paper"}:
            raise ValueError(f"{folder} must hold verdicts at paper scale, and no others")
        column = paper_size.Column(
            recipes=old.recipes | run.recipes, results=old.results | run.results
        )
    write_atomically(paper_size.FILE, (column.model_dump_json(indent=1) + "\n").encode())


def check() -> None:
    """Verdicts from a paper-scale run are left out, because their models are not shipped."""
    now, stored = measure(), paper_size.stored()
    drifted = [
        id
        for id, result in stored.results.items()
        if result.scale != "paper"
        and (now.results.get(id), now.recipes.get(result.chapter))
        != (result, stored.recipes[result.chapter])
    ]
    if drifted := drifted + sorted(now.results.keys() - stored.results.keys()):
        raise RuntimeError(f"These differ from {paper_size.FILE.name}: {', '.join(drifted)}")
