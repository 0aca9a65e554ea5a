"""Lesson 3's checks, against cases worked by hand and against the package."""

import numpy as np
import torch

from circuitbook import ModelConfig, Transformer
from circuitbook.notebook.exercises import Mistake, expect
from circuitbook.papers import digits
from circuitbook.tasks.digit_prompts import domain


def check_quotient(quotient):
    queries = np.array([[583, 7, 1], [583, 7, 2], [255, 16, 0], [100, 3, 3]])
    usual = {
        "Round down, with `//`.": [583 / 7, 583 / 49, 255, 100 / 27],
        "That is the answer. The quotient comes before the remainder is taken.": [6, 4, 15, 0],
        "In Python a power is `**`, and `^` is something else.": [97, 116, 15, 0],
    }
    with np.errstate(divide="ignore"):
        expect(quotient(queries), [83, 11, 255, 3], usual)


def check_streams_at(streams_at):
    model = Transformer(ModelConfig(n_layers=3, d_model=6, init_scale=0.5), n_tokens=9).double()
    tokens = torch.tensor([[3, 0, 7, 3, 8], [1, 1, 2, 5, 4], [6, 2, 0, 8, 8], [5, 4, 3, 2, 1]])
    trace = model.requires_grad_(False).run(tokens, record=["resid_pre", "resid_post"])
    before, after = (
        torch.stack([trace[name, layer] for layer in range(3)])
        for name in ("resid_pre", "resid_post")
    )
    usual = {
        "That takes one query. Positions are the second axis: `[:, position]`.": after[:, 2],
        "Keep only the one position.": after,
        "Use the position that is given, not the last.": after[:, :, -1],
        "Record `resid_post`, the stream after each layer.": before[:, :, 2],
        "Return every layer's stream, in a list.": after[-1, :, 2],
    }
    found = streams_at(model, tokens, 2)
    if found is not None and isinstance(found[0], torch.Tensor):
        raise Mistake("Convert each layer's tensor with `.numpy()`.")
    expect(found, after[:, :, 2], usual)


def check_probe(probe):
    train_x = np.array([[0.0, 1], [1, 0], [2, 2], [3, 1], [1, 4]])
    test_x = np.array([[5.0, 0], [2, 7], [-1, 1]])
    train_y, test_y = (x @ [2, -3] + 10 for x in (train_x, test_x))
    without_ones = np.linalg.lstsq(train_x, train_y)[0]
    usual = {
        "The line has no intercept b. Add a column of ones.": test_x @ without_ones,
        "Those are the predictions for `train_x`. Predict for `test_x`.": train_y,
        "Those are the weights. Return the predictions that they give.": [2, -3, 10],
        "Add the intercept b to the predictions too.": test_y - 10,
    }
    expect(probe(train_x, train_y, test_x), test_y, usual)


def check_r_squared(r_squared):
    predicted, true = np.array([2.0, 2, 6, 10]), np.array([1.0, 3, 5, 7])
    usual = {
        "That is the share that is left unexplained. Subtract it from 1.": 12 / 20,
        "The lower sum is about the true values, not the predictions.": 1 - 12 / 44,
        "Subtract the mean of the true values in the lower sum.": 1 - 12 / 84,
        "Use sums both above and below the line, or means in both.": 1 - 12 / 5,
        "That is a squared correlation, which forgives a wrong scale. Use the formula.": 784 / 880,
    }
    expect(r_squared(predicted, true), 1 - 12 / 20, usual)


def check_shortcut(shortcut):
    queries = domain()[::37].copy()
    found = shortcut(queries)
    if np.shape(found) != (len(queries),):
        raise Mistake("Return one number for each query, as an array of shape (query,).")
    in_base_ten = queries.copy()
    in_base_ten[:, 1] = 10
    if not np.array_equal(found, shortcut(in_base_ten)):
        raise Mistake("It changes with B. The point is to do well without dividing by the base.")
    at_one, at_two = (shortcut(np.array([[700, 2, place]]))[0] for place in (1, 2))
    if at_one != at_two:
        raise Mistake("It still shrinks N by the place. Give the same at every place above 0.")
    target = digits.quantities(queries)["⌊N/B^D⌋"]
    fit = np.corrcoef(found, target)[0, 1] ** 2 if np.std(found) else 0
    if not fit > 0.95:
        raise Mistake(f"Its R² is {fit:.2f}. Try a feature that treats D = 0 apart from the rest.")


CHECKS = {
    "quotient": check_quotient,
    "streams_at": check_streams_at,
    "probe": check_probe,
    "r_squared": check_r_squared,
    "shortcut": check_shortcut,
}
