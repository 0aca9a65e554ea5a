"""Inside a digit model's output streams: whole-stream patches, subspace swaps and erasure."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd
import torch

from circuitbook.analysis import patching
from circuitbook.analysis.batches import with_progress
from circuitbook.analysis.interchange import Interchange
from circuitbook.analysis.probes import probe_features
from circuitbook.analysis.statistics import SEED
from circuitbook.models.file import TrainedModel
from circuitbook.papers import digits
from circuitbook.papers.digits import erasure
from circuitbook.papers.digits.alignment import Basis, Search, projection
from circuitbook.papers.digits.swaps import answer_tokens, swaps
from circuitbook.tasks import IGNORE
from circuitbook.tasks.digit_prompts import D_ONES, OUTPUTS, encode
from circuitbook.tasks.digits import Part

SITES = {"O[0]": OUTPUTS[:1], "O[1]": OUTPUTS[1:], "both outputs": OUTPUTS, "D_ones": (D_ONES,)}
N_FITTED, N_PROBED = 1500, 1000
"""The numbers of training queries that fit an eraser, and of others that show what it leaves."""


class HeldOut:
    """One part of a model's split, ready for many patches."""

    def __init__(self, model: TrainedModel, part: Part) -> None:
        self.model, self.queries = model, digits.held_out(model, part)
        self.examples = encode(self.queries)
        self.interchange = Interchange(model, self.examples, D_ONES)

    def _read_out(self, layer: int) -> torch.Tensor:
        """Whether each answer is right if the layers above are skipped."""
        states = self.model.ln_final(self.interchange.streams(layer, OUTPUTS))
        return self.examples.exact((states @ self.model.unembedding.T).argmax(-1))

    def early_exit(self) -> pd.DataFrame:
        """Exact accuracy when the readout is applied after each layer."""
        layers = range(self.model.config.n_layers)
        exact = [self._read_out(layer).double().mean().item() for layer in layers]
        return pd.DataFrame({"layer": layers, "accuracy": exact})

    def patch_streams(self, n_sources: int) -> pd.DataFrame:
        """How often each of `SITES`, patched after each layer, brings the donor's answer.

        The sources are answered correctly, and each has an N, a B and a D donor. A single output
        stream is scored on the digit that it writes, where the donor's differs.
        """
        n_layers = self.model.config.n_layers
        pairs = patching.matched_pairs(self.examples, digits.factors(self.queries))
        pairs = pairs[self._read_out(n_layers - 1).numpy()[pairs["source"]]]
        chosen = np.random.default_rng(SEED).permutation(pairs["source"].unique())[:n_sources]
        rows = []
        for factor, (site, positions) in with_progress([*product("NBD", SITES.items())], "site"):
            own = pairs[pairs["source"].isin(chosen) & (pairs["differs_in"] == factor)]
            before, wanted = (self.examples.targets[own[r].to_list()] for r in ("source", "donor"))
            if site == "O[0]":
                before[:, 1] = wanted[:, 1] = IGNORE
            elif site == "O[1]":
                wanted[:, 0] = before[:, 0]
            differs = (before != wanted).any(1)
            own, wanted = own[differs.numpy()], wanted[differs]
            for layer in range(n_layers):
                match = self.interchange.writes(own, wanted, layer, positions).mean()
                rows.append((site, factor, layer, len(own), match))
        return pd.DataFrame(rows, columns=["site", "differs_in", "layer", "pairs", "donor_match"])

    def swap_subspaces(self, bases: Mapping[Search, Basis], n_pairs: int) -> pd.DataFrame:
        """How often swapping each subspace gives the answer that swapping its variable would.

        `telling` is the same share among the pairs that `digit_swaps.swaps` calls so.
        """
        rows = []
        for search, basis in with_progress(bases.items(), "subspace"):
            pairs = swaps(self.queries, search.variable, n_pairs, np.random.default_rng(SEED))
            place = search.layer, OUTPUTS, projection(basis)
            match = self.interchange.writes(pairs, answer_tokens(pairs), *place)
            shares = match.mean(), match[pairs["telling"]].mean()
            rows.append((search.variable, search.layer, search.rank, *shares))
        return pd.DataFrame(rows, columns=["variable", "layer", "rank", "match", "telling"])


def erase_from_d_ones(model: TrainedModel) -> pd.DataFrame:
    """Test accuracy after each erasure, and the quotient's best R² from what is left of D_ones.

    That probe uses other training queries: the test set has few bases, and a probe fitted to so
    narrow a set can undo an erasure that was fitted to all of them.
    """
    pool, test = (digits.held_out(model, part) for part in ("train", "test"))
    rng = np.random.default_rng(SEED)
    chosen = rng.choice(len(pool), N_FITTED, replace=False)
    train, probed = pool[chosen], rng.choice(np.delete(pool, chosen, 0), N_PROBED, replace=False)
    quotient, place = digits.quantities(train)["⌊N/B^D⌋"], train[:, 2]
    beyond_place = quotient - quotient.groupby(place).transform("mean")
    methods = {
        "a random direction": erasure.random_direction(),
        "the probe's direction": erasure.probe_direction(quotient),
        "the quotient, beyond what D tells": erasure.every_linear_trace(beyond_place),
        "the quotient": erasure.every_linear_trace(quotient),
        "D": erasure.every_linear_trace(pd.get_dummies(place)),
    }
    fitting, scored = (erasure.Streams(model, encode(q).inputs, D_ONES) for q in (train, probed))
    erasers = {"nothing": erasure.Eraser(D_ONES)}
    erasers |= {name: fitting.fit(how) for name, how in with_progress(methods.items(), "fit")}
    target, rows = digits.quantities(probed)[["⌊N/B^D⌋"]], []
    for name, eraser in with_progress(erasers.items(), "erasure"):
        readable = scored.states(eraser)[:-1].cpu().numpy()
        r2 = max(probe_features(states, target)["r2"].item() for states in readable)
        exact = patching.answered_correctly(model, encode(test), eraser.edits(len(test))).mean()
        rows.append((name, exact, r2))
    return pd.DataFrame(rows, columns=["erased", "accuracy", "r2"])
