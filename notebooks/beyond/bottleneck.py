# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A positive control for the patching test
#
# *Our own study. It tests the method of Represented Is Not Computed.*
#
# **Would the paper's patching test notice if N and B did pass through D_ones?** The model is asked
# for [the digit at place D of a number N in base B](../digits/setup.ipynb), and D_ones is the
# residual stream at D's token. In [the test](../digits/patch_route.ipynb), the answer is written
# with D_ones taken from another prompt, the *donor*. A donor with another N or B changes nothing,
# so the paper concludes that they do not travel that way. But a broken test would find nothing too.
# So we train a model with a *bottleneck*, in which N and B must take that route.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0, 42"; None is the whole group
# Recipe settings. None keeps the group's own, and any other value trains new models.
n_layers = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
if __name__ == "bottleneck":  # pandas tries a library of this name, and may find this file first
    raise ImportError("This is a chapter, and not the bottleneck library")

import pandas as pd

from circuitbook import notebook as nb
from circuitbook.analysis import circuits
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.probes import probe_streams
from circuitbook.analysis.seeds import over_models
from circuitbook.interventions import PatchKeyValue
from circuitbook.notebook import plots, style
from circuitbook.notebook.diagrams import circuit_diagram
from circuitbook.papers import digits
from circuitbook.papers.digits import D_ONES, OUTPUTS, STREAMS

nb.start(globals(), "beyond/bottleneck", audit_last=True)
if varied := sorted({"orders", "bottleneck"}.intersection(nb.recipe_changes())):
    raise ValueError(f"This chapter varies {' and '.join(varied)} itself")
depth = nb.plan("digits/bottleneck", task="digits").recipes[0].model.n_layers

# %% [markdown]
# ## Three models, and one patch by hand
#
# Each model adds one restriction to the one before. The *outputs* are the two positions that write
# the answer.
#
# - **All orders** is the [companion model](../digits/companion.ipynb), trained on the six orders
#   of the prompt's fields.
# - **Fixed order** is trained on the order N, B, D alone, so that D_ones always comes last.
# - **Bottleneck** is the same, but D_ones is the only prompt position that the outputs can attend
#   to, in training and afterwards.
#
# The model runs one prompt, the *source*, whose right answer is 06. At every layer, its outputs
# read D_ones from a donor with another N, whose right answer is 02.

# %%
models = {
    "all orders": nb.models("digits/companion"),
    "fixed order": nb.models("digits/fixed-order"),
    "bottleneck": nb.models("digits/bottleneck"),
}
source, donor = "N 583 B 7 D 1", "N 410 B 7 D 1"
donor_tokens = digits.encode(digits.parse_prompt(donor)).inputs
patch = PatchKeyValue(D_ONES, OUTPUTS, range(depth), donor_tokens)

for kind, (model, *_) in models.items():
    print(
        f"{kind:>11}: {digits.ask(model, source)}, and patched {digits.ask(model, source, [patch])}"
    )

# %% [markdown]
# With the shipped models, the same patch leaves the first two as they were, and turns the
# bottleneck model's answer into the donor's. The test fires in just the model where it should.

# %% tags=["hide-input"]
nb.draw_routes(
    STREAMS,
    depth,
    {"": [patch]},
    "**The patch**, the same in all three models. Each column is one position's stream, and "
    "layers run upward. Along the orange arrows, the outputs read the donor's D_ones.",
)

# %% [markdown]
# ## The same patch, on every test query
#
# The sources are test queries that the model answers correctly. Each has three donors, which differ
# from it in N, in B or in D.


# %%
def measure(analysis):
    return pd.concat(over_models(own, analysis).assign(kind=kind) for kind, own in models.items())


def rate(frame, column):
    if frame.seed.nunique() == 1:
        return stats.share(frame[column])
    return stats.mean(frame.groupby("seed")[column].mean())


