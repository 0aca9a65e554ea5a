"""The stored book agrees with its sources and with the scorecard."""

import ast
import json
import re

import nbformat
import pytest

from circuitbook.cli import main
from circuitbook.notebook import claims
from circuitbook.notebook.paths import BOOK, NOTEBOOKS, chapter_names, published_chapters
from circuitbook.notebook.settings import RECIPE_SETTINGS, Settings
from circuitbook.publish.execute import declared_parameters, read_source


def cells(notebook):
    return [(c.cell_type, c.source, c.metadata.get("tags", [])) for c in notebook.cells]


def test_the_contents_list_every_stored_notebook():
    stored = {f"{path.parent.name}/{path.stem}" for path in BOOK.glob("*/*.ipynb")}
    assert stored == set(published_chapters())


@pytest.mark.parametrize("chapter", published_chapters())
def test_a_stored_notebook_matches_its_source(chapter):
    stored = nbformat.read(BOOK / f"{chapter}.ipynb", as_version=4)
    assert cells(stored) == cells(read_source(chapter)), f"run: circuitbook refresh {chapter}"
    assert all(cell.execution_count for cell in stored.cells if cell.cell_type == "code")


@pytest.mark.parametrize("chapter", chapter_names())
def test_a_source_keeps_the_books_conventions(chapter):
    notebook, source = read_source(chapter), (NOTEBOOKS / f"{chapter}.py").read_text("utf-8")
    declared = declared_parameters(notebook)
    assert (
        {"scale", "device", "seeds"} <= set(declared) <= {*Settings.model_fields, *RECIPE_SETTINGS}
    )
    # A parameter that a later cell overwrote would change when Jupyter runs the cells again.
    scopes = ast.FunctionDef, ast.ClassDef
    top_level = [node for node in ast.parse(source).body if not isinstance(node, scopes)]
    names = [name for node in top_level for name in ast.walk(node) if isinstance(name, ast.Name)]
    assert sorted(name.id for name in names if name.id in declared) == sorted(declared)

    drawn = re.findall(r'chapter\.figure\(\s*"([\w-]+)"', source)
    assert drawn == re.findall(r"\{glue:figure\} ([\w-]+)\n# ---\n# alt: ", source)
    assert not re.search("nbval[-_]|raises-exception", source, re.IGNORECASE)  # no cell opts out


def test_the_scorecard_has_one_verdict_for_each_claim(capsys):
    assert main(["claims", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    counts = {"D": 22, "S": 41, "M": 3, "C": 2, "X": 8}
    assert [row["id"] for row in rows] == [
        f"{k}{i + 1:02}" for k, n in counts.items() for i in range(n)
    ]
    for row in rows:
        assert {"scale", "paper", "measured"} <= row.keys()
        assert (row["verdict"] == claims.NOT_RUN) == (row["chapter"] is None)
        assert not row["changes"]


def test_the_guide_lists_every_parameter():
    guide = (BOOK / "guide" / "rerunning.md").read_text("utf-8")
    assert [n for n in (*Settings.model_fields, *RECIPE_SETTINGS) if f"`{n}`" not in guide] == []
