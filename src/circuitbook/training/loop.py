"""A training run that can stop and resume."""

import json
import math
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from circuitbook import __version__
from circuitbook.devices import hardware_name
from circuitbook.files import write_atomically
from circuitbook.model import Transformer
from circuitbook.models.file import METADATA_KEY, Card, Provenance, TrainedModel, name_in_errors
from circuitbook.models.recipe import Recipe
from circuitbook.tasks.base import CHUNK, TRAINING, Examples, Feed, stream
from circuitbook.tasks.fingerprint import fingerprint, is_built_in
from circuitbook.training.curve import curve_steps, signals
from circuitbook.training.step import Stepper

CHECKPOINT_SECONDS, CHECKPOINT_SHARE = 15.0, 0.02
"""The shortest time between checkpoints, and the most of a run's time that they may take."""


class Run:
    """One recipe and seed. With a `checkpoint` path, it resumes from there and keeps it current."""

    def __init__(
        self,
        recipe: Recipe,
        seed: int,
        device: torch.device,
        checkpoint: Path | None = None,
        bfloat16: bool = False,
    ) -> None:
        self.recipe, self.seed, self.checkpoint = recipe, seed, checkpoint
        task, self.plan = recipe.task, recipe.training
        self.split = task.split(seed)
        self.feed = task.feed(self.split, self.plan.batch_size, self.plan.data_seed)
        self.validation, self.seen = task.validation(self.split), task.seen(self.split)
        self.model = Transformer(recipe.model, task.n_tokens, seed).to(device)
        self.stepper = Stepper(self.model, self.plan, self.feed.layout, bfloat16)
        self.step, self.kept_step, self.seconds = 0, 0, 0.0
        self.diverged_at: int | None = None
        self.points: list[dict[str, float]] = []
        self.kept: dict[str, Tensor] = {}
        if checkpoint and checkpoint.exists():
            self._restore(checkpoint)
        else:
            self._record()

    def chunks(self) -> Iterator[None]:
        """Train to the end, pausing after each chunk is launched, so that runs can take turns."""
        marks = curve_steps(self.plan, CHUNK)
        tick, ahead = time.monotonic(), None
        due = tick + CHECKPOINT_SECONDS
        fixed_order = type(self.feed).observe is Feed.observe and not self.feed.state
        while self.step < self.plan.steps and self.diverged_at is None:
            if self.recipe.model.dropout:
                torch.manual_seed(stream(TRAINING, self.seed, self.step, 0).integers(2**63))
            pending = self.stepper.run(ahead or self._draw(self.step), self.step)
            yield
            end = min(self.step + CHUNK, self.plan.steps)
            # A GPU is still working on this chunk, so drawing the next costs it nothing.
            ahead = self._draw(end) if fixed_order and end < self.plan.steps else None
            losses, self.step = pending.cpu(), end
            if not losses.isfinite().all():
                self.diverged_at = self.step
                return
            self.feed.observe(losses)
            if self.step in marks:
                self._record()
            now = time.monotonic()
            self.seconds, tick = self.seconds + now - tick, now
            if self.checkpoint and now >= due:
                self._save(self.checkpoint)
                due = now + max(CHECKPOINT_SECONDS, (time.monotonic() - now) / CHECKPOINT_SHARE)

    def _draw(self, step: int) -> Examples:
        return self.feed.draw(step, min(CHUNK, self.plan.steps - step))

    def result(self) -> TrainedModel:
        device, task = self.model.device, self.recipe.task
        versions = {"circuitbook": __version__} | {n: version(n) for n in ("torch", "numpy")}
        if not is_built_in(task):
            versions["task"] = fingerprint(task, self.split)
        card = Card(
            **dict(self.recipe),
            seed=self.seed,
            split=self.split,
            curve={name: [point[name] for point in self.points] for name in self.points[0]},
            kept_step=self.kept_step,
            diverged_at=self.diverged_at,
            provenance=Provenance(
                versions=versions,
                device=device.type,
                hardware=hardware_name(device),
                precision="bfloat16" if self.stepper.in_bfloat16 else "float32",
                seconds=round(self.seconds, 1),
            ),
        )
        return TrainedModel(card, self.kept)

    def _record(self) -> None:
        point = signals(self.model, self.validation, self.plan.curve_ablations)
        if self.seen:
            trained = signals(self.model, self.seen, False)
            point |= {f"training_{name}": trained[name] for name in ("loss", "sample_accuracy")}
        weights = {name: w.half() for name, w in self.model.state_dict().items()}
        storable = torch.cat([w.flatten() for w in weights.values()]).isfinite().all()
        if not storable or not all(map(math.isfinite, point.values())):
            self.diverged_at = self.step
            return
        self.points.append({"step": self.step, **point})
        best = max(self.points, key=lambda p: (p["token_accuracy"], -p["loss"]))
        if self.plan.keep == "last" or best["step"] == self.step:
            self.kept, self.kept_step = weights, self.step

    def _save(self, path: Path) -> None:
        parts = {
            "model": self.model.state_dict(),
            "kept": self.kept,
            "optimizer": self.stepper.state(),
            "feed": self.feed.state,
        }
        tensors = {
            f"{part}/{k}": v.to("cpu", copy=True)
            for part, own in parts.items()
            for k, v in own.items()
        }
        progress = [self.step, self.kept_step, self.seconds, self.diverged_at, self.points]
        metadata = {METADATA_KEY: json.dumps(progress)}
        write_atomically(path, safetensors.torch.save(tensors, metadata))

    def _restore(self, path: Path) -> None:
        with name_in_errors(path, "checkpoint"), safetensors.safe_open(path, "pt") as file:
            progress = json.loads((file.metadata() or {}).get(METADATA_KEY, "[]"))
            self.step, self.kept_step, self.seconds, self.diverged_at, self.points = progress

            def part(prefix: str) -> dict[str, Tensor]:
                keys = (key for key in file.keys() if key.startswith(prefix))  # noqa: SIM118
                return {key.removeprefix(prefix): file.get_tensor(key).clone() for key in keys}

            self.model.load_state_dict(part("model/"))
            self.stepper.restore(part("optimizer/"))
            self.kept, self.feed.state = part("kept/"), part("feed/")
