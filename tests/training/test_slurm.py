"""Training through a real one-node Slurm."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from circuitbook.cli import main
from circuitbook.models.store import Store
from circuitbook.notebook.paths import ROOT
from circuitbook.training.groups import conditions
from circuitbook.training.slurm import Request
from circuitbook.training.worker import Job
from helpers import require_program


def until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@pytest.fixture(scope="module")
def cluster():
    require_program("sbatch")
    # Not pytest's folder: a socket's path must be short, and slurm.conf's may hold no space.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        with subprocess.Popen([ROOT / ".ci" / "local-slurm", folder]) as daemons:
            try:
                until(lambda: Path(folder, "slurmd.pid").exists() or daemons.poll() is not None)
                assert daemons.poll() is None, "Slurm's daemons did not start"
                until(lambda: slurm("sinfo", "--noheader", "--format=%t") == "idle")
                yield
            finally:
                slurm("scancel", "--name=circuitbook")
                daemons.terminate()


def start(*options):
    command = [sys.executable, "-m", "circuitbook", "train", "sorting/main", "--scale", "smoke"]
    return subprocess.Popen([*command, "--slurm", *options], stderr=subprocess.PIPE, text=True)


def jobs(n, **settings):
    recipe = conditions("sorting/main", "smoke", None, **settings)[0].recipe
    return [Job(recipe, seed) for seed in range(n)]


@pytest.mark.slow
def test_failures_are_listed_and_a_second_command_trains_only_what_is_missing(
    cluster, tmp_path, monkeypatch
):
    # The first job waits to be killed, or a quick machine could finish it before that.
    waiting = tmp_path / "waiting"
    (tmp_path / "sitecustomize.py").write_text(
        "import os, pathlib, time\n"
        f"waiting = pathlib.Path({str(waiting)!r})\n"
        "if os.environ.get('SLURM_ARRAY_TASK_ID') == '0' and not waiting.exists():\n"
        "    waiting.touch()\n"
        "    time.sleep(600)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    store, (cancelled, broken, fine) = Store(), jobs(3)
    options = ["--seeds", "0-2", "--partition", "cpu", "--time", "0:10:00"]
    junk = broken.file(store, ".checkpoint")
    junk.parent.mkdir(parents=True)
    junk.write_bytes(b"junk")

    command = start(*options)
    until(waiting.exists)
    array = slurm("squeue", "--noheader", "--format=%F").split()[0]
    slurm("scancel", "--signal=KILL", "--full", f"{array}_0")
    report = command.communicate(timeout=600)[1]
    assert command.returncode == 1
    assert "2 of the runs failed" in report
    assert f"Slurm job {array}_0" in report
    assert "Cannot read the checkpoint" in report
    assert [bool(store.find(j.recipe, j.seed)) for j in (cancelled, broken, fine)] == [0, 0, 1]

    junk.unlink()
    command = start(*options)
    assert "Models to train: 2," in command.communicate(timeout=600)[1]
    assert command.returncode == 0
    assert store.read(cancelled.recipe, 0).card.kept_step == cancelled.recipe.training.steps


@pytest.mark.slow
def test_a_preempted_job_is_requeued_and_resumes(cluster, tmp_path, monkeypatch):
    # In the job, checkpoint at every chunk, say where each run starts, and wait to be preempted.
    waiting = tmp_path / "waiting"
    (tmp_path / "sitecustomize.py").write_text(
        "import os, time\n"
        "if 'SLURM_JOB_ID' in os.environ:\n"
        "    from circuitbook.training import loop\n"
        "    loop.CHECKPOINT_SECONDS, loop.CHECKPOINT_SHARE, chunks = 0, 1e9, loop.Run.chunks\n"
        "    def with_a_pause(run):\n"
        "        print('starts at', first := run.step, flush=True)\n"
        "        for chunk in chunks(run):\n"
        "            if first == 0 and run.step > 100:\n"
        f"                open({str(waiting)!r}, 'w').close()\n"
        "                time.sleep(600)\n"
        "            yield chunk\n"
        "    loop.Run.chunks = with_a_pause\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    store, command = Store(), start("--seeds", "0")
    until(waiting.exists)
    slurm("scancel", "--signal=USR2", slurm("squeue", "--noheader", "--format=%i"))
    command.communicate(timeout=600)
    assert command.returncode == 0
    (log,) = (store.root / "slurm-logs").glob("*.out")
    starts = [int(line.split()[-1]) for line in log.read_text().splitlines() if "starts at" in line]
    assert starts[0] == 0
    assert starts[1] >= 100


@pytest.mark.slow
def test_a_repeated_command_waits_for_queued_jobs_through_a_failing_squeue(
    cluster, tmp_path, monkeypatch
):
    flaky = tmp_path / "squeue"  # fails on its first call
    flaky.write_text(
        f'#!/bin/sh\nmkdir "$0.called" 2>/dev/null && exit 1\nexec {shutil.which("squeue")} "$@"'
    )
    flaky.chmod(0o755)
    store = Store()
    slurm("scontrol", "update", "PartitionName=cpu", "State=DOWN")  # so that the jobs wait
    first = start("--seeds", "0-1")
    assert "would take one core here roughly" in first.stderr.readline()
    assert "0 were already queued" in first.stderr.readline()
    first.kill()
    first.communicate()
    assert not any("wckey" in script.read_text() for script in store.root.rglob("*.sh"))

    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    second = start("--seeds", "0-2")
    assert "would take one core here roughly" in second.stderr.readline()
    assert "Models to train: 3, of which 2 were already queued" in second.stderr.readline()
    assert len(slurm("squeue", "--array", "--noheader").splitlines()) == 3
    slurm("scontrol", "update", "PartitionName=cpu", "State=UP")
    second.communicate(timeout=600)
    assert second.returncode == 0
    assert all(store.find(job.recipe, job.seed) for job in jobs(3))


def test_without_slurm_the_flag_is_an_error(monkeypatch, capsys):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    assert main(["train", "sorting/main", "--seeds", "48", "--slurm"]) == 1
    assert "--slurm needs Slurm" in capsys.readouterr().err


@pytest.mark.parametrize("typed", [2160, " 2160 ", "36h", "1.5D", "36:00:00", "1-12:00:00"])
def test_a_time_limit_as_people_type_it(typed):
    assert Request().replace(time=typed).time == 2160
