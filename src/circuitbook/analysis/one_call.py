"""The plain way, for code that has promised nothing: one call of the model on all the examples."""

from collections.abc import Iterable

import torch

from circuitbook.analysis.cache import KEYS_AND_VALUES
from circuitbook.analysis.shortcuts import without_pytorch_hooks
from circuitbook.hooks import Activation, Edits, Tokens, Trace, refusals
from circuitbook.model import Transformer

MAX_BYTES = 2**30
"""Of the largest activation in one call. The call needs about four times as much memory."""


def elements_an_example(model: Transformer, length: int, n_logit_rows: int) -> int:
    """The size of one example's largest activation."""
    config = model.config
    widest = max(config.d_mlp, 3 * config.d_model, config.n_heads * length)
    return max(length * widest, n_logit_rows * model.n_tokens)


def require_room(model: Transformer, tokens: Tokens, undeclared: Edits) -> None:
    count, length = tokens.shape
    most = max(1, MAX_BYTES // (elements_an_example(model, length, length) * model.dtype.itemsize))
    if count <= most:
        return
    if undeclared:
        cause = f"{type(undeclared[0]).__name__} has no footprint"
        remedy = "give it a method footprint(self, config) that returns a Footprint"
    else:
        cause = "The model has a PyTorch hook, or a module that needs whole batches"
        remedy = "make that change as an Intervention with a footprint"
    raise ValueError(
        f"{cause}, so all {count:,} examples would go through the model at once, and the limit is "
        f"{most:,}. Measure fewer. Or, if it treats examples apart and lets no position read a "
        f"later one, {remedy}."
    )


def run_once(
    model: Transformer, tokens: Tokens, rows: range, edits: Edits, record: Iterable[Activation]
) -> Trace:
    """`model.run`, cut to the `rows`. Keys and values cover every position."""
    trace = model.run(tokens, edits, record)
    trace.logits = trace.logits[:, rows.start : rows.stop]
    for (name, layer), x in trace.activations.items():
        if name not in KEYS_AND_VALUES:
            trace.activations[name, layer] = x[..., rows.start : rows.stop, :]
    return trace


def require_fair(
    model: Transformer, tokens: Tokens, rows: range, edits: Edits, trace: Trace
) -> None:
    """Refuse a pass whose `rows` read later tokens. Copies are tried, so collectors see nothing.

    To try every row in one pass, each example has its tokens changed after another row.
    """
    last_rows = range(rows.start, min(rows.stop, tokens.shape[1] - 1))
    if not last_rows:
        return
    bare = without_pytorch_hooks(model)
    last_kept = torch.linspace(last_rows[0], last_rows[-1], len(tokens)).round().long()
    changed = refusals.changed_after(tokens, last_kept)
    found = refusals.logits_of_copies(bare, changed, edits)[:, rows.start : rows.stop]
    moved = ~torch.isclose(found, trace.logits).all(-1).cpu()
    suspects = (moved & (torch.tensor(rows) <= last_kept[:, None])).any(1)
    if suspects.any():  # which an edit that only mixes examples also gives, so look again
        last = int(last_kept[suspects].min())
        refusals.require_no_look_ahead(bare, tokens, edits, range(rows.start, last + 1))
