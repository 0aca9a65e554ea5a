"""Lesson 4's checks, against tensors edited by hand and against the package's interventions."""

from copy import deepcopy
from itertools import product

import torch

from circuitbook import ModelConfig, Transformer
from circuitbook.interventions import SetStream
from circuitbook.notebook.exercises import Mistake, expect

MODEL = Transformer(ModelConfig(d_model=8, n_heads=4, init_scale=0.4), n_tokens=9).double()
MODEL.requires_grad_(False)
TOKENS = torch.tensor([[3, 0, 7, 3, 8], [1, 1, 2, 5, 4], [6, 2, 0, 8, 8]])
OURS, THEIRS = (
    MODEL.run(own, record=["k", "v", "resid_pre"]) for own in (TOKENS, (TOKENS + 4) % 9)
)
CHANGES = [THEIRS["resid_pre", layer] - OURS["resid_pre", layer] for layer in (0, 1)]


def edited(tensor, index, value):
    copy = tensor.clone()
    copy[index] = value
    return copy


def check_cut(cut_class):
    cut = cut_class(source=2, targets=(3, 4), layers=(1,))
    scores = torch.arange(1.0, 301).reshape(3, 4, 5, 5)
    right = edited(scores, (..., [3, 4], 2), -torch.inf)
    usual = {
        "Query and key are swapped. The targets read, so they come first.": edited(
            scores, (..., 2, [3, 4]), -torch.inf
        ),
        "A score of 0 still gets weight. Use `-torch.inf`.": edited(scores, (..., [3, 4], 2), 0),
        "Only the targets should lose the source.": edited(scores, (..., 2), -torch.inf),
        "Nothing was cut. Cut where `layer in self.layers`.": scores,
    }
    expect(cut.on_scores(1, scores.clone()), right, usual)
    elsewhere = cut.on_scores(0, scores.clone())
    if elsewhere is None:
        raise Mistake("Return `scores` at the other layers too.")
    expect(elsewhere, scores, {"It cuts at every layer. Test `layer in self.layers`.": right})


def check_patch(patch_class):
    patch = patch_class(position=2, donor=THEIRS)
    for (name, other), layer in product(("kv", "vk"), (0, 1)):
        own, theirs, hook = OURS[name, layer], THEIRS[name, layer], f"on_{name}"
        site = (..., 2, slice(None))
        usual = {
            f"`{hook}` changes nothing. Both the key and the value need the patch.": own,
            f"`{hook}` takes every position from the donor. Take only the one.": theirs,
            f"`{hook}` patches a head. Positions are the third axis.": edited(
                own, (slice(None), 2), theirs[:, 2]
            ),
            f"`{hook}` takes the donor's `{other}`.": edited(own, site, THEIRS[other, layer][site]),
            f"`{hook}` must take the donor's `{name}` from the same layer.": edited(
                own, site, THEIRS[name, 1 - layer][site]
            ),
        }
        expect(getattr(patch, hook)(layer, own.clone()), edited(own, site, theirs[site]), usual)


def check_match_rate(match_rate):
    written = torch.tensor([[0, 6], [0, 4], [1, 2], [0, 9], [2, 3]])
    answers = torch.tensor([[0, 6], [0, 5], [0, 2], [0, 1], [1, 7]])
    usual = {
        "That is the share of digits. An example counts only if both of its digits agree.": 5 / 10,
        "That counts an example if either digit agrees. Both must.": 4 / 5,
        "That is a count. Divide by the number of examples.": 1,
    }
    expect(match_rate(written, answers), 1 / 5, usual)


def metric(logits):
    return (logits[:, -1, 2] - logits[:, -1, 5]).mean()


def effects(fraction):
    """Of that fraction of each change, by the package's own intervention."""
    table = torch.zeros(2, 5, dtype=torch.float64)
    for layer, position in product(range(2), range(5)):
        moved = OURS["resid_pre", layer] + fraction * CHANGES[layer]
        edit = SetStream(layer - 1, position, moved[:, position, None])
        table[layer, position] = metric(MODEL(TOKENS, [edit])) - metric(OURS.logits)
    return table


def check_exact_sweep(exact_sweep):
    right = effects(1)
    usual = {
        "Subtract the metric of the run with no intervention.": right + metric(OURS.logits),
        "The sign is wrong. Take the patched metric less the clean one.": -right,
        "It is transposed. Each layer needs a row.": right.T,
    }
    expect(exact_sweep(MODEL, TOKENS, CHANGES, metric), right, usual)


def check_estimated_sweep(estimated_sweep):
    step = 1e-5
    right = (effects(step) - effects(-step)) / (2 * step)  # the slope, with no gradient taken
    usual = {
        "Sum over the examples. The metric has already taken their mean.": right / 3,
        "Sum over `d_model`, as a dot product does.": right / 8,
        "Use sums, not means, over both examples and `d_model`.": right / 24,
        "The sign is wrong. Multiply by the change as it is given.": -right,
        "It is transposed. Each layer needs a row.": right.T,
        "That is the exact sweep. Estimate it from one gradient.": effects(1),
    }
    expect(estimated_sweep(deepcopy(MODEL).requires_grad_(), TOKENS, CHANGES, metric), right, usual)


CHECKS = {
    "Cut": check_cut,
    "Patch": check_patch,
    "match_rate": check_match_rate,
    "exact_sweep": check_exact_sweep,
    "estimated_sweep": check_estimated_sweep,
}
