"""Small models, recipes and checks that many tests use."""

import os
import shutil

import pytest
import torch

from circuitbook.config import ModelConfig
from circuitbook.model import Transformer
from circuitbook.models.recipe import Recipe
from circuitbook.tasks import Examples, Sorting
from circuitbook.training.loop import Run

CPU = torch.device("cpu")
TINY = Recipe(task=Sorting(vocab=8, length=3)).change(
    d_model=8, steps=60, batch_size=8, warmup_steps=5, curve_points=3
)


def random_model(n_tokens=9, seed=0, **config):
    """A float64 model in which no bias is zero and no gain is one, so that none can go unused."""
    config = {"d_model": 8, "init_scale": 0.4} | config
    model = Transformer(ModelConfig(**config), n_tokens, seed).double()
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for weight in model.parameters():
            if weight.ndim == 1:
                weight += 0.3 * torch.randn(weight.shape, generator=generator)
    return model


def random_tokens(batch=4, length=6, n_tokens=9, seed=0):
    return torch.randint(n_tokens, (batch, length), generator=torch.Generator().manual_seed(seed))


def own_answers(model, prompts, n=2):
    """Examples that the model gets right, so that any change shows."""
    return Examples.from_parts(prompts, model.generate(prompts, n))


def tiny_model(seed=0, **settings):
    return finish(Run(TINY.change(**settings), seed, CPU))


def same_weights(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(a, b) for a, b in pairs)


def finish(run):
    for _ in run.chunks():
        pass
    return run.result()


def require_program(*names):
    """The path of the first of these that is installed."""
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    stop = pytest.fail if os.environ.get("CIRCUITBOOK_REQUIRE_TOOLS") else pytest.skip
    stop(f"{names[0]} is not on PATH")
