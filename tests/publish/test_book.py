"""The stored book agrees with its sources and with the scorecard."""

import json
import re
from collections import Counter
from functools import partial

import nbformat
import pytest
import yaml

from circuitbook.claims import result as verdicts
from circuitbook.cli import main
from circuitbook.notebook import claims
from circuitbook.notebook.paths import (
    BOOK,
    DOWNLOADS,
    NOTEBOOKS,
    ROOT,
    chapter_names,
    published_chapters,
    published_notebooks,
)
from circuitbook.notebook.settings import Settings, recipe_settings
from circuitbook.notebook.sources import (
    declared_parameters,
    heading,
    outputs,
    read_notebook,
    read_source,
    tags,
)
from circuitbook.parsing import parse_seeds
from circuitbook.publish import paper_size, scorecard, site, summaries
from circuitbook.publish.figures import chapter_figures, counterparts


def cells(notebook):
    return [(c.cell_type, c.source, c.metadata.get("tags", [])) for c in notebook.cells]


def stored_outputs(chapter):
    return outputs(read_notebook(BOOK / f"{chapter}.ipynb"))


def answer_of(chapter):
    (answer,) = (o for o in stored_outputs(chapter) if o.get("metadata") == {"name": "answer"})
    return answer["data"]["text/markdown"]


def test_the_contents_list_every_stored_notebook():
    stored = {f"{path.parent.name}/{path.stem}" for path in BOOK.glob("*/*.ipynb")}
    assert stored == set(published_notebooks())


@pytest.mark.parametrize("chapter", published_chapters())
def test_a_stored_notebook_matches_its_source(chapter):
    stored = nbformat.read(BOOK / f"{chapter}.ipynb", as_version=4)
    assert cells(stored) == cells(read_source(chapter)), f"run: circuitbook refresh {chapter}"
    assert all(cell.execution_count for cell in stored.cells if cell.cell_type == "code")


@pytest.mark.parametrize("chapter", chapter_names())
def test_a_source_keeps_the_books_conventions(chapter):
    notebook, source = read_source(chapter), (NOTEBOOKS / f"{chapter}.py").read_text("utf-8")
    declared = declared_parameters(notebook)
    assert set(declared) <= {*Settings.model_fields, *recipe_settings()}
    assert chapter in DOWNLOADS or {"scale", "device", "seeds"} <= set(declared)
    assert ("models" in declared) == ("group" in declared)
    assert not re.search("nbval[-_]|raises-exception", source, re.IGNORECASE)  # no cell opts out
    prose = "".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert not re.search(r"\{[\w:-]+\}`|```\{|:::", prose)  # what only the site could render
    assert f"circuitbook run {chapter}" in prose
    for target in re.findall(r"\]\(([^)#]+)", prose):
        assert (BOOK / chapter).parent.joinpath(target).exists()


@pytest.mark.parametrize("chapter", published_chapters())
def test_a_chapter_shows_half_as_much_code_as_it_folds_and_answers_without_codes(chapter):
    lines = Counter()
    for cell in read_source(chapter).cells:
        if cell.cell_type == "code" and not {"parameters", "scoring"} & set(tags(cell)):
            lines[bool(tags(cell))] += sum(map(bool, cell.source.splitlines()))
    assert lines[False] >= 0.4 * lines[True]
    answer = answer_of(chapter)
    assert re.match(r"\*\*(Yes|No|Only in part|Inconclusive)\b", answer)
    assert not re.search(r"\b[DSMCX]\d\d\b", answer)
    assert len(answer.split()) < 80


@pytest.mark.parametrize("chapter", published_chapters())
def test_a_chapter_explains_first_and_audits_last(chapter):
    section, sections = "", {}
    for cell in nbformat.read(BOOK / f"{chapter}.ipynb", as_version=4).cells:
        if cell.cell_type == "markdown":
            section = [section, *re.findall(r"^## (.*)", cell.source, re.M)][-1]
            sections[section] = sections.get(section, "") + cell.source
        for output in cell.get("outputs", ()):
            is_card = verdicts.MIME_TYPE in output.get("data", ())
            if is_card or output.get("metadata") == {"name": "models"}:
                assert section == "How sure is this?"
    assert list(sections)[-3:] == ["Answer", "Things to try", "How sure is this?"]
    things = re.split(r"\n\d\. ", sections["Things to try"])[1:]
    assert 2 <= len(things) <= 3
    assert all("<details><summary>What to expect</summary>" in thing for thing in things)


