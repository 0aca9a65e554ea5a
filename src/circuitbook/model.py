"""One transformer for both papers, and the one forward pass that every experiment uses.

In a plain pass, ``hook.window`` changes nothing. `analysis.cache` uses it to give a block the keys
and values of earlier rows, and to ask it for its last rows only.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from circuitbook import hooks
from circuitbook.arithmetic import softmax
from circuitbook.config import ModelConfig
from circuitbook.hooks import (
    Activation,
    Edits,
    Heads,
    Hook,
    Intervention,
    Logits,
    Residual,
    Tokens,
    Trace,
    refusals,
)
from circuitbook.parsing import listed


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config, self.scale = config, config.d_head**-0.5
        self.qkv = nn.Linear(config.d_model, 3 * config.d_model)
        self.out = nn.Linear(config.d_model, config.d_model)
        self.dropout = nn.Dropout(config.dropout)

    def project(self, x: Residual) -> tuple[Heads, Heads, Heads]:
        """Queries, keys and values, split into heads."""
        parts = self.qkv(x).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (self.config.n_heads, -1)).transpose(1, 2) for part in parts)
        return q, k, v

    def forward(self, x: Residual, hook: Hook | None = None) -> Residual:
        hook = hook or Hook()
        q, k, v = self.project(x)
        k, v = hook.window.with_past(k, v)
        q, k, v = hook("q", q), hook("k", k), hook("v", v)
        scores = hook("scores", (hook.window.asked(q) * self.scale) @ k.mT)
        # The mask comes second, so that no edit of the scores can look ahead by accident.
        allowed = self.config.allowed(torch.arange(k.shape[2]))
        allowed = hook.mask(hook.window.asked(allowed)).to(x.device)
        scores = hook.trace.keep("scores", hook.layer, scores.where(allowed, -torch.inf))
        z = hook("z", self.dropout(hook("pattern", softmax(scores))) @ v)
        out: Residual = self.dropout(self.out(z.transpose(1, 2).flatten(2)))
        return out


class MLP(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.up = nn.Linear(config.d_model, config.d_mlp)
        self.gelu = nn.GELU("tanh" if config.activation == "gelu_tanh" else "none")
        self.down = nn.Linear(config.d_mlp, config.d_model)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Residual, hook: Hook | None = None) -> Residual:
        hidden = self.gelu(self.up(x))
        out: Residual = self.dropout(self.down(hook("mlp_hidden", hidden) if hook else hidden))
        return out


class Block(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.ln1, self.attn = nn.LayerNorm(config.d_model), Attention(config)
        self.ln2, self.mlp = nn.LayerNorm(config.d_model), MLP(config)

    def forward(self, x: Residual, hook: Hook | None = None) -> Residual:
        hook = hook or Hook()
        x = hook("resid_pre", x)
        attn_out = self.attn(self.ln1(hook.read(hooks.attn(hook.layer), x)), hook)
        x = hook("resid_mid", hook.window.asked(x) + hook("attn_out", attn_out))
        mlp_out = self.mlp(self.ln2(hook.read(hooks.mlp(hook.layer), x)), hook)
        return x + hook("mlp_out", mlp_out)


def _require_batch(tokens: Tokens) -> None:
    if not isinstance(tokens, Tensor):
        raise ValueError("tokens must be a tensor, such as torch.tensor(tokens) or examples.inputs")
    if tokens.ndim != 2 or not tokens.numel():
        advice = ". For one sequence, write tokens[None]" if tokens.ndim == 1 else ""
        shape = tuple(tokens.shape)
        raise ValueError(f"tokens must have shape (batch, position), not {shape}{advice}")


class Transformer(nn.Module):
    """A decoder-only transformer whose initial weights depend on `seed` alone."""

    blocks: Sequence[Block]
    pad_tokens: Collection[int] = ()
    """What a language model's tokenizer pads with, which analyses must not read as text."""

    def __init__(self, config: ModelConfig, n_tokens: int, seed: int = 0) -> None:
        super().__init__()
        config.require_size(n_tokens)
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

    def run(
        self,
        tokens: Tokens,
        interventions: Iterable[Intervention] = (),
        record: Iterable[Activation] = (),
    ) -> Trace:
        """Run the model under `interventions`, and keep the activations named in `record`."""
        trace = Trace(record)
        trace.logits = self(tokens, interventions, trace=trace)
        return trace

    def forward(
        self, tokens: Tokens, interventions: Iterable[Intervention] = (), trace: Trace | None = None
    ) -> Logits:
        x = self.dropout(self.embedded(tokens))
        edits = listed(interventions)
        context = hooks.Context(self.config, tokens, len(tokens), edits, self.run, self.written_by)
        hook = Hook(hooks.bind_all(context), trace or Trace(), context.latest)
        for layer, block in enumerate(self.blocks):
            hook = replace(hook, layer=layer)
            x = hook("resid_post", block(x, hook))
        return self.unembedded(hook.read(hooks.READOUT, x))

    def embedded(self, tokens: Tokens) -> Residual:
        """The stream before the first block."""
        _require_batch(tokens)
        length, n_positions = tokens.shape[1], self.config.n_positions
        if 0 < n_positions < length:
            raise ValueError(f"{length} tokens do not fit in {n_positions} positions")
        if not tokens.is_meta and not 0 <= tokens.min() <= tokens.max() < self.n_tokens:
            raise ValueError(f"tokens must lie between 0 and {self.n_tokens - 1}")
        x: Residual = self.embed(tokens.to(self.device))
        if n_positions:
            x = x + self.pos_embed(torch.arange(length, device=self.device).expand_as(tokens))
        return x

    def unembedded(self, x: Residual) -> Logits:
        """The logits that the final norm and the unembedding read from a stream."""
        x = self.ln_final(x)
        logits: Logits = x @ self.embed.weight.T if self.config.tied else self.unembed(x)
        return logits

    def written_by(self, component: hooks.Component, activation: Tensor) -> Residual:
        """What a component adds to the stream, from the activation at its `output`."""
        if component.head is None:
            return activation
        by_head = self.blocks[component.layer].attn.out.weight.chunk(self.config.n_heads, 1)
        return activation[:, component.head] @ by_head[component.head].T.to(activation)

    @torch.no_grad()
    def generate(
        self, prompt: Tokens, n_new: int, interventions: Iterable[Intervention] = ()
    ) -> Tokens:
        """Decode `n_new` tokens greedily, and return only those. One sequence may be a vector."""
        if isinstance(prompt, Tensor) and prompt.ndim == 1:
            return self.generate(prompt[None], n_new, interventions)[0]
        _require_batch(prompt)
        if n_new < 1:
            raise ValueError(f"n_new must be at least 1, not {n_new}")
        edits, length = listed(interventions), prompt.shape[1]
        refusals.require_reach(edits, length - 1, self.config)
        # Padding is invisible to earlier rows, and lets interventions name rows still to come.
        tokens = nn.functional.pad(prompt.to(self.device), (0, n_new))
        decided = None
        for position in range(length, length + n_new):
            logits = self.run(tokens[:, :-1], edits).logits[:, length - 1 : position]
            if not logits.is_meta:
                self._require_sound(tokens[:, :-1], edits, logits, decided, first=length - 1)
            tokens[:, position] = logits[:, -1].argmax(-1)
            decided = logits
        return tokens[:, length:]

    def _require_sound(
        self, tokens: Tokens, edits: Edits, logits: Logits, decided: Logits | None, first: int
    ) -> None:
        """Check a step of decoding, whose `logits` start at the row `first`.

        If writing a token has changed the logits that `decided` earlier ones, a row may read ahead.
        """
        refusals.require_numbers(logits, edits)
        if decided is not None and not torch.allclose(decided, logits[:, :-1]):
            earlier = range(first, first + decided.shape[1])
            refusals.require_no_look_ahead(self, tokens, edits, earlier, cuts=earlier[-1:])

    @property
    def device(self) -> torch.device:
        return self.embed.weight.device

    @property
    def dtype(self) -> torch.dtype:
        return self.embed.weight.dtype

    @property
    def unembedding(self) -> Float[Tensor, "token d_model"]:
        return self.embed.weight if self.config.tied else self.unembed.weight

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
