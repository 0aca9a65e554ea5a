"""Training seed after seed until one is two-stage, and giving up early on the unpromising ones."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from circuitbook.models.file import read_card
from circuitbook.models.recipe import Recipe, Training
from circuitbook.models.store import Store
from circuitbook.papers.sorting.solution_types import TWO_STAGE, outcome
from circuitbook.tasks.base import CHUNK
from circuitbook.training.curve import curve_steps
from circuitbook.training.loop import Run
from circuitbook.training.processes import workers_on
from circuitbook.training.sweep import describe_cost, missing
from circuitbook.training.worker import Job, pack, train_packed

SHARE = 0.1
"""How far through its steps a run is judged."""


@dataclass(frozen=True)
class Rule:
    """A run should end two-stage if a signal of its curve is `below` a threshold, or above it."""

    signal: str
    threshold: float
    below: bool = True

    def passes(self, signals: Mapping[str, Any]) -> Any:
        return (signals[self.signal] <= self.threshold) == self.below

    def __str__(self) -> str:
        return f"{self.signal} {'≤' if self.below else '>'} {self.threshold:.3g}"


RULE = Rule("sample_accuracy_without_attn_1", 0.408)
"""Chosen on the first half of `sorting/main`. The chapter beyond/early_type tests it."""


@dataclass(frozen=True)
class Attempt:
    """What became of a seed. `steps` is how far it got."""

    seed: int
    outcome: str
    steps: int


def judged_step(plan: Training) -> int:
    return max(step for step in curve_steps(plan, CHUNK) if step <= SHARE * plan.steps)


def _check(recipe: Recipe) -> None:
    if recipe.task.key != "sorting" or recipe.model.n_layers != 2:
        raise ValueError("Training until a model is two-stage needs a two-layer sorter")
    if not recipe.training.curve_ablations:
        raise ValueError("Training until a model is two-stage needs curve_ablations to be true")
    if not judged_step(recipe.training):
        raise ValueError(f"Judging a run early needs at least {round(CHUNK / SHARE)} steps")


def _unpromising(run: Run) -> bool:
    step = judged_step(run.plan)
    return any(point["step"] == step and not RULE.passes(point) for point in run.points)


def until_two_stage(jobs: Iterable[Job], store: Store, device: torch.device) -> Iterator[Attempt]:
    """Try the jobs in order. If one gives a two-stage model, its attempt is the last."""
    jobs = list(jobs)
    for job in jobs:
        _check(job.recipe)
    with workers_on(device, 1) as pool:
        for job in jobs:
            if not store.find(job.recipe, job.seed):
                judged = [replace(job, give_up=_unpromising)]
                pool.submit(train_packed, pack(judged, store), device, os.getpid()).result()
            path = store.find(job.recipe, job.seed)
            if path is None:
                yield Attempt(job.seed, "abandoned", judged_step(job.recipe.training))
                continue
            card = read_card(path)
            kept = card.curve["step"].index(card.kept_step)
            own, ablated = (
                card.curve[f"sample_accuracy{s}"][kept] for s in ("", "_without_attn_1")
            )
            kind = outcome(own, ablated, card.diverged_at is not None)
            yield Attempt(job.seed, kind, card.diverged_at or job.recipe.training.last_step)
            if kind == TWO_STAGE:
                return


def report(jobs: Iterable[Job], store: Store, device: torch.device) -> None:
    """`until_two_stage`, with a line for each seed. It is an error if the seeds run out."""
    jobs, spent = list(jobs), 0
    if todo := missing(jobs, store):
        cost = describe_cost(todo, store, device, 1)
        print(cost, "That is if every seed runs to its end.", flush=True)
    for job, attempt in zip(jobs, until_two_stage(jobs, store, device), strict=False):
        print(f"{job.label} seed {job.seed}: {attempt.outcome} at step {attempt.steps}", flush=True)
        spent += attempt.steps
        if attempt.outcome == TWO_STAGE:
            print(f"Found after {spent:,} steps in all: {store.find(job.recipe, job.seed)}")
            return
    raise RuntimeError("None of the seeds gave a two-stage model. Name more with --seeds.")
