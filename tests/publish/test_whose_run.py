"""Only a run with the book's code, parameters and criteria is called the book's."""

import json

import nbformat
import pytest

from circuitbook.claims.result import MIME_TYPE, NOT_REPRODUCED, READERS
from circuitbook.notebook.claims import all_claims, claim
from circuitbook.notebook.sources import COLAB_CELL, outputs
from circuitbook.publish import scorecard, summaries
from circuitbook.publish.execute import as_bytes
from circuitbook.publish.page import page
from kit import CHAPTER, executed

SOURCE = "\n".join(line for line in CHAPTER.splitlines() if not line.startswith("nb.figure"))
EDITED = f"{READERS}, {scorecard.EDITED_CODE}"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    book = tmp_path_factory.mktemp("book")
    (book / "digits").mkdir()
    (book / "digits" / "ablation.ipynb").write_bytes(as_bytes(executed(SOURCE)))
    return book


@pytest.fixture(autouse=True)
def book(stored, monkeypatch):
    monkeypatch.setattr(scorecard, "BOOK", stored)


def read(notebook):
    (result,) = scorecard.attributed(notebook)
    return result


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("More words.", "Other words.", ""),
        ("show_seeds = True", "show_seeds = False  # quieter", ""),
        ("seeds = None", 'seeds = "0-1"', "seeds = 0-1"),
        ("seeds = None", "seeds = range(2)", "seeds = 0-1"),
        ('group = "digits/companion"', "group = None", "group = None"),
        ("seeds = None", "seeds = None\ntied = False", "tied = False"),
        ("seeds = None", "seeds = None\nimport sys\nsys.outputs = 1\ndel sys.outputs", EDITED),
        ("seeds = None", "seeds = None\nx = {}\nx['a'] = 1", EDITED),
        ("seeds = None", "seeds = print()", EDITED),
        ("accuracy=0.3", "accuracy=0.9", EDITED),
        ('globals(), "digits/ablation"', "globals()", f"{READERS}, group = digits/companion"),
    ],
)
def test_an_edit_is_named(old, new, changes):
    result = read(executed(SOURCE.replace(old, new)))
    assert result.changes == changes
    assert result.is_books == (not changes)


def test_typed_parameters_are_a_replication_and_another_scale_is_not_the_books():
    assert read(executed(SOURCE, seeds="0, 42")).changes == "seeds = 0, 42"
    result = read(executed(SOURCE, scale="paper"))
    assert (result.is_books, scorecard.differences(result)) == (False, "paper scale")


@pytest.mark.parametrize(
    "edit", [{"values": {"accuracy": ["accuracy", "≤ 0.1"]}}, {"needs_learning": False}]
)
def test_a_verdict_by_edited_criteria_is_the_readers_and_the_books_keeps_its_own(
    edit, stored, monkeypatch
):
    criterion = claim("D11").criterion
    monkeypatch.setitem(all_claims(), "D11", claim("D11").replace(**edit))
    notebook = executed(SOURCE)
    assert read(notebook).changes == f"{READERS}, {scorecard.EDITED_CRITERIA}"
    assert "This is not the book's own run" in page(notebook, "digits/ablation")
    (books,) = scorecard.notebook_results(stored / "digits" / "ablation.ipynb")
    assert books.is_books and summaries.as_row(books)["criterion"] == criterion


def test_a_card_in_the_kernel_speaks_of_this_run_alone():
    notebook = executed(SOURCE.replace("accuracy=0.3", "accuracy=0.9"))
    (forms,) = (output.data for output in outputs(notebook) if MIME_TYPE in output.data)
    assert forms["text/plain"].startswith(f"D11 in this run: {NOT_REPRODUCED}")
    assert "This run rests on" in forms["text/html"]
    assert "ours" not in forms["text/html"].lower()


def test_a_page_calls_the_books_own_run_ours():
    text = page(executed(SOURCE), "digits/ablation")
    assert "Ours rests on" in text and "not the book's own run" not in text


@pytest.mark.parametrize(("more", "changes"), [("", ""), ("\nnb = None", EDITED)])
def test_the_cell_for_colab_is_no_edit_until_it_is_edited(more, changes):
    notebook = executed(SOURCE)
    code = f'{COLAB_CELL}"circuitbook @ git+https://github.com/a/b"{more}'
    notebook.cells.insert(1, nbformat.v4.new_code_cell(code, metadata={"tags": ["install"]}))
    assert read(notebook).changes == changes


def test_a_stored_claim_keeps_its_headline_figure():
    source = SOURCE.replace("D11", "D10").replace("accuracy=", "cost=1, first_cost=0, early=")
    notebook = json.loads(as_bytes(executed(source)))
    assert list(read(notebook).claim.values) == ["early", "cost", "first_cost"]


def test_a_result_that_was_stored_with_only_its_id_still_reads():
    notebook = json.loads(as_bytes(executed(SOURCE)))
    (data,) = (o["data"][MIME_TYPE] for o in outputs(notebook) if MIME_TYPE in o["data"])
    del data["claim"], data["parameters"]
    data |= {"stated": None, "changes": "seeds = 0"}
    assert (read(notebook).claim, read(notebook).changes) == (claim("D11"), "seeds = 0")


@pytest.mark.parametrize("content", ["", "[]", '{"cells": 1}'])
def test_a_damaged_notebook_is_named(tmp_path, content):
    (tmp_path / "mine.ipynb").write_text(content)
    with pytest.raises(ValueError, match=r"Cannot read the notebook .*mine\.ipynb"):
        scorecard.notebook_results(tmp_path / "mine.ipynb")
