"""Checking a lesson's exercises, in the notebook of the student who is doing them.

``notebooks/learn/checks/<lesson>.py`` lists them in `CHECKS`, in the order of their solutions. A
check is handed the student's function or class, and raises `Mistake` if that is wrong.
"""

import linecache
import re
import runpy
from collections.abc import Callable, Mapping
from traceback import walk_tb
from typing import Any

import numpy as np
import torch

from circuitbook.notebook import style
from circuitbook.notebook.cell_outputs import say
from circuitbook.notebook.paths import LEARN, NOTEBOOKS
from circuitbook.notebook.sources import SOLUTION, read_source, tags
from circuitbook.parsing import unknown

_OWN_INPUTS = (
    "If the formula looks right, see that it uses no fixed size or variable of the notebook: the "
    "check has small inputs of its own."
)


class Mistake(Exception):
    """What is wrong with an answer, in words for its author."""


def _as_array(value: Any) -> Any:
    return np.asarray(value.detach() if isinstance(value, torch.Tensor) else value, dtype=float)


def _agree(found: Any, other: Any) -> bool:
    return found.shape == other.shape and np.allclose(found, other, atol=1e-7, equal_nan=True)


def expect(found: Any, right: Any, usual: Mapping[str, Any]) -> None:
    """Compare numbers. `usual` has what each common mistake would give, by the advice for it."""
    if found is None:
        raise Mistake("It returns `None`. Is a `return` missing?")
    found, right = _as_array(found), _as_array(right)
    if _agree(found, right):
        return
    for advice, wrong in usual.items():
        if _agree(found, _as_array(wrong)):
            raise Mistake(advice)
    if found.shape != right.shape:
        raise Mistake(f"The result has shape {found.shape}, and needs {right.shape}. {_OWN_INPUTS}")
    differs = ~np.isclose(found, right, atol=1e-7)
    theirs, ours = found[differs][0], right[differs][0]
    raise Mistake(f"It gives {theirs:.6g} where {ours:.6g} is right. {_OWN_INPUTS}")


class Checker:
    """Made from a notebook's ``globals()``. ``check("name")`` then says whether that is right."""

    def __init__(self, namespace: dict[str, Any], lesson: str) -> None:
        self.namespace, self.lesson = namespace, f"{LEARN}/{lesson}"
        file = NOTEBOOKS / LEARN / "checks" / f"{lesson}.py"
        self.checks: dict[str, Callable[[Any], None]] = runpy.run_path(str(file))["CHECKS"]
        self.lent: dict[str, Any] = {}
        style.use()

    def __call__(self, name: str) -> None:
        if name not in self.checks:
            raise unknown("exercise", str(name), self.checks)
        say(f"**Exercise {list(self.checks).index(name) + 1}:** {self._verdict(name)}")

    def _verdict(self, name: str) -> str:
        answer = self.namespace.get(name)
        if answer is None or answer is self.lent.get(name):
            return self._lend(name)
        try:
            self.checks[name](answer)
        except Mistake as mistake:
            problem = str(mistake)
        except Exception as error:
            frames = walk_tb(error.__traceback__)
            own = [(frame.f_code, n) for frame, n in frames if frame.f_globals is self.namespace]
            place = own[-1][0].co_name if own else name
            if not isinstance(error, NotImplementedError):
                line = linecache.getline(own[-1][0].co_filename, own[-1][1]).strip() if own else ""
                at = f", at `{line}`" if line else ""
                problem = f"`{place}` stopped{at}, with {type(error).__name__}: {error}"
                if isinstance(error, NameError) or re.search("shape|size", str(error)):
                    problem = f"{problem.rstrip('.')}. {_OWN_INPUTS}"
            elif place != name and place in self.checks:
                problem = f"It calls `{place}`, which is not written yet. Do that one first."
            else:
                return self._lend(name)
        else:
            return f"✓ `{name}` is right."
        return f"✗ not yet. {problem}\n\nTo go on without it, copy the solution into your cell."

    def _lend(self, name: str) -> str:
        """So that the cells below work, whichever exercises are left for later."""
        cells = [cell for cell in read_source(self.lesson).cells if SOLUTION in tags(cell)]
        exec(cells[list(self.checks).index(name)].source, self.namespace)
        self.lent[name] = self.namespace[name]
        return (
            f"`{name}` is not written yet. Put your code in place of each `raise "
            "NotImplementedError`, run that cell, and then this one again. Until then the book's "
            "solution stands in for it, so you can read on."
        )
