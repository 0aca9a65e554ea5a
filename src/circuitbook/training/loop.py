"""A training run that can stop and resume."""

import json
import math
import time
from collections.abc import Iterator
from functools import lru_cache
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from circuitbook import __version__
from circuitbook.devices import hardware_name
from circuitbook.files import write_atomically
from circuitbook.model import Transformer
from circuitbook.models.card import Card, Provenance, data_seed_for
from circuitbook.models.file import TrainedModel
from circuitbook.models.header import METADATA_KEY, name_in_errors
from circuitbook.models.recipe import Recipe
from circuitbook.models.start import Start
from circuitbook.models.tensors import (
    Weights,
    are_finite,
    copied,
    digest,
    joined,
    part_of,
    require_digest,
)
from circuitbook.tasks.base import CHUNK, TRAINING, Examples, Feed, Task, stream
from circuitbook.tasks.fingerprint import digests, is_built_in
from circuitbook.training.curve import curve_steps, signals
from circuitbook.training.fast.scored_rows import Losses
from circuitbook.training.step import Stepper

CHECKPOINT_SECONDS, CHECKPOINT_SHARE = 15.0, 0.02
"""The shortest time between checkpoints, and the most of a run's time that they may take."""


@lru_cache(maxsize=2)  # runs that advance together on a GPU share their batches
def _shared_draw(task: Task, batch_size: int, data_seed: int, step: int, n_steps: int) -> Examples:
    return Feed(task, batch_size, data_seed).draw(step, n_steps)


