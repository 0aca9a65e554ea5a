"""Opening other people's checkpoints: both papers' authors', and GPT-2's."""

import json
import os
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from circuitbook.config import ModelConfig
from circuitbook.model import Transformer
from circuitbook.models.card import IMPORTED, Card, Provenance
from circuitbook.models.file import TrainedModel, read_model
from circuitbook.models.header import name_in_errors
from circuitbook.models.recipe import Training
from circuitbook.tasks import Digits, Sorting
from circuitbook.tasks.base import Split, Task

DIGIT_WIDTH, DIGIT_HEADS = 384, 12
"""The digits authors' models. Their files do not state the number of heads."""
# For each of our parts, its name in their files.
_DIGITS = {
    "embed": "tok_emb", "pos_embed": "pos_emb", "attn.out": "attn.proj", "mlp.up": "mlp.fc1",
    "mlp.down": "mlp.fc2", "ln_final": "ln_f", "unembed": "head",
}  # fmt: skip
_GPT2 = {
    "embed": "wte", "pos_embed": "wpe", "blocks": "h", "ln1": "ln_1", "attn.qkv": "attn.c_attn",
    "attn.out": "attn.c_proj", "ln2": "ln_2", "mlp.up": "mlp.c_fc", "mlp.down": "mlp.c_proj",
    "ln_final": "ln_f", "unembed": "lm_head",
}  # fmt: skip
_SORTING = _GPT2 | {"mlp.up": "mlp.fc_1", "mlp.down": "mlp.fc_2"}
_GPT2_SETTINGS = {
    "model_type": "gpt2", "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5,
    "scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False,
}  # fmt: skip


def _unwrapped(state: Mapping[str, Any]) -> dict[str, Any]:
    """Without the prefixes that compiling, distributing or wrapping a model adds to its names."""
    return {re.sub(r"\b(_orig_mod|module|transformer)\.", "", k): v for k, v in state.items()}


def seed_in(path: Path) -> int | None:
    """The nearest ``seed3`` or ``iseed3``, else ``s3``. A data seed or a step is neither."""
    named, short = r"(?<!d)(?<!data)(?<!data_)seed[-_=]?", r"(?<![a-z\d])(?<!ckpt_)(?<!step_)s"
    name, *folders = (part.lower() for part in path.parts[::-1])
    tries = [(named, [name, *folders[:1]]), (short, [name]), (named, folders), (short, folders[:1])]
    found = (
        re.search(rf"{mark}(\d{{1,9}})(?!\d)", part) for mark, parts in tries for part in parts
    )
    return next((int(match[1]) for match in found if match), None)


def _rename(
    theirs: Mapping[str, Tensor],
    names: Mapping[str, str],
    model: Transformer,
    transposed: bool = False,
) -> dict[str, Tensor]:
    """Their tensors under our names. Each one must be used once, and have the right shape."""
    left = dict(theirs)
    pattern, weights = rf"\b({'|'.join(map(re.escape, names))})\b", {}
    for ours, expected in model.state_dict().items():
        name = re.sub(pattern, lambda part: names[part[0]], ours)
        flip = transposed and ours.startswith("blocks") and expected.ndim == 2
        shape, tensor = tuple(expected.shape[:: -1 if flip else 1]), left.pop(name, None)
        if not isinstance(tensor, Tensor):
            raise ValueError(f"the tensor {name} is missing")
        if tensor.shape != shape:
            raise ValueError(f"the tensor {name} has the shape {tuple(tensor.shape)}, not {shape}")
        if not tensor.is_floating_point() or tensor.element_size() < 2:
            raise ValueError(f"the tensor {name} is quantised, as {tensor.dtype}")
        if not tensor.isfinite().all():
            raise ValueError(f"the tensor {name} is not finite")
        weights[ours] = tensor.T if flip else tensor
    if not left.pop("lm_head.weight", weights["embed.weight"]).equal(weights["embed.weight"]):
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
    origin = Provenance(versions={}, device=IMPORTED, hardware=path.name, seconds=0)
    plan = Training(batch_size=1)  # which no limit on a batch's size can refuse
    card = Card(
        task=task, model=config, training=plan, seed=seed_in(path) or 0, split=split,
        curve={}, kept_step=0, provenance=origin,
    )  # fmt: skip
    return TrainedModel(card, _rename(theirs, names, Transformer(config, task.n_tokens)))


