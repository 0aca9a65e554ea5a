"""One optimiser step."""

from functools import partial

import torch
from torch import Tensor, nn

from circuitbook.devices import gpu_plan
from circuitbook.hooks import Tokens
from circuitbook.model import Transformer
from circuitbook.models.recipe import Training
from circuitbook.tasks.base import Examples, Layout
from circuitbook.training.fast import gradient_function
from circuitbook.training.fast.cuda import Replayed
from circuitbook.training.fast.pieces import GradientFunction
from circuitbook.training.fast.scored_rows import Losses
from circuitbook.training.muon import Muon


def _bundle(weights: list[Tensor]) -> Tensor:
    """Move the weights into one tensor, which an optimiser updates in a single pass."""
    bundle = torch.cat([weight.detach().flatten() for weight in weights])
    for weight, part in zip(weights, bundle.split([w.numel() for w in weights]), strict=True):
        weight.data = part.view_as(weight)
    if len({weight.shape for weight in weights}) == 1:
        bundle = bundle.view(-1, *weights[0].shape)
    bundle.grad = torch.zeros_like(bundle)
    return bundle


def _step(
    gradients: GradientFunction,
    bundles: dict[Tensor, list[Tensor]],
    optimizers: list[torch.optim.Optimizer],
    clip_norm: float,
    inputs: Tokens,
    targets: Tokens,
) -> Losses:
    grads, losses = gradients(inputs, targets)
    for bundle, weights in bundles.items():
        assert bundle.grad is not None
        torch.cat([grads[weight].flatten() for weight in weights], out=bundle.grad.view(-1))
    if clip_norm:
        nn.utils.clip_grad_norm_(list(bundles), clip_norm)
    for optimizer in optimizers:
        optimizer.step()
    return losses


class Stepper:
    """Trains a model on batches, wherever the model is. A GPU multiplies in bfloat16 if it can."""

    def __init__(
        self, model: Transformer, plan: Training, layout: Layout, bfloat16: bool = False
    ) -> None:
        self.model, self.plan, device = model, plan, model.device
        self.in_bfloat16 = bfloat16 or (device.type == "cuda" and gpu_plan(device).bfloat16)
        allowed = layout.allowed & model.config.allowed(layout.positions)
        self.layout = Layout(layout.positions.to(device), allowed.to(device))
        self.rate = torch.zeros((), device=device if device.type == "cuda" else "cpu")

        muon = plan.optimizer == "muon"
        members: dict[tuple[str, object], list[Tensor]] = {}
        for name, weight in model.named_parameters():
            if muon and weight.ndim == 2 and name.startswith("blocks"):
                members.setdefault(("muon", weight.shape), []).append(weight)
            else:
                decay = plan.weight_decay if weight.ndim == 2 and not muon else 0.0
                members.setdefault(("adamw", decay), []).append(weight)
        bundles = {key: _bundle(weights) for key, weights in members.items()}
        self.bundles = {bundles[key]: weights for key, weights in members.items()}

        groups = [
            {"params": [b], "weight_decay": d}
            for (kind, d), b in bundles.items()
            if kind == "adamw"
        ]
        fused, capturable = device.type != "meta", device.type == "cuda"
        self.optimizers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups, self.rate, plan.betas, fused=fused, capturable=capturable)
        ]
        if muon:
            stacks = [bundle for (kind, _), bundle in bundles.items() if kind == "muon"]
            self.optimizers.append(Muon(stacks, self.rate, plan.weight_decay, self.in_bfloat16))
        self.gradients = gradient_function(model, self.layout, self.in_bfloat16)
        # No method, whose cycle would leave a graph to be collected, perhaps during a capture.
        step = partial(_step, self.gradients, self.bundles, self.optimizers, plan.clip_norm)
        self.step = Replayed(step) if device.type == "cuda" else step

    def run(self, examples: Examples, first_step: int) -> Losses:
        """One step for each batch in `examples`. On a GPU, this returns before they finish."""
        device, size = self.model.device, self.plan.batch_size
        inputs, targets = examples.inputs.to(device), examples.targets.to(device)
        losses = []
        self.model.train()
        for step, batch in enumerate(
            zip(inputs.split(size), targets.split(size), strict=True), first_step
        ):
            self.rate.fill_(self.plan.rate(step))
            losses.append(self.step(*batch))
        self.model.eval()
        return torch.cat(losses)

    def state(self) -> dict[str, Tensor]:
        """The optimisers' state, as a checkpoint keeps it."""
        return {
            f"{which}.{index}.{name}": value
            for which, optimizer in enumerate(self.optimizers)
            for index, state in optimizer.state_dict()["state"].items()
            for name, value in state.items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        for key, value in state.items():
            which, index, name = key.split(".")
            optimizer = self.optimizers[int(which)]
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            optimizer.state[weights[int(index)]][name] = value.to(self.model.device, copy=True)
