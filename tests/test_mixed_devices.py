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


def test_every_way_of_running_an_edit_keeps_to_the_card():
    done = run("""
import pytest
from circuitbook.analysis import batches, metrics, sweeps, weights
from circuitbook.interventions import *
from helpers import own_answers, random_model, random_tokens
model = random_model(n_heads=2, init_scale=0.1).to("cuda")
examples = own_answers(model, random_tokens(20), 3)
class Centre(Intervention):
    def __init__(self, axis):
        self.axis = axis
    def on_mlp_out(self, layer, x):
        return x - x.mean(self.axis, keepdim=True)
for edits in (
    [Centre(0)],
    [PatchKeyValue(1, 6, 0, examples.inputs.flip(0)), Freeze(attn(1, 0)), BlockEdge(0, 6, 0)],
    [SetStream(0, 5, 1e6 * torch.randn(20, 1, 8)), Drop(mlp(1))],
):
    metrics.metrics(model, examples, edits)
    written = model.generate(examples.prompts, 3, edits).cpu()
    assert batches.decode(model, examples, edits).equal(written)
with pytest.raises(ValueError, match="later tokens"):
    batches.predict(model, examples, Centre(1))
metrics.logit_lens(model, examples), weights.logit_attribution(model, examples)
sweeps.patch_heads(model, examples[:10], examples[10:])
assert pretend_gpu.marked_operations[0]
""")
    assert done.returncode == 0, done.stderr.decode()
