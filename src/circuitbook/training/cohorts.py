"""Which runs advance together, and in what order."""

import math
from collections.abc import Callable, Sequence

import torch

from circuitbook.training.fast.cuda import MAX_TOGETHER
from circuitbook.training.worker import Job

BYTES_PER_ACTIVATION = 12
"""A run's memory on a GPU: float32, with its gradient, and room for the graph's scratch space."""
TIME_SHARE = 0.5
"""The most of the time left that a cohort is planned to take. Its runs end together, so if the
price is too low, all of them miss the end."""


def _shape(job: Job) -> str:
    model = job.recipe.model.replace(init_scale=1, layer_scales=())
    return repr((job.recipe.task, model, job.recipe.training.batch_size))


def _most_together(job: Job, memory: float) -> int:
    if job.recipe.model.dropout:  # graphs that replay at once would race for the generator
        return 1
    fit = int(memory / BYTES_PER_ACTIVATION / job.recipe.activations)
    fit = min(fit, _most_together(job.parent, memory)) if job.parent else fit
    return max(1, min(MAX_TOGETHER, fit))


def card_memory(device: torch.device) -> float:
    """In bytes, or 0 for a device on which runs gain nothing from advancing together."""
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0


def cohorts(
    jobs: Sequence[Job],
    memory: float,
    seconds_left: float = math.inf,
    seconds_of: Callable[[Job], float] = lambda job: 0.0,
) -> list[list[Job]]:
    """The jobs that one process trains together: several of a shape, if a GPU has the `memory`.

    They go seed by seed, so that a sweep which is cut short has the same seeds at every value.
    """
    waiting, result = [(_shape(job), job) for job in sorted(jobs, key=lambda job: job.seed)], []
    while waiting:
        shape, first = waiting[0]
        cohort = [job for other, job in waiting if other == shape][: _most_together(first, memory)]
        while len(cohort) > 1 and sum(map(seconds_of, cohort)) > TIME_SHARE * seconds_left:
            cohort.pop()
        seconds_left -= sum(map(seconds_of, cohort))
        taken = set(map(id, cohort))
        waiting = [(other, job) for other, job in waiting if id(job) not in taken]
        result.append(cohort)
    return result
