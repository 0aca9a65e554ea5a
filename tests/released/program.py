"""A user's program, written against release 0.1.0, which also wrote the store beside it.

It must print what `program.json` holds. Never edit it to follow the package.
"""

import json
import sys

import torch
from circuitbook.analysis.attention import attention_summary
from circuitbook.analysis.population import TWO_STAGE, Population, over_models
from circuitbook.training.model_file import read_model
from circuitbook.training.recipe import Recipe
from circuitbook.training.store import Store

import circuitbook
from circuitbook.analysis import circuits, digits, gaps, hints, patching, pathways, spare
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.accuracy import accuracy, by_length
from circuitbook.interventions import BlockEdge, ForceAttention, Freeze, RemoveAttention, attn
from circuitbook.tasks import Examples, Sorting, Task, cases


class Second(Task):
    key = "second"
    length: int = 3
    n_tokens = property(lambda self: 5)

    def sample(self, n, rng):
        values = rng.integers(5, size=(n, self.length))
        return Examples.from_parts(values, values[:, 1])


def main(store):
    found = {}
    small = {"d_model": 8, "steps": 300, "batch_size": 32, "warmup_steps": 5, "curve_points": 2}
    for task in (Sorting(vocab=8, length=3), Second()):
        recipe = Recipe(task=task).change(**small, n_positions=6, init_scale=0.1)
        (model,) = circuitbook.train(recipe, seeds=3, device="cpu", store=store, progress=False)
        again = read_model(Store(store).find(recipe, 3))
        found[f"{task.key} logits"] = again(task.fresh(1).inputs)[0, -1].tolist()
        found[f"{task.key} curve"] = model.card.curve["loss"]
        found[f"{task.key} type"] = Population([model], n=50).table["type"].item()
    found["circuit"] = len(circuits.find(model, task.fresh(50), streams=list("abc"), fraction=0.3))

    population = Population(circuitbook.load_all("sorting/main", seeds="0-3", device="cpu"), 50)
    model = population.example(TWO_STAGE)
    examples = model.task.fresh(20)
    hijack = [ForceAttention(0, [20], torch.zeros(20, 1, dtype=torch.long)), Freeze(attn(1))]
    tables = {
        "removed": population.measure(accuracy, examples, interventions=[RemoveAttention(layer=1)]),
        "hijacked": accuracy(model, examples, hijack),
        "lengths": over_models([model], by_length, [4, 48], 10),
        "attention": attention_summary(model, cases.with_gap(model.task, n=20, gap=2)),
        "gaps": gaps.by_gap(model, gaps=[1, 9], n=20),
        "hints": hints.hint_summary(model, z=40),
        "pathways": pathways.mlp1_only(model, n=20),
        "layers": spare.by_layers_kept(model, examples),
    }
    found |= {
        name: table.select_dtypes("number").mean().to_dict() for name, table in tables.items()
    }
    found["types"] = population.table["type"].tolist()
    found["interval"] = f"{stats.mean(population.table.ablated_token_accuracy)}"

    model = circuitbook.load("digits/companion", device="cpu")
    cut = BlockEdge(source=digits.D_ONES, targets=digits.OUTPUTS, layers=range(2))
    test = digits.encode(digits.held_out(model, "test")[::40])
    found["answer"] = digits.ask(model, "N 255 B 16 D 0")
    found["cut"] = int(patching.answered_correctly(model, test, [cut]).sum())
    return found


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1]), indent=1))
