"""The processes that work is done in."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import Any

import loky
import torch

from circuitbook.devices import cards_are_exclusive

ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Otherwise glibc returns each step's activations to the system, and faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages, where the system offers them
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e12",  # or loky takes a large model for a leak, and warns
    "CUDA_DEVICE_MAX_CONNECTIONS": "32",
}


class _ThisProcess(Executor):
    def submit(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(work(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def worker_pool(workers: int) -> loky.ProcessPoolExecutor:
    return loky.ProcessPoolExecutor(workers, env=ENVIRONMENT)


def count_workers(requested: int | None, n_tasks: int, device: torch.device) -> int:
    if requested is not None and requested < 1:
        raise ValueError(f"jobs must be at least 1, not {requested}")
    if device.type == "cuda":
        return min(1 if cards_are_exclusive() else requested or 1, n_tasks)
    return min(requested or int(loky.cpu_count(only_physical_cores=True)), n_tasks)


@contextmanager
def workers_on(device: torch.device, count: int) -> Iterator[Executor]:
    """Processes that end with the block, or this one if it holds a card that admits no other."""
    if device.type == "cuda" and torch.cuda.max_memory_reserved(device) and cards_are_exclusive():
        yield _ThisProcess()
        return
    pool = worker_pool(count)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)
