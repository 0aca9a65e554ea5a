"""What every task provides."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from numpy.typing import NDArray
from torch import Tensor

from circuitbook.parsing import Checked, unknown

IGNORE = -100
"""A target that is neither trained on nor scored."""

Array = NDArray[np.int64]
Split = dict[str, list[int]]
"""What a model's task held out from its training. Empty where data is drawn afresh."""

# Each use of random data has its own stream, so that no seed can make two of them coincide.
TRAINING, VALIDATION, TEST, CONTINUED = range(1, 5)
CHUNK = 20
"""Steps between draws of data. Randomness is keyed by a chunk's first step, so none is saved."""


def stream(use: int, *keys: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(use, spawn_key=keys))


def _tokens(given: Any) -> Tensor:
    tokens = given.cpu() if isinstance(given, Tensor) else torch.from_numpy(np.array(given))
    if tokens.is_floating_point() and (tokens != tokens.round()).any():
        raise ValueError("Tokens must be whole numbers")
    return tokens.long()


@dataclass(frozen=True)
class Examples:
    """Teacher-forced sequences. The `targets` belong to the last positions of `inputs`."""

    inputs: Int[Tensor, "example position"]
    targets: Int[Tensor, "example answer"]

    def __post_init__(self) -> None:
        inputs, targets = _tokens(self.inputs), _tokens(self.targets)
        shapes = f"inputs of shape {tuple(inputs.shape)} and targets of {tuple(targets.shape)}"
        if (inputs.ndim, targets.ndim) != (2, 2) or len(inputs) != len(targets):
            raise ValueError(f"Examples needs a row of each for every example, not {shapes}")
        if not 0 < targets.shape[1] <= inputs.shape[1]:
            raise ValueError(f"Examples needs from one target to one a position, not {shapes}")
        vars(self).update(inputs=inputs, targets=targets)

    @classmethod
    def from_parts(cls, prompts: Array | Tensor, answers: Array | Tensor) -> Self:
        """From tokens of shape (example, position). One answer each may be a plain vector."""
        prompts, answers = _tokens(prompts), _tokens(answers)
        answers = answers[:, None] if answers.ndim == 1 else answers
        cls(prompts, answers[:, :1])  # which checks their shapes
        fed_back = answers[:, :-1].clamp(min=0)  # IGNORE is not a token
        return cls(torch.cat([prompts, fed_back], 1), answers)

    def with_answers(self, answers: Int[Tensor, "example answer"]) -> Self:
        """The same prompts, teacher-forced on other answers. Under IGNORE, a token stays."""
        own = self.inputs[:, self.prompts.shape[1] :]
        fed_back = answers[:, :-1].where(answers[:, :-1] != IGNORE, own)
        return type(self)(torch.cat([self.prompts, fed_back], 1), answers)

    @classmethod
    def join(cls, parts: Sequence["Examples"]) -> Self:
        return cls(torch.cat([p.inputs for p in parts]), torch.cat([p.targets for p in parts]))

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: int | slice | Tensor | Array) -> Self:
        """Some of the examples. One index gives a batch of one."""
        rows = rows.copy() if isinstance(rows, np.ndarray) else rows  # torch refuses reversed views
        return type(self)(*torch.atleast_2d(self.inputs[rows], self.targets[rows]))

    @property
    def n_answers(self) -> int:
        return self.targets.shape[1]

    @property
    def prompts(self) -> Int[Tensor, "example position"]:
        return self.inputs[:, : self.inputs.shape[1] - self.n_answers + 1]

    def exact(self, predictions: Int[Tensor, "example answer"]) -> Bool[Tensor, " example"]:
        """Whether every scored token of each example is right."""
        if predictions.shape != self.targets.shape:
            raise ValueError(f"predictions needs the targets' shape, {tuple(self.targets.shape)}")
        return ((predictions.cpu() == self.targets) | (self.targets == IGNORE)).all(1)

    def accuracy(self, predictions: Int[Tensor, "example answer"]) -> dict[str, float]:
        """The share of scored tokens that are right, and of examples with every one right."""
        exact, scored = self.exact(predictions), self.targets != IGNORE
        wrong = scored & (predictions.cpu() != self.targets)
        return {
            "token_accuracy": int((scored & ~wrong).sum()) / int(scored.sum()),
            "sample_accuracy": int(exact.sum()) / len(self),
        }


