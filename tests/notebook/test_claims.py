"""How measurements become verdicts."""

from math import nan

import pytest

from circuitbook.analysis.statistics import Estimate
from circuitbook.notebook.cards import card
from circuitbook.notebook.claims import NOT_REPRODUCED, REPRODUCED, all_claims, claim, meets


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
    assert result.verdict == NOT_REPRODUCED
    assert {condition.met for condition in result.conditions} == {False}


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


def test_a_misnamed_or_missing_measurement_is_refused():
    with pytest.raises(ValueError, match="Did you mean 'half'"):
        claim("S03").judge({"lead": 1, "halve": 1})
    with pytest.raises(ValueError, match="S03 also needs: half"):
        claim("S03").judge({"lead": 1})


def test_what_a_user_typed_stays_text_on_a_card():
    result = claim("D11").judge({"accuracy": 0.3}, changes="group = <script>")
    assert "<script>" not in card(result)
