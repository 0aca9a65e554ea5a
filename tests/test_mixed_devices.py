"""Training under `pretend_gpu`, and that check itself. `test_smoke.py` has the chapters."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def run(code):
    start = "import torch, pretend_gpu; pretend_gpu.install()\n"
    return subprocess.run(
        [sys.executable, "-c", start + code], cwd=Path(__file__).parent, capture_output=True
    )


def test_the_check_fails_on_mixed_devices():
    done = run("""
import pytest
card, host = torch.arange(3, device="cuda"), torch.arange(3)
for mixed in (lambda: card == host, lambda: host[card], (card + 1).numpy):
    pytest.raises((RuntimeError, TypeError), mixed)
assert card[host].cpu().equal(host)
""")
    assert done.returncode == 0, done.stderr.decode()


def test_each_graph_is_freed_as_its_run_ends():
    done = run("""
import gc
from circuitbook.models.store import Store
from circuitbook.training.worker import Job, train_cohort
from helpers import TINY
gc.disable()
made = []
pretend_gpu.Graph.replay = lambda self: made.append(len(pretend_gpu.graphs))
for seed in range(3):
    train_cohort([Job(TINY, seed)], Store(), torch.device("cuda"))
assert made == [1, 1, 1] and not pretend_gpu.graphs, made
""")
    assert done.returncode == 0, done.stderr.decode()
