from itertools import permutations

import numpy as np
import pytest
import torch

from circuitbook import Transformer
from circuitbook.tasks import IGNORE, Digits
from circuitbook.tasks.digit_feeds import BRANCHES, PREFIX
from circuitbook.tasks.digit_prompts import STREAMS, TOKENS, answers, domain, encode, parse_prompt
from circuitbook.tasks.digits import queries_in
from circuitbook.training.groups import conditions
from circuitbook.training.step import Stepper


def text(tokens):
    return "".join(TOKENS[token] for token in tokens)


def test_the_domain_and_its_answers_against_base_repr():
    assert len(domain()) == 119_628
    sample = domain()[::37]
    for (number, base, place), answer in zip(sample.tolist(), answers(sample), strict=True):
        assert answer == int(np.base_repr(number, base).zfill(10)[-1 - place], 36)


def test_tokens_follow_the_papers_example():
    example = encode(np.array([[255, 16, 0]]), with_end=True)
    assert (text(example.inputs[0]), text(example.targets[0])) == ("N255B16D0O15", "15E")
    assert text(encode(np.array([[7, 2, 1]]), "DNB").inputs[0]) == "D1N007B02O0"
    assert STREAMS[8:] == ("D_ones", "O[0]", "O[1]")


@pytest.mark.parametrize(("seed", "val", "test"), [(0, 1831, 2017), (1337, 1820, 1857)])
def test_splits_have_the_sizes_of_the_authors_own(seed, val, test):
    sizes = [len(queries_in(Digits().split(seed), part)) for part in ("val", "test", "train")]
    assert sizes == [val, test, 119_628 - val - test]


def test_packs_hold_each_training_query_once_in_each_order_and_nothing_held_out():
    task = Digits(batches="packs")
    feed, queries = task.feed(task.split(0), 1, 0), queries_in(task.split(0), "train")
    digits = 15 ** np.arange(12)
    packed = []
    for branch in range(BRANCHES):
        rows = np.c_[feed.inputs[:, :PREFIX], feed.inputs[:, PREFIX + branch :: BRANCHES]]
        targets = feed.targets[:, branch::BRANCHES]
        packed.append((np.c_[rows, targets[:, 1]] @ digits)[targets[:, 0] != IGNORE])
    plain = [
        encode(queries, order, with_end=True).inputs.numpy() @ digits
        for order in permutations("NBD")
    ]
    assert np.array_equal(np.sort(np.concatenate(packed)), np.sort(np.concatenate(plain)))


def test_weighted_packs_turn_toward_the_examples_with_high_loss():
    task = Digits(batches="weighted_packs", orders="canonical")
    feed, shares = task.feed(task.split(0), 200, 0), []
    for step in range(30):
        packs = feed.draw(step, 1)
        hard = (packs.inputs[:, 5] == 1) & (packs.inputs[:, 6] == 7)
        feed.observe(hard[:, None] * (packs.targets != IGNORE).float())
        shares.append(hard.float().mean())
    assert shares[0] < 0.1 < 0.6 < shares[-1]


def test_an_epoch_covers_the_training_set():
    task = Digits(orders="canonical")
    drawn = task.feed(task.split(0), 2048, 0).draw(0, 57)
    assert len(np.unique(drawn.inputs.numpy() @ 15 ** np.arange(12))) == 119_628 - 1831 - 2017


@pytest.mark.parametrize(("group", "layers"), [("digits/main", 10), ("digits/companion", 5)])
def test_the_paper_scale_builds_and_takes_steps(group, layers):
    (condition,) = conditions(group, "paper")
    recipe, plan = condition.recipe, condition.recipe.training
    assert (recipe.model.n_layers, recipe.model.d_model, recipe.model.d_mlp) == (layers, 384, 1536)
    for seed in condition.seeds:
        examples = 6 * len(queries_in(recipe.task.split(seed), "train"))
        assert plan.steps / -(-examples // plan.batch_size) == pytest.approx(1000, rel=0.01)
    assert plan.warmup_steps == 0.05 * plan.steps

    model, feed = (
        Transformer(recipe.model, len(TOKENS)),
        Digits(orders="canonical").feed(Digits().split(0), 4, 0),
    )
    batch = feed.draw(0, 1)
    stepper = Stepper(model, plan.replace(batch_size=4), feed.layout)
    losses = [stepper.run(batch, step).mean() for step in (500, 501)]
    assert torch.isfinite(losses[0])
    assert losses[1] < losses[0]


@pytest.mark.parametrize(
    "typed", ["N 255 B 16 D 0", "n255b16d0", "D0 B16 N255", "N=255, B=16, D=0\r\n", "N0255B16D0O"]
)
def test_prompts_as_people_type_them(typed):
    assert parse_prompt(typed).tolist() == [[255, 16, 0]]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("N1000 B16 D0", "Field N must be 0 to 999"),
        ("N-1 B16 D0", "Field N must be"),
        ("N7 B1 D0", "Field B must be 2 to 30"),
        ("N7 B2 D4", "Field D must be 0 to 3 for 7 in base 2"),
        ("N7 B2", "Field D is missing"),
        ("N7 N8 B2 D1", "Field N is given twice"),
        ("N7.5 B2 D1", "Field N needs one whole number"),
        ("N7 B D1", "Field B needs"),
        ("N7 B2 X1", "Unknown field 'X'"),
        ("7 2 1", "belongs to no field"),
        ("", "Field N is missing"),
    ],
)
def test_a_bad_prompt_names_its_field(typed, cause):
    with pytest.raises(ValueError, match=cause):
        parse_prompt(typed)


def test_a_query_outside_the_domain_is_not_encoded():
    with pytest.raises(ValueError, match="Field N"):
        encode(np.array([[1255, 16, 0]]))