answers = measure(lambda model: digits.responses(model, digits.held_out(model, "test")))
patches = measure(digits.patch_full_route)
follows = {
    (kind, name): rate(
        patches[(patches.kind == kind) & (patches.differs_in == name)], "donor_match"
    )
    for kind in models
    for name in "NBD"
}
nb.source(digits.patch_full_route)

# %% tags=["hide-input"]
figure, axes = style.panels(1, 3, height=2.9, sharey=True)
rates = patches.groupby(["kind", "differs_in", "seed"])[["source_match", "donor_match"]].mean()
for ax, kind in zip(axes, models, strict=True):
    own = {name: rates.loc[kind, name] for name in "NBD" if (kind, name) in rates.index}
    plots.match_bars(ax, own, {})
    ax.set(title=kind, xlabel="the donor differs in")
    ax.label_outer()
plots.legend(figure)
nb.figure(
    "patches",
    figure,
    rates,
    "**Whose answer comes out when the model reads D_ones from a donor,** in place of its own "
    "prompt, the source. Only the bottleneck model must send N and B that way. The fixed-order "
    "model, its control, is trained alike with no bottleneck. The all-orders model also sees N, "
    "B and D shuffled in training, as the paper's do.",
    alt="Bars of source and donor matches for N, B and D donors, in each of the three models.",
    main=True,
)
nb.table(
    pd.DataFrame(
        {"model": kind, "test accuracy": rate(answers[answers.kind == kind], "exact")}
        | {f"{name} donor's answer": follows[kind, name] for name in "NBD"}
        for kind in models
    )
)

# %% [markdown]
# ## Does a probe read more where the route is used?
#
# If a high probe score meant that a stream was in use, the bottleneck model should have the
# highest. We fit the [linear probes](../digits/probes.ipynb) for the quotient
# $\lfloor N / B^D \rfloor$, and the other steps of the textbook method, to each model's D_ones.


# %%
def probe(model):
    queries = digits.held_out(model, "val", "test")
    found = probe_streams(model, digits.encode(queries), STREAMS, digits.quantities(queries))
    return found[found.stream == "D_ones"]


probes = measure(probe)

# %% tags=["hide-input"]
figure, axes = style.panels(1, 4, height=2.6, sharey=True)
LOOKS = dict(zip(models, [(style.GREY, "^"), (style.GREEN, "s"), (style.PURPLE, "o")], strict=True))
for ax, (target, own) in zip(axes, probes.groupby("target", sort=False), strict=True):
    for kind, (colour, marker) in LOOKS.items():
        plots.curves(ax, own[own.kind == kind], "layer", "r2", kind, color=colour, marker=marker)
    plots.fraction_axis(ax, "layer", "R² from D_ones" * (ax is axes[0]), digits.TYPESET[target])
    ax.set_xticks(range(-1, depth), ["input", *range(depth)])
plots.legend(figure)
nb.figure(
    "probes",
    figure,
    probes,
    "**What a probe reads from D_ones**, at the input and after each layer. No other stream can "
    "read D_ones after the last layer.",
    alt="Probe scores against the layer for each step of the formula, with a line for each model.",
)
readable = probes[(probes.target == "⌊N/B^D⌋") & (probes.layer < depth - 1)]
quotient = readable.groupby(["kind", "seed"]).r2.max().groupby("kind").mean()
nb.say(
    f"**{'Yes' if quotient['bottleneck'] > quotient['fixed order'] else 'No'}.** "
    "At its best layer before the last, the probe reads the quotient with an R² of "
    f"{quotient['bottleneck']:z.2f} in the bottleneck model, {quotient['fixed order']:z.2f} in "
    f"its control, and {quotient['all orders']:z.2f} in the all-orders model."
)

# %% [markdown]
# ## Does the circuit search notice too?
#
# [The search](../digits/circuit.ipynb) keeps the *edges*, each one position's attention to another,
# whose loss hurts accuracy. We run it with its main rule on the two fixed-order models. It should
# keep edges from both N and B into D_ones in the bottleneck model, and none in the control. An edge
# that the bottleneck has cut is no candidate.


