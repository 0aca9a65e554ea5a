"""Running the forward pass over any number of examples in bounded memory."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from typing import TypeVar

import torch
from torch import Tensor, nn
from tqdm import tqdm

from circuitbook.analysis.prefixes import needs_plain_passes, run_sharing
from circuitbook.hooks import Activation, Intervention, Trace, listed
from circuitbook.model import Transformer
from circuitbook.tasks import IGNORE, Examples

Item = TypeVar("Item")
Module = TypeVar("Module", bound=nn.Module)
Variant = TypeVar("Variant", bound=tuple[Intervention, ...])
ELEMENTS = {"cpu": 1_000_000, "cuda": 100_000_000}
"""The size of a batch's largest activation. On a CPU, small batches stay in the cache."""
CLOSE_CALL = 0.05
"""A lead between the top two logits that float32 rounding is far too small to overturn."""
_ONEDNN_PAYS = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)


class _OneDNNLinear(nn.Linear):
    """On AMD processors with AVX-512, PyTorch's default leaves it unused, and oneDNN does not."""

    def forward(self, input: Tensor) -> Tensor:
        out: Tensor = torch.ops.mkldnn._linear_pointwise(
            input, self.weight, self.bias, "none", [], ""
        )
        return out


def in_float32(model: Module) -> Module:
    """A quicker copy of a model, for measuring without gradients. It shares the model's hooks."""
    quick = copy(model)  # a deep copy would take as long as a small measurement
    quick._modules = {name: part and in_float32(part) for name, part in model._modules.items()}
    quick._parameters = {
        name: weight if weight is None else nn.Parameter(weight.float(), requires_grad=False)
        for name, weight in model._parameters.items()
    }
    if type(quick) is nn.Linear and quick.weight.is_cpu and _ONEDNN_PAYS:
        quick.__class__ = _OneDNNLinear  # type: ignore[assignment]
    return quick


def with_progress(items: Iterable[Item], unit: str) -> "tqdm[Item]":
    """A bar for work that turns out slow, on the terminal even from inside a notebook's kernel."""
    return tqdm(
        items,
        "Measuring",
        unit=f" {unit}",
        file=sys.__stderr__,
        delay=60,
        mininterval=5,
        leave=False,
    )


def batch_rows(model: Transformer, examples: Examples) -> Iterator[slice]:
    if not len(examples):
        raise ValueError("There are no examples to measure")
    config, length = model.config, examples.inputs.shape[1]
    widest = max(config.d_mlp, 3 * config.d_model, config.n_heads * length)
    largest = max(length * widest, examples.n_answers * model.n_tokens)
    size = max(1, ELEMENTS.get(model.device.type, ELEMENTS["cpu"]) // largest)
    return (slice(start, start + size) for start in range(0, len(examples), size))


@torch.no_grad()
def traces(
    model: Transformer,
    examples: Examples,
    interventions: Iterable[Intervention] = (),
    record: Iterable[Activation] = (),
) -> Iterator[tuple[Examples, Trace]]:
    """Each batch with its teacher-forced trace. The last block covers only the answer rows."""
    edits, names = listed(interventions), listed(record)
    for rows in with_progress(list(batch_rows(model, examples)), "batch"):
        batch, own = examples[rows], [edit.take(rows, len(examples)) for edit in edits]
        trace = run_sharing(model, batch.inputs, own, names, batch.n_answers)
        for edit in edits:
            if not edit.reaches(examples.prompts.shape[1] - 1, model.config.n_layers - 1):
                raise ValueError(f"{edit} changes only prompt rows of the last layer, so no answer")
        yield batch, trace


def _top(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest token, and whether another is close. `topk` takes ten times as long."""
    # NumPy's argmax is four times as quick as PyTorch's on a CPU.
    token = torch.from_numpy(logits.numpy().argmax(-1)) if logits.is_cpu else logits.argmax(-1)
    near = (logits - logits.gather(-1, token[..., None])).add_(CLOSE_CALL)
    return token.cpu(), (near.sign_().relu_().sum(-1) > 1).cpu()


def predict(
    model: Transformer, examples: Examples, interventions: Iterable[Intervention] = ()
) -> Tensor:
    """The likeliest token at each answer row, given the right tokens before it.

    A float32 copy decides the clear cases more quickly, and the model itself the close ones.
    """
    edits = listed(interventions)
    rough = (trace.logits for _, trace in traces(in_float32(model), examples, edits))
    return settle(model, examples, edits, rough)


def settle(
    model: Transformer, examples: Examples, edits: Sequence[Intervention], rough: Iterable[Tensor]
) -> Tensor:
    """`predict`, given the batches of float32 logits."""
    return _settle(model, examples, edits, map(_top, rough))


def _settle(
    model: Transformer,
    examples: Examples,
    edits: Sequence[Intervention],
    tops: Iterable[tuple[Tensor, Tensor]],
) -> Tensor:
    answers, unsure = map(torch.cat, zip(*tops, strict=True))
    close = (unsure & (examples.targets != IGNORE)).any(1).nonzero()[:, 0]
    if len(close):
        again = traces(model, examples[close], [edit.take(close, len(examples)) for edit in edits])
        answers[close] = torch.cat([trace.logits.argmax(-1) for _, trace in again]).cpu()
    return answers


@torch.no_grad()
def predict_each(
    model: Transformer,
    examples: Examples,
    variants: Sequence[Variant],
    shortcut: Callable[
        [Transformer, Examples, Sequence[Variant]], Iterable[tuple[Variant, Tensor]]
    ],
) -> list[Tensor]:
    """`predict` under each set of interventions, where a `shortcut` gives a batch's logits."""
    if needs_plain_passes(model):
        return [predict(model, examples, edits) for edits in variants]
    quick, tops = in_float32(model), defaultdict(list)
    for rows in with_progress(list(batch_rows(model, examples)), "batch"):
        for edits, logits in shortcut(quick, examples[rows], variants):
            tops[edits].append(_top(logits))
    return [_settle(model, examples, edits, tops[edits]) for edits in variants]


def decode(
    model: Transformer, examples: Examples, interventions: Iterable[Intervention] = ()
) -> Tensor:
    """The greedy answers, each token given the model's own tokens before it."""
    edits = listed(interventions)
    answers = predict(model, examples, edits)
    # Where teacher forcing supplied what the model would have written, it was greedy decoding.
    strayed = (answers[:, :-1] != examples.targets[:, :-1]).any(1).nonzero()[:, 0]
    for rows in batch_rows(model, examples[strayed]) if len(strayed) else ():
        chosen = strayed[rows]
        own = [edit.take(chosen, len(examples)) for edit in edits]
        answers[chosen] = model.generate(examples.prompts[chosen], examples.n_answers, own).cpu()
    return answers
