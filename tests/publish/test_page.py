"""The page that `run` writes."""

import base64

import nbformat
import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from circuitbook.publish.page import page
from kit import CHAPTER, executed

TABLE = """\
import pandas as pd
from circuitbook import notebook as nb

nb.table(pd.DataFrame({"run": ["run_$seed_$step", "$HOME/$USER/models"]}))
nb.say("In run_$seed_$step, `$x$` costs $5 or $6, and $a > 1$ or $B^D$.")
nb.say(r"$\\text{<script>}$")
"""
AUDITED = (
    CHAPTER.replace('"digits/ablation")', '"digits/ablation", audit_last=True)')
    .replace('circuitbook.load("digits/companion")', "nb.models()")
    .replace('"second"', '"sweeps"')
    + """
# %% [markdown]
# A last word.
#
# ## How sure is this?
# Quite.
#
# ### A control

# %%
nb.figure("control", style.panels()[0], pd.DataFrame({"x": [3]}), "The control.")

# %% tags=["hide-input"]
nb.audit()
"""
)
SCRIPT = "const [layer, head] = [1, 2]; {}.textContent = `head ${{layer}}.${{head}}`;"


def parsed(notebook, name="mine/mine"):
    return BeautifulSoup(page(notebook, name), "html.parser")


@pytest.fixture(scope="module")
def chapter():
    return parsed(executed(CHAPTER), "digits/ablation")


def test_it_opens_with_the_question_the_answer_and_the_main_figure(chapter):
    opening = chapter.select_one(".cell")
    assert opening.h1.text == "Ablating"
    assert opening.select_one(".byline").text.strip() == "Chapter 3 · A paper, §1"
    assert opening.select_one(".answer").text.strip() == "Yes, it is. It falls to 0.3."
    assert opening.figcaption.text.split()[:4] == ["Figure", "3.1.", "The", "result."]
    assert opening.text.index("Is it needed?") < opening.text.index("Yes, it is.")
    assert opening.select("math msup") and not opening.pre
    folded = [each.text for each in chapter.select("summary")]
    assert folded == ["Parameters", "Set-up", "Scoring code"]


@pytest.fixture(scope="module")
def audited():
    return executed(AUDITED)


def test_the_closing_section_is_folded_whole_under_its_verdicts(audited):
    shown = parsed(audited, "digits/ablation")
    (fold,) = shown.select("details.audit:not([open])")
    assert fold.find_previous("h2").text == "How sure is this?"
    assert fold.find_previous("p").text.split() == ["D11", "reproduced"]
    assert fold.find_previous("a")["href"] == "#D11"
    assert all(fold.select(part) for part in ("h3", "#figure-control", ".run-note", "#D11"))
    assert "Quite." in fold.text and "A last word." not in fold.text
    assert "A last word." in shown.text and [tag.name for tag in fold.find_next_siblings()] == [
        "script"
    ]
    assert len(fold("summary")) == 1 and "nb.audit" not in shown.text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# ## How sure is this?", "# ```\n# ## How sure is this?\n# ```"),
        ("### A control", "## My conclusion"),
        ("How sure is this?", "Checks"),
    ],
)
def test_only_that_section_is_folded_and_only_if_it_closes_the_notebook(old, new):
    shown = parsed(executed(AUDITED.replace(old, new)))
    assert shown.select("#D11") and not shown.select(".audit, script")


def test_a_card_and_its_figure_lead_to_each_other(audited):
    shown = parsed(audited, "mine/mine")
    assert [(a.text, a["href"]) for a in shown.select("#D11 a")] == [
        ("See Figure 1", "#figure-sweeps")
    ]
    assert [a["href"] for a in shown.select("#figure-sweeps .claims a")] == ["#D11"]
    assert not shown.select("#figure-control .claims")


def test_a_card_and_its_section_lead_to_each_other_and_a_statement_stays_text():
    statement = "It's <b>$x$</b>.\n\n*So.*"
    source = f"""{CHAPTER}
# %% [markdown]
# ## Is D_ones used?
# It may be.

# %%
own = nb.Claim(id="R01", statement={statement!r}, source="me", values={{"x": ["x", "> 0"]}},
               anchor="is-d-ones-used")
nb.score(own, loaded, x=1)
"""
    shown = parsed(executed(source))
    heading = shown.select_one(shown.select_one("#R01 a")["href"])
    mention = heading.find_next("a")
    assert (heading.text, mention["href"]) == ("Is D_ones used?", "#R01")
    assert mention["title"] == " ".join(statement.split())
    assert not shown.select("#D11 a")  # whose figure is not in this notebook