@dataclass(frozen=True)
class Layout:
    """Each slot's position in a training sequence, and the slots that it may attend to."""

    positions: Int[Tensor, " slot"]
    allowed: Bool[Tensor, "query key"]

    @classmethod
    def causal(cls, length: int) -> Self:
        return cls(torch.arange(length), torch.ones(length, length, dtype=torch.bool).tril())


class Feed:
    """A run's training data. By default, fresh samples that depend on the data seed alone."""

    def __init__(self, task: "Task", batch_size: int, data_seed: int) -> None:
        self.task, self.batch_size, self.data_seed = task, batch_size, data_seed
        self.layout = Layout.causal(task.n_positions)
        self.state: dict[str, Tensor] = {}
        """What a checkpoint must keep, if the feed adapts to the model."""

    def draw(self, step: int, n_steps: int) -> Examples:
        """The batches of `n_steps` steps from `step` on, one after another."""
        return self.task.sample(n_steps * self.batch_size, stream(TRAINING, self.data_seed, step))

    def observe(self, losses: Float[Tensor, "example answer"]) -> None:
        """Hear the losses of the last draw."""


_REGISTRY: dict[str, type["Task"]] = {}


class Task(Checked):
    """A source of examples. A subclass sets `key`, and defines `n_tokens` and `sample`.

    Its fields are the task's settings, and are stored with each model.
    """

    key: ClassVar[str]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "key" in vars(cls):
            first = _REGISTRY.get(cls.key, cls)  # a cell that runs again defines the same name
            if (first.__module__, first.__qualname__) != (cls.__module__, cls.__qualname__):
                owner = f"{first.__module__}.{first.__qualname__}"
                raise ValueError(f"{cls.__name__} needs another key: {owner} has {cls.key!r}")
            _REGISTRY[cls.key] = cls

    @staticmethod
    def create(name: str = "", **settings: Any) -> "Task":
        if name not in _REGISTRY:
            error = unknown("task", name, _REGISTRY)
            raise ValueError(f"{error} If the task is your own, import or define its class first.")
        return _REGISTRY[name](**settings)

    @property
    @abstractmethod
    def n_tokens(self) -> int:
        """The size of the model's vocabulary."""

    @property
    def n_positions(self) -> int:
        """The number of input tokens in an example."""
        return self.draw(1).inputs.shape[1]

    @property
    def slots_per_sequence(self) -> int:
        """The number of tokens in a row of a training batch."""
        return self.n_positions

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        """Draw `n` examples."""

    def split(self, seed: int) -> Split:
        """What the model of this seed holds out from its training. By default, nothing."""
        return {}

    def feed(self, split: Split, batch_size: int, data_seed: int) -> Feed:
        """The training batches. By default, fresh draws from `sample`."""
        return Feed(self, batch_size, data_seed)

    def validation(self, split: Split) -> Examples:
        """The examples behind the learning curve."""
        return self.sample(256, stream(VALIDATION))

    def test(self, split: Split, n: int) -> Examples:
        """Up to `n` examples on which to score the model that has this split."""
        return self.validation(split)[:n] if split else self.draw(n)

    def seen(self, split: Split) -> Examples | None:
        """Some training examples, if the learning curve should score those too."""
        return None

    def token_names(self, tokens: Any) -> list[str]:
        return [str(int(token)) for token in tokens]

    def draw(self, n: int, seed: int = 0) -> Examples:
        """`n` examples from `sample`, with a generator that training never uses."""
        examples = self.sample(n, stream(TEST, seed))
        if not isinstance(examples, Examples):
            raise ValueError(f"sample must return Examples, not {type(examples).__name__}")
        return examples

    def fresh(self, n: int, seed: int = 0) -> Examples:
        """`draw`, for scoring a model of a task that holds nothing out."""
        if type(self).split is not Task.split and self.split(seed):
            name, advice = type(self).__name__, "To score a model, use model.held_out(n)."
            raise ValueError(f"{name}.fresh would also draw training examples. {advice}")
        return self.draw(n, seed)