# %%
def search(model):
    validation = digits.encode(digits.held_out(model, "val"))
    return circuits.relations(circuits.find(model, validation, STREAMS))


def into_d_ones(circuit):
    return [source for source, target in circuit if target == "D_ones" and source[0] in "NB"]


found = {kind: list(map(search, models[kind])) for kind in ("fixed order", "bottleneck")}
joined = list(map(into_d_ones, found["bottleneck"]))
both = all({source[0] for source in own} == set("NB") for own in joined)
strays = {source for circuit in found["fixed order"] for source in into_d_ones(circuit)}

# %% tags=["hide-input"]
for kind, own in found.items():
    rows = [(*relation, last) for circuit in own for relation, last in circuit.items()]
    nb.figure(
        kind.replace(" ", "_"),
        circuit_diagram(own, STREAMS, digits.PAPER_RELATIONS),
        pd.DataFrame(rows, columns=["source", "destination", "kept_through"]),
        f"**The circuit of the {kind} model.** Arrows on the left are edges within the prompt, "
        "and lines on the right lead into the outputs. A label gives the layers kept, and a star "
        "marks an edge that is not among the 17 that the paper's seeds share.",
        alt=f"A diagram of the attention edges kept in the {kind} model.",
    )
kept = {edge for circuit in found["fixed order"] for edge in circuit}
mixed = [(source, target) for source, target in kept if target[0] not in (source[0], "O")]
nb.say(
    f"**{'No' if not both else 'Only in part' if strays else 'Yes'}.** The search "
    f"{'keeps' if both else 'does not keep'} edges from both N and B into the bottleneck. In the "
    f"control it keeps {len(mixed)} edges that join two of N, B and D, {len(strays)} of them into "
    "D_ones."
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
lower = min((follows["bottleneck", name] for name in "NB"), key=lambda each: each.value)
control = max((follows["fixed order", name] for name in "NB"), key=lambda each: each.value)
tested = [*models["bottleneck"], *models["fixed order"]]
nb.score("X04", tested, lower=lower, control=control)
nb.score("X05", tested, relations=stats.mean(list(map(len, joined))), both=both, strays=len(strays))

nb.answer(
    nb.holds("X04"),
    "Yes. It notices in a model that is built to send them that way, and not in its control.",
    "No. The test does not cleanly tell the two models apart.",
    "With the bottleneck, a donor with another N or B brings its own answer at least "
    f"{lower.value:.1%} of the time.",
    f"Without it, such a donor does so at most {control.value:.1%} of the time.",
)

# %% [markdown]
# The bottleneck model's outputs see the prompt only through the patched route, so the patch makes
# it answer exactly as it would answer the donor. The donor match is thus the model's accuracy on
# the donors, and the control shows that the *test* works: the patch reaches the outputs, and the
# scoring notices. It does not show that the route carries a quotient, for N and B could travel as
# they are. Nor does it show how small a share of the traffic the test would notice.

# %% [markdown]
# ## Things to try
#
# 1. In the patch by hand, put `[1]` in place of `range(depth)`, then `[2]`, then `[1, 2]`. Does N
#    cross the bottleneck at one layer?
#    <details><summary>What to expect</summary>No. Either layer alone makes the bottleneck model
#    write an answer that is neither prompt's, and the two together bring the donor's. A patch of
#    one layer can miss what a route carries.</details>
# 2. Make the donor `"N 583 B 11 D 1"`, and then `"N 583 B 7 D 2"`. Which models follow it?
#    <details><summary>What to expect</summary>Only the bottleneck model follows another base. All
#    three follow another place, since D takes this route in each of them.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run beyond/bottleneck
# ```

# %% [markdown]
# ## How sure is this?
#
# One seed of each model is shipped. With one seed, an interval is over test queries, and says
# nothing about other seeds. Besides the order of the fields, the all-orders model differs from the
# other two in the precision of its training, so the verdicts compare only those two.

# %% tags=["hide-input"]
nb.audit()
