# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What the route carries
#
# *Represented Is Not Computed*, §2.5, Figure 3B
#
# **Do the outputs get a quotient from D_ones, or only the place D?** This is the paper's deciding
# experiment. A quotient depends on N, B and D, so if the outputs read one, a donor that differs in
# any of the three should change the answer. If they read only D, donors that differ in N or B
# should change nothing.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
group = "digits/main"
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
recipe = chapter.recipe(task="digits")

# %% [markdown]
# ## Three donors for each source
#
# We take the test queries that the model answers correctly. Each gets three random donors from the
# test set: one that differs only in N, one only in B, and one only in D, all with answers other
# than its own. Queries that lack one of the three are left out, so the three conditions have the
# same sources. The outputs read the donor's D_ones at *every* layer.

# %%
pairs = over_models(chapter.models(), digits.patch_full_route)

# %% tags=["hide-input", "remove-output"]
rates = {
    factor: pairs[pairs.differs_in == factor]
    .groupby("seed")[["source_match", "donor_match"]]
    .mean()
    for factor in "NBD"
}
PAPER = {"N": (1.0, 0.0), "B": (1.0, 0.0), "D": (0.0, 0.9984)}
figure, ax = style.panels(height=3)
plots.match_bars(ax, rates, PAPER)
ax.set_xlabel("the donor differs in")
plots.legend(figure)
chapter.figure("matches", figure)
chapter.glue(sources=", ".join(f"{count:,}" for count in pairs.groupby("seed").source.nunique()))

# %% [markdown]
# ```{glue:figure} matches
# ---
# alt: >-
#   A bar chart of how often the patched answer is the source's and the donor's, for donors that
#   differ in N, in B and in D.
# ---
# **Whose answer comes out when the whole route is patched** (the paper's Figure 3B). Bars are
# means with 95% intervals, dots are seeds, and diamonds are the paper's values. Sources for each
# seed: {glue:text}`sources`.
# ```

# %% tags=["hide-input"]
for claim, factor in (("D15", "N"), ("D16", "B")):
    unchanged = stats.mean(rates[factor].source_match)
    chapter.score(
        claim,
        unchanged,
        unchanged.value >= 0.98,
        yes=f"A donor with another {factor} leaves the answer alone.",
        no=f"A donor with another {factor} changes some answers.",
    )
follows = stats.mean(rates["D"].donor_match)
kept = sum(rates[factor].source_match.mean() for factor in "NB") / 2
chapter.glue(kept=f"{kept:.1%}", follows=f"{follows.value:.1%}")
chapter.score(
    "D17",
    follows,
    follows.value >= 0.95,
    yes="A donor with another D brings its own answer.",
    no="A donor with another D does not reliably bring its own answer.",
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "D15 D16 D17",
        "The outputs take D from this route, and nothing that depends on N or B. Whatever "
        "a probe can "
        "read of the power or the quotient at D_ones, the answer does not come from there.",
        "The route is not as cleanly a carrier of D alone as the paper found.",
    )
)

# %% [markdown]
# N and B could still be combined somewhere else in the prompt. The [next chapter](circuit.ipynb)
# searches every route.
#
# Choose your own source and donor in the [digit lab](../lab/digits.md).