@pytest.mark.parametrize(("n_sentences", "n_shown"), [(7, 7), (12, 7)])
def test_the_opening_has_an_answer_whole_unless_it_is_long(n_sentences, n_shown):
    sentence = "Comparatively lengthy expressions still constitute only ten words, all told."
    source = CHAPTER.replace('"It falls to 0.3."', f"*[{sentence!r}] * {n_sentences}")
    assert parsed(executed(source)).select_one(".answer").text.count(sentence) == n_shown


def test_a_diagram_or_an_empty_table_offers_no_data():
    source = f"""{CHAPTER}
from circuitbook.interventions import RemoveAttention

nb.draw_paths(2, {{"": [RemoveAttention(1)]}}, "A path.")
nb.draw_routes(["A", "B"], 2, {{"": []}}, "A route.")
nb.figure("bare", style.panels()[0], pd.DataFrame(), "A sketch.")
"""
    shown = parsed(executed(source))
    assert len(shown.select("figure[id]")) == 5
    assert {link["download"] for link in shown.select(".files a")} == {"first.csv", "second.csv"}


@pytest.mark.slow
def test_a_link_opens_the_fold(browser, audited, tmp_path):
    (tmp_path / "page.html").write_text(page(audited, "digits/ablation"), "utf-8")
    tab = browser.new_page()
    tab.goto((tmp_path / "page.html").as_uri())
    expect(tab.locator("#D11")).to_be_hidden()
    tab.click("#figure-sweeps .mention")
    expect(tab.locator("#D11")).to_be_in_viewport()
    tab.reload()
    expect(tab.locator("#D11")).to_be_in_viewport()
    tab.close()


def test_it_needs_no_other_file(chapter):
    addresses = [each.get("src") or each["href"] for each in chapter.select("[src], [href]")]
    assert all(address.startswith(("data:", "#")) for address in addresses)
    data = chapter.select_one("#figure-second a[download]")["href"]
    assert base64.b64decode(data.partition(",")[2]) == b"x\n2\n"


def test_a_study_with_no_title_and_no_main_figure_opens_in_the_same_way():
    source = CHAPTER[CHAPTER.index('# %% tags=["p') :].replace(", main=True", "")
    opening = parsed(executed(source), "x/<b>my_*study*").select_one(".cell")
    assert opening.h1.text == "<b>my_*study*"
    assert opening.select_one(".answer") and "Figure 1. A diagram." in opening.figcaption.text


def test_dollar_signs_are_mathematics_only_in_prose_that_is_tex():
    shown = parsed(executed(TABLE))
    assert [cell.text for cell in shown("td")] == ["run_$seed_$step", "$HOME/$USER/models"]
    prose = shown.select_one(".output_area .rendered_html > p")
    assert prose.text.startswith("In run_$seed_$step, $x$ costs $5 or $6, and ")
    assert len(prose("math")) == 2 and not shown("script")


def test_a_picture_that_was_pasted_into_a_cell_is_shown():
    pasted = {"a.png": {"image/png": "AAAA"}}
    cell = nbformat.v4.new_markdown_cell("![A](attachment:a.png)", attachments=pasted)
    shown = parsed(nbformat.v4.new_notebook(cells=[cell]))
    assert shown.img["src"] == "data:image/png;base64,AAAA"


@pytest.mark.slow
def test_a_readers_scripts_draw(browser, tmp_path):
    forms = {
        "text/html": f"<p id='own'></p><script>{{ {SCRIPT.format('own')} }}</script>",
        "application/javascript": SCRIPT.format("element") + " // </script>",
    }
    shown = [nbformat.v4.new_output("display_data", {kind: text}) for kind, text in forms.items()]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("draw()", outputs=shown)])
    (tmp_path / "page.html").write_text(page(notebook, "mine/mine"), "utf-8")
    tab = browser.new_page()
    tab.goto((tmp_path / "page.html").as_uri())
    assert tab.locator(".output_area").all_inner_texts() == ["head 1.2"] * 2
    tab.close()
