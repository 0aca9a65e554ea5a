"""The benchmarks. Each returns the seconds that the plain way and ours take for the same work."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import torch
from torch.nn import functional as F

from circuitbook.analysis import circuits
from circuitbook.bench.baseline import Batch, plain_drops, plain_trainer, sorting_batch
from circuitbook.model import Transformer
from circuitbook.models.recipe import Recipe
from circuitbook.papers.digits import OUTPUTS, PAPER_RELATIONS, RULES, STREAMS
from circuitbook.tasks import IGNORE, Task
from circuitbook.tasks.base import CHUNK
from circuitbook.training.cohorts import card_memory, cohorts
from circuitbook.training.cost import matmul_rate
from circuitbook.training.fast import require_bfloat16
from circuitbook.training.fast.cuda import MAX_TOGETHER
from circuitbook.training.groups import conditions
from circuitbook.training.loop import Run
from circuitbook.training.worker import Job, on_stream

Row = dict[str, Any]
SECONDS_EACH = 5.0
SEARCH_EXAMPLES = 16


def race(
    baseline: Callable[[], object], ours: Callable[[], object], device: torch.device
) -> tuple[float, float]:
    """The median seconds of each, after a warm-up. Taking turns shares out the machine's noise."""

    def timed(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter() - start

    timed(baseline), timed(ours)
    rounds: list[tuple[float, float]] = []
    while len(rounds) < 3 or sum(map(sum, rounds)) < SECONDS_EACH:
        rounds.append((timed(baseline), timed(ours)))
    return statistics.median(r[0] for r in rounds), statistics.median(r[1] for r in rounds)


def _steps(
    recipe: Recipe,
    draw: Callable[[], Batch],
    n_steps: int,
    device: torch.device,
    bfloat16: bool = False,
) -> Row:
    """Seconds for one training step, with its data and its optimiser."""
    n_steps = CHUNK if device.type == "cuda" else n_steps
    run, starts = Run(recipe, 0, device, bfloat16=bfloat16), count(0, n_steps)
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


def sorter_step(device: torch.device, n_steps: int, bfloat16: bool = False, **settings: int) -> Row:
    if bfloat16:
        require_bfloat16(device)
    recipe = conditions("sorting/main", "laptop", None, **settings)[0].recipe
    size, vocab, length = (recipe.settings[name] for name in ("batch_size", "vocab", "length"))
    draw = partial(sorting_batch, size, vocab, length, device)
    row = _steps(recipe, draw, n_steps, device, bfloat16)
    if device.type == "cpu" and not bfloat16:
        row["matmul_share"] = folded_flops(recipe) / row["ours_s"] / matmul_rate()
    return row


def folded_flops(recipe: Recipe) -> float:
    """The matrix arithmetic of a two-layer sorter's folded step, but for the small tables."""
    d, length = recipe.model.d_model, recipe.task.n_positions
    mlp = 2 * d * recipe.model.d_mlp
    first, second = mlp + length * d, mlp + 2 * d * d + 2 * length * d + d * recipe.task.n_tokens
    return 6.0 * recipe.training.batch_size * length * (first + second / 2)


def _from_pool(task: Task, size: int, device: torch.device) -> Callable[[], Batch]:
    """Batches for the plain trainer, from examples that are already on the device."""
    pool = task.draw(10_000)
    inputs = pool.inputs.to(device)
    targets = F.pad(pool.targets, (pool.prompts.shape[1] - 1, 0), value=IGNORE).to(device)

    def draw() -> Batch:
        rows = torch.randint(len(pool), (size,), device=device)
        return inputs[rows], targets[rows]

    return draw


def digits_step(device: torch.device) -> Row:
    """The plain trainer gets as many examples a step as our packs hold, one to a row."""
    recipe = conditions("digits/main")[0].recipe
    task, plan = recipe.task, recipe.training
    packs = task.feed(task.split(0), plan.batch_size, plan.data_seed).draw(0, CHUNK)
    size = round(int((packs.targets != IGNORE).sum()) / 2 / CHUNK)
    return _steps(recipe, _from_pool(task, size, device), 1, device)


def papers_step(device: torch.device, group: str, scale: str = "paper") -> Row:
    """Seconds for one model's step of a paper's own recipe, in a cohort as `train` forms it."""
    recipe = conditions(group, scale, None, steps=100_000_000, curve_points=1)[0].recipe
    jobs, turns = [Job(recipe, seed) for seed in range(MAX_TOGETHER)], []
    cohort = cohorts(jobs, card_memory(device))[0]
    for job in cohort:
        with on_stream(device, job.seed):
            turns.append(Run(recipe, job.seed, device).chunks())
    draw = _from_pool(recipe.task, recipe.training.batch_size, device)

    def ours() -> None:
        for slot, chunks in enumerate(turns):
            with on_stream(device, slot):
                next(chunks)

    plain = plain_trainer(
        Transformer(recipe.model, recipe.task.n_tokens).to(device), recipe.training, draw
    )
    plain_s, ours_s = race(lambda: [plain() for _ in range(CHUNK)], ours, device)
    return {"baseline_s": plain_s / CHUNK, "ours_s": ours_s / CHUNK / len(cohort)}


def circuit_search(device: torch.device) -> Row:
    """The nine-setting search, on the edges that it would try if it found the paper's circuit.

    Time does not depend on the weights. Each plain candidate costs the same, so a few are timed
    and the result is scaled.
    """
    recipe = conditions("digits/main")[0].recipe
    model = Transformer(recipe.model, recipe.task.n_tokens).to(device)
    examples, n_layers = recipe.task.draw(SEARCH_EXAMPLES), recipe.model.n_layers
    tried: list[tuple[int, int, int]] = []

    def papers_drop(source: int, destination: int, through: int) -> float:
        tried.append((source, destination, through))
        return (
            ((STREAMS[source], STREAMS[destination]) in PAPER_RELATIONS) * (through + 1) / n_layers
        )

    for rule in RULES:
        circuits.search(papers_drop, STREAMS, len(OUTPUTS), n_layers, *rule)
    plain, sample = plain_drops(model, examples), tried[:: len(tried) // 10]

    def ours() -> None:
        drops = circuits.edge_drops(model, examples)
        for edge in tried:
            drops(*edge)

    plain_s, ours_s = race(lambda: [plain(*edge) for edge in sample], ours, device)
    return {"baseline_s": plain_s * len(tried) / len(sample), "ours_s": ours_s}


BENCHMARKS: dict[str, Callable[..., Row]] = {
    "sorter-step": partial(sorter_step, n_steps=10),
    "sorter-step-paper-size": partial(sorter_step, n_steps=4, vocab=256, length=16, d_model=64),
    "sorter-step-paper-batch": partial(
        sorter_step, n_steps=1, vocab=256, length=16, d_model=64, batch_size=4096
    ),
    "digits-step": digits_step,
    "circuit-search": circuit_search,
}
ON_REQUEST = {
    f"{name}-bfloat16": partial(BENCHMARKS[name], bfloat16=True)
    for name in ("sorter-step", "sorter-step-paper-size", "sorter-step-paper-batch")
}
"""Run only by name, because most processors cannot."""
ON_GPU = {
    "sorter-step-paper": partial(papers_step, group="sorting/main"),
    "digits-step-paper": partial(papers_step, group="digits/main"),
}
"""What runs by default on a GPU. On a CPU, each would take many minutes."""
