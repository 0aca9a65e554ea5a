"""What follows ``-p`` arrives as it was typed."""

import jupytext
import pytest

from circuitbook import cli
from circuitbook.notebook.settings import recipe_settings
from circuitbook.notebook.sources import read_source
from circuitbook.publish.parameters import set_parameters


def arrives(default, text, name="mine"):
    """From the command line to the notebook's variable."""
    words = cli._mark_values(["run", "mine.py", "-p", name, text])
    typed = cli._settings(cli._parser().parse_args(words).parameters)
    source = f'# %% tags=["parameters"]\n# %load_ext autoreload\n{name} = {default}'
    notebook, variables = jupytext.reads(source, "py:percent"), {}
    set_parameters(notebook, typed, is_chapter=False)
    exec(notebook.cells[1].source, variables)
    return variables[name]


@pytest.mark.parametrize(
    ("default", "text", "value"),
    [
        ("{0: 1.0}", "{1: 0.0}", {1: 0.0}),
        ("None", "{(0, 1): None}", {(0, 1): None}),
        ("['Rome']", "['New York', 'San Jose, CA']", ["New York", "San Jose, CA"]),
        ("['Rome']", "New York, San Jose", ["New York", "San Jose"]),
        ("['Rome']", "[1984, b]", ["1984", "b"]),
        ("' Paris'", " London", " London"),
        ("None", " London\n", " London\n"),
        ("'a'", "007", "007"),
        ("'a'", "None", "None"),
        ("'a'", "-ing", "-ing"),
        ("'a'", "\"'; 1 / 0 # {x} \\ é", "\"'; 1 / 0 # {x} \\ é"),
        ("{0}", "{1, 2}", {1, 2}),
        ("{0}", "1-2", {1, 2}),
        ("None", "{1, 2}", {1, 2}),
        ("(0, 1)", "(2, 3)", (2, 3)),
        ("(0, 1)", "2, 3", (2, 3)),
        ("[(0, 1)]", "[(2, 3)]", [(2, 3)]),
        ("[0, 1]", "(2, 3)", [2, 3]),
        ("[0, 1]", "2,4-5", [2, 4, 5]),
        ("[0, 1]", "[4-5]", [4, 5]),
        ("[0.5]", "-0.02,0.01", [-0.02, 0.01]),
        ("[]", "2", [2]),
        ("[]", "0.5, a", [0.5, "a"]),
        ("None", "2,3", [2, 3]),
        ("None", "false", False),
        ("None", "1.125", 1.125),
        ("0.1", "3E-2", 0.03),
        ("0.1", " 1 ", 1.0),
        ("1", "1.125", 1.125),
        ("1", "None", None),
        ("True", "FALSE", False),
        ("range(2)", "0-3", [0, 1, 2, 3]),
        ("list(range(2))", "5", [5]),
        ("10**4", "1e3", 1000),
        ("[1]", "1e3, 2.5", [1000, 2.5]),
        ("1 / 3", "1", 1.0),
        ("len('abc')", "4", 4),
    ],
)
def test_a_value_of_a_readers_own(default, text, value):
    assert repr(arrives(default, text)) == repr(value)


@pytest.mark.parametrize("default", ["10000", "10**4", "None", "len('abc')"])
@pytest.mark.parametrize("text", ["5.000", "1,000", "2.500", "1,000,000"])
def test_thousands_with_a_separator_are_not_read_as_something_else(default, text):
    with pytest.raises(ValueError, match="ambiguous"):
        arrives(default, text)


def test_a_decimal_comma_is_not_a_list_where_the_default_is_a_fraction():
    with pytest.raises(ValueError, match="0,5"):
        arrives("1 / 3", "0,5")


@pytest.mark.parametrize(
    ("name", "default", "text", "value"),
    [
        ("steps", "None", "1E2", 100),
        ("tied", "True", "false", False),
        ("lengths", "[2]", "4-5", [4, 5]),
        ("seeds", "None", "0-7", "0-7"),
        ("value", "None", "0.5", 0.5),
        ("scale", "None", "2.5", 2.5),
    ],
)
def test_a_readers_parameter_may_share_a_name_with_one_of_the_kits(name, default, text, value):
    assert repr(arrives(default, text, name)) == repr(value)


@pytest.mark.parametrize(
    ("name", "default", "text", "cause"),
    [
        ("steps", "None", "5.000", "steps = '5.000': ambiguous"),
        ("n_events", "200", "1.000", "ambiguous"),
        ("scales", "None", "0,5", "ambiguous"),
        ("rates", "[0.1]", "0,5", "ambiguous"),
        ("count", "1", "1,000", "count = '1,000': ambiguous"),
        ("rate", "0.1", "fast", "rate = 'fast'"),
        ("factors", "{0: 1}", "1: 0", "write a dictionary as Python does"),
    ],
)
def test_a_value_that_cannot_be_read_in_one_way_is_refused(name, default, text, cause):
    with pytest.raises(ValueError, match=cause):
        arrives(default, text, name)


def test_any_chapter_takes_any_recipe_setting():
    typed = dict.fromkeys(recipe_settings(), "None")
    assert {"max_coins", "orders", "n_positions", "hold"} <= typed.keys()
    assert "hold" in set_parameters(read_source("digits/setup"), typed, is_chapter=True)


def test_an_executed_notebooks_parameters_are_replaced():
    notebook = read_source("digits/setup")
    for seed in "01":
        set_parameters(notebook, {"seeds": seed}, is_chapter=True)
    assert [cell.source for cell in notebook.cells if cell.source.startswith("seeds")] == [
        "seeds = 1"
    ]
