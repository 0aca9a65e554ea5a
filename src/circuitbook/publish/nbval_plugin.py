"""A pytest plugin: in a notebook that uses circuitbook, nbval passes over library warnings."""

from typing import Any


def pytest_collectstart(collector: Any) -> None:
    if hasattr(collector, "skip_compare") and b"circuitbook" in collector.path.read_bytes():
        collector.skip_compare += ("stderr",)
