from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from circuitbook.papers.sorting import cases
from circuitbook.tasks import IGNORE, Sorting

TASK = Sorting(vocab=20, length=6)


def scored_steps(examples):
    """Each example's values, and the (current value, target) of each scored step."""
    for inputs, targets in zip(examples.inputs.tolist(), examples.targets.tolist(), strict=True):
        steps = [pair for pair in zip(inputs[6:], targets, strict=True) if pair[1] != IGNORE]
        assert set(steps) <= set(pairwise(sorted(inputs[:6])))
        yield inputs[:6], steps


@given(st.integers(1, 15), st.integers(0, 4))
def test_a_built_gap_is_exact_and_is_the_only_step_scored(gap, beyond):
    offset = gap + beyond if beyond else None
    for values, [(current, target)] in scored_steps(cases.with_gap(TASK, 20, gap, offset)):
        assert target - current == gap
        assert current + (offset or 0) in values


@given(st.integers(2, 6))
def test_a_run_scores_its_own_steps(run):
    for _, steps in scored_steps(cases.with_run(TASK, 20, run)):
        first = steps[0][0]
        assert steps == [(first + i, first + i + 1) for i in range(run - 1)]


def test_consecutive_lists_score_every_step():
    assert (cases.consecutive(TASK, 20).targets.diff() == 1).all()


@pytest.mark.parametrize(
    "build",
    [
        lambda: cases.with_gap(TASK, 1, 0),
        lambda: cases.with_gap(TASK, 1, 16),
        lambda: cases.with_gap(TASK, 1, 3, offset=3),
        lambda: cases.with_gap(TASK, 1, 3, offset=20),
        lambda: cases.with_gap(Sorting(vocab=20, length=2), 1, 3, offset=4),
        lambda: cases.with_run(TASK, 1, 7),
    ],
)
def test_what_cannot_exist_is_an_error(build):
    with pytest.raises(ValueError, match="cannot exist"):
        build()
