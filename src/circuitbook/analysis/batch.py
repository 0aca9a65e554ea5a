"""Some examples that go through the model together, and the answers that it gives them."""

from collections.abc import Iterable
from copy import copy

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from circuitbook.analysis import one_call
from circuitbook.analysis.cache import Cache
from circuitbook.analysis.shortcuts import CLOSE_CALL, without_pytorch_hooks
from circuitbook.config import ModelConfig
from circuitbook.hooks import Activation, Edits, Intervention, Tokens, Trace, refusals
from circuitbook.hooks.intervention import footprint_of
from circuitbook.model import Transformer
from circuitbook.tasks import IGNORE, Examples

NO_TOKEN = -1
"""What a diverged model predicts, where its logits are NaN. It is never right."""


def for_examples(
    edit: Intervention, chosen: slice | Tensor, total: int, config: ModelConfig
) -> Intervention:
    """The same intervention for some out of `total` examples, as its footprint directs."""
    footprint = footprint_of(edit, config)
    if footprint is None or not footprint.per_example:
        return edit
    cut = copy(edit)
    for name in footprint.per_example:
        value = getattr(edit, name, None)
        if not isinstance(value, Tensor | np.ndarray) or not value.ndim:
            raise ValueError(f"{type(edit).__name__}.{name} is per_example, so it must be a tensor")
        if len(value) != total:
            raise ValueError(f"{name} has {len(value)} rows for {total} examples")
        rows = chosen if isinstance(chosen, slice) else chosen.numpy()
        object.__setattr__(cut, name, value[rows])
    return cut


def likeliest(logits: Tensor) -> Tensor:
    """The likeliest token in each row, on the CPU."""
    if logits.is_cpu:  # where NumPy's argmax is four times as quick as PyTorch's
        token = torch.from_numpy(logits.detach().numpy().argmax(-1))
    else:
        token = logits.argmax(-1)
    best = logits.gather(-1, token[..., None])[..., 0]  # NaN, if the row has one
    return token.where(best.isfinite(), NO_TOKEN).cpu()


