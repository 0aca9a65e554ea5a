"""Graded measures of an intervention, for when accuracy is too coarse to move."""

from collections.abc import Iterable, Iterator

import pandas as pd
import torch
from torch import Tensor

from circuitbook.analysis.batches import replays, stream_keys, traces
from circuitbook.hooks import Intervention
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
    parts, answers = [], []
    for part, replay, edits in replays(model, examples, interventions, exact=True):
        clean = replay.run().logits
        logits = replay.run(edits).logits if edits else clean
        own = None if rivals is None else torch.as_tensor(rivals).cpu()[part]
        parts.append(scored_rows(logits, clean, replay.examples.targets, own))
        answers.append(logits.argmax(-1))
    means = {name: torch.cat([part[name] for part in parts]).mean().item() for name in parts[0]}
    return pd.DataFrame([examples.accuracy(torch.cat(answers)) | means])


def layer_logits(
    model: Transformer, examples: Examples
) -> Iterator[tuple[Examples, Tensor, Tensor]]:
    """Each batch, its answers' logits, and those read from the embeddings and after each layer."""
    n, rows = examples.n_answers, range(examples.inputs.shape[1])
    for batch, trace in traces(model, examples, (), ["resid_pre", "resid_post"], rows):
        lens = [
            model.unembedded(trace[key])[:, -n:].detach().cpu().clone()
            for key in stream_keys(model)
        ]
        yield batch, trace.logits[:, -n:], torch.stack(lens)


def logit_lens(model: Transformer, examples: Examples) -> pd.DataFrame:
    """`metrics` with the readout applied after each layer, and the target's mean `probability`.

    Layer -1 is the embeddings. An early layer may hold the answer in a form that this misses.
    """
    parts = []
    for batch, final, lens in layer_logits(model, examples):
        scored = batch.targets != IGNORE
        for layer, logits in enumerate(lens, -1):
            columns = scored_rows(logits, final, batch.targets)
            columns["token_accuracy"] = (logits.argmax(-1) == batch.targets)[scored]
            columns["probability"] = (
                logits[scored].softmax(-1).gather(1, batch.targets[scored][:, None])[:, 0]
            )
            parts.append(pd.DataFrame(columns).assign(layer=layer))
    return pd.concat(parts).groupby("layer", as_index=False).mean()
