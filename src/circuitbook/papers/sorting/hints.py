"""Attention 2's score s(z, x, t, y) when attention 1 is forced and attention 2 reads only MLP1.

z is the query's token and t the key's. Attention 1 attends to x at the query, and to y at the key.
"""

from collections.abc import Iterable
from itertools import product

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from circuitbook.analysis.statistics import SEED
from circuitbook.analysis.weights import qk_table, require_unhooked
from circuitbook.models.file import TrainedModel
from circuitbook.models.recipe import Recipe
from circuitbook.papers.sorting.gaps import scaled, sorting_task
from circuitbook.parsing import listed
from circuitbook.tasks import Task

Tokens = int | Tensor
SPLIT_SIZES, PAPER_SPACINGS = (2, 3, 4), (1, 5, 20)
PAPER_VOCAB, PAPER_VALUE = 512, 250
MAX_VOCAB = 4096
"""The score is a table with a row and a column for each value."""
WINDOWS = (1, 2, 3)
"""The widths of the windows over which smoothness is measured, in mean gaps."""
N_SHUFFLES = 100


class Scores:
    """The query and key vectors of a one-head sorter, as functions of tokens.

    With `whole`, attention 2 reads the whole residual stream, as it does in a real pass.
    """

    def __init__(self, model: TrainedModel, z: int | None = None, whole: bool = False) -> None:
        require_unhooked(model)
        self.model, self.task, self.whole = model, sorting_task(model.task), whole
        self.z = current_value(model.card, z)
        self.tokens = torch.arange(self.task.vocab)
        self.embeddings, first = model.embed.weight[: self.task.vocab], model.blocks[0]
        self.written = first.attn.out(first.attn.project(first.ln1(self.embeddings[None]))[2][0, 0])

    def _second(self, token: Tokens, hints: Tensor) -> tuple[Tensor, Tensor]:
        """Attention 2's query and key at `token`, with attention 1 split over `hints`."""
        first, second = self.model.blocks[0], self.model.blocks[1]
        stream = self.embeddings[token] + self.written[hints].mean(-2)
        read = first.mlp(first.ln2(stream)) + (stream if self.whole else 0)
        q, k, _ = second.attn.qkv(second.ln1(read)).cpu().double().chunk(3, -1)
        return q, k

    def over_x(self, n: int = 1, spacing: int = 1) -> pd.DataFrame:
        """The score at y = z, with a row for each x and a column for each t.

        With `n` above 1, attention 1 is split over x, x + spacing, and so on.
        """
        span = (n - 1) * spacing
        if spacing < 1 or self.z + span + 1 >= self.task.vocab:
            raise ValueError(
                f"{n} hints spaced by {spacing} do not fit above z = {self.z} at N = "
                f"{self.task.vocab}"
            )
        hints = self.tokens[: self.task.vocab - span, None] + spacing * torch.arange(n)
        queries, keys = (
            self._second(self.z, hints)[0],
            self._second(self.tokens, torch.tensor([self.z]))[1],
        )
        return pd.DataFrame((queries @ keys.T).numpy()).rename_axis(index="x", columns="t")

    def over_y(self, x: int | None = None, step: int = 1) -> pd.DataFrame:
        """The score with a row for every `step`-th y and a column for each t.

        By default, x is one mean gap above z.
        """
        query = self._second(self.z, torch.tensor([self.window(1) if x is None else x]))[0]
        targets = range(0, self.task.vocab, step)
        rows = [self._second(self.tokens, torch.tensor([y]))[1] @ query for y in targets]
        return pd.DataFrame(torch.stack(rows).numpy(), targets).rename_axis(index="y", columns="t")

    def first_attention(self) -> pd.Series:
        """Attention 1's own score for each key t."""
        scores = qk_table(self.model, 0, 0, [self.z], range(self.task.vocab)).iloc[0]
        return (
            scores.rename_axis("t").rename(None) * self.model.config.d_head**0.5
        )  # as attention 2's

    def window(self, mean_gaps: int) -> int:
        """The hint that lies some mean gaps above z."""
        return min(self.z + max(3, round(mean_gaps * self.task.mean_gap)), self.task.vocab - 1)


def current_value(recipe: Recipe, z: int | None = None) -> int:
    """z, by default N/2 or at the paper's N its own, once the models have a score there."""
    model, vocab = recipe.model, sorting_task(recipe.task).vocab
    if model.n_heads != 1 or model.n_layers < 2 or model.n_positions or model.bottleneck:
        raise ValueError(
            "The score needs one head, at least two layers and no positions or bottleneck"
        )
    if vocab > MAX_VOCAB:
        raise ValueError(f"The score is limited to a vocab of {MAX_VOCAB}, not {vocab}")
    if z is None:
        z = PAPER_VALUE if vocab == PAPER_VOCAB else vocab // 2
    if not 0 <= z <= vocab - 9:
        raise ValueError(f"value (z = {z}) must leave eight hints above it at N = {vocab}")
    return z


