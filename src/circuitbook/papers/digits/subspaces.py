"""Learned subspaces, kept like models: shipped or stored, and learned only when missing."""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from filelock import FileLock
from torch.nn import functional as F

from circuitbook.analysis.batches import with_progress
from circuitbook.analysis.weights import follows_its_weights
from circuitbook.files import write_atomically
from circuitbook.models.file import TrainedModel
from circuitbook.models.folders import SHIPPED, Folder
from circuitbook.models.header import METADATA_KEY, name_in_errors
from circuitbook.models.store import Store
from circuitbook.models.tensors import digest, require_digest
from circuitbook.papers.digits.alignment import Aligner, Basis, Search

FOLDER, FORMAT = "subspaces", 1


def _weights_digest(model: TrainedModel) -> str:
    """A recipe and seed give other weights on another processor, which a subspace would not fit."""
    weights = {name: weight.float().cpu() for name, weight in model.state_dict().items()}
    hashed = hashlib.sha256(model.card.recipe.key.encode())
    for name in sorted(weights):
        hashed.update(weights[name].numpy().tobytes())
    return hashed.hexdigest()[:16]


@torch.no_grad()
def _is_as_stored(model: TrainedModel) -> bool:
    """Whether the model still computes what its card and its weights say."""
    if not follows_its_weights(model):
        return False
    tokens, rebuilt = model.task.draw(4).inputs, TrainedModel(model.card, model.state_dict())
    trace = model.run(tokens, record=["resid_mid", "mlp_hidden"])
    first, form = model.blocks[0], "tanh" if model.config.activation == "gelu_tanh" else "none"
    hidden = F.gelu(first.mlp.up(first.ln2(trace["resid_mid", 0])), approximate=form)
    logits = rebuilt.to(model.device, model.dtype)(tokens)
    return torch.allclose(hidden, trace["mlp_hidden", 0]) and torch.allclose(logits, trace.logits)


def _read(path: Path, card: dict[str, object]) -> Basis:
    with name_in_errors(path, "subspace"), safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        if json.loads(metadata.get(METADATA_KEY, "null")) != card:
            raise ValueError("it is not the search or the model that its name says")
        basis: Basis = file.get_tensor("basis")
        if "digest" in metadata:
            require_digest({"basis": basis}, metadata["digest"])
        return basis.double()


def subspaces(
    model: TrainedModel, searches: Iterable[Search], store: Folder = None
) -> dict[Search, Basis]:
    """The result of each search on this model. Those not yet in the store are learned."""
    own, weights = Store(store).root / FOLDER, _weights_digest(model)
    aligner = cache(lambda pool: Aligner(model, pool))
    searches, found, n_layers = list(searches), {}, model.config.n_layers
    for search in searches:
        if search.layer >= n_layers:
            raise ValueError(
                f"There is no layer {search.layer} to search, only 0 to {n_layers - 1}"
            )
    if not _is_as_stored(model):  # the store knows a model by its weights alone
        return {search: aligner(search.pool).learn(search).double() for search in searches}
    for search in with_progress(searches, "subspace"):
        card = {"format": FORMAT, "weights": weights, "search": search.model_dump()}
        key = hashlib.sha256(json.dumps(card, sort_keys=True).encode()).hexdigest()[:16]
        path = SHIPPED / FOLDER / f"{search.variable}-layer-{search.layer}-{key}.safetensors"
        if not path.exists():
            path = own / path.name
            with FileLock(path.with_suffix(".lock")):
                if not path.exists():
                    tensors = {"basis": aligner(search.pool).learn(search).half().contiguous()}
                    metadata = {METADATA_KEY: json.dumps(card), "digest": digest(tensors)}
                    write_atomically(path, safetensors.torch.save(tensors, metadata))
        found[search] = _read(path, card)
    return found
