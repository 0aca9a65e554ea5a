"""How this repository runs nbval: with a mark on the cells, and a second try at a kernel."""

import nbval.kernel
import pytest

_start_kernel = nbval.kernel.start_new_kernel


def _start_kernel_twice(*arguments, **options):
    """Another worker can take a port between Jupyter's choosing it and the kernel's binding it."""
    try:
        return _start_kernel(*arguments, **options)
    except RuntimeError:
        return _start_kernel(*arguments, **options)


nbval.kernel.start_new_kernel = _start_kernel_twice


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The Makefile selects the notebooks by this mark."""
    for item in items:
        if item.path.suffix == ".ipynb":
            item.add_marker("nbval")
