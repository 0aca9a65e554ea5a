"""Many stream patches among one pool of examples, for little more than one clean pass."""

from collections.abc import Sequence

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from circuitbook.analysis.batches import with_progress
from circuitbook.analysis.prefixes import run_sharing
from circuitbook.hooks import Activation, Tokens, Trace
from circuitbook.interventions.streams import Projection, SetStream
from circuitbook.model import Transformer
from circuitbook.tasks.base import Examples

BATCH = 256
_KEPT: tuple[Activation, ...] = ("k", "v", "resid_post")


class Interchange:
    """`PatchStream` between examples of a pool, which computes only the rows that can change.

    Pairs name a `source` and a `donor` by their rows in the pool. No position before
    `first_position` can be patched.
    """

    def __init__(self, model: Transformer, pool: Examples, first_position: int) -> None:
        self.model, self.pool, self.first_position = model, pool, first_position
        self.clean: dict[tuple[Activation, int], Tensor] = {}
        for start in with_progress(range(0, len(pool), BATCH), "batch"):
            with torch.no_grad():
                trace = run_sharing(model, pool.inputs[start : start + BATCH], record=_KEPT)
            for key, value in trace.activations.items():
                value = value[:, first_position:] if key[0] == "resid_post" else value
                if not start:
                    self.clean[key] = value.new_empty(len(pool), *value.shape[1:])
                self.clean[key][start : start + BATCH] = value

    def streams(self, layer: int, positions: Sequence[int]) -> Float[Tensor, "pool position d"]:
        """The clean residual stream after a block."""
        if min(positions) < self.first_position:
            raise ValueError(f"No position before {self.first_position} was kept")
        return self.clean["resid_post", layer][:, [p - self.first_position for p in positions]]

    def logits(
        self,
        pairs: pd.DataFrame,
        answers: Tokens,
        layer: int,
        positions: Sequence[int],
        projection: Projection | None = None,
    ) -> Float[Tensor, "pair answer token"]:
        """The patched logits, with `answers` in place of the sources' own for teacher forcing."""
        sources, donors = (torch.tensor(pairs[role].to_numpy()) for role in ("source", "donor"))
        prompts = self.pool.prompts[sources]
        if min(positions) >= prompts.shape[1]:  # then the first answer's row would be skipped
            keep = self.streams(layer, [prompts.shape[1] - 1])[sources]
            edits = [SetStream(layer, prompts.shape[1] - 1, keep)]
        else:
            edits = []
        value = self.streams(layer, positions)[donors]
        edits.append(SetStream(layer, positions, value, projection=projection))
        known = {key: part[sources] for key, part in self.clean.items() if key[0] != "resid_post"}
        tokens = torch.cat([prompts, answers[:, :-1].clamp(min=0)], 1)
        reuse = Trace(frozenset(), known)
        return self.model.run(tokens, edits, last=answers.shape[1], reuse=reuse).logits

    @torch.no_grad()
    def writes(
        self,
        pairs: pd.DataFrame,
        answers: Tokens,
        layer: int,
        positions: Sequence[int],
        projection: Projection | None = None,
    ) -> pd.Series:
        """For each pair, whether the patched model's greedy answer is that row of `answers`."""
        right = torch.ones(len(pairs), dtype=torch.bool)
        for start in range(0, len(pairs), BATCH):
            rows = slice(start, start + BATCH)
            logits = self.logits(pairs[rows], answers[rows], layer, positions, projection)
            right[rows] = Examples(answers[rows], answers[rows]).exact(logits.argmax(-1))
        return pd.Series(right.numpy(), pairs.index)
