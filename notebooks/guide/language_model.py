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
# **Do the book's tools work on a model that was trained on text?** We open distilgpt2, a six-layer
# GPT-2, and study one small skill. When a full name has been mentioned and its first name comes
# again, the model completes the surname, as in “Professor Anna Baker spoke. Professor Anna …”. To
# find how, we block attention, and we *patch*: we copy part of the model's inner state from a
# *donor*, a prompt with another surname.
#
# This page needs `pip install ".[gpt2]"`, and downloads about 350 MB from Hugging Face.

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
# stop the last position from attending to the surname, and then let it read a donor's surname there
# instead.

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

# %% [markdown]
# With the surname blocked, the model carries on the sentence without it. With the donor's patched
# in, it writes the donor's. So the last position copies the name from where it first stood.

# %% tags=["hide-input"]
nb.draw_routes(
    [name.replace(" ", "_") for name in STREAMS],
    len(LAYERS),
    experiments,
    "**The two interventions.** Each column is one position's stream, and layers run upward. The "
    "last position cannot read the surname, or reads the donor's.",
)

# %% [markdown]
# ## Many names
#
# The table repeats the block for many names. A *logit* is the model's score for a token, and the
# logit difference is the right surname's lead over the best other token. KL measures how far the
# whole prediction has moved. Then we patch each position and each attention head in turn.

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
    "**Where the surname is.** Each cell patches one part from a donor. It is brighter the more "
    "the donor's surname gains on the original in output score (logits). Left: the residual stream "
    "at each position, after each layer. Right: each attention head. Each panel has its own colour "
    "scale.",
    alt="Two heat maps of the logit difference, by layer and position, and by layer and head.",
    main=True,
)

# %% [markdown]
# Read the left panel upward. The surname stays at its own position through the early layers, and
# then crosses to the last one. The right panel shows which heads carry it across.
#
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
# In the OV table, each row is largest on the diagonal: attending to a surname raises that same
# surname most, so the head copies. The QK table has no such clear pattern.
#
# ## A circuit
#
# The [greedy search](../digits/circuit.ipynb) keeps the *edges*, each one position's attention to
# another, without which answers are lost.

# %%
circuit = circuits.find(model, examples, STREAMS, threshold=0.1)
kept = [(*edge, layer) for edge, layer in circuits.relations(circuit).items()]
nb.table(pd.DataFrame(kept, columns=["from", "to", "kept through layer"]).set_index(["from", "to"]))

# %% [markdown]
# Two of these edges tell a story. The surname reads the first name before it, and the repeated
# first name reads the surname. That is the shape of an *induction* circuit, which finds what
# followed a token last time. The others come from the prompt's first token, which is the same in
# every prompt.
#
# ## Answer

# %% tags=["hide-input", "scoring"]
clean, cut = scores.token_accuracy
best = by_head.loc[by_head.logit_difference.idxmax()]
nb.answer(
    bool(clean > cut),
    "Yes. The same interventions, sweeps and search run unchanged.",
    "They run, but blocking that edge does not hurt this skill.",
    f"The model completes {clean:.0%} of the names, and {cut:.0%} when the last position cannot "
    "read the surname.",
    f"Head {best['head']:.0f} of layer {best.layer:.0f} carries more of the name than any other.",
)

# %% [markdown]
# ## Things to try
#
# 1. In the prompt by hand, block the edge in one head alone, with
#    `BlockEdge(SURNAME, [LAST], [4], heads=[6])`. Do the other heads make up for it?
#    <details><summary>What to expect</summary>Yes. The model still writes the right surname. This
#    head does more than any other, but several copy the name.</details>
# 2. Block and patch at layers `[0, 1, 2]` in place of `LAYERS`, and then at `[3, 4, 5]`. When is
#    the surname read?
#    <details><summary>What to expect</summary>Late. In the first three layers, neither intervention
#    changes the answer. In the last three, both act as they did at every layer.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run guide/language_model
# ```

# %% [markdown]
# ## How sure is this?
#
# This is a demonstration on one model and one sentence, and scores no claim. We chose a sentence on
# which the model has the skill: with some others, it writes a comma. The circuit is scored on the
# same few prompts that it was searched on.
#
# Because of the download, `make book` shows this page's stored outputs, and `make test-installed`
# checks them.

# %% tags=["hide-input"]
nb.say(f"On those prompts, the circuit alone completes {circuit.kept_only_accuracy.iloc[0]:.0%}.")