def choose_spacings(task: Task, z: int, spacings: Iterable[int] | None = None) -> list[int]:
    """The given spacings, checked for the largest split, or else the paper's, scaled."""
    task = sorting_task(task)
    widest = (task.vocab - 2 - z) // (max(SPLIT_SIZES) - 1)
    chosen = sorted(spacings or {min(spacing, widest) for spacing in scaled(task, PAPER_SPACINGS)})
    if not 1 <= chosen[0] <= chosen[-1] <= widest:
        raise ValueError(f"spacings must be from 1 to {widest} at z = {z} and N = {task.vocab}")
    return chosen


def best_keys(
    model: TrainedModel, z: int | None = None, n: int = 1, spacing: int = 1, whole: bool = False
) -> pd.DataFrame:
    """The key with the highest score, for each hint x above z."""
    scores = Scores(model, z, whole)
    return scores.over_x(n, spacing).loc[scores.z + 1 :].idxmax(axis=1).reset_index(name="best_key")


def _following(hints: np.ndarray, keys: np.ndarray) -> dict[str, float]:
    """How the best keys follow the hints z + 1, z + 2, …, averaged over any rows of `keys`."""
    inside, n = (hints[0] <= keys) & (keys <= hints), len(hints)

    def slope(part: slice) -> float:
        centred = hints[part] - hints[part].mean()
        return float(np.mean(keys[..., part] @ centred) / (centred @ centred))

    return {
        "in_window": inside.mean(),
        "near_slope": slope(slice(n // 4)),
        "far_slope": slope(slice(n // 2, None)),
        "spaced_in_window": inside[..., 1::2].mean(),
        "spaced_slope": slope(slice(1, 2 * max(2, n // 8), 2)),
    }


def hint_summary(
    model: TrainedModel, z: int | None = None, whole: bool = False, y_step: int = 1
) -> pd.DataFrame:
    """One row: how much more x matters than y, and how the best key follows x.

    The `spaced` columns take every second hint, as the paper's authors do. Nearly all of the time
    goes on varying y, of which `y_step` takes a sample.
    """
    scores, best = Scores(model, z, whole), best_keys(model, z, whole=whole)

    def variance(table: pd.DataFrame) -> float:
        centred = table.sub(table.mean(axis=1), axis=0)  # a softmax ignores a row's mean
        return float(centred.var(ddof=0).mean())

    ratio = variance(scores.over_x()) / variance(scores.over_y(step=y_step))
    following = _following(best["x"].to_numpy(), best["best_key"].to_numpy())
    return pd.DataFrame([{"variance_ratio": ratio, **following}])


def shuffled_hints(model: TrainedModel, z: int | None = None) -> pd.DataFrame:
    """One row: how the same best keys follow x once the hints are shuffled, over many shuffles."""
    best = best_keys(model, z)
    keys = np.random.default_rng(SEED).permuted(np.tile(best["best_key"], (N_SHUFFLES, 1)), axis=1)
    return pd.DataFrame([_following(best["x"].to_numpy(), keys)])


def smoothness(model: TrainedModel, z: int | None = None, whole: bool = False) -> pd.DataFrame:
    """For each attention and window (z, x], the share of neighbouring keys whose score `rises`.

    To find the successor, scores should fall. `turns` is the share of changes in direction, and
    `off_peak` that of pairs which fall before the window's highest score, or rise after it.
    """
    scores, rows = Scores(model, z, whole), []
    for x in sorted(set(map(scores.window, WINDOWS))):
        for layer, profile in enumerate([scores.first_attention(), scores.over_x().loc[x]]):
            window = profile.loc[scores.z + 1 : x].to_numpy()
            rises, before_peak = np.diff(window) > 0, np.arange(len(window) - 1) < window.argmax()
            faults = {
                "rises": rises,
                "turns": rises[1:] != rises[:-1],
                "off_peak": rises != before_peak,
            }
            rows.append(
                {"layer": layer, "x": x} | {name: own.mean() for name, own in faults.items()}
            )
    return pd.DataFrame(rows)


def split_hints(
    model: TrainedModel, spacings: Iterable[int], z: int | None = None, whole: bool = False
) -> pd.DataFrame:
    """The best key for each split, beside those for a single hint at its minimum and at its mean.

    `follows_minimum` is whether it is nearer the first than the second, and is missing for a tie.
    """
    single = best_keys(model, z, whole=whole).set_index("x")["best_key"]
    splits = pd.concat(
        best_keys(model, z, n, spacing, whole).assign(n=n, spacing=spacing)
        for n, spacing in product(SPLIT_SIZES, listed(spacings))
    )
    splits["mean_hint"] = splits["x"] + (splits["n"] - 1) * splits["spacing"] / 2
    splits["at_minimum"] = single[splits["x"]].to_numpy()
    splits["at_mean"] = np.interp(splits["mean_hint"], single.index, single)
    lead = (splits["best_key"] - splits["at_mean"]).abs() - (
        splits["best_key"] - splits["at_minimum"]
    ).abs()
    splits["follows_minimum"] = np.where(lead == 0, np.nan, lead > 0)
    return splits.reset_index(drop=True)
