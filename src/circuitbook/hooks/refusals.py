"""Results that would mislead: from an edit that reaches no answer, from NaN, or from the answer."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy, deepcopy

import torch

from circuitbook.config import ModelConfig
from circuitbook.hooks.activations import Logits, Tokens
from circuitbook.hooks.intervention import Edits, Intervention, footprint_of, hooks_of

_FEED_KEYS = frozenset({"on_resid_pre", "on_read", "on_k", "on_v"})
"""Through these, an edit of one row reaches later rows within the same layer."""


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
    for name, value in vars(edit).items():
        with suppress(TypeError, RuntimeError):  # an open file, or a tensor inside a graph
            vars(twin)[name] = deepcopy(value)
    return twin


def logits_of_copies(
    model: Callable[[Tokens, Edits], Logits], tokens: Tokens, edits: Edits
) -> Logits:
    """A pass that leaves the edits, and PyTorch's random numbers, as it found them."""
    cards = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.no_grad(), torch.random.fork_rng(cards):
        return model(tokens, [_copy_of(edit) for edit in edits])


def changed_after(tokens: Tokens, last_kept: torch.Tensor | int) -> Tokens:
    """Other tokens after a position, or after one position for each example."""
    positions = torch.arange(tokens.shape[1], device=tokens.device)
    kept = positions <= torch.as_tensor(last_kept).to(positions).view(-1, 1)
    return tokens.where(kept, (tokens == 0).to(tokens))


def require_no_look_ahead(
    model: Callable[[Tokens, Edits], Logits], tokens: Tokens, edits: Edits, rows: range
) -> None:
    """Refuse if the logits in these `rows` depend on the tokens after them."""

    def logits(fed: Tokens) -> Logits:
        return logits_of_copies(model, fed, edits)[:, rows.start : rows.stop]

    own = logits(tokens)
    if torch.allclose(own, logits(changed_after(tokens, rows[-1])), equal_nan=True):
        return
    if torch.allclose(own, logits(tokens), equal_nan=True):  # or else the edit is just random
        raise ValueError(
            f"There is no fair score: {_culprit(edits)} lets a position up to {rows[-1]} read "
            "later tokens, which hold the answer. Let each row read only itself and earlier rows. "
            "For the logits as they are, call model(tokens, interventions)."
        )
