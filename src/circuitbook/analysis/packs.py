"""Examples with a common prefix laid out as one sequence, for many passes that block an edge."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor

from circuitbook.analysis.prefixes import shared_prefix
from circuitbook.hooks import Intervention, Mask, Pass, Residual, Trace
from circuitbook.model import Transformer
from circuitbook.tasks import Examples

MAX_ENDINGS = 12
"""To a prefix, because attention grows with the square of a pack's length."""

Around = list[Residual]
"""The stream before one block and after it."""


@dataclass(frozen=True)
class _Only(Intervention):
    allowed: Mask

    def on_mask(self, layer: int, allowed: Mask) -> Mask:
        n_queries, n_keys = allowed.shape
        return self.allowed[n_keys - n_queries : n_keys, :n_keys]


class Packs:
    """A batch of sequences that each hold one prefix, then its examples' endings by position.

    A mask lets an ending attend to the prefix and to itself. `n_right` counts the clean answers.
    """

    def __init__(self, model: Transformer, examples: Examples, split: int, endings: int) -> None:
        self.model, self.examples, self.endings = model, examples, endings
        length = examples.inputs.shape[1]
        self.causal = torch.ones(length, length, dtype=torch.bool).tril()
        if model.config.bottleneck:
            self.causal &= ~model.config.cut_off(torch.arange(length))
        copies = torch.where(torch.arange(length) < split, 1, endings)
        self.positions = torch.arange(length).repeat_interleave(copies)
        ending = torch.cat([torch.arange(n) for n in copies.tolist()])
        self.related = (ending[:, None] == ending) | (self.positions < split)

        embedded = model.embedded(examples.inputs).unflatten(0, (-1, endings))
        self.clean = Trace(frozenset(["k", "v"]))
        run = Pass(len(ending), [self._only(self.causal)], self.clean)
        streams = self._onward(embedded[:, ending, self.positions], 0, run)
        # Every later pass copies these, which is quicker if they are contiguous.
        self.clean.activations = {key: v.contiguous() for key, v in self.clean.activations.items()}
        self.first, self.predicted = streams[:2], self._read_out(streams[-1])
        self.n_right = self._count_right(self.predicted)

    def _only(self, allowed: Mask) -> _Only:
        return _Only(allowed[self.positions][:, self.positions] & self.related)

    def _block(self, resid: Residual, layer: int, run: Pass) -> Residual:
        final = layer == self.model.config.n_layers - 1
        last = self.examples.n_answers * self.endings if final else None
        after: Residual = self.model.blocks[layer](resid, layer, run, last)
        return after

    def _onward(self, resid: Residual, first_layer: int, run: Pass) -> list[Residual]:
        streams = [resid]
        for layer in range(first_layer, self.model.config.n_layers):
            streams.append(self._block(streams[-1], layer, run))
        return streams

    def _read_out(self, resid: Residual) -> Tensor:
        return self.model.unembedded(resid).argmax(-1)

    def _count_right(self, changed: Tensor) -> int:
        unchanged = self.predicted[:, : self.predicted.shape[1] - changed.shape[1]]
        by_position = torch.cat([unchanged, changed], 1).unflatten(1, (-1, self.endings))
        return int(self.examples.exact(by_position.mT.flatten(0, 1)).sum())

    def blocked(
        self, cut: Intervention, through: int, before: Around | None = None
    ) -> tuple[int, Around]:
        """The number of right answers with one destination's `cut` at layers 0 to `through`.

        The second result is the `before` that lets a pass at the next layer skip those below it.
        """
        start = int((self.positions < cut.first_position).sum())
        stop, length = int((self.positions <= cut.first_position).sum()), len(self.positions)
        edits = [self._only(cut.on_mask(0, self.causal))]
        if not through:
            before = [stream[:, start - length :] for stream in self.first]
        if before:  # in the newly blocked layer, only the destination's own rows change
            run = Pass(stop, edits, clean=self.clean)
            own = self._block(before[0][:, : stop - start], through, run)
            resid = torch.cat([own, before[1][:, stop - start :]], 1)
        else:
            resid = self.first[0][:, start:]
            for layer in range(through + 1):
                resid = self._block(resid, layer, Pass(length, edits, clean=self.clean))
        run = Pass(length, [self._only(self.causal)], clean=self.clean)
        streams = self._onward(resid, through + 1, run)
        return self._count_right(self._read_out(streams[-1])), streams[:2]


def in_packs(model: Transformer, examples: Examples, batch_tokens: int) -> Iterator[Packs]:
    """Every example once. Prefixes with equally many endings go together, so none is padded."""
    split, begins = shared_prefix(model, examples.inputs, examples.prompts.shape[1] - 1)
    alike = torch.arange(len(examples)).tensor_split(begins.nonzero()[1:, 0])
    groups = sorted((group for rows in alike for group in rows.split(MAX_ENDINGS)), key=len)
    for endings, equal in groupby(groups, len):
        slots = split + endings * (examples.inputs.shape[1] - split)
        for rows in torch.stack(list(equal)).split(max(1, batch_tokens // slots)):
            yield Packs(model, examples[rows.flatten()], split, endings)
