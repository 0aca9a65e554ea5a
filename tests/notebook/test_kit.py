"""The kit, called as a chapter calls it, but with no kernel."""

import pandas as pd
import pytest
import torch

import circuitbook
from circuitbook import notebook as nb
from circuitbook.analysis.statistics import Estimate
from circuitbook.claims.result import INCONCLUSIVE, NOT_REPRODUCED, NOT_RUN, REPRODUCED
from circuitbook.interventions import ForceAttention, RemoveAttention
from circuitbook.notebook import cell_outputs, loading, plots, style
from circuitbook.notebook.comparison import run_quietly
from circuitbook.notebook.environment import EXPORT_VARIABLE
from circuitbook.notebook.run import current_run
from circuitbook.notebook.sources import default_parameters

CLEAR = Estimate(0.2, 0.1, 0.3)


def start(chapter, **changes):
    namespace = default_parameters(chapter) | changes
    nb.start(namespace, chapter)
    return namespace


def result(id):
    return current_run().results[id]


def test_a_setting_that_the_parameters_cell_does_not_list_takes_effect():
    start("sorting/two_algorithms", n_layers=3)
    assert nb.recipe(group=nb.nearest("sorting/mechanism")).model.n_layers == 3


@pytest.mark.parametrize(
    ("changes", "vocab"),
    [
        ({}, 512),
        ({"n_sequences": 50, "seeds": "None"}, 512),
        ({"seeds": 0}, 96),
        ({"d_model": 48}, 96),
        ({"seeds": 0, "group": "sorting/paper-size"}, 256),
    ],
)
def test_seeds_or_a_recipe_setting_with_no_group_choose_the_small_sorters(changes, vocab):
    start("sorting/hijacks", **changes)
    assert nb.recipe(group=nb.nearest("sorting/mechanism")).task.vocab == vocab


def test_only_a_case_that_a_lab_can_run_is_linked(capsys):
    held, other = (circuitbook.load("sorting/main"), circuitbook.load("sorting/width-24"))
    tokens = held.task.encode([9, 3, 40]).inputs

    def force(key):
        return tokens, [ForceAttention(1, [4], torch.tensor([[key]]))]

    cases = {"decoy": force(2), "successor": force(0), "first": (tokens, [RemoveAttention(0)])}
    nb.in_lab([other], cases)
    nb.in_lab([held], cases)
    assert capsys.readouterr().out.split() == [
        "../lab/sorting.html?list=9+3+40&experiment=hijack-second&after=3&decoy=40"
        "&group=sorting%2Fmain&seeds=0"
    ]


def test_another_scale_keeps_the_seeds_and_the_group():
    start("sorting/setup", seeds="1", scale="smoke")
    assert nb.recipe(group=nb.nearest("sorting/mechanism")).task.vocab == 20
    assert nb.plan("sorting/main").conditions[0].seeds == (1,)


def test_parameters_are_read_once_and_other_variables_are_the_readers_own():
    namespace = start("sorting/setup", seed=3, rate=0.5, gaps=pd, dropout=print)
    namespace["d_model"] = 48
    assert nb.recipe(group=nb.nearest("sorting/mechanism")).model.d_model == 64


def test_running_the_set_up_again_takes_a_new_parameter_but_no_later_variable():
    namespace = {"seeds": "0-1"}
    nb.start(namespace)
    namespace |= {"length": 4, "value": "mine", "steps": 9}
    namespace["In"] = ["", "length = 4", "seeds = '0-1'\nsteps = 9", "import os", "nb.start(…)"]
    assert nb.start(namespace).seeds == (0, 1)
    assert nb.recipe_changes() == {"steps": 9}


