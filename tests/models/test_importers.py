"""The authors' files. GPT-2 is checked against its own library in tests/installed."""

import json
import os

import pytest
import safetensors.torch
import torch

import circuitbook
from checkpoints import (
    DIGITS,
    SORTING,
    digit_checkpoint,
    plain_logits,
    random_state,
    sorter_checkpoint,
)
from circuitbook import notebook as nb
from circuitbook.notebook.own_models import find_files, one_a_run
from circuitbook.notebook.run import current_run
from circuitbook.notebook.sources import default_parameters
from circuitbook.papers import digits
from helpers import tiny_model


def saved(content, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(content, path)
    return path


def test_a_digit_model_gives_its_layouts_logits_and_keeps_its_own_split(tmp_path):
    content = digit_checkpoint()
    model = circuitbook.import_model(
        saved(content, tmp_path / "model_t_l2_mby_NB_intersection_pTrue_s42_best.pt"), 4
    )
    tokens = model.held_out(20).inputs
    torch.testing.assert_close(
        model(tokens), plain_logits(content["model_state"], DIGITS, tokens, 4, "none")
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
        (digit_checkpoint, "model_state", {"ln_f.bias": torch.zeros(24).char()}, "quantised"),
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
        circuitbook.import_model(saved(content, tmp_path / "odd.pt"), n_heads=1)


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
    snapshots(folder, ["seed1/final.pt", "seed2/final.pt"])
    start("sorting/two_algorithms", models=f" {folder / path} ")
    assert nb.recipe().task.vocab == 20
    assert list(nb.population().table.seed) == seeds
    nb.score("S02", nb.population(), highest=0.0)
    assert current_run().results["S02"].parameters["models"].strip() == str(folder / path)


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


def test_a_digit_model_has_twelve_heads_only_at_the_authors_width(tmp_path):
    theirs = saved(digit_checkpoint(384, 1), tmp_path / "theirs.pt")
    assert circuitbook.import_model(theirs).config.n_heads == 12
    with pytest.raises(ValueError, match="give n_heads"):
        circuitbook.import_model(saved(digit_checkpoint(), tmp_path / "mine.pt"))
    with pytest.raises(ValueError, match="n_heads = 1, not 2"):
        circuitbook.import_model(saved(sorter_checkpoint(), tmp_path / "sorter.pt"), n_heads=2)


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        ("seed3/ckpt_s20000.pt", 3),
        ("iseed2_dseed1337.pt", 2),
        ("s42.pt", 42),
        ("M_S5.PT", 5),
        ("seed7/k4/final.pt", 7),
        ("ckpt_s20000.pt", 0),
    ],
)
def test_a_seed_is_read_from_the_path(tmp_path, name, seed):
    assert circuitbook.import_model(saved(sorter_checkpoint(), tmp_path / name)).seed == seed


def snapshots(folder, names, **stored):
    """A file for each name, with weights of its own."""
    for index, name in enumerate(names):
        content = sorter_checkpoint() | {key: values[index] for key, values in stored.items()}
        content["model_state_dict"]["transformer.ln_f.bias"] += index
        saved(content, folder / name)
    return [path.relative_to(folder).as_posix() for path in one_a_run(find_files(str(folder)))]


@pytest.mark.parametrize(
    ("kept", "other"),
    [
        ("seed1/std0p01_iseed1__ckpt100000.pt", "seed1/std0p01_iseed1__ckpt95000.pt"),
        ("t_s0_best.pt", "t_s0_last.pt"),
        ("s3/best.pt", "s3/last.pt"),
        ("seed3/checkpoint-40000/model.pt", "seed3/checkpoint-5000/model.pt"),
        ("seed3_10000steps.pt", "seed3_5000steps.pt"),
        ("final.pt", "ckpt10000.pt"),
        ("epoch=10-loss=0.2.pt", "epoch=9-loss=0.5.pt"),
    ],
)
def test_a_run_counts_once(tmp_path, kept, other):
    assert set(snapshots(tmp_path / "theirs", [kept, other, "M_S5.PT"])) == {kept, "M_S5.PT"}


def test_files_that_store_different_seeds_are_different_runs(tmp_path):
    names = [f"checkpoint_{seed}.pt" for seed in range(3)]
    assert snapshots(tmp_path, names, init_seed=[None, 1, 2]) == names


