"""Which residual components a two-layer model's later parts really read."""

from collections.abc import Mapping, Sequence

import pandas as pd
import torch

from circuitbook.analysis.batch import likeliest
from circuitbook.analysis.batches import batches, predict_each, traces
from circuitbook.interventions import EMBED, READOUT, Drop, Intervention, attn, mlp
from circuitbook.models.file import TrainedModel
from circuitbook.parsing import listed

MLP1_ONLY = (Drop(EMBED, attn(1)), Drop(attn(0), attn(1)))
A1_AFTER_MLP1 = Drop(attn(0), [attn(1), mlp(1), READOUT])
M1_AT_READOUT = Drop(mlp(0), READOUT)
REMOVALS = {
    "no_a1": [A1_AFTER_MLP1],
    "no_m1": [M1_AT_READOUT],
    "neither": [A1_AFTER_MLP1, M1_AT_READOUT],
}


@torch.no_grad()
def mlp1_only(
    model: TrainedModel, n: int = 1000, hidden: Sequence[Intervention] = MLP1_ONLY
) -> pd.DataFrame:
    """One row: what changes when attention 2 reads MLP1's output alone, or under `hidden`.

    `distance` is the mean ℓ1 distance between its two patterns, from 0 to 2.
    """
    examples, distances, answers = model.held_out(n), [], []
    for _, batch, edits in batches(model, examples, hidden, exact=True):
        clean, restricted = batch.run((), ["pattern"]), batch.run(edits, ["pattern"])
        change = clean["pattern", 1] - restricted["pattern", 1]
        distances.append(change.abs().sum(-1))
        answers.append(torch.stack([likeliest(clean.logits), likeliest(restricted.logits)]))
    before, after = (examples.accuracy(a)["sample_accuracy"] for a in torch.cat(answers, 1))
    distance = torch.cat(distances).mean().item()
    return pd.DataFrame(
        [{"distance": distance, "restricted_accuracy": after, "accuracy_lost": before - after}]
    )


def loudness(model: TrainedModel, n: int = 100) -> pd.DataFrame:
    """One row: the mean norm of MLP1's output, over that of the rest of what attention 2 reads.

    Both are taken on the rows that write answers, and centred, as a LayerNorm would centre them.
    """
    totals = {"mlp_out": 0.0, "resid_mid": 0.0}
    for _, trace in traces(model, model.held_out(n), record=["mlp_out", "resid_mid"]):
        for name in ("mlp_out", "resid_mid"):
            part = trace[name, 0]
            totals[name] += (part - part.mean(-1, keepdim=True)).norm(dim=-1).sum().item()
    return pd.DataFrame([{"loudness": totals["mlp_out"] / totals["resid_mid"]}])


def clean_up(
    model: TrainedModel, n: int = 1000, removals: Mapping[str, Sequence[Intervention]] = REMOVALS
) -> pd.DataFrame:
    """One row: the share of predictions that stay the same after each of the `removals`."""
    clean, *changed = predict_each(
        model, model.held_out(n), [*map(listed, removals.values())], to_score=False
    )
    agreement = {name: answers == clean for name, answers in zip(removals, changed, strict=True)}
    return pd.DataFrame([{name: same.double().mean().item() for name, same in agreement.items()}])
