"""Results that would mislead: from an edit that reaches no answer, from NaN, or from the answer."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy, deepcopy
from inspect import getmembers_static, ismemberdescriptor
from math import ceil

import torch
from torch import Tensor

from circuitbook.config import ModelConfig
from circuitbook.hooks.activations import Logits, Tokens
from circuitbook.hooks.intervention import Edits, Intervention, footprint_of, hooks_of

Model = Callable[[Tokens, Edits], Logits]
_FEED_KEYS = frozenset({"on_resid_pre", "on_read", "on_k", "on_v"})
"""Through these, an edit of one row reaches later rows within the same layer."""
ABOVE_NOISE = 10
"""How many times as far as its own randomness does, later tokens must move an edit's logits."""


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
        in_a_slot = ismemberdescriptor(value) and hasattr(edit, name)
        kept_on_the_class = isinstance(value, list | dict | set) and not name.startswith("__")
        if name in vars(edit) or in_a_slot or kept_on_the_class:
            with suppress(TypeError, RuntimeError):  # an open file, or a tensor inside a graph
                object.__setattr__(twin, name, deepcopy(getattr(edit, name)))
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


def require_no_look_ahead(
    model: Model, tokens: Tokens, edits: Edits, rows: range, cuts: range | None = None
) -> None:
    """Refuse if the logits in these `rows` depend on later tokens. Only copies are called.

    The tokens are changed after each of the `cuts`, which by default are all the `rows`.
    """
    own = _logits_of_copies(model, tokens, edits)[:, rows.start : rows.stop]

    def movement(fed: Tokens, last_kept: Tensor) -> Tensor:
        """For each example, the largest change in its logits up to `last_kept`, if so fed."""
        found = _logits_of_copies(model, fed, edits)[:, rows.start : rows.stop]
        change = (found - own).abs().masked_fill(torch.isclose(found, own, equal_nan=True), 0)
        by_row = change.nan_to_num(torch.inf).amax(-1).cpu()
        return by_row.where(torch.tensor(rows) <= last_kept[:, None], 0).amax(1)

    # To try many rows in one pass, each example has its tokens changed after another row.
    cuts, n_examples = cuts or rows, len(tokens)
    n_passes = ceil(len(cuts) / n_examples)
    spread = torch.linspace(cuts[0], cuts[-1], n_passes * n_examples).round().long()
    for last_kept in spread.split(n_examples):
        moved = movement(_changed_after(tokens, last_kept), last_kept)
        if not moved.any():
            continue
        # An edit that only mixes examples is innocent, and so is one that is only random.
        suspect = last_kept[moved.argmax()].expand(n_examples)
        by_later_tokens = movement(_changed_after(tokens, suspect), suspect).max()
        if by_later_tokens > 0 and by_later_tokens > ABOVE_NOISE * movement(tokens, suspect).max():
            raise LookAheadError(
                f"There is no fair score: {_culprit(edits)} lets a position up to {suspect[0]} "
                "read later tokens, which hold the answer. Let each row read only itself and "
                "earlier rows. For the logits as they are, call model(tokens, interventions)."
            )
