"""Measuring the scorecard's column "at the paper's size", and checking it for drift."""

from pathlib import Path
from tempfile import TemporaryDirectory

from circuitbook.files import write_atomically
from circuitbook.notebook import paper_size
from circuitbook.notebook.departures import describe_models
from circuitbook.publish.scorecard import results
from circuitbook.publish.site import execute_all
from circuitbook.training.library import load_all


def measure() -> paper_size.Column:
    """The book's own chapters, run on the larger models."""
    with TemporaryDirectory() as scratch:
        execute_all(paper_size.CHAPTERS, {"group": paper_size.GROUP}, Path(scratch))
        found = {result.id: result for result in results(Path(scratch)) if result.chapter}
    models = load_all(paper_size.GROUP, device="cpu")
    return paper_size.Column(
        recipe=describe_models(paper_size.GROUP, "laptop", models), results=found
    )


def refresh() -> None:
    write_atomically(paper_size.FILE, (measure().model_dump_json(indent=1) + "\n").encode())


def check() -> None:
    now, stored = measure(), paper_size.stored()
    ids = sorted(now.results.keys() | stored.results.keys())
    drifted = [id for id in ids if now.results.get(id) != stored.results.get(id)]
    if drifted := drifted + ["the models"] * (now.recipe != stored.recipe):
        raise RuntimeError(f"These differ from {paper_size.FILE.name}: {', '.join(drifted)}")
