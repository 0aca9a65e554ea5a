# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Patching one layer
#
# *Represented Is Not Computed*, §2.4
#
# **Can one layer's attention make the model answer another prompt's question?** The model is asked
# for [the digit at place D of a number N in base B](setup.ipynb). The positions that write the
# answer [need an early look](ablation.ipynb) at D_ones, the residual stream at D's token. We run
# one prompt, the *source*, but at one layer they read D_ones from a *donor*, a prompt that asks for
# another place. This is *patching*. With layer 1 patched, the paper's models give the donor's
# answer 68% of the time.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0, 42"; None is the whole group
group = "digits/main"
models = None  # a file, folder or glob of your own, in place of the group
layer = 1  # the layer that is patched
# Recipe settings. None keeps the group's own, and any other value trains new models.
n_layers = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
from circuitbook import notebook as nb
from circuitbook.analysis import patching
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.seeds import over_models
from circuitbook.interventions import PatchKeyValue
from circuitbook.notebook import plots, style
from circuitbook.papers import digits
from circuitbook.papers.digits import D_ONES, OUTPUTS, STREAMS

settings = nb.start(globals(), "digits/patch_layer", audit_last=True)
depth = nb.recipe("digits", min_layers=max(2, settings.layer + 1)).model.n_layers

# %% [markdown]
# ## One pair by hand
#
# Attention sees another position only through its *key*, which decides how much is read, and its
# *value*, which is what is read. `PatchKeyValue` gives the two outputs the donor's key and value
# for D_ones. Every other position, D_ones included, still reads the source's. The *outputs* are
# the two positions that write the answer, and layers count from 0.

# %%
source, donor = "N 583 B 7 D 1", "N 583 B 7 D 2"  # 583 is 1462 in base 7
donor_tokens = digits.encode(digits.parse_prompt(donor)).inputs
patch = PatchKeyValue(D_ONES, OUTPUTS, layers=[settings.layer], donor=donor_tokens)

loaded = nb.models()
print("the source:         ", digits.ask(loaded[0], source))
print("the donor:          ", digits.ask(loaded[0], donor))
print("the source, patched:", digits.ask(loaded[0], source, [patch]))

# %% [markdown]
# With the defaults, the patched source gives the donor's answer. Its prompt still asks for place 1,
# and every other layer can see that, yet the one patched read decides which place is answered.

# %% tags=["hide-input"]
nb.draw_routes(
    STREAMS,
    depth,
    {"": [patch]},
    "**The patch.** Each column is one position's stream, and layers run upward. Only the reads "
    "along the orange arrows see the donor.",
)
tokens = digits.encode(digits.parse_prompt(source)).inputs
nb.in_lab(loaded[:1], {"this patch": (tokens, [patch])})

# %% [markdown]
# ## Every pair and seed
#
# We use every ordered pair of test queries that share N and B and have different answers. A patched
# answer can then be the source's, the donor's, or neither.


# %%
def patch_every_pair(model, patched):
    queries = digits.held_out(model, "test")
    examples = digits.encode(queries)
    pairs = patching.all_pairs(examples, digits.factors(queries), vary="D")
    return patching.patch_route(model, examples, pairs, D_ONES, OUTPUTS, [patched])


rates = {}
for patched in sorted({1, settings.layer}):  # the paper's claim is about layer 1
    pairs = over_models(loaded, patch_every_pair, patched)
    rates[f"layer {patched}"] = pairs.groupby("seed")[["source_match", "donor_match"]].mean()
nb.source(patching.all_pairs, patching.patch_route)

# %% tags=["hide-input"]
figure, ax = style.panels(height=2.8)
data = plots.match_bars(ax, rates, {"layer 1": (0.2511, 0.6763)})
plots.legend(figure)
nb.figure(
    "matches",
    figure,
    data,
    f"**Whose answer comes out when one layer is patched,** over {len(pairs):,} pairs of source "
    "and donor. Dots are our seeds, bars are their means with 95% intervals, and diamonds are "
    "the paper's values. Answers that match neither make up the rest.",
    alt="Bars of how often the patched answer is the source's, and how often it is the donor's.",
    main=True,
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
kept, moved = stats.mean(rates["layer 1"].source_match), stats.mean(rates["layer 1"].donor_match)
nulls = {"untrained": nb.no_answers(loaded)}
nb.score("D14", loaded, donor=moved, lead=moved.value - kept.value, nulls=nulls)

asked = rates[f"layer {settings.layer}"].mean()
nb.answer(
    bool(asked.donor_match > asked.source_match),
    f"Yes. Patching layer {settings.layer} makes the donor's answer commoner than the source's.",
    f"No. The read at layer {settings.layer} does not by itself decide which place is answered.",
    f"With that one layer patched, {asked.donor_match:.0%} of answers are the donor's, and "
    f"{asked.source_match:.0%} are still the source's.",
    on=loaded,
)

# %% [markdown]
# A donor with another D also has another power $B^D$ and another quotient, so this cannot say which
# of them the outputs read. The [next chapter](patch_route.ipynb) can.

# %% [markdown]
# ## Things to try
#
# 1. Set `layer = 0`, then 2, then 4. Where does the patch matter?
#    <details><summary>What to expect</summary>Hardly anywhere but at layer 1. At layers 0 and 4
#    nearly every answer stays the source's. Layer 2 spoils some answers, but seldom brings the
#    donor's.</details>
# 2. In `patch_every_pair`, patch layer 2 as well, with `[patched, 2]`. What happens to the answers
#    that matched neither prompt?
#    <details><summary>What to expect</summary>Nearly all of them become the donor's. With layer 1
#    alone patched, the two layers had told the outputs different places.</details>
# 3. In the pair by hand, make the donor `"N 410 B 7 D 1"`, which differs in N instead. Guess the
#    result first.
#    <details><summary>What to expect</summary>The source keeps its own answer, although the donor's
#    differs. The next chapter is about this.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run digits/patch_layer -p layer 2
# ```

# %% [markdown]
# ## How sure is this?
#
# The paper's claim is about layer 1, so the card scores that layer, whichever one is drawn. The
# *null control*, an untrained network, cannot take this test, since it knows neither the source's
# answer nor the donor's.

# %% tags=["hide-input"]
nb.audit()
