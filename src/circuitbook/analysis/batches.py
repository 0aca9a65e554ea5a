"""Running the forward pass over any number of examples in bounded memory."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized, ValuesView
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from circuitbook.analysis.kernels import Weights
from circuitbook.analysis.replay import Edits, Replay, is_ours
from circuitbook.hooks import Activation, Intervention, Trace, require_reach
from circuitbook.interventions.checks import BuiltIn
from circuitbook.model import Transformer
from circuitbook.parsing import listed
from circuitbook.tasks import IGNORE, Examples

Item = TypeVar("Item")
ELEMENTS = {"cpu": 2_000_000, "cuda": 100_000_000}
"""The size of a batch's largest activation. On a CPU, small batches stay in the cache."""


class _Bar(tqdm):  # type: ignore[type-arg]
    _lock = threading.RLock()  # tqdm's own is a semaphore, which a stopped worker would leak


def with_progress(items: Iterable[Item], unit: str) -> "tqdm[Item]":
    """A bar for work that turns out slow, on the terminal even from inside a notebook's kernel."""
    options = {"unit": f" {unit}", "delay": 60, "mininterval": 5, "leave": False}
    return _Bar(items, "Measuring", file=sys.__stderr__, **options)  # type: ignore[call-overload,no-any-return]


def check_examples(model: Transformer, examples: Examples) -> None:
    scored = examples.targets != IGNORE
    if not scored.any():
        raise ValueError("There are no examples to measure, or every target is IGNORE")
    if not 0 <= examples.targets[scored].min() <= examples.targets.max() < model.n_tokens:
        raise ValueError(f"targets must be IGNORE, or lie between 0 and {model.n_tokens - 1}")
    for token in model.pad_tokens:
        padding = examples.inputs == token
        leading = padding.cumprod(1).sum(1)
        padding[:, 0] = False  # where the same token marks the start of a text
        on_the_left = leading.max() > leading.min().clamp(max=1)
        if on_the_left or (padding[:, -examples.n_answers :] & scored).any():
            raise ValueError(
                f"These prompts are padded with the token {token}, which the model "
                "would read as text. Measure each length apart. Or pad on the right, and put each "
                "target in the column of its prompt's last token, with IGNORE in the others."
            )


def _has_an_entry_each(value: object, total: int) -> bool:
    """Whether this counts the examples, or holds something that does."""
    if (
        isinstance(value, str | type)
        or not isinstance(value, Sized)
        or not getattr(value, "ndim", 1)
    ):
        return False
    items = value.values() if isinstance(value, Mapping) else value
    inner = items if isinstance(items, list | tuple | ValuesView) else ()
    return len(value) == total or any(_has_an_entry_each(item, total) for item in inner)


def _refuse_ambiguous(
    edit: Intervention, model: Transformer, examples: Examples, split: bool
) -> None:
    """`take` cuts a tensor with a row for each example, but that many rows could be chance."""
    config, total = model.config, len(examples)
    sizes = {config.d_model, config.d_head, config.d_mlp, config.n_layers, model.n_tokens}
    sizes |= {config.n_heads, examples.inputs.shape[1], examples.n_answers}
    cuts_itself = type(edit).take.__module__ not in (Intervention.__module__, BuiltIn.__module__)
    if total == 1 or cuts_itself:
        return
    declared = getattr(edit, "__dataclass_fields__", {})
    for name in {*declared, *vars(edit)}:
        value, marks = getattr(edit, name, None), getattr(declared.get(name), "metadata", {})
        if isinstance(value, Tensor | np.ndarray):
            could_be_shared = sizes if value.ndim < 3 else {config.n_heads, config.n_layers}
            unclear = value.shape[:1] == (total,) and total in could_be_shared
        else:
            unclear = split and _has_an_entry_each(value, total)
        if unclear and not marks and not (name == "value" and isinstance(edit, BuiltIn)):
            raise ValueError(
                f"{type(edit).__name__}.{name} has {total} entries, for {total} examples. Is that "
                "one for each, or do they all share it? Say so in a dataclass: make it a tensor "
                "with field(metadata=PER_EXAMPLE), or give it field(metadata=SHARED). Both marks "
                "are in circuitbook.interventions."
            )


