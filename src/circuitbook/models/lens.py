"""Converting a model to TransformerLens, which is an optional extra."""

from importlib.util import find_spec
from typing import Any

import torch

from circuitbook.model import Transformer

DEFAULT_CONTEXT = 2048
_ACTIVATIONS = {"gelu": "gelu", "gelu_tanh": "gelu_new"}
_PARTS = {
    "ln1": "ln1", "attn.out": "attn.o", "ln2": "ln2",
    "mlp.up": "mlp.fc_in", "mlp.down": "mlp.fc_out",
}  # fmt: skip


def _native_weights(model: Transformer, n_ctx: int) -> dict[str, torch.Tensor]:
    """Our weights under the names of TransformerLens' native model, which always has positions."""
    ours, config = model.state_dict(), model.config
    weights = {
        "tok_embed.weight": ours["embed.weight"],
        "pos.weight": ours.get("pos_embed.weight", torch.zeros(n_ctx, config.d_model))[:n_ctx],
        "head.weight": model.unembedding,
    }
    for kind in ("weight", "bias"):
        weights[f"ln_out.{kind}"] = ours[f"ln_final.{kind}"]
        for layer in range(config.n_layers):
            for part, theirs in _PARTS.items():
                weights[f"layers.{layer}.{theirs}.{kind}"] = ours[f"blocks.{layer}.{part}.{kind}"]
            stacked = ours[f"blocks.{layer}.attn.qkv.{kind}"]
            for name, weight in zip("qkv", stacked.chunk(3), strict=True):
                weights[f"layers.{layer}.attn.{name}.{kind}"] = weight
    return weights


def _mend_hooks(block: Any, d_head: int) -> None:
    """As built, ``hook_resid_mid`` reaches only the MLP, and the scores' hook gets the pattern."""
    from transformer_lens.hook_points import HookPoint

    seen: dict[str, torch.Tensor] = {}

    class Middle(HookPoint):  # type: ignore[misc,unused-ignore]
        def __call__(self, resid: torch.Tensor) -> torch.Tensor:
            edited: torch.Tensor = super().__call__(resid)  # after every hook of the user's
            seen["edit"] = edited - resid
            return edited

    class Scores(HookPoint):  # type: ignore[misc,unused-ignore]
        def __call__(self, pattern: torch.Tensor) -> torch.Tensor:
            return pattern  # `before_attention` has already called the hooks, on the scores

    def before_attention(attention: Any, args: Any, options: dict[str, Any]) -> None:
        then, padding = options.get("pattern_fn", lambda x: x), options.get("attention_mask")

        def through_scores(pattern: torch.Tensor) -> Any:
            q, k = (seen[n].flatten(2).unflatten(2, (-1, d_head)).transpose(1, 2) for n in "qk")
            blocked = torch.ones_like(pattern, dtype=torch.bool).triu(1)
            if padding is not None:
                blocked = attention._combine_attention_mask(blocked, padding, batch=len(q))
            scores = (q @ k.mT * d_head**-0.5).masked_fill(blocked, -torch.inf)
            scores = HookPoint.__call__(block.attn.hook_attn_scores, scores)
            return then(scores.masked_fill(blocked, -torch.inf).softmax(-1).masked_fill(blocked, 0))

        options["pattern_fn"] = through_scores

    block.ln2.hook_in.__class__, block.attn.hook_attn_scores.__class__ = Middle, Scores
    block.attn.original_component.register_forward_pre_hook(before_attention, with_kwargs=True)
    block.original_component.register_forward_hook(lambda _, __, out: (out[0] + seen["edit"],))
    block.attn.q.register_forward_hook(lambda _, __, out: seen.update(q=out))
    block.attn.k.register_forward_hook(lambda _, __, out: seen.update(k=out))


@torch.no_grad()
def _require_same_logits(model: Transformer, bridge: Any, length: int) -> None:
    """Only the weights and the config are converted, so a module of the reader's would be lost."""
    tokens = torch.arange(length, device=model.device)[None] % model.n_tokens
    ours = model(tokens).float()
    tolerance = max(1e-3, torch.finfo(model.dtype).eps ** 0.5) * ours.abs().max()
    if not (bridge(tokens) - ours).abs().max() <= tolerance:
        raise ValueError(
            "TransformerLens would give other logits, because this model has hooks, dropout or "
            "modules that its config does not describe"
        )


def to_transformer_lens(model: Transformer, n_ctx: int | None = None) -> Any:
    """A float32 copy of a model, as a TransformerLens ``TransformerBridge``.

    `n_ctx` is the longest input: by default the model's number of positions, or 2,048 if it has
    none.
    """
    config = model.config
    if config.bottleneck:
        raise ValueError("TransformerLens cannot express a model with a bottleneck")
    n_ctx = (config.n_positions or DEFAULT_CONTEXT) if n_ctx is None else n_ctx
    if n_ctx < 1 or 0 < config.n_positions < n_ctx:
        raise ValueError(f"n_ctx must be at least 1, and within the model's positions, not {n_ctx}")
    if not find_spec("transformer_lens"):
        raise ImportError('This needs TransformerLens. In a clone, run: pip install ".[lens]"')
    from transformer_lens.config import TransformerBridgeConfig
    from transformer_lens.model_bridge.sources import build_bridge_from_module
    from transformer_lens.model_bridge.sources.native import NativeModel

    settings = TransformerBridgeConfig(
        d_model=config.d_model,
        d_head=config.d_head,
        n_heads=config.n_heads,
        n_layers=config.n_layers,
        d_mlp=config.d_mlp,
        d_vocab=model.n_tokens,
        n_ctx=n_ctx,
        act_fn=_ACTIVATIONS[config.activation],
        normalization_type="LN",
        eps=model.ln_final.eps,
    )
    with torch.random.fork_rng(devices=[]):  # building layers draws from the caller's stream
        native = NativeModel(settings)
    native.load_state_dict(_native_weights(model, n_ctx))
    bridge = build_bridge_from_module(
        native.to(model.device), "TransformerLensNative", tl_config=settings, device=model.device
    ).eval()
    for block in bridge.blocks:
        _mend_hooks(block, config.d_head)
    _require_same_logits(model, bridge, min(n_ctx, 8))
    return bridge
