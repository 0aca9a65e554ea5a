"""The sorter analyses, against plain loops over one example at a time."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch

from circuitbook import load_all
from circuitbook.analysis.accuracy import accuracy
from circuitbook.analysis.batches import predict
from circuitbook.analysis.seeds import NOT_LEARNED, Population
from circuitbook.interventions import ForceAttention, RemoveAttention
from circuitbook.papers.sorting import cases, gaps, hints, minimum_cases, pathways
from circuitbook.papers.sorting.attention import attention_summary
from circuitbook.papers.sorting.lengths import length_grid
from circuitbook.papers.sorting.solution_types import TWO_STAGE, TypedPopulation, classify
from circuitbook.tasks import IGNORE, Examples, Minimum, Sorting
from helpers import tiny_model


@pytest.fixture(scope="module")
def population():
    return TypedPopulation(load_all("sorting/main", "0-3", device="cpu"), n=100)


@pytest.fixture(scope="module")
def model(population):
    return population.example(TWO_STAGE)


def test_sample_accuracy_is_greedy_exact_match(model):
    examples = model.task.replace(length=3).fresh(200)
    greedy = (model.generate(examples.prompts, 3) == examples.targets).all(1).double().mean()
    assert 0 < greedy < 1
    assert accuracy(model, examples).sample_accuracy.item() == pytest.approx(greedy)


def test_a_model_that_cannot_sort_has_neither_type():
    assert classify(tiny_model(steps=1))["type"] == NOT_LEARNED


def test_a_population_labels_its_measurements_even_when_empty(population, model):
    examples = model.task.fresh(50)
    two_stage = population.of_type(TWO_STAGE)
    ablated = two_stage.measure(accuracy, examples, [RemoveAttention(1)])
    assert list(ablated.seed) == [each.seed for each in two_stage.models]
    assert (ablated.sample_accuracy < 0.5).all()
    nothing = population.of_type().measure(accuracy, examples)
    assert nothing.empty
    assert list(nothing) == list(ablated)


def test_attention_statistics(model):
    examples, length, rows = model.task.fresh(12), model.task.length, []
    for tokens, targets in zip(examples.inputs, examples.targets, strict=True):
        pattern = model.run(tokens[None], record=["pattern"])["pattern", 0][0, 0]
        for step in range(1, length):
            weights = pattern[length + step, :length]
            count = int((weights > 0.04).sum())
            rows.append(
                [
                    bool(tokens[weights.argmax()] == targets[step]),
                    count or np.nan,
                    float(weights.sum()),
                ]
            )
    first = attention_summary(model, examples).iloc[0]
    assert list(first[["finds_successor", "candidates", "input_mass"]]) == pytest.approx(
        np.nanmean(rows, 0)
    )
    assert first.input_mass + first.sep_mass + first.prefix_mass == pytest.approx(1)
    assert np.isnan(first.correct_when_misled)  # too few events


def by_hand(model, tokens, row, key, forced_layer):
    """One hijack, from the blocks' own modules and the clean run's activations."""
    clean = model.run(tokens[None], record=["resid_pre", "v", "attn_out"])
    resid = clean["resid_pre", 0][0, row]
    for layer, block in enumerate(model.blocks):
        forced = block.attn.out(clean["v", layer][0, 0, key])
        resid = resid + (forced if layer == forced_layer else clean["attn_out", layer][0, row])
        resid = resid + block.mlp(block.ln2(resid))
    return int((model.ln_final(resid) @ model.embed.weight.T).argmax())


def test_batched_hijacks(model):
    length, offsets = model.task.length, {1: [2, 5], 3: [4]}
    ours = gaps.hijack(model, offsets, n=25)
    assert len(ours) == 3
    assert ours[["direct", "second"]].to_numpy().std() > 0.05
    for cell in ours.itertuples():
        examples, wins = cases.with_gap(model.task, 25, cell.gap, cell.offset), []
        for tokens, targets in zip(examples.inputs, examples.targets, strict=True):
            row = length + int((targets != IGNORE).nonzero())
            decoy = int(tokens[row]) + cell.offset
            wins.append(
                [
                    by_hand(model, tokens, row, tokens.tolist().index(decoy), i) == decoy
                    for i in (0, 1)
                ]
            )
        assert [cell.direct, cell.second, cell.both] == pytest.approx(
            [*np.mean(wins, 0), np.all(wins, 1).mean()]
        )


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize(("n", "spacing"), [(1, 1), (3, 2)])
def test_the_analytic_score_equals_a_forward_pass_with_forced_attention(model, n, spacing, whole):
    z, x, t, y = 40, 47, 43, 11

    def forced(y):
        tokens = torch.tensor([[y, *range(x, x + n * spacing, spacing), t, z]])
        keys = torch.tensor([[[0] + [-1] * (n - 1), list(range(1, n + 1))]])
        edits = [ForceAttention(0, [n + 1, n + 2], keys), *(() if whole else pathways.MLP1_ONLY)]
        score = model.run(tokens, edits, record=["scores"])["scores", 1][0, 0, -1, -2]
        return float(score) * model.config.d_head**0.5

    scores = hints.Scores(model, z, whole)
    assert scores.over_x(n, spacing).loc[x, t] == pytest.approx(forced(y=z))
    if n == 1:
        assert scores.over_y(x).loc[y, t] == pytest.approx(forced(y))


def test_hint_measures_on_a_score_whose_answer_is_known(model, monkeypatch):
    # The best key is halfway from z = 48 to the smallest hint, and stops at 60.
    def over_x(self, n=1, spacing=1):
        x, t = np.arange(96 - (n - 1) * spacing)[:, None], np.arange(96)
        return pd.DataFrame(-abs(t - np.minimum(np.ceil((48 + x) / 2), 60))).rename_axis(index="x")

    monkeypatch.setattr(hints.Scores, "over_x", over_x)
    summary = hints.hint_summary(model).iloc[0]
    assert [summary.in_window, summary.near_slope, summary.far_slope] == pytest.approx(
        [1, 0.5, 0], abs=0.02
    )
    assert hints.split_hints(model, [4]).follows_minimum.mean() == 1
    second = hints.smoothness(model).query("layer == 1").iloc[0]  # 49, 50, 51 rise; 52 to 54 fall
    assert [second.x, second.rises, second.turns] == [54, 2 / 5, 1 / 4]


def test_clean_up_removals(model):
    examples = model.task.fresh(20)
    trace = model.run(examples.inputs, record=["resid_post", "mlp_out"])
    without_m1 = model.ln_final(trace["resid_post", 1] - trace["mlp_out", 0]) @ model.embed.weight.T
    same = (without_m1.argmax(-1) == trace.logits.argmax(-1))[:, model.task.length :]
    assert pathways.clean_up(model, 20).no_m1.item() == pytest.approx(same.double().mean())


def test_a_bin_with_no_room_for_the_gap_is_missing(model):
    cells = gaps.by_value_and_gap(model, [20], n=5)
    assert list(cells.without_attention_2.isna()) == [False] * 7 + [True]


def test_default_grids_scale_with_the_task():
    assert gaps.choose_gaps(Sorting(vocab=512, length=32)) == [1, 5, 10, 20, 40, 60]
    assert gaps.choose_gaps(Sorting(vocab=64, length=12)) == [1, 2, 3, 6, 13, 19]
    assert length_grid(Sorting(vocab=64, length=12), [5]) == [5, 12, 32, 64]
    with pytest.raises(ValueError, match="cannot exceed"):
        length_grid(Sorting(vocab=64, length=12), [65])


def test_predictions_are_those_of_float64_even_where_float32_cannot_tell(model):
    close = deepcopy(model)
    close.embed.weight[41] = close.embed.weight[40] * (1 + 1e-12)
    examples = model.task.fresh(100)
    exact, rounded = (
        m(examples.inputs)[:, 16:].argmax(-1) for m in (close, deepcopy(close).float())
    )
    assert not torch.equal(rounded, exact)
    assert torch.equal(predict(close, examples), exact)


def plain_attention(block, x):
    """One head's pattern and output, for one sequence."""
    q, k, v = block.attn.qkv(block.ln1(x)).chunk(3, -1)
    future = torch.ones(len(x), len(x), dtype=torch.bool).triu(1)
    pattern = (q @ k.T / q.shape[1] ** 0.5).masked_fill(future, -torch.inf).softmax(-1)
    return pattern, block.attn.out(pattern @ v)


