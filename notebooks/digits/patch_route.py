# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What the route carries
#
# *Represented Is Not Computed*, §2.5, Figure 3B
#
# **Do the outputs take only the place D from D_ones, and no quotient?** The model is asked for [the
# digit at place D of a number N in base B](setup.ipynb). A probe [reads the quotient](probes.ipynb)
# $\lfloor N / B^D \rfloor$ from D_ones, the residual stream at D's token. We run one prompt, the
# *source*, but its *outputs*, the two positions that write the answer, read D_ones from another,
# the *donor*. If they read a quotient there, a donor with another N, B or D should change the
# answer. The paper finds that only another D does.
#
# This is the paper's deciding test, and the reason for its title: the quotient is represented at
# D_ones, but the answer is not computed from it.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0, 42"; None is the whole group
group = "digits/main"
models = None  # a file, folder or glob of your own, in place of the group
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
from circuitbook.papers.digits import OUTPUTS, STREAMS

nb.start(globals(), "digits/patch_route", audit_last=True)
depth = nb.recipe("digits").model.n_layers

# %% [markdown]
# ## One source by hand
#
# Attention sees another position only through its key and its value. `PatchKeyValue` gives the
# outputs the donor's key and value for one stream, and leaves everything else as it was.
# `digits.ask` returns the two digits that the model writes.

# %%
STREAM = "D_ones"  # the stream that is patched, here and below; the drawing names the others
LAYERS = range(depth)  # the layers at which it is patched, from 0
position = STREAMS.index(STREAM)

loaded = nb.models()
model = loaded[0]
source = "N 583 B 7 D 1"  # 583 is 1462 in base 7, and places count from the right, from 0
print(f"the source {source} gives {digits.ask(model, source)}")

patches = {}
for donor in ("N 410 B 7 D 1", "N 583 B 11 D 1", "N 583 B 7 D 2"):
    donor_tokens = digits.encode(digits.parse_prompt(donor)).inputs
    patch = patches[donor] = PatchKeyValue(position, OUTPUTS, LAYERS, donor_tokens)
    own, patched = digits.ask(model, donor), digits.ask(model, source, [patch])
    print(f"the donor {donor:14} gives {own}; the source, patched from it, gives {patched}")

# %% [markdown]
# Compare the two answers on each line. With the defaults, a donor with another N or B has another
# answer, yet the patched source keeps its own: whatever D_ones holds about them, the outputs do not
# use it. With another D, the answer becomes the donor's.

# %% tags=["hide-input"]
route = patch.source, patch.targets, patch.layers
is_the_papers = route == (digits.D_ONES, digits.OUTPUTS, tuple(range(depth)))
nb.is_papers_experiment(is_the_papers)
nb.draw_routes(
    STREAMS,
    depth,
    {"": [patch]},
    "**The patch.** Each column is one position's stream, and layers run upward. A tag is the "
    "letter that starts a field. Along the orange "
    f"arrows, the outputs read the donor's {STREAM}. Every other read is the source's own.",
)
tokens = digits.encode(digits.parse_prompt(source)).inputs
nb.in_lab([model], {f"the donor {donor}": (tokens, [own]) for donor, own in patches.items()})

# %% [markdown]
# ## Every test query and seed
#
# We take the test queries that the model answers correctly. Each gets three random donors from the
# test set: one that differs only in N, one only in B, and one only in D, all with answers other
# than its own. Queries that lack one of the three are left out, so the three conditions have the
# same sources.


# %%
def patch_every_query(model):
    queries = digits.held_out(model, "test")
    examples = digits.encode(queries)
    pairs = patching.matched_pairs(examples, digits.factors(queries))
    pairs = pairs[patching.answered_correctly(model, examples)[pairs.source]]
    return patching.patch_route(model, examples, pairs, position, OUTPUTS, LAYERS)  # as by hand


pairs = over_models(loaded, patch_every_query)
rates = {
    factor: pairs[pairs.differs_in == factor]
    .groupby("seed")[["source_match", "donor_match"]]
    .mean()
    for factor in "NBD"
}
nb.source(patching.matched_pairs, patching.patch_route)

# %% tags=["hide-input"]
PAPER = {"N": (1.0, 0.0), "B": (1.0, 0.0), "D": (0.0, 0.9984)} if is_the_papers else {}
figure, ax = style.panels(height=3)
data = plots.match_bars(ax, rates, PAPER)
plots.legend(figure)
ax.set_xlabel("the donor differs in")
nb.figure(
    "matches",
    figure,
    data,
    f"**Whose answer comes out when the outputs read the donor's {STREAM}** (after the paper's "
    f"Figure 3B), over {len(pairs) // 3:,} sources. Each donor differs from its source in N, in B "
    "or in D. Dots are our seeds, bars are their means, and any diamonds are the paper's values. "
    "Answers that match neither make up the rest.",
    alt="Bars of how often the patched answer is the source's and the donor's, for each donor.",
    main=True,
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
follows, nulls = stats.mean(rates["D"].donor_match), {"untrained": nb.no_answers(loaded)}
kept = {factor: stats.mean(rates[factor].source_match) for factor in "NB"}
nb.score("D15", loaded, kept=kept["N"], follows=follows, nulls=nulls)
nb.score("D16", loaded, kept=kept["B"], follows=follows, nulls=nulls)
nb.score("D17", loaded, follows=follows, nulls=nulls)
nb.answer(
    nb.holds("D15", "D16", "D17"),
    f"Yes. The outputs take D from {STREAM}, and nothing that they use about N or B.",
    f"No. The outputs also take something about N or B from {STREAM}."
    if nb.holds("D15", "D16") is False
    else f"No. The outputs do not always take even D from {STREAM}.",
    f"A donor with another N leaves {kept['N'].value:.1%} of the answers as they were, and one "
    f"with another B leaves {kept['B'].value:.1%}.",
    f"A donor with another D turns {follows.value:.1%} of them into its own.",
)

# %% [markdown]
# This tests one route. It does not show that the model never forms a quotient, and N and B could
# still be combined somewhere else in the prompt. The [next chapter](circuit.ipynb) searches every
# route.

# %% [markdown]
# ## Things to try
#
# 1. Set `STREAM = "B_ones"`. Which donor changes the answer now?
#    <details><summary>What to expect</summary>The one with another B, while the other two hardly
#    ever do: each field has a route of its own. Many answers then match neither prompt, since B's
#    tens digit is still the source's.</details>
# 2. Set `LAYERS = [1]`, and then `range(2, depth)`. When does D cross over?
#    <details><summary>What to expect</summary>Early. Layer 1 alone moves most answers to the
#    donor's, and the later layers together move few.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run digits/patch_route -p seeds 42
# ```

# %% [markdown]
# ## How sure is this?
#
# A *source match* is an answer that stayed as it was, and a *donor match* is one that became the
# donor's. A patch that did nothing would also leave the answers as they were, so the results for N
# and B count only in *contrast* with a donor whose D does change them.

# %% tags=["hide-input"]
nb.audit()