def _digit_model(content: Mapping[str, Any], path: Path, n_heads: int | None) -> TrainedModel:
    state, info = _unwrapped(content["model_state"]), content["split_info"]
    if info["mode"] != "by_NB_intersection":
        raise ValueError(f"its split has the mode {info['mode']!r}, not 'by_NB_intersection'")
    split = {
        f"{part}_{ours}": sorted(info[f"{part}_{theirs}"])
        for part in ("val", "test")
        for ours, theirs in (("numbers", "Ns"), ("bases", "Bs"))
    }
    layers = {name.split(".")[1] for name in state if name.startswith("blocks.")}
    if (width := state["ln_f.weight"].numel()) != DIGIT_WIDTH and n_heads is None:
        raise ValueError(f"at a width of {width}, its number of heads is unknown: give n_heads")
    config = ModelConfig(
        n_layers=len(layers), d_model=width, n_heads=n_heads or DIGIT_HEADS, mlp_ratio=4,
        activation="gelu", n_positions=13, tied=False, init_scale=0.02,
    )  # fmt: skip
    task = Digits(orders="canonical" if "_pFalse_" in path.name else "all")
    return _as_trained(state, _DIGITS, task, config, path, split)


def _sorter(content: Mapping[str, Any], path: Path) -> TrainedModel:
    state, own = _unwrapped(content["model_state_dict"]), content["model_config"]
    for setting in ("use_mlp", "use_final_LN"):
        if not own[setting]:
            raise ValueError(f"it has {setting} = False, which our transformer cannot express")
    if own["without_pos"]:
        state.pop("wpe.weight", None)  # there, but unused
    n_positions = 0 if own["without_pos"] else len(state["wpe.weight"])
    config = ModelConfig(
        n_layers=own["n_layers"],
        d_model=own["n_embd"],
        n_heads=own["n_heads"],
        n_positions=n_positions,
    )
    task = Sorting(vocab=own["vocab_size"] - 1, length=own["block_size"])
    return _as_trained(state, _SORTING, task, config, path, {})


def _tensors(path: Path) -> Any:
    if path.suffix.lower() == ".safetensors":
        return safetensors.torch.load_file(path)
    with path.open("rb") as file:
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, LookupError):
            cause = "is not a checkpoint of plain tensors, and no code in it is run"
        except (EOFError, OSError, RuntimeError):
            cause = "is cut short or damaged"
    raise ValueError(f"{path.name} {cause}")


def _gpt2_tensors(folder: Path) -> dict[str, Any]:
    for pattern in ("model*.safetensors", "pytorch_model*.bin"):  # one file, or its shards
        whole = list(folder.glob(pattern.replace("*", "")))
        if files := whole or sorted(folder.glob(pattern.replace("*", "-*-of-*"))):
            if not whole and len(files) != (count := int(files[0].stem.split("-")[-1])):
                raise ValueError(f"it has {len(files)} of its {count} shards")
            return {name: x for file in files for name, x in _tensors(file).items()}
    raise ValueError("it holds neither model.safetensors nor pytorch_model.bin")


def _gpt2(folder: Path) -> Transformer:
    if not (folder / "config.json").is_file():
        raise ValueError("a folder must be GPT-2's, with a config.json. Otherwise, name one file.")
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
        tied=own.get("tie_word_embeddings", True),
    )
    config.require_size(own["vocab_size"])
    state = _unwrapped(_gpt2_tensors(folder))
    if config.tied and "lm_head.weight" in state:
        state.setdefault("wte.weight", state["lm_head.weight"])
    state = {k: v for k, v in state.items() if not k.endswith((".attn.bias", ".attn.masked_bias"))}
    model = Transformer(config, own["vocab_size"]).requires_grad_(False)
    model.load_state_dict(_rename(state, _GPT2, model, transposed=True))
    model.pad_tokens = {own.get("eos_token_id"), own.get("pad_token_id")} - {None}
    return model


def _open(path: Path, n_heads: int | None) -> Transformer:
    if path.is_dir():
        return _gpt2(path)
    if isinstance(content := _tensors(path), dict) and "model_state" in content:
        return _digit_model(content, path, n_heads)
    if not isinstance(content, dict) or "model_state_dict" not in content:
        raise ValueError("it has neither paper's layout: no model_state, and no model_state_dict")
    model = _sorter(content, path)
    if (seed := content.get("init_seed")) is not None:
        model.card = model.card.replace(seed=seed)
    return model


def import_model(path: str | os.PathLike[str], n_heads: int | None = None) -> Transformer:
    """Open a ``.pt`` file of either paper's authors, a GPT-2 folder, or a file of our own.

    GPT-2 has no task, and stays in float32. The others come as a `TrainedModel`, whose seed is
    read from the path, and which keeps a digit model's own split. A digit model of another width
    than the authors' needs its `n_heads`.
    """
    path = Path(path).expanduser()
    if path.name == "model.safetensors" and path.with_name("config.json").is_file():
        path = path.parent
    if path.suffix.lower() == ".safetensors":
        model: Transformer = read_model(path)
    else:
        with name_in_errors(path):
            try:
                model = _open(path, n_heads)
            except KeyError as error:
                raise ValueError(f"{error.args[0]} is missing") from None
    if n_heads is not None and model.config.replace(n_heads=n_heads) != model.config:
        raise ValueError(f"{path} has n_heads = {model.config.n_heads}, not {n_heads}")
    return model
