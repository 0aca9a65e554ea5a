"""Examples that a model never saw."""

import numpy as np

from circuitbook.models.card import IMPORTED, Card
from circuitbook.tasks.base import CHUNK, Array, Examples, Feed
from circuitbook.tasks.fingerprint import digests, is_built_in

NEGLIGIBLE = 1e-6
"""A chance of any repeat below which the training data are not drawn again."""
MOST_TRAINED, SPARE = 100_000_000, 20_000

_latest: dict[str, Array] = {}
"""The hashes of the last runs' data, since the seeds of a population share theirs."""
RUNS_REMEMBERED = 2


def _hashes(examples: Examples) -> Array:
    inputs: Array = examples.inputs.numpy()
    return inputs @ np.random.default_rng(0).integers(2**63, size=inputs.shape[1])


def _code_digests(card: Card) -> dict[str, str]:
    """Of the task's code as it is now, which must be as it was in training."""
    now = digests(card.task, card.split, card.training.steps, card.training.batch_size)
    if any(card.provenance.versions.get(name, digest) != digest for name, digest in now.items()):
        raise ValueError(
            f"{type(card.task).__name__} has changed since this model was trained, so what it "
            "never saw is unknown. Restore that code, or train again."
        )
    return now


def _draw_again(card: Card) -> Array:
    plan = card.training
    feed = card.task.feed(card.split, plan.batch_size, card.data_seed)
    if type(feed).observe is not Feed.observe or plan.last_step * plan.batch_size > MOST_TRAINED:
        raise ValueError(
            f"No split keeps these examples out of the training on {type(card.task).__name__}, "
            f"whose data adapt to the model, or are over {MOST_TRAINED:,} examples. Use "
            "task.draw(n), which may repeat some of them."
        )
    starts = range(0, plan.last_step, CHUNK)
    chunks = (feed.draw(step, min(CHUNK, plan.steps - step)) for step in starts)
    return np.sort(np.concatenate([_hashes(chunk) for chunk in chunks]))


def _trained_on(card: Card) -> Array:
    """The sorted hashes of one run's training inputs."""
    run = repr((card.key, card.data_seed, card.split, _code_digests(card)))
    if run not in _latest:
        if len(_latest) == RUNS_REMEMBERED:
            del _latest[next(iter(_latest))]
        _latest[run] = _draw_again(card)
    return _latest[run]


def _may_have_seen(run: Card, card: Card, n: int) -> bool:
    """Whether a run of a card's lineage may have trained on any of `n` of its test examples."""
    if run.provenance.device == IMPORTED or not run.training.last_step:
        return False
    if run.task.n_positions != card.task.n_positions:
        return False
    if card.split:
        one_domain = run.task == card.task or (is_built_in(run.task) and is_built_in(card.task))
        return not (one_domain and run.split == card.split)
    pairs = n * run.training.last_step * run.training.batch_size
    fewest = getattr(run.task, "fewest_inputs", 0) if is_built_in(run.task) else 0
    return pairs / NEGLIGIBLE >= fewest


def unseen(card: Card, n: int) -> Examples:
    """Up to `n` test examples that no run of a card's lineage trained on."""
    task = card.task
    if "task" in card.provenance.versions:
        _code_digests(card)
    trained = [_trained_on(run) for run in card.lineage if _may_have_seen(run, card, n)]
    if not trained:
        return task.test(card.split, n)
    for count in (n, 4 * n + SPARE):
        examples = task.test(card.split, count)
        hashes, is_new = _hashes(examples), np.ones(len(examples), dtype=bool)
        for seen in trained:
            is_new &= seen[seen.searchsorted(hashes).clip(max=len(seen) - 1)] != hashes
        if is_new.sum() >= n:
            break
    if not is_new.any():
        raise ValueError(
            f"Training covered nearly all of {task!r}, so nothing is held out. Make it larger, or "
            "a FiniteTask. For examples that may have been in training, use task.draw(n)."
        )
    return examples[np.flatnonzero(is_new)[:n]]
