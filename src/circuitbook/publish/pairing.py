"""For ``make lab``: JupyterLab, with each chapter's executed notebook paired with its source.

The students' notebooks go in ``lessons/``, where nothing is paired.
"""

import os
import shutil

from circuitbook.notebook.paths import BOOK, NOTEBOOKS, ROOT, published_chapters
from circuitbook.notebook.sources import spare_comments
from circuitbook.publish.lessons import hand_out


def pair_chapters() -> None:
    for chapter in published_chapters():
        source, pair = NOTEBOOKS / f"{chapter}.py", NOTEBOOKS / f"{chapter}.ipynb"
        stored = BOOK / f"{chapter}.ipynb"
        if stored.exists() and not pair.exists():  # an existing one holds the reader's own outputs
            shutil.copyfile(stored, pair)
            os.utime(pair, (0, source.stat().st_mtime))  # jupytext refuses a pair that is newer


def main() -> None:
    from jupyterlab.labapp import main as serve

    pair_chapters()
    hand_out(ROOT / "lessons")
    spare_comments()  # the server reads the sources, so it must be this process
    serve()


if __name__ == "__main__":
    main()