class Batch:
    """`examples` under one set of interventions after another. Results cover the `rows`.

    Passes go through the `cache`. With none, each is one call of the model.
    """

    def __init__(
        self, model: Transformer, examples: Examples, rows: range, cache: Cache | None
    ) -> None:
        self.model, self.examples, self.rows, self.cache = model, examples, rows, cache
        self.is_rounded = cache is not None and cache.model.dtype != model.dtype

    def run(self, edits: Edits = (), record: Iterable[Activation] = ()) -> Trace:
        """`model.run`, cut to the `rows`, and in at least float32. Keys and values are whole."""
        if self.cache:
            trace = self._cached(self.cache, edits, record)
        else:
            trace = one_call.run_once(self.model, self.examples.inputs, self.rows, edits, record)
        if not refusals.has_a_likeliest_token(trace.logits):
            if self.is_rounded:
                return self._unrounded(self.examples).run(edits, trace.wanted)
            if not self._has_diverged():
                refusals.require_numbers(trace.logits, edits)
        if trace.logits.dtype.itemsize < 4:  # too few digits to sum, and NumPy lacks bfloat16
            trace.logits = trace.logits.float()
            trace.activations = {key: x.float() for key, x in trace.activations.items()}
        return trace

    def predict(
        self, edits: Edits = (), logits: Tensor | None = None, *, to_score: bool = False
    ) -> Tensor:
        """The likeliest token in each row, from these edits' `logits` if they are known.

        `to_score` asks only whether it is the target, so a wrong token may stand for another.
        """
        logits = self.run(edits).logits if logits is None else logits
        token = likeliest(logits)
        if self.is_rounded and logits.dtype != self.model.dtype:
            close = self._close_calls(logits, token, to_score)
            if close.any():
                again = self._unrounded(self.examples[close])
                token[close] = again.predict(self._for(edits, close))
        return token

    def writes(self, answers: Tokens, edits: Edits = (), predicted: Tensor | None = None) -> Tensor:
        """Whether each greedy answer is that row of `answers`, given `predict`'s, if known."""
        forced = self.examples.with_answers(answers)
        fed_otherwise = (forced.inputs != self.examples.inputs)[:, self.rows.start :]
        after_a_difference = fed_otherwise.cumsum(1) > 0
        if after_a_difference.any() and not self.cache:
            return Batch(self.model, forced, self.rows, None).writes(answers, edits)
        predicted = self.predict(edits) if predicted is None else predicted
        # Predictions hold good until a row is fed another token. Those right so far run again.
        right = forced.exact(predicted.where(~after_a_difference, answers))
        again = right & after_a_difference.any(1)
        if again.any():
            other = self.varied(again, forced[again])
            right[again] = other.writes(answers[again], self._for(edits, again))
        return right

    def decode(self, edits: Edits = ()) -> Tensor:
        """`model.generate`. Where teacher forcing fed the model its own tokens, it was greedy."""
        if self.cache:
            answers, fed = self.predict(edits), self.examples
            while not (answers == NO_TOKEN).any():
                again = (answers[:, :-1] != fed.inputs[:, self.rows.start + 1 :]).any(1)
                if not again.any():
                    return answers
                fed = fed.with_answers(answers)
                answers[again] = self.varied(again, fed[again]).predict(self._for(edits, again))
        return self.model.generate(self.examples.prompts, len(self.rows), edits).cpu()

    def varied(self, chosen: Tensor, examples: Examples) -> "Batch":
        """Other `examples`, which reuse the `chosen` ones' clean pass as far as they agree."""
        cache = self.cache and self.cache.varied(chosen, examples.inputs)
        return Batch(self.model, examples, self.rows, cache)

    def alike(self, examples: Examples, rows: range) -> "Batch":
        """Other `examples` of the same length, run in the same way."""
        cache = self.cache and self.cache.anew(self.cache.model, examples.inputs, rows)
        return Batch(self.model, examples, rows, cache)

    def _unrounded(self, examples: Examples) -> "Batch":
        cache = self.cache and self.cache.anew(self.model, examples.inputs, self.rows)
        return Batch(self.model, examples, self.rows, cache)

    def _for(self, edits: Edits, chosen: Tensor) -> Edits:
        total, config = len(self.examples), self.model.config
        return [for_examples(edit, chosen, total, config) for edit in edits]

    def _cached(self, cache: Cache, edits: Edits, record: Iterable[Activation]) -> Trace:
        try:
            return cache.run(edits, record)
        except (RuntimeError, IndexError) as error:
            if edits and len(self.examples) != cache.n_examples:
                error.add_note(
                    f"This is a batch of {len(self.examples)} out of {cache.n_examples} examples. "
                    "If a tensor has a row for each, name it in its Footprint's per_example."
                )
            raise

    def _has_diverged(self) -> bool:
        """Whether the model's logits are NaN with nothing done to it."""
        logits = without_pytorch_hooks(self.model)(self.examples.inputs)
        return not refusals.has_a_likeliest_token(logits[:, self.rows.start : self.rows.stop])

    def _close_calls(self, logits: Tensor, token: Tensor, to_score: bool) -> Tensor:
        """The examples in which rounding may have decided a scored row."""
        n_prompt = self.examples.inputs.shape[1] - self.examples.n_answers
        targets = F.pad(self.examples.targets, (n_prompt, 0))
        targets = targets[:, self.rows.start : self.rows.stop, None].to(logits.device)
        best = token[..., None].to(logits.device)
        floor = logits.gather(-1, best) - CLOSE_CALL
        runner_up = logits.scatter(-1, best, -torch.inf).amax(-1, keepdim=True)
        close = (runner_up > floor) & (targets != IGNORE)
        if to_score:
            close &= logits.gather(-1, targets.clamp(min=0)) > floor
        return close.flatten(1).any(1).cpu()
