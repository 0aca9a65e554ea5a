import errno
import json
import os
import pickle
import shutil

import pytest
import safetensors.torch
import torch

import circuitbook
from circuitbook import Transformer, read_model, write_model
from circuitbook.cli import main
from circuitbook.models.header import ModelFileError
from circuitbook.models.inventory import inventory
from circuitbook.models.store import SHIPPED, Store
from circuitbook.training.groups import catalogue, conditions
from helpers import TINY, same_weights, tiny_model


@pytest.fixture(scope="module")
def model():
    return tiny_model()


@pytest.fixture
def path(model):
    path = Store().path(TINY, 0)
    write_model(model, path)
    return path


def rewrite(path, drop=None, **changes):
    with safetensors.safe_open(path, "pt") as file:
        card = json.loads(file.metadata()["circuitbook"]) | changes
    weights = safetensors.torch.load(path.read_bytes())
    weights.pop(drop, None)
    path.write_bytes(safetensors.torch.save(weights, {"circuitbook": json.dumps(card)}))


def test_a_file_follows_format_2(path, model):
    parts = ["ln1", "attn.qkv", "attn.out", "ln2", "mlp.up", "mlp.down"]
    layers = [f"blocks.{index}.{part}" for index in (0, 1) for part in parts] + ["ln_final"]
    names = {"embed.weight"} | {
        f"{layer}.{kind}" for layer in layers for kind in ("weight", "bias")
    }
    with safetensors.safe_open(path, "pt") as file:
        assert set(file.keys()) == names
        assert file.get_tensor("blocks.0.attn.qkv.weight").dtype == torch.float16
        card = json.loads(file.metadata()["circuitbook"])
    assert (card["format"], card["seed"]) == (2, 0)
    assert card["task"] == {"name": "sorting", "vocab": 8, "length": 3}
    assert (card["model"]["n_heads"], card["model"]["activation"]) == (1, "gelu_tanh")
    assert same_weights(read_model(path), model)
    assert read_model(path).card == model.card


def test_the_untrained_network_is_the_one_that_training_started_from(model):
    assert same_weights(model.untrained(), Transformer(TINY.model, 9, seed=0).double())


