"""The benchmarks. Both sides of each run by turns in one single-threaded process."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any

import torch

from circuitbook.bench.baseline import plain_trainer, sorting_batch
from circuitbook.devices import choose_device, hardware_name
from circuitbook.model import Transformer
from circuitbook.parsing import unknown
from circuitbook.training.cost import matmul_rate
from circuitbook.training.groups import conditions
from circuitbook.training.loop import CHUNK, Run
from circuitbook.training.recipe import Recipe
from circuitbook.training.sweep import worker_pool
from circuitbook.training.worker import on_stream, prepare_process

Row = dict[str, Any]
SECONDS_EACH = 5.0


def race(
    baseline: Callable[[], object], ours: Callable[[], object], device: torch.device
) -> tuple[float, float]:
    """The median seconds of each, after a warm-up. Taking turns shares out the machine's noise."""

    def timed(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    timed(baseline), timed(ours)
    rounds: list[tuple[float, float]] = []
    while len(rounds) < 3 or sum(map(sum, rounds)) < SECONDS_EACH:
        rounds.append((timed(baseline), timed(ours)))
    return statistics.median(r[0] for r in rounds), statistics.median(r[1] for r in rounds)


def _steps(recipe: Recipe, draw: Callable[[], Any], n_steps: int, device: torch.device) -> Row:
    """Seconds for one training step, with its data and its optimiser."""
    n_steps = CHUNK if device.type == "cuda" else n_steps
    run, starts = Run(recipe, 0, device), count(0, n_steps)
    plain = plain_trainer(
        Transformer(recipe.model, recipe.task.n_tokens).to(device), recipe.training, draw
    )

    def ours() -> None:
        step = next(starts)
        run.feed.observe(run.stepper.run(run.feed.draw(step, n_steps), step).cpu())

    def baseline() -> None:
        for _ in range(n_steps):
            plain()

    plain_s, ours_s = (seconds / n_steps for seconds in race(baseline, ours, device))
    return {"baseline_s": plain_s, "ours_s": ours_s}


def sorter_step(device: torch.device, n_steps: int, **settings: int) -> Row:
    recipe = conditions("sorting/main", "laptop", None, **settings)[0].recipe
    size, vocab, length = (recipe.settings[name] for name in ("batch_size", "vocab", "length"))
    row = _steps(recipe, partial(sorting_batch, size, vocab, length, device), n_steps, device)
    if device.type == "cpu":
        row["matmul_share"] = folded_flops(recipe) / row["ours_s"] / matmul_rate()
    return row


def folded_flops(recipe: Recipe) -> float:
    """The matrix arithmetic of a two-layer sorter's folded step, but for the small tables."""
    d, length = recipe.model.d_model, recipe.task.n_positions
    mlp = 2 * d * recipe.model.d_mlp
    first, second = mlp + length * d, mlp + 2 * d * d + 2 * length * d + d * recipe.task.n_tokens
    return 6.0 * recipe.training.batch_size * length * (first + second / 2)


BENCHMARKS: dict[str, Callable[[torch.device], Row]] = {
    "sorter-step": partial(sorter_step, n_steps=10),
    "sorter-step-paper-size": partial(sorter_step, n_steps=4, vocab=256, length=16, d_model=64),
}


def measure(name: str, device: torch.device) -> Row:
    prepare_process()
    with on_stream(device, 0):
        row = BENCHMARKS[name](device)
    return {
        "name": name,
        **row,
        "ratio": row["baseline_s"] / row["ours_s"],
        "hardware": hardware_name(device),
    }


def run_benchmarks(names: Sequence[str], device: str) -> list[Row]:
    where = choose_device(device)
    for name in set(names) - BENCHMARKS.keys():
        raise unknown("benchmark", name, BENCHMARKS)
    with worker_pool(1) as pool:
        return [pool.submit(measure, name, where).result() for name in names or BENCHMARKS]


def describe(row: Row) -> dict[str, str]:
    return {
        "name": row["name"],
        "baseline": f"{1000 * row['baseline_s']:,.2f} ms",
        "ours": f"{1000 * row['ours_s']:,.2f} ms",
        "ratio": f"{row['ratio']:.2f}",
        "share of matmul rate": f"{row['matmul_share']:.0%}" if "matmul_share" in row else "",
        "hardware": row["hardware"],
    }
