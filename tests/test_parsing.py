import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from circuitbook.parsing import format_ranges, parse_seeds
from helpers import TINY


@pytest.mark.parametrize(
    "typed",
    ["0-2", "0, 1, 2", "[0,1,2]", " 0 - 1,2\r\n", "0 1 2", "(0, 1, 2,)", "0–2", "0..2",
     "['0-1', 2]", [0, "1-2"], range(3), np.arange(3)],
)  # fmt: skip
def test_seeds_as_people_type_them(typed):
    assert parse_seeds(typed) == (0, 1, 2)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("7-0", "backwards"),
        ("", "empty"),
        ("1, 1", "repeats"),
        ("-1", "greater than or equal to 0"),
        ("1.5", "valid integer"),
        ("0-99999999999", "at most"),
        ("1,000", "ambiguous"),
        (True, "true or false"),
    ],
)
def test_bad_seeds_name_the_cause(typed, cause):
    with pytest.raises(ValueError, match=f"seeds.*{cause}"):
        parse_seeds(typed)


@given(st.sets(st.integers(0, 60), min_size=1))
def test_formatted_ranges_read_back(seeds):
    assert parse_seeds(format_ranges(seeds)) == tuple(sorted(seeds))


def test_typed_settings_give_the_same_recipe_as_clean_ones():
    typed = TINY.change(
        learning_rate=" 2E-2",
        tied="False\r\n",
        steps="5e3",
        layer_scales="[1e-2, .02]",
        activation="GELU",
    )
    clean = TINY.change(
        learning_rate=0.02, tied=False, steps=5000, layer_scales=(0.01, 0.02), activation="gelu"
    )
    assert typed == clean
    assert typed.key == clean.key
