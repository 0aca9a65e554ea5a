"""A recipe: everything but the seed that decides a trained model."""

import hashlib
import json
import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_serializer, field_validator, model_validator

from circuitbook.config import ModelConfig
from circuitbook.parsing import (
    AnyCase,
    Bool,
    Checked,
    Float,
    Fraction,
    Int,
    Listed,
    Seed,
    explain,
    unknown,
)
from circuitbook.tasks import Task

MAX_ACTIVATIONS = 20_000_000_000

Beta = Annotated[Float, Field(ge=0, lt=1)]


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
        return self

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
        try:
            return Recipe.model_validate(parts)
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
        text = json.dumps([self.task.key, parts], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]
