"""How measurements become verdicts."""

import ast
from math import nan
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

import circuitbook
from circuitbook.analysis.statistics import Estimate
from circuitbook.claims.claim import Claim
from circuitbook.claims.judge import by_criteria, check, judge
from circuitbook.claims.report import card
from circuitbook.claims.result import INCONCLUSIVE, NOT_REPRODUCED, NOT_RUN, REPRODUCED
from circuitbook.notebook.claims import all_claims, claim
from circuitbook.publish import paper_size
from circuitbook.templates import render
from helpers import random_model


def meets(found, needs):
    return check(found, "", needs).met


@pytest.mark.parametrize(
    ("needs", "passes", "fails"),
    [
        ("≥ 0.9", Estimate(0.9), Estimate(0.8999, 0.8, 1)),
        ("< 0.05", Estimate(0.049), Estimate(0.05)),
        (" >=9E-1 ", Estimate(0.9), Estimate(0.8999, 0.8, 1)),
        ("Clearly<−0.5", Estimate(-0.7, -0.8, -0.6), Estimate(-0.6, -0.8, -0.4)),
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
    result = by_criteria(about, dict.fromkeys(names, nan))
    assert result.verdict == NOT_RUN
    assert {condition.met for condition in result.conditions} == {False}


@pytest.mark.parametrize(
    ("half", "verdict"),
    [(Estimate(0.2, 0.1, 0.3), NOT_RUN), (Estimate(0, -0.1, 0.1), NOT_REPRODUCED)],
)
def test_a_missing_interval_is_no_miss_unless_another_condition_fails(half, verdict):
    assert by_criteria(claim("S03"), {"lead": Estimate(0.3), "half": half}).verdict == verdict


def test_a_card_names_the_condition_that_a_good_headline_figure_hides():
    measured = {"inside": 0.991, "slope": 0.249, "spaced_slope": 0.548, "spaced_inside": 0.99}
    result = by_criteria(claim("S14"), measured)
    result.n_models = 26
    assert (result.verdict, result.measured) == (NOT_REPRODUCED, 0.991)
    assert [(each.needs, each.met) for each in result.conditions] == [
        ("≥ 0.7", True),
        ("≥ 0.25", False),
    ]
    assert result.amended.met  # and yet the verdict stays
    assert all(text in card(result) for text in ("0.249", "not met", "26 models", "chosen after"))
    assert by_criteria(claim("S14"), measured | {"slope": 0.25}).verdict == REPRODUCED


@pytest.mark.parametrize(
    ("clustered", "smaller", "close"),
    [
        (Estimate(0.92, 0.8, 0.97), 0.4, True),
        (Estimate(0.95, 0.9, 0.99), 0.4, False),
        (Estimate(0.85, 0.8, 0.97), 0.4, True),
        (Estimate(0.85, 0.8, 0.89), 0.4, False),
        (Estimate(0.85, 0.8, 0.97), 0.0, False),  # the other condition decides
    ],
)
def test_a_pass_or_a_miss_is_close_if_its_interval_reaches_across(clustered, smaller, close):
    result = by_criteria(claim("S01"), {"clustered": clustered, "smaller": smaller})
    assert result.close == ("reaches across" in card(result)) == close


@pytest.mark.parametrize(
    ("harder", "verdict"),
    [(Estimate(0.3, 0.1, 0.5), REPRODUCED), (Estimate(0.1, -0.1, 0.3), INCONCLUSIVE)],
)
def test_a_failed_control_makes_a_verdict_inconclusive(harder, verdict):
    measured = {"correlation": Estimate(0.4, 0.2, 0.6), "harder": harder, "below_baseline": 0.9}
    result = by_criteria(claim("C02"), measured)
    assert (result.verdict, result.registered or result.verdict) == (verdict, REPRODUCED)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"x": "a label alone"}, "needs a value with a criterion"),
        ({"x": ["label", "big"]}, "Cannot read the criterion 'big'"),
        ({"x": ["label", "> 0,5"]}, "Cannot read"),
    ],
)
def test_a_claim_that_cannot_be_judged_is_refused(values, cause):
    with pytest.raises(ValueError, match=cause):
        Claim(id="R01", statement="It is so.", source="me", values=values)


def test_no_claim_is_named_in_the_scoring_code():
    for file in Path(circuitbook.__file__).parent.rglob("*.py"):
        nodes = ast.walk(ast.parse(file.read_bytes()))
        assert not {n.value for n in nodes if isinstance(n, ast.Constant)} & {*all_claims()}


def test_each_measure_on_the_scorecard_has_its_own_paper_value_and_that_of_the_small_models():
    measured = dict.fromkeys(claim("S16").rows, 0.5) | {"highest": 1.35}
    small = paper_size.stored().small.results["S16"]
    shown = render(
        "cards", "body", by_criteria(claim("S16"), measured), (), {"small models": small}
    )
    page = BeautifulSoup(shown, "html.parser")
    assert [[cell.text for cell in row("td")[1:]] for row in page.table.tbody("tr")] == [
        ["0.500", "", "", "0.42 (1.5 / 3.6)", small.headline],
        ["1.350", "< 1", "not met", "below 1", small.conditions[0].text],
    ]
    assert f"Small models: {small.in_words}" in page.text


def test_an_appendix_is_cited_as_one():
    assert (claim("S09").cited, claim("D22").cited) == ("§4.1, Appendix 22", "§4.4")


def test_a_misnamed_or_missing_measurement_is_refused():
    with pytest.raises(ValueError, match="Did you mean 'half'"):
        by_criteria(claim("S03"), {"lead": 1, "halve": 1})
    with pytest.raises(ValueError, match="S03 also needs: half"):
        by_criteria(claim("S03"), {"lead": 1})


def test_what_a_user_typed_stays_text_on_a_card():
    result = by_criteria(claim("D11"), {"accuracy": 0.3})
    result.n_models, result.parameters = 1, {"models": "<script>/$HOME/$USER"}
    own = Claim(
        id="R1", statement="<script>", source="<script>", values={"x": ["<script>{", "> 0"]}
    )
    assert "<script>" not in card(result) + card(by_criteria(own, {"x": 1}))
    assert "$HOME/$" not in card(result)  # which JupyterLab would typeset


def test_judging_needs_no_run_and_changes_nothing():
    own = Claim(id="R1", statement="So.", source="me", values={"x": ["x", "> 0"]}, min_models=2)
    before, models = own.model_dump(), [random_model(seed=seed) for seed in range(2)]
    one, both = judge(own, {"x": 1}, models[:1]), judge(own, {"x": 1}, models)
    assert (one.verdict, one.conditions[0].met) == (NOT_RUN, None)
    assert (both.verdict, both.n_models) == (REPRODUCED, 2)
    assert judge(own, {"x": 1}, models) == both and own.model_dump() == before


def test_a_model_whose_weights_were_changed_is_not_judged_by_its_old_curve():
    models = circuitbook.load_all("sorting/main", "0-7", device="cpu")
    assert judge(claim("S02"), {"highest": 0.0}, models).verdict == REPRODUCED
    models[0].blocks[0].attn.out.weight.zero_()
    models[1].ln_final.weight.mul_(2)  # which changes no answer
    assert judge(claim("S02"), {"highest": 0.0}, models).finding.startswith("1 of 8 models did not")
