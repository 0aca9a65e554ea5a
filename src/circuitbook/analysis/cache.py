"""Passes over one batch that call the model's own blocks, on only the rows that matter.

A row is a position of the sequence.

- **Last rows.** No row after the wanted ones is computed, and the last block is asked only for
  the wanted ones.
- **Reused keys.** After a clean pass, a pass starts at the first row that its edits change, and
  its blocks are given the clean keys and values of the rows before.
- **Resumed layers.** A pass starts at the first block whose output its edits make differ from
  that of the clean pass, or of the pass before.

Every edit must have a footprint, and the model must have passed `shortcuts.runner_for`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from circuitbook import hooks
from circuitbook.hooks import Activation, Bound, Edits, Heads, Hook, Residual, Tokens, Trace, Window
from circuitbook.model import Transformer

KEYS_AND_VALUES: frozenset[Activation] = frozenset({"k", "v"})
BY_KEY = frozenset({"scores", "pattern", "mask"})
"""These have a column for each position, as well as a row."""
LARGEST_VALUE = 1e4
"""Beside larger values, float32 would lose the digits that decide a prediction."""


@dataclass(frozen=True)
class LastRows(Window):
    """A block is given some rows that end at `stop`, and is asked for the last `n_asked`."""

    past: tuple[Heads, Heads] | None
    """The clean keys and values of the rows before those that it is given."""
    n_asked: int
    stop: int
    length: int
    """Of the whole sequence."""
    precision: torch.dtype
    """The model's own, in which interventions are written."""

    def with_past(self, k: Heads, v: Heads) -> tuple[Heads, Heads]:
        if self.past is None:
            return k.contiguous(), v.contiguous()  # or they would keep the queries alive too
        return torch.cat([self.past[0], k], 2), torch.cat([self.past[1], v], 2)

    def asked(self, x: Tensor) -> Tensor:
        return x[..., -self.n_asked :, :]

    def first_position(self, x: Tensor) -> int:
        return self.stop - x.shape[-2]

    def widened(self, name: str, x: Tensor) -> Tensor:
        """Zeros stand for the rows that were not computed, which footprints promise not to read."""
        *others, _, n_columns = x.shape
        shape = (*others, self.length, self.length if name in BY_KEY else n_columns)
        whole = x.new_zeros(shape, dtype=self.precision if x.is_floating_point() else x.dtype)
        whole[..., self.first_position(x) : self.stop, :n_columns] = x
        return whole

    def narrowed(self, whole: Tensor, like: Tensor) -> Tensor:
        """A value too large for float32 becomes NaN, on which `Batch.run` starts again without it.

        Infinity stays: it is a blocked score, and loses no digits.
        """
        x = whole[..., self.first_position(like) : self.stop, : like.shape[-1]].to(like.dtype)
        if x.dtype != whole.dtype and max(-x.min(), x.max()) > LARGEST_VALUE:
            return x.where(x.isinf() | (x.abs() <= LARGEST_VALUE), torch.nan)
        return x


@dataclass(frozen=True)
class Clean:
    """What the pass with no edits leaves for the others."""

    n_rows: int
    """How many rows, from the start of each sequence, this holds good for."""
    keys_and_values: list[tuple[Heads, Heads]]
    logits: Tensor


@dataclass(frozen=True)
class Earlier:
    """A pass from which a later one may resume."""

    edits: list[Bound]
    start: int
    outputs: list[Residual]
    """Of every block but the last, from the row `start` on, before any edit of `resid_post`."""


