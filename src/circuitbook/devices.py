"""Choosing where to compute, and how to train there."""

import os
import platform
import re
import shutil
import subprocess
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


def _ask_driver(*options: str) -> str:
    """What NVIDIA's own tool says, which takes no hold of a card. Nothing, where there is none."""
    if not (program := shutil.which("nvidia-smi")):
        return ""
    done = subprocess.run([program, *options], capture_output=True, text=True)
    return "" if done.returncode else done.stdout.strip()


@cache
def cards_are_exclusive() -> bool:
    """Whether a card here admits only one process at a time."""
    return "Exclusive" in _ask_driver("--query-gpu=compute_mode", "--format=csv,noheader")


def _has_card() -> bool:
    """Whether there is a GPU that the user has not hidden, even if PyTorch cannot use it."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1")
    return torch.cuda.device_count() > 0 or (not hidden and bool(_ask_driver("--list-gpus")))


def _why_no_cuda() -> str:
    if not torch.backends.cuda.is_built():
        return "this build of PyTorch has no CUDA. Install one that has, from pytorch.org"
    try:
        torch.cuda.init()
    except RuntimeError as error:  # such as a driver that is too old for this build
        return f"PyTorch, built for CUDA {torch.version.cuda}, cannot start the GPU: {error}"
    return "PyTorch finds no GPU here"


def _obstacle(device: torch.device) -> str:
    if device.type == "mps":
        return "models are measured in float64, which Apple's GPUs lack"
    if device.type == "meta":
        return "it holds no values"
    if device.type == "cuda":
        if not torch.cuda.is_available():
            return _why_no_cuda() if _has_card() else "PyTorch finds no GPU here"
        if (device.index or 0) >= (count := torch.cuda.device_count()):
            return f"PyTorch finds {f'only {count}' if count else 'no'} GPU{'s' * (count > 1)} here"
        if not gpu_plan(device).usable:
            return f"this build of PyTorch has no kernels for the {hardware_name(device)}"
    elif not getattr(getattr(torch, device.type, None), "is_available", bool)():
        return "PyTorch finds none here"
    return ""


def idle_card() -> str:
    """Why this machine's GPU cannot be used, or nothing if it can be, or if there is none."""
    return _obstacle(torch.device("cuda")) if _has_card() else ""


@cache  # so that the reason is given once
def _automatic() -> torch.device:
    if reason := idle_card():
        print(f"Using the CPU, because {reason}.", file=sys.stderr)
    return torch.device("cuda" if not reason and torch.cuda.is_available() else "cpu")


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
