"""The sorting paper's two solution types: does a model need attention after its first layer?"""

from typing import Any

import pandas as pd

from circuitbook.analysis.removals import accuracy_keeping
from circuitbook.analysis.seeds import DIVERGED, LEARNED, NOT_LEARNED, Population, run_outcome
from circuitbook.analysis.statistics import share
from circuitbook.models.file import TrainedModel

TWO_STAGE, SINGLE_STAGE = TYPES = ("two-stage", "single-stage")
TWO_STAGE_ACCURACY = 0.5
_SWEPT = ("vocab", "length", "d_model", "n_layers", "n_heads", "init_scale", "learning_rate")


def outcome(own_accuracy: float, ablated_accuracy: float, diverged: bool) -> str:
    """From sample accuracy with every attention layer, and with only the first."""
    if (result := run_outcome(own_accuracy, diverged)) != LEARNED:
        return result
    return TWO_STAGE if ablated_accuracy <= TWO_STAGE_ACCURACY else SINGLE_STAGE


def classify(model: TrainedModel, n: int = 1000) -> dict[str, Any]:
    """A model's accuracy, its accuracy with only the first attention, and so its type.

    In a deeper model, "two-stage" means that it needs any attention after the first. The types
    are rivals only where one layer could do the task, so a digit model is just "learned".
    """
    examples = model.task.test(model.card.split, n)  # with no split, fresh draws, as in the paper
    clean, ablated = accuracy_keeping(model, examples, [range(model.config.n_layers), [0]])
    kind = outcome(
        clean["sample_accuracy"], ablated["sample_accuracy"], model.card.diverged_at is not None
    )
    return {
        "type": LEARNED if kind in TYPES and model.task.key == "digits" else kind,
        "own_accuracy": clean["sample_accuracy"],
        "ablated_accuracy": ablated["sample_accuracy"],
        "ablated_token_accuracy": ablated["token_accuracy"],
    }


class TypedPopulation(Population):
    """A `Population` whose table has each model's solution type, and the settings of the sweeps."""

    def describe(self, model: TrainedModel, n: int) -> dict[str, Any]:
        settings, scales = model.card.recipe.settings, model.config.scales
        swept = {name: settings[name] for name in _SWEPT if name in settings}
        delta = round(scales[-1] - scales[0], 12)
        return {"seed": model.seed, **swept, "delta": delta, **classify(model, n)}

    def shares(self, *by: str) -> pd.DataFrame:
        """For each setting, the count of each outcome, and the two-stage share of the learned."""
        kinds = self.table.groupby(list(by))["type"]
        outcomes = [*TYPES, NOT_LEARNED, DIVERGED]
        counts = kinds.value_counts().unstack(fill_value=0).reindex(columns=outcomes, fill_value=0)
        counts["two-stage share"] = [share(own[own.isin(TYPES)] == TWO_STAGE) for _, own in kinds]
        return counts
