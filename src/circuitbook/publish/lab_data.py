"""What the browser labs need from the shipped models, as data that a script can hold."""

import base64
import hashlib
import json
from typing import Any

import numpy as np
import torch

from circuitbook.analysis.accuracy import accuracy
from circuitbook.analysis.batches import traces
from circuitbook.analysis.patching import answered_correctly
from circuitbook.models.file import TrainedModel
from circuitbook.notebook.lab_links import HELD
from circuitbook.papers import digits
from circuitbook.papers.sorting.gaps import sorting_task
from circuitbook.papers.sorting.solution_types import TYPES, TypedPopulation
from circuitbook.tasks.base import VALIDATION, stream
from circuitbook.tasks.digit_prompts import RANGES, TOKENS, domain
from circuitbook.training.library import load, load_all

PROBE_FIT, PROBE_SCORE = 2000, 1000
LONG_LISTS, LONGEST, TEST_QUERIES = 8, 128, 200


def packed(model: TrainedModel) -> dict[str, Any]:
    """The shape, and each tensor's little-endian float16 bytes in base64.

    Model files hold float16 too, so nothing is rounded here. The labs compute in float64.
    """
    weights = {
        name: base64.b64encode(weight.cpu().numpy().astype("<f2").tobytes()).decode()
        for name, weight in model.state_dict().items()
    }
    return {"seed": model.seed, "config": model.config.model_dump(mode="json"), "weights": weights}


def quotient_probe(model: TrainedModel) -> dict[str, Any]:
    """The best layer's least-squares readout of ⌊N/B^D⌋ from D_ones, scored on other queries."""
    queries = stream(VALIDATION).choice(domain(), PROBE_FIT + PROBE_SCORE, replace=False)
    quotient = digits.quantities(queries)["⌊N/B^D⌋"].to_numpy(float)
    layers = range(model.config.n_layers - 1)  # no output reads what the last block writes there
    row = range(digits.D_ONES, digits.D_ONES + 1)
    batches = [
        torch.stack([trace["resid_post", layer][:, 0] for layer in layers])
        for _, trace in traces(model, digits.encode(queries), record=["resid_post"], rows=row)
    ]
    fit, score, probes = slice(PROBE_FIT), slice(PROBE_FIT, None), []
    for layer, states in enumerate(torch.cat(batches, 1).double().numpy()):
        features = np.pad(states, ((0, 0), (0, 1)), constant_values=1)
        *weights, bias = solution = np.linalg.lstsq(features[fit], quotient[fit], rcond=1e-6)[0]
        squared = np.mean((features[score] @ solution - quotient[score]) ** 2)
        quality = {"r2": 1 - squared / quotient[score].var(), "error": np.sqrt(squared)}
        probes.append({"layer": layer, "weights": weights, "bias": bias, **quality})
    return max(probes, key=lambda probe: probe["r2"]) | {"fit": PROBE_FIT, "score": PROBE_SCORE}


def digit_lab() -> dict[str, Any]:
    model = load("digits/main", device="cpu").float()
    queries = stream(VALIDATION).permutation(digits.held_out(model, "test"))[: 2 * TEST_QUERIES]
    answered = queries[answered_correctly(model, digits.encode(queries))]
    return {
        "answered": answered[:TEST_QUERIES].tolist(),
        "model": packed(model),
        "probe": quotient_probe(model),
        "split": model.card.split,
        "streams": digits.STREAMS,
        "tokens": TOKENS,
        "ranges": RANGES,
    }


def _sorters(group: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the lab shows of a group, and its models' weights by the name of their file."""
    population = TypedPopulation(load_all(group, HELD[group], device="cpu")).learned
    task = sorting_task(population.task)
    long = task.replace(length=min(3 * task.vocab // 4, LONGEST)).fresh(LONG_LISTS)
    table = population.measure(accuracy, long)
    rows = table[["type", "token_accuracy", "ablated_accuracy"]].to_dict("records")
    entries, files = [], {}
    for model, row in zip(population.models, rows, strict=True):
        weights = packed(model)
        # Named by content, so that no browser's cache gives a retrained model its old weights.
        name = hashlib.sha256(json.dumps(weights).encode()).hexdigest()[:16]
        files[name] = weights
        entries.append({"seed": model.seed, "file": name, "separator": task.vocab} | row)
    shown = {
        "models": entries,
        "vocab": task.vocab,
        "length": task.length,
        "long_list": long.prompts[0, :-1].tolist(),
        "short_list": task.fresh(1).prompts[0, :-1].tolist(),
    }
    return shown, files


def sorting_lab() -> dict[str, Any]:
    groups, files = {}, {}
    for group in HELD:
        if group.startswith("sorting/"):
            groups[group], weights = _sorters(group)
            files.update(weights)
    return {"groups": groups, "types": TYPES[::-1], "long_lists": LONG_LISTS, "on_demand": files}


LABS = {"digits": digit_lab, "sorting": sorting_lab}
