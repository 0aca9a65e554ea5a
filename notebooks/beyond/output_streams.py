# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Where is the answer computed?
#
# *Our own study. It starts where Represented Is Not Computed stops.*
#
# **Can we find a quotient at work inside the output streams?** The model is asked for [the digit at
# place D of a number N in base B](../digits/setup.ipynb), which is the *quotient*
# $\lfloor N / B^D \rfloor$ modulo B. The paper shows that N, B and D [travel
# separately](../digits/circuit.ipynb) to the *output streams*, the two positions that write the
# answer, and stops there. We search those streams for directions that hold the quotient: copied in
# from another prompt, the *donor*, they should make the model use the donor's quotient.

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
import pandas as pd

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.seeds import over_models
from circuitbook.claims.claim import Criterion
from circuitbook.interventions import PatchStream
from circuitbook.notebook import plots, style
from circuitbook.papers import digits
from circuitbook.papers.digits import OUTPUTS, STREAMS
from circuitbook.papers.digits.alignment import Aligner, Search
from circuitbook.papers.digits.output_streams import SITES, HeldOut, erase_from_d_ones
from circuitbook.papers.digits.subspaces import subspaces

settings = nb.start(globals(), "beyond/output_streams", audit_last=True)
config = nb.recipe("digits", min_layers=3).model
depth, width = config.n_layers, config.d_model
N_SOURCES, N_PAIRS, N_STEPS = (20, 100, 5) if settings.scale == "smoke" else (250, 600, 400)

# %% [markdown]
# ## One whole-stream patch by hand
#
# First we find when the outputs hold what they need. The model runs one prompt, the *source*, and
# after one layer, `PatchStream` replaces its output streams with a donor's. Later layers still read
# the source's own prompt. So the donor's answer appears only once the streams hold the *field*, N,
# B or D, in which it differs, and the model has stopped reading that field from the prompt. Here
# the source's answer is 06, and the donor's is 02.

# %%
source, donor = "N 583 B 7 D 1", "N 410 B 7 D 1"
donor_tokens = digits.encode(digits.parse_prompt(donor)).inputs

loaded = nb.models()
for after in range(depth):
    patch = PatchStream(after, OUTPUTS, donor_tokens)
    print(f"patched after layer {after}:", digits.ask(loaded[0], source, [patch]))

# %% [markdown]
# With the defaults, an early patch changes nothing, and a late one brings the donor's answer. In
# between comes an answer that is neither's, as if the outputs had part of the donor's N and went on
# to read the rest from the source.

# %% tags=["hide-input"]
late = 2 * depth // 3 - 1
nb.draw_routes(
    STREAMS,
    depth,
    {"": [PatchStream(late, OUTPUTS, donor_tokens)]},
    "**The patch after two thirds of the layers.** Each column is one position's stream, and "
    "layers run upward. The marked states are the donor's.",
)

# %% [markdown]
# ## When does each field arrive?
#
# We repeat that for test queries that the model answers correctly, with donors that differ in N, in
# B or in D. We patch each output alone, both together, and, for comparison, D_ones, the stream at
# D's token.
#
# The last layer tells us nothing. After it, a patch of the outputs succeeds whenever the model
# answers the donor correctly, and one of D_ones can change nothing.


# %%
def patch_and_exit(model):
    test = HeldOut(model, "test")  # large, so only one is kept at a time
    return test.patch_streams(N_SOURCES).merge(test.early_exit(), on="layer")


patches = over_models(loaded, patch_and_exit)
nb.source(HeldOut.patch_streams)

# %% tags=["hide-input"]
figure, axes = style.panels(2, 2, height=2.4, sharex=True, sharey=True)
LOOKS = {"N": (style.GREEN, "o"), "B": (style.PURPLE, "s"), "D": (style.ORANGE, "^")}
for ax, site in zip(axes.flat, SITES, strict=True):
    for name, (colour, marker) in LOOKS.items():
        own = patches[(patches.site == site) & (patches.differs_in == name)]
        plots.curves(ax, own, "layer", "donor_match", f"{name} donor", color=colour, marker=marker)
    plots.fraction_axis(ax, "patched after layer", "donor's answer", site)
    ax.set_xticks(range(depth))
    ax.label_outer()
early = {"seeds": False, "color": style.GREY, "linestyle": "--"}
plots.curves(axes[1, 0], patches, "layer", "accuracy", "accuracy if the model stops here", **early)
plots.legend(figure)
nb.figure(
    "patches",
    figure,
    patches,
    "**When each field has arrived:** how often a patch brings the donor's answer, for up to "
    f"{N_SOURCES} sources a model. Thin lines are seeds. A single output stream is scored on the "
    "digit that it writes, where the donor's differs. The dashed line is the accuracy of the "
    "unpatched model when its answer is read out after that layer.",
    alt="How often the patched answer is the donor's, against the layer, for four patched sites.",
)


