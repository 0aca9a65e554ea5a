"""The authors' files. GPT-2 is checked against its own library in tests/installed."""

import json
import os

import pytest
import torch

import circuitbook
from checkpoints import DIGITS, SORTING, digit_checkpoint, plain_logits, sorter_checkpoint
from circuitbook import notebook as nb
from circuitbook.notebook.paths import default_parameters
from circuitbook.notebook.state import running
from circuitbook.papers import digits
from helpers import tiny_model


def saved(content, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(content, path)
    return path


def test_a_digit_model_gives_its_layouts_logits_and_keeps_its_own_split(tmp_path):
    content = digit_checkpoint()
    model = circuitbook.import_model(
        saved(content, tmp_path / "model_t_l2_mby_NB_intersection_pTrue_s42_best.pt")
    )
    tokens = model.held_out(20).inputs
    torch.testing.assert_close(
        model(tokens), plain_logits(content["model_state"], DIGITS, tokens, 12, "none")
    )
    number, base, _ = digits.held_out(model, "test").T
    assert (model.seed, set(base), set(number)) == (42, {7, 11}, set(range(500, 600)))


@pytest.mark.parametrize(("without_pos", "n_heads"), [(True, 1), (False, 2)])
def test_a_sorter_gives_its_layouts_logits(tmp_path, without_pos, n_heads):
    content = sorter_checkpoint(without_pos=without_pos, n_heads=n_heads)
    model = circuitbook.import_model(saved(content, tmp_path / "seed3" / "final.pt"))
    tokens = model.held_out(20).inputs
    expected = plain_logits(
        content["model_state_dict"], SORTING, tokens, n_heads, "tanh", not without_pos
    )
    torch.testing.assert_close(model(tokens), expected)
    assert (model.seed, model.task.vocab, model.task.length) == (3, 20, 4)


@pytest.mark.parametrize(
    ("make", "part", "changes", "cause"),
    [
        (
            digit_checkpoint,
            "model_state",
            {"blocks.1.mlp.fc2.bias": None},
            "blocks.1.mlp.fc2.bias is missing",
        ),
        (digit_checkpoint, "model_state", {"head.bias": torch.zeros(15)}, "left over: head.bias"),
        (
            digit_checkpoint,
            "model_state",
            {"pos_emb.weight": torch.zeros(12, 24)},
            "pos_emb.weight has the shape",
        ),
        (digit_checkpoint, "split_info", {"mode": "by_N"}, "mode 'by_N'"),
        (sorter_checkpoint, "model_config", {"use_mlp": False}, "use_mlp = False"),
        (sorter_checkpoint, "model_config", {"use_final_LN": False}, "use_final_LN = False"),
        (sorter_checkpoint, "model_state_dict", {"lm_head.weight": torch.zeros(21, 8)}, "not tied"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_by_name(tmp_path, make, part, changes, cause):
    content = make()
    content[part] = {k: v for k, v in (content[part] | changes).items() if v is not None}
    with pytest.raises(ValueError, match=f"odd.pt: .*{cause}"):
        circuitbook.import_model(saved(content, tmp_path / "odd.pt"))


def test_no_code_in_a_file_runs(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ValueError, match="no code in it is run"):
        circuitbook.import_model(
            saved(digit_checkpoint() | {"epoch": MakesAFolder()}, tmp_path / "m.pt")
        )
    assert not (tmp_path / "ran").exists()


def test_another_architecture_is_not_taken_for_gpt2(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(ValueError, match="model_type = 'bert'"):
        circuitbook.import_model(tmp_path)


def test_read_model_points_to_the_importer(tmp_path):
    with pytest.raises(ValueError, match="import_model"):
        circuitbook.read_model(saved(digit_checkpoint(), tmp_path / "m.pt"))


def start(chapter, **changes):
    nb.start(default_parameters(chapter) | changes, chapter)


@pytest.mark.parametrize(
    ("path", "seeds"), [("", [1, 2]), ("*/final.pt", [1, 2]), ("seed2/final.pt", [2])]
)
def test_a_chapter_takes_a_folder_a_glob_or_a_file_and_marks_its_verdicts(tmp_path, path, seeds):
    folder = tmp_path / "My Models"
    for seed in (1, 2):
        saved(sorter_checkpoint(), folder / f"seed{seed}" / "final.pt")
    start("sorting/two_algorithms", models=f" {folder / path} ")
    assert nb.recipe().task.vocab == 20
    assert list(nb.population().table.seed) == seeds
    nb.score("S02", highest=0.0)
    assert f"models = {folder}" in running().results["S02"].changes.replace("  ", " ")


def test_files_that_share_a_seed_stay_apart_and_mixed_shapes_are_refused(tmp_path):
    saved(sorter_checkpoint(), tmp_path / "theirs.pt")
    circuitbook.write_model(tiny_model(), tmp_path / "ours.safetensors")
    start("sorting/clean_up", models=str(tmp_path))
    assert nb.grid().table[["seed", "vocab"]].values.tolist() == [[0, 8], [1, 20]]
    start("sorting/gaps", models=str(tmp_path))
    with pytest.raises(ValueError, match="studies one shape"):
        nb.recipe()


@pytest.mark.parametrize(
    ("changes", "cause"), [({}, "no model file"), ({"steps": 5}, "already trained")]
)
def test_a_mistake_in_models_is_named(tmp_path, changes, cause):
    with pytest.raises(ValueError, match=cause):
        start("sorting/gaps", models=str(tmp_path / "*.pt"), **changes)
        nb.recipe()
