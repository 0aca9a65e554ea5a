"""Cell outputs that read well in Jupyter and on the site, and that nbval can compare."""

import html
from dataclasses import dataclass
from math import isnan
from typing import Any

import pandas as pd

from circuitbook.analysis.statistics import Estimate
from circuitbook.notebook import claims


@dataclass(frozen=True)
class Output:
    """One output in several forms, by media type."""

    forms: dict[str, Any]

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return self.forms


def _text(value: object, digits: int, missing: str) -> str:
    if isinstance(value, float | Estimate):
        number = value.value if isinstance(value, Estimate) else value
        return missing if isnan(number) else f"{value:z.{digits}f}"
    return str(value)


def inline(value: object) -> Output:
    # Quoted, because myst-nb evaluates the text, and would read 1,000 as a pair.
    return Output({"text/plain": repr(_text(value, 3, "not measurable"))})


def paragraph(text: str, kind: str) -> Output:
    return Output({"text/html": f"<p class='{kind}'>{html.escape(text)}</p>", "text/plain": text})


def table(frame: pd.DataFrame, digits: int) -> Output:
    """Every row and column. pandas would hide some, and nbval would never see them."""
    text = frame.astype(object).map(_text, digits=digits, missing="–")
    if any(text.index.names):
        text = text.reset_index()
    page = text.rename_axis(columns=None).to_html(index=False, border=0, justify="left")
    return Output({"text/html": page, "text/plain": text.to_csv(index=False, lineterminator="\n")})


def verdict(result: claims.Result) -> Output:
    forms = {
        claims.MIME_TYPE: result.model_dump(mode="json"),
        "text/html": claims.card_html(result, html.escape(result.finding)),
        "text/plain": f"{result.id}: {result.verdict}, {result.ours}. {result.finding}",
    }
    return Output(forms)
