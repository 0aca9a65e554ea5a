"""Lesson 5's checks, on a model that is solved by hand. None knows how the study comes out."""

from math import log

import torch

from circuitbook import ModelConfig, Transformer
from circuitbook.claims.claim import Claim, Criterion
from circuitbook.notebook.exercises import Mistake, expect
from circuitbook.tasks import Examples

EXAMPLES = Examples.from_parts(
    [[4, 8, 1, 10], [9, 2, 3, 10], [0, 5, 6, 10], [2, 7, 3, 10], [5, 1, 8, 10]], [8, 9, 6, 7, 8]
)
CHANCE = {"looks": 1 / 4, "follows": 1 / 10}


def copier():
    """It gives the token t a weight in proportion to 2^t, and writes the one it attends to most.

    But it never writes 3. Embeddings are one-hot, and the norm only shifts and stretches them.
    """
    model = Transformer(ModelConfig(n_layers=1, d_model=11, tied=False), n_tokens=11).double()
    layer, identity = model.requires_grad_(False).blocks[0], torch.eye(11).double()
    for matrix in (each for each in model.parameters() if each.ndim == 2):
        matrix.zero_()
    model.embed.weight += identity
    height = layer.ln1(identity)[0, 0] - layer.ln1(identity)[0, 1]
    layer.attn.qkv.bias[0] = 1 / layer.attn.scale
    layer.attn.qkv.weight[11] = torch.arange(11).double() * log(2) / height
    layer.attn.qkv.weight[22:] = identity
    layer.attn.out.weight += 10 * identity
    model.unembed.weight += identity
    model.unembed.weight[3] = -identity[3] - identity[10]
    return model


def check_largest(largest_of_three):
    domain = largest_of_three()
    if not isinstance(domain, Examples):
        raise Mistake("Return `Examples.from_parts(prompts, answers)`.")
    if domain.inputs.shape[1] != 4 or (domain.inputs[:, 3] != 10).any():
        raise Mistake("Each prompt needs three values, and then the separator, 10.")
    values = domain.inputs[:, :3]
    triples = {tuple(row) for row in values.tolist() if len(set(row) & set(range(10))) == 3}
    if not len(values) == len(triples) == 720:
        raise Mistake(
            "The task needs each ordered triple of different values from 0 to 9 once, which "
            f"makes 720 prompts. Yours has {len(values)}, with {len(triples)} of those."
        )
    usual = {
        "Every answer is the separator. Take the largest of the three values alone.": [10] * 720,
        "The answer is the largest value, and not its position.": values.argmax(1),
    }
    expect(domain.targets[:, 0], values.max(1).values, usual)


def check_prediction(prediction):
    claim = prediction()
    if not isinstance(claim, Claim):
        raise Mistake("Return an `nb.Claim`.")
    if not set(claim.values) == set(claim.deciding) == set(CHANCE):
        raise Mistake("`values` needs `looks` and `follows`, each as `[label, criterion]`.")
    for name, chance in CHANCE.items():
        criterion = Criterion(claim.needs(name))
        if criterion.allows(chance):
            raise Mistake(f"Chance, at {chance}, would meet your criterion for `{name}`.")
        if not criterion.allows(1):
            raise Mistake(f"An exact hunch, at 1, would miss your criterion for `{name}`.")
        if not criterion.clearly:
            raise Mistake(f"Start the criterion for `{name}` with `clearly`, to allow for seeds.")


def check_looks(looks):
    powers = 2 ** EXAMPLES.inputs.double()
    weights = powers / powers.sum(1, keepdim=True)
    right = weights[:, :3].max(1).values
    usual = {
        "That is the separator's weight on itself. Leave it out when you find the largest.": (
            weights[:, 3].mean()
        ),
        "Return the mean over examples.": right,
        "Take one weight from each row, with an index for the rows too.": (
            weights[:, EXAMPLES.inputs[:, :3].argmax(1)].mean()
        ),
        "Take the separator's row, `[:, 0, 3]`, and not its column.": 0,
    }
    expect(looks(copier(), EXAMPLES), right.mean(), usual)


def check_follows(follows):
    # The second largest values are 4, 3, 5, 3 and 5, and this model never writes 3.
    usual = {
        "No answer matched. Pass the intervention to the model, and compare what it writes with "
        "the second largest value, not with its position.": 0,
        "Force and compare the second largest value, which is column 1 after sorting.": 1,
        "That is a count. Divide by the number of examples.": 3,
    }
    expect(follows(copier(), EXAMPLES), 3 / 5, usual)


def check_null_control(null_control):
    def new_model(seed):
        return Transformer(ModelConfig(n_layers=1, d_model=2), n_tokens=2, seed=seed)

    def measure(models):
        return {"weights": [model.embed.weight[0, 0].item() for model in models]}

    def weights(*seeds):
        return measure(map(new_model, seeds))["weights"]

    found = null_control([3, 5], new_model, measure)
    if not isinstance(found, dict) or "weights" not in found:
        raise Mistake("Call the `measure` that is given, once, and return its result as it is.")
    usual = {
        "Use the seeds that are given, so that null and trained models pair up.": weights(0, 1),
        "Measure a model for every seed, not only the first.": weights(3),
    }
    expect(found["weights"], weights(3, 5), usual)


CHECKS = {
    "largest_of_three": check_largest,
    "prediction": check_prediction,
    "looks": check_looks,
    "follows": check_follows,
    "null_control": check_null_control,
}
