# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Swapping one layer's message
#
# *Represented Is Not Computed*, §2.4
#
# **If the outputs read another prompt's D_ones at one layer, whose question do they answer?** The
# prompt being answered is the *source*. The *donor* has the same N and B, but asks for another
# place D.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
group = "digits/main"
layer = 1
# Recipe settings. None keeps the group's own, and any other value trains new models.
n_layers = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.seeds import over_models
from circuitbook.notebook import plots, style
from circuitbook.notebook.chapter import Chapter
from circuitbook.papers import digits

chapter = Chapter(globals())
patched_layer = chapter.settings.layer
chapter.recipe(task="digits", min_layers=max(2, patched_layer + 1))
chapter.glue(layer=patched_layer)

# %% [markdown]
# ## The patch
#
# `PatchKeyValue(D_ONES, OUTPUTS, [layer], donor)` gives the two output rows the donor's key and
# value for D_ones, at layer {glue:text}`layer` only. Every other row, D_ones' own included, reads
# the source's. We use every ordered pair of test queries that share N and B and have different
# answers.

# %%
models = chapter.models()
pairs = over_models(models, digits.patch_layer, patched_layer)

# %% tags=["hide-input", "remove-output"]
rates = pairs.groupby("seed")[["source_match", "donor_match"]].mean()
figure, ax = style.panels(height=2.8)
label = f"layer {patched_layer} patched"
plots.match_bars(ax, {label: rates}, {label: (0.2511, 0.6763)} if patched_layer == 1 else {})
plots.legend(figure)
chapter.figure("matches", figure)

# %% [markdown]
# ```{glue:figure} matches
# ---
# alt: >-
#   A bar chart of how often the patched answer is the source's and how often it is the donor's,
#   with each seed and the paper's values.
# ---
# **Whose answer comes out.** Bars are means with 95% intervals, dots are seeds, and diamonds are
# the paper's values. Answers that match neither make up the rest.
# ```

# %% tags=["hide-input"]
chapter.table(
    rates.rename(columns=lambda name: name.replace("_", " ")).assign(
        pairs=pairs.groupby("seed").size()
    )
)
at_one = pairs if patched_layer == 1 else over_models(models, digits.patch_layer, 1)
source, donor = (stats.mean(at_one.groupby("seed")[column].mean()) for column in rates)
chapter.score(
    "D14",
    donor,
    donor.value > source.value,
    yes="With layer 1 patched, the donor's answer comes out more often than the source's.",
    no="With layer 1 patched, the source's answer still comes out at least as often as the "
    "donor's.",
    detail=f"The source match is {source}.",
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "D14",
        "The read at layer 1 has real control over which place gets answered.",
        "The read at layer 1 does not by itself decide which place gets answered.",
    )
)

# %% [markdown]
# A donor with another D also has another power and another quotient, so this cannot say which of
# them the route carries. The [next chapter](patch_route.ipynb) can.
