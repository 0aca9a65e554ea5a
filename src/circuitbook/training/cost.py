"""A rough price for training on this machine."""

import time
from collections.abc import Callable
from functools import cache

import torch

from circuitbook.devices import gpu_plan
from circuitbook.models.recipe import Recipe
from circuitbook.training.processes import workers_on

EFFICIENCY = 0.6
"""The share of the matmul rate that a large step reaches."""
STEP_OVERHEAD_SECONDS = 0.002
GPU_EFFICIENCY, GPU_BYTES_PER_ACTIVATION = 0.25, 15
"""Fitted to a step of each paper's recipe on an H100, at that card's nominal rates."""


def _best_seconds(work: Callable[[], torch.Tensor]) -> float:
    times = []
    for _ in range(10):
        start = time.perf_counter()
        work()[0, 0].item()  # which waits for a GPU
        times.append(time.perf_counter() - start)
    return min(times)


@cache
def matmul_rate() -> float:
    """Floating-point operations a second on one core, in float32."""
    threads, size = torch.get_num_threads(), 512
    matrix = torch.ones(size, size)
    torch.set_num_threads(1)
    seconds = _best_seconds(lambda: matrix @ matrix)
    torch.set_num_threads(threads)
    return 2 * size**3 / seconds


@cache
def _gpu_rates(device: torch.device) -> tuple[float, float]:
    """Measured by a process that then ends, since none can hand a card back while it lives."""
    with workers_on(device, 1) as pool:
        return pool.submit(_measure_gpu, device).result()


def _measure_gpu(device: torch.device, size: int = 8192) -> tuple[float, float]:
    """Floating-point operations a second, and bytes moved a second."""
    precision = torch.bfloat16 if gpu_plan(device).bfloat16 else torch.float32
    matrix = torch.ones(size, size, dtype=precision, device=device)
    products = 2 * size**3 / _best_seconds(lambda: matrix @ matrix)
    return products, 2 * matrix.nbytes / _best_seconds(matrix.clone)


def step_flops(recipe: Recipe) -> float:
    """The matrix arithmetic of one plain step, forward and backward."""
    model, length = recipe.model, recipe.task.slots_per_sequence
    block = model.d_model * (4 * model.d_model + 2 * model.d_mlp + 2 * length)
    per_token = model.n_layers * block + model.d_model * recipe.task.n_tokens
    return 6.0 * recipe.training.batch_size * length * per_token


def core_seconds(recipe: Recipe) -> float:
    step = step_flops(recipe) / (EFFICIENCY * matmul_rate()) + STEP_OVERHEAD_SECONDS
    return recipe.training.last_step * step


def gpu_seconds(recipe: Recipe, device: torch.device) -> float:
    products, traffic = _gpu_rates(device)
    step = step_flops(recipe) / (GPU_EFFICIENCY * products)
    step += GPU_BYTES_PER_ACTIVATION * recipe.activations / traffic
    return recipe.training.last_step * step


def format_duration(seconds: float) -> str:
    units = (("year", 365 * 86_400), ("day", 86_400), ("hour", 3_600), ("minute", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("second", 1))
    return f"{max(2, round(seconds / size)):,} {name}s"
