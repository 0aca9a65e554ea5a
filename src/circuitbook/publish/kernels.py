"""Starting a notebook's kernel in our own interpreter, afresh or by forking."""

import gc
import os
import sys
import tempfile
from collections.abc import Mapping
from multiprocessing import get_context, parent_process, set_start_method
from threading import Thread
from typing import Any

from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelspec import make_ipkernel_cmd
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning.local_provisioner import LocalProvisioner

PRELOADED = [__name__, "loky", "scipy.stats", "torch"]
"""Not pandas or matplotlib, whose defaults depend on whether a kernel is running at import."""
MAX_TEMP_PATH = 70
"""Forking goes through a socket in the temporary folder, and a socket's path must be short."""


def _can_fork() -> bool:
    # macOS's system libraries do not survive a fork.
    return sys.platform == "linux" and len(tempfile.gettempdirb()) <= MAX_TEMP_PATH


def _exit_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)


def _serve(options: list[str], environment: Mapping[str, str]) -> None:
    gc.freeze()  # or each full collection would walk, and so copy, all that was preloaded
    os.environ.update(environment)
    set_start_method(None, force=True)  # as in a fresh interpreter
    Thread(target=_exit_with_parent, daemon=True).start()
    IPKernelApp.launch_instance(options)
    kernel: Any = IPKernelApp.instance()
    kernel.shell.atexit_operations()  # a forked process skips exit handlers


class _Child:
    """A forked kernel, with as much of `Popen` as Jupyter uses."""

    stdin = stdout = stderr = None

    def __init__(self, options: list[str], environment: Mapping[str, str]) -> None:
        context = get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        self.process = context.Process(target=_serve, args=(options, environment))
        self.process.start()
        self.kill, self.terminate = self.process.kill, self.process.terminate

    def poll(self) -> int | None:
        return self.process.exitcode

    wait = poll  # which Jupyter calls only once the process has ended

    def send_signal(self, number: int) -> None:
        if self.process.pid and self.process.is_alive():
            os.kill(self.process.pid, number)


class _Forking(LocalProvisioner):
    async def launch_kernel(self, cmd: list[str], **options: Any) -> Any:
        self.process = _Child(cmd[cmd.index("-f") :], options["env"])  # type: ignore[assignment]
        return self.connection_info


def kernel_manager(environment: Mapping[str, str], forked: bool) -> type[AsyncKernelManager]:
    """With `forked`, each kernel is a copy of a process that has only imported the slow libraries.

    That saves a few seconds for each notebook after the first, and no state passes between them.
    """

    class OwnInterpreter(AsyncKernelManager):
        """The kernel that Jupyter calls python3 may belong to another environment."""

        @property
        def kernel_spec(self) -> KernelSpec:
            return KernelSpec(argv=make_ipkernel_cmd(), language="python")

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            if forked and _can_fork():
                self.provisioner = _Forking(kernel_spec=self.kernel_spec, parent=self)
            await super().start_kernel(**options | {"env": {**os.environ, **environment}})

    return OwnInterpreter
