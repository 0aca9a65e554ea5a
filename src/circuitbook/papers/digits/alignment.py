"""Distributed alignment search: learn the subspace whose swap acts like swapping a variable."""

import numpy as np
import torch
from jaxtyping import Float
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from circuitbook.analysis.batches import batches
from circuitbook.interventions import SetStream
from circuitbook.models.file import TrainedModel
from circuitbook.papers.digits.swaps import Variable, answer_tokens, swaps
from circuitbook.parsing import Checked, Int, Seed
from circuitbook.parsing import Float as Number
from circuitbook.tasks.base import TRAINING, stream
from circuitbook.tasks.digit_prompts import OUTPUTS, encode
from circuitbook.tasks.digits import queries_in

Basis = Float[Tensor, "position d_model rank"]


class Search(Checked):
    """Where to look for a variable in a digit model's output streams, and for how long."""

    variable: Variable = "quotient"
    layer: Int = Field(ge=0)
    rank: Int = Field(ge=1)
    steps: Int = Field(default=400, ge=1, le=100_000)
    batch_size: Int = Field(default=128, ge=1, le=4096)
    learning_rate: Number = Field(default=0.02, gt=0)
    pool: Int = Field(default=4096, ge=100, le=20_000)
    """The number of training queries from which pairs are made."""
    seed: Seed = 0

    def start(self, d_model: int) -> Basis:
        """A random subspace for each output stream, from which the search begins."""
        if self.rank > d_model:
            raise ValueError(f"rank ({self.rank}) must be at most d_model ({d_model})")
        normal = np.random.default_rng(self.seed).standard_normal(
            (len(OUTPUTS), d_model, self.rank)
        )
        return torch.from_numpy(normal / d_model**0.5)


def projection(basis: Basis) -> Float[Tensor, "position d_model d_model"]:
    """The orthogonal projection onto the span of each basis."""
    orthonormal: Tensor = torch.linalg.qr(basis).Q
    return orthonormal @ orthonormal.mT


class Aligner:
    """Runs searches on one frozen model, on pairs of its training queries."""

    def __init__(self, model: TrainedModel, pool: int) -> None:
        self.queries = stream(TRAINING, pool).permutation(queries_in(model.card.split, "train"))[
            :pool
        ]
        ((_, self.pool, _),) = batches(model, encode(self.queries), size=pool)
        with torch.no_grad():
            self.streams = self.pool.run(record=["resid_post"])  # at the outputs

    @torch.enable_grad()
    def learn(self, search: Search) -> Basis:
        model, rng = self.pool.model, stream(TRAINING, search.seed, 0)
        basis = search.start(model.config.d_model).float().to(model.device).requires_grad_()
        optimizer = torch.optim.Adam([basis], search.learning_rate)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, search.steps)
        pairs = swaps(self.queries, search.variable, 100_000, rng)
        # Half of the draws are telling, or a subspace could score well by holding N and D.
        chance = 1 / pairs.groupby("telling")["source"].transform("size").to_numpy()
        for rows in rng.choice(
            len(pairs), (search.steps, search.batch_size), p=chance / chance.sum()
        ):
            batch = pairs.iloc[rows]
            sources, donors = (torch.tensor(batch[role].to_list()) for role in ("source", "donor"))
            wanted, value = answer_tokens(batch), self.streams["resid_post", search.layer][donors]
            swap = SetStream(search.layer, OUTPUTS, value, projection=projection(basis))
            forced = self.pool.examples[sources].with_answers(wanted)
            logits = self.pool.varied(sources, forced).run([swap]).logits
            optimizer.zero_grad()
            F.cross_entropy(logits.mT, wanted.to(model.device)).backward(inputs=[basis])
            optimizer.step()
            schedule.step()
        learned: Tensor = torch.linalg.qr(basis.detach()).Q
        return learned.cpu()
