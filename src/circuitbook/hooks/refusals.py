"""Results that would mislead: from an edit that reaches no answer, from NaN, or from the answer."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy, deepcopy
from inspect import getmembers_static

import torch
from torch import Tensor

from circuitbook.config import ModelConfig
from circuitbook.hooks.activations import Logits, Tokens
from circuitbook.hooks.intervention import Edits, Intervention, footprint_of, hooks_of

Model = Callable[[Tokens, Edits], Logits]
_FEED_KEYS = frozenset({"on_resid_pre", "on_read", "on_k", "on_v"})
"""Through these, an edit of one row reaches later rows within the same layer."""


class LookAheadError(ValueError):
    """Some code lets a position read the tokens after it."""


def _culprit(edits: Edits) -> str:
    return " with ".join(map(repr, edits)) or "the model, with any PyTorch hooks on it,"


def require_reach(edits: Edits, first_answer: int, config: ModelConfig) -> None:
    for edit in edits:
        footprint = footprint_of(edit, config)
        if footprint is None or footprint.last_position is None or hooks_of(edit) & _FEED_KEYS:
            continue
        if footprint.layers == {config.n_layers - 1} and footprint.last_position < first_answer:
            raise ValueError(f"{edit} changes only prompt rows of the last layer, so no answer")


def has_a_likeliest_token(logits: Logits) -> bool:
    """Whether every row does. A logit of -inf only rules its token out."""
    return bool(logits.sum().isfinite() or logits.amax(-1).isfinite().all())


def require_numbers(logits: Logits, edits: Edits) -> None:
    if not has_a_likeliest_token(logits):
        raise ValueError(
            f"There is no answer: {_culprit(edits)} gives logits that are NaN or infinite. "
            "One cause is a row of attention whose scores are all -inf."
        )


def _copy_of(edit: Intervention) -> Intervention:
    """One that counts and collects for itself."""
    twin = copy(edit)
    for name, value in getmembers_static(edit):
        kept_on_the_class = isinstance(value, list | dict | set) and not name.startswith("__")
        if name in vars(edit) or kept_on_the_class:
            with suppress(TypeError, RuntimeError):  # an open file, or a tensor inside a graph
                vars(twin)[name] = deepcopy(value)
    return twin


def _logits_of_copies(model: Model, tokens: Tokens, edits: Edits) -> Logits:
    """A pass that leaves the edits, and PyTorch's random numbers, as it found them."""
    cards = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.no_grad(), torch.random.fork_rng(cards):
        return model(tokens, [_copy_of(edit) for edit in edits])


def _changed_after(tokens: Tokens, last_kept: Tensor) -> Tokens:
    """Other tokens after one position for each example: 0, or 1 in place of a 0."""
    kept = torch.arange(tokens.shape[1]) <= last_kept[:, None]
    return tokens.where(kept.to(tokens.device), (tokens == 0).to(tokens))


def require_no_look_ahead(model: Model, tokens: Tokens, edits: Edits, rows: range) -> None:
    """Refuse if the logits in these `rows` depend on later tokens. Only copies are called."""
    own = _logits_of_copies(model, tokens, edits)[:, rows.start : rows.stop]

    def have_moved(fed: Tokens, last_kept: Tensor) -> Tensor:
        """For each example, whether its logits up to `last_kept` differ, given those tokens."""
        found = _logits_of_copies(model, fed, edits)[:, rows.start : rows.stop]
        moved = ~torch.isclose(found, own, equal_nan=True).all(-1).cpu()
        return (moved & (torch.tensor(rows) <= last_kept[:, None])).any(1)

    # To try every row in one pass, each example has its tokens changed after another row.
    last_kept = torch.linspace(rows[0], rows[-1], len(tokens)).round().long()
    suspects = have_moved(_changed_after(tokens, last_kept), last_kept)
    if not suspects.any():
        return
    # An edit that only mixes examples is innocent, and so is one that is only random.
    last_kept = last_kept[suspects].min().expand(len(tokens))
    reads_ahead = have_moved(_changed_after(tokens, last_kept), last_kept).any()
    if reads_ahead and not have_moved(tokens, last_kept).any():
        raise LookAheadError(
            f"There is no fair score: {_culprit(edits)} lets a position up to {last_kept[0]} read "
            "later tokens, which hold the answer. Let each row read only itself and earlier rows. "
            "For the logits as they are, call model(tokens, interventions)."
        )
