"""One transformer for both papers, and the one forward pass that every experiment uses."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from circuitbook.config import ModelConfig
from circuitbook.hooks import (
    ACTIVATIONS,
    EMBED,
    READOUT,
    Activation,
    Context,
    Heads,
    Intervention,
    Pass,
    Residual,
    Tokens,
    Trace,
    attn,
    bind_all,
    listed,
    mlp,
)
from circuitbook.parsing import unknown


def _softmax(scores: Tensor) -> Tensor:
    if scores.is_cpu and scores.shape[-1] < 16:  # where PyTorch's own takes four times as long
        # exp takes a slow path on masked scores, and exp2 does not.
        weights = (scores - scores.amax(-1, keepdim=True)).mul_(1 / math.log(2)).exp2_()
        return weights / weights.sum(-1, keepdim=True)
    return scores.softmax(-1)


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config, self.n_heads = config, config.n_heads
        self.qkv = nn.Linear(config.d_model, 3 * config.d_model)
        self.out = nn.Linear(config.d_model, config.d_model)
        self.dropout = nn.Dropout(config.dropout)

    def project(self, x: Residual) -> tuple[Heads, Heads, Heads]:
        """Queries, keys and values, split into heads."""
        parts = self.qkv(x).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (self.n_heads, -1)).transpose(1, 2) for part in parts)
        return q, k, v

    def forward(
        self, q: Heads, k: Heads, v: Heads, layer: int, edits: Sequence[Intervention], trace: Trace
    ) -> Residual:
        n_queries, n_keys = q.shape[2], k.shape[2]
        scaled = q * q.shape[-1] ** -0.5
        # Flattening first spares the slow, transposing copy of the keys that @ would make.
        scores = torch.bmm(scaled.flatten(0, 1), k.flatten(0, 1).mT).unflatten(0, q.shape[:2])
        causal = torch.ones(n_queries, n_keys, dtype=torch.bool).tril(n_keys - n_queries)
        if self.config.bottleneck:
            causal &= ~self.config.cut_off(torch.arange(n_keys))[-n_queries:]
        allowed = causal
        for edit in edits:
            scores = edit.on_scores(layer, scores, scaled)
            allowed = edit.on_mask(layer, allowed)
        if allowed is not causal and not allowed.any(-1).all():
            raise ValueError(f"The interventions mask every key of a query in layer {layer}")
        scores = scores + torch.where(allowed, 0.0, -torch.inf).to(scores)

        pattern = _softmax(scores)
        for edit in edits:
            pattern = edit.on_pattern(layer, pattern)
        z = self.dropout(pattern) @ v
        for edit in edits:
            z = edit.on_mix(layer, z, pattern, v)
        for edit in edits:
            z = edit.on_z(layer, z)
        out: Residual = self.dropout(self.out(z.transpose(1, 2).flatten(2)))
        for edit in edits:
            out = edit.on_attn_out(layer, out)
        trace.keep(layer, q=q, k=k, v=v, scores=scores, pattern=pattern, z=z, attn_out=out)
        return out


class GELU(nn.GELU):
    def forward(self, input: Tensor) -> Tensor:
        if self.approximate == "none" or input.requires_grad:
            return super().forward(input)
        # The tanh form through a sigmoid, which a CPU computes in half the time.
        x, slope = input, (8 / torch.pi) ** 0.5
        inner = torch.addcmul(x.new_full((), slope), x, x, value=0.044715 * slope)
        return inner.mul_(x).sigmoid_().mul_(x)


class MLP(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.up = nn.Linear(config.d_model, config.d_mlp)
        self.gelu = GELU("tanh" if config.activation == "gelu_tanh" else "none")
        self.down = nn.Linear(config.d_mlp, config.d_model)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Residual, layer: int = 0, trace: Trace | None = None) -> Residual:
        hidden = self.gelu(self.up(x))
        out: Residual = self.dropout(self.down(hidden))
        if trace is not None:
            trace.keep(layer, mlp_hidden=hidden, mlp_out=out)
        return out


class Block(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.ln1 = nn.LayerNorm(config.d_model)
        self.attn = Attention(config)
        self.ln2 = nn.LayerNorm(config.d_model)
        self.mlp = MLP(config)

    def forward(
        self, resid: Residual, layer: int = 0, run: Pass | None = None, last: int | None = None
    ) -> Residual:
        """The residual stream after this block, for all the rows or only the `last` few."""
        run = run or Pass(length=resid.shape[1])
        rows = slice(-last if last else 0, None)
        run.trace.keep(layer, resid_pre=resid)

        if run.skips_attention(layer):
            attn_out = torch.zeros_like(resid[:, rows])
            for edit in run.edits:
                attn_out = edit.on_attn_out(layer, attn_out)
        else:
            q, k, v = self.attn.project(self.ln1(run.read(attn(layer), resid)))
            k, v = run.with_skipped_rows(layer, k, v)
            attn_out = self.attn(q[:, :, rows], k, v, layer, run.edits, run.trace)
        resid = resid[:, rows] + run.write(attn(layer), attn_out)
        run.trace.keep(layer, resid_mid=resid)

        mlp_out = self.mlp(self.ln2(run.read(mlp(layer), resid)), layer, run.trace)
        resid = resid + run.write(mlp(layer), mlp_out)
        for edit in run.edits:
            resid = edit.on_resid(layer, resid, run.length)
        run.trace.keep(layer, resid_post=resid)
        return resid


class Transformer(nn.Module):
    """A decoder-only transformer whose initial weights depend on `seed` alone."""

    blocks: Sequence[Block]

    def __init__(self, config: ModelConfig, n_tokens: int, seed: int = 0) -> None:
        super().__init__()
        self.config, self.n_tokens = config, n_tokens
        with torch.random.fork_rng(devices=[]):  # building layers draws from the caller's stream
            self.embed = nn.Embedding(n_tokens, config.d_model)
            if config.n_positions:
                self.pos_embed = nn.Embedding(config.n_positions, config.d_model)
            self.add_module("blocks", nn.ModuleList(Block(config) for _ in range(config.n_layers)))
            self.ln_final = nn.LayerNorm(config.d_model)
            if not config.tied:
                self.unembed = nn.Linear(config.d_model, n_tokens, bias=False)
        self.dropout = nn.Dropout(config.dropout)
        self._initialise(seed)
        self.eval()

    @torch.no_grad()
    def _initialise(self, seed: int) -> None:
        rng = np.random.default_rng(seed)  # unlike torch's, the same on every processor
        for name, weight in self.named_parameters():
            if weight.ndim == 2:
                scope, index, *_ = name.split(".")
                in_block = scope == "blocks"
                scale = self.config.scales[int(index)] if in_block else self.config.init_scale
                weight.copy_(torch.from_numpy(scale * rng.standard_normal(weight.shape)))
            elif name.endswith("bias"):
                weight.zero_()

    @property
    def device(self) -> torch.device:
        return self.embed.weight.device

    @property
    def unembedding(self) -> Float[Tensor, "token d_model"]:
        return self.embed.weight if self.config.tied else self.unembed.weight

    def run(
        self,
        tokens: Tokens,
        interventions: Iterable[Intervention] = (),
        *,
        record: Iterable[Activation] = (),
        last: int | None = None,
        reuse: Trace | None = None,
        resume: tuple[int, Residual] | None = None,
    ) -> Trace:
        """Run the model under `interventions`, keeping the logits and the activations in `record`.

        These options save work, and leave the earlier rows out of the trace. With `last`, the final
        block computes only that many final rows. With `reuse`, a clean trace of the same tokens
        that recorded ``k`` and ``v``, the pass starts at the first position that is changed.
        With `resume`, a layer and its ``resid_pre`` on those rows, it skips the layers below.
        """
        trace = Trace(frozenset(listed(record)))
        for name in trace.wanted.difference(ACTIVATIONS):
            raise unknown("activation", name, ACTIVATIONS)
        embedded = self.embedded(tokens)
        edits = bind_all(Context(self.config, tokens, listed(interventions), self.run))
        length = tokens.shape[1]
        last = length if last is None else last
        if not 1 <= last <= length:
            raise ValueError(f"last must be between 1 and {length}, not {last}")
        if resume and resume[0] and any(type(e).on_read is not Intervention.on_read for e in edits):
            raise ValueError("A pass that resumes cannot change what a reader sees of a component")
        start = min(edit.first_position for edit in edits) if reuse and edits else 0
        run = Pass(length, edits, trace, reuse if start else None)

        resid = embedded[:, start:]
        for edit in edits:
            resid = edit.on_embed(resid, length)
        resid = run.write(EMBED, self.dropout(resid))

        first_layer, resid = resume or (0, resid)
        for layer in range(first_layer, self.config.n_layers):
            # Only a later attention can read the rows before the `last`.
            read_later = not all(map(run.skips_attention, range(layer + 1, self.config.n_layers)))
            resid = self.blocks[layer](resid, layer, run, None if read_later else last)

        trace.logits = self.unembedded(run.read(READOUT, resid))
        return trace

    def forward(
        self, tokens: Tokens, interventions: Iterable[Intervention] = ()
    ) -> Float[Tensor, "batch position token"]:
        return self.run(tokens, interventions).logits

    @torch.no_grad()
    def generate(
        self, prompt: Tokens, n_new: int, interventions: Iterable[Intervention] = ()
    ) -> Tokens:
        """Decode `n_new` tokens greedily, and return only those."""
        if n_new < 1:
            raise ValueError(f"n_new must be at least 1, not {n_new}")
        edits = listed(interventions)
        # Padding is invisible to earlier rows, and lets interventions name rows still to come.
        tokens = nn.functional.pad(prompt.to(self.device), (0, n_new))
        for step in range(n_new):
            logits = self.run(tokens[:, :-1], edits, last=n_new - step).logits
            tokens[:, prompt.shape[1] + step] = logits[:, 0].argmax(-1)
        return tokens[:, prompt.shape[1] :]

    def embedded(self, tokens: Tokens) -> Residual:
        """The stream before the first block."""
        if tokens.ndim != 2 or not tokens.numel():
            raise ValueError(f"tokens must have shape (batch, position), not {tuple(tokens.shape)}")
        if 0 < self.config.n_positions < tokens.shape[1]:
            raise ValueError(
                f"{tokens.shape[1]} tokens do not fit in {self.config.n_positions} positions"
            )
        if not tokens.is_meta and not 0 <= tokens.min() <= tokens.max() < self.n_tokens:
            raise ValueError(f"tokens must lie between 0 and {self.n_tokens - 1}")
        resid: Residual = self.embed(tokens.to(self.device))
        if self.config.n_positions:
            resid = resid + self.pos_embed.weight[: tokens.shape[1]]
        return resid

    def unembedded(self, resid: Residual) -> Float[Tensor, "batch position token"]:
        """The logits that the final norm and the unembedding read from a stream."""
        logits: Tensor = self.ln_final(resid) @ self.unembedding.T
        return logits
