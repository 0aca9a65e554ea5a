"""A digest of a user's task, whose code can change while its settings do not."""

import hashlib
from pathlib import Path

import numpy as np
import torch

from circuitbook.tasks.base import CHUNK, IGNORE, Examples, Feed, Split, Task
from circuitbook.tasks.finite import FiniteTask

BATCH, MOST_BATCHES, MOST_TOKENS = 256, 256, 2_000_000
FEED_BATCH, MOST_CHUNKS, WHOLE_BATCHES = 32, 5_000, 64


def is_built_in(part: Task | Feed) -> bool:
    return type(part).__module__.startswith("circuitbook.")


def _digest(*parts: Examples) -> bytes:
    tensors = (tokens for part in parts for tokens in (part.inputs, part.targets))
    return b"".join(
        hashlib.sha256(x.numpy().tobytes()).digest() + b"%a" % [*x.shape] for x in tensors
    )


def require_storable(task: Task) -> None:
    """Refuse a task whose models would come back as another task's, or as older code's."""
    name, key = type(task).__name__, getattr(task, "key", None)
    if not isinstance(key, str) or not key.strip(".") or Path(key).name != key:
        raise ValueError(f'{name} needs a key that can name a folder, such as key = "lookup"')
    if "key" not in vars(type(task)):
        raise ValueError(f"{name} needs a key of its own, or its models would open as {key!r}")
    examples = task.draw(BATCH)
    for tokens in (examples.inputs, examples.targets[examples.targets != IGNORE]):
        if not tokens.numel() or not 0 <= tokens.min() <= tokens.max() < task.n_tokens:
            raise ValueError(f"{name}.sample must give tokens from 0 to {task.n_tokens - 1}")
    if _digest(task.draw(BATCH)) != _digest(examples):
        raise ValueError(f"{name}.sample must draw only from `rng`, or a change to it is unseen")


def _refuse_leaks(task: Task, training: Examples, test: Examples) -> None:
    trained = {row.tobytes() for row in training.inputs.numpy()}
    if any(row.tobytes() in trained for row in test.inputs.numpy()):
        raise ValueError(
            f"{type(task).__name__} has a split, but trains on some of its test examples. Make it "
            "a FiniteTask that repeats no prompt, or have its feed and validation use the split."
        )


def fingerprint(task: Task, split: Split) -> str:
    """From the split, the first training examples, the validation set, and any whole domain."""
    require_storable(task)
    steps = max(1, min(MOST_BATCHES, MOST_TOKENS // (BATCH * task.n_positions)))
    parts = [task.feed(split, BATCH, 0).draw(0, steps), task.validation(split)]
    if split:
        _refuse_leaks(task, parts[0], task.test(split, 1000))
    parts += [task.domain()] if isinstance(task, FiniteTask) else []
    return hashlib.sha256(b"%a" % ((task.n_tokens, split),) + _digest(*parts)).hexdigest()[:12]


def _feed_digest(feed: Feed, steps: int, most_draws: int, steps_a_draw: int) -> bytes:
    """Of draws from all through a run, in which the feed hears of a falling loss."""
    starts = range(0, steps, CHUNK)
    chosen = np.linspace(0, len(starts) - 1, min(len(starts), most_draws)).round().astype(int)
    hashed = hashlib.sha256(feed.layout.positions.numpy().tobytes())
    hashed.update(feed.layout.allowed.numpy().tobytes())
    for index, loss in zip(chosen, np.geomspace(10, 1e-4, len(chosen)), strict=True):
        examples = feed.draw(starts[index], min(steps_a_draw, steps - starts[index]))
        hashed.update(_digest(examples))
        uneven = 1 + examples.inputs.sum(1, keepdim=True) % 3  # for a feed that weighs examples
        feed.observe(torch.full(examples.targets.shape, loss) * uneven)
    return hashed.digest()


def digests(task: Task, split: Split, steps: int, batch_size: int) -> dict[str, str]:
    """Of a user's task, and of a feed of their own, which can change as a run goes on."""
    if is_built_in(task):
        return {}
    found, feed = {"task": fingerprint(task, split)}, task.feed(split, FEED_BATCH, 0)
    if not is_built_in(feed):
        small = _feed_digest(feed, steps, MOST_CHUNKS, CHUNK)
        # A feed may count examples, and not steps, so some batches have the run's own size.
        whole = _feed_digest(task.feed(split, batch_size, 0), steps, WHOLE_BATCHES, 1)
        found["feed"] = hashlib.sha256(small + whole).hexdigest()[:12]
    return found
