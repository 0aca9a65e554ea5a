"""Files in other people's layouts, and a plain forward pass that reads them by those names."""

import torch
from torch.nn import functional as F

DIGITS = (
    "tok_emb",
    "pos_emb",
    "blocks",
    "ln1 attn.qkv attn.proj ln2 mlp.fc1 mlp.fc2",
    "ln_f",
    "head",
)
SORTING = (
    "transformer.wte", "transformer.wpe", "transformer.h",
    "ln_1 attn.c_attn attn.c_proj ln_2 mlp.fc_1 mlp.fc_2", "transformer.ln_f", "lm_head",
)  # fmt: skip
SPLIT = {
    "val_Ns": set(range(100)), "test_Ns": set(range(500, 600)),
    "val_Bs": {3, 4}, "test_Bs": {7, 11}, "mode": "by_NB_intersection",
}  # fmt: skip


def random_state(layout, n_tokens, n_positions, d, hidden, n_layers=2):
    embed, positions, blocks, parts, final, head = layout
    shapes = {f"{embed}.weight": (n_tokens, d), f"{positions}.weight": (n_positions, d)}
    shapes |= {f"{final}.weight": (d,), f"{final}.bias": (d,), f"{head}.weight": (n_tokens, d)}
    sizes = [(d,), (3 * d, d), (d, d), (d,), (hidden, d), (d, hidden)]
    for layer in range(n_layers):
        for part, size in zip(parts.split(), sizes, strict=True):
            shapes |= {
                f"{blocks}.{layer}.{part}.weight": size,
                f"{blocks}.{layer}.{part}.bias": size[:1],
            }
    generator = torch.Generator().manual_seed(0)
    return {name: 0.4 * torch.randn(shape, generator=generator) for name, shape in shapes.items()}


def digit_checkpoint(d=24, n_layers=2):
    state = random_state(DIGITS, 15, 13, d, 4 * d, n_layers)
    return {"epoch": 9, "model_state": state, "val_digit_acc": 0.5, "split_info": dict(SPLIT)}


def sorter_checkpoint(**changes):
    state = random_state(SORTING, 21, 9, 8, 24)
    state["lm_head.weight"] = state["transformer.wte.weight"]
    config = {"block_size": 4, "vocab_size": 21, "n_layers": 2, "n_heads": 1, "n_embd": 8}
    config |= {"without_pos": True, "use_mlp": True, "use_final_LN": True, "max_seq_len": 9}
    return {"model_config": config | changes, "model_state_dict": state}


def plain_logits(state, layout, tokens, n_heads, gelu, with_positions=True):
    embed, positions, blocks, parts, final, head = layout
    state = {name: weight.double() for name, weight in state.items()}

    def apply(name, x):
        weight, bias = state[f"{name}.weight"], state[f"{name}.bias"]
        return (
            F.linear(x, weight, bias)
            if weight.ndim == 2
            else F.layer_norm(x, weight.shape, weight, bias)
        )

    x = (
        state[f"{embed}.weight"][tokens]
        + with_positions * state[f"{positions}.weight"][: tokens.shape[1]]
    )
    for layer in range(2):
        ln1, qkv, out, ln2, up, down = (f"{blocks}.{layer}.{part}" for part in parts.split())
        q, k, v = (
            apply(qkv, apply(ln1, x)).view(*tokens.shape, 3, n_heads, -1).permute(2, 0, 3, 1, 4)
        )
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + apply(out, mixed.transpose(1, 2).flatten(2))
        x = x + apply(down, F.gelu(apply(up, apply(ln2, x)), approximate=gelu))
    return apply(final, x) @ state[f"{head}.weight"].T
