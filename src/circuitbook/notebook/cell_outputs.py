"""Cell outputs that read alike in Jupyter, on GitHub and on the site, and that nbval compares."""

import base64
import gzip
import inspect
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from html import escape
from math import isnan
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure

from circuitbook.analysis.statistics import Estimate
from circuitbook.notebook import style
from circuitbook.notebook.environment import EXPORT_VARIABLE, SVG
from circuitbook.templates import without_mathematics


@dataclass(frozen=True, repr=False)
class Output:
    """One output in several forms, by media type. A script prints the plain one."""

    forms: dict[str, Any]
    metadata: dict[str, Any] | None = None

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        return self.forms, self.metadata or {}

    def __repr__(self) -> str:
        return str(self.forms["text/plain"])


def as_text(value: object, digits: int = 3, missing: str = "–") -> str:
    if isinstance(value, float | Estimate):
        number = value.value if isinstance(value, Estimate) else value
        return missing if isnan(number) else f"{value:z.{digits}f}"
    return str(value)


def show(output: Output) -> None:
    display(output)


def small_print(text: str, name: str = "") -> Output:
    page = without_mathematics(f"<p class='run-note'><small>{escape(text)}</small></p>")
    return Output({"text/html": page, "text/plain": text}, {"name": name} if name else {})


def note(text: str) -> None:
    """Show plain text in small print."""
    display(small_print(text))


def say(markdown: str, name: str = "") -> None:
    """Show a sentence with the run's own numbers. A page of the site can ask for its `name`."""
    # Outside code, only a superscript's or a subscript's tag may be HTML.
    tag = r"(\\.|(?<!`)`[^`\n]+`(?!`))|<(?=[a-zA-Z/!?])(?!/?su[bp]>)"
    forms = {"text/markdown": re.sub(tag, lambda found: found[1] or "&lt;", markdown)}
    display(Output(forms | {"text/plain": markdown}, {"name": name} if name else {}))


def _with_labels(frame: pd.DataFrame) -> pd.DataFrame:
    """Its row labels as columns, unless they have no name and only count the rows."""
    named = any(name is not None for name in frame.index.names)
    counts_rows = frame.index.equals(pd.RangeIndex(len(frame)))
    names = [f"{name} (row)" if name in frame.columns else name for name in frame.index.names]
    return frame.rename_axis(names).reset_index(drop=counts_rows and not named)


def _with_flat_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """A CSV has one line of headings, so ``("accuracy", "mean")`` becomes "accuracy mean"."""
    if frame.columns.nlevels == 1:
        return frame
    return frame.set_axis([" ".join(map(str, parts)).strip() for parts in frame.columns], axis=1)


def table(frame: pd.DataFrame, digits: int = 3) -> None:
    """Show every row and column. pandas would hide some, and nbval would never see them."""
    text = _with_labels(frame.astype(object).map(as_text, digits=digits)).astype(str)
    text = text.rename(columns=lambda name: re.sub(r"(?<=[a-z]{2})_", " ", str(name)))
    text.columns.names = [None] * text.columns.nlevels
    forms = {
        "text/html": without_mathematics(text.to_html(index=False, border=0, justify="left")),
        "text/plain": text.to_csv(index=False, lineterminator="\n"),
    }
    display(Output(forms))


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    formula = isinstance(cell, str) and re.match(r"\s*(?![+-]?[\d.eE+-]*$)[=+@-]", cell)
    return f"'{cell}" if formula else cell


def _csv(panels: Mapping[str, pd.DataFrame], **options: Any) -> bytes:
    flat = {name: _with_labels(_with_flat_columns(panel)) for name, panel in panels.items()}
    whole = pd.concat(flat, names=["panel"]).droplevel(1).rename(index=_inert, columns=_inert)
    whole = whole.apply(lambda own: own if own.dtype.kind in "biuf" else own.map(_inert))
    return str(whole.to_csv(index=len(panels) > 1, lineterminator="\n", **options)).encode()


def figure(
    name: str,
    drawing: Figure,
    data: pd.DataFrame | Mapping[str, pd.DataFrame],
    caption: str,
    alt: str = "",
    main: bool = False,
) -> None:
    """Show a figure and its caption. ``circuitbook run`` and the site also save it, with its data.

    `data` is one table, or one for each named panel, and is empty for a diagram. A page opens with
    its `main` figure.
    """
    if not re.fullmatch(r"[\w-]+", name):
        raise ValueError(f"A figure's name becomes a file's, so {name!r} needs letters and digits")
    panels = {name: data} if isinstance(data, pd.DataFrame) else data
    if folder := os.environ.get(EXPORT_VARIABLE):
        if Path(folder, f"{name}.svg").exists():
            raise ValueError(f"Two figures are named {name!r}, and one would replace the other")
        for kind, date in (("svg", "Date"), ("pdf", "CreationDate")):  # or no two runs are equal
            drawing.savefig(Path(folder, f"{name}.{kind}"), metadata={date: None})
        if any(len(panel.columns) for panel in panels.values()):
            Path(folder, f"{name}.csv").write_bytes(_csv(panels))
    packed = base64.b64encode(gzip.compress(_csv(panels, float_format="%.5g"), 6, mtime=0))
    about = {"name": name, "alt": alt or caption, "main": main, "csv.gz": packed.decode()}
    display(Output({SVG: style.svg(drawing), "text/plain": f"<figure {name}>"}, about))
    say(" ".join(caption.split()), "caption")


def source(*functions: Callable[..., Any]) -> None:
    """Show the code of some functions or classes, folded, one click away."""
    for function in functions:
        name, code = f"{function.__module__}.{function.__qualname__}", inspect.getsource(function)
        summary = f"<summary>The source of <code>{name}</code></summary>"
        page = f"<details class='source'>{summary}<pre>{escape(code)}</pre></details>"
        display(Output({"text/html": page, "text/plain": f"<source of {name}>"}))
