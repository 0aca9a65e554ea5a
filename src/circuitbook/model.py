"""One transformer for both papers, and the one forward pass that every experiment uses."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from circuitbook import hooks
from circuitbook.config import ModelConfig
from circuitbook.hooks import Activation, Heads, Hook, Intervention, Residual, Tokens, Trace
from circuitbook.parsing import listed

Logits = Float[Tensor, "batch position token"]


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
        q, k, v = hook("q", q), hook("k", k), hook("v", v)
        scores = hook("scores", (q * self.scale) @ k.mT)
        # The mask comes second, so that no edit of the scores can look ahead by accident.
        allowed = hook.mask(self.config.allowed(torch.arange(x.shape[1]))).to(x.device)
        scores = hook.trace.keep("scores", hook.layer, scores.where(allowed, -torch.inf))
        z = hook("z", self.dropout(hook("pattern", scores.softmax(-1))) @ v)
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
        x = hook("resid_mid", x + hook("attn_out", attn_out))
        mlp_out = self.mlp(self.ln2(hook.read(hooks.mlp(hook.layer), x)), hook)
        return hook("resid_post", x + hook("mlp_out", mlp_out))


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
        trace.logits = self(tokens, interventions, **{"trace": trace} if trace.wanted else {})
        return trace

    def forward(
        self, tokens: Tokens, interventions: Iterable[Intervention] = (), trace: Trace | None = None
    ) -> Logits:
        x = self.dropout(self.embedded(tokens))
        context = hooks.Context(
            self.config, tokens, listed(interventions), self.run, self.written_by
        )
        hook = Hook(hooks.bind_all(context), trace or Trace(), context.latest)
        for layer, block in enumerate(self.blocks):
            x = block(x, replace(hook, layer=layer))
            hook.trace.keep("resid_post", layer, x)  # again: a PyTorch hook may have replaced it
        return self.unembedded(hook.read(hooks.READOUT, x))

    def embedded(self, tokens: Tokens) -> Residual:
        """The stream before the first block."""
        if not isinstance(tokens, Tensor):
            raise ValueError("tokens must be a tensor: use torch.tensor(tokens)")
        if tokens.ndim != 2 or not tokens.numel():
            raise ValueError(f"tokens must have shape (batch, position), not {tuple(tokens.shape)}")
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
        """Decode `n_new` tokens greedily, and return only those."""
        if n_new < 1:
            raise ValueError(f"n_new must be at least 1, not {n_new}")
        edits, length = listed(interventions), prompt.shape[-1]
        # Padding is invisible to earlier rows, and lets interventions name rows still to come.
        tokens = nn.functional.pad(prompt.to(self.device), (0, n_new))
        for position in range(length, length + n_new):
            logits = self.run(tokens[..., :-1], edits).logits
            tokens[:, position] = logits[:, position - 1].argmax(-1)
            hooks.require_reach(edits, length - 1, self.config)
        return tokens[:, length:]

    @property
    def device(self) -> torch.device:
        return self.embed.weight.device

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
