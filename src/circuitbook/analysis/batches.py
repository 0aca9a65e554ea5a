"""Running the forward pass over any number of examples in bounded memory."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from circuitbook.hooks import Activation, Intervention, Trace
from circuitbook.model import Transformer
from circuitbook.tasks import Examples

ELEMENTS = {"cpu": 500_000, "cuda": 100_000_000}
"""The size of a batch's largest activation. On a CPU, small batches stay in the cache."""


def batch_rows(model: Transformer, examples: Examples) -> Iterator[slice]:
    if not len(examples):
        raise ValueError("There are no examples to measure")
    config, length = model.config, examples.inputs.shape[1]
    widest = max(config.d_mlp, 3 * config.d_model, config.n_heads * length)
    largest = max(length * widest, examples.n_answers * model.n_tokens)
    size = max(1, ELEMENTS[model.device.type] // largest)
    return (slice(start, start + size) for start in range(0, len(examples), size))


@torch.no_grad()
def traces(
    model: Transformer,
    examples: Examples,
    interventions: Iterable[Intervention] = (),
    record: Iterable[Activation] = (),
) -> Iterator[tuple[Examples, Trace]]:
    """Each batch with its teacher-forced trace. The last block covers only the answer rows."""
    edits, names = tuple(interventions), tuple(record)
    for rows in batch_rows(model, examples):
        batch, own = examples[rows], [edit.take(rows, len(examples)) for edit in edits]
        yield batch, model.run(batch.inputs, own, record=names, last=batch.n_answers)


def predict(
    model: Transformer, examples: Examples, interventions: Iterable[Intervention] = ()
) -> Tensor:
    """The likeliest token at each answer row, given the right tokens before it."""
    parts = traces(model, examples, interventions)
    return torch.cat([trace.logits.argmax(-1).cpu() for _, trace in parts])


def decode(
    model: Transformer, examples: Examples, interventions: Iterable[Intervention] = ()
) -> Tensor:
    """The greedy answers, each token given the model's own tokens before it."""
    edits = tuple(interventions)
    answers = predict(model, examples, edits)
    # Where teacher forcing supplied what the model would have written, it was greedy decoding.
    strayed = (answers[:, :-1] != examples.targets[:, :-1]).any(1).nonzero()[:, 0]
    for rows in batch_rows(model, examples[strayed]) if len(strayed) else ():
        chosen = strayed[rows]
        own = [edit.take(chosen, len(examples)) for edit in edits]
        answers[chosen] = model.generate(examples.prompts[chosen], examples.n_answers, own).cpu()
    return answers
