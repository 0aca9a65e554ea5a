# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A real language model
#
# **Do the same tools work on a model that was trained on text?** We open distilgpt2, a six-layer
# GPT-2, and study one small skill: when a full name has been mentioned and its first name comes
# again, the model completes the surname, as in “Professor Anna Baker spoke. Professor Anna …”. Each
# panel of the figure has its own colour scale.
#
# This page needs `pip install ".[gpt2]"`, and downloads about 350 MB from Hugging Face. So `make
# book` shows its stored outputs, and `make test-installed` checks them.

# %% tags=["parameters"]
device = "cpu"

# %% tags=["hide-input"]
import pandas as pd
import torch
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

import circuitbook
from circuitbook import notebook as nb
from circuitbook.analysis import circuits, sweeps, weights
from circuitbook.analysis.metrics import metrics
from circuitbook.devices import choose_device
from circuitbook.interventions import READOUT, BlockEdge, Drop, PatchKeyValue, attn
from circuitbook.notebook import model_plots, style
from circuitbook.tasks import Examples

settings = nb.start(globals(), "guide/language_model")

# %% [markdown]
# ## One prompt by hand
#
# `import_model` reads GPT-2's folder into the same `Transformer` as every other chapter uses. We
# chose a sentence on which the model has the skill: with some others, it writes a comma.

# %%
folder = snapshot_download(
    "distilbert/distilgpt2",
    allow_patterns=["*.json", "merges.txt", "model.safetensors"],
    ignore_patterns="*/*",
)
model = circuitbook.import_model(folder).to(choose_device(settings.device))
tokenizer = AutoTokenizer.from_pretrained(folder)

STREAMS = ["title", "first name", "surname", "spoke", "stop", "title again", "first name again"]
SURNAME, LAST, LAYERS = 2, 6, range(model.config.n_layers)


def encode(names):
    prompts = [f"Professor {first} {last} spoke. Professor {first}" for first, last in names]
    tokens = torch.tensor(tokenizer(prompts).input_ids)
    assert tokens.shape[1] == len(STREAMS), "each name must be one token"
    return Examples(tokens, tokens[:, SURNAME, None])


source, donor = encode([("Anna", "Baker")]), encode([("Anna", "Fisher")])
experiments = {
    "surname blocked": [BlockEdge(SURNAME, [LAST], LAYERS)],
    "surname patched": [PatchKeyValue(SURNAME, [LAST], LAYERS, donor.inputs)],
}
print(tokenizer.decode(source.inputs[0]), "…")
for name, edits in {"clean": [], **experiments}.items():
    print(f"{name:>16}:", tokenizer.decode(model(source.inputs, edits)[0, -1].argmax()))

# %% tags=["hide-input"]
nb.draw_routes(
    [name.replace(" ", "_") for name in STREAMS],
    len(LAYERS),
    experiments,
    "**The two interventions.** The last position cannot read the surname, or reads the donor's.",
)

# %% [markdown]
# ## Many names
#
# We patch each position and each head from a donor with another surname.

# %%
firsts = ["Anna", "Peter", "Laura", "David", "Maria", "Kevin"]
lasts = ["Baker", "Fisher", "Morgan", "Walsh"]
examples = encode([(first, last) for first in firsts for last in lasts])
donors = encode([(first, last) for first in firsts for last in lasts[1:] + lasts[:1]])

blocked = experiments["surname blocked"]
scores = pd.concat(
    {"clean": metrics(model, examples), "blocked": metrics(model, examples, blocked)}
)
nb.table(scores.droplevel(1).rename_axis("run").drop(columns="sample_accuracy"), digits=1)

by_position = sweeps.patch_positions(model, examples, donors)
by_head = sweeps.patch_heads(model, examples, donors)

# %% tags=["hide-input"]
figure, axes = style.panels(1, 2, height=3.4)
model_plots.heatmap(axes[0], by_position, "position", names=STREAMS)
model_plots.heatmap(axes[1], by_head, "head")
nb.figure(
    "sweeps",
    figure,
    {"positions": by_position, "heads": by_head},
    "**The donor's surname's logit, less the right one's**, with one site patched from a prompt "
    "with another surname. Bright sites carry the surname.",
    alt="Two heat maps of the logit difference, by layer and position, and by layer and head.",
    main=True,
)

# %% [markdown]
# ## Which head writes the surname?
#
# The last residual stream is a sum of what each head and MLP wrote, so a logit splits into one part
# for each: its *direct logit attribution*. A head is also a component, so `Drop` can hide it from
# the readout alone, and leave its effect on later layers.

# %%
parts = weights.logit_attribution(model, examples, rivals=donors.targets)
top = parts.dropna().nlargest(3, "logit").reset_index()
nb.table(top[["component", "logit"]], digits=1)

layer, head = map(int, top[["layer", "head"]].iloc[0])
for name, edits in (("clean", []), ("without that path", [Drop(attn(layer, head), READOUT)])):
    lead = metrics(model, examples, edits, rivals=donors.targets).logit_difference.item()
    print(f"{name}, the right surname's logit leads the donor's by {lead:.1f}")
print(f"the parts of the clean run sum to {parts.logit.sum():.1f}")
nb.say(f"**Head {head} of layer {layer}** adds the most to that lead.")

# %% [markdown]
# The weights alone say more about that head. Its *OV table* has what attending to a token adds to
# each logit, so a head that copies has a strong diagonal. Its *QK table* has the score between two
# tokens. Both read bare embeddings, which is only a rough guide to what a later layer sees.

# %%
surnames = examples.targets[: len(lasts), 0]
for name, table in (("OV", weights.ov_table), ("QK", weights.qk_table)):
    found = table(model, layer, head, surnames, surnames)
    nb.table(pd.DataFrame(found.to_numpy(), pd.Index(lasts, name=name), lasts), digits=0)

# %% [markdown]
# ## A circuit
#
# The [greedy search](../digits/circuit.ipynb) keeps the attention edges without which answers are
# lost. It is scored here on the same few prompts that it searched.

# %%
circuit = circuits.find(model, examples, STREAMS, threshold=0.1)
kept = [(*edge, layer) for edge, layer in circuits.relations(circuit).items()]
nb.table(pd.DataFrame(kept, columns=["from", "to", "kept through layer"]).set_index(["from", "to"]))

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
clean, cut = scores.token_accuracy
best = by_head.loc[by_head.logit_difference.idxmax()]
nb.answer(
    bool(clean > cut),
    "Yes. The same interventions, sweeps and search run unchanged.",
    "They run, but blocking that edge does not hurt this skill.",
    f"The model completes {clean:.0%} of the names, and {cut:.0%} when the last position cannot "
    "read the surname.",
    f"The head that carries most of it is head {best['head']:.0f} of layer {best.layer:.0f}.",
    f"The circuit that the search keeps completes {circuit.kept_only_accuracy.iloc[0]:.0%} alone.",
)

# %% [markdown]
# ## Things to try
#
# - In the prompt by hand, block the edge in one head alone, with
#   `BlockEdge(SURNAME, [LAST], [4], heads=[6])`. Do the other heads make up for it?
# - In `encode`, end the prompt with `Professor John`, so that there is no name to complete.
#   Does the search keep any edge?
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run guide/language_model
# ```
