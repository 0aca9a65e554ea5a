"""Pairs of digit queries, and what the answer should be if one took a variable from the other."""

from typing import Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from circuitbook.tasks.digit_prompts import Queries, answers

Variable = Literal["quotient", "D"]
"""What the source takes from the donor. The quotient is ⌊N/B^D⌋."""

OVERSAMPLING = 20


def swaps(queries: Queries, variable: Variable, n: int, rng: np.random.Generator) -> pd.DataFrame:
    """`n` random pairs of rows of `queries`, whose `answer` is neither one's own.

    A swap of the quotient is `telling` if a swap of N and D would give another answer. With D = 0
    it never is, because the quotient is then N.
    """
    source, donor = rng.integers(len(queries), size=(2, OVERSAMPLING * n))
    own, theirs = queries[source], queries[donor]

    def taking(fields: str) -> Queries:
        return answers(np.where([name in fields for name in "NBD"], theirs, own))

    if variable == "quotient":
        number, base, place = theirs.T
        answer = number // base**place % own[:, 1]
    else:
        answer = taking(variable)
    telling = (variable != "quotient") | (answer != taking("ND"))
    pairs = pd.DataFrame({"source": source, "donor": donor, "answer": answer, "telling": telling})
    pairs = pairs[(answer != answers(own)) & (answer != answers(theirs))]
    if len(pairs) < n:
        raise ValueError(
            f"These queries give too few pairs whose answer a swap of {variable} changes"
        )
    return pairs[:n].reset_index(drop=True)


def answer_tokens(pairs: pd.DataFrame) -> Tensor:
    return torch.tensor(np.stack(divmod(pairs["answer"].to_numpy(), 10), 1))
