"""On the site, a chapter's closing section is folded, and whatever leads into it opens it."""

import pytest
from playwright.sync_api import expect

from circuitbook.notebook.paths import BOOK, published_chapters
from circuitbook.publish import scorecard

pytestmark = pytest.mark.slow
CHAPTER = "book/digits/patch_route"
IS_CLEAR = """(id) => {
  const target = document.getElementById(id), { left, top } = target.getBoundingClientRect();
  return [3, 40].every((down) => target.contains(document.elementFromPoint(left + 20, top + down)));
}"""


def lands_on(page, id):
    """Its top is on the screen, and nothing lies over it."""
    expect(page.locator(f"#{id}")).to_be_visible()
    page.wait_for_function(IS_CLEAR, arg=id, timeout=5000)


@pytest.mark.parametrize("chapter", [c for c in published_chapters() if not c.startswith("learn/")])
def test_a_chapter_ends_with_its_verdicts_over_one_fold(chapter, site, pages):
    page = pages[site / "book" / f"{chapter}.html"]
    results = scorecard.notebook_results(BOOK / f"{chapter}.ipynb")
    (fold,) = page.select("#how-sure-is-this > details.audit:not([open])")
    assert not fold.find_next_siblings() and not fold.parent.find_next_siblings("section")
    assert [(link["href"], link.text) for link in fold.parent.select(":scope > .claims a")] == [
        (f"#{own.id}", " ".join([own.id, own.word(), *own.marks])) for own in results
    ]
    assert [card["id"] for card in fold.select(".verdict")] == [own.id for own in results]
    assert len(page.select(".verdict")) == len(results)
    assert "nb.audit()" not in [code.text.strip() for code in page("pre")]


@pytest.mark.parametrize("width", [375, 1280])
def test_each_way_to_a_card_opens_the_fold_and_lands_on_it(visit, width):
    page = visit(CHAPTER, width=width)
    expect(page.locator("#D16")).to_be_hidden()
    for link in ("#figure-matches a[href='#D16']", "#how-sure-is-this > .claims a[href='#D16']"):
        page.click(link)  # the second changes no address
        lands_on(page, "D16")
        page.locator(".audit").evaluate("fold => fold.open = false")
    page.reload()
    lands_on(page, "D16")
    page.click("#D17 .leads a:last-child")
    expect(page.locator("#D17 .card-row")).to_be_in_viewport()
    page.go_back()
    lands_on(page, "D17")
    visit("book/scorecard").click("#D15 .claim a")
    lands_on(page, "D15")
    visit("search", "?q=D16").locator("ul.search a").first.click()
    lands_on(page, "D16")


def test_a_link_to_a_folded_figure_or_heading_lands_on_it(site, pages, visit):
    targets = ".audit figure[id], .audit section[id]"
    folded = {path: own["id"] for path in pages for own in pages[path].select(targets)}
    assert folded
    for path, id in folded.items():
        lands_on(visit(path.relative_to(site).with_suffix(""), f"#{id}", wide=True), id)


def test_a_search_for_words_that_only_the_fold_has_opens_it(visit):
    page = visit("search", "?q=luck")
    page.click("ul.search a[href*=patch_route]")
    expect(page.locator(".audit .highlighted").first).to_be_in_viewport()


def test_the_folds_are_open_while_the_page_prints(visit):
    page = visit(CHAPTER)
    folds = page.locator(".audit, .bd-article li > details")
    for event, is_open in (("beforeprint", True), ("afterprint", False)):
        page.evaluate("name => dispatchEvent(new Event(name))", event)
        assert set(folds.evaluate_all("all => all.map((fold) => fold.open)")) == {is_open}


def test_showing_the_code_does_not_give_away_what_to_expect(visit):
    page = visit(CHAPTER)
    page.check("#unfold")
    expect(page.locator(".tag_parameters pre")).to_be_visible()
    assert page.locator("li > details").count() > page.locator("li > details[open]").count() == 0
    page.uncheck("#unfold")
    expect(page.locator(".tag_parameters pre")).to_be_hidden()
