"""The C++ kernel, against autograd through the plain forward pass in float64."""

from copy import deepcopy

import pytest
import torch
from torch.nn import functional as F

from circuitbook.tasks import Coins, Minimum, Sorting
from circuitbook.tasks.base import Layout
from circuitbook.training import loop
from circuitbook.training.kernel import Kernel, covers
from circuitbook.training.loop import Run
from helpers import CPU, TINY, finish, random_model, same_weights

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not torch.cpu._is_avx512_bf16_supported(), reason="needs AVX512-BF16"),
]


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))


@pytest.mark.parametrize(
    ("task", "shape"),
    [
        (Sorting(vocab=20, length=7), {"d_model": 22}),
        (Sorting(vocab=9, length=3), {"d_model": 32, "n_heads": 8, "n_layers": 3}),
        (Coins(vocab=12, length=3), {"d_model": 21, "n_heads": 3, "n_layers": 1, "mlp_ratio": 1}),
        (Minimum(vocab=301, length=5), {"d_model": 16}),
    ],
)
def test_every_gradient_matches_autograd_to_bfloat16_rounding(task, shape):
    model = random_model(task.n_tokens, init_scale=0.2, **shape)
    rounded = deepcopy(model).float()
    kernel = Kernel(rounded, task.n_positions)
    for size in (37, 16):  # a part-filled register, and then nothing left over from that call
        examples = task.fresh(size)
        logits = model(examples.inputs)[:, -examples.n_answers :].mT
        exact = torch.autograd.grad(
            F.cross_entropy(logits, examples.targets), [*model.parameters()]
        )
        grads, losses = kernel.gradients(examples.inputs, examples.targets)
        for weight, grad in zip(rounded.parameters(), exact, strict=True):
            assert (grads[weight] - grad).norm() < 0.03 * grad.norm()
        expected = F.cross_entropy(logits, examples.targets, reduction="none")
        torch.testing.assert_close(losses.double(), expected, atol=0.05, rtol=0)


@pytest.mark.parametrize(
    "config",
    [
        {"n_positions": 6},
        {"tied": False},
        {"dropout": 0.1},
        {"activation": "gelu"},
        {"d_model": 129},
    ],
)
def test_it_leaves_other_models_alone(config):
    assert covers(random_model(), Layout.causal(6))
    assert not covers(random_model(**config), Layout.causal(6))


def test_tokens_that_would_index_past_a_table_are_refused():
    kernel, examples = Kernel(random_model().float(), 6), TINY.task.fresh(2)
    for inputs, targets in [
        (examples.inputs + 1, examples.targets),
        (examples.inputs, examples.targets - 9),
        (examples.inputs[:, 1:], examples.targets),
    ]:
        with pytest.raises(ValueError, match="tokens"):
            kernel.gradients(inputs, targets)


def test_a_resumed_run_ends_with_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    chunks = Run(TINY, 0, CPU, tmp_path / "checkpoint", bfloat16=True).chunks()
    next(chunks), next(chunks)
    resumed = Run(TINY, 0, CPU, tmp_path / "checkpoint", bfloat16=True)
    assert resumed.step == loop.CHUNK
    assert same_weights(finish(resumed), finish(Run(TINY, 0, CPU, bfloat16=True)))


def test_a_weight_that_is_not_a_number_shows_in_the_loss():
    model, examples = random_model().float(), TINY.task.fresh(2)
    model.blocks[0].attn.qkv.weight.data[0, 0] = torch.nan
    assert Kernel(model, 6).gradients(examples.inputs, examples.targets)[1].isnan().all()
