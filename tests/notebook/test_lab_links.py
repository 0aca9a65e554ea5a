"""Which cases `in_lab` links, and to what."""

import base64
from urllib.parse import parse_qsl

import numpy as np
import pytest
import torch

import circuitbook
from circuitbook import notebook as nb
from circuitbook.interventions import ForceAttention, RemoveAttention
from circuitbook.notebook.lab_links import HELD
from circuitbook.publish.lab_data import packed

VALUES = [9, 3, 40, 25]  # then the separator, and 3, 9, 25 at positions 5 to 7


@pytest.fixture(scope="module")
def models():
    return circuitbook.load_all("sorting/mechanism")


@pytest.fixture
def link(models, capsys):
    def link(*case, models=models[:1]):
        nb.in_lab(models, {"a case": (models[0].task.encode(VALUES).inputs, *case)})
        return dict(parse_qsl(capsys.readouterr().out.strip().partition("?")[2]))

    return link


def hint(query, key):
    return [ForceAttention(0, [query], torch.tensor([[key]]))]


def test_a_hint_is_linked_for_any_two_mechanism_seeds(link, models):
    for first, second in zip(models, models[::-1], strict=True):
        assert link(hint(6, 2), models=[first, second]) == {
            "list": "9 3 40 25",
            "experiment": "hijack-first",
            "after": "9",
            "decoy": "40",
            "group": "sorting/mechanism",
            "seeds": f"{first.seed} {second.seed}",
        }


def test_a_hint_can_be_right(link):
    assert link(hint(6, 3))["decoy"] == "25"


@pytest.mark.parametrize(("query", "key"), [(1, 0), (4, 0), (7, 5), (7, 4)])
def test_a_force_that_is_not_from_an_output_onto_an_input_gets_no_link(query, key, link):
    assert link(hint(query, key)) == {}


@pytest.mark.parametrize("edits", [[], [RemoveAttention(1)], "swap"])
def test_a_third_item_marks_a_step(edits, link):
    assert "after" not in link(edits)
    for value in (9, np.int64(9), torch.tensor(9)):
        assert link(edits, value) == link(edits) | {"after": "9"}


@pytest.mark.parametrize(
    ("edits", "value", "cause"),
    [([], 8, "no step follows 8"), ([], 40, "no step follows 40"), (hint(6, 2), 3, "after 9, not")],
)
def test_a_mark_on_no_step_or_on_a_second_one_is_refused(edits, value, cause, link):
    with pytest.raises(ValueError, match=cause):
        link(edits, value)


@pytest.mark.parametrize("group", HELD)
def test_packing_rounds_no_weight_of_a_held_model(group):
    for model in circuitbook.load_all(group, HELD[group], device="cpu"):
        weights = packed(model)["weights"]
        for name, weight in model.state_dict().items():
            found = np.frombuffer(base64.b64decode(weights[name]), "<f2")
            assert np.array_equal(found, weight.flatten().numpy())
