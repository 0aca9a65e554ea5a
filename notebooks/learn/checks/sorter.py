"""Lesson 2's checks, against cases worked by hand and against the package."""

import torch

import circuitbook
from circuitbook.analysis import weights
from circuitbook.interventions import ForceAttention
from circuitbook.notebook.exercises import Mistake, expect

GROUP = "sorting/paper-size-unsteered"
LISTS = torch.tensor([[40, 7, 85, 12], [5, 90, 31, 60], [22, 21, 70, 3]])


def check_successor(successor):
    usual = {
        "That is the current value. The successor is strictly above it.": 12,
        "That is the first larger value in the list. Find the smallest of them.": 66,
        "That is the largest value. Find the smallest that is above the current one.": 85,
        "The successor must be in the list, so it is not always one more.": 13,
        "That is the next value by position, but the list is unsorted.": 7,
    }
    expect(successor([66, 12, 7, 85, 40], 12), 40, usual)
    expect(successor([9, 3, 2, 30], 2), 3, {})


def check_qk_table(qk_table):
    model = circuitbook.load(GROUP, seed=1, device="cpu")
    right = torch.tensor(weights.qk_table(model, layer=0).to_numpy())
    q, k, _ = model.blocks[0].attn.qkv(model.embed.weight).chunk(3, -1)
    root = model.config.d_head**0.5
    usual = {
        "It is transposed. A row is a query.": right.T,
        "Divide by the square root of a query's length.": right * root,
        "Pass the embeddings through `layer.ln1` first.": q @ k.T / root,
        "Attention 1 is `model.blocks[0]`.": weights.qk_table(model, layer=1),
        "Return the scores, with no softmax.": right.softmax(-1),
        "Keep every token, the separator too.": right[:-1, :-1],
    }
    expect(qk_table(model), right, usual)


def check_most_attended(most_attended):
    shares = torch.tensor([[0.1, 0.2, 0.6, 0.1], [0.1, 0.1, 0.1, 0.7], [0.5, 0.3, 0.1, 0.1]])
    usual = {
        "Those are positions. Look up the value at each in `lists`.": [2, 3, 0],
        "Those are the weights. Return the values that get them.": shares.max(1).values,
        "Take one entry from each row, with an index for the rows too.": LISTS[:, [2, 3, 0]],
    }
    expect(most_attended(shares, LISTS), [85, 60, 22], usual)


def check_force_hint(force_hint):
    forced = force_hint(LISTS, torch.tensor([85, 60, 22]), 6)
    if not isinstance(forced, ForceAttention):
        raise Mistake("Return a `ForceAttention`, and leave running the model to the caller.")
    if forced.layer != 0:
        raise Mistake("Attention 1 is layer 0, since code counts from 0.")
    if forced.queries != (6,):
        raise Mistake("Force the one position that is given, as `[row]`.")
    usual = {
        "The keys must be positions in the list, and these are values.": [[85], [60], [22]],
        "The keys need the shape (list, 1). Use `keepdim=True`, or `[:, None]`.": [2, 3, 0],
    }
    expect(forced.keys, [[2], [3], [0]], usual)


def check_is_two_stage(is_two_stage):
    # Without attention 2, seed 3 sorts no list, but still gets over half of its steps right.
    models = circuitbook.load_all(GROUP, seeds=[0, 2, 3], device="cpu")
    examples = models[0].task.fresh(100)
    found = [is_two_stage(model, examples) for model in models]
    if None in found:
        raise Mistake("It returns `None`. Is a `return` missing?")
    usual = {
        "Every model fails your test. Attention 2 is layer 1, since code counts from 0.": [1, 1, 1],
        "No model fails your test. Pass `[RemoveAttention(1)]` to `accuracy`.": [0, 0, 0],
        "It is the wrong way round. A two-stage model is one that fails.": [0, 1, 0],
        "Count whole lists, with `sample_accuracy`, and not steps.": [1, 0, 0],
    }
    expect(found, [True, False, True], usual)


def check_share_of_neighbours(share_of_neighbours):
    usual = {
        "That is a count. Divide by the number of gaps.": 3,
        "A list of n values has only n − 1 gaps.": 3 / 10,
        "No gap was 1. Subtract each value from the one after it, within its list.": 0,
        "Take one share over all the lists.": [1 / 4, 2 / 4],
    }
    expect(share_of_neighbours(torch.tensor([[3, 4, 9, 11, 20], [0, 5, 6, 7, 30]])), 3 / 8, usual)


CHECKS = {
    "successor": check_successor,
    "qk_table": check_qk_table,
    "most_attended": check_most_attended,
    "force_hint": check_force_hint,
    "is_two_stage": check_is_two_stage,
    "share_of_neighbours": check_share_of_neighbours,
}
