"""Many seeds at once: which solution each found, and any measurement over all of them."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Self

import pandas as pd

from circuitbook.analysis.batches import predict
from circuitbook.analysis.statistics import share
from circuitbook.interventions import RemoveAttention
from circuitbook.tasks import Task
from circuitbook.training.model_file import TrainedModel
from circuitbook.training.outcomes import (
    DIVERGED,
    LEARNED_ACCURACY,
    NOT_LEARNED,
    SINGLE_STAGE,
    TWO_STAGE,
    TWO_STAGE_ACCURACY,
    TYPES,
    outcome,
)

__all__ = [
    "DIVERGED", "LEARNED_ACCURACY", "NOT_LEARNED", "SINGLE_STAGE", "TWO_STAGE",
    "TWO_STAGE_ACCURACY", "TYPES", "Population", "classify", "over_models",
]  # fmt: skip


def classify(model: TrainedModel, n: int = 1000) -> dict[str, Any]:
    """A model's accuracy, its accuracy with only the first attention, and so its type.

    In a deeper model, "two-stage" means that it needs any attention after the first.
    """
    examples = model.task.fresh(n)
    later = [RemoveAttention(layer) for layer in range(1, model.config.n_layers)]
    clean = examples.accuracy(predict(model, examples))
    ablated = examples.accuracy(predict(model, examples, later)) if later else clean
    diverged = model.card.diverged_at is not None
    return {
        "type": outcome(clean["sample_accuracy"], ablated["sample_accuracy"], diverged),
        "own_accuracy": clean["sample_accuracy"],
        "ablated_accuracy": ablated["sample_accuracy"],
        "ablated_token_accuracy": ablated["token_accuracy"],
    }


def _labels(model: TrainedModel) -> dict[str, Any]:
    settings, scales = model.card.recipe.settings, model.config.scales
    names = ("vocab", "length", "d_model", "n_layers", "n_heads", "init_scale", "learning_rate")
    labels = {name: settings[name] for name in names if name in settings}
    return {"seed": model.seed, **labels, "delta": round(scales[-1] - scales[0], 12)}


def over_models(
    models: Sequence[TrainedModel], analysis: Callable[..., pd.DataFrame], *args: Any
) -> pd.DataFrame:
    """``analysis(model, *args)`` for every model, stacked, with its index and its seed."""
    parts = (
        analysis(model, *args).assign(model=i, seed=model.seed) for i, model in enumerate(models)
    )
    return pd.concat(parts, ignore_index=True)


class Population:
    """Classified models. `table` has a row for each, with its seed, main settings and type."""

    def __init__(self, models: Sequence[TrainedModel], n: int = 1000) -> None:
        if not models:
            raise ValueError("A population needs at least one model")
        self._models = models
        self.table = pd.DataFrame([_labels(model) | classify(model, n) for model in models])
        self.table.index.name = "model"

    def __len__(self) -> int:
        return len(self.table)

    @property
    def models(self) -> list[TrainedModel]:
        return [self._models[index] for index in self.table.index]

    @property
    def task(self) -> Task:
        """The first model's task."""
        return self._models[0].task

    def where(self, chosen: pd.Series) -> Self:
        """The models whose rows of `table` are chosen."""
        subset = copy(self)
        subset.table = self.table[chosen]
        return subset

    def of_type(self, *types: str) -> Self:
        return self.where(self.table["type"].isin(types))

    @property
    def learned(self) -> Self:
        return self.of_type(*TYPES)

    def shares(self, *by: str) -> pd.DataFrame:
        """For each setting, the count of each outcome, and the two-stage share of the learned."""
        kinds = self.table.groupby(list(by))["type"]
        outcomes = [*TYPES, NOT_LEARNED, DIVERGED]
        counts = kinds.value_counts().unstack(fill_value=0).reindex(columns=outcomes, fill_value=0)
        counts["two-stage share"] = [share(own[own.isin(TYPES)] == TWO_STAGE) for _, own in kinds]
        return counts

    def example(self, kind: str, seed: int | None = None) -> TrainedModel | None:
        """The model to draw for a type: `seed` if it is of that type, else the lowest seed."""
        return min(self.of_type(kind).models, key=lambda m: (m.seed != seed, m.seed), default=None)

    def measure(
        self, analysis: Callable[..., pd.DataFrame], *args: Any, **kwargs: Any
    ) -> pd.DataFrame:
        """``analysis(model, ...)`` for every model, stacked, beside each one's row of `table`."""
        indices = list(self.table.index) or [0]  # with no models, one call still gives the columns
        parts = [analysis(self._models[i], *args, **kwargs).assign(model=i) for i in indices]
        return self.table.reset_index().merge(pd.concat(parts), on="model", validate="1:m")
