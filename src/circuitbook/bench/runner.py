"""Running benchmarks in the kind of process that training uses."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec

import torch

from circuitbook.bench.benchmarks import BENCHMARKS, ON_GPU, ON_REQUEST, Row
from circuitbook.bench.footprints import readers_edit
from circuitbook.bench.lens import patch_sweep
from circuitbook.devices import choose_device, hardware_name
from circuitbook.parsing import unknown
from circuitbook.training.processes import worker_pool
from circuitbook.training.worker import on_stream, prepare_process

ON_CPU = BENCHMARKS | {"readers-edit": readers_edit}
KNOWN = ON_CPU | ON_REQUEST | ON_GPU | {"patch-sweep": patch_sweep}


def measure(name: str, device: torch.device) -> Row:
    prepare_process()
    if device.type == "cuda":
        print(f"Timing {name}, after compiling it for a minute or so.", file=sys.stderr, flush=True)
    with on_stream(device, 0):
        row = KNOWN[name](device)
    ratio = row["baseline_s"] / row["ours_s"]
    return {"name": name, **row, "ratio": ratio, "hardware": hardware_name(device)}


def run_benchmarks(names: Sequence[str], device: str) -> list[Row]:
    where = choose_device(device)
    for name in set(names) - KNOWN.keys():
        raise unknown("benchmark", name, KNOWN)
    usual = [*(ON_GPU if where.type == "cuda" else ON_CPU)]
    usual += ["patch-sweep"] * bool(find_spec("transformer_lens"))
    with worker_pool(1) as pool:
        return [pool.submit(measure, name, where).result() for name in names or usual]


def describe(row: Row) -> dict[str, str]:
    return {
        "name": row["name"],
        "baseline": f"{1000 * row['baseline_s']:,.2f} ms",
        "ours": f"{1000 * row['ours_s']:,.2f} ms",
        "ratio": f"{row['ratio']:.2f}",
        "share of matmul rate": f"{row['matmul_share']:.0%}" if "matmul_share" in row else "",
        "hardware": row["hardware"],
    }
