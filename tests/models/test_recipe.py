import pytest

import circuitbook
from circuitbook import Recipe, Training
from circuitbook.training.groups import SCALES, catalogue, conditions
from helpers import TINY


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"length": 9}, r"K = 9\) cannot exceed vocab"),
        ({"learning_rate": "nan"}, "learning_rate.*finite"),
        ({"learning_rate": float("inf")}, "learning_rate.*finite"),
        ({"n_heads": 3}, "must divide"),
        ({"layer_scales": 0.1}, "each of 2 layers"),
        ({"n_positions": 4}, "needs 6"),
        ({"steps": 2.5}, "steps"),
        ({"stop_at": 61}, "past the run's steps = 60"),
        ({"snapshots": "10, 50", "stop_at": 40}, "step 50, but the run ends at 40"),
        ({"snapshots": "-1"}, "snapshots"),
        ({"d_model": 2048, "snapshots": "0-60"}, "snapshots hold"),
        ({"d_modle": 8}, "Did you mean 'd_model'"),
        ({"vocab": 10**9}, "vocab.*65536"),
        ({"d_model": 4096, "n_layers": 64}, "parameters is past the limit"),
        ({"vocab": 4096, "length": 4096, "batch_size": 4096}, "activations, past the limit"),
    ],
)
def test_impossible_recipes_name_the_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        TINY.change(**settings)


def test_every_setting_changes_the_key():
    changes = {
        "vocab": 9, "length": 4, "n_layers": 3, "d_model": 16, "n_heads": 2, "mlp_ratio": 4,
        "activation": "gelu", "n_positions": 8, "tied": False, "dropout": 0.1, "init_scale": 0.02,
        "layer_scales": (0.01, 0.02), "steps": 61, "batch_size": 9, "optimizer": "muon",
        "learning_rate": 0.01, "final_rate": 0, "warmup_steps": 6, "schedule": "linear",
        "hold": 0.5, "betas": (0.9, 0.99), "weight_decay": 0.1, "clip_norm": 1, "data_seed": 1,
        "keep": "best", "curve_points": 4, "curve_ablations": False, "bottleneck": 3,
        "snapshots": "10, 20", "stop_at": 0,
    }  # fmt: skip
    assert changes.keys() == TINY.settings.keys()
    keys = {TINY.change(**{name: value}).key for name, value in changes.items()}
    assert len(keys - {TINY.key}) == len(changes)


def test_keys_are_stable_and_equal_for_equal_models():
    assert TINY.key == "916714df5b813268"  # another value would orphan every user's store
    assert TINY.change(layer_scales=(0.01, 0.01)).key == TINY.key
    assert Recipe.model_validate_json(TINY.model_dump_json()) == TINY


def test_schedules():
    cosine = Training(steps=110, warmup_steps=10, learning_rate=1, final_rate=0.2)
    assert [cosine.rate(step) for step in (0, 9, 60, 110)] == pytest.approx([0.1, 1, 0.6, 0.2])
    linear = cosine.replace(schedule="linear", steps=100, hold=0.6, final_rate=0)
    assert [linear.rate(step) for step in (59, 70, 100)] == pytest.approx([1, 0.75, 0])


def test_the_paper_scale_is_the_sorting_papers_recipe():
    (main,) = conditions("sorting/main", "paper")
    published = {
        "vocab": 256, "length": 16, "d_model": 64, "n_layers": 2, "n_heads": 1, "mlp_ratio": 3,
        "activation": "gelu_tanh", "n_positions": 0, "tied": True, "init_scale": 0.01,
        "steps": 60_000, "batch_size": 4096, "learning_rate": 0.03, "warmup_steps": 200,
        "final_rate": 1e-6, "betas": (0.9, 0.95), "weight_decay": 0, "clip_norm": 0,
        "data_seed": 1337,
    }  # fmt: skip
    assert published.items() <= main.recipe.settings.items()


@pytest.mark.parametrize("scale", SCALES)
def test_no_group_uses_a_pilot_seed(scale):
    for group in catalogue():
        for condition in conditions(group, scale):
            pilots = {seed >= 1000 and seed != 1337 for seed in condition.seeds}
            assert pilots == {group == "minimum/search"}  # which reports pilots, and scores nothing


def test_a_seed_keeps_its_recipe_in_a_group_that_mixes_two():
    equal, steered = conditions("sorting/paper-size", "laptop", "3-4, 9")
    assert (equal.seeds, equal.recipe.model.scales) == ((3, 9), (0.01, 0.01))
    assert (steered.seeds, steered.recipe.model.scales) == ((4,), (0.02, 0.01))


def test_a_pool_retrains_only_its_first_group():
    assert conditions("sorting/grid") == conditions("sorting/main")
    assert len(conditions("sorting/all-shapes")) == 3
    assert conditions("sorting/all-shapes", "laptop", 9) == conditions("sorting/main", "laptop", 9)


def test_sweeps_share_the_models_of_conditions_that_coincide():
    names = "relative-scale-0.01_0.01", "common-scale-0.01", "width-32"
    assert len({conditions(f"sorting/{name}")[0].recipe.key for name in names}) == 1


def test_a_misspelt_group_names_the_nearest():
    with pytest.raises(ValueError, match="Did you mean 'sorting/main'"):
        conditions("sortng/mian")


@pytest.mark.parametrize("typed", ["40, 10", "[10,40]", (10, 40, 10), "1e1 4e1"])
def test_snapshots_as_people_type_them(typed):
    assert TINY.change(snapshots=typed) == TINY.change(snapshots=[10, 40])


@pytest.mark.parametrize("steps", [60, 200, 201])
def test_a_run_that_would_end_at_its_peak_rate_is_refused(steps):
    with pytest.raises(ValueError, match="warmup_steps = 200"):
        circuitbook.train(TINY.change(steps=steps, warmup_steps=200))


@pytest.mark.parametrize("schedule", ["cosine", "linear"])
def test_the_shortest_run_that_is_allowed_ends_near_its_final_rate(schedule):
    plan = Training(steps=223, schedule=schedule)
    plan.require_fall()
    assert plan.rate(222) < 0.05 * plan.learning_rate


def test_a_groups_settings_reach_its_start_only_if_they_shape_the_network():
    (changed,) = conditions("sorting/mechanism", "laptop", None, d_model=48, length=8, steps=500)
    start = changed.recipe.start
    assert (start.model.d_model, start.task.length) == (48, 8)
    assert start.training == Training(steps=100_000, stop_at=300)
    assert conditions("sorting/mechanism")[0].recipe.change(d_model=48, length=8, steps=500) == (
        changed.recipe
    )
