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
# **Would the patching test notice if N and B did pass through D_ones?** In the paper's models, and
# in [ours](../digits/patch_route.ipynb), the answer does not change when the outputs read the
# stream D_ones from a donor with another N or B. That means little unless the same test fires where
# it should. So we train a model in which N and B *must* take that route, and controls that need
# not, with the prompt's fields in all orders or in one.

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

nb.start(globals(), "beyond/bottleneck")
if varied := sorted({"orders", "bottleneck"}.intersection(nb.recipe_changes())):
    raise ValueError(f"This chapter varies {' and '.join(varied)} itself")
depth = nb.plan("digits/bottleneck", task="digits").recipes[0].model.n_layers

# %% [markdown]
# ## Three models, and one patch by hand
#
# Apart from the precision of training, each recipe differs from the one before in one thing.
#
# - **All orders** is the [companion model](../digits/companion.ipynb), trained on the six orders
#   of the prompt's fields.
# - **Fixed order** is trained on the order N, B, D alone, so that D_ones always comes last.
# - **Bottleneck** is the same, but D_ones is the only prompt position that the outputs can attend
#   to, in training and afterwards.
#
# The donor here differs in N. Its right answer is 02, and the source's is 06.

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

# %% tags=["hide-input"]
nb.draw_routes(STREAMS, depth, {"": [patch]}, "**The patch**, the same in all three models.")

# %% [markdown]
# ## The same probes
#
# We fit the [linear probes](../digits/probes.ipynb) to each model's held-out queries.


# %%
def measure(analysis):
    return pd.concat(over_models(own, analysis).assign(kind=kind) for kind, own in models.items())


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

# %% [markdown]
# ## The same patch, on every test query
#
# At every layer, the outputs read D_ones from a donor that differs in N, in B or in D. The sources
# are test queries that the model answers correctly. With one seed of each model, as shipped, an
# interval is over test queries, and says nothing about other seeds.


# %%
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
    "**Whose answer comes out** when the outputs read D_ones from a donor. Only the bottleneck "
    "model must send N and B that way, and the fixed-order model is its control.",
    alt="Bars of source and donor matches for N, B and D donors, in each of the three models.",
    main=True,
)
readable = probes[(probes.target == "⌊N/B^D⌋") & (probes.layer < depth - 1)]
quotient = readable.groupby(["kind", "seed"]).r2.max().groupby("kind").mean()
nb.table(
    pd.DataFrame(
        {"model": kind, "test accuracy": rate(answers[answers.kind == kind], "exact")}
        | {"quotient's best R² before the last layer": quotient[kind]}
        | {f"{name} donor's answer": follows[kind, name] for name in "NBD"}
        for kind in models
    )
)

# %% [markdown]
# ## The same circuit search
#
# We run [the search](../digits/circuit.ipynb) with its main rule on the two fixed-order models. An
# edge that the bottleneck has cut is no candidate.


# %%
def search(model):
    validation = digits.encode(digits.held_out(model, "val"))
    return circuits.relations(circuits.find(model, validation, STREAMS))


found = {kind: list(map(search, models[kind])) for kind in ("fixed order", "bottleneck")}

# %% tags=["hide-input"]
for kind, own in found.items():
    rows = [(*relation, last) for circuit in own for relation, last in circuit.items()]
    nb.figure(
        kind.replace(" ", "_"),
        circuit_diagram(own, STREAMS, digits.PAPER_RELATIONS),
        pd.DataFrame(rows, columns=["source", "destination", "kept_through"]),
        f"**The circuit of the {kind} model.** A label gives the layers kept, and a star marks an "
        "edge that is not among the paper's 17 shared relations.",
        alt=f"A diagram of the attention edges kept in the {kind} model.",
    )

# %% [markdown]
# ## Verdicts


# %%
def into_d_ones(circuit):
    return [source for source, target in circuit if target == "D_ones" and source[0] in "NB"]


lower = min((follows["bottleneck", name] for name in "NB"), key=lambda each: each.value)
control = max((follows["fixed order", name] for name in "NB"), key=lambda each: each.value)
tested = [*models["bottleneck"], *models["fixed order"]]
nb.score("X04", tested, lower=lower, control=control)

joined = list(map(into_d_ones, found["bottleneck"]))
strays = sorted({source for circuit in found["fixed order"] for source in into_d_ones(circuit)})
both = all({source[0] for source in own} == set("NB") for own in joined)
nb.score("X05", tested, relations=stats.mean(list(map(len, joined))), both=both, strays=len(strays))

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
kept = {edge for circuit in found["fixed order"] for edge in circuit}
mixed = [(source, target) for source, target in kept if target[0] not in (source[0], "O")]
nb.answer(
    nb.holds("X04"),
    "Yes. It fires in a model that is built to send them that way, and not in its control.",
    "No. The test does not cleanly tell the two models apart.",
    f"With the bottleneck, N and B donors bring their own answers at least {lower.value:.1%} of "
    f"the time, against at most {control.value:.1%} without it.",
    f"A probe reads the quotient from D_ones with an R² of {quotient['bottleneck']:z.2f} with the "
    f"bottleneck, and {quotient['fixed order']:z.2f} without.",
    f"The circuit search {'meets' if nb.holds('X05') else 'misses'} our criterion: it "
    f"{'keeps' if both else 'does not keep'} edges from both N and B into the bottleneck, and in "
    f"the control it keeps {len(mixed)} edges that join two fields, {len(strays)} of them into "
    "D_ones.",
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
# - In the patch by hand, put `[1]` in place of `range(depth)`, then `[2]`, then `[1, 2]`. Does N
#   cross the bottleneck at one layer?
# - Give the donor another base instead, such as `"N 583 B 11 D 1"`.
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run beyond/bottleneck
# ```
