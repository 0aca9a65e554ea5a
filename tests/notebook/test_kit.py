"""The kit, called as a chapter calls it, but with no kernel."""

import pandas as pd
import pytest

from circuitbook import notebook as nb
from circuitbook.analysis.statistics import Estimate
from circuitbook.notebook import style
from circuitbook.notebook.claims import NOT_RUN, REPRODUCED
from circuitbook.notebook.environment import EXPORT_VARIABLE
from circuitbook.notebook.paths import default_parameters
from circuitbook.notebook.state import running

CLEAR = Estimate(0.2, 0.1, 0.3)


def start(chapter, **changes):
    namespace = default_parameters(chapter) | changes
    nb.start(namespace, chapter)
    return namespace


def result(id):
    return running().results[id]


def test_a_setting_that_the_parameters_cell_does_not_list_takes_effect():
    start("sorting/two_algorithms", n_layers=3)
    assert nb.recipe().model.n_layers == 3


def test_another_scale_keeps_the_seeds_and_the_group():
    start("sorting/setup", seeds="1", scale="smoke")
    assert nb.recipe().task.vocab == 20
    assert nb.plan("sorting/main").conditions[0].seeds == (1,)


def test_a_parameter_that_changes_too_late_is_refused_and_not_ignored():
    start("sorting/setup")["d_model"] = 48
    with pytest.raises(ValueError, match="d_model changed after the set-up cell"):
        nb.recipe()


@pytest.mark.parametrize(
    ("chapter", "changes", "cause"),
    [
        ("sorting/setup", {"seed": 3}, "Did you mean 'seeds'"),
        ("sorting/mlp1_only", {"vocabs": "96", "vocab": 30}, "vocabs and vocab"),
        ("sorting/capacity", {"widths": "24, 32", "d_model": 8}, "widths and d_model"),
        ("sorting/initial_scale", {"scales": "0.1, 1", "init_scale": 1}, "scales and init_scale"),
        ("sorting/steering", {"deltas": "0,01"}, "ambiguous comma"),
        ("sorting/initial_scale", {"scales": "0,5"}, "ambiguous comma"),
        ("sorting/gaps", {"n_events": "1.000"}, "ambiguous separator"),
    ],
)
def test_parameters_that_could_be_misread_are_refused(chapter, changes, cause):
    with pytest.raises(ValueError, match=cause):
        start(chapter, **changes)


def test_seeds_edited_by_hand_mark_the_verdict():
    start("sorting/two_algorithms", seeds="0-7", n_sequences=1000)
    nb.score("S03", nb.population(), lead=CLEAR, half=CLEAR)
    assert (result("S03").verdict, result("S03").changes) == (REPRODUCED, "seeds = 0-7")
    assert result("S03").n_models == 8


def test_too_few_seeds_give_the_figures_and_no_verdict(capsys):
    start("sorting/two_algorithms", seeds="0-6")
    nb.score("S03", nb.population(), lead=CLEAR, half=CLEAR)
    assert (result("S03").verdict, result("S03").measured) == (NOT_RUN, 0.2)
    nb.answer(nb.holds("S03"), "Yes.", "No.", "It is 0.2.", "It is nan.")
    answer = capsys.readouterr().out.strip().splitlines()[-1]
    assert answer.startswith("**This run cannot say: too few seeds")
    assert answer.endswith("It is 0.2.")


def test_a_sweep_needs_enough_seeds_for_each_value():
    start("sorting/capacity", seeds="0-2", n_sequences=50)
    nb.score("S29", nb.sweep(nb.plan("sorting/width")), fall=CLEAR)
    assert "8 for each value, and this run has 3" in result("S29").finding


def test_a_model_that_has_not_learned_supports_only_the_claim_that_needs_no_model():
    start("digits/ablation", seeds="0", steps=1, d_model=16, n_layers=3, n_heads=2)
    nb.models()
    nb.score("D11", accuracy=0.016)
    nb.score("D07", quotient=0.5, power=0.25, answer=0.33)
    assert (result("D11").verdict, result("D07").verdict) == (NOT_RUN, REPRODUCED)
    assert "did not learn" in result("D11").finding


def test_one_circuit_cannot_agree_with_itself():
    start("digits/circuit", seeds="0")
    nb.score("D19", nb.models(), overlap=1.0, shared=17, published=17)
    assert result("D19").verdict == NOT_RUN


def test_one_condition_of_a_claim_can_be_asked_for():
    nb.start({})
    nb.score("S14", inside=0.99, slope=0.1, spaced_slope=0.5, spaced_inside=0.99)
    assert (nb.holds("S14"), nb.meets("S14", "inside"), nb.meets("S14", "slope")) == (
        False,
        True,
        False,
    )


def test_another_experiment_gets_marked_cards_and_no_yes_or_no(capsys):
    start("digits/patch_route")
    nb.is_papers_experiment(False)
    nb.score("D15", kept=1.0)
    nb.answer(nb.holds("D15"), "Yes.", "No.", "All stay.")
    assert "edited" in result("D15").changes
    assert capsys.readouterr().out.endswith("here are its figures alone.** All stay.\n")


def test_a_figure_is_saved_with_the_data_of_each_panel(tmp_path, monkeypatch):
    monkeypatch.setenv(EXPORT_VARIABLE, str(tmp_path))
    left, right = pd.DataFrame({"x": [1, 2]}), pd.DataFrame({"y": [5]}, pd.Index([3], name="x"))
    nb.figure("both", style.panels()[0], {"left": left, "right": right}, "A caption.")
    assert {path.name for path in tmp_path.iterdir()} == {"both.svg", "both.pdf", "both.csv"}
    assert (tmp_path / "both.csv").read_text().split() == [
        "panel,x,y",
        "left,1,",
        "left,2,",
        "right,3,5.0",
    ]
    with pytest.raises(ValueError, match="letters and digits"):
        nb.figure("../out", style.panels()[0], left, "A caption.")
