"""A rough price for training on this machine's CPU."""

import time
from functools import cache

import torch

from circuitbook.models.recipe import Recipe

EFFICIENCY = 0.6
"""The share of the matmul rate that a large step reaches."""
STEP_OVERHEAD_SECONDS = 0.002


@cache
def matmul_rate() -> float:
    """Floating-point operations a second on one core, in float32."""
    threads, size = torch.get_num_threads(), 512
    matrix, times = torch.ones(size, size), []
    torch.set_num_threads(1)
    for _ in range(10):
        start = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - start)
    torch.set_num_threads(threads)
    return 2 * size**3 / min(times)


def step_flops(recipe: Recipe) -> float:
    """The matrix arithmetic of one plain step, forward and backward."""
    model, length = recipe.model, recipe.task.slots_per_sequence
    block = model.d_model * (4 * model.d_model + 2 * model.d_mlp + 2 * length)
    per_token = model.n_layers * block + model.d_model * recipe.task.n_tokens
    return 6.0 * recipe.training.batch_size * length * per_token


def core_seconds(recipe: Recipe) -> float:
    step = step_flops(recipe) / (EFFICIENCY * matmul_rate()) + STEP_OVERHEAD_SECONDS
    return recipe.training.steps * step


def format_duration(seconds: float) -> str:
    units = (("year", 365 * 86_400), ("day", 86_400), ("hour", 3_600), ("minute", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("second", 1))
    return f"{max(2, round(seconds / size)):,} {name}s"
