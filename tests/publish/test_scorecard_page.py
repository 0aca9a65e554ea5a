"""The scorecard's page, and the links between its rows, the cards and the figures."""

import pytest
from playwright.sync_api import expect

from circuitbook.claims.claim import Claim
from circuitbook.claims.judge import by_criteria
from circuitbook.notebook.paths import BOOK
from circuitbook.publish import paper_size, scorecard, summaries

OWN = Claim(
    id="R01",
    statement="It is so.",
    source="me",
    values={"x": ["accuracy"], "y": ["that, less chance", "> 0"], "z": ["loss", "< 1"]},
)
PASS = {"x": 1.0, "y": 0.5, "z": 0.5}


@pytest.fixture(scope="module")
def results():
    return scorecard.results(BOOK)


@pytest.fixture(scope="module")
def table(site, pages):
    return pages[site / "book" / "scorecard.html"]


@pytest.mark.parametrize(
    ("nulls", "evidence"),
    [
        (None, "no null control"),
        ({"untrained": PASS}, "weak"),
        ({"untrained": PASS | {"y": 0}}, "not weak"),
        ({"untrained": "It has no answers."}, "null could not be scored"),
        ({"untrained": PASS | {"y": float("nan")}}, "null could not be scored"),
        ({"shuffled": PASS | {"y": 0}, "untrained": "It has none."}, "null could not be scored"),
    ],
)
def test_a_pass_is_not_weak_only_if_its_nulls_were_scored_and_failed(nulls, evidence):
    assert summaries.evidence(by_criteria(OWN, PASS, nulls)) == evidence
    assert summaries.evidence(by_criteria(OWN, PASS | {"z": 2}, nulls)) == ""


@pytest.mark.parametrize(("loss", "n_shown"), [(0.5, 2), (2, 3)])
def test_a_row_has_the_condition_that_tells_and_what_its_label_refers_to(loss, n_shown):
    shown = summaries.telling_values(by_criteria(OWN, PASS | {"z": loss}))
    assert [value.label for value in shown] == ["accuracy", "that, less chance", "loss"][:n_shown]


@pytest.mark.slow
def test_each_row_names_its_measures_from_the_headline_on(table, results):
    for result in results:
        first = table.select_one(f"#{result.id} .measure")
        assert first.text.startswith(result.claim.measure.split("^")[0]), result.id
    texts = {value.label: value.text for value in next(r for r in results if r.id == "X01").values}
    for measure in table.select("#X01 .measure"):
        assert texts[measure.text.partition(": ")[0]].startswith(measure.b.text)


@pytest.mark.slow
def test_a_row_leads_to_its_card_and_that_to_its_figure_and_back(site, pages, table, results):
    for result in results:
        file, id = table.select_one(f"#{result.id} .claim a")["href"].split("#")
        chapter = pages[site / "book" / file]
        links = [link["href"] for link in chapter.select(f"#{id}.verdict .leads a")]
        assert links == [f"#{result.claim.anchor}", f"../scorecard.html#{result.id}"], id
        claims = chapter.find(id=result.claim.anchor).select_one(".claims")
        mention = claims.select_one(f"a[href='#{id}']")
        assert mention.text == " ".join([id, result.word(), *result.marks])


@pytest.mark.slow
def test_the_verdicts_on_other_models_are_on_the_scorecard_alone(site, pages, table, results):
    assert any(map(paper_size.beside, results))
    for result in results:
        card = pages[site / "book" / f"{result.chapter}.html"].find(id=result.id)
        row = table.select_one(f"#{result.id} .card-row")
        for name, other in paper_size.beside(result).items():
            assert name not in [heading.text for heading in card("th")]
            assert f"{name.capitalize()}:" not in card.text
            assert f"{name.capitalize()}: {other.in_words}, on {other.n_models} model" in row.text
            assert all(value.text in row.text for value in other.values), result.id


def shown(page):
    return page.locator("#claim-table > tbody:visible .claim button")


