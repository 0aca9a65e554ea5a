"""Cutting and patching an attention route, and choosing donors that differ in one factor."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from circuitbook.analysis.batches import batch_rows, in_float32, predict, settle, with_progress
from circuitbook.analysis.interchange import Interchange
from circuitbook.analysis.prefixes import StartBy
from circuitbook.analysis.statistics import SEED
from circuitbook.hooks import Intervention, Trace
from circuitbook.interventions import BlockEdge, PatchKeyValue
from circuitbook.model import Transformer
from circuitbook.tasks import Examples
from circuitbook.tasks.base import Array


class _Pool:
    """Examples whose keys and values are kept, so that a pass computes only what changes."""

    def __init__(self, model: Transformer, examples: Examples) -> None:
        self.model, self.quick, self.examples = model, in_float32(model), examples
        self.known = Interchange(self.quick, examples, examples.inputs.shape[1]).clean

    def _trace(self, rows: Tensor, length: int | None = None) -> Trace:
        parts = {key: part[rows, :, :length] for key, part in self.known.items() if key[0] in "kv"}
        return Trace(frozenset(), parts)

    def writes(
        self,
        rows: Tensor,
        answers: Tensor,
        edit: BlockEdge | PatchKeyValue,
        donors: Tensor | None = None,
    ) -> Tensor:
        """Whether each of `rows` gives its row of `answers`, under an edit from `donors`."""
        wanted = Examples.from_parts(self.examples.prompts[rows].numpy(), answers.numpy())
        first = wanted.prompts.shape[1] - 1
        if not edit.reaches(first, self.model.config.n_layers - 1):
            raise ValueError(f"{edit} changes only prompt rows of the last layer, so no answer")

        def logits(part: slice) -> Tensor:
            own = edit.take(part, len(rows))
            if isinstance(own, PatchKeyValue) and donors is not None:
                own = replace(own, _clean=self._trace(donors[part], own.source + 1))
            edits, reuse = [own, StartBy(first)], self._trace(rows[part])
            return self.quick.run(
                wanted.inputs[part], edits, last=wanted.n_answers, reuse=reuse
            ).logits

        rough = map(logits, with_progress(list(batch_rows(self.model, wanted)), "batch"))
        return wanted.exact(settle(self.model, wanted, [edit], rough))


def cumulative_ablation(
    model: Transformer, examples: Examples, source: int, targets: Sequence[int]
) -> pd.DataFrame:
    """Exact accuracy with a route blocked at the first few layers, and at the last few."""
    layers, pool = range(model.config.n_layers), _Pool(model, examples)

    @cache  # the two sweeps share their ends
    def exact(blocked: range) -> float:
        if not blocked:
            return float(answered_correctly(model, examples).mean())
        cut = BlockEdge(source, targets, blocked)
        return (
            pool.writes(torch.arange(len(examples)), examples.targets, cut).double().mean().item()
        )

    return pd.DataFrame(
        {"sweep": sweep, "n_blocked": count, "accuracy": exact(blocked)}
        for count in range(len(layers) + 1)
        for sweep, blocked in (
            ("forward", layers[:count]),
            ("reverse", layers[len(layers) - count :]),
        )
    )


def _donors(examples: Examples, factors: pd.DataFrame, vary: str) -> Iterator[tuple[int, Array]]:
    """For each example, those that match it in every other factor and have another answer."""
    answers = np.unique(examples.targets.numpy(), axis=0, return_inverse=True)[1]
    others = [factors[name].to_numpy() for name in factors.columns.drop(vary)]
    for members in factors.groupby(others or np.zeros(len(factors))).indices.values():
        for source in members:
            yield source, members[answers[members] != answers[source]]


def all_pairs(examples: Examples, factors: pd.DataFrame, vary: str) -> pd.DataFrame:
    """Every `source` and `donor` that differ in their answer and in the factor `vary` alone."""
    pairs = [(s, donor) for s, donors in _donors(examples, factors, vary) for donor in donors]
    return pd.DataFrame(pairs, columns=["source", "donor"], dtype=int)


def matched_pairs(examples: Examples, factors: pd.DataFrame, seed: int = SEED) -> pd.DataFrame:
    """One random donor for each factor (`differs_in`), for the sources that have all of them."""
    rng = np.random.default_rng(seed)
    rows = [
        (vary, source, rng.choice(donors))
        for vary in factors.columns
        for source, donors in _donors(examples, factors, vary)
        if len(donors)
    ]
    pairs = pd.DataFrame(rows, columns=["differs_in", "source", "donor"])
    return pairs[pairs.groupby("source")["donor"].transform("size") == factors.shape[1]]


def answered_correctly(
    model: Transformer, examples: Examples, interventions: Iterable[Intervention] = ()
) -> np.ndarray:
    """Whether each greedy answer is right, which it is if and only if the teacher-forced one is."""
    return examples.exact(predict(model, examples, interventions)).numpy()


def patch_route(
    model: Transformer,
    examples: Examples,
    pairs: pd.DataFrame,
    source: int,
    targets: Sequence[int],
    layers: Iterable[int],
) -> pd.DataFrame:
    """`pairs`, with whether the patched greedy answer is the source's own or the donor's."""
    own, donors = (torch.tensor(pairs[role].to_numpy(int)) for role in ("source", "donor"))
    patch = PatchKeyValue(source, targets, layers, examples.inputs[donors])
    pool = _Pool(model, examples)
    matches: dict[str, object] = {
        name: pool.writes(own, examples.targets[rows], patch, donors).numpy() if len(pairs) else []
        for name, rows in (("source_match", own), ("donor_match", donors))
    }
    return pairs.assign(**matches).astype(dict.fromkeys(matches, bool))
