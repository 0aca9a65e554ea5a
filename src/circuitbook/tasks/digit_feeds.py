"""Two ways to batch the digit task: the paper's epochs, and packs that share a prefix."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from circuitbook.tasks.base import IGNORE, TRAINING, Examples, Feed, Layout, Task, stream
from circuitbook.tasks.digit_prompts import MAX_BASE, MAX_PLACE, TOKENS, Queries, encode

PREFIX, BRANCHES = 8, 5
N_CELLS = (MAX_BASE + 1) * (MAX_PLACE + 1)
LOSS_MEMORY = 0.8
WEIGHT_FLOOR = 0.25


def _in_orders(queries: Queries, orders: tuple[str, ...], with_end: bool) -> Examples:
    return Examples.join([encode(queries, order, with_end) for order in orders])


@lru_cache(maxsize=2)
def _shuffled(size: int, data_seed: int, epoch: int) -> Tensor:
    return torch.from_numpy(stream(TRAINING, data_seed, epoch).permutation(size))


class Epochs(Feed):
    """Each example once an epoch, with the end token. The last batch is filled from the first."""

    def __init__(
        self, task: Task, batch_size: int, data_seed: int, queries: Queries, orders: tuple[str, ...]
    ) -> None:
        super().__init__(task, batch_size, data_seed)
        self.examples = _in_orders(queries, orders, with_end=True)

    def draw(self, step: int, n_steps: int) -> Examples:
        size, rows = len(self.examples), []
        for current in range(step, step + n_steps):
            epoch, batch = divmod(current, -(-size // self.batch_size))
            slots = (batch * self.batch_size + torch.arange(self.batch_size)) % size
            rows.append(_shuffled(size, self.data_seed, epoch)[slots])
        return self.examples[torch.cat(rows)]


def _pack_layout() -> Layout:
    """The prefix, then each branch's first token, then each one's second, then its third."""
    depth = torch.arange(3).repeat_interleave(BRANCHES)
    positions = torch.cat([torch.arange(PREFIX), PREFIX + depth])
    branch = torch.cat([torch.full((PREFIX,), -1), torch.arange(BRANCHES).repeat(3)])
    related = (branch == -1) | (branch == branch[:, None])
    return Layout(positions, related & (positions <= positions[:, None]))


class Packs(Feed):
    """Up to five examples that start with the same eight tokens share one sequence.

    A tree mask keeps them apart, so each gets the logits that it would get alone. Packs are drawn
    through their examples. If `weighted`, an example's chance follows the recent loss of all
    those with its B and D, plus a floor.
    """

    def __init__(
        self,
        task: Task,
        batch_size: int,
        data_seed: int,
        queries: Queries,
        orders: tuple[str, ...],
        weighted: bool,
    ) -> None:
        super().__init__(task, batch_size, data_seed)
        self.layout, self.weighted = _pack_layout(), weighted
        examples = _in_orders(queries, orders, with_end=False)
        inputs, targets = examples.inputs.numpy(), examples.targets.numpy()
        cells = np.tile(queries[:, 1] * (MAX_PLACE + 1) + queries[:, 2], len(orders))

        prefixes = inputs[:, :PREFIX] @ len(TOKENS) ** np.arange(PREFIX)
        order = np.argsort(prefixes, kind="stable")
        inputs, targets, cells, prefixes = (a[order] for a in (inputs, targets, cells, prefixes))
        branch = (np.arange(len(order)) - np.searchsorted(prefixes, prefixes)) % BRANCHES
        pack = np.cumsum(branch == 0) - 1

        n_packs = pack[-1] + 1
        tails = np.zeros((n_packs, 3, BRANCHES), dtype=np.int64)
        answers = np.full((n_packs, 2, BRANCHES), IGNORE)
        self.cells = np.zeros((n_packs, BRANCHES), dtype=np.int64)  # cell 0 is the unused base 0
        tails[pack, :, branch], answers[pack, :, branch] = inputs[:, PREFIX:], targets
        self.cells[pack, branch] = cells
        self.inputs = np.hstack([inputs[branch == 0, :PREFIX], tails.reshape(n_packs, -1)])
        self.targets = answers.reshape(n_packs, -1)

        self.packs_by_cell = pack[np.argsort(cells, kind="stable")]
        self.sizes = np.bincount(cells, minlength=N_CELLS)
        self.state["cell_loss"] = torch.ones(N_CELLS, dtype=torch.float64)

    def draw(self, step: int, n_steps: int) -> Examples:
        rng, loss = stream(TRAINING, self.data_seed, step), self.state["cell_loss"].numpy()
        chance = self.sizes * (loss + WEIGHT_FLOOR * np.average(loss, weights=self.sizes) + 1e-12)
        cells = rng.choice(N_CELLS, n_steps * self.batch_size, p=chance / chance.sum())
        starts = np.cumsum(self.sizes) - self.sizes
        self.drawn = self.packs_by_cell[starts[cells] + rng.integers(self.sizes[cells])]
        return Examples(*(torch.from_numpy(a[self.drawn]) for a in (self.inputs, self.targets)))

    def observe(self, losses: Tensor) -> None:
        if not self.weighted:
            return
        cells = self.cells[self.drawn].ravel()
        by_example = losses.numpy().reshape(-1, 2, BRANCHES).sum(1).ravel()
        counts = np.bincount(cells, minlength=N_CELLS)
        recent = np.bincount(cells, by_example, N_CELLS) / np.maximum(counts, 1)
        loss = self.state["cell_loss"].numpy()
        loss += (1 - LOSS_MEMORY) * (recent - loss) * (counts > 0)
