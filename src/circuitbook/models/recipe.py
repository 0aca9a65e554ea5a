"""A recipe: everything but the seed that decides a trained model."""

import hashlib
import json
import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from circuitbook.config import ModelConfig
from circuitbook.parsing import (
    AnyCase,
    Bool,
    Checked,
    Float,
    Fraction,
    Int,
    Listed,
    Ranges,
    Seed,
    explain,
    unknown,
)
from circuitbook.tasks import Task

MAX_ACTIVATIONS = 20_000_000_000

MAX_SNAPSHOT_VALUES = 2_000_000_000
MOST_WARMUP = 0.9
"""The share of a run past which a warm-up leaves the rate too few steps to fall."""
SHAPE = ("n_layers", "d_model", "n_heads", "mlp_ratio", "n_positions", "tied")
"""The settings that a run shares with any model that it starts from."""

Beta = Annotated[Float, Field(ge=0, lt=1)]
Step = Annotated[Int, Field(ge=0)]
Steps = Annotated[tuple[Step, ...], Ranges, AfterValidator(lambda s: tuple(sorted(set(s))))]


class Training(Checked):
    """How to optimise. The defaults are the sorting paper's."""

    steps: Int = Field(default=60_000, ge=1, le=100_000_000)
    batch_size: Int = Field(default=4096, ge=1, le=262_144)
    optimizer: Annotated[Literal["adamw", "muon"], AnyCase] = "adamw"
    """With ``muon``, the blocks' matrices use Muon and the rest use AdamW without decay."""
    learning_rate: Float = Field(default=0.03, gt=0)
    final_rate: Float = Field(default=1e-6, ge=0)
    warmup_steps: Int = Field(default=200, ge=0)
    schedule: Annotated[Literal["cosine", "linear"], AnyCase] = "cosine"
    hold: Fraction = 0.0
    """The share of all steps that pass before the rate starts to fall."""
    betas: Annotated[tuple[Beta, Beta], Listed] = (0.9, 0.95)
    weight_decay: Float = Field(default=0.0, ge=0)
    clip_norm: Float = Field(default=0.0, ge=0)
    """The largest gradient norm; 0 for no clipping."""
    data_seed: Seed = 1337
    keep: Annotated[Literal["last", "best"], AnyCase] = "last"
    """``best`` keeps the point of the curve with the highest validation token accuracy."""
    curve_points: Int = Field(default=16, ge=1, le=10_000)
    curve_ablations: Bool = True
    snapshots: Steps = ()
    """The steps after which the weights are kept too, for `TrainedModel.at`."""
    stop_at: Step | None = None
    """A step at which to end, on the schedule of all `steps`. The model is that step's."""

    @model_validator(mode="after")
    def _within_the_run(self) -> Self:
        if self.last_step > self.steps:
            raise ValueError(f"stop_at = {self.stop_at} is past the run's steps = {self.steps}")
        if self.snapshots and self.snapshots[-1] > self.last_step:
            raise ValueError(
                f"snapshots has step {self.snapshots[-1]}, but the run ends at {self.last_step}"
            )
        return self

    @property
    def last_step(self) -> int:
        return self.steps if self.stop_at is None else self.stop_at

    def require_fall(self) -> None:
        """Refuse to train a run that would end before its rate can fall."""
        is_constant = self.hold == 1 or self.final_rate == self.learning_rate
        if self.warmup_steps > self.steps * (1 if is_constant else MOST_WARMUP):
            raise ValueError(
                f"With steps = {self.steps}, warmup_steps = {self.warmup_steps} leaves the "
                f"learning rate no time to fall. Lower warmup_steps, say to {self.steps // 10}, "
                "or use stop_at to end a longer run early."
            )

    def rate(self, step: int) -> float:
        if step < self.warmup_steps:
            return self.learning_rate * (step + 1) / self.warmup_steps
        start = max(self.warmup_steps, self.hold * self.steps)
        done = max(0.0, step - start) / max(1.0, self.steps - start)
        left = 1 - done if self.schedule == "linear" else (1 + math.cos(math.pi * done)) / 2
        return self.final_rate + (self.learning_rate - self.final_rate) * left


