"""Neighbouring examples that begin alike need their first rows computed only once."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from circuitbook.hooks import Activation, Intervention, Tokens, Trace
from circuitbook.model import Transformer

WORTH_SHARING = 0.25
"""A second pass pays for itself if it saves this share of the rows."""


@dataclass(frozen=True)
class StartBy(Intervention):
    """Changes nothing, but keeps a pass from skipping the rows from `position` on."""

    position: int

    @property
    def first_position(self) -> int:
        return self.position


def needs_plain_passes(model: Transformer) -> bool:
    """A PyTorch hook may count on its rows' places, and dropout makes equal examples differ."""
    hooked = any(part._forward_hooks or part._forward_pre_hooks for part in model.modules())
    return hooked or (model.training and model.config.dropout > 0)


def shared_prefix(model: Transformer, tokens: Tokens, limit: int) -> tuple[int, Tensor]:
    """The length up to `limit` whose sharing saves most, or 0, and where a new prefix begins."""
    begins = torch.ones(len(tokens), dtype=torch.bool)
    alike = (tokens[1:, :limit] == tokens[:-1, :limit]).cumprod(1).cpu()
    saved = alike.sum(0) * torch.arange(1, limit + 1)
    if not (saved > WORTH_SHARING * tokens.numel()).any() or needs_plain_passes(model):
        return 0, begins
    begins[1:] = alike[:, saved.argmax()] == 0
    return int(saved.argmax()) + 1, begins


def run_sharing(
    model: Transformer,
    tokens: Tokens,
    edits: Sequence[Intervention] = (),
    record: Sequence[Activation] = (),
    last: int | None = None,
) -> Trace:
    """`model.run`, with one clean pass over the distinct prefixes and another over the rest."""
    length = tokens.shape[1]
    last, limit = last or length, min([length - 1, *(edit.first_position for edit in edits)])
    split, begins = shared_prefix(model, tokens, max(0, limit))
    if not split or {"scores", "pattern"}.intersection(record):
        return model.run(tokens, edits, record=record, last=last)

    early_last, owner = max(1, last - length + split), begins.cumsum(0) - 1
    early = run_sharing(model, tokens[begins, :split], (), [*record, "k", "v"], early_last)
    known = Trace(early.wanted, {key: part[owner] for key, part in early.activations.items()})
    trace = model.run(tokens, [*edits, StartBy(split)], record=record, last=last, reuse=known)

    trace.logits = torch.cat([early.logits[owner], trace.logits], 1)[:, -last:]
    for (name, layer), late in trace.activations.items():
        if name not in ("k", "v"):  # which cover every position already
            rows = length if layer < model.config.n_layers - 1 or name == "resid_pre" else last
            trace.activations[name, layer] = torch.cat([known[name, layer], late], -2)[
                ..., -rows:, :
            ]
    return trace
