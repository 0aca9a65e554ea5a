"""A digest of a user's task, whose code can change while its settings do not."""

import hashlib
from pathlib import Path

from circuitbook.tasks.base import IGNORE, Examples, Task

CHECKED_EXAMPLES = 256
UNSEEDED = "unseeded"


def _checked_examples(task: Task) -> Examples:
    name, key = type(task).__name__, getattr(task, "key", None)
    if not isinstance(key, str) or not key.strip(".") or Path(key).name != key:
        raise ValueError(f'{name} needs a key that can name a folder, such as key = "lookup"')
    examples = task.draw(CHECKED_EXAMPLES)
    for tokens in (examples.inputs, examples.targets[examples.targets != IGNORE]):
        if not tokens.numel() or not 0 <= tokens.min() <= tokens.max() < task.n_tokens:
            raise ValueError(f"{name}.sample must give tokens from 0 to {task.n_tokens - 1}")
    return examples


def _digest(task: Task) -> str:
    examples = _checked_examples(task)
    content = [task.n_tokens, examples.inputs.tolist(), examples.targets.tolist()]
    return hashlib.sha256(repr(content).encode()).hexdigest()[:8]


def fingerprint(task: Task) -> str:
    """A digest of some of the task's examples, or nothing for one of the package's own."""
    if type(task).__module__.startswith("circuitbook."):
        return ""
    first = _digest(task)
    return first if _digest(task) == first else UNSEEDED


def require_storable(task: Task) -> None:
    """Refuse a task whose models would come back as another task's, or as older code's."""
    name = type(task).__name__
    if fingerprint(task) == UNSEEDED:
        raise ValueError(
            f"{name}.sample must draw only from `rng`, or a change to it would go unseen"
        )
    if "key" not in vars(type(task)):
        raise ValueError(f"{name} needs a key of its own, or its models would open as {task.key!r}")
