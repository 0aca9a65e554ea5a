"""Many seeds at once: which of them learned the task, and any measurement over all of them."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any, Self

import pandas as pd

from circuitbook.analysis.batches import predict
from circuitbook.models.file import TrainedModel
from circuitbook.tasks import Task

LEARNED, NOT_LEARNED, DIVERGED = "learned", "not learned", "diverged"
LEARNED_ACCURACY = 0.95


def run_outcome(sample_accuracy: float, diverged: bool) -> str:
    if diverged:
        return DIVERGED
    return LEARNED if sample_accuracy >= LEARNED_ACCURACY else NOT_LEARNED


def _reusable(value: Any) -> Any:
    """An iterator would be used up by the first model."""
    return list(value) if isinstance(value, Iterator) else value


def over_models(
    models: Sequence[TrainedModel], analysis: Callable[..., pd.DataFrame], *args: Any, **kwargs: Any
) -> pd.DataFrame:
    """``analysis(model, ...)`` for every model, stacked, with its index and its seed."""
    args, kwargs = tuple(map(_reusable, args)), {k: _reusable(v) for k, v in kwargs.items()}
    parts = (
        analysis(m, *args, **kwargs).assign(model=i, seed=m.seed) for i, m in enumerate(models)
    )
    return pd.concat(parts, ignore_index=True)


class Population:
    """Models of one task. `table` has a row for each, with its held-out accuracy.

    The `type` column says whether it learned. A subclass can tell finer types apart in `describe`.
    """

    seeds_a_value: int | None = None
    """In a sweep, the fewest seeds of any one value."""

    def __init__(self, models: Sequence[TrainedModel], n: int = 1000) -> None:
        if not models:
            raise ValueError("A population needs at least one model")
        self._models, self.whole = models, self
        self.table = pd.DataFrame([self.describe(model, n) for model in models])
        self.table.index.name = "model"

    def describe(self, model: TrainedModel, n: int) -> dict[str, Any]:
        """A model's row of `table`."""
        examples = model.held_out(n)
        own = examples.accuracy(predict(model, examples))["sample_accuracy"]
        outcome = run_outcome(own, model.card.diverged_at is not None)
        return {"seed": model.seed, "type": outcome, "own_accuracy": own}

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

    def having(self, results: pd.DataFrame) -> Self:
        """The models that have a row among some `results` of `measure`."""
        return self.where(self.table.index.isin(results["model"]))

    def of_type(self, *types: str) -> Self:
        return self.where(self.table["type"].isin(types))

    @property
    def learned(self) -> Self:
        return self.where(~self.table["type"].isin([NOT_LEARNED, DIVERGED]))

    def untrained(self) -> Self:
        """The same seeds before training, for a null control, with the trained ones' `table`."""
        blank = copy(self)
        blank._models = [
            model.untrained() if index in self.table.index else model
            for index, model in enumerate(self._models)
        ]
        return blank

    def example(self, kind: str, seed: int | None = None) -> TrainedModel | None:
        """The model to draw for a type: `seed` if it is of that type, else the lowest seed."""
        return min(self.of_type(kind).models, key=lambda m: (m.seed != seed, m.seed), default=None)

    def measure(
        self, analysis: Callable[..., pd.DataFrame], *args: Any, **kwargs: Any
    ) -> pd.DataFrame:
        """`over_models`, beside each one's row of `table`."""
        indices = list(self.table.index) or [0]  # with no models, one call still gives the columns
        found = over_models([self._models[i] for i in indices], analysis, *args, **kwargs)
        found = found.drop(columns="seed").assign(model=[indices[i] for i in found["model"]])
        return self.table.reset_index().merge(found, on="model", validate="1:m")

    def measure_snapshots(
        self, analysis: Callable[..., pd.DataFrame], *args: Any, **kwargs: Any
    ) -> pd.DataFrame:
        """`measure` at each of a model's `kept_steps`, which the column `snapshot` holds.

        The columns from `table`, such as `type`, are those of the finished model.
        """

        def at_each_step(model: TrainedModel, /, *args: Any, **kwargs: Any) -> pd.DataFrame:
            parts = [
                analysis(model.at(step), *args, **kwargs).assign(snapshot=step)
                for step in model.kept_steps
            ]
            return pd.concat(parts, ignore_index=True)

        return self.measure(at_each_step, *args, **kwargs)