class Run:
    """One recipe and seed. With a `checkpoint` path, it resumes from there and keeps it current."""

    def __init__(
        self,
        recipe: Recipe,
        seed: int,
        device: torch.device,
        checkpoint: Path | None = None,
        bfloat16: bool = False,
        start: Start | None = None,
    ) -> None:
        self.recipe, self.seed, self.checkpoint = recipe, seed, checkpoint
        task, self.plan = recipe.task, recipe.training
        self.parent = start.card if start else None
        self.split = start.split_for(task, seed) if start else task.split(seed)
        data_seed = data_seed_for(recipe, seed, self.parent)
        self.feed = task.feed(self.split, self.plan.batch_size, data_seed)
        self.validation, self.seen = task.validation(self.split), task.seen(self.split)
        self.model = Transformer(recipe.model, task.n_tokens, seed).to(device)
        if start:
            self.model.load_state_dict(start.weights)
        self.stepper = Stepper(self.model, self.plan, self.feed.layout, bfloat16)
        self.marks = {0, self.plan.last_step, *curve_steps(self.plan, CHUNK)}
        """The steps whose weights may become the model's. Snapshots add none to them."""
        self.step, self.kept_step, self.seconds = 0, 0, 0.0
        self.diverged_at: int | None = None
        self.points: list[dict[str, float]] = []
        self.kept: Weights = {}
        self.snapshots: dict[int, Weights] = {}
        if checkpoint and checkpoint.exists():
            self._restore(checkpoint)
        else:
            self._record(0)

    def chunks(self) -> Iterator[None]:
        """Train to the end, pausing after each chunk is launched, so that runs can take turns."""
        last, tick, ahead = self.plan.last_step, time.monotonic(), None
        due = tick + CHECKPOINT_SECONDS
        fixed_order = type(self.feed).observe is Feed.observe and not self.feed.state
        while self.step < last and self.diverged_at is None:
            end = min(self.step + CHUNK, last)
            pending = self._launch(ahead or self._draw(self.step), end)
            yield
            # A GPU is still working on this chunk, so drawing the next costs it nothing.
            ahead = self._draw(end) if fixed_order and end < last else None
            losses, self.step = pending.cpu(), end
            if not losses.isfinite().all():
                self.diverged_at = self.step
                return
            if end < last:
                self.feed.observe(losses)
            if end in self.marks or end in self.plan.snapshots:
                self._record(end)
            now = time.monotonic()
            self.seconds, tick = self.seconds + now - tick, now
            if self.checkpoint and now >= due:
                self._save(self.checkpoint)
                due = now + max(CHECKPOINT_SECONDS, (time.monotonic() - now) / CHECKPOINT_SHARE)

    def _draw(self, step: int) -> Examples:
        """The whole run's chunk, even if this one stops inside it: a smaller draw would differ."""
        feed, n_steps = self.feed, min(CHUNK, self.plan.steps - step)
        if type(feed) is Feed and is_built_in(feed.task):
            return _shared_draw(feed.task, feed.batch_size, feed.data_seed, step, n_steps)
        return feed.draw(step, n_steps)

    def _launch(self, examples: Examples, end: int) -> Losses:
        """Take a chunk's steps up to `end`, and any snapshots on the way."""
        first, size, losses = self.step, self.plan.batch_size, []
        if self.recipe.model.dropout:
            torch.manual_seed(stream(TRAINING, self.seed, first, 0).integers(2**63))
        inside = [step for step in self.plan.snapshots if first < step < end]
        for start, stop in pairwise([first, *inside, end]):
            batches = examples[(start - first) * size : (stop - first) * size]
            losses.append(self.stepper.run(batches, start))
            if stop < end:
                self._record(stop)
        return torch.cat(losses)

    def result(self) -> TrainedModel:
        device = self.model.device
        versions = {"circuitbook": __version__} | {n: version(n) for n in ("torch", "numpy")}
        code = digests(self.recipe.task, self.split, self.plan.steps, self.plan.batch_size)
        card = Card(
            **dict(self.recipe),
            seed=self.seed,
            split=self.split,
            curve={name: [point[name] for point in self.points] for name in self.points[0]},
            kept_step=self.kept_step,
            diverged_at=self.diverged_at,
            parent=self.parent,
            provenance=Provenance(
                versions=versions | code,
                device=device.type,
                hardware=hardware_name(device),
                precision="bfloat16" if self.stepper.in_bfloat16 else "float32",
                seconds=round(self.seconds, 1),
            ),
        )
        return TrainedModel(card, self.kept, self.snapshots)

    def _measure(self) -> dict[str, float] | None:
        """A point of the curve, if the model is still finite."""
        point = signals(self.model, self.validation, self.plan.curve_ablations)
        if self.seen:
            trained = signals(self.model, self.seen, False)
            point |= {f"training_{name}": trained[name] for name in ("loss", "sample_accuracy")}
        return point if all(map(math.isfinite, point.values())) else None

    def _record(self, step: int) -> None:
        weights = copied(self.model.state_dict())
        point = self._measure() if are_finite(weights) else None
        if point is None:
            if step in self.marks:
                self.diverged_at = step
            return
        self.points.append({"step": step, **point})
        if step in self.plan.snapshots:
            self.snapshots[step] = weights
        if step in self.marks and self._is_the_one_to_keep(step):
            self.kept, self.kept_step = weights, step

    def _is_the_one_to_keep(self, step: int) -> bool:
        if self.plan.keep == "last" or self.plan.stop_at is not None:
            return True
        rivals = (point for point in self.points if point["step"] in self.marks)
        return max(rivals, key=lambda p: (p["token_accuracy"], -p["loss"]))["step"] == step

    def _save(self, path: Path) -> None:
        parts = {
            "model": self.model.state_dict(),
            "kept": self.kept,
            "optimizer": self.stepper.state(),
            "feed": self.feed.state,
            **{f"step-{step}": weights for step, weights in self.snapshots.items()},
        }
        tensors = {name: tensor.to("cpu", copy=True) for name, tensor in joined(parts).items()}
        progress = [self.step, self.kept_step, self.seconds, self.diverged_at, self.points]
        metadata = {METADATA_KEY: json.dumps(progress), "digest": digest(tensors)}
        write_atomically(path, safetensors.torch.save(tensors, metadata))

    def _restore(self, path: Path) -> None:
        with name_in_errors(path, "checkpoint"), safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            progress = json.loads(metadata.get(METADATA_KEY, "[]"))
            self.step, self.kept_step, self.seconds, self.diverged_at, self.points = progress
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            if "digest" in metadata:
                require_digest(tensors, metadata["digest"])
            self.model.load_state_dict(part_of(tensors, "model"))
            self.stepper.restore(part_of(tensors, "optimizer"))
            self.kept, self.feed.state = part_of(tensors, "kept"), part_of(tensors, "feed")
            for step in self.plan.snapshots:
                if weights := part_of(tensors, f"step-{step}"):
                    self.snapshots[step] = weights
