"""One source gives the stored lesson and the student's notebook, and no lesson is a chapter."""

import json
import re

import nbformat
import pytest

from circuitbook.notebook import cell_outputs
from circuitbook.notebook.paths import (
    BOOK,
    NOTEBOOKS,
    chapter_names,
    find_chapter,
    lessons,
    offline_chapters,
)
from circuitbook.notebook.sources import EXERCISE, SOLUTION, read_notebook, read_source, tags
from circuitbook.publish import scorecard, site
from circuitbook.publish.figures import chapter_figures, chapter_number
from circuitbook.publish.lessons import hand_out, students_file, students_notebook
from circuitbook.publish.page import page

each_lesson = pytest.mark.parametrize("lesson", lessons())


def stored(lesson):
    return read_notebook(BOOK / f"{lesson}.ipynb")


def cells(notebook):
    return [(cell.cell_type, cell.source, tags(cell)) for cell in notebook.cells]


def test_the_menu_lists_every_lesson_and_none_is_a_chapter():
    assert {f"learn/{path.stem}" for path in NOTEBOOKS.glob("learn/*.py")} == set(lessons())
    assert not {*lessons()} & {*chapter_names(), *offline_chapters()}
    assert chapter_number("digits/setup") == 1
    assert chapter_figures(BOOK, "learn/sorter")["algorithm"].number == "L2.1"
    assert find_chapter("notebooks/learn/probes.py") == "learn/probes"


def test_a_build_runs_the_lessons_and_keeps_their_times_out_of_the_chapters(tmp_path, monkeypatch):
    ran = []
    monkeypatch.setattr(site, "execute_all", lambda n, *_: ran.extend(n) or dict.fromkeys(n, 1))
    site.execute_book({}, tmp_path)
    assert set(lessons()) < set(ran)
    assert [*json.loads((tmp_path / site.TIMES).read_bytes())["seconds"]] == offline_chapters()


@each_lesson
def test_the_stored_lesson_is_its_source_solved_and_scores_no_claim(lesson):
    notebook = stored(lesson)
    assert cells(notebook) == cells(read_source(lesson)), f"run: circuitbook refresh {lesson}"
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    checks = [cell for cell in notebook.cells if cell.source.startswith("check(")]
    assert all("✓" in cell.outputs[0].data["text/plain"] for cell in checks)
    assert not scorecard.scored(notebook)


@each_lesson
def test_each_exercise_is_numbered_and_has_a_stub_a_folded_solution_and_a_check(lesson):
    own = read_source(lesson).cells
    places = [index for index, cell in enumerate(own) if EXERCISE in tags(cell)]
    assert 4 <= len(places) <= 6
    for number, index in enumerate(places, 1):
        text, stub, solution, check = own[index - 1 : index + 3]
        name = re.search(rf"### Exercise {number}: (\w+)", text.source)[1]
        assert all(re.search(rf"(def|class) {name}\(", each.source) for each in (stub, solution))
        assert tags(solution) == [SOLUTION, "hide-input"]
        assert check.source == f'check("{name}")'
    assert page(stored(lesson), lesson).count("<summary>Solution</summary>") == len(places)


@each_lesson
def test_the_text_is_plain_and_opens_with_what_is_needed_and_gained(lesson):
    prose = "".join(c.source for c in read_source(lesson).cells if c.cell_type == "markdown")
    assert re.search(r"(?s)You need.*You will be able to", prose.partition("\n## ")[0])
    assert f"*Lesson {lessons().index(lesson) + 1}*" in prose
    assert not re.search(r"\{[\w:-]+\}`|```\{|:::", prose)
    for target in re.findall(r"\]\(([^)#]+)", prose):
        assert (BOOK / "learn" / target).exists()


@each_lesson
def test_the_students_notebook_has_the_solutions_only_as_folded_text(lesson):
    notebook = students_notebook(lesson)
    nbformat.validate(notebook)
    for theirs, ours in zip(notebook.cells, read_source(lesson).cells, strict=True):
        assert not theirs.get("outputs")
        assert not re.search(r"\]\([\w./-]+\.(md|ipynb)", theirs.source)
        if SOLUTION in tags(ours):
            assert theirs.cell_type == "markdown"
            assert theirs.source.startswith("<details>") and ours.source in theirs.source
        elif ours.cell_type == "code":
            assert theirs.source == ours.source


def test_handing_out_again_keeps_the_students_work_and_replaces_what_is_gone(tmp_path):
    hand_out(folder := tmp_path / "my lessons")
    first, second, *_ = paths = [folder / students_file(lesson) for lesson in lessons()]
    fresh = second.read_bytes()
    first.write_text("my work")
    second.unlink()
    hand_out(folder)
    assert (first.read_text(), second.read_bytes()) == ("my work", fresh)
    # jupytext pairs by name or by metadata, and either would let a save reach the source.
    assert not {path.stem for path in paths} & {path.stem for path in NOTEBOOKS.glob("*/*.py")}
    assert b"jupytext" not in fresh


def sorter_as_told(found):
    single = found["hinted"]["single-stage"]["writes successor"]
    assert found["repairs"]["writes successor"][1] > 0.5 > 0.05 > single[1]
    assert found["peaks"]["two-stage"] > 5 * found["peaks"]["single-stage"]
    assert (
        found["by_length"]["two-stage"][128] > 0.9 > 0.6 > found["by_length"]["single-stage"][128]
    )


def probes_as_told(found):
    assert found["by_layer"].min().min() > 0.8
    assert found["on_hard"] < 0 < found["refitted_untrained"] < found["refitted"]


def patching_as_told(found):
    assert found["left"]["3 to 5"] > 0.95 > 0.5 > found["left"]["0 and 1"] > found["left"]["all"]
    assert min(found["rates"]["N"][0], found["rates"]["B"][0], found["rates"]["D"][1]) > 0.95
    assert found["agreement"]["a hundredth"] > 0.99 > 0.9 > found["agreement"]["exact"]


def study_as_told(found):
    assert min(found["right"]) >= 0.95
    assert found["result"].settled and found["weak"].weak


def transformer_as_told(found):
    assert found["row"][7:] == sorted(found["values"])


@pytest.mark.slow
@each_lesson
def test_an_untouched_students_notebook_runs_to_its_end_and_bears_out_the_text(lesson, monkeypatch):
    shown, namespace = [], {"__name__": __name__}
    monkeypatch.setattr(cell_outputs, "display", shown.append)
    for cell in students_notebook(lesson).cells:
        if cell.cell_type == "code":
            exec(cell.source, namespace)
    verdicts = [text for text in map(repr, shown) if text.startswith("**Exercise")]
    assert len(verdicts) == len(namespace["check"].checks)
    assert all("not written yet" in text for text in verdicts)
    globals()[f"{lesson.removeprefix('learn/')}_as_told"](namespace)
