"""Finding the book's chapters, in a checkout or in an installed wheel."""

import difflib
import re
from functools import cache
from pathlib import Path

import yaml

from circuitbook.parsing import unknown

_PACKAGE = Path(__file__).parents[1]
ROOT = _PACKAGE / "_book" if (_PACKAGE / "_book").is_dir() else _PACKAGE.parents[1]
NOTEBOOKS, BOOK = ROOT / "notebooks", ROOT / "book"
DOWNLOADS = ("guide/language_model",)
"""These need the network, so they are executed only when asked for by name."""
LEARN = "learn"
"""The folder of the lessons. They run as chapters do, but have no parameters and no claims."""


def is_lesson(name: str) -> bool:
    return name.startswith(f"{LEARN}/")


def _source_names() -> list[str]:
    return sorted(f"{path.parent.name}/{path.stem}" for path in NOTEBOOKS.glob("*/*.py"))


def chapter_names() -> list[str]:
    """Every chapter that can be run."""
    return [name for name in _source_names() if not is_lesson(name)]


@cache
def _pages() -> list[str]:
    parts = yaml.safe_load((ROOT / "_toc.yml").read_bytes())["parts"]
    return [page["file"].removeprefix("book/") for part in parts for page in part["chapters"]]


def published_notebooks() -> list[str]:
    """The lessons and chapters of the site, in reading order."""
    return [page for page in _pages() if (NOTEBOOKS / f"{page}.py").exists()]


def published_chapters() -> list[str]:
    return [name for name in published_notebooks() if not is_lesson(name)]


def lessons() -> list[str]:
    return [name for name in published_notebooks() if is_lesson(name)]


def offline_chapters() -> list[str]:
    return [chapter for chapter in published_chapters() if chapter not in DOWNLOADS]


def find_chapter(typed: str) -> str:
    """A chapter's or a lesson's name, also from the path of its source or its executed notebook."""
    name = "/".join(Path(typed.strip().replace("\\", "/")).parts[-2:])
    name = name.removesuffix(".py").removesuffix(".ipynb").lower()
    if name in _source_names():
        return name
    aliases: dict[str, str] = {}
    for chapter in _source_names():
        titles = re.findall(r"# # (.*)", (NOTEBOOKS / f"{chapter}.py").read_text("utf-8").lower())
        aliases |= dict.fromkeys([chapter, Path(chapter).name, *titles[:1]], chapter)
    nearest = aliases[difflib.get_close_matches(name, aliases, n=1, cutoff=0)[0]]
    raise unknown("chapter", typed, _source_names(), nearest)
