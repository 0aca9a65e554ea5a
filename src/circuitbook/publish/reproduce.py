"""From a GPU to a second scorecard: a loop over what `train` and `run` already do."""

import json
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from circuitbook.devices import choose_device, hardware_name
from circuitbook.files import write_atomically
from circuitbook.models.store import Store
from circuitbook.notebook.paths import NOTEBOOKS
from circuitbook.parsing import Checked, format_ranges
from circuitbook.training.cost import format_duration
from circuitbook.training.groups import conditions
from circuitbook.training.library import jobs_for
from circuitbook.training.sweep import missing, seconds_for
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


def price(scale: str, device: str, hours: float | None) -> list[dict[str, str]]:
    """For each stage, what is left to train, and roughly when it would end."""
    where, store, rows, total = choose_device(device), Store(), [], 0.0
    counted: set[Path] = set()
    for stage in stages(scale):
        todo = [j for j in missing(stage.jobs(scale), store) if j.file(store, "") not in counted]
        counted.update(job.file(store, "") for job in todo)
        total += seconds_for(todo, where)
        changes = (f"{name}={value}" for name, value in stage.settings.items())
        row = {"stage": " ".join([*stage.groups, *changes]), "models": str(len(todo))}
        row[f"ends after, on {hardware_name(where)}"] = format_duration(total) if total else "done"
        if hours:
            row["in time"] = "yes" if total <= TRAINING_SHARE * 3600 * hours else "no"
        rows.append(row)
    return rows


def _command(words: list[str], parameters: Mapping[str, Any], deadline: float) -> int | None:
    """A command's exit status, or None if the time ran out. Its workers end when it does."""
    options = [word for pair in parameters.items() for word in ("-p", *map(str, pair))]
    if (left := deadline - time.monotonic()) > 0:
        with suppress(subprocess.TimeoutExpired):
            return subprocess.run(
                [sys.executable, "-m", "circuitbook", *words, *options], timeout=left
            ).returncode
    return None


def reproduce(hours: float, out: Path, scale: str = "paper", device: str = "auto") -> bool:
    """Go through the stages until the time is up. Returns whether all of them are done."""
    start, store, device = time.monotonic(), Store(), str(choose_device(device))
    end_of_training, end = (start + 3600 * hours * share for share in (TRAINING_SHARE, 1))
    record: dict[str, Any] = (
        json.loads((out / RECORD).read_bytes()) if (out / RECORD).exists() else {"scale": scale}
    )
    if record["scale"] != scale:
        raise ValueError(f"{out} holds a run at {record['scale']} scale. Choose another --out.")
    write_atomically(out / RECORD, json.dumps(record).encode())  # a bad folder fails at once
    for index, stage in enumerate(stages(scale)):
        jobs, seeds = stage.jobs(scale), ["--seeds", stage.seeds] if stage.seeds else []
        words = ["train", *stage.groups, "--scale", scale, "--device", device, *seeds]
        failed = bool(missing(jobs, store) and _command(words, stage.settings, end_of_training))
        lacking = {job.seed for job in missing(jobs, store)}
        ready = [job.seed for job in jobs if job.seed not in lacking]
        parameters = {"scale": scale, "device": device} | stage.settings | stage.parameters
        if lacking or stage.seeds:
            parameters["seeds"] = format_ranges(set(ready))
        for chapter in stage.chapters if ready else ():
            made = all((out / f"{chapter}.{kind}").exists() for kind in ("ipynb", "html"))
            earlier, n_models = record[chapter] if made and chapter in record else (-1, 0)
            # A stage that is part done replaces an earlier result only with more models.
            if index >= earlier and (len(ready) > n_models or (index > earlier and not lacking)):
                status = _command(["run", chapter, "--out", str(out)], parameters, end)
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
