"""The cheap signals that make up a learning curve."""

import torch
from torch import nn

from circuitbook.analysis.batches import predict, traces
from circuitbook.interventions import RemoveAttention
from circuitbook.model import Transformer
from circuitbook.models.recipe import Training
from circuitbook.tasks import Examples

EARLY_POINTS = 16
EARLY_SHARE = 0.2


def curve_steps(plan: Training, multiple: int) -> set[int]:
    """Evenly spaced steps, and more at the start, where a run settles on its solution."""
    even = [point / plan.curve_points for point in range(plan.curve_points)]
    early = [EARLY_SHARE * (point / EARLY_POINTS) ** 1.5 for point in range(EARLY_POINTS)]
    steps = {round(share * plan.steps / multiple) * multiple for share in even + early}
    return {min(step, plan.steps) for step in steps} | {plan.steps}


@torch.no_grad()
def signals(model: Transformer, examples: Examples, ablations: bool) -> dict[str, float]:
    logits = torch.cat([trace.logits for _, trace in traces(model, examples)])
    loss = nn.functional.cross_entropy(logits.mT, examples.targets.to(logits.device))
    point = {"loss": loss.item(), **examples.accuracy(logits.argmax(-1))}
    for layer, block in enumerate(model.blocks):
        for name, part in (("attn", block.attn), ("mlp", block.mlp)):
            matrices = [weight for weight in part.parameters() if weight.ndim == 2]
            point[f"{name}_{layer}_norm"] = nn.utils.get_total_norm(matrices).item()
        if ablations:
            answers = predict(model, examples, [RemoveAttention(layer)])
            for name, value in examples.accuracy(answers).items():
                point[f"{name}_without_attn_{layer}"] = value
    return {name: float(f"{value:.4g}") for name, value in point.items()}
