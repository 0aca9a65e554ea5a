"""The commands and snippets of the README and the guide."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import circuitbook
from circuitbook.notebook.paths import BOOK, ROOT, find_chapter

pytestmark = pytest.mark.slow
PAGES = [ROOT / "README.md", *sorted((BOOK / "guide").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "bash") for line in block.splitlines())
    return [words for line in lines if (words := shlex.split(line, comments=True))]


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_python_runs(page):
    namespace = {}
    for snippet in blocks(page, "python"):
        if "to_transformer_lens" not in snippet:  # tests/installed runs that one
            exec(snippet, namespace)
    found = [*namespace.values(), *getattr(namespace.get("population"), "models", ())]
    assert any(isinstance(each, circuitbook.TrainedModel) for each in found)


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_the_commands_run(page, tmp_path):
    """As written, but with training cut short, and with nothing submitted to a cluster."""
    (tmp_path / "book").symlink_to(BOOK)
    (tmp_path / "mine.py").write_text("".join(blocks(page, "python")[:1]), "utf-8")
    for program, *words in commands(page):
        if program == "make":
            subprocess.run(["make", "--dry-run", *words], cwd=ROOT, check=True, capture_output=True)
        elif "models" in words and "-p" in words:  # on files that only a reader has
            assert find_chapter(words[1])
        elif program not in ("source", "pip", "python3"):  # tests/installed installs
            if program == "papermill" or words[0] in ("run", "train"):
                words += ["-p", "stop_at", "20"]
            if {"--slurm", "--bfloat16", "--until-two-stage", "reproduce"} & set(words):
                words.append("--dry-run")
            command = [Path(sys.executable).with_name(program), *words]
            done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, f"{words}: {done.stderr}"
