"""The package as a user installs it, in a new environment outside the checkout."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch.nn import functional as F

from circuitbook.notebook.paths import BOOK, ROOT
from circuitbook.publish.lessons import hand_out

pytestmark = pytest.mark.installed
PINS = ["--constraint", ROOT / "requirements.txt"]


@pytest.fixture(scope="module", autouse=True)
def no_checkout_on_the_path():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        yield


class Environment:
    def __init__(self, folder):
        self.folder = folder
        subprocess.run([sys.executable, "-m", "venv", folder / "env"], check=True)

    def run(self, program, *arguments, cwd=None):
        command = [self.folder / "env" / "bin" / program, *arguments]
        done = subprocess.run(command, cwd=cwd or self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def install(self, *arguments):
        self.run("python", "-m", "pip", "install", "--no-compile", *PINS, *arguments)

    def check_commands(self, name):
        assert str(self.folder) in self.run("python", "-c", "import circuitbook as c; print(c)")
        verdicts = {
            row["id"]: row for row in json.loads(self.run("circuitbook", "claims", "--json"))
        }
        assert verdicts["S01"]["measured"] > 0

        self.run("circuitbook", "train", "sorting/main", "--seeds", "0", "-p", "stop_at", "20")
        listing = self.run("circuitbook", "models")
        assert all(text in listing for text in ("digits/main", "sorting/main stop_at=20"))

        self.run("circuitbook", "run", "sorting/setup", "-p", "seeds", "0-1", "--out", name)
        assert "2 models" in (self.folder / name / "sorting" / "setup.ipynb").read_text("utf-8")

    def check_site(self, name):
        self.run("circuitbook", "build", "--no-execute", "--out", name)
        assert (self.folder / name / "html" / "_static" / "lab" / "digits-data.js").exists()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as one commit, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("source") / "circuitbook"
    shutil.copytree(
        ROOT, folder, ignore=shutil.ignore_patterns(".*_cache", ".git", ".venv", "_build")
    )
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Test"]):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def wheel(repository):
    out = repository.parent / "dist"
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", out, repository], check=True
    )
    return next(out.glob("*.whl"))


@pytest.fixture(scope="module")
def environment(tmp_path_factory, wheel):
    environment = Environment(tmp_path_factory.mktemp("my project"))
    environment.install(wheel)
    return environment


def test_the_wheel_works_without_the_extras(environment):
    installed = environment.run("python", "-m", "pip", "list").lower()
    assert not any(extra in installed for extra in ("transformer", "submitit", "sphinx", "myst"))
    environment.check_commands("from wheel")
    with pytest.raises(AssertionError, match=r'pip install "\.\[site\]"'):
        environment.check_site("from wheel")


def test_a_students_notebook_needs_only_the_wheel(environment):
    hand_out(environment.folder / "downloads")
    environment.run("circuitbook", "run", "downloads/lesson-1-transformer.ipynb")
    (executed,) = environment.folder.glob("runs/lesson-1-*/*.ipynb")
    text = executed.read_text("utf-8")
    assert "`forward` is not written yet" in text
    assert "its logits are the package's: True" in text


def test_a_readers_study_from_the_manual_is_right_and_loses_nothing(environment):
    folder = environment.folder / "an empty folder"
    folder.mkdir()
    study = re.search(
        r"```python\n(.*?)```", (BOOK / "guide" / "writing.md").read_text("utf-8"), re.S
    )[1]

    def run(source, *options):
        (folder / "mine.py").write_text(source, "utf-8")
        environment.run("circuitbook", "run", "mine.py", "--store", "models", *options, cwd=folder)
        return verdict("runs"), {
            path: path.read_bytes() for path in folder.glob("models/*/*/*.safetensors")
        }

    def verdict(runs):
        rows = json.loads(
            environment.run("circuitbook", "claims", "--json", "--book", runs, cwd=folder)
        )
        (row,) = (row for row in rows if row["chapter"])
        return row

    first, models = run(study)
    assert (first["id"], first["verdict"], first["n_models"]) == ("R01", "reproduced", 8)
    assert first["measured"] == pytest.approx(without_attention(models), abs=1e-6)
    assert first["interval"][0] < first["measured"] < first["interval"][1]

    (folder / "runs" / "mine" / "notes.csv").write_text("mine")
    second, same = run(study, "-p", "factor", "1")
    assert (second["verdict"], same) == ("not reproduced", models)
    assert second["measured"] > 0.95

    swap = "    def split(self, seed):\n        return super().split(seed + 100)\n\n    def domain"
    third, more = run(study.replace("    def domain", swap))
    assert models.items() < more.items()
    assert third["measured"] == pytest.approx(without_attention(more.keys() - models), abs=1e-6)
    assert third["measured"] != first["measured"]
    assert [verdict(f"runs/earlier/{n}") for n in (1, 2)] == [first, second]
    assert (folder / "runs" / "mine" / "notes.csv").read_text() == "mine"


def without_attention(files):
    """The mean accuracy of the study's 8 models on their test splits, from the files alone."""
    values, scores = torch.cartesian_prod(*[torch.arange(8)] * 3), []
    for file in files:
        with safe_open(file, "pt") as model:
            test = values[json.loads(model.metadata()["circuitbook"])["split"]["test"]]
        weights = {name: x.double() for name, x in load_file(file).items()}

        def of(layer, weights=weights):
            return weights[f"{layer}.weight"], weights[f"{layer}.bias"]

        x = weights["embed.weight"][test[:, -1]]
        hidden = F.linear(F.layer_norm(x, [16], *of("blocks.0.ln2")), *of("blocks.0.mlp.up"))
        x = x + F.linear(F.gelu(hidden, approximate="tanh"), *of("blocks.0.mlp.down"))
        logits = F.layer_norm(x, [16], *of("ln_final")) @ weights["embed.weight"].T
        scores.append((logits.argmax(1) == test.amax(1)).double().mean().item())
    assert len(scores) == 8
    return sum(scores) / 8


def test_the_extra_builds_the_site(environment, wheel):
    environment.install(f"{wheel}[site]")
    environment.check_site("from wheel")


def test_a_git_url_works(environment, wheel, repository):
    environment.install(f"{wheel}[site]")
    environment.run("python", "-m", "pip", "uninstall", "--yes", "circuitbook")
    environment.install(f"git+{repository.as_uri()}")
    assert "git+file" in environment.run("python", "-m", "pip", "freeze")
    environment.check_commands("from git")
    environment.check_site("from git")


def test_transformer_lens_agrees_with_our_forward_pass(environment, wheel):
    environment.install(f"{wheel}[lens,gpt2]", "pytest", "nbval")
    shutil.copy(Path(__file__).with_name("lens_check.py"), environment.folder)
    assert "24 passed" in environment.run("python", "-m", "pytest", "lens_check.py")
    guide = (BOOK / "guide" / "package.md").read_text("utf-8")
    snippet = re.search(r"## TransformerLens.*?```python\n(.*?)```", guide, re.DOTALL)[1]
    assert "Size" in environment.run("python", "-c", snippet)


def test_the_language_model_page_has_not_drifted(environment, wheel):
    """This downloads distilgpt2."""
    environment.install(f"{wheel}[gpt2]", "pytest", "nbval")
    page = shutil.copy(BOOK / "guide" / "language_model.ipynb", environment.folder)
    environment.run("python", "-m", "pytest", "--nbval", "--nbval-current-env", page)
