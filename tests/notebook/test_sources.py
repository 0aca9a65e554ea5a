"""A `.py` notebook's comments stay comments."""

import sys
from types import SimpleNamespace

import jupytext
import pytest
from jupytext import magics

from circuitbook.notebook.sources import assigned, read_notebook, spare_comments
from circuitbook.publish import pairing

COMMENTS = [
    "# rm results.csv when the paper is done",
    "#rm -r runs",
    "# # mv a b",
    "# copy the weights first",
    "# cd ..",
    "# echo of the paper",
    "# ls",
    "# files = !ls",
    "# why?",
    "# ?what",
]


def cells(folder, text):
    (folder / "mine.py").write_text(text, "utf-8")
    return [cell.source for cell in read_notebook(folder / "mine.py").cells]


@pytest.mark.parametrize("comment", COMMENTS)
def test_a_comment_that_starts_with_a_word_stays_one(tmp_path, comment):
    text = f"# %%\n{comment}\n\n# %%\nx = 1\n{comment}\n"
    assert cells(tmp_path, text) == [comment, f"x = 1\n{comment}"]


def test_a_magic_is_still_spelt_as_a_comment(tmp_path):
    text = "# %%\n# %time x = 1\n# !echo a \\\n# b\n# # %time no\n\n# %% [markdown]\n# # cd players"
    assert cells(tmp_path, text) == ["%time x = 1\n!echo a \\\nb\n# %time no", "# cd players"]


def test_the_labs_server_reads_and_writes_comments_in_the_same_way(monkeypatch):
    text, seen = f"# %%\n{COMMENTS[0]}\n# %time x = 1\nfiles = !ls\n", []

    def serve():  # as jupytext's contents manager does
        notebook = jupytext.reads(text, "py:percent")
        seen.extend([notebook.cells[0].source, jupytext.writes(notebook, "py:percent")])

    spare_comments()
    monkeypatch.setattr(magics, "is_magic", magics.is_magic.__wrapped__)
    spare_comments.cache_clear()
    monkeypatch.setattr(pairing, "pair_chapters", lambda: None)
    monkeypatch.setattr(pairing, "hand_out", lambda folder: None)
    monkeypatch.setitem(sys.modules, "jupyterlab.labapp", SimpleNamespace(main=serve))
    pairing.main()
    assert seen == [f"{COMMENTS[0]}\n%time x = 1\nfiles = !ls", text]


def test_each_way_of_setting_a_variable_declares_it():
    code = "a, b = 1, [2]\nc = d = 'x'\ne: int = 2**3\nf.g = 4\nh = exit()\ni = ''.join('a')"
    assert assigned(code) == {"a": 1, "b": [2], "c": "x", "d": "x", "e": 8, "h": None, "i": None}
