"""Null controls: when a pass is weak, and where that shows."""

from math import nan

import pytest
from bs4 import BeautifulSoup

from circuitbook.analysis.statistics import Estimate
from circuitbook.claims.claim import Claim
from circuitbook.claims.judge import by_criteria, judge
from circuitbook.claims.report import card, line
from circuitbook.claims.result import NOT_RUN, VERDICTS, Result
from circuitbook.notebook.claims import all_claims, claim
from circuitbook.notebook.paths import BOOK
from circuitbook.publish import paper_size, scorecard, summaries, terminal
from circuitbook.templates import render
from helpers import random_model

VALUES = {"a": ["first", "≥ 0.7"], "b": ["second", "clearly > 0"], "c": ["for context"]}
OWN = Claim(id="R1", statement="So.", source="me", values=VALUES)
CLEAR, UNCLEAR = Estimate(0.3, 0.1, 0.5), Estimate(0.3, -0.1, 0.5)
PASS, MISS = {"a": 0.9, "b": CLEAR, "c": 1.0}, {"a": 0.1, "b": CLEAR, "c": 1.0}


def text(page):
    return " ".join(BeautifulSoup(page, "html.parser").text.split())


@pytest.mark.parametrize(
    ("ours", "nulls", "weak"),
    [
        (PASS, {}, False),
        (PASS, {"untrained": {"a": 0.7, "b": CLEAR}}, True),
        (PASS, {"untrained": {"a": 0.7, "b": UNCLEAR}}, False),
        (PASS, {"untrained": {"a": 0.7, "b": 0.3}}, True),  # one seed gives no interval
        (PASS, {"untrained": {"a": 0.7, "b": 0.0}}, False),
        (PASS, {"untrained": {"a": nan, "b": CLEAR}}, False),
        (PASS, {"untrained": "It has no right answers."}, False),
        (PASS, {"untrained": MISS, "shuffled": PASS}, True),
        (PASS, {"untrained": MISS, "shuffled": PASS | {"b": UNCLEAR}}, False),  # a condition each
        (MISS, {"untrained": PASS}, False),
    ],
)
def test_a_pass_is_weak_wherever_it_is_shown_if_one_null_meets_every_condition(
    ours, nulls, weak, monkeypatch
):
    monkeypatch.setenv("COLUMNS", "300")  # so that the terminal's row is one line
    result, plain = by_criteria(OWN, ours, nulls), by_criteria(OWN, ours)
    assert result.model_copy(update={"nulls": []}) == plain  # no verdict or figure changes
    stored = Result.model_validate(result.model_dump(mode="json"))
    assert stored.weak == summaries.as_row(stored)["weak"] == weak
    shown = [
        card(stored),
        line(stored),
        render("scorecard", "tally", [stored], VERDICTS),
        render("scorecard", "scorecard", [stored], [{}], lambda _: {}, lambda _: [], lambda _: []),
        terminal.scorecard([stored]).splitlines()[2],
    ]
    assert ["weak" in each for each in shown] == [weak] * len(shown)


def test_the_terminal_tallies_the_weak_passes():
    found = [by_criteria(OWN, PASS, {"untrained": PASS}), by_criteria(OWN, PASS)]
    last = terminal.scorecard([*found, by_criteria(OWN, MISS)]).splitlines()[-1]
    assert last == "me: 2 supported (1 weak), 1 not supported"


@pytest.mark.parametrize("untrained", [{"kept": 1.0}, "It has no right answers."])
@pytest.mark.parametrize(("follows", "weak"), [(0.99, False), (0.5, True), (nan, True)])
def test_a_claim_of_absence_is_weak_only_if_its_contrast_fails(untrained, follows, weak):
    result = by_criteria(claim("D15"), {"kept": 1.0, "follows": follows}, {"untrained": untrained})
    assert result and result.weak == weak == ("Weak:" in card(result))


def test_without_its_contrast_a_claim_of_absence_is_judged_by_its_null():
    assert not by_criteria(claim("D15"), {"kept": 1.0}).weak
    assert by_criteria(claim("D15"), {"kept": 1.0}, {"untrained": {"kept": 1.0}}).weak


def test_a_card_has_each_nulls_figures_beside_ours():
    nulls = {"<i>shuffled": {"a": 0.8, "b": UNCLEAR}, "untrained": "It has no answers."}
    shown = card(by_criteria(OWN, PASS, nulls))
    table = BeautifulSoup(shown, "html.parser").select_one("table.nulls")
    assert [[cell.text for cell in row(["th", "td"])] for row in table("tr")] == [
        ["measure", "this run", "needs", "<i>shuffled"],
        ["first", "0.900", "≥ 0.7", "0.800, met"],
        ["second", "0.300 [0.100, 0.500]", "clearly > 0", "0.300 [-0.100, 0.500], not met"],
    ]
    assert "Untrained: It has no answers. That is no pass." in text(shown)
    assert "after seeing the results" not in shown
    later = by_criteria(OWN.replace(nulls_came_later=True), PASS, nulls)
    assert "after seeing the results" in card(later)


def test_a_null_is_not_judged_where_the_claim_is_not():
    result = judge(OWN, PASS, [random_model()], {"untrained": PASS})
    assert (result.verdict, result.weak, result.nulls[0].met) == (NOT_RUN, False, None)
    assert "met" not in text(card(result)).split()


@pytest.mark.parametrize(
    ("nulls", "cause"),
    [
        ({"untrained": {"a": 1}}, "null 'untrained' also needs: b"),
        ({"untrained": PASS | {"d": 1}}, "null 'untrained'.*'d'"),
        (PASS, "with a name for each null"),
    ],
)
def test_a_null_that_cannot_be_judged_is_refused(nulls, cause):
    with pytest.raises(ValueError, match=cause):
        by_criteria(OWN, PASS, nulls)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"contrast": {"d": ["a label alone"]}}, "contrast needs a criterion"),
        ({"contrast": {"a": ["again", "> 0"]}}, "a names both"),
        ({"values": {"nulls": ["label", "> 0"]}}, "rename that value"),
    ],
)
def test_a_claim_whose_controls_cannot_be_judged_is_refused(fields, cause):
    with pytest.raises(ValueError, match=cause):
        Claim(**{"id": "R1", "statement": "So.", "source": "me", "values": VALUES} | fields)


def test_each_contrast_has_the_criteria_of_the_claim_that_it_stands_for():
    pairs = {"D06": "D04", "D12": "D10", "D15": "D17", "D16": "D17", "S41": "S12"}
    assert {id for id, each in all_claims().items() if each.contrast} == pairs.keys()
    for id, other in pairs.items():
        needs = {name: claim(id).needs(name) for name in claim(id).contrast}
        assert needs == {name: claim(other).needs(name) for name in claim(other).deciding}


def test_the_books_claims_about_single_models_have_their_nulls():
    wanted = {f"D{n:02}" for n in (*range(3, 7), *range(10, 18))}
    wanted |= {f"S{n:02}" for n in (5, *range(7, 11), *range(12, 16), *range(17, 24), 40, 41)}
    found = {result.id: result for result in scorecard.results(BOOK)}
    small = paper_size.stored().small.results
    for id in wanted:
        for result in (found[id], small.get(id, found[id])):
            names = ["untrained", "shuffled hints"] if id == "S14" else ["untrained"]
            assert [null.name for null in result.nulls] == names
            assert len(result.contrast) == len(result.claim.contrast)
            assert result.claim.nulls_came_later