class Recipe(Checked):
    """A task, a model and a way to train it."""

    task: Task
    model: ModelConfig = ModelConfig()
    training: Training = Training()
    start: "Recipe | str | None" = None
    """Where the weights start, if not at random: at the same seed's model of another recipe, or
    at the weights with this digest. `circuitbook.train` sets it."""

    @field_validator("task", mode="before")
    @classmethod
    def _read_task(cls, task: Any) -> Any:
        return Task.create(**task) if isinstance(task, dict) else task

    @field_serializer("task")
    def _write_task(self, task: Task) -> dict[str, Any]:
        return {"name": task.key, **task.model_dump(mode="json")}

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        model, length = self.model, self.task.n_positions
        if 0 < model.n_positions < length:
            raise ValueError(f"n_positions = {model.n_positions}, but the task needs {length}")
        if model.bottleneck and model.bottleneck >= length - 1:
            raise ValueError(f"bottleneck must be below the task's last position, {length - 1}")
        model.require_size(self.task.n_tokens)
        activations = self.activations
        if activations > MAX_ACTIVATIONS:
            raise ValueError(
                f"A batch needs {activations:,} activations, past the limit of "
                f"{MAX_ACTIVATIONS:,}. Lower batch_size, or shrink the task or the model."
            )
        kept = len(self.training.snapshots) * model.n_parameters(self.task.n_tokens)
        if kept > MAX_SNAPSHOT_VALUES:
            raise ValueError(
                f"The snapshots hold {kept:,} weights, past the limit of {MAX_SNAPSHOT_VALUES:,}"
            )
        if isinstance(self.start, Recipe):
            self.require_shape_of(self.start)
        return self

    def require_shape_of(self, parent: "Recipe") -> None:
        pairs = {name: (getattr(self.model, name), getattr(parent.model, name)) for name in SHAPE}
        pairs["n_tokens"] = self.task.n_tokens, parent.task.n_tokens
        for name, (ours, theirs) in pairs.items():
            if ours != theirs:
                raise ValueError(
                    f"The start does not fit: it has {name} = {theirs}, and the recipe has {ours}"
                )

    @property
    def activations(self) -> int:
        """Roughly how many values a training step keeps for its backward pass."""
        model, length = self.model, self.task.n_positions
        per_layer = 8 * model.d_model + 2 * model.d_mlp + model.n_heads * length
        return self.training.batch_size * length * (model.n_layers * per_layer + self.task.n_tokens)

    def _parts(self) -> list[tuple[str, Checked]]:
        return [("task", self.task), ("model", self.model), ("training", self.training)]

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, by the name that `change` takes."""
        return dict(self.task) | dict(self.model) | dict(self.training)

    def change(self, **settings: Any) -> "Recipe":
        """A copy with some settings changed: ``recipe.change(d_model=48, steps=2000)``."""
        for name in settings:
            if name not in self.settings:
                raise unknown("setting", name, self.settings)
        parts = {
            name: part.replace(**{k: v for k, v in settings.items() if k in dict(part)})
            for name, part in self._parts()
        }
        start = self.start
        if isinstance(start, Recipe):  # both runs are of one network, each with its own training
            shared = {*dict(self.model), *(dict(self.task) if start.task == self.task else ())}
            start = start.change(**{k: v for k, v in settings.items() if k in shared})
        try:
            return Recipe.model_validate({**parts, "start": start})
        except ValidationError as error:
            raise ValueError(explain(error)) from None

    @property
    def key(self) -> str:
        """A digest of the settings. Defaults are left out, so that a new setting keeps old keys."""
        parts = {
            name: part.model_dump(mode="json", exclude_defaults=True)
            for name, part in self._parts()
        }
        if set(self.model.scales) == {self.model.init_scale}:
            parts["model"].pop("layer_scales", None)
        start = self.start.key if isinstance(self.start, Recipe) else self.start
        text = json.dumps([self.task.key, parts, *([start] if start else [])], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]
