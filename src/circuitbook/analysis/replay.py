"""Every shortcut that analyses take, behind one class that gives the plain pass's results.

They apply only when every module and every intervention is exactly one of ours, and no PyTorch
hook is set. Anything else gets `model.run` on whole sequences, in the model's own precision.

- Only the wanted rows go through the last block, and nothing after them is computed.
- After a clean pass, a pass starts at the first position that its edits can change, and at the
  first layer whose edits differ from the pass before.
- Examples that begin alike share those rows' matrix products.
- Float32 decides the clear predictions, and the model's own precision the close ones.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import cache, cached_property, partial
from inspect import isfunction
from itertools import takewhile
from operator import eq
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from circuitbook import hooks
from circuitbook import interventions as ours
from circuitbook.analysis.kernels import Weights, softmax
from circuitbook.hooks import Activation, Hook, Intervention, Tokens, Trace
from circuitbook.model import MLP, Attention, Block, Transformer
from circuitbook.models.file import TrainedModel
from circuitbook.tasks import IGNORE, Examples

Edits = Sequence[Intervention]
Once = Callable[[Callable[[Tensor], Tensor], Tensor], Tensor]
CLOSE_CALL = 0.05
"""A lead between two logits that float32 rounding is far too small to overturn."""
LARGEST_VALUE = 1e4
"""An edit that brings in larger values could make float32 err by more than that."""
WORTH_SHARING = 0.75
"""Finding the distinct rows pays if they are at most this share of all."""
_MODULES: dict[str, type[nn.Module]] = {
    "blocks": nn.ModuleList, "attn": Attention, "mlp": MLP, "gelu": nn.GELU, "dropout": nn.Dropout,
    **dict.fromkeys(["embed", "pos_embed"], nn.Embedding),
    **dict.fromkeys(["ln1", "ln2", "ln_final"], nn.LayerNorm),
    **dict.fromkeys(["qkv", "out", "up", "down", "unembed"], nn.Linear),
}  # fmt: skip
_METHODS = {"forward", "project", "run", "generate", "embedded", "unembedded", "written_by"}
_WRITTEN = "resid_pre attn_out mlp_out read"
_TOUCHES = {
    ours.RemoveAttention: "attn_out", ours.RemoveHead: "z", ours.SetHead: "z", ours.BlockEdge: "",
    ours.PatchKeyValue: "q v scores pattern z", ours.ForceAttention: "pattern",
    ours.SetStream: "resid_pre resid_post", ours.PatchStream: "resid_pre resid_post",
    ours.Drop: _WRITTEN, ours.Replace: _WRITTEN, ours.Freeze: _WRITTEN,
}  # fmt: skip
_BY_KEY = {"k", "v", "scores", "pattern"}
_SAME_FOR_ALL = (ours.RemoveAttention, ours.RemoveHead, ours.BlockEdge, ours.Drop)


def _unpatched(kind: type) -> bool:
    """Whether nobody has assigned another function to a method of the class."""
    owners = (owner for owner in kind.__mro__ if owner.__module__.startswith("circuitbook."))
    methods = [each for owner in owners for each in vars(owner).values() if isfunction(each)]
    homes = (each.__globals__["__name__"] for each in methods or [kind.forward])  # type: ignore[attr-defined]
    return all(
        home.startswith(("circuitbook.", "torch.", "dataclasses", "reprlib")) for home in homes
    )


def _is_as_built(module: nn.Module) -> bool:
    own: Any = vars(module)
    return not (
        own["_forward_hooks"] or own["_forward_pre_hooks"]
        or own["_backward_hooks"] or own["_backward_pre_hooks"]
        or (own["training"] and own.get("p"))  # dropout
        or not _METHODS.isdisjoint(own)
    ) and all(
        type(part) is _MODULES.get(name, Block) and _is_as_built(part)
        for name, part in own["_modules"].items()
    )  # fmt: skip


def is_ours(model: Transformer, edits: Edits = ()) -> bool:
    """Whether a pass would run no code but ours, and give the same result every time."""
    values = (x for edit in edits for x in vars(edit).values() if isinstance(x, Tensor))
    return (
        type(model) in (Transformer, TrainedModel)
        and all(type(edit) in _TOUCHES for edit in edits)
        and _is_as_built(model)
        and len(model.blocks) == model.config.n_layers
        and not nn.modules.module._has_any_global_hook()
        and all(map(_unpatched, {type(model), Block, *_MODULES.values(), *map(type, edits)}))
        and all(x.abs().max() < LARGEST_VALUE for x in values if x.is_floating_point())
    )


def _touches(edit: Any, name: str) -> bool:
    from_a_head = name == "z" and hasattr(edit, "component") and edit.component.head is not None
    return from_a_head or name in _TOUCHES[type(edit)].split()


def _first_position(edit: Any) -> int:
    named = (getattr(edit, name, None) for name in ("targets", "queries", "positions"))
    return int(min(next(filter(None, named), [0])))


def _acts_in(edit: Any, stage: int) -> bool:
    """Stage i is block i and the stream just before it. The last stage is the readout."""
    if hasattr(edit, "component"):
        return bool(stage >= edit.component.layer)
    if hasattr(edit, "positions"):
        return bool(stage == edit.layer + 1)
    return stage in (edit.layers if hasattr(edit, "layers") else [edit.layer])


def _identity(edit: Intervention) -> object:
    """Equal for two edits only if they do the same in a layer where both act."""
    if isinstance(edit, ours.BlockEdge):
        return edit.source, edit.targets, edit.heads
    return edit if type(edit) in (ours.RemoveAttention, ours.RemoveHead) else object()


class _Pass:
    """The forward pass over the positions from `start` to `stop`, and what a later one can reuse.

    Our edits treat rows apart, so where one needs whole sequences, zeros stand for the other rows.
    """

    def __init__(self, replay: "Replay", edits: Edits, trace: Trace) -> None:
        model, self.rows, self.length = replay.model, replay.rows, replay.length
        self.weights, self.trace, self.causal = replay.weights, trace, replay.causal
        context = hooks.Context(
            model.config, replay.tokens, edits, replay._run_clean, model.written_by
        )
        bound, self.core = hooks.bind_all(context), Hook(latest=context.latest)
        acting = [[e for e in bound if _acts_in(e, i)] for i in range(len(model.blocks) + 1)]
        self.stages = [[*map(_identity, own)] for own in acting]
        self.past: list[tuple[Tensor, Tensor]] = []
        clean = self._resume(replay, bound)

        personal = [_first_position(e) for e in bound if type(e) not in _SAME_FOR_ALL]
        sharing = cache(partial(replay._sharing, self.stop, min([self.stop, *personal])))
        for stage in range(len(self.streams) - 1, len(acting)):
            x = self.streams[stage][:, self.start - self.stop :]
            self.core.edits, self.core.layer = acting[stage], stage - 1
            x = self._hook("resid_post", x) if stage else x
            self.core.layer = stage
            if stage < len(model.blocks):
                past = clean.past[stage] if clean and self.start else None
                self.streams.append(self._block(model.blocks[stage], x, past, sharing))
        x = self._read(hooks.READOUT, x)
        if clean and self.start > self.rows.start:
            x = torch.cat([clean.streams[-1][:, : self.start - self.rows.start], x], 1)
        self.final = x[:, : len(self.rows)]
        self.core, self.trace = Hook(), Trace()  # which frees the activations

    def _resume(self, replay: "Replay", bound: Edits) -> "_Pass | None":
        """Choose the rows, and take the `streams` that are known: each is a stage's input."""
        self.stop = self.length if self.trace.wanted & _BY_KEY else self.rows.stop
        clean = replay.clean if replay.clean and replay.clean.stop == self.stop else None
        latest = self.rows.start if self.trace.wanted else self.rows.stop - 1
        self.start = min(latest, replay.same_until, *map(_first_position, bound)) if clean else 0
        self.streams: list[Tensor] = []
        may_resume = clean and replay.same_until >= self.stop and not self.trace.wanted
        for other in (clean, replay.previous):
            if may_resume and other and other.start <= self.start:
                same = sum(takewhile(bool, map(eq, self.stages[:-1], other.stages)))
                self.streams = max(self.streams, other.streams[: same + 1], key=len)
        if not self.streams:
            embedded = replay.model.embedded(replay.tokens)[:, : self.stop]
            self.streams = [embedded.to(self.weights.dtype)]
        return clean

    def _block(
        self, block: Block, x: Tensor, past: Sequence[Tensor] | None, sharing: Callable[[int], Once]
    ) -> Tensor:
        """`Block.forward`, given the keys and values of the rows before `start`."""
        hook, layer, weights, start = self._hook, self.core.layer, self.weights, self.start
        x = hook("resid_pre", x)
        qkv = sharing(start)(partial(weights.qkv, block), self._read(hooks.attn(layer), x))
        q, k, v = qkv.unflatten(-1, (3, block.attn.config.n_heads, -1)).permute(2, 0, 3, 1, 4)
        if past:
            k = torch.cat([past[0][:, :, :start], k], 2)
            v = torch.cat([past[1][:, :, :start], v], 2)
        k, v = hook("k", k), hook("v", v)
        if not any(self.stages):
            self.past.append((k, v))

        first = max(start, self.rows.start) if layer == len(self.stages) - 2 else start
        q, x = hook("q", q[:, :, first - self.stop :]), x[:, first - self.stop :]
        # Flattening first spares the slow, transposing copy of the keys that @ would make.
        scores = torch.bmm((q * block.attn.scale).flatten(0, 1), k.flatten(0, 1).mT)
        scores = hook("scores", scores.unflatten(0, q.shape[:2]))
        allowed = self.core.mask(self.causal) if self.core.edits else self.causal
        scores += torch.where(allowed[..., first : self.stop, : self.stop], 0, -torch.inf).to(x)
        z = hook("z", hook("pattern", softmax(scores)) @ v).transpose(1, 2).flatten(2)
        attn_out = sharing(first)(partial(weights.linear, block.attn.out), z)
        x = hook("resid_mid", x + hook("attn_out", attn_out))
        mlp_out = sharing(first)(partial(weights.mlp, block), self._read(hooks.mlp(layer), x))
        return x + hook("mlp_out", mlp_out)

    def _hook(self, name: Activation, x: Tensor) -> Tensor:
        x = self._padded(name, partial(self.core, name), x)
        if name in self.trace.wanted:
            own = x[..., self.rows.start - self.stop :, :][..., : len(self.rows), :]
            self.trace.keep(name, self.core.layer, x if name in ("k", "v") else own)
        return x

    def _read(self, reader: hooks.Component, x: Tensor) -> Tensor:
        return self._padded("read", partial(self.core.read, reader), x)

    def _padded(self, name: str, change: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        if not any(_touches(edit, name) for edit in self.core.edits):
            return x
        before, after = self.stop - x.shape[-2], self.length - self.stop
        if before or after:
            keys = after * (name in ("scores", "pattern"))
            whole = change(F.pad(x, (0, keys, before, after)))
            return whole[..., before : self.stop, : x.shape[-1]]
        return change(x)


class Replay:
    """One batch, under one set of interventions after another.

    Results cover the `rows` of each sequence, by default those of the answers.
    """

    def __init__(self, weights: Weights, examples: Examples, rows: range | None = None) -> None:
        self.weights, self.model, self.examples = weights, weights.model, examples
        self.tokens, self.length = examples.inputs, examples.inputs.shape[1]
        self.rows = rows or range(self.length - examples.n_answers, self.length)
        self.window = slice(self.rows.start, self.rows.stop)
        self.clean: _Pass | None = None
        self.previous: _Pass | None = None
        self.same_until = self.length
        self.causal = self.model.config.allowed(torch.arange(self.length))

    def run(self, edits: Edits = (), record: Iterable[Activation] = ()) -> Trace:
        """`model.run`, cut to the `rows`. Keys and values cover every position."""
        trace = Trace(record)
        if is_ours(self.model, edits) and "mlp_hidden" not in trace.wanted:
            done = _Pass(self, edits, trace)
            if self.clean is None and not edits:
                self.clean = done
            elif self.clean and done.stop == self.clean.stop and not done.final.requires_grad:
                self.previous = done
            trace.logits = self.weights.logits(done.final)
            return trace
        trace = self.model.run(self.tokens, edits, trace.wanted)
        trace.logits = trace.logits[:, self.window]
        for key, x in trace.activations.items():
            trace.activations[key] = x if key[0] in ("k", "v") else x[..., self.window, :]
        return trace

    def predict(
        self, edits: Edits = (), logits: Tensor | None = None, *, to_score: bool = False
    ) -> Tensor:
        """The likeliest token in each row, from these edits' `logits` if they are known.

        `to_score` asks only whether it is the target, so a wrong token may stand for another.
        """
        logits = self.run(edits).logits if logits is None else logits
        # NumPy's argmax is four times as quick as PyTorch's on a CPU, and `topk` is slower still.
        token = torch.from_numpy(logits.numpy().argmax(-1)) if logits.is_cpu else logits.argmax(-1)
        if self.weights.exact or logits.dtype != self.weights.dtype:
            return token.cpu()
        targets = F.pad(self.examples.targets, (self.length - self.examples.n_answers, 0))
        targets = targets[:, self.window, None].to(token)
        near = (logits - logits.gather(-1, token[..., None])).add_(CLOSE_CALL).sign_().relu_()
        close = (near.sum(-1, keepdim=True) != 1) & (targets != IGNORE)
        if to_score:
            close &= near.gather(-1, targets.clamp(min=0)) != 0
        token, close = token.cpu(), close.flatten(1).any(1).cpu()
        if close.any() and is_ours(self.model, edits):
            again = Replay(Weights(self.model, exact=True), self.examples[close], self.rows)
            token[close] = again.predict(self._taken(edits, close))
        return token

    def writes(self, answers: Tokens, edits: Edits = (), predicted: Tensor | None = None) -> Tensor:
        """Whether each greedy answer is that row of `answers`, given `predict`'s, if known."""
        forced = self.examples.with_answers(answers)
        strayed = (forced.inputs != self.tokens)[:, self.window].cumsum(1) > 0
        if strayed.any() and not is_ours(self.model, edits):
            return Replay(self.weights, forced).writes(answers, edits)
        predicted = self.predict(edits) if predicted is None else predicted
        right = forced.exact(predicted.where(~strayed, answers))
        if (again := right & strayed.any(1)).any():  # right so far, after another history
            other = self.varied(again, forced[again])
            right[again] = other.writes(answers[again], self._taken(edits, again))
        return right

    def decode(self, edits: Edits = ()) -> Tensor:
        """`model.generate`. Where teacher forcing gave the model's own tokens, it was greedy."""
        if not is_ours(self.model, edits):
            return self.model.generate(self.examples.prompts, len(self.rows), edits).cpu()
        answers, fed = self.predict(edits), self.examples
        while (again := (answers[:, :-1] != fed.inputs[:, self.window][:, 1:]).any(1)).any():
            fed = fed.with_answers(answers)
            answers[again] = self.varied(again, fed[again]).predict(self._taken(edits, again))
        return answers

    def varied(self, chosen: Tensor, examples: Examples) -> "Replay":
        """Other `examples`, which reuse the `chosen` ones' clean pass as far as they agree."""
        other = Replay(self.weights, examples, self.rows)
        if self.clean:
            agree = (examples.inputs == self.tokens[chosen]).all(0).cumprod(0)
            other.same_until = min(self.same_until, int(agree.sum()))
            other.clean = copy(self.clean)
            other.clean.streams = [x[chosen] for x in self.clean.streams]
            other.clean.past = [(k[chosen], v[chosen]) for k, v in self.clean.past]
        return other

    def _taken(self, edits: Edits, chosen: Tensor) -> Edits:
        return [edit.take(chosen, len(self.tokens)) for edit in edits]

    def _run_clean(self, tokens: Tokens, record: Iterable[Activation]) -> Trace:
        trace = Trace(record)
        _Pass(Replay(self.weights, Examples(tokens, tokens)), (), trace)
        return trace

    @cached_property
    def _twins(self) -> Tensor:
        """For each example and position, one example with the same tokens up to there."""
        tokens = self.tokens.numpy()
        order, own = np.lexsort(tokens.T[::-1]), np.arange(len(tokens))[:, None]
        differs = np.diff(tokens[order], axis=0, prepend=-1).astype(bool).cumsum(1) > 0
        return torch.from_numpy(order[np.maximum.accumulate(own * differs)][order.argsort()])

    def _sharing(self, stop: int, personal: int, start: int) -> Once:
        """Applies a function of one row to each distinct row, from `start` to `stop`."""
        own = torch.arange(len(self.tokens))[:, None]
        twins = self._twins[:, start:stop].where(torch.arange(start, stop) < personal, own)
        distinct = twins == own
        if distinct.sum() > WORTH_SHARING * distinct.numel():
            return lambda function, x: function(x)
        firsts = distinct.flatten().nonzero()[:, 0].to(self.model.device)
        owners = (distinct.flatten().cumsum(0) - 1).view_as(twins).gather(0, twins).to(firsts)
        return lambda function, x: F.embedding(owners, function(x.flatten(0, 1)[firsts]))