# %%
def arrived(site, name):
    own = patches[(patches.site == site) & (patches.differs_in == name) & (patches.layer == late)]
    return stats.mean(own.donor_match)


held = {name: arrived("both outputs", name) for name in "NBD"}
slowest = min(held, key=lambda name: held[name].value)
nb.say(
    f"**{slowest} arrives last.** After two thirds of the layers, a donor's output streams bring "
    f"its N to {held['N'].value:.0%} of answers, its B to {held['B'].value:.0%}, and its D to "
    f"{held['D'].value:.0%}."
)

# %% [markdown]
# ## Searching for the quotient
#
# Suppose that some *subspace* of the output streams, a set of directions, holds the quotient, and
# that later layers reduce it modulo B. Patching in only that subspace from a donor should then give
# *(the donor's quotient) mod (the source's base)*. We use only pairs for which this is neither
# query's own answer.
#
# *Distributed alignment search* learns such a subspace, one for each output stream, by gradient
# descent on pairs of training queries. The model stays frozen. We search after each layer but the
# first and the last, at two *ranks*, or numbers of directions. The learned subspaces [are
# shipped](../../book/guide/models.md#learned-subspaces).
#
# A search that finds nothing may just be a poor search. So as a control we also look for **D**,
# which the model must use, at the smaller rank. That patch should give the source's digit at the
# donor's place, which is 0 if the number is too short. To be trusted, the search must manage that
# at least half of the time.