@pytest.fixture(scope="module")
def rows():
    return {result.id: summaries.as_row(result) for result in scorecard.results(BOOK)}


def test_the_scorecard_has_one_verdict_for_each_claim(capsys):
    assert main(["claims", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    counts = {"D": 22, "S": 41, "M": 3, "C": 2, "X": 14}
    numbered = [f"{k}{i + 1:02}" for k, n in counts.items() for i in range(n)]
    assert [row["id"] for row in rows] == numbered
    for row in rows:
        assert row["n_models"] > 0
        assert not row["changes"]
        met = all(condition["met"] for condition in row["conditions"])
        by_criteria = row["registered"] or row["verdict"]
        assert by_criteria == (verdicts.REPRODUCED if met else verdicts.NOT_REPRODUCED)
        assert row["paper_size"].keys() == {"verdict", "weak", "measured", "n_models", "recipe"}


def test_each_stored_verdict_is_by_the_claim_as_it_stands():
    for result in scorecard.results(BOOK):
        assert result.claim == claims.claim(result.id), f"run: circuitbook refresh {result.chapter}"


def test_each_miss_of_a_papers_claim_has_a_reason_that_fits_its_figures(rows):
    for id, row in rows.items():
        missed = row["verdict"] == verdicts.NOT_REPRODUCED and claims.claim(id).published
        assert missed == (claims.claim(id).miss is not None), id
        if row["reason"] == "the measure was ill-posed":
            assert row["amended"]["met"], id


def test_the_papers_size_covers_the_claims_that_its_models_support(rows):
    run = [id for id, row in rows.items() if row["paper_size"]["verdict"] != verdicts.NOT_RUN]
    assert run == [*(f"S{n:02}" for n in (*range(1, 24), 40, 41)), "X12", "X13"]


def test_every_figure_of_both_papers_has_one_of_ours_whose_caption_names_it():
    for paper, count in (("digits", 4), ("sorting", 30)):
        assert [number for number, *_ in counterparts()[paper]] == [*range(1, count + 1)]
        for number, _, ((chapter, name), *_) in counterparts()[paper]:
            cited = re.search(
                r"paper's Figures? ((?:\d+(?: and | to )?)+)",
                chapter_figures(BOOK, chapter)[name].caption,
            )
            assert number in parse_seeds(cited[1].replace(" to ", "-").replace(" and ", ",")), (
                number
            )


@pytest.mark.parametrize("chapter", published_chapters())
def test_a_chapter_has_one_main_figure_and_answers_each_question_of_a_heading(chapter):
    assert sum(o.get("metadata", {}).get("main", False) for o in stored_outputs(chapter)) == 1
    waiting = None
    for cell in nbformat.read(BOOK / f"{chapter}.ipynb", as_version=4).cells:
        for title in re.findall(r"^## (.*)", cell.source * (cell.cell_type == "markdown"), re.M):
            assert not waiting
            waiting = title.endswith("?") and title != "How sure is this?" and title
        for output in cell.get("outputs", ()):
            if "text/markdown" in output.get("data", ()) and not output.metadata:
                waiting = None


def test_the_menu_gives_each_chapters_title_and_section():
    parts = yaml.safe_load((ROOT / "_toc.yml").read_bytes())["parts"]
    for page in (page for part in parts for page in part["chapters"]):
        if re.match("book/(digits|sorting)/", page["file"]):
            title, cited = heading(page["file"].removeprefix("book/"))
            section = re.match(r"(§|Appendix )[\d.]+", cited)[0].replace("Appendix", "App.")
            assert page["title"] == f"{title} ({section})"


def test_the_book_stays_under_10_mib():
    assert sum(path.stat().st_size for path in BOOK.rglob("*") if path.is_file()) < 10 * 2**20


def test_each_sorting_claim_rests_on_the_models_nearest_to_the_papers(rows):
    own = {"paper-size-unsteered": (*range(1, 9), 41), "all-shapes": range(19, 23)}
    own["paper-kind"] = (*range(9, 19), 23, 40)
    recipes = paper_size.column(BOOK).recipes
    for group, numbers in own.items():
        for row in (rows[f"S{number:02}"] for number in numbers):
            assert f"sorting/{group} at" in recipes[row["chapter"]]
            assert row["small"]["recipe"].startswith("sorting/main at")
            assert row["paper_size"]["measured"] == row["measured"] or group == "all-shapes"


def test_the_guide_lists_every_parameter():
    guide = (BOOK / "guide" / "rerunning.md").read_text("utf-8")
    assert [n for n in (*Settings.model_fields, *recipe_settings()) if f"`{n}`" not in guide] == []


def test_the_readmes_results_are_the_scorecards(rows):
    text = (ROOT / "README.md").read_text("utf-8").split("## Results")[1].split("##")[0]
    tallies = []
    for letters in ("D", "SMC", "X"):
        own = [row for id, row in rows.items() if id[0] in letters]
        tallies += [sum(row["verdict"] == verdicts.REPRODUCED for row in own), len(own)]
        tallies += filter(None, [sum(row["weak"] for row in own)])
    assert list(map(int, re.findall(r"\d+", text.split("|")[0]))) == tallies
    lines = re.findall(r"^\| (\w\d\d)([^|]*)\|[^|]+\| (\S+) \| (\d+) \|$", text, re.MULTILINE)
    assert len(lines) == text.count("\n| ") - 1
    for id, small, ours, n_models in lines:
        row = rows[id]["small"] if small.strip() else rows[id]
        assert (ours, int(n_models)) == (f"{row['measured']:.2f}", row["n_models"]), id
    assert site.PICTURE.read_bytes() == site.readme_picture()


def test_the_readmes_two_findings_are_the_chapters(rows):
    text = (ROOT / "README.md").read_text("utf-8").split("in neither paper")[1].split("##")[0]
    for chapter, quoted in (
        ("beyond/transplant", re.search(r"from \S+ to \S+", text)[0]),
        ("digits/probes", "N·[D=0] gives " + re.search(r"of (\d\.\d+)", text)[1]),
    ):
        assert quoted in answer_of(chapter)
    assert rows["X09"]["amended"]["met"] and rows["X09"]["verdict"] == verdicts.NOT_REPRODUCED


def test_a_page_quotes_the_scorecards_figures(rows):
    quote, lead = partial(summaries.quote, scorecard.results(BOOK)), rows["S03"]
    assert quote("S03 .1%") == f"{100 * lead['measured']:.1f}%"
    assert quote("S03.half .4f") == f"{lead['conditions'][1]['measured']:.4f}"
    assert quote("S03.models@small") == str(lead["small"]["n_models"])


def test_the_front_pages_words_rest_on_claims_that_hold(rows):
    assert all(
        rows[id]["verdict"] == verdicts.REPRODUCED
        for id in ("D04", "D15", "D16", "D17", "S24", "S25", "X04")
    )
    for id in ("S01", "S03"):
        assert rows[id]["verdict"] == rows[id]["small"]["verdict"] == verdicts.REPRODUCED
    assert {rows[id]["verdict"] for id in ("D18", "S04", "X14")} == {verdicts.NOT_REPRODUCED}


def test_the_lessons_words_rest_on_the_verdicts(rows):
    missed = {rows[id]["verdict"] for id in ("S04", "S06", "S08", "D03", "D18")}
    assert missed == {verdicts.NOT_REPRODUCED}
    assert rows["D04"]["weak"]


def test_counts_are_whole_and_notation_is_explained_on_each_chapters_first_use():
    for chapter in published_chapters():
        shown = stored_outputs(chapter)
        pages = [o["data"]["text/html"] for o in shown if verdicts.MIME_TYPE in o.get("data", ())]
        assert not re.search(r"\(count\)</td><td[^>]*>\d+\.000", "".join(pages))
        for sign, meaning in (
            ("†", "† marks"),
            (">clearly ", "“Clearly” means"),
            ("]<", "Brackets"),
        ):
            assert meaning in next((page for page in pages if sign in page), meaning), chapter
