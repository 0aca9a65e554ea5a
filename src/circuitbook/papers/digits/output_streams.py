"""Inside a digit model's output streams: whole-stream patches, subspace swaps and erasure."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch

from circuitbook.analysis import patching
from circuitbook.analysis.batch import likeliest
from circuitbook.analysis.batches import activations, predict_each, stream_keys, with_progress
from circuitbook.analysis.metrics import layer_logits
from circuitbook.analysis.probes import probe_features
from circuitbook.analysis.statistics import SEED
from circuitbook.interventions import SetStream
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
        batches = activations(model, self.examples, stream_keys(model)[1:])
        self.streams = torch.cat([torch.stack(each)[:, :, D_ONES:] for each in batches], 1)

    def _patch(
        self, pairs: pd.DataFrame, layer: int, positions: Sequence[int], **options: Any
    ) -> SetStream:
        """`PatchStream` from each pair's donor, whose streams are known already."""
        value = self.streams[layer, pairs["donor"].to_list()][:, [p - D_ONES for p in positions]]
        return SetStream(layer, positions, value, **options)

    def _writes(
        self, pairs: pd.DataFrame, answers: torch.Tensor, patches: Sequence[SetStream]
    ) -> list[pd.Series]:
        """Under each patch, whether each source's greedy answer is that row of `answers`."""
        if pairs.empty:
            return [pd.Series(dtype=float)] * len(patches)
        forced = self.examples[pairs["source"].to_numpy()].with_answers(answers)
        _, *written = predict_each(self.model, forced, [[patch] for patch in patches], idle=True)
        return [pd.Series(forced.exact(each).numpy(), pairs.index) for each in written]

    def early_exit(self) -> pd.DataFrame:
        """Exact accuracy when the readout is applied after each layer."""
        read = torch.cat(
            [likeliest(lens) for *_, lens in layer_logits(self.model, self.examples)], 1
        )
        exact = [self.examples.accuracy(own)["sample_accuracy"] for own in read[1:]]
        return pd.DataFrame({"layer": range(len(exact)), "accuracy": exact})

    def patch_streams(self, n_sources: int) -> pd.DataFrame:
        """How often each of `SITES`, patched after each layer, brings the donor's answer.

        The sources are answered correctly, and each has an N, a B and a D donor. A single output
        stream is scored on the digit that it writes, where the donor's differs.
        """
        n_layers = self.model.config.n_layers
        pairs = patching.matched_pairs(self.examples, digits.factors(self.queries))
        pairs = pairs[patching.answered_correctly(self.model, self.examples)[pairs["source"]]]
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
            patches = [self._patch(own, layer, positions) for layer in range(n_layers)]
            for layer, match in enumerate(self._writes(own, wanted, patches)):
                rows.append((site, factor, layer, len(own), match.mean()))
        return pd.DataFrame(rows, columns=["site", "differs_in", "layer", "pairs", "donor_match"])

    def swap_subspaces(self, bases: Mapping[Search, Basis], n_pairs: int) -> pd.DataFrame:
        """How often swapping each subspace gives the answer that swapping its variable would.

        `telling` is the same share among the pairs that `swaps` calls so.
        """
        shares = {}
        for variable in with_progress({search.variable for search in bases}, "variable"):
            pairs = swaps(self.queries, variable, n_pairs, np.random.default_rng(SEED))
            own = [search for search in bases if search.variable == variable]
            patches = [
                self._patch(pairs, s.layer, OUTPUTS, projection=projection(bases[s])) for s in own
            ]
            for search, match in zip(
                own, self._writes(pairs, answer_tokens(pairs), patches), strict=True
            ):
                shares[search] = match.mean(), match[pairs["telling"]].mean()
        rows = [(search.variable, search.layer, search.rank, *shares[search]) for search in bases]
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
