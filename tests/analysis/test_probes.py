import numpy as np
import pytest
import torch
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from circuitbook.analysis import batches
from circuitbook.analysis.probes import probe_features, probe_streams
from circuitbook.papers import digits
from circuitbook.tasks import Digits
from circuitbook.tasks.digits import queries_in
from helpers import random_model

SPLIT = Digits().split(0)
HELD_OUT = np.vstack([queries_in(SPLIT, "val"), queries_in(SPLIT, "test")])


def test_the_raw_input_control_matches_the_authors_figures():
    scores = probe_features(HELD_OUT, digits.quantities(HELD_OUT), fold_seed=0)
    assert list(scores.r2) == pytest.approx([0.243, 0.548, 0.548, 0.335], abs=0.012)


def test_probes_match_scikit_learn_on_the_models_own_tokens(monkeypatch):
    monkeypatch.setitem(batches.ELEMENTS, "cpu", 20_000)  # several batches
    model, queries = random_model(15, n_positions=11, n_heads=2), HELD_OUT[::9]
    examples, targets = digits.encode(queries), digits.quantities(queries)[["B^D", "answer"]]
    ours = probe_streams(model, examples, digits.STREAMS, targets, fold_seed=3)
    ours = ours.set_index(["layer", "stream", "target"]).r2

    tokens = torch.cat([examples.prompts, model.generate(examples.prompts, 1)], 1)
    assert not torch.equal(tokens, examples.inputs)
    trace = model.requires_grad_(False).run(tokens, record=["resid_pre", "resid_post"])
    regression = make_pipeline(StandardScaler(), LinearRegression())
    # The first two are constant, and the third takes fewer values than it has dimensions.
    for layer, position in [(-1, 0), (-1, 7), (-1, 5), (0, 3), (0, 8), (1, 8), (1, 10)]:
        states = trace["resid_post", layer] if layer >= 0 else trace["resid_pre", 0]
        for name, target in targets.items():
            folds = KFold(5, shuffle=True, random_state=3)
            expected = cross_val_score(
                regression, states[:, position].numpy(), target, cv=folds
            ).mean()
            assert ours[layer, digits.STREAMS[position], name] == pytest.approx(expected, abs=1e-6)