def batch_rows(
    model: Transformer, examples: Examples, edits: Edits = (), rows: range | None = None
) -> list[slice]:
    config, length = model.config, examples.inputs.shape[1]
    widest = max(config.d_mlp, 3 * config.d_model, config.n_heads * length)
    logits = model.n_tokens * (
        len(rows or range(examples.n_answers)) if is_ours(model, edits) else length
    )
    size = max(1, ELEMENTS.get(model.device.type, ELEMENTS["cpu"]) // max(length * widest, logits))
    return [slice(start, start + size) for start in range(0, len(examples), size)]


def replays(
    model: Transformer,
    examples: Examples,
    interventions: Iterable[Intervention] = (),
    rows: range | None = None,
    exact: bool = False,
) -> Iterator[tuple[slice, Replay, Edits]]:
    """Each batch's place among the examples, its `Replay`, and its part of the interventions.

    With `exact`, logits and activations are in the model's own precision.
    """
    check_examples(model, examples)
    edits, weights = listed(interventions), Weights(model, exact)
    parts = batch_rows(model, examples, edits, rows)
    for edit in edits:
        if not isinstance(edit, Intervention):
            raise ValueError(f"{edit} must be an Intervention")
        _refuse_ambiguous(edit, model, examples, len(parts) > 1)
    for part in with_progress(parts, "batch"):
        replay = Replay(weights, examples[part], rows)
        yield part, replay, [edit.take(part, len(examples)) for edit in edits]
        if not rows:  # after the pass, whose own errors say more
            require_reach(edits, replay.rows.start, model.config)


@torch.no_grad()
def traces(
    model: Transformer,
    examples: Examples,
    interventions: Iterable[Intervention] = (),
    record: Iterable[Activation] = (),
    rows: range | None = None,
) -> Iterator[tuple[Examples, Trace]]:
    """Each batch with its teacher-forced trace, over the answers' positions or other `rows`."""
    names = listed(record)
    for _, replay, edits in replays(model, examples, interventions, rows, exact=True):
        yield replay.examples, replay.run(edits, names)


def stream_keys(model: Transformer) -> list[tuple[Activation, int]]:
    """The residual stream before the first block, and after each."""
    return [("resid_pre", 0), *(("resid_post", layer) for layer in range(model.config.n_layers))]


def activations(
    model: Transformer, examples: Examples, keys: Sequence[tuple[Activation, int]]
) -> Iterator[list[Tensor]]:
    """For each batch, some clean activations at every position."""
    names, rows = {name for name, _ in keys}, range(examples.inputs.shape[1])
    for _, trace in traces(model, examples, (), names, rows):
        yield [trace[key] for key in keys]


@torch.no_grad()
def _joined(batches: Iterable[tuple[slice, Replay, Edits]], how: Callable[..., Tensor]) -> Tensor:
    return torch.cat([how(replay, edits) for _, replay, edits in batches])


def predict(
    model: Transformer,
    examples: Examples,
    interventions: Iterable[Intervention] = (),
    rows: range | None = None,
    to_score: bool = False,
) -> Tensor:
    """The likeliest token in each answer's row, or other `rows`, given the right ones before."""
    return _joined(
        replays(model, examples, interventions, rows), partial(Replay.predict, to_score=to_score)
    )


def decode(
    model: Transformer, examples: Examples, interventions: Iterable[Intervention] = ()
) -> Tensor:
    """The greedy answers, each token given the model's own tokens before it."""
    return _joined(replays(model, examples, interventions), Replay.decode)


@torch.no_grad()
def predict_each(
    model: Transformer,
    examples: Examples,
    variants: Sequence[Edits],
    idle: bool = False,
    to_score: bool = True,
) -> list[Tensor]:
    """`predict` with no intervention, and then under each of `variants`, batch by batch.

    Neighbouring variants that agree on the lower layers share them. With `idle`, a variant that
    can reach no answer is run like the others, as a sweep's control.
    """
    batches = []
    length, together = examples.inputs.shape[1], [edit for own in variants for edit in own]
    rows = range(length - examples.n_answers, length) if idle else None
    for _, replay, edits in replays(model, examples, together, rows):
        taken, clean = iter(edits), replay.predict(to_score=to_score)
        each = ([next(taken) for _ in own] for own in variants)
        batches.append(
            [clean, *(replay.predict(own, to_score=to_score) if own else clean for own in each)]
        )
    return [torch.cat(parts) for parts in zip(*batches, strict=True)]
