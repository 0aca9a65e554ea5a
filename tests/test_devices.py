"""Choosing a device, and planning for cards that this machine does not have."""

import pytest
import torch

from circuitbook import devices
from circuitbook.devices import GpuPlan, choose_device, plan_for

CUDA_12 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]
CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CARDS = {
    "T4": ((7, 5), CUDA_13, True, GpuPlan(usable=True, bfloat16=False, compiled=False)),
    "V100": ((7, 0), CUDA_13, True, GpuPlan(False, False, False)),
    "V100, older wheel": ((7, 0), CUDA_12, True, GpuPlan(True, False, False)),
    "GTX 1080": ((6, 1), CUDA_13, True, GpuPlan(False, False, False)),
    "L4, on an RTX 30's binary": ((8, 9), CUDA_13, True, GpuPlan(True, True, True)),
    "RTX 4090 on Windows": ((8, 9), CUDA_13, False, GpuPlan(True, True, False)),
    "H100": ((9, 0), CUDA_13, True, GpuPlan(True, True, True)),
    "RTX 5090, older wheel": ((12, 0), CUDA_12, True, GpuPlan(False, True, True)),
    "a later card, through PTX": ((13, 0), CUDA_13, True, GpuPlan(True, True, True)),
    "MI250": ((9, 0), ["gfx90a"], True, GpuPlan(True, True, True)),
}


@pytest.mark.parametrize("card", CARDS)
def test_the_plan_for_a_card(card):
    *properties, expected = CARDS[card]
    assert plan_for(*properties) == expected


@pytest.fixture
def two_cards(monkeypatch):
    """A V100 and then a T4, under a CUDA 13 wheel."""
    stand_ins = {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "get_arch_list": lambda: CUDA_13,
        "get_device_name": lambda device: ["V100", "T4"][device.index or 0],
        "get_device_capability": lambda device: [(7, 0), (7, 5)][device.index or 0],
    }
    for name, function in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, function)
    devices._automatic.cache_clear()
    yield
    devices._automatic.cache_clear()


def test_auto_leaves_a_card_without_kernels_and_says_so_once(two_cards, capsys):
    assert choose_device() == choose_device() == torch.device("cpu")
    (line,) = capsys.readouterr().err.splitlines()
    assert "no kernels for the V100" in line


def test_a_device_as_pytorch_names_it(two_cards):
    assert (
        choose_device(" CUDA:1 ")
        == choose_device(torch.device("cuda", 1))
        == torch.device("cuda:1")
    )


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("mps", "float64"),
        ("cuda:2", "only 2 GPUs"),
        ("cuda", "no kernels"),
        ("xla", "none here"),
        ("gpu", "Unknown"),
    ],
)
def test_a_device_that_cannot_be_used_gets_its_reason(name, cause, two_cards):
    with pytest.raises(ValueError, match=cause):
        choose_device(name)
