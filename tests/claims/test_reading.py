"""`claims.yaml`, as people type it."""

import pytest

from circuitbook.claims.judge import by_criteria
from circuitbook.claims.reading import read_claims

TEXT = """\
every claim: {source: me, min_models: 2}
R01:
  statement: It is so.
  section: 2.10
  paper: 0.90
  published: True
  limits: {low: 1E-1}
  values:
    on: ["below {low}", yes]
"""


def read(folder, *texts):
    files = [folder / f"file {number}.yaml" for number in range(len(texts))]
    for file, text in zip(files, texts, strict=True):
        file.write_bytes(text.encode())
    return read_claims(files)


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n")])
def test_what_is_unquoted_is_read_as_it_was_typed(tmp_path, text):
    claim = read(tmp_path, text, "# none yet")["R01"]
    assert (claim.section, claim.paper) == ("2.10", "0.90")
    assert (claim.published, claim.min_models) == (True, 2)
    assert claim.values == {"on": ["below 0.1", "yes"]}
    assert by_criteria(claim, {"on": True}) and not by_criteria(claim, {"on": False})


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("R01: {statement: Again.}", "line 10 repeats R01"),
        ('    on: [again, "> 0"]', "line 10 repeats on"),
        ("  amended: {why: so, values: {on: [again]}}", "R01: on names both"),
        ('  controls: {on: "> 0"}', "R01: on has a criterion in both"),
        ("    off: [label, big]", "R01: Cannot read the criterion 'big'"),
        ("    off: [label, > 0]", "line 10"),
        ("  statment: So.", "Did you mean 'statement'"),
        ("R02:", "each entry must be an id"),
    ],
)
def test_a_mistake_is_refused_with_its_file(tmp_path, more, cause):
    with pytest.raises(ValueError, match=rf"(?s)file 0\.yaml: .*{cause}"):
        read(tmp_path, TEXT + more)


def test_a_second_file_cannot_replace_a_claim(tmp_path):
    with pytest.raises(ValueError, match=r"file 1\.yaml: R01 is already a claim of .*file 0"):
        read(tmp_path, TEXT, TEXT)
