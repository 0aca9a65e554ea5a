"""A trained model, and the safetensors file that holds it."""

import os
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from circuitbook.files import write_atomically
from circuitbook.model import Transformer
from circuitbook.models.card import Card
from circuitbook.models.header import (
    FORMAT,
    METADATA_KEY,
    THEIR_SUFFIXES,
    name_in_errors,
    read_metadata,
)
from circuitbook.models.tensors import (
    Weights,
    are_finite,
    copied,
    digest,
    joined,
    part_of,
    require_digest,
)
from circuitbook.models.unseen import unseen
from circuitbook.tasks.base import Examples, Task

CHECKED_EXAMPLES = 4
"""How many examples a model and its file's copy must agree on."""


class TrainedModel(Transformer):
    """A transformer with its `card`. It computes in float64, so that processors agree."""

    def __init__(
        self,
        card: Card,
        weights: Mapping[str, Tensor],
        snapshots: Mapping[int, Weights] | None = None,
    ) -> None:
        super().__init__(card.model, card.task.n_tokens, card.seed)
        self.double().requires_grad_(False).load_state_dict(weights)
        self._snapshots = dict(snapshots or {})
        self.card = card.replace(
            digest=card.digest or digest(copied(weights)),
            snapshot_digests={step: digest(kept) for step, kept in self._snapshots.items()},
        )

    @property
    def task(self) -> Task:
        return self.card.task

    @property
    def seed(self) -> int:
        return self.card.seed

    @property
    def kept_steps(self) -> list[int]:
        """The steps that `at` takes: the snapshots', and that of this model's own weights."""
        return sorted({*self._snapshots, self.card.kept_step})

    def at(self, step: int) -> "TrainedModel":
        """A copy of the model after `step` steps, which the recipe's `snapshots` must list."""
        if step not in self.kept_steps:
            kept = ", ".join(map(str, self.kept_steps))
            raise ValueError(
                f"Step {step!r} was not kept. This model has the steps {kept}. "
                "To keep others, list them in the recipe's snapshots."
            )
        if current_card(self).digest != self.card.digest:
            raise ValueError(
                "This model's weights were changed, and its snapshots were not. Take `at` from the "
                "model as it was trained, and change what that returns."
            )
        earlier = {kept: weights for kept, weights in self._snapshots.items() if kept <= step}
        if step in earlier:
            model = TrainedModel(self.card.at(step), earlier[step], earlier)
        else:
            model = TrainedModel(self.card, self.state_dict(), self._snapshots)
        return model.to(self.device, self.dtype)

    def held_out(self, n: int = 1000) -> Examples:
        """Up to `n` examples that neither it nor any model that it started from was trained on.

        They come from its test split, or else are new draws.
        """
        return unseen(self.card, n)

    def untrained(self) -> "TrainedModel":
        """The same network before any training. An imported one gets new initial weights."""
        first = self.card.lineage[-1]
        initial = Transformer(first.model, self.n_tokens, first.seed)
        card = self.card.without_history().replace(
            kept_step=0, diverged_at=None, digest="", edited=False
        )
        return TrainedModel(card, initial.state_dict()).to(self.device)


def _require_only_weights_changed(model: TrainedModel) -> None:
    """A card and weights must be all that it takes to build the model again."""
    weights = model.state_dict()
    advice = "Files and snapshots hold only weights. Undo that, or write it as an intervention."
    try:
        rebuilt = TrainedModel(model.card, weights).to(model.device, model.dtype)
    except RuntimeError as error:
        raise ValueError(f"The model no longer has its card's shape. {advice}\n{error}") from None
    parts = dict(model.named_modules(remove_duplicate=False))
    for name, part in parts.items():
        if part._forward_hooks or part._forward_pre_hooks:  # no trial could show that one is idle
            raise ValueError(f"The model has a PyTorch hook on {name or 'itself'}. {advice}")
    for name, plain in list(rebuilt.named_modules())[1:]:
        if type(parts.get(name)) is not type(plain):
            raise ValueError(f"The model's {name} was replaced. {advice}")
        for setting, value in vars(plain).items():
            is_setting = not setting.startswith("_") and setting != "training"
            if is_setting and getattr(parts[name], setting) != value:
                raise ValueError(f"The model's {name}.{setting} was changed. {advice}")

    tokens, was_training = model.task.draw(CHECKED_EXAMPLES).inputs, model.training
    with torch.no_grad():
        same = torch.allclose(model.eval()(tokens), rebuilt(tokens), equal_nan=True)
    model.train(was_training)
    if not same:
        raise ValueError(f"A patched method changes the model's logits. {advice}")


def weights_changed(model: TrainedModel) -> bool:
    return digest(copied(model.state_dict())) != model.card.digest


def current_card(model: TrainedModel) -> Card:
    """The card of a model as it is now, which says so if its weights were changed."""
    _require_only_weights_changed(model)
    if not weights_changed(model):
        return model.card
    now = digest(copied(model.state_dict()))
    return model.card.without_history().replace(edited=True, diverged_at=None, digest=now)


def _snapshot_part(step: int) -> str:
    return f"step-{step}"


def write_model(model: TrainedModel, path: str | os.PathLike[str]) -> None:
    """Save a model, its snapshots and its card, with the weights in float16.

    If you changed its weights, the card says `edited`, and has no curve or snapshots. Any other
    change to the model is refused, since the file could not hold it.
    """
    if Path(path).suffix.lower() in THEIR_SUFFIXES:
        raise ValueError(f"{path} would pass for a PyTorch checkpoint. End it in .safetensors.")
    weights = copied(model.state_dict())
    for name, weight in weights.items():
        if not weight.isfinite().all():
            raise ValueError(f"{name} does not fit in float16, whose largest value is 65,504")
    card = current_card(model).replace(format=FORMAT)
    snapshots = {_snapshot_part(step): model._snapshots[step] for step in card.snapshot_digests}
    tensors = joined({"": weights, **snapshots})
    metadata = {METADATA_KEY: card.model_dump_json()}
    write_atomically(Path(path), safetensors.torch.save(tensors, metadata))


def read_card(path: Path) -> Card:
    content = read_metadata(path)
    with name_in_errors(path):
        return Card.model_validate(content)


def read_model(path: str | os.PathLike[str]) -> TrainedModel:
    """Open a model file."""
    card = read_card(Path(path))
    with name_in_errors(Path(path)):
        tensors = safetensors.torch.load(Path(path).read_bytes())
        if not are_finite(tensors):
            raise ValueError("its weights are not finite")
        weights = part_of(tensors, "")
        snapshots = {step: part_of(tensors, _snapshot_part(step)) for step in card.snapshot_digests}
        model = TrainedModel(card, weights, snapshots)
        if card.format > 1:  # the first format has no digest
            require_digest(weights, card.digest)
        for step, expected in card.snapshot_digests.items():
            require_digest(snapshots[step], expected)
        return model
