"""Running the forward pass over any number of examples in bounded memory."""

import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import torch
from torch import Tensor
from tqdm import tqdm

from circuitbook.analysis import one_call
from circuitbook.analysis.batch import Batch, for_examples
from circuitbook.analysis.cache import Cache
from circuitbook.analysis.shortcuts import has_pytorch_hooks, runner_for
from circuitbook.hooks import Activation, Edits, Intervention, Trace, refusals
from circuitbook.hooks.intervention import footprint_of
from circuitbook.model import Transformer
from circuitbook.parsing import listed
from circuitbook.tasks import IGNORE, Examples

Item = TypeVar("Item")
ELEMENTS = {"cpu": 1_000_000, "cuda": 100_000_000}
"""The size of a batch's largest activation, in float32. On a CPU, it then stays in the cache."""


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


def answer_rows(examples: Examples) -> range:
    length = examples.inputs.shape[1]
    return range(length - examples.n_answers, length)


def _batch_size(model: Transformer, length: int, n_rows: int) -> int:
    elements = ELEMENTS.get(model.device.type, ELEMENTS["cpu"]) * 4 // model.dtype.itemsize
    if model.device.type == "cpu":  # a wide model needs more rows to pay for reading its weights
        elements *= min(4, max(1, model.config.d_model // 64))
    return max(1, elements // one_call.elements_an_example(model, length, n_rows))


def batches(
    model: Transformer,
    examples: Examples,
    interventions: Iterable[Intervention] = (),
    rows: range | None = None,
    exact: bool = False,
    size: int | None = None,
) -> Iterator[tuple[slice, Batch, Edits]]:
    """Each batch's place among the examples, the batch, and its part of the interventions.

    Results cover the answers' positions, or other `rows`. With `exact`, they are in the model's
    own precision. `size` overrides the number of examples in a batch. There is only one batch
    under a PyTorch hook, or an intervention with no footprint.
    """
    check_examples(model, examples)
    edits, config, total = listed(interventions), model.config, len(examples)
    if rows is None:
        rows = answer_rows(examples)
        refusals.require_reach(edits, rows.start, config)

    undeclared = [edit for edit in edits if footprint_of(edit, config) is None]
    runner = None if undeclared else runner_for(model, examples.inputs, exact)
    if runner is None:
        one_call.require_room(model, examples.inputs, undeclared)
        if not undeclared and not has_pytorch_hooks(model):  # so a module failed the trial
            one_call.require_fair(model, examples.inputs, rows, ())
        yield slice(0, total), Batch(model, examples, rows, None), edits
        return

    size = size or _batch_size(runner, examples.inputs.shape[1], len(rows))
    for start in with_progress(range(0, total, size), "batch"):
        part = slice(start, start + size)
        own = examples[part]
        batch = Batch(model, own, rows, Cache(runner, model.dtype, own.inputs, rows, total))
        yield part, batch, [for_examples(edit, part, total, config) for edit in edits]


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
    for _, batch, edits in batches(model, examples, interventions, rows, exact=True):
        yield batch.examples, batch.run(edits, names)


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
def predict(
    model: Transformer,
    examples: Examples,
    interventions: Iterable[Intervention] = (),
    rows: range | None = None,
    to_score: bool = False,
) -> Tensor:
    """The likeliest token in each answer's row, or other `rows`, given the right ones before."""
    parts = batches(model, examples, interventions, rows)
    return torch.cat([batch.predict(edits, to_score=to_score) for _, batch, edits in parts])


@torch.no_grad()
def decode(
    model: Transformer, examples: Examples, interventions: Iterable[Intervention] = ()
) -> Tensor:
    """The greedy answers, each token given the model's own tokens before it."""
    parts = batches(model, examples, interventions)
    return torch.cat([batch.decode(edits) for _, batch, edits in parts])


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
    together = [edit for own in variants for edit in own]
    rows = answer_rows(examples) if idle else None
    found: list[list[Tensor]] = [[] for _ in range(1 + len(variants))]
    for _, batch, edits in batches(model, examples, together, rows):
        remaining, clean = iter(edits), batch.predict(to_score=to_score)
        found[0].append(clean)
        for answers, variant in zip(found[1:], variants, strict=True):
            own = [next(remaining) for _ in variant]
            answers.append(batch.predict(own, to_score=to_score) if own else clean)
    return [torch.cat(answers) for answers in found]