def test_files_that_may_be_one_run_are_refused(tmp_path):
    with pytest.raises(ValueError, match="same shape and seed"):
        snapshots(tmp_path / "steps", ["model_seed0_5000.pt", "model_seed0_10000.pt"])
    copies = [saved(sorter_checkpoint(), tmp_path / name) for name in ("s1.pt", "s2.pt")]
    with pytest.raises(ValueError, match="same weights"):
        one_a_run(copies)


def test_a_checkpoint_is_never_written_over(tmp_path):
    path = saved(sorter_checkpoint(), tmp_path / "theirs.pt")
    before = path.read_bytes()
    with pytest.raises(ValueError, match="End it in"):
        circuitbook.write_model(circuitbook.import_model(path), path)
    assert path.read_bytes() == before


def test_a_compiled_models_names_load_and_half_a_file_is_named(tmp_path):
    content = sorter_checkpoint()
    state = {f"_orig_mod.{name}": x for name, x in content["model_state_dict"].items()}
    path = saved(content | {"model_state_dict": state}, tmp_path / "m.pt")
    assert (
        circuitbook.import_model(path).embed.weight.float().equal(state["_orig_mod.lm_head.weight"])
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=r"m\.pt is cut short"):
        circuitbook.import_model(path)


@pytest.fixture
def gpt2(tmp_path):
    """Writes a configuration, and returns tensors that fit it, with only the head's embeddings."""

    def write(**changes):
        shape = {"n_layer": 2, "n_embd": 8, "n_head": 2, "n_positions": 9, "vocab_size": 21}
        (tmp_path / "config.json").write_text(json.dumps(shape | changes))
        layout = (*SORTING[:3], SORTING[3].replace("fc_1", "c_fc").replace("fc_2", "c_proj"))
        state = random_state((*layout, *SORTING[4:]), 21, 9, 8, 32)
        return {k: x.t().contiguous() if ".h." in k else x for k, x in state.items()}

    return write


@pytest.mark.parametrize("layout", ["one file", "shards", "bin", "untied"])
def test_gpt2_loads_however_it_is_saved(tmp_path, gpt2, layout):
    state = gpt2(tie_word_embeddings=layout != "untied")
    if layout != "untied":
        del state["transformer.wte.weight"]
    if layout == "bin":
        torch.save(state, tmp_path / "pytorch_model.bin")
    names = ["model-00001-of-00002", "model-00002-of-00002"] if layout == "shards" else ["model"]
    for index, name in enumerate(names * (layout != "bin")):
        part = dict(list(state.items())[index :: len(names)])
        safetensors.torch.save_file(part, tmp_path / f"{name}.safetensors")
    assert circuitbook.import_model(tmp_path).unembedding.equal(state["lm_head.weight"])


def test_gpt2_without_its_own_head_or_past_the_limit_is_refused(tmp_path, gpt2):
    state = gpt2(tie_word_embeddings=False)
    del state["lm_head.weight"]
    safetensors.torch.save_file(state, tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match=r"lm_head\.weight is missing"):
        circuitbook.import_model(tmp_path)
    gpt2(n_embd=4096, n_layer=64)
    with pytest.raises(ValueError, match="past the limit"):
        circuitbook.import_model(tmp_path)


def test_what_is_wrong_with_a_folder_or_a_file_is_named(tmp_path, gpt2):
    (tmp_path / "notes.pt").write_text("hello")
    with pytest.raises(ValueError, match="not a checkpoint"):
        circuitbook.import_model(tmp_path / "notes.pt")
    with pytest.raises(ValueError, match="Otherwise, name one file"):
        circuitbook.import_model(tmp_path)
    safetensors.torch.save_file(gpt2(), tmp_path / "model-00001-of-00002.safetensors")
    with pytest.raises(ValueError, match="1 of its 2 shards"):
        circuitbook.import_model(tmp_path)


def test_gpt2_opens_by_its_file_and_knows_both_tokens_that_pad(tmp_path, gpt2):
    state = gpt2(eos_token_id=20, pad_token_id=0, tie_word_embeddings=False)
    safetensors.torch.save_file(state, tmp_path / "model.safetensors")
    assert circuitbook.import_model(tmp_path / "model.safetensors").pad_tokens == {0, 20}
