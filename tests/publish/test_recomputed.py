"""The book's amended measures and probe controls, computed again from the shipped models.

Nothing here is measured by `circuitbook.analysis` or `circuitbook.papers`, which the chapters use.
"""

import csv
from collections import defaultdict
from functools import cache, partial
from itertools import combinations

import numpy as np
import pytest
import torch
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

import circuitbook
from circuitbook.analysis.statistics import SEED
from circuitbook.interventions import (
    EMBED,
    BlockEdge,
    Drop,
    ForceAttention,
    Intervention,
    RemoveAttention,
    attn,
)
from circuitbook.notebook.paths import BOOK
from circuitbook.publish import scorecard, summaries
from circuitbook.publish.figures import chapter_figures
from circuitbook.tasks.digit_prompts import D_ONES, OUTPUTS, STREAMS, encode
from circuitbook.tasks.digits import queries_in

ROUNDING = 2e-4
"""The tolerance on a chapter's own examples. It lets float32 change one query's answer."""


@pytest.fixture(scope="module")
def stored():
    quote = partial(summaries.quote, scorecard.results(BOOK))
    return lambda name: float(quote(name))


def assert_stored(stored, found, tolerance=ROUNDING):
    assert found == pytest.approx({name: stored(name) for name in found}, abs=tolerance)


def shipped(group):
    return [model.float() for model in circuitbook.load_all(group, device="cpu")]


def steps_right(model, examples, edits=()):
    """Whether each teacher-forced step is right, with shape (example, step)."""
    logits = torch.cat([model(batch, edits) for batch in examples.inputs.split(100)])
    return (logits[:, -examples.n_answers :].argmax(-1) == examples.targets).numpy()


# Sorting


@cache
def fresh(task, n):
    return task.fresh(n)


def share_sorted(model, kept, n=1000):
    """Sample accuracy with only some attention layers, on the first of the chapters' lists."""
    removed = [RemoveAttention(i) for i in range(model.config.n_layers) if i not in kept]
    return steps_right(model, fresh(model.task, 1000)[:n], removed).all(1).mean()


def sorts_most(model, kept):
    """A few lists settle it, unless their share is within four standard errors of a half."""
    rough = share_sorted(model, kept, 64)
    return (rough if abs(rough - 0.5) > 0.25 else share_sorted(model, kept)) > 0.5


def whole_vocabulary(model, n):
    return fresh(model.task.replace(length=model.task.vocab), n)


@pytest.fixture(scope="module")
def sorters():
    """The small two-stage models, and the single-stage ones."""
    two, single = [], []
    for model in shipped("sorting/main"):
        (single if sorts_most(model, [0]) else two).append(model)
    return two, single


def test_accuracy_inside_a_run_of_consecutive_values(stored, sorters):
    task = sorters[0][0].task
    runs = np.arange(task.vocab - task.length + 1)[:, None] + np.arange(task.length)
    lists = task.encode(np.random.default_rng(0).permuted(runs.repeat(4, 0), axis=1))
    two, single = (
        np.mean([steps_right(model, lists)[:, 1:].all(1) for model in own]) for own in sorters
    )
    found = {
        "S06.inside_two_stage@small": two,
        "S06.inside_single_stage@small": single,
        "S06.inside_lead@small": two - single,
    }
    # The chapter's 1,000 random runs have a standard error of 0.007, and these at most 0.012.
    assert_stored(stored, found, 0.025)


def hinted_scores(model):
    """z = N/2, attention 1's score at z by key, and attention 2's by hint and key.

    The sequence is z, every value as a key, and then z once for each hint. Attention 1 is forced
    onto z at the keys and onto the hint at the queries, and attention 2 reads MLP 1 alone.
    """
    n = model.task.vocab
    z, keys, queries = n // 2, slice(1, n + 1), slice(n + 1, None)
    tokens = torch.tensor([[z, *range(n), *[z] * n]])
    looks_at = torch.tensor([[0] * (n + 1) + [*range(1, n + 1)]])
    edits = [ForceAttention(0, range(2 * n + 1), looks_at)]
    edits += [Drop(part, readers=attn(1)) for part in (EMBED, attn(0))]
    trace = model.run(tokens, edits, record="scores")
    first, second = (trace["scores", layer][0, 0, queries, keys].numpy() for layer in (0, 1))
    return z, first[0], second


