"""Opening other people's checkpoints: both papers' authors', and GPT-2's."""

import json
import os
import pickle
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from circuitbook.config import ModelConfig
from circuitbook.model import Transformer
from circuitbook.models.file import Card, Provenance, TrainedModel, name_in_errors, read_model
from circuitbook.models.recipe import Training
from circuitbook.tasks import Digits, Sorting
from circuitbook.tasks.base import Split, Task

IMPORTED = "imported"
"""The `device` in an imported model's provenance. Its card's training settings mean nothing."""
DIGIT_HEADS = 12
"""The digits authors' files do not say."""
# For each of our parts, its name in their files.
_DIGITS = {
    "embed": "tok_emb", "pos_embed": "pos_emb", "attn.out": "attn.proj", "mlp.up": "mlp.fc1",
    "mlp.down": "mlp.fc2", "ln_final": "ln_f", "unembed": "head",
}  # fmt: skip
_GPT2 = {
    "embed": "wte", "pos_embed": "wpe", "blocks": "h", "ln1": "ln_1", "attn.qkv": "attn.c_attn",
    "attn.out": "attn.c_proj", "ln2": "ln_2", "mlp.up": "mlp.c_fc", "mlp.down": "mlp.c_proj",
    "ln_final": "ln_f",
}  # fmt: skip
_SORTING = _GPT2 | {"mlp.up": "mlp.fc_1", "mlp.down": "mlp.fc_2"}
_GPT2_SETTINGS = {
    "model_type": "gpt2", "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5,
    "scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False,
}  # fmt: skip


def _rename(
    theirs: Mapping[str, Tensor],
    names: Mapping[str, str],
    model: Transformer,
    transposed: bool = False,
) -> dict[str, Tensor]:
    """Their tensors under our names. Each one must be used once, and have the right shape."""
    left = {name.removeprefix("transformer."): tensor for name, tensor in theirs.items()}
    pattern, weights = rf"\b({'|'.join(map(re.escape, names))})\b", {}
    for ours, expected in model.state_dict().items():
        name = re.sub(pattern, lambda part: names[part[0]], ours)
        flip = transposed and ours.startswith("blocks") and expected.ndim == 2
        shape, tensor = tuple(expected.shape[:: -1 if flip else 1]), left.pop(name, None)
        if not isinstance(tensor, Tensor):
            raise ValueError(f"the tensor {name} is missing")
        if tensor.shape != shape:
            raise ValueError(f"the tensor {name} has the shape {tuple(tensor.shape)}, not {shape}")
        if not tensor.isfinite().all():
            raise ValueError(f"the tensor {name} is not finite")
        weights[ours] = tensor.T if flip else tensor
    if model.config.tied and not left.pop("lm_head.weight", weights["embed.weight"]).equal(
        weights["embed.weight"]
    ):
        raise ValueError("the tensor lm_head.weight is not tied to wte.weight")
    if left:
        raise ValueError(f"these tensors are left over: {', '.join(left)}")
    return weights


def _as_trained(
    theirs: Mapping[str, Tensor],
    names: Mapping[str, str],
    task: Task,
    config: ModelConfig,
    path: Path,
    split: Split,
) -> TrainedModel:
    seeds = re.findall(r"(?:seed[-_=]?|_s)(\d{1,9})(?!\d)", path.as_posix().lower())
    provenance = Provenance(versions={}, device=IMPORTED, hardware=path.name, seconds=0)
    seed = int(seeds[-1]) if seeds else 0
    training = Training(batch_size=1)  # which no limit on a batch's size can refuse
    card = Card(
        task=task,
        model=config,
        training=training,
        seed=seed,
        split=split,
        curve={},
        kept_step=0,
        provenance=provenance,
    )
    return TrainedModel(card, _rename(theirs, names, Transformer(config, task.n_tokens)))


