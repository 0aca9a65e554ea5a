"""A forked kernel must be as good as a fresh one."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from nbclient.exceptions import DeadKernelError

from circuitbook.publish.execute import ChapterError, execute_notebook, prepare

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its kernels")


def notebook(folder, *cells):
    path = folder / "a notebook.py"
    path.write_text("".join(f"# %%\n{cell}\n\n" for cell in cells))
    return path


def execute_file(path, forked, **environment):
    return execute_notebook(prepare(path, {})[0], path, environment, forked)


def printed(executed):
    return executed.cells[0].outputs[0].text.strip()


def test_it_writes_the_same_notebook(tmp_path):
    path = notebook(
        tmp_path,
        "import os\nprint(os.environ['GREETING'], os.getcwd())",
        "import pandas as pd\npd.DataFrame([range(18)])",
        "import matplotlib.pyplot as plt\nplt.plot([1, 2]);",
        "import multiprocessing\nmultiprocessing.get_start_method()",
    )
    fresh, forked = (execute_file(path, forked=each, GREETING="hi") for each in (False, True))
    assert "image/png" in forked.cells[2].outputs[0].data
    assert forked == fresh


def test_it_has_torch_already_and_nothing_from_the_notebook_before(tmp_path):
    code = "import sys\ntorch = sys.modules['torch']\nprint(torch.get_default_dtype())"
    path = notebook(tmp_path, code, "torch.set_default_dtype(torch.float64)")
    assert [printed(execute_file(path, forked=True)) for _ in range(2)] == ["torch.float32"] * 2


def test_it_removes_its_temporary_folders(tmp_path):
    code = "import tempfile\nscratch = tempfile.TemporaryDirectory()\nprint(scratch.name)"
    folder = printed(execute_file(notebook(tmp_path, code), forked=True))
    assert Path(folder).parent.is_dir()
    assert not Path(folder).exists()


@pytest.mark.parametrize(
    ("code", "error"), [("1 / 0", ChapterError), ("import os\nos._exit(1)", DeadKernelError)]
)
def test_its_failure_is_reported(tmp_path, code, error):
    with pytest.raises(error):
        execute_file(notebook(tmp_path, code), forked=True)


def in_a_process(path):
    code = (
        "import sys, pathlib; from circuitbook.publish.execute import execute_notebook, prepare\n"
        "path = pathlib.Path(sys.argv[1]); execute_notebook(prepare(path, {})[0], path, {}, True)"
    )
    return [sys.executable, "-c", code, path]


def test_a_long_temporary_path_does_not_stop_it(tmp_path):
    (folder := tmp_path / ("long " * 20 + "name")).mkdir()
    command = in_a_process(notebook(tmp_path, "open('ran', 'w').close()"))
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"TMPDIR": str(folder)}, check=True)
    assert (tmp_path / "ran").exists()


def test_it_does_not_outlive_a_killed_build(tmp_path):
    code = "import os, time\nopen('pipe', 'w').write(str(os.getpid()))\ntime.sleep(600)"
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen(in_a_process(notebook(tmp_path, code)), cwd=tmp_path) as build:
        kernel = psutil.Process(int((tmp_path / "pipe").read_text()))
        build.kill()
    _, alive = psutil.wait_procs([kernel], timeout=60)
    assert not alive
