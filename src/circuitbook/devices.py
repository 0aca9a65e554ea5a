"""Choosing where to compute, and how to train there."""

import platform
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec

import torch

from circuitbook.parsing import unknown

DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class GpuPlan:
    usable: bool
    bfloat16: bool
    compiled: bool


def plan_for(capability: tuple[int, int], built_for: Sequence[str], triton: bool) -> GpuPlan:
    """How to use a card, given the architectures in PyTorch's build, such as ``sm_80``."""

    def runs(kind: str, major: str, minor: str) -> bool:
        # A binary runs on its own generation, and PTX on every later one too.
        return (int(major), int(minor)) <= capability and (
            kind == "compute" or int(major) == capability[0]
        )

    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(built_for))  # none on AMD's cards
    recent = capability >= (8, 0)  # older cards only emulate bfloat16, and Triton has dropped them
    return GpuPlan(not builds or any(runs(*each) for each in builds), recent, recent and triton)


def gpu_plan(device: torch.device) -> GpuPlan:
    capability = torch.cuda.get_device_capability(device)
    return plan_for(capability, torch.cuda.get_arch_list(), bool(find_spec("triton")))


def _obstacle(device: torch.device) -> str:
    if device.type == "mps":
        return "models are measured in float64, which Apple's GPUs lack"
    if device.type == "meta":
        return "it holds no values"
    if device.type == "cuda":
        if (device.index or 0) >= (count := torch.cuda.device_count()):
            return f"PyTorch finds {f'only {count}' if count else 'no'} GPU{'s' * (count > 1)} here"
        if not gpu_plan(device).usable:
            return f"this build of PyTorch has no kernels for the {hardware_name(device)}"
    elif not getattr(getattr(torch, device.type, None), "is_available", bool)():
        return "PyTorch finds none here"
    return ""


@cache  # so that the reason is given once
def _automatic() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if reason := _obstacle(torch.device("cuda")):
        print(f"Using the CPU, because {reason}.", file=sys.stderr)
    return torch.device("cpu" if reason else "cuda")


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """``auto``, or any device of PyTorch's that works here, such as ``cuda:1``."""
    if (name := str(name).strip().lower()) == "auto":
        return _automatic()
    try:
        device = torch.device(name)
    except RuntimeError:
        raise unknown("device", name, [*DEVICES, "cuda:1"]) from None
    if reason := _obstacle(device):
        raise ValueError(f"Cannot use the device {name!r}: {reason}. Use 'cpu' or 'auto'.")
    return device


def hardware_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} CPU, {torch.backends.cpu.get_cpu_capability()}"
