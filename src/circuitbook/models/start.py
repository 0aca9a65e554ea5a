"""A model's weights as the start of another run."""

from dataclasses import dataclass
from typing import Self

import torch

from circuitbook.models.card import Card
from circuitbook.models.file import TrainedModel, current_card
from circuitbook.models.tensors import Weights, are_finite, copied, digest
from circuitbook.tasks.base import Split, Task


@dataclass(frozen=True, eq=False)
class Start:
    """A copy of a model, which later changes to it do not reach."""

    card: Card
    weights: Weights

    @classmethod
    def of(cls, model: TrainedModel) -> Self:
        weights = copied(model.state_dict(), torch.float32)
        if not are_finite(weights):
            raise ValueError("The weights to start from are not finite")
        return cls(current_card(model).without_history(), weights)

    @property
    def digest(self) -> str:
        return digest(self.weights)

    def split_for(self, task: Task, seed: int) -> Split:
        """The parent's split where it fits the task: another would test on what it trained on."""
        own = task.split(seed)
        fits = self.card.split and own == self.card.task.split(seed)
        return self.card.split if fits else own
