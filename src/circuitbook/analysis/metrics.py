"""Graded measures of an intervention, for when accuracy is too coarse to move."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import nan

import pandas as pd
import torch
from torch import Tensor

from circuitbook.analysis.batch import likeliest
from circuitbook.analysis.batches import batches, stream_keys
from circuitbook.hooks import Activation, Intervention
from circuitbook.model import Transformer
from circuitbook.tasks import IGNORE, Examples


def scored_rows(
    logits: Tensor, clean: Tensor, targets: Tensor, rivals: Tensor | None = None
) -> dict[str, Tensor]:
    """For each scored answer token, the target's lead over its rival, and KL(clean ‖ this).

    Without `rivals`, the rival is the likeliest other token.
    """
    scored = (targets != IGNORE) & (targets if rivals is None else rivals).ne(IGNORE)
    ours, before = (each[scored.to(each.device)].log_softmax(-1).cpu() for each in (logits, clean))
    target = targets[scored][:, None]
    if rivals is None:
        rival = ours.scatter(1, target, -torch.inf).amax(1)
    else:
        rival = ours.gather(1, rivals[scored][:, None])[:, 0]
    return {
        "logit_difference": ours.gather(1, target)[:, 0] - rival,
        "kl": (before.exp() * (before - ours)).sum(1),
    }


class _Means:
    """The mean of each column, from running sums, so that no batch has to be kept."""

    def __init__(self) -> None:
        self.sums, self.count = defaultdict[str, float](float), 0

    def add(self, columns: dict[str, Tensor]) -> None:
        for name, column in columns.items():
            self.sums[name] += column.double().sum().item()
        self.count += len(columns["kl"])

    def result(self) -> dict[str, float]:
        return {
            name: total / self.count if self.count else nan for name, total in self.sums.items()
        }


@torch.no_grad()
def metrics(
    model: Transformer,
    examples: Examples,
    interventions: Iterable[Intervention] = (),
    rivals: Tensor | None = None,
) -> pd.DataFrame:
    """One row: both accuracies, and the mean `logit_difference` and `kl` over the answer tokens.

    The difference is the target's logit less that of `rivals`, which has the targets' shape, or
    else of the likeliest other token. The KL divergence is from the model with no intervention.
    """
    if rivals is not None and rivals.shape != examples.targets.shape:
        raise ValueError(f"rivals needs the shape of the targets, {tuple(examples.targets.shape)}")
    means, answers = _Means(), []
    for part, batch, edits in batches(model, examples, interventions, exact=True):
        clean = batch.run().logits
        logits = batch.run(edits).logits if edits else clean
        own = None if rivals is None else torch.as_tensor(rivals).cpu()[part]
        means.add(scored_rows(logits, clean, batch.examples.targets, own))
        answers.append(likeliest(logits))
    return pd.DataFrame([examples.accuracy(torch.cat(answers)) | means.result()])


@torch.no_grad()
def layer_logits(
    model: Transformer, examples: Examples
) -> Iterator[tuple[Examples, Tensor, Tensor]]:
    """Each batch, its answers' logits, and those read from the embeddings and after each layer."""
    record: list[Activation] = ["resid_pre", "resid_post"]
    for _, batch, _ in batches(model, examples, exact=True):
        # The cache has shown that the readout treats rows apart. Without it, it gets them all.
        rows = batch.rows if batch.cache else range(examples.inputs.shape[1])
        trace = batch.alike(batch.examples, rows).run(record=record)
        streams = (trace[key].to(model.dtype) for key in stream_keys(model))
        lens = torch.stack([model.unembedded(x)[:, -examples.n_answers :] for x in streams])
        final = trace.logits[:, -examples.n_answers :]
        yield batch.examples, final, lens.to("cpu", final.dtype)


def logit_lens(model: Transformer, examples: Examples) -> pd.DataFrame:
    """`metrics` with the readout applied after each layer, and the target's mean `probability`.

    Layer -1 is the embeddings. An early layer may hold the answer in a form that this misses.
    """
    by_layer = defaultdict[int, _Means](_Means)
    for batch, final, lens in layer_logits(model, examples):
        scored = batch.targets != IGNORE
        targets = batch.targets[scored]
        for layer, logits in enumerate(lens, -1):
            columns = scored_rows(logits, final, batch.targets)
            columns["token_accuracy"] = likeliest(logits)[scored] == targets
            columns["probability"] = logits[scored].softmax(-1).gather(1, targets[:, None])
            by_layer[layer].add(columns)
    return pd.DataFrame({"layer": layer} | means.result() for layer, means in by_layer.items())
