"""What each part of a sorter's residual stream holds of the successor, and whether it is used."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from circuitbook.analysis.batches import activations, predict
from circuitbook.analysis.probes import probe_features
from circuitbook.hooks import EMBED, READOUT, Component, attn, mlp
from circuitbook.interventions import Replace
from circuitbook.model import Transformer
from circuitbook.tasks import IGNORE, Examples


def _outputs(model: Transformer, examples: Examples) -> dict[Component, Tensor]:
    """What each component writes, at every position."""
    parts = [
        EMBED,
        *(part(layer) for layer in range(model.config.n_layers) for part in (attn, mlp)),
    ]
    found = zip(*activations(model, examples, [part.output for part in parts]), strict=True)
    return {part: torch.cat(batches).cpu() for part, batches in zip(parts, found, strict=True)}


def probe_components(model: Transformer, examples: Examples) -> pd.DataFrame:
    """The R² of the `successor`, and of the `gap` to it, from each component at each step.

    The `conditional gap` is the gap again, with the current value as one more feature.
    """
    steps = examples.n_answers - 1  # the separator has no current value
    current, successor = examples.inputs[:, -steps:].flatten(), examples.targets[:, 1:].flatten()
    targets = pd.DataFrame({"successor": successor, "gap": successor - current})
    conditional, parts = targets[["gap"]].add_prefix("conditional "), []
    for part, output in _outputs(model, examples).items():
        features = output[:, -steps:].flatten(0, 1).numpy()
        with_current = np.column_stack([features, current])
        scores = probe_features(features, targets), probe_features(with_current, conditional)
        parts.append(pd.concat(scores).assign(component=str(part)))
    return pd.concat(parts)


def swap_components(model: Transformer, sources: Examples, donors: Examples) -> pd.DataFrame:
    """How often the answer is `changed`, and is the `donors`', with one component from the donor.

    Only the scored step's component is swapped. The `path` is to all later readers, or to the
    readout alone. The embedding is left out, because both lists have the same current value.
    """
    scored = sources.targets != IGNORE
    at_step = torch.nn.functional.pad(scored, (sources.prompts.shape[1] - 1, 0))[..., None]
    own, theirs = _outputs(model, sources), _outputs(model, donors)
    clean, rows = predict(model, sources)[scored], []
    for part in list(own)[1:]:
        value = torch.where(at_step, theirs[part], own[part])
        for path, readers in (("all", None), ("direct", READOUT)):
            answers = predict(model, sources, [Replace(part, readers, value=value)])[scored]
            outcomes = {"changed": answers != clean, "donors": answers == donors.targets[scored]}
            rates = {name: np.mean(outcome.numpy()) for name, outcome in outcomes.items()}
            rows.append({"component": str(part), "path": path, **rates})
    return pd.DataFrame(rows)
