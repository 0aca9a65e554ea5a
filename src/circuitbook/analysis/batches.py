"""Running the forward pass over any number of examples in bounded memory."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import TypeVar

import torch
from torch import Tensor, nn
from tqdm import tqdm

from circuitbook.hooks import Activation, Intervention, Trace, listed
from circuitbook.model import Transformer
from circuitbook.tasks import IGNORE, Examples

Item = TypeVar("Item")
Module = TypeVar("Module", bound=nn.Module)
ELEMENTS = {"cpu": 500_000, "cuda": 100_000_000}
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
        trace = model.run(batch.inputs, own, record=names, last=batch.n_answers)
        for edit in edits:
            if not edit.reaches(examples.prompts.shape[1] - 1, model.config.n_layers - 1):
                raise ValueError(f"{edit} changes only prompt rows of the last layer, so no answer")
        yield batch, trace


def _top(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest token, and its lead over the next. `topk` takes five times as long."""
    best, token = logits.max(-1)
    return token, best - logits.scatter(-1, token[..., None], -torch.inf).amax(-1)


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
    answers, leads = (torch.cat(parts).cpu() for parts in zip(*map(_top, rough), strict=True))
    close = ((leads < CLOSE_CALL) & (examples.targets != IGNORE)).any(1).nonzero()[:, 0]
    if len(close):
        again = traces(model, examples[close], [edit.take(close, len(examples)) for edit in edits])
        answers[close] = torch.cat([trace.logits.argmax(-1) for _, trace in again]).cpu()
    return answers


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