def plain_sorter(model, tokens, second_reads="all"):
    """Both patterns and the predictions, when attention 2 reads `all`, `m1` or `nothing`."""
    (first, second), e = model.blocks, model.embed(tokens)
    pattern_1, a1 = plain_attention(first, e)
    m1 = first.mlp(first.ln2(e + a1))
    pattern_2, a2 = plain_attention(second, m1 if second_reads == "m1" else e + a1 + m1)
    x = e + a1 + m1 + a2 * (second_reads != "nothing")
    x = x + second.mlp(second.ln2(x))
    return pattern_1, pattern_2, (model.ln_final(x) @ model.embed.weight.T).argmax(-1)


def test_mlp1_only_against_a_plain_sorter(model):
    model = deepcopy(model)
    model.blocks[0].mlp.down.weight.mul_(0.35)  # so that hiding the rest changes the accuracy
    examples, k, rows = model.task.fresh(30), model.task.length, []
    for tokens, targets in zip(examples.inputs, examples.targets, strict=True):
        (_, clean, before), (_, narrow, after) = (
            plain_sorter(model, tokens, reads) for reads in ("all", "m1")
        )
        sorts = [written[k:].equal(targets) for written in (before, after)]
        rows.append([(clean - narrow)[k:].abs().sum(1).mean(), sorts[1], sorts[0] - sorts[1]])
    ours = pathways.mlp1_only(model, 30).iloc[0]
    assert list(ours) == pytest.approx(np.mean(rows, 0))
    assert ours.accuracy_lost != 0


