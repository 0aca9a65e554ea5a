"""What release 0.1.0 offered keeps working. The files beside this one were written by it."""

import argparse
import inspect
import json
import shutil
import subprocess
import sys
from functools import reduce
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from circuitbook import cli
from circuitbook.publish.execute import declared_parameters, read_source

HERE = Path(__file__).parent
SURFACE = yaml.safe_load((HERE / "surface.yaml").read_bytes())


def check_arguments(function, released):
    """Every call that the released arguments allowed still binds, with the same meaning."""
    now = [p for name, p in inspect.signature(function).parameters.items() if name[0] != "_"]
    now = [p for p in now if p.name not in ("self", "cls")]
    assert [p.name for p in now[: len(released)]] == [name.strip("*=") for name in released]
    for parameter, old in zip(now, released + ["="] * len(now), strict=False):
        variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        assert variadic or parameter.default is not parameter.empty or not old.endswith("=")


@pytest.mark.parametrize("path", SURFACE["imports"])
def test_an_import_path_keeps_its_names_and_arguments(path):
    module = import_module(path)
    for entry in SURFACE["imports"][path].split("; "):
        name, called, arguments = entry.rstrip(")").partition("(")
        value = reduce(getattr, name.split("."), module)
        if called:
            check_arguments(value, [word for word in arguments.split(", ") if word])


@pytest.mark.parametrize("chapter", SURFACE["parameters"])
def test_a_chapter_keeps_its_parameters(chapter):
    released = SURFACE["parameters"][chapter].split()
    assert set(released) <= set(declared_parameters(read_source(chapter)))


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_a_command_keeps_its_flags(command):
    commands = next(a for a in cli._parser()._actions if isinstance(a, argparse._SubParsersAction))
    flags = {
        flag for action in commands.choices[command]._actions for flag in action.option_strings
    }
    assert set(SURFACE["flags"][command].split()) <= flags


def test_a_program_gets_the_same_results_from_the_store_that_it_wrote(tmp_path):
    store = shutil.copytree(HERE / "store", tmp_path / "my store")
    before = sorted(store.rglob("*"))
    done = subprocess.run([sys.executable, HERE / "program.py", store], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert sorted(store.rglob("*")) == before  # nothing was trained again
    found, expected = (
        pd.json_normalize(json.loads(text)).iloc[0]
        for text in (done.stdout, (HERE / "program.json").read_bytes())
    )
    for name, value in expected.items():
        numeric = np.asarray(value).dtype.kind in "if"
        assert found[name] == (pytest.approx(value, rel=1e-6, nan_ok=True) if numeric else value), (
            name
        )
