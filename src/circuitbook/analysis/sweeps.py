"""Activation patching from donors, at every layer and position, or every layer and head."""

from collections.abc import Callable, Iterator

import pandas as pd
import torch
from torch import Tensor

from circuitbook.analysis.batches import batch_rows, in_float32, with_progress
from circuitbook.analysis.metrics import scored_rows
from circuitbook.hooks import Activation, Tokens, Trace
from circuitbook.interventions import SetHead, SetStream
from circuitbook.model import Transformer
from circuitbook.tasks import Examples

Patched = Iterator[tuple[int, int, Tensor]]
"""A layer, a position or head, and the logits of the last rows with that site patched."""
_KEPT: tuple[Activation, ...] = ("k", "v", "z", "resid_pre", "resid_post")


@torch.no_grad()
def _sweep(
    model: Transformer,
    examples: Examples,
    donors: Examples,
    site: str,
    patch: Callable[[Transformer, Tokens, Trace, Trace, int], Patched],
) -> pd.DataFrame:
    if (donors.inputs.shape, donors.targets.shape) != (
        examples.inputs.shape,
        examples.targets.shape,
    ):
        raise ValueError("A sweep needs one donor for each example, of the same length")
    model, n, rows = in_float32(model), examples.n_answers, []
    for part in with_progress(list(batch_rows(model, examples)), "batch"):
        own, theirs = examples[part], donors[part]
        clean, donor = (model.run(each.inputs, record=_KEPT) for each in (own, theirs))
        before = clean.logits[:, -n:]
        for layer, index, changed in patch(model, own.inputs, clean, donor, n):
            logits = torch.cat([before[:, : max(0, n - changed.shape[1])], changed[:, -n:]], 1)
            scores = scored_rows(logits, before, theirs.targets, own.targets)
            matches = (each.exact(logits.argmax(-1)).sum() for each in (own, theirs))
            sums = (*scores.values(), *matches)
            rows.append((layer, index, len(scores["kl"]), *(float(each.sum()) for each in sums)))
    names = ["layer", site, "tokens", "logit_difference", "kl", "source_match", "donor_match"]
    total = pd.DataFrame(rows, columns=names).groupby(names[:2]).sum()
    means = total[names[3:5]].div(total["tokens"], axis=0).join(total[names[5:]] / len(examples))
    return means.reset_index()


def _each_position(
    model: Transformer, tokens: Tokens, clean: Trace, donor: Trace, n: int
) -> Patched:
    for layer in range(-1, model.config.n_layers):
        key: tuple[Activation, int] = ("resid_pre", 0) if layer < 0 else ("resid_post", layer)
        for position in range(tokens.shape[1]):
            # Nothing below this layer, or before this position, can change.
            edit = SetStream(layer, position, donor[key][:, position, None])
            resid = torch.cat([edit.value, clean[key][:, position + 1 :]], 1)
            yield (
                layer,
                position,
                model.run(tokens, [edit], last=n, reuse=clean, resume=(layer + 1, resid)).logits,
            )


def _each_head(model: Transformer, tokens: Tokens, clean: Trace, donor: Trace, n: int) -> Patched:
    for layer in range(model.config.n_layers):
        for head in range(model.config.n_heads):
            edit, start = (
                SetHead(layer, head, donor["z", layer][:, head]),
                clean["resid_pre", layer],
            )
            yield layer, head, model.run(tokens, [edit], last=n, resume=(layer, start)).logits


def patch_positions(model: Transformer, examples: Examples, donors: Examples) -> pd.DataFrame:
    """`PatchStream` at each `layer` and `position` in turn, in float32. Layer -1 is the embeddings.

    `logit_difference` is the logit of the donor's answer less that of the example's own, and `kl`
    is from the clean run. The two matches are teacher-forced on the example's own answer, so with
    answers of several tokens they are not the greedy ones.
    """
    return _sweep(model, examples, donors, "position", _each_position)


def patch_heads(model: Transformer, examples: Examples, donors: Examples) -> pd.DataFrame:
    """The same, with the donor's output for each `layer` and `head`, at every position."""
    return _sweep(model, examples, donors, "head", _each_head)
