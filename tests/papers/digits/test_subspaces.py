"""Learning subspaces, and keeping them."""

import shutil
from contextlib import suppress

import pytest
import torch

from circuitbook import load, load_all
from circuitbook.models.header import ModelFileError
from circuitbook.models.store import SHIPPED, Store
from circuitbook.papers.digits import subspaces as keeping
from circuitbook.papers.digits.alignment import Search
from circuitbook.papers.digits.output_streams import HeldOut

QUICK = Search(variable="D", layer=1, rank=4, steps=2, batch_size=8, pool=100)


@pytest.fixture(scope="module")
def model():
    return load("digits/companion", device="cpu")


def stored():
    return sorted((Store().root / keeping.FOLDER).glob("*.safetensors"))


def test_a_search_beats_its_start_on_held_out_pairs(model):
    search = QUICK.replace(rank=16, steps=60, batch_size=64, pool=1000, learning_rate=0.05)
    validation = HeldOut(model, "val")
    before, after = (
        validation.swap_subspaces(bases, 400).match.item()
        for bases in ({search: search.start(128)}, keeping.subspaces(model, [search]))
    )
    assert after > before + 0.1


def test_a_subspace_is_learned_once_for_each_set_of_weights(model, monkeypatch):
    first = keeping.subspaces(model, [QUICK])[QUICK]
    torch.testing.assert_close(
        first.mT @ first, torch.eye(4).expand(2, 4, 4).double(), atol=2e-3, rtol=0
    )
    keeping.subspaces(model.untrained(), [QUICK])
    assert len(stored()) == 2
    monkeypatch.delattr(keeping, "Aligner")
    assert torch.equal(keeping.subspaces(model, [QUICK])[QUICK], first)


def test_a_changed_model_neither_reads_nor_writes_the_store(model, monkeypatch):
    kept = keeping.subspaces(model, [QUICK])[QUICK]
    relu = torch.nn.GELU, "forward", lambda _, x: x.relu()  # as if model.py had been edited
    for change in (relu, (model.blocks[2].attn, "scale", 0)):
        with monkeypatch.context() as patches:
            patches.setattr(*change)
            assert not keeping.subspaces(model, [QUICK])[QUICK].allclose(kept, atol=2e-3)
    assert len(stored()) == 1


def test_a_damaged_or_misplaced_file_is_named(model):
    searches = [QUICK.replace(layer=layer) for layer in (0, 1, 2)]
    keeping.subspaces(model, searches)
    cut_short, misplaced, zeroed = stored()
    shutil.copyfile(cut_short, misplaced)
    cut_short.write_bytes(cut_short.read_bytes()[:50])
    zeroed.write_bytes(zeroed.read_bytes()[:-100] + bytes(100))
    for search, path in zip(searches, stored(), strict=True):
        with pytest.raises(ModelFileError, match=path.name):
            keeping.subspaces(model, [search])


def test_a_layer_that_does_not_exist_is_refused_before_any_search(model):
    with pytest.raises(ValueError, match="no layer 4"):
        keeping.subspaces(model, [QUICK, QUICK.replace(layer=4)])
    assert not stored()


def is_shipped(model, search):
    with suppress(NameError):  # from the missing Aligner
        return keeping.subspaces(model, [search])


def test_the_books_searches_are_shipped(monkeypatch):
    monkeypatch.delattr(keeping, "Aligner")
    searches = [
        Search(variable=variable, layer=layer, rank=rank)
        for variable, rank in [("quotient", 16), ("quotient", 64), ("D", 16)]
        for layer in range(1, 5)
    ]
    for model in load_all("digits/main", device="cpu"):
        for search, basis in keeping.subspaces(model, searches).items():
            assert basis.shape == (2, 128, search.rank)
        assert any(is_shipped(model.untrained(), search) for search in searches)
    assert len(list((SHIPPED / keeping.FOLDER).iterdir())) == 3 * (len(searches) + 1)
