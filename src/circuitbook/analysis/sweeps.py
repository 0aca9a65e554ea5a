"""Activation patching from donors, at every layer and position, or every layer and head."""

from collections.abc import Callable, Iterator
from itertools import product

import pandas as pd
import torch

from circuitbook.analysis.batch import Batch
from circuitbook.analysis.batches import batches, check_examples, stream_keys
from circuitbook.analysis.metrics import scored_rows
from circuitbook.hooks import Intervention
from circuitbook.interventions import SetHead, SetStream
from circuitbook.model import Transformer
from circuitbook.tasks import Examples

Patches = Iterator[tuple[int, int, Intervention]]
"""A layer, a position or head, and the edit that patches that site."""


@torch.no_grad()
def _sweep(
    model: Transformer,
    examples: Examples,
    donors: Examples,
    site: str,
    patches: Callable[[Batch], Patches],
) -> pd.DataFrame:
    if donors.inputs.shape != examples.inputs.shape or donors.n_answers != examples.n_answers:
        raise ValueError("A sweep needs one donor for each example, of the same length")
    rows = []
    check_examples(model, donors)
    every_position = range(donors.inputs.shape[1])
    for part, batch, _ in batches(model, examples):
        own, theirs, clean = examples[part], donors[part], batch.run().logits
        for layer, index, edit in patches(batch.alike(theirs, every_position)):
            logits = batch.run([edit]).logits
            scores = scored_rows(logits, clean, theirs.targets, own.targets)
            predicted = batch.predict([edit], logits)
            matches = own.exact(predicted), batch.writes(theirs.targets, [edit], predicted)
            sums = (float(each.sum()) for each in (*scores.values(), *matches))
            rows.append((layer, index, len(scores["kl"]), *sums))
    names = ["layer", site, "tokens", "logit_difference", "kl", "source_match", "donor_match"]
    total = pd.DataFrame(rows, columns=names).groupby(names[:2]).sum()
    means = total[names[3:5]].div(total["tokens"], axis=0).join(total[names[5:]] / len(examples))
    return means.reset_index()


def _each_position(donor: Batch) -> Patches:
    trace = donor.run(record=["resid_pre", "resid_post"])
    for (layer, key), position in product(enumerate(stream_keys(donor.model), -1), donor.rows):
        yield layer, position, SetStream(layer, position, trace[key][:, position, None])


def _each_head(donor: Batch) -> Patches:
    trace, config = donor.run(record=["z"]), donor.model.config
    for layer, head in product(range(config.n_layers), range(config.n_heads)):
        yield layer, head, SetHead(layer, head, trace["z", layer][:, head])


def patch_positions(model: Transformer, examples: Examples, donors: Examples) -> pd.DataFrame:
    """`PatchStream` at each `layer` and `position` in turn. Layer -1 is the embeddings.

    `logit_difference` is the logit of the donor's answer less that of the example's own, and `kl`
    is from the clean run. Both are teacher-forced on the example's own answer, to float32's
    precision. The two matches are the shares of greedy answers that are its own and the donor's.
    """
    return _sweep(model, examples, donors, "position", _each_position)


def patch_heads(model: Transformer, examples: Examples, donors: Examples) -> pd.DataFrame:
    """The same, with the donor's output for each `layer` and `head`, at every position."""
    return _sweep(model, examples, donors, "head", _each_head)