# %%
ranks = sorted({max(1, width // 8), max(1, width // 2)})
searches = [
    Search(variable=variable, layer=after, rank=rank, steps=N_STEPS)
    for variable, tried in (("quotient", ranks), ("D", ranks[:1]))
    for rank in tried
    for after in range(1, depth - 1)
]
learned = {model.seed: subspaces(model, searches) for model in loaded}
validation = over_models(
    loaded, lambda model: HeldOut(model, "val").swap_subspaces(learned[model.seed], N_PAIRS)
)
nb.source(Aligner.learn, HeldOut.swap_subspaces)

# %% tags=["hide-input"]
figure, ax = style.panels(height=2.9)
looks = iter([(style.BLUE, "o"), (style.SKY, "s")])
for (variable, rank), own in validation.groupby(["variable", "rank"], sort=False):
    colour, marker = LOOKS["D"] if variable == "D" else next(looks)
    plots.curves(ax, own, "layer", "match", f"{variable}, rank {rank}", color=colour, marker=marker)
plots.fraction_axis(ax, "patched after layer", "predicted answer written")
ax.set_xticks(range(1, depth - 1))
plots.legend(figure)
nb.figure(
    "searches",
    figure,
    validation,
    "**How often the directions that we found act as they should,** when copied from a donor "
    "after each layer. Directions that held the quotient would score near 1. So would those for "
    "D, which is the control on the search itself. A rank is a number of directions. Thin lines "
    f"are seeds, on {N_PAIRS} validation pairs, after {N_STEPS} steps of search.",
    alt="How often a learned patch gives the predicted answer, against the layer.",
    main=True,
)

# %% [markdown]
# For each model and variable, we take the search that does best on those validation pairs, and
# score it on as many test pairs. To see what luck would give, we also score the random subspace
# from which it started, and the same search on the model before training.


# %%
def test_best(model):
    own = validation[validation.seed == model.seed]
    rows = own.sort_values("match", kind="stable").groupby("variable").tail(1).itertuples()
    best = [Search(variable=r.variable, layer=r.layer, rank=r.rank, steps=N_STEPS) for r in rows]
    blank, for_quotient = model.untrained(), [each for each in best if each.variable == "quotient"]
    untrained = subspaces(blank, for_quotient)
    trials = {"untrained": HeldOut(blank, "test").swap_subspaces(untrained, N_PAIRS)}
    test = HeldOut(model, "test")
    trials["learned"] = test.swap_subspaces({s: learned[model.seed][s] for s in best}, N_PAIRS)
    trials["random"] = test.swap_subspaces({s: s.start(width) for s in best}, N_PAIRS)
    return pd.concat(own.assign(trial=trial) for trial, own in trials.items())


swapped = over_models(loaded, test_best)
quotient = swapped[swapped.variable == "quotient"].pivot(index="seed", columns="trial")
match, telling = quotient["match"], quotient["telling"]
control = stats.mean(swapped.query("variable == 'D' and trial == 'learned'").match)
nb.say(
    f"On test pairs, the search for the quotient succeeds {match.learned.mean():.0%} of the time, "
    f"against {match.random.mean():.0%} for a random subspace and {match.untrained.mean():.0%} in "
    f"an untrained model. The search for D succeeds {control.value:.0%} of the time."
)

# %% [markdown]
# ## Erasing the quotient from D_ones
#
# Back at D_ones, [a linear probe reads the quotient well](../digits/probes.ipynb). If the model
# used it, erasing it should cost accuracy. We fit that probe on training queries, and set the
# stream to its mean along the probe's direction, after every layer that a later one can read.
#
# Another probe can often read a quantity from what is left, which the last column checks. So we
# also use *least-squares concept erasure*, which leaves the stream uncorrelated with the quotient
# on those training queries. That damages D as well, because a large quotient means a small D, so
# one row erases only the part of the quotient beyond what D tells. For comparison, erasing a random
# direction should cost nothing, and erasing D a great deal.

# %%
erased = over_models(loaded, erase_from_d_ones)
erased["lost"] = erased.groupby("seed").accuracy.transform("first") - erased.accuracy
summary = erased.groupby("erased", sort=False)[["lost", "r2"]].agg(stats.mean)
nb.table(summary.set_axis(["accuracy lost", "a new probe's R² for the quotient"], axis=1))
nb.source(erase_from_d_ones)

probed = summary.loc["the probe's direction"]
nb.say(
    f"Erasing the direction that the probe reads costs {probed.lost.value:z.1%} of the answers, "
    f"but a new probe still has an R² of {probed.r2.value:z.2f}. Erasing the quotient fully, "
    f"which damages D too, costs {summary.lost['the quotient'].value:z.0%}, and erasing D costs "
    f"{summary.lost['D'].value:z.0%}."
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
nb.score(
    "X06", loaded, lowest=held[slowest], leak=max(arrived("D_ones", name).value for name in "NB")
)
nb.score(
    "X07",
    loaded,
    match=stats.mean(match.learned),
    over_random=stats.mean(match.learned - match.random),
    over_untrained=stats.mean(match.learned - match.untrained),
    telling=stats.mean(telling.learned),
    telling_over_random=stats.mean(telling.learned - telling.random),
    telling_over_untrained=stats.mean(telling.learned - telling.untrained),
    control=control,
)
nb.score("X08", loaded, lost=probed.lost, control=summary.lost["D"], new_probe=probed.r2)

too_weak = not Criterion(nb.claim("X07").controls["control"]).allows(control.value)
nb.answer(
    False if too_weak else nb.holds("X07"),
    "Yes. Some directions in the output streams act like the quotient.",
    "Inconclusive. Our search is too weak to tell."
    if too_weak
    else "No. Our search found nothing there that acts like the quotient, but could miss it.",
    "The best directions that it found give the answer that the donor's quotient predicts for "
    f"{match.learned.mean():.0%} of test pairs of prompts.",
    f"The model must use D, and the same search for that works for {control.value:.0%}"
    + (", too few for us to trust the search." if too_weak else "."),
    on=loaded,
)

# %% [markdown]
# The search covers linear subspaces of the two output streams, at one layer at a time. A quotient
# that is stored in a form that depends on the base, or is built over several layers, would escape
# it.

# %% [markdown]
# ## Things to try
#
# 1. In the patch by hand, make the donor `"N 583 B 11 D 1"`, and then `"N 583 B 7 D 2"`. When do B
#    and D arrive?
#    <details><summary>What to expect</summary>Both are there after layer 1, well before N, and no
#    mixed answer comes in between.</details>
# 2. With the first donor again, patch one output alone, with `OUTPUTS[1:]` and then `OUTPUTS[:1]`.
#    Which of them works out the answer?
#    <details><summary>What to expect</summary>The second. Patching it alone does what patching both
#    did. The first writes only the leading 0, and patching it changes nothing for this
#    query.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run beyond/output_streams -p seeds "0, 42"
# ```

# %% [markdown]
# ## How sure is this?
#
# We settled the number of steps and the layers to try on seed 1337's validation pairs, after fixing
# the criteria and before scoring any test pair. Our criterion for the arrival of the fields looks
# after two thirds of the layers. In the table of erasures, each new probe is fitted on other
# training queries than the eraser, and the column gives its best layer.
#
# A subspace that held N and D, and no quotient, would also succeed on some pairs. The *telling*
# pairs are those on which it would not, and half of the search's training draws are of that kind.
# Here is each seed's best search on test pairs, beside its controls.

# %% tags=["hide-input"]
nb.table(swapped.set_index(["variable", "trial", "seed"]).sort_index().drop(columns="model"))
nb.audit()
