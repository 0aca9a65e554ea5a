"""Reading claims from YAML."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from circuitbook.claims.claim import Claim
from circuitbook.parsing import explain

SHARED = "every claim"
"""The entry whose fields are each claim's defaults."""
_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # ten times quicker, where built


class _Loader(_SafeLoader):  # type: ignore[misc]
    """Plain YAML lets the last of two equal keys win."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen: set[str] = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise ValueError(f"line {key.start_mark.line + 1} repeats {key.value}")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# Each field knows its own type, where YAML would make True of `yes`, and 2.1 of section 2.10.
for _kind in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.construct_scalar)


def _claims_in(file: Path) -> list[Claim]:
    entries = yaml.load(file.read_bytes(), _Loader) or {}
    if not isinstance(entries, dict) or not all(isinstance(e, dict) for e in entries.values()):
        raise ValueError("each entry must be an id, with the claim's fields indented under it")
    shared, claims = entries.pop(SHARED, {}), []
    for id, fields in entries.items():
        try:
            claims.append(Claim.model_validate(shared | fields | {"id": id}))
        except ValueError as error:
            raise ValueError(f"{id}: {explain(error)}") from None
    return claims


def read_claims(files: Iterable[Path]) -> dict[str, Claim]:
    """The claims of some files, by id. Every error names its file."""
    claims: dict[str, Claim] = {}
    places: dict[str, Path] = {}
    for file in files:
        try:
            for claim in _claims_in(file):
                if claim.id in claims:
                    raise ValueError(f"{claim.id} is already a claim of {places[claim.id]}")
                claims[claim.id], places[claim.id] = claim, file
        except (ValueError, yaml.YAMLError) as error:
            raise ValueError(f"Cannot read {file}: {error}") from None
    return claims
