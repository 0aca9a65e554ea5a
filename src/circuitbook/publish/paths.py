"""Where the book's sources are, in a checkout or in an installed wheel."""

from pathlib import Path

import yaml

from circuitbook.parsing import unknown

_PACKAGE = Path(__file__).parents[1]
ROOT = _PACKAGE / "_book" if (_PACKAGE / "_book").is_dir() else _PACKAGE.parents[1]
NOTEBOOKS, BOOK = ROOT / "notebooks", ROOT / "book"


def chapter_names() -> list[str]:
    """Every chapter that can be run."""
    return sorted(f"{path.parent.name}/{path.stem}" for path in NOTEBOOKS.glob("*/*.py"))


def published_chapters() -> list[str]:
    """The chapters of the site, in reading order."""
    parts = yaml.safe_load((ROOT / "_toc.yml").read_bytes())["parts"]
    pages = (page["file"].removeprefix("book/") for part in parts for page in part["chapters"])
    return [page for page in pages if (NOTEBOOKS / f"{page}.py").exists()]


def find_chapter(typed: str) -> str:
    """A chapter's name, also from the path of its source or its executed notebook."""
    name = "/".join(Path(typed.strip().replace("\\", "/")).parts[-2:])
    name = name.removesuffix(".py").removesuffix(".ipynb").lower()
    if name not in chapter_names():
        raise unknown("chapter", typed, chapter_names())
    return name
