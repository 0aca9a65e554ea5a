"""The claims, and the verdicts that executed chapters hold."""

import json
from collections.abc import Iterator
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

MIME_TYPE = "application/vnd.circuitbook.verdict+json"
REPRODUCED, NOT_REPRODUCED, NOT_RUN = "reproduced", "not reproduced", "not run"
OWN_STUDIES = "X"


class Claim(BaseModel):
    id: str
    section: str
    statement: str
    measure: str
    paper: str
    criterion: str


class Result(BaseModel):
    id: str
    scale: str = "laptop"
    measured: float | None = None
    interval: tuple[float, float] | None = None
    verdict: str = NOT_RUN
    chapter: str | None = None
    finding: str = ""
    changes: str = ""
    """The parameters that were changed from the chapter's own."""

    @property
    def ours(self) -> str:
        if self.measured is None:
            return "–"
        interval = " [{:z.3f}, {:z.3f}]".format(*self.interval) if self.interval else ""
        return f"{self.measured:z.3f}{interval}"


@cache
def all_claims() -> dict[str, Claim]:
    entries = yaml.load(Path(__file__).with_suffix(".yaml").read_bytes(), yaml.BaseLoader)
    fields = list(Claim.model_fields)
    return {
        id: Claim(**dict(zip(fields, [id, *rest], strict=True))) for id, rest in entries.items()
    }


def notebook_outputs(path: Path) -> Iterator[dict[str, Any]]:
    try:
        cells = json.loads(path.read_bytes())["cells"]
    except (ValueError, KeyError) as error:
        raise ValueError(f"Cannot read the notebook {path}: {error}") from None
    return (output for cell in cells for output in cell.get("outputs", ()))


def results(book: Path) -> list[Result]:
    """Every claim's verdicts in a folder of executed chapters. An unmeasured claim is "not run"."""
    notebooks = sorted(book.glob("*/*.ipynb"))
    if not notebooks:
        raise ValueError(f"{book} holds no executed chapters, such as sorting/setup.ipynb")
    found = [
        Result(**output["data"][MIME_TYPE] | {"chapter": f"{path.parent.name}/{path.stem}"})
        for path in notebooks
        for output in notebook_outputs(path)
        if MIME_TYPE in output.get("data", ())
    ]
    found = [
        Result(id=r.id, scale=r.scale, chapter=r.chapter) if r.verdict == NOT_RUN else r
        for r in found
    ]
    measured = {result.id for result in found}
    found += [Result(id=id) for id in all_claims() if id not in measured]
    order = list(all_claims())
    return sorted(found, key=lambda result: order.index(result.id))


def as_rows(found: list[Result]) -> list[dict[str, Any]]:
    """What ``circuitbook claims --json`` prints."""
    return [all_claims()[r.id].model_dump() | r.model_dump(mode="json") for r in found]


def badge(verdict: str, id: str = "") -> str:
    """A study of our own has nothing to reproduce, so its badge has another word."""
    text = verdict.replace(REPRODUCED, "supported") if id.startswith(OWN_STUDIES) else verdict
    return f"<span class='badge-verdict {verdict.replace(' ', '-')}'>{escape(text)}</span>"


def card_html(result: Result, heading_html: str, **more: str) -> str:
    """A verdict with the facts behind it, as chapters and the scorecard show it."""
    claim = all_claims()[result.id]
    facts = {
        "Measure": claim.measure,
        "Paper": claim.paper,
        "Ours": result.ours,
        "Criterion": claim.criterion,
        "Scale": result.scale + (f", with {result.changes}" if result.changes else ""),
        **more,
    }
    listed = "".join(
        f"<dt>{name}</dt><dd>{escape(fact)}</dd>" for name, fact in facts.items() if fact
    )
    return (
        f"<div class='verdict' id='{result.id}'><p><b>{result.id}</b> "
        f"{badge(result.verdict, result.id)} "
        f"{heading_html}</p><dl>{listed}</dl></div>"
    )
