"""How measurements become verdicts."""

from math import nan

import pytest

from circuitbook.analysis.statistics import Estimate
from circuitbook.notebook import paper_size
from circuitbook.notebook.cards import card
from circuitbook.notebook.claims import (
    NARROW,
    NOT_REPRODUCED,
    NOT_RUN,
    REPRODUCED,
    Result,
    all_claims,
    claim,
    meets,
)


@pytest.mark.parametrize(
    ("needs", "passes", "fails"),
    [
        ("≥ 0.9", Estimate(0.9), Estimate(0.8999, 0.8, 1)),
        ("< 0.05", Estimate(0.049), Estimate(0.05)),
        ("= 0", Estimate(0), Estimate(1)),
        ("clearly > 0", Estimate(0.2, 0.01, 0.4), Estimate(0.2, 0, 0.4)),
        ("clearly > 0", Estimate(0.2, 0.01, 0.4), Estimate(0.2)),
        ("clearly < 0", Estimate(-0.2, -0.4, -0.1), Estimate(-0.2, -0.4, 0.1)),
        ("within 0.03 of 0.50", Estimate(0.475), Estimate(0.54)),
        ("0.25 to 0.75", Estimate(0.75), Estimate(0.2)),
        ("yes", Estimate(True), Estimate(False)),
    ],
)
def test_a_condition_on_both_sides_of_its_bound(needs, passes, fails):
    assert meets(passes, needs)
    assert not meets(fails, needs)
    assert not meets(Estimate(nan), needs)


@pytest.mark.parametrize("id", all_claims())
def test_no_claim_is_reproduced_by_what_was_not_measured(id):
    about = claim(id)
    names = [*about.values, *(about.amended.values if about.amended else ())]
    result = about.judge(dict.fromkeys(names, nan))
    assert result.verdict == NOT_RUN
    assert {condition.met for condition in result.conditions} == {False}


@pytest.mark.parametrize(
    ("half", "verdict"),
    [(Estimate(0.2, 0.1, 0.3), NOT_RUN), (Estimate(0, -0.1, 0.1), NOT_REPRODUCED)],
)
def test_a_missing_interval_is_no_miss_unless_another_condition_fails(half, verdict):
    assert claim("S03").judge({"lead": Estimate(0.3), "half": half}).verdict == verdict


def test_a_card_names_the_condition_that_a_good_headline_figure_hides():
    measured = {"inside": 0.991, "slope": 0.249, "spaced_slope": 0.548, "spaced_inside": 0.99}
    result = claim("S14").judge(measured, n_models=26)
    assert (result.verdict, result.measured) == (NOT_REPRODUCED, 0.991)
    assert [(each.needs, each.met) for each in result.conditions] == [
        ("≥ 0.7", True),
        ("≥ 0.25", False),
    ]
    assert result.amended.met  # and yet the verdict stays
    assert all(text in card(result) for text in ("0.249", "not met", "26 models", "chosen after"))
    assert claim("S14").judge(measured | {"slope": 0.25}).verdict == REPRODUCED


@pytest.mark.parametrize(
    ("clustered", "warned"),
    [
        (Estimate(0.92, 0.8, 0.97), True),
        (Estimate(0.95, 0.9, 0.99), False),
        (Estimate(0.85, 0.8, 0.97), False),
    ],
)
def test_a_pass_says_when_its_interval_reaches_across_the_criterion(clustered, warned):
    result = claim("S01").judge({"clustered": clustered, "smaller": 0.4})
    assert (NARROW in card(result)) == warned


def test_a_card_gives_every_condition_at_the_papers_size():
    for id, larger in paper_size.stored().results.items():
        shown = card(Result(id=id, verdict=REPRODUCED))
        assert all(value.text in shown for value in larger.conditions if value.measured), id


def test_a_misnamed_or_missing_measurement_is_refused():
    with pytest.raises(ValueError, match="Did you mean 'half'"):
        claim("S03").judge({"lead": 1, "halve": 1})
    with pytest.raises(ValueError, match="S03 also needs: half"):
        claim("S03").judge({"lead": 1})


def test_what_a_user_typed_stays_text_on_a_card():
    result = claim("D11").judge({"accuracy": 0.3}, changes="group = <script>")
    assert "<script>" not in card(result)
