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
# **If the outputs read another prompt's D_ones at one layer, do they answer that prompt's
# question?** D_ones is the residual stream at the prompt's token for the place D, and [the outputs
# need to read it early](ablation.ipynb). *Patching* answers one prompt, the *source*, with an
# activation from another, the *donor*. Here the donor asks for another place. With layer 1 patched,
# the paper's models give the donor's answer 68% of the time.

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

settings = nb.start(globals(), "digits/patch_layer")
depth = nb.recipe("digits", min_layers=max(2, settings.layer + 1)).model.n_layers

# %% [markdown]
# ## One pair by hand
#
# Attention sees another position only through its *key*, which decides how much is read, and its
# *value*, which is what is read. `PatchKeyValue` gives the two outputs the donor's key and value
# for D_ones. Every other position, D_ones included, still reads the source's.

# %%
source, donor = "N 583 B 7 D 1", "N 583 B 7 D 2"  # 583 is 1462 in base 7
donor_tokens = digits.encode(digits.parse_prompt(donor)).inputs
patch = PatchKeyValue(D_ONES, OUTPUTS, layers=[settings.layer], donor=donor_tokens)

loaded = nb.models()
print("the source:         ", digits.ask(loaded[0], source))
print("the donor:          ", digits.ask(loaded[0], donor))
print("the source, patched:", digits.ask(loaded[0], source, [patch]))

# %% tags=["hide-input"]
nb.draw_routes(STREAMS, depth, {"": [patch]}, "**The patch.** Only the orange reads see the donor.")
tokens = digits.encode(digits.parse_prompt(source)).inputs
nb.in_lab(loaded[:1], {"this patch": (tokens, [patch])})

# %% [markdown]
# ## Every pair and seed
#
# We use every ordered pair of test queries that share N and B and have different answers.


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
    f"**Whose answer comes out**, over {len(pairs):,} pairs. Bars are means with 95% intervals, "
    "dots are seeds, and diamonds are the paper's values. Answers that match neither make up the "
    "rest.",
    alt="Bars of how often the patched answer is the source's, and how often it is the donor's.",
    main=True,
)

# %% [markdown]
# ## Verdict
#
# The *null control*, an untrained network, cannot take this test, since it knows neither the
# source's answer nor the donor's.

# %%
kept, moved = stats.mean(rates["layer 1"].source_match), stats.mean(rates["layer 1"].donor_match)
nulls = {"untrained": nb.no_answers(loaded)}
nb.score("D14", loaded, donor=moved, lead=moved.value - kept.value, nulls=nulls)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
asked = rates[f"layer {settings.layer}"].mean()
nb.answer(
    bool(asked.donor_match > asked.source_match),
    f"Yes, at layer {settings.layer} the donor's answer is the commoner of the two.",
    f"No. The read at layer {settings.layer} does not by itself decide which place is answered.",
    f"With that one layer patched, {asked.donor_match:.0%} of answers are the donor's, and "
    f"{asked.source_match:.0%} are still the source's.",
    on=loaded,
)

# %% [markdown]
# A donor with another D also has another power and another quotient, so this cannot say which of
# them the route carries. The [next chapter](patch_route.ipynb) can.

# %% [markdown]
# ## Things to try
#
# - Set `layer = 0`, or a deep layer. Where does the patch stop mattering?
# - In the pair by hand, patch several layers at once, with `layers=[1, 2]`.
# - Make that donor `"N 410 B 7 D 1"`, which differs in N instead. Guess the result first.
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run digits/patch_layer -p layer 2
# ```
