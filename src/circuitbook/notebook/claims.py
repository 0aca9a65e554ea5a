"""The book's claims, from the `claims.yaml` beside each part's chapters."""

from functools import cache

from circuitbook.claims.claim import Claim
from circuitbook.claims.reading import read_claims
from circuitbook.notebook.paths import NOTEBOOKS, published_chapters
from circuitbook.parsing import unknown

__all__ = ["Claim", "all_claims", "claim"]


@cache
def all_claims() -> dict[str, Claim]:
    parts = dict.fromkeys(chapter.split("/")[0] for chapter in published_chapters())
    return read_claims(file for part in parts for file in (NOTEBOOKS / part).glob("claims.yaml"))


def claim(id: str) -> Claim:
    """One of the book's claims, by its code."""
    if id not in all_claims():
        raise unknown("claim", id, all_claims())
    return all_claims()[id]