@pytest.mark.slow
def test_the_filters_choose_the_rows_and_the_summary_follows(visit, results):
    def check(kept):
        expect(shown(page)).to_have_text([result.id for result in kept])
        n_weak = sum(own.weak for own in kept)
        holding = f"Claims that hold: {sum(map(bool, kept))} of {len(kept)}, with {n_weak} weak"
        expect(page.locator("#holding")).to_have_text(holding)
        words = page.locator("#summary .tally .counted:visible").all_inner_texts()
        assert set(words) == {
            f"{own.word()} {sum(other.word() == own.word() for other in kept)}" for own in kept
        }
        misses = page.locator("details.summary:visible", has_text="Misses")
        listed = misses.locator("li:not([hidden])").evaluate_all(
            "all => all.map(e => e.dataset.claim)"
        )
        assert sorted(listed) == sorted(own.id for own in kept if summaries.reason(own))
        assert sum(map(int, misses.locator("[data-count]").all_inner_texts())) == len(listed)

    page = visit("book/scorecard")
    check(results)
    page.select_option("[name=paper]", "digits")
    check(digits := [result for result in results if result.claim.source == "digits"])
    page.select_option("[name=verdict]", "not reproduced")
    check(missed := [result for result in digits if result.verdict == "not reproduced"])
    page.select_option("[name=reason]", reason := summaries.reason(missed[0]))
    check([result for result in missed if summaries.reason(result) == reason])
    page.go_back()
    check(missed)


@pytest.mark.slow
def test_a_reader_goes_from_a_row_to_its_card_and_figure_and_back(visit):
    page = visit("book/scorecard", "?paper=digits")
    page.click("#D18 button")
    assert "Amended measure" in page.inner_text("#D18")
    page.click("#D18 .claim a")
    expect(page.locator("#D18 .leads")).to_be_in_viewport()
    page.click("#D18 .leads a")
    expect(page.locator("#figure-circuit")).to_be_in_viewport()
    page.go_back()
    expect(page.locator("#D18 .leads")).to_be_in_viewport()
    page.go_back()
    expect(page.locator("#D18 .card-row")).to_be_in_viewport()
    assert page.input_value("[name=paper]") == "digits"
    page.click("#D18 .claim a")
    page.click("#D20 .leads a:last-child")
    expect(page.locator("#D20 .card-row")).to_be_in_viewport()


@pytest.mark.slow
def test_a_tally_counts_its_weak_passes_and_leads_to_them(visit, results):
    weak = [result.id for result in results if result.weak and result.claim.source == "digits"]
    page = visit("book/index")
    page.locator(".tally").first.get_by_text(f"{len(weak)} of them weak").click()
    expect(shown(page)).to_have_text(weak)
    marked = page.locator("#claim-table > tbody:has(.claim > :nth-child(3) small:text-is('weak'))")
    ids = marked.evaluate_all("rows => rows.map((row) => row.id)")
    assert ids == [result.id for result in results if result.weak]


@pytest.mark.slow
def test_a_link_in_the_summary_keeps_the_filter(visit):
    page = visit("book/scorecard", "?paper=digits")
    page.locator("details.summary summary:visible").first.click()
    page.locator("details.summary a:visible").first.click()
    expect(page.locator(".card-row:visible")).to_have_count(1)
    assert page.input_value("[name=paper]") == "digits"


@pytest.mark.slow
@pytest.mark.parametrize("width", [375, 667, 800, 1024, 1280])
def test_opening_the_rows_does_not_widen_the_table(visit, width):
    page = visit("book/scorecard", width=width)
    table, article = page.locator("#claim-table"), page.locator(".bd-article").bounding_box()
    closed = table.bounding_box()
    shown(page).evaluate_all("all => all.forEach((button) => button.click())")
    expect(page.locator(".card-row[hidden]")).to_have_count(0)
    assert table.bounding_box()["width"] == closed["width"]
    assert closed["x"] + closed["width"] <= article["x"] + article["width"] <= width


@pytest.mark.slow
def test_a_row_is_about_three_lines_high(visit, results):
    page = visit("book/scorecard", wide=True)
    assert page.locator("#claim-table").bounding_box()["height"] < 55 * len(results)