class Cache:
    """One batch of `tokens`, under one set of edits after another. Results cover the `rows`.

    `model` may be a float32 copy of one whose own `precision` is higher. `n_examples` counts
    those of every batch.
    """

    def __init__(
        self,
        model: Transformer,
        precision: torch.dtype,
        tokens: Tokens,
        rows: range,
        n_examples: int,
    ) -> None:
        self.model, self.precision = model, precision
        self.tokens, self.rows, self.n_examples = tokens, rows, n_examples
        self.clean: Clean | None = None
        self.earlier: list[Earlier] = []  # the first pass, which is usually clean, and the latest

    def run(self, edits: Edits = (), record: Iterable[Activation] = ()) -> Trace:
        """`model.run`, cut to the `rows`. Keys and values cover every position."""
        model, rows, length = self.model, self.rows, self.tokens.shape[1]
        to_record = Trace(record).wanted  # which checks the names
        is_first_clean = self.clean is None and not edits
        trace = Trace(to_record | KEYS_AND_VALUES if is_first_clean else to_record)
        context = hooks.Context(
            model.config, self.tokens, self.n_examples, edits, self._run_clean, model.written_by
        )
        bound = hooks.bind_all(context)

        # The rows from `start` to `stop` are computed, in the blocks whose outputs are not known.
        start = self._first_row(bound, recording=bool(to_record))
        needs_every_key = to_record & (KEYS_AND_VALUES | BY_KEY)
        stop = length if needs_every_key else rows.stop
        # A block that is skipped records nothing, so a pass that keeps anything skips none.
        outputs = [] if trace.wanted else self._known_outputs(bound, start)
        x = self._through_blocks(Hook(bound, trace, context.latest), outputs, start, stop)

        logits = model.unembedded(self._in_rows(x, stop))
        if self.clean and start > rows.start:  # the wanted rows before `start` have not changed
            logits = torch.cat([self.clean.logits[:, : start - rows.start], logits], 1)
        if is_first_clean:
            past = [(trace["k", layer], trace["v", layer]) for layer in range(len(model.blocks))]
            self.clean = Clean(rows.stop, past, logits)
        if not to_record:  # a pass that records may have another `stop`
            first_pass = self.earlier[:1]
            self.earlier = [*first_pass, Earlier(bound, start, outputs[:-1])]
        return self._result(trace, to_record, logits, stop)

    def anew(self, model: Transformer, tokens: Tokens, rows: range) -> "Cache":
        """An empty one, for the same analysis."""
        return Cache(model, self.precision, tokens, rows, self.n_examples)

    def varied(self, chosen: Tensor, tokens: Tokens) -> "Cache":
        """For other `tokens`, which reuse the `chosen` examples' clean pass while they agree."""
        other = self.anew(self.model, tokens, self.rows)
        if self.clean:
            agree = (tokens == self.tokens[chosen]).all(0)
            n_leading_rows_alike = int(agree.cumprod(0).sum())
            n_rows = min(self.clean.n_rows, n_leading_rows_alike)
            past = [(k[chosen], v[chosen]) for k, v in self.clean.keys_and_values]
            other.clean = Clean(n_rows, past, self.clean.logits[chosen])
        return other

    def _through_blocks(
        self, hook: Hook, outputs: list[Residual], start: int, stop: int
    ) -> Residual:
        """Run the blocks after the known `outputs`, append theirs, and return what is read out."""

        def hook_at(layer: int) -> Hook:
            return replace(hook, layer=layer, window=self._window(layer, hook.edits, start, stop))

        n_known, n_layers = len(outputs), len(self.model.blocks)
        if n_known:
            x = hook_at(n_known - 1)("resid_post", outputs[-1])
        else:
            x = self.model.embedded(self.tokens)[:, start:stop]
        for layer in range(n_known, n_layers):
            own = hook_at(layer)
            outputs.append(self.model.blocks[layer](x, own))
            x = own("resid_post", outputs[-1])
        return hook_at(n_layers - 1).read(hooks.READOUT, x)

    def _first_row(self, edits: list[Bound], recording: bool) -> int:
        """The first row to compute. Those before it are as in the clean pass.

        At least one row is computed, and when recording, all the wanted ones.
        """
        if self.clean is None:
            return 0
        last_possible = self.rows.start if recording else self.rows.stop - 1
        return min(last_possible, self.clean.n_rows, *map(_first_row_needed, edits))

    def _window(self, layer: int, edits: Sequence[Bound], start: int, stop: int) -> LastRows:
        """What a block is given and asked for. Only the last block can leave rows out."""
        past = None
        if self.clean and start:
            k, v = self.clean.keys_and_values[layer]
            past = k[:, :, :start], v[:, :, :start]
        is_last = layer == len(self.model.blocks) - 1
        all_rowwise = all(edit.footprint.rowwise for edit in edits if edit.footprint.covers(layer))
        first_asked = max(start, self.rows.start) if is_last and all_rowwise else start
        return LastRows(past, stop - first_asked, stop, self.tokens.shape[1], self.precision)

    def _known_outputs(self, edits: list[Bound], start: int) -> list[Residual]:
        """The outputs of as many of the first blocks as an earlier pass has in common with this."""
        known: list[Residual] = []
        for earlier in self.earlier:
            shared = earlier.outputs[: self._n_blocks_alike(edits, earlier.edits)]
            if earlier.start <= start and len(shared) > len(known):
                known = [x[:, start - earlier.start :] for x in shared]
        return known

    def _n_blocks_alike(self, ours: list[Bound], theirs: list[Bound]) -> int:
        """How many blocks, from the first, give the same output under both lists of edits."""
        n_layers, n_same = len(self.model.blocks), 0
        for one, other in zip(ours, theirs, strict=False):
            # An edit that spans blocks may keep state from one for the next, so all of them run.
            if one.given != other.given or len(_blocks_changed(one, n_layers)) > 1:
                break
            n_same += 1
        differing = ours[n_same:] + theirs[n_same:]
        return min((min(_blocks_changed(edit, n_layers)) for edit in differing), default=n_layers)

    def _in_rows(self, x: Tensor, stop: int) -> Tensor:
        """The wanted rows, out of computed ones that end at `stop`."""
        first = stop - x.shape[-2]
        return x[..., max(0, self.rows.start - first) : self.rows.stop - first, :]

    def _result(
        self, kept: Trace, wanted: frozenset[Activation], logits: Tensor, stop: int
    ) -> Trace:
        """What the caller asked to record, out of what the pass `kept`."""
        trace = Trace(wanted)
        trace.logits = logits
        for (name, layer), x in kept.activations.items():
            trace.keep(name, layer, x if name in KEYS_AND_VALUES else self._in_rows(x, stop))
        return trace

    def _run_clean(self, tokens: Tokens, record: Iterable[Activation] = ()) -> Trace:
        """`model.run` for an intervention's `bind`: by this cache's model, cast to `precision`."""
        trace = self.model.run(tokens, record=record)
        trace.logits = trace.logits.to(self.precision)
        trace.activations = {key: x.to(self.precision) for key, x in trace.activations.items()}
        return trace


def _first_row_needed(edit: Bound) -> int:
    """Unless it is rowwise, an edit may read the rows before those that it changes."""
    return edit.footprint.first_position if edit.footprint.rowwise else 0


def _blocks_changed(edit: Bound, n_layers: int) -> set[int]:
    """The blocks that must run for an edit to act. One of `resid_post` acts on the next block."""
    if "on_read" in edit.hooks:  # it is shown what every block has written
        return set(range(n_layers))
    layers = filter(edit.footprint.covers, range(n_layers))
    return {
        layer + 1 if hook == "on_resid_post" else layer for layer in layers for hook in edit.hooks
    }
