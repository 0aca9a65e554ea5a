"""Chapters at smoke scale, one after another in a process that has a pretend GPU."""

import os
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pretend_gpu
from circuitbook.notebook.environment import EXPORT_VARIABLE
from circuitbook.notebook.paths import NOTEBOOKS
from circuitbook.publish.export import save_run
from circuitbook.training import sweep
from circuitbook.training.processes import worker_pool
from kit import executed


def prepare(store):
    """One more process trains every chapter's models, so that PyTorch is imported only twice."""
    os.environ["CIRCUITBOOK_STORE"] = str(store)
    trainer = worker_pool(1)
    sweep.workers_on = lambda *_: nullcontext(trainer)
    pretend_gpu.install()
    prepare.trainer = trainer


def finish():
    prepare.trainer.shutdown()


def run(chapter, out):
    """As ``circuitbook run`` would. Returns how many operations took place on the card."""
    before = pretend_gpu.marked_operations[0]
    with TemporaryDirectory() as scratch, patch.dict(os.environ, {EXPORT_VARIABLE: scratch}):
        notebook = executed((NOTEBOOKS / f"{chapter}.py").read_text("utf-8"), scale="smoke")
        figures = {file.name: file.read_bytes() for file in Path(scratch).glob("[!.]*")}
    save_run(notebook, figures, out, chapter)
    return pretend_gpu.marked_operations[0] - before
