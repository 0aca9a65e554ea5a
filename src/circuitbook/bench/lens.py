"""A patching sweep as TransformerLens' users write it, and the benchmark against ours."""

from typing import Any

import torch
from torch import Tensor

from circuitbook.analysis.sweeps import patch_positions
from circuitbook.bench.benchmarks import Row, race
from circuitbook.models.lens import to_transformer_lens
from circuitbook.tasks import Examples
from circuitbook.training.library import load

PAIRS = 64


@torch.no_grad()
def lens_sweep(bridge: Any, examples: Examples, donors: Examples, site: str = "position") -> Tensor:
    """The logit difference for each layer and position, or each layer and head."""
    name, axis = ("hook_resid_post", 1) if site == "position" else ("attn.hook_z", 2)
    points = [f"blocks.{layer}.{name}" for layer in range(bridge.cfg.n_layers)]
    tokens, device = examples.inputs.to(bridge.cfg.device), bridge.cfg.device
    cache = bridge.run_with_cache(donors.inputs.to(device), names_filter=points)[1]
    answers = torch.stack([donors.targets, examples.targets], 2).to(device)

    def difference(point: str, index: int) -> float:
        def patch(value: Tensor, hook: Any) -> Tensor:
            value.select(axis, index).copy_(cache[point].select(axis, index))
            return value

        logits = bridge.run_with_hooks(tokens, fwd_hooks=[(point, patch)])
        return -float(logits[:, -examples.n_answers :].gather(2, answers).diff().mean())

    return torch.tensor([[difference(p, i) for i in range(cache[p].shape[axis])] for p in points])


def patch_sweep(device: torch.device) -> Row:
    model = load("digits/main", device=str(device))
    bridge, pool = to_transformer_lens(model), model.held_out(2 * PAIRS)
    pairs = pool[:PAIRS], pool[PAIRS:]
    plain_s, ours_s = race(
        lambda: lens_sweep(bridge, *pairs), lambda: patch_positions(model, *pairs), device
    )
    return {"baseline_s": plain_s, "ours_s": ours_s}
