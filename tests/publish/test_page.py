"""The page that `run` writes."""

import base64

import nbformat
import pytest
from bs4 import BeautifulSoup

from circuitbook.publish.page import page
from kit import CHAPTER, executed

TABLE = """\
import pandas as pd
from circuitbook import notebook as nb

nb.table(pd.DataFrame({"run": ["run_$seed_$step", "$HOME/$USER/models"]}))
nb.say("In run_$seed_$step, `$x$` costs $5 or $6, and $a > 1$ or $B^D$.")
nb.say(r"$\\text{<script>}$")
"""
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