def test_the_best_keys_slope_over_every_second_hint(stored, sorters):
    slopes = []
    for z, _, second in map(hinted_scores, sorters[0]):
        hints = np.arange(z + 2, len(second), 2)
        nearest = hints[: len(hints) // 4]
        slopes.append(np.polyfit(nearest, second[nearest].argmax(1), 1)[0])
    assert_stored(stored, {"S14.spaced_slope@small": np.mean(slopes)})


def off_peak(scores):
    """The share of neighbours that fall before the highest score, or rise after it."""
    before, after = np.split(np.diff(scores), [scores.argmax()])
    return np.mean([*(before < 0), *(after > 0)])


def test_departures_from_a_single_peak(stored, sorters):
    leads = []
    for model in sorters[0]:
        z, first, second = hinted_scores(model)
        for mean_gaps in (1, 2, 3):
            hint = z + round(mean_gaps * model.task.mean_gap)
            window = slice(z + 1, hint + 1)
            leads.append(off_peak(first[window]) - off_peak(second[hint, window]))
    assert_stored(stored, {"S17.off_peak@small": np.mean(leads)})


class FirstPattern(Intervention):
    def __init__(self, pattern):
        self.pattern = pattern

    def on_pattern(self, layer, pattern):
        return self.pattern if layer == 0 else pattern


def test_a_two_stage_donors_lead_over_a_single_stage_donor(stored, sorters):
    two, single = sorters
    lists = whole_vocabulary(two[0], 8)
    patterns = {m: m.run(lists.inputs, record="pattern")["pattern", 0] for m in two + single}

    def accuracy(host, kind):
        donors = [m for m in kind if m.seed > host.seed] + [m for m in kind if m.seed < host.seed]
        return np.mean([steps_right(host, lists, [FirstPattern(patterns[m])]) for m in donors[:2]])

    found = {
        f"{id}.like_with_like": np.mean([accuracy(m, two) - accuracy(m, single) for m in hosts])
        for id, hosts in (("X09", single), ("X10", two))
    }
    # Lists of every value differ only in order, so 8 have a standard error of 0.0013.
    assert_stored(stored, found, 0.005)


def needed_layers(model):
    """The best of the smallest sets of attention layers that sort more than half of the lists."""
    layers = range(model.config.n_layers)
    for size in range(len(layers)):
        enough = [kept for kept in combinations(layers, size) if sorts_most(model, kept)]
        if len(enough) > 1:
            return max(enough, key=partial(share_sorted, model))
        if enough:
            return enough[0]
    return tuple(layers)


@pytest.fixture(scope="module")
def needs():
    return {model: needed_layers(model) for model in shipped("sorting/depth")}


def test_the_share_of_deep_sorters_that_need_only_their_first_layers(stored, needs):
    def prefixes(sets):
        return np.mean([kept == tuple(range(len(kept))) for kept in sets])

    found = {
        "S35.by_halves": prefixes(needs.values()),
        "S35.multi_stage": prefixes(kept for kept in needs.values() if kept != (0,)),
    }
    assert_stored(stored, found)


def test_the_lead_of_multi_stage_sorters_on_the_longest_lists(stored, needs):
    multi, single = defaultdict(list), defaultdict(list)
    for model, kept in needs.items():
        accuracy = steps_right(model, whole_vocabulary(model, 16)).mean()
        (single if kept == (0,) else multi)[model.seed].append(accuracy)
    # A seed counts once for each type, however many recipes it was trained by.
    high, low = (np.mean([*map(np.mean, by_seed.values())]) for by_seed in (multi, single))
    # The standard error of 16 lists is 0.0011.
    assert_stored(stored, {"S37.by_halves": high - low}, 0.005)


# Digits


@pytest.fixture(scope="module")
def digit_models():
    return shipped("digits/main")


def accuracy_without(model, edges):
    """Test accuracy when each (source, destination) is blocked at its layers."""
    edits = [
        BlockEdge(STREAMS.index(source), [STREAMS.index(destination)], layers)
        for (source, destination), layers in edges.items()
        if layers
    ]
    return steps_right(model, encode(queries_in(model.card.split, "test")), edits).all(1).mean()


def outside_the_deeper_circuit(model):
    """The layers of each edge that the stored search tried, and that one more layer leaves out."""
    table = chapter_figures(BOOK, "digits/circuit")["circuit"].csv.decode().splitlines()
    tried, kept = defaultdict(set), defaultdict(set)
    for row in csv.DictReader(table):
        if int(row["seed"]) == model.seed:
            edge = row["source"], row["destination"]
            tried[edge].update(range(int(row["depth"]) + 1))
            if row["kept_through"]:
                last = int(row["kept_through"]) + row["destination"].startswith("O")
                kept[edge].update(range(last + 1))
    return {edge: sorted(tried[edge] - kept[edge]) for edge in tried}


def test_the_circuit_with_one_more_layer_into_the_outputs(stored, digit_models):
    found = [accuracy_without(model, outside_the_deeper_circuit(model)) for model in digit_models]
    assert_stored(stored, {"D18.deeper": np.mean(found)})


def test_accuracy_with_no_edge_between_the_prompts_fields(stored, digit_models):
    layers = range(digit_models[0].config.n_layers)
    pairs = combinations(STREAMS[: OUTPUTS[0]], 2)
    crossings = {(a, b): layers for a, b in pairs if a[0] != b[0]}  # the letter names the field
    found = [accuracy_without(model, crossings) for model in digit_models]
    assert_stored(stored, {"D20.apart": np.mean(found)})


def streams(model, queries):
    """D_ones, and O[1] given the right first digit, each with shape (layer, query, feature)."""
    layers, batches = range(model.config.n_layers), []
    for tokens in encode(queries).inputs.split(100):
        trace = model.run(tokens, record="resid_post")
        batches.append(torch.stack([trace["resid_post", n][:, [D_ONES, -1]] for n in layers]))
    return torch.cat(batches, 1).movedim(2, 0).double().numpy()


class Probed:
    """A model's held-out queries: their textbook quantities, and its streams."""

    def __init__(self, model):
        queries = np.vstack([queries_in(model.card.split, part) for part in ("val", "test")])
        self.number, base, self.place = queries.T
        self.power = base**self.place
        self.quotient = self.number // self.power
        self.answer = self.quotient % base
        self.d_ones, self.output = streams(model, queries)
        _, self.untrained_output = streams(model.untrained().float(), queries)


@pytest.fixture(scope="module")
def probed(digit_models):
    return [*map(Probed, digit_models)]


FOLDS = KFold(5, shuffle=True, random_state=SEED)
FAINTEST = 1e-10
"""The book's probes ignore directions with less than this share of the top variance.

That is part of their definition: at layer 0 of D_ones, plain least squares scores higher.
"""


def predicted(features, target):
    """Each example's target, by least squares on the other folds."""
    guess = np.empty(len(target))
    for train, test in FOLDS.split(target):
        scaler, mean = StandardScaler(), target[train].mean()
        x = scaler.fit_transform(features[train])
        inverse = np.linalg.pinv(x.T @ x, FAINTEST, hermitian=True)
        weights = inverse @ (x.T @ (target[train] - mean))
        guess[test] = scaler.transform(features[test]) @ weights + mean
    return guess


def r2(features, target):
    guess = predicted(features, target)
    return np.mean([r2_score(target[fold], guess[fold]) for _, fold in FOLDS.split(target)])


def best_layer(probed, quantity):
    """Where D_ones gives the quantity best, on average over the models."""
    scores = [[r2(layer, getattr(own, quantity)) for layer in own.d_ones] for own in probed]
    return np.mean(scores, 0).argmax()


def assert_means_stored(stored, probed, measure):
    rows = [*map(measure, probed)]
    assert_stored(stored, {name: np.mean([row[name] for row in rows]) for name in rows[0]})


def test_the_controls_on_the_probe_for_the_power(stored, probed):
    layer = best_layer(probed, "power")

    def measure(own):
        return {
            "D03.three_layers": r2(np.hstack(own.d_ones[:3]), own.power),
            "D03.logarithm": r2(own.d_ones[layer], np.log(own.power)),
        }

    assert_means_stored(stored, probed, measure)


def test_the_controls_on_the_probe_for_the_quotient(stored, probed):
    layer = best_layer(probed, "quotient")

    def measure(own):
        higher, guess = own.place > 0, predicted(own.d_ones[layer], own.quotient)
        return {
            "D04.shortcut": r2((own.number * (own.place == 0))[:, None], own.quotient),
            "D04.higher": r2_score(own.quotient[higher], guess[higher]),
            "D04.refitted": max(r2(each[higher], own.quotient[higher]) for each in own.d_ones),
        }

    assert_means_stored(stored, probed, measure)


def test_the_controls_on_the_probe_for_the_answer(stored, probed):
    def measure(own):
        last, (tens, units) = own.output[-1], divmod(own.answer, 10)
        return {
            "D05.tens_last": r2(last, tens),
            "D05.units_last": r2(last, units),
            "D05.given_tens": r2(np.column_stack([last, tens]), own.answer),
            "D09.fed_untrained": max(r2(each, own.answer) for each in own.untrained_output),
        }

    assert_means_stored(stored, probed, measure)
