"""For ``make lab``: put each chapter's executed notebook beside its source, as jupytext's pair."""

import os
import shutil

from circuitbook.notebook.paths import BOOK, NOTEBOOKS, published_chapters


def pair_chapters() -> None:
    for chapter in published_chapters():
        source, pair = NOTEBOOKS / f"{chapter}.py", NOTEBOOKS / f"{chapter}.ipynb"
        if not pair.exists():  # an existing one holds the reader's own outputs
            shutil.copyfile(BOOK / f"{chapter}.ipynb", pair)
            os.utime(pair, (0, source.stat().st_mtime))  # jupytext refuses a pair that is newer


if __name__ == "__main__":
    pair_chapters()
