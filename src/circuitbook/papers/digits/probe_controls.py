"""Controls on the digits paper's probes, which we chose after seeing their results."""

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import r2_score

from circuitbook.analysis.batches import traces
from circuitbook.analysis.probes import probe_features, probe_predictions
from circuitbook.model import Transformer
from circuitbook.models.file import TrainedModel
from circuitbook.papers.digits.queries import factors, held_out, quantities
from circuitbook.tasks import Examples
from circuitbook.tasks.digit_prompts import D_ONES, OUTPUTS, encode

PAPERS_SHAPE = {"d_model": 384, "n_heads": 12}


def _states(model: Transformer, examples: Examples, last: int = D_ONES) -> np.ndarray:
    """The streams from D_ones to `last`, after each layer: (position, layer, example, feature)."""
    layers, rows = range(model.config.n_layers), range(D_ONES, last + 1)
    found = traces(model, examples, record=["resid_post"], rows=rows)
    batches = [torch.stack([own["resid_post", layer] for layer in layers]) for _, own in found]
    return torch.cat(batches, 1).movedim(2, 0).cpu().numpy()


def _r2(features: np.ndarray, target: np.ndarray) -> float:
    return float(probe_features(features, pd.DataFrame({"y": target}))["r2"].item())


def quotient_predictions(model: TrainedModel, layer: int) -> pd.DataFrame:
    """Each held-out query's `quotient`, and what the `probe` on D_ones and the `shortcut` predict.

    The shortcut is a probe on the one feature N·[D=0], which divides nothing.
    """
    queries = held_out(model, "val", "test")
    (number, _, place), quotient = queries.T, quantities(queries)["⌊N/B^D⌋"].to_numpy()
    features = {
        "probe": _states(model, encode(queries))[0, layer],
        "shortcut": (number * (place == 0))[:, None],
    }
    predicted = {name: probe_predictions(own, quotient) for name, own in features.items()}
    return factors(queries).assign(quotient=quotient, **predicted)


def probe_controls(model: TrainedModel, layer: int, power_layer: int) -> pd.DataFrame:
    """One row of scores, given the best layers for the quotient and for B^D.

    O[1] is fed the right first digit.
    """
    queries = held_out(model, "val", "test")
    examples, blank, (number, _, place) = encode(queries), model.untrained(), queries.T
    power, _, quotient, answer = quantities(queries).to_numpy(float).T
    shape = model.config.replace(**PAPERS_SHAPE, n_layers=layer + 1, layer_scales=())
    wide = Transformer(shape, model.n_tokens, model.seed).double().to(model.device)
    (trained, _, output), (before, _, fed) = (
        _states(own, examples, OUTPUTS[1]) for own in (model, blank)
    )
    higher, (tens, units) = place > 0, divmod(answer, 10)
    ours, theirs = _r2(trained[layer], quotient), _r2(_states(wide, examples)[0, layer], quotient)
    scores = {
        "shortcut": _r2((number * ~higher)[:, None], quotient),
        "higher": r2_score(quotient[higher], probe_predictions(trained[layer], quotient)[higher]),
        "refitted": max(_r2(own[higher], quotient[higher]) for own in trained),
        "refitted_untrained": max(_r2(own[higher], quotient[higher]) for own in before),
        "three_layers": _r2(np.hstack([*trained[:3]]), power),
        "logarithm": _r2(trained[power_layer], np.log(power)),
        "tens_first": _r2(output[0], tens),
        "tens_last": _r2(output[-1], tens),
        "units_first": _r2(output[0], units),
        "units_last": _r2(output[-1], units),
        "given_tens": _r2(np.column_stack([output[-1], tens]), answer),
        "wide_gain": (ours - theirs) / (1 - theirs),
        "fed_untrained": max(_r2(own, answer) for own in fed),
        "fed_trained": max(_r2(own, answer) for own in output),
    }
    return pd.DataFrame([scores])