def test_by_gap_against_a_plain_sorter(model):
    k, ours = model.task.length, gaps.by_gap(model, [1, 12], 30).set_index("gap")
    for gap in ours.index:
        examples, rows = cases.with_gap(model.task, 30, gap), []
        for tokens, targets in zip(examples.inputs, examples.targets, strict=True):
            row = k + int((targets != IGNORE).nonzero())
            pattern, _, clean = plain_sorter(model, tokens)
            ablated = plain_sorter(model, tokens, "nothing")[2]
            right = [written[row] == tokens[row] + gap for written in (clean, ablated)]
            masses = [part.sum() for part in pattern[row].split([k, 1, k - 1])]
            rows.append([float(value) for value in right + masses])
        assert list(ours.loc[gap]) == pytest.approx(np.mean(rows, 0))
    assert ours.without_attention_2[1] > ours.without_attention_2[12]


def test_a_digit_model_has_no_solution_type():
    models = load_all("digits/companion", device="cpu")
    for population in (Population(models, 40), TypedPopulation(models, 40)):
        assert list(population.learned.table["type"]) == ["learned"]


class Downwards(Sorting):
    def encode(self, lists):
        upwards = super().encode(lists)
        return Examples.from_parts(upwards.prompts, upwards.targets.flip(1))


class DrawnDownwards(Sorting):
    def sample(self, n, rng):
        return Downwards(vocab=self.vocab, length=self.length).sample(n, rng)


class Renamed(Sorting):
    pass


class Maximum(Minimum):
    def encode(self, values):
        return Examples.from_parts(self.with_separator(values), values.max(1))


@pytest.mark.parametrize("kind", [Downwards, DrawnDownwards])
@pytest.mark.parametrize(
    "measure",
    [
        lambda model: cases.with_gap(model.task, 10, 2),
        lambda model: cases.with_run(model.task, 10, 2),
        lambda model: cases.moved_successor(model.task, 10),
        lambda model: gaps.by_gap(model, [2], 10),
        lambda model: gaps.hijack(model, {1: [2]}, 10),
        hints.hint_summary,
    ],
)
def test_a_task_that_does_not_sort_upwards_is_refused(model, kind, measure, monkeypatch):
    settings = {"vocab": model.task.vocab, "length": model.task.length}
    monkeypatch.setattr(model, "card", model.card.model_copy(update={"task": Renamed(**settings)}))
    measure(model)
    monkeypatch.setattr(model, "card", model.card.model_copy(update={"task": kind(**settings)}))
    with pytest.raises(ValueError, match=f"{kind.__name__} has other answers"):
        measure(model)


def test_a_task_that_finds_the_maximum_has_no_rivals_of_the_minimum():
    with pytest.raises(ValueError, match="Maximum has other answers"):
        minimum_cases.crowded(Maximum(), 10, 2)


def test_the_hint_score_follows_another_activation(model):
    changed, z, x, t = deepcopy(model), 40, 45, 43
    for block in changed.blocks:
        block.mlp.gelu = torch.nn.ReLU()
    forced = ForceAttention(0, [1, 3], torch.tensor([[0, 2]]))
    trace = changed.run(torch.tensor([[z, t, x, z]]), [forced, *pathways.MLP1_ONLY], ["q", "k"])
    score = (trace["q", 1][0, 0, 3] @ trace["k", 1][0, 0, 1]).item()
    assert hints.Scores(changed, z).over_x().loc[x, t] == pytest.approx(score)
    assert hints.Scores(model, z).over_x().loc[x, t] != pytest.approx(score)
