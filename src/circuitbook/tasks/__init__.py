"""Tasks: their data, token names and limits. Importing a task's class registers it."""

from circuitbook.tasks.base import IGNORE, Examples, Feed, Task
from circuitbook.tasks.coins import Coins
from circuitbook.tasks.digits import Digits
from circuitbook.tasks.finite import FiniteTask
from circuitbook.tasks.minimum import Minimum
from circuitbook.tasks.sorting import Sorting

__all__ = [
    "IGNORE", "Coins", "Digits", "Examples", "Feed", "FiniteTask", "Minimum", "Sorting", "Task",
]  # fmt: skip
