"""From a GPU to a second scorecard: a loop over what `train` and `run` already do."""

import json
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
import yaml

from circuitbook.devices import choose_device, hardware_name, idle_card
from circuitbook.files import write_atomically
from circuitbook.models.store import Store
from circuitbook.notebook.paths import NOTEBOOKS
from circuitbook.parsing import Checked, format_ranges
from circuitbook.training.cost import format_duration
from circuitbook.training.groups import conditions
from circuitbook.training.library import jobs_for
from circuitbook.training.sweep import TrainingError, missing, seconds_for, train_missing
from circuitbook.training.worker import Job

TRAINING_SHARE = 0.9
"""Training stops after this share of the time, so that its last models can still be scored."""
RECORD = "reproduce.json"
"""For each chapter in the folder, the stage that it came from and its number of models."""


class Stage(Checked):
    groups: list[str]
    chapters: list[str]
    seeds: str | None = None
    settings: dict[str, Any] = {}  # noqa: RUF012
    parameters: dict[str, Any] = {}  # noqa: RUF012

    def jobs(self, scale: str) -> list[Job]:
        return jobs_for(
            c
            for group in self.groups
            for c in conditions(group, scale, self.seeds, **self.settings)
        )


def stages(scale: str) -> list[Stage]:
    declared = yaml.safe_load((NOTEBOOKS / "reproduce.yaml").read_bytes())
    return [Stage(**stage) for stage in declared[scale]]


def _device(name: str) -> torch.device:
    """Hours that were rented for a card must not go to the CPU beside it."""
    if name == "auto" and (reason := idle_card()):
        raise ValueError(f"The GPU cannot be used: {reason}. To go on anyway, give --device cpu.")
    return choose_device(name)


def price(scale: str, device: str, hours: float | None) -> list[dict[str, str]]:
    """For each stage, what is left to train, and roughly when it would end."""
    where, store, rows, total = _device(device), Store(), [], 0.0
    counted: set[Path] = set()
    for stage in stages(scale):
        todo = [j for j in missing(stage.jobs(scale), store) if j.file(store, "") not in counted]
        counted.update(job.file(store, "") for job in todo)
        total += seconds_for(todo, store, where)
        changes = (f"{name}={value}" for name, value in stage.settings.items())
        row = {"stage": " ".join([*stage.groups, *changes]), "models": str(len(todo))}
        row[f"ends after, on {hardware_name(where)}"] = format_duration(total) if total else "done"
        if hours:
            row["in time"] = "yes" if total <= TRAINING_SHARE * 3600 * hours else "no"
        rows.append(row)
    return rows


def outlook(scale: str, store: Store, device: torch.device, seconds: float) -> str:
    """What to expect if the time is too short for the first stage that is left."""
    for stage in stages(scale):
        if todo := missing(stage.jobs(scale), store):
            break
    needed = seconds_for(todo, store, device)
    if needed <= seconds:
        return ""
    each = (seconds_for([job], store, device) for job in todo)
    n_ended = sum(end <= seconds for end in accumulate(each))
    return (
        f"On {hardware_name(device)}, the {len(todo)} models left of {', '.join(stage.groups)} "
        f"take roughly {format_duration(needed)}. Expect about {n_ended} in this time, and no "
        "verdict on a claim that needs more. Repeating the command goes on from there."
    )


def _run_chapter(
    chapter: str, parameters: Mapping[str, Any], out: Path, deadline: float
) -> int | None:
    """The command's exit status, or None if the time ran out."""
    options = [word for pair in parameters.items() for word in ("-p", *map(str, pair))]
    command = [sys.executable, "-m", "circuitbook", "run", chapter, "--out", str(out), *options]
    if (left := deadline - time.monotonic()) > 0:
        with suppress(subprocess.TimeoutExpired):
            return subprocess.run(command, timeout=left).returncode
    return None


def _is_whole(out: Path, chapter: str) -> bool:
    """Whether a chapter's executed notebook and its page are there, to their ends."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        cells = json.loads((out / f"{chapter}.ipynb").read_bytes())["cells"]
        page = (out / f"{chapter}.html").read_bytes()
        return any(cell.get("outputs") for cell in cells) and b"</html>" in page
    return False


def _read_record(out: Path, scale: str) -> dict[str, Any]:
    record: dict[str, Any] = (
        json.loads((out / RECORD).read_bytes()) if (out / RECORD).exists() else {"scale": scale}
    )
    if record["scale"] != scale:
        raise ValueError(f"{out} holds a run at {record['scale']} scale. Choose another --out.")
    write_atomically(out / RECORD, json.dumps(record).encode())  # a bad folder fails at once
    return record


def reproduce(hours: float, out: Path, scale: str = "paper", device: str = "auto") -> bool:
    """Go through the stages until the time is up. Returns whether all of them are done."""
    start, store, where = time.monotonic(), Store(), _device(device)
    end_of_training, end = (start + 3600 * hours * share for share in (TRAINING_SHARE, 1))
    record = _read_record(out, scale)
    if warning := outlook(scale, store, where, end_of_training - start):
        print(warning, file=sys.stderr, flush=True)
    for index, stage in enumerate(stages(scale)):
        jobs, failed = stage.jobs(scale), False
        try:
            train_missing(jobs, store, where, deadline=end_of_training)
        except TrainingError as error:  # the models that did end are still scored
            print(error, file=sys.stderr, flush=True)
            failed = True
        lacking = {job.seed for job in missing(jobs, store)}
        ready = [job.seed for job in jobs if job.seed not in lacking]
        parameters = {"scale": scale, "device": str(where)} | stage.settings | stage.parameters
        if lacking or stage.seeds:
            parameters["seeds"] = format_ranges(set(ready))
        for chapter in stage.chapters if ready else ():
            is_made = chapter in record and _is_whole(out, chapter)
            earlier, n_models = record[chapter] if is_made else (-1, 0)
            # A stage that is part done replaces an earlier result only with more models.
            if index >= earlier and (len(ready) > n_models or (index > earlier and not lacking)):
                status = _run_chapter(chapter, parameters, out, end)
                if status is None:
                    return False
                failed |= bool(status)
                if not status:
                    record[chapter] = index, len(ready)
                    write_atomically(out / RECORD, json.dumps(record).encode())
        if failed:
            raise RuntimeError("A step failed, as reported above. Repeat the command to go on.")
        if lacking:
            return False
    return True