def _digit_model(content: Mapping[str, Any], path: Path) -> TrainedModel:
    state, info = content["model_state"], content["split_info"]
    if info["mode"] != "by_NB_intersection":
        raise ValueError(f"its split has the mode {info['mode']!r}, not 'by_NB_intersection'")
    split = {
        f"{part}_{ours}": sorted(info[f"{part}_{theirs}"])
        for part in ("val", "test")
        for ours, theirs in (("numbers", "Ns"), ("bases", "Bs"))
    }
    layers = {name.split(".")[1] for name in state if name.startswith("blocks.")}
    config = ModelConfig(
        n_layers=len(layers),
        d_model=state["ln_f.weight"].numel(),
        n_heads=DIGIT_HEADS,
        mlp_ratio=4,
        activation="gelu",
        n_positions=13,
        tied=False,
        init_scale=0.02,
    )
    task = Digits(orders="canonical" if "_pFalse_" in path.name else "all")
    return _as_trained(state, _DIGITS, task, config, path, split)


def _sorter(content: Mapping[str, Any], path: Path) -> TrainedModel:
    state, own = dict(content["model_state_dict"]), content["model_config"]
    for setting in ("use_mlp", "use_final_LN"):
        if not own[setting]:
            raise ValueError(f"it has {setting} = False, which our transformer cannot express")
    if own["without_pos"]:
        state.pop("transformer.wpe.weight", None)  # there, but unused
    n_positions = 0 if own["without_pos"] else len(state["transformer.wpe.weight"])
    config = ModelConfig(
        n_layers=own["n_layers"],
        d_model=own["n_embd"],
        n_heads=own["n_heads"],
        n_positions=n_positions,
    )
    task = Sorting(vocab=own["vocab_size"] - 1, length=own["block_size"])
    return _as_trained(state, _SORTING, task, config, path, {})


def _gpt2(folder: Path) -> Transformer:
    own = json.loads((folder / "config.json").read_bytes())
    for setting, wanted in _GPT2_SETTINGS.items():
        if own.get(setting, wanted) != wanted:
            raise ValueError(
                f"it has {setting} = {own[setting]!r}, and only {wanted!r} is supported"
            )
    config = ModelConfig(
        n_layers=own["n_layer"],
        d_model=own["n_embd"],
        n_heads=own["n_head"],
        mlp_ratio=(own.get("n_inner") or 4 * own["n_embd"]) // own["n_embd"],
        n_positions=own["n_positions"],
    )
    state = safetensors.torch.load_file(folder / "model.safetensors")
    state = {k: v for k, v in state.items() if not k.endswith((".attn.bias", ".attn.masked_bias"))}
    model = Transformer(config, own["vocab_size"]).requires_grad_(False)
    model.load_state_dict(_rename(state, _GPT2, model, transposed=True))
    model.end_token = own.get("eos_token_id")
    return model


@contextmanager
def _refusing_by_name(path: Path) -> Iterator[None]:
    with name_in_errors(path):
        try:
            yield
        except KeyError as error:
            raise ValueError(f"{error.args[0]} is missing") from None
        except (pickle.UnpicklingError, EOFError):
            raise ValueError(
                "it is not a checkpoint of plain tensors, and no code in it is run"
            ) from None


def import_model(path: str | os.PathLike[str]) -> Transformer:
    """Open a ``.pt`` file of either paper's authors, a GPT-2 folder, or a file of our own.

    GPT-2 has no task, and stays in float32. The others come as a `TrainedModel`, whose seed is
    read from the path, and which keeps a digit model's own split.
    """
    path = Path(path).expanduser()
    if path.suffix == ".safetensors":
        return read_model(path)
    with _refusing_by_name(path):
        if path.is_dir():
            return _gpt2(path)
        content = torch.load(path, map_location="cpu", weights_only=True)
        for key, reader in (("model_state", _digit_model), ("model_state_dict", _sorter)):
            if isinstance(content, dict) and key in content:
                return reader(content, path)
        raise ValueError("it has neither paper's layout: no model_state, and no model_state_dict")
