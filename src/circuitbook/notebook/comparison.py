"""The `compare` parameter: the same chapter on a second group, in this process."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from IPython.utils.capture import capture_output

from circuitbook.notebook.cell_outputs import table
from circuitbook.notebook.run import Run, another_run, current_run
from circuitbook.notebook.sources import PARAMETERS, read_source, tags

_SHARED = {"scale", "device", "n_sequences", "n_events"}
"""The second group keeps its own seeds and recipe."""


def run_quietly(chapter: str, parameters: Mapping[str, Any]) -> Run:
    """Execute a chapter's source with no kernel, in variables of its own, and show nothing."""
    variables = {"__name__": "__main__"}
    with another_run(), capture_output(stderr=False):
        for cell in read_source(chapter).cells:
            if cell.cell_type == "code":
                exec(cell.source, variables)
            if PARAMETERS in tags(cell):
                variables.update(parameters)
        return current_run()


def show_comparison(chapter: str, group: str) -> None:
    ours = current_run()
    shared = ours.settings.model_dump(include=_SHARED.intersection(ours.names))
    theirs = run_quietly(chapter, shared | {"group": group})
    rows = []
    for id, result in ours.results.items():
        if id in theirs.results:
            both = (f"{each.in_words}, {each.headline}" for each in (theirs.results[id], result))
            rows.append((id, result.claim.measure, *both))
    table(pd.DataFrame(rows, columns=["claim", "measure", group, "this run"]))