@pytest.mark.parametrize(
    ("chapter", "given", "needed"),
    [
        *((f"sorting/{name}", 64, 2 * 96) for name in ("setup", "two_algorithms", "steering")),
        *((f"sorting/{name}", 64, 2 * 96) for name in ("initial_scale", "depth", "heads")),
        ("sorting/training_length", 64, 2 * 96),
        ("beyond/transplant", 64, 2 * 96),
        ("sorting/minimum", 64, 32 * 16 + 1),
        ("sorting/coins", 64, 72 + 1 + 8),
    ],
)
def test_too_few_positions_for_longer_lists_are_refused_before_training(
    chapter, given, needed, monkeypatch
):
    monkeypatch.setattr(loading, "obtain", lambda *_: pytest.fail("It went on to the models"))
    parameters = {"vocab": 96, "n_positions": given}
    if "training_length" not in chapter:
        parameters["length"] = 16
    with pytest.raises(ValueError, match=f"n_positions must be at least {needed}, not {given}"):
        run_quietly(chapter, parameters)
    with pytest.raises(pytest.fail.Exception):
        run_quietly(chapter, parameters | {"n_positions": needed})


def test_compare_shows_a_second_groups_verdicts_and_leaves_the_run_alone(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv(EXPORT_VARIABLE, str(tmp_path))
    start("sorting/smoothness", seeds="0-7", compare="sorting/width-24", n_sequences=100)
    run = current_run()
    measured = dict.fromkeys(nb.claim("S17").rows, 0.25)
    nb.score("S17", nb.population("sorting/main"), **measured)
    capsys.readouterr()
    nb.answer(True, "Yes.", "No.")
    answer, heading, row = capsys.readouterr().out.strip().splitlines()
    assert (answer, heading) == ("**Yes.**", "claim,measure,sorting/width-24,this run")
    assert row.startswith("S17,") and row.count("0.250") == 1
    assert current_run() is run and not list(tmp_path.glob("*.svg"))


@pytest.mark.parametrize(
    ("index", "rows"),
    [
        (["intact", "ablated"], ["index,x", "intact,1", "ablated,2"]),
        ([8, 16], ["index,x", "8,1", "16,2"]),
        ([["a", "a"], [0, 1]], ["level_0,level_1,x", "a,0,1", "a,1,2"]),
        (pd.RangeIndex(2, name="layer"), ["layer,x", "0,1", "1,2"]),
        (None, ["x", "1", "2"]),
    ],
)
def test_row_labels_are_kept_in_a_table_and_in_a_figures_data(
    index, rows, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv(EXPORT_VARIABLE, str(tmp_path))
    frame = pd.DataFrame({"x": [1, 2]}, index)
    nb.table(frame)
    assert capsys.readouterr().out.split("\n")[1:3] == rows[1:]
    nb.figure("own", style.panels()[0], frame, "A caption.")
    assert (tmp_path / "own.csv").read_text().split() == rows


def test_a_figures_data_may_be_grouped_in_any_way(tmp_path, monkeypatch):
    monkeypatch.setenv(EXPORT_VARIABLE, str(tmp_path))
    frame = pd.DataFrame({"seed": [7, 7], "x": [1, 3]})
    panels = {
        "summary": frame.groupby("seed").agg({"x": ["min", "max"]}),
        "counts": frame.groupby("seed").agg({"seed": "count"}),
    }
    for panel in panels.values():
        nb.table(panel)
    nb.figure("own", style.panels()[0], panels, "A caption.")
    summary, counts = (row.dropna() for _, row in pd.read_csv(tmp_path / "own.csv").iterrows())
    assert dict(summary) == {"panel": "summary", "seed": 7, "x min": 1, "x max": 3}
    assert dict(counts) == {"panel": "counts", "seed (row)": 7, "seed": 2}


@pytest.mark.parametrize(
    ("chapter", "changes", "cause"),
    [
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


def test_other_seeds_are_a_replication_and_are_labelled():
    start("sorting/two_algorithms", seeds="0-23", n_sequences=100)
    nb.score("S03", nb.population(nb.nearest("sorting/mechanism")), lead=CLEAR, half=CLEAR)
    assert (result("S03").verdict, result("S03").n_models) == (REPRODUCED, 24)
    assert result("S03").parameters == {
        "seeds": "0-23",
        "group": "sorting/main",
        "n_sequences": "100",
    }


def test_few_models_of_a_type_are_inconclusive_unless_their_share_is_the_measure(capsys):
    start("sorting/two_algorithms", seeds="0-7")
    population = nb.population(nb.nearest("sorting/mechanism"))
    nb.score("S03", population, lead=CLEAR, half=CLEAR)
    nb.score("S22", population.of_type("two-stage"), agrees=0.1, both=0.1)
    nb.score("S29", population.where(population.table.seed < 3), fall=CLEAR)
    assert (result("S03").verdict, result("S03").registered) == (INCONCLUSIVE, REPRODUCED)
    assert (result("S22").verdict, result("S22").registered) == (INCONCLUSIVE, NOT_REPRODUCED)
    assert (result("S22").n_models, result("S29").verdict) == (3, REPRODUCED)
    nb.answer(nb.holds("S03"), "Yes.", "No.")
    assert (
        "**Inconclusive: a verdict needs 8 models of each kind, and one kind has only 3"
        in capsys.readouterr().out
    )


def test_a_comparison_whose_other_type_never_appeared_is_a_miss():
    start("sorting/two_algorithms", group="sorting/relative-scale-0.01_0.05")
    nb.score(
        "S03", nb.population(nb.nearest("sorting/mechanism")), lead=float("nan"), half=float("nan")
    )
    assert result("S03").verdict == NOT_REPRODUCED
    assert "never appeared" in result("S03").finding


def test_a_verdict_rests_on_the_models_that_it_is_handed():
    nb.start({"stop_at": 1, "seeds": "0", "d_model": 16, "n_layers": 2, "n_heads": 2})
    failed, good = nb.models("digits/main"), circuitbook.load("digits/companion")
    nb.score("D11", good, accuracy=0.3)
    assert (result("D11").verdict, result("D11").n_models) == (REPRODUCED, 1)
    nb.score("D11", [good, *failed], accuracy=0.3)
    nb.score("D07", failed, quotient=0.5, power=0.25, answer=0.33)
    assert (result("D11").verdict, result("D07").verdict) == (NOT_RUN, REPRODUCED)
    assert "1 of 2 models did not learn" in result("D11").finding
    with pytest.raises(ValueError, match="Name the models"):
        nb.score("D11", accuracy=0.3)


def test_a_readers_claim_cannot_take_an_id_of_the_books():
    nb.start({})
    own = nb.Claim(id="D11", statement="So.", source="me", values={"x": ["x", "> 0"]})
    with pytest.raises(ValueError, match="another id"):
        nb.score(own, circuitbook.load("digits/companion"), x=1)


def test_too_few_seeds_give_the_figures_and_no_verdict(capsys):
    start("sorting/two_algorithms", seeds="0-6")
    nb.score("S03", nb.population(nb.nearest("sorting/mechanism")), lead=CLEAR, half=CLEAR)
    assert (result("S03").verdict, result("S03").measured) == (NOT_RUN, 0.2)
    nb.answer(nb.holds("S03"), "Yes.", "No.", "It is 0.2.", "Ask nan.")
    answer = " ".join(capsys.readouterr().out.strip().splitlines()[-3:])
    assert answer.startswith("**This run cannot say: too few seeds")
    assert answer.endswith("It is 0.2. Ask nan.")


def test_a_sweep_needs_enough_seeds_for_each_value():
    start("sorting/capacity", seeds="0-2", n_sequences=50)
    nb.score("S29", nb.sweep(nb.plan("sorting/width")), fall=CLEAR)
    assert "8 for each value, and this run has 3" in result("S29").finding


def test_one_circuit_cannot_agree_with_itself():
    start("digits/circuit", seeds="0")
    nb.score("D19", nb.models(), overlap=1.0, shared=17, published=17)
    assert result("D19").verdict == NOT_RUN


def test_one_condition_of_a_claim_can_be_asked_for():
    nb.start({"n_sequences": 50})
    nb.score(
        "S14",
        nb.population("sorting/main"),
        inside=0.99,
        slope=0.1,
        spaced_slope=0.5,
        spaced_inside=0.99,
    )
    assert (nb.holds("S14"), nb.meets("S14", "inside"), nb.meets("S14", "slope")) == (
        False,
        True,
        False,
    )


def test_another_experiment_gets_no_verdict_and_no_yes_or_no(capsys):
    start("digits/patch_route")
    nb.is_papers_experiment(False)
    nb.score("D15", nb.models(), kept=1.0)
    nb.answer(nb.holds("D15"), "Yes.", "No.", "All stay.")
    assert (result("D15").verdict, result("D15").measured) == (NOT_RUN, 1)
    assert capsys.readouterr().out.endswith("here are its figures alone.**\nAll stay.\n")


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
    with pytest.raises(ValueError, match="Two figures"):
        nb.figure("both", style.panels()[0], left, "A caption.")


def test_a_verdict_is_labelled_only_with_settings_that_its_models_have():
    nb.start({"steps": 1, "d_model": 32})
    nb.score("S02", circuitbook.load_all("sorting/main", "0-7"), highest=0.0)
    assert result("S02").parameters == {"d_model": "32"}


def test_a_caption_and_a_figures_data_stay_text(tmp_path, monkeypatch):
    shown = []
    monkeypatch.setenv(EXPORT_VARIABLE, str(tmp_path))
    monkeypatch.setattr(cell_outputs, "display", shown.append)
    data = pd.DataFrame({"=head": ["=1+1", "@a", "-0.5"], "n": [-1, 2, 3]})
    nb.figure("own", style.panels()[0], data, "<script>x</script> `a<b` B<sup>D</sup>, 1 < 2")
    expected = "&lt;script>x&lt;/script> `a<b` B<sup>D</sup>, 1 < 2"
    assert shown[-1].forms["text/markdown"] == expected
    assert (tmp_path / "own.csv").read_text().split() == ["'=head,n", "'=1+1,-1", "'@a,2", "-0.5,3"]


def test_strips_draw_models_of_any_type():
    ax, frame = style.panels()[1], pd.DataFrame({"type": ["learned", "mine"], "y": [0.25, 0.5]})
    plots.strips(ax, frame, {"y": "y"})
    assert [points.get_offsets()[0, 1] for points in ax.collections] == [0.25, 0.5]


def test_papermills_cell_is_checked_and_a_readers_own_heading_is_not():
    def after(*cells, chapter=None):
        nb.start({"In": ["", *cells, "nb.start(globals())"]}, chapter)

    after("import torch\nx = 1", "# Parameters\nfactor = 2")
    after("factor = 1", "# Parameters\nfactor = 2\nn_layers = 3")
    with pytest.raises(ValueError, match="Did you mean 'factor'"):
        after("factor = 1", "# Parameters\nfacter = 2")
    with pytest.raises(ValueError, match=r"'Steps'\. Did you mean 'steps'"):
        after("import os\nseeds = None", "# Parameters\nSteps = 2", chapter="sorting/setup")


def test_an_audit_that_comes_last_shows_the_models_and_then_each_claims_latest_card(capsys):
    nb.start(default_parameters("digits/ablation"), "digits/ablation", audit_last=True)
    loaded = circuitbook.load("digits/companion")
    nb.score("D11", loaded, accuracy=0.9)
    nb.models("digits/companion")
    nb.score("D11", loaded, accuracy=0.3)
    assert nb.holds("D11")
    assert not capsys.readouterr().out

    nb.audit()
    models, card = capsys.readouterr().out.splitlines()
    assert models.startswith("digits/companion at laptop scale")
    assert card.startswith("D11 in this run: reproduced, 0.300")

    nb.score("D11", loaded, accuracy=0.2)
    assert capsys.readouterr().out.startswith("D11 in this run: reproduced, 0.200")


def test_an_audit_is_refused_where_the_cards_were_shown_at_once():
    start("digits/ablation")
    with pytest.raises(RuntimeError, match="audit_last=True"):
        nb.audit()


def test_an_answer_gives_the_reason_of_the_claim_that_it_rests_on(capsys):
    start("sorting/two_algorithms")
    few = circuitbook.load_all("sorting/main", "0-2")
    nb.score("S02", few[:2], highest=0.0)
    nb.score("S01", few, clustered=1.0, smaller=0.3)
    capsys.readouterr()
    nb.answer(nb.holds("S01"), "Yes.", "No.")
    assert "this run has 3" in capsys.readouterr().out
