"""Gradients in activations and in an intervention's tensors, against finite differences."""

from dataclasses import dataclass

import pytest
import torch

from circuitbook.hooks import ACTIVATIONS
from circuitbook.interventions import Footprint, Intervention, Replace, SetHead, SetStream, mlp
from helpers import random_model, random_tokens

TOKENS, STEP = random_tokens(batch=2), 1e-6


def nudge(name, change):
    def hook(self, layer, x):
        return x + change if layer == 0 else x

    return type("Nudge", (Intervention,), {f"on_{name}": hook})()


def score(logits):
    return logits[:, -1].log_softmax(-1)[:, 3].sum()


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_gradient_in_an_activation(name):
    model = random_model(n_heads=2).requires_grad_()
    trace = model.run(TOKENS, record=[name])
    (slope,) = torch.autograd.grad(score(trace.logits), trace[name, 0])
    way = torch.randn(slope.shape, generator=torch.Generator().manual_seed(0)).double()
    up, down = (score(model(TOKENS, nudge(name, size * way))) for size in (STEP, -STEP))
    measured = ((up - down) / (2 * STEP)).item()
    assert abs(measured) > 1e-3
    assert (slope * way).sum().item() == pytest.approx(measured, rel=1e-6)


@dataclass(frozen=True)
class Steer(Intervention):
    vector: torch.Tensor

    def footprint(self, config):
        return Footprint(layers=[0], first_position=2, rowwise=True)

    def on_resid_post(self, layer, x):
        return x + self.vector


@pytest.mark.parametrize(
    "edit",
    [
        Steer,
        lambda vector: SetStream(0, [3, 5], vector),
        lambda vector: SetHead(0, 1, vector[:4]),
        lambda vector: Replace(mlp(0), value=vector),
    ],
)
def test_the_gradient_in_an_interventions_tensor(edit):
    model = random_model(n_heads=2).requires_grad_(False)
    vector = torch.linspace(-1, 1, 8, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.grad(score(model(TOKENS, edit(vector))), vector)[0].any()
    assert torch.autograd.gradcheck(lambda vector: score(model(TOKENS, edit(vector))), vector)
