"""The plain way, for code that has promised nothing: one call of the model on all the examples."""

from collections.abc import Iterable

from circuitbook.analysis.cache import KEYS_AND_VALUES
from circuitbook.analysis.shortcuts import without_pytorch_hooks
from circuitbook.hooks import Activation, Edits, Tokens, Trace, refusals
from circuitbook.model import Transformer

MAX_BYTES = 2**30
"""Of the largest activation in one call. The call needs about four times as much memory."""
N_TRIED = 64
"""The number of examples on which code is tried for reading the answer."""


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


def require_fair(model: Transformer, tokens: Tokens, rows: range, edits: Edits) -> None:
    """Refuse code that lets the `rows` read later tokens.

    PyTorch hooks are left out, because they cannot be copied, and one may be collecting.
    """
    followed = range(rows.start, min(rows.stop, tokens.shape[1] - 1))
    if not followed:
        return
    bare = without_pytorch_hooks(model)
    some = tokens[:: max(1, len(tokens) // max(N_TRIED, len(followed)))]
    try:
        refusals.require_no_look_ahead(bare, some, edits, followed)
    except refusals.LookAheadError:
        raise
    except Exception:  # which may mean only that an edit holds something for each example
        refusals.require_no_look_ahead(bare, tokens, edits, followed)


def run_once(
    model: Transformer, tokens: Tokens, rows: range, edits: Edits, record: Iterable[Activation]
) -> Trace:
    """`model.run`, cut to the `rows`. Keys and values cover every position."""
    trace = model.run(tokens, edits, record)
    if trace.has_undeclared_change:
        require_fair(model, tokens, rows, edits)
    trace.logits = trace.logits[:, rows.start : rows.stop]
    for (name, layer), x in trace.activations.items():
        if name not in KEYS_AND_VALUES:
            trace.activations[name, layer] = x[..., rows.start : rows.stop, :]
    return trace
