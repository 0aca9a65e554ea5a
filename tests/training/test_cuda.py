"""CUDA against CPU. These run only where there is a GPU."""

import pytest
import torch

from circuitbook.interventions import (
    EMBED,
    BlockEdge,
    Drop,
    ForceAttention,
    PatchKeyValue,
    RemoveHead,
)
from circuitbook.models.recipe import Recipe
from circuitbook.models.store import Store
from circuitbook.tasks import Digits
from circuitbook.training.worker import Job, train_cohort
from helpers import CPU, TINY, random_model, random_tokens

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CUDA = torch.device("cuda")
SHORT = {"d_model": 32, "steps": 100, "batch_size": 64, "learning_rate": 0.003, "init_scale": 0.05}
RECIPES = {
    "sorter": TINY.change(**SHORT),
    "digits": Recipe(task=Digits(batches="packs")).change(
        **SHORT, n_heads=2, n_positions=13, optimizer="muon", clip_norm=1, warmup_steps=5
    ),
}


@pytest.mark.parametrize("name", RECIPES)
def test_runs_that_share_a_gpu_follow_their_cpu_twins(name, tmp_path):
    recipe, stores = RECIPES[name], {d: Store(tmp_path / d.type) for d in (CPU, CUDA)}
    for device, store in stores.items():
        train_cohort([Job(recipe, seed) for seed in range(3)], store, device)
    for seed in range(3):
        cpu, cuda = (store.read(recipe, seed).card.curve["loss"] for store in stores.values())
        assert cpu[-1] < 0.7 * cpu[0]
        assert cuda == pytest.approx(cpu, rel=0.05, abs=0.01)  # bfloat16 against float32


def test_interventions_agree_across_devices():
    model, tokens = random_model(n_heads=2), random_tokens()
    edits = [
        BlockEdge(1, [4, 5], [0]),
        PatchKeyValue(2, [5], [1], random_tokens(seed=1)),
        ForceAttention(0, [3], torch.tensor([[0], [1], [-1], [3]])),
        RemoveHead(1, 0),
        Drop(EMBED),
    ]
    expected = model(tokens, edits)
    torch.testing.assert_close(model.to(CUDA)(tokens, edits).cpu(), expected)