DAMAGE = {
    "truncated": (lambda path: path.write_bytes(path.read_bytes()[:-10]), "incomplete"),
    "empty": (lambda path: path.write_bytes(b""), "header"),
    "pickle": (lambda path: path.write_bytes(pickle.dumps(list(range(99)))), "header"),
    "foreign": (
        lambda path: safetensors.torch.save_file({"a": torch.ones(1)}, path),
        "not written by",
    ),
    "newer": (lambda path: rewrite(path, format=3, novelty=1), "format 3"),
    "zeroed": (lambda path: path.write_bytes(path.read_bytes()[:-64] + bytes(64)), "damaged"),
    "edited": (lambda path: rewrite(path, edited=True), "changed after training"),
    "no tensor": (lambda path: rewrite(path, drop="ln_final.bias"), "ln_final.bias"),
    "other task": (lambda path: rewrite(path, task={"name": "chess"}), "Unknown task"),
    "other seed": (lambda path: rewrite(path, seed=1), "another recipe or seed"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_bad_file_is_named_and_left_alone(path, kind):
    damage, cause = DAMAGE[kind]
    damage(path)
    with pytest.raises(ModelFileError, match=cause) as caught:
        Store().read(TINY, 0)
    assert str(path) in str(caught.value)
    assert path.exists()


def test_a_full_disk_loses_no_earlier_model(path, model, monkeypatch):
    def full(descriptor):
        os.ftruncate(descriptor, 100)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*seed-0"):
        write_model(model.untrained(), path)
    assert same_weights(read_model(path), model)
    assert list(path.parent.iterdir()) == [path]


def test_a_changed_recipe_never_gets_an_old_model(path):
    assert Store().find(TINY, 0) == path
    assert Store().find(TINY, 1) is None
    assert Store().find(TINY.change(steps=61), 0) is None


def test_the_inventory_lists_good_files_beside_bad_ones(path):
    path.with_name("seed-1.safetensors").write_bytes(b"junk")
    bad, good = (row for row in inventory() if row["where"] == "stored")
    assert "seed-1.safetensors" in bad["recipe"]
    assert good["seeds"] == "0"
    assert "steps=60" in good["recipe"]


@pytest.mark.parametrize("group", catalogue())
def test_a_laptop_group_is_shipped_and_opens_whole(group):
    for condition in conditions(group):
        for seed in condition.seeds:
            assert Store().read(condition.recipe, seed).card.curve["step"]


def test_each_shipped_file_is_declared_and_is_the_only_copy():
    wanted = [each for group in catalogue() for each in conditions(group)]
    used = {Store().find(each.recipe, seed) for each in wanted for seed in each.seeds}
    assert used == set(SHIPPED.glob("*/*/*"))
    assert {path.parent for path in used} <= {SHIPPED / each.name for each in wanted}


def test_a_file_copied_to_another_seed_is_named_and_not_called_ready(capsys):
    recipe = conditions("sorting/main")[0].recipe
    copy = Store().path(recipe, 50)
    copy.parent.mkdir(parents=True)
    shutil.copyfile(Store().find(recipe, 4), copy)
    assert main(["train", "sorting/main", "--seeds", "50"]) == 1
    assert str(copy) in capsys.readouterr().err


def test_a_damaged_shipped_file_blocks_only_what_needs_it(tmp_path, monkeypatch):
    depth = conditions("sorting/depth")[0]
    for name in ("sorting/main", depth.name):
        shutil.copytree(SHIPPED / name, tmp_path / "shipped" / name)
    (tmp_path / "shipped" / depth.name / "seed-0.safetensors").write_bytes(b"cut short")
    monkeypatch.setattr("circuitbook.models.store.SHIPPED", tmp_path / "shipped")
    assert circuitbook.load("sorting/main", 0).seed == 0
    with pytest.raises(ValueError, match=r"seed-0\.safetensors"):
        circuitbook.load(depth.name, 0)


def test_a_weight_that_float16_cannot_hold_is_refused_before_writing(tmp_path):
    model, path = tiny_model(), tmp_path / "model.safetensors"
    write_model(model, path)
    good = path.read_bytes()
    model.embed.weight[0, 0] = 1e5
    with pytest.raises(ValueError, match=r"embed\.weight does not fit"):
        write_model(model, path)
    assert path.read_bytes() == good


def test_a_model_whose_weights_were_changed_is_written_as_edited(tmp_path):
    model = tiny_model(snapshots=20)
    model.blocks[0].attn.out.weight.zero_()
    write_model(model, tmp_path / "mine")
    again = read_model(tmp_path / "mine")
    assert (again.card.edited, again.card.curve, again.kept_steps) == (True, {}, [60])
    assert same_weights(again, model)
    write_model(again, tmp_path / "copy")
    assert read_model(tmp_path / "copy").card.edited


def test_a_file_of_the_first_format_is_edited_only_once_it_has_been(tmp_path):
    model = circuitbook.load("sorting/main", 0)
    assert model.card.format == 1
    write_model(model.float(), tmp_path / "same")
    assert read_model(tmp_path / "same").card == model.card.replace(format=2)
    model.ln_final.bias.add_(1)
    write_model(model, tmp_path / "other")
    assert read_model(tmp_path / "other").card.edited


CHANGES = {
    "mlp.up was replaced": lambda block: setattr(block.mlp, "up", Wider(8, 24).double()),
    "mlp.gelu was replaced": lambda block: setattr(block.mlp, "gelu", torch.nn.Identity()),
    "attn.scale was changed": lambda block: setattr(block.attn, "scale", 0),
    "ln1.eps was changed": lambda block: setattr(block.ln1, "eps", 1e-6),
    "hook on blocks.1.mlp": lambda block: block.mlp.register_forward_hook(lambda *a: 0 * a[2]),
    "hook on blocks.1.ln1": lambda block: block.ln1.register_forward_pre_hook(lambda *_: None),
    "A patched method": lambda block: setattr(block.ln2, "forward", lambda x: x),
    "its card's shape": lambda block: setattr(block, "ln2", torch.nn.Identity()),
}


class Wider(torch.nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize("cause", CHANGES)
def test_a_change_that_a_file_cannot_hold_is_refused_before_writing(cause, path, model):
    changed = read_model(path)
    CHANGES[cause](changed.blocks[1])
    with pytest.raises(ValueError, match=cause):
        write_model(changed, path)
    with pytest.raises(ValueError, match=cause):
        circuitbook.train(TINY, start=changed)
    assert same_weights(read_model(path), model)


def test_a_model_whose_hook_was_removed_is_written(path):
    model = read_model(path)
    model.blocks[0].register_forward_hook(lambda *a: 0 * a[2]).remove()
    write_model(model, path)
    assert not read_model(path).card.edited


def test_a_card_is_not_taken_for_a_recipe(model):
    for recipe, start in ((model.card, None), (TINY, model.card)):
        with pytest.raises(ValueError, match=r"Give card\.recipe"):
            circuitbook.train(recipe, start=start)
