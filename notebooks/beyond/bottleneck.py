# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A positive control for the patching test
#
# *Our own study. It tests the method of Represented Is Not Computed.*
#
# **Could the test have found a computed intermediate?** In the paper's models, and in
# [ours](../digits/patch_route.ipynb), a donor with another N or B changes nothing. That means
# little unless the same test fires where N and B do pass through D_ones. So we train a model in
# which they must.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
# Recipe settings. None keeps the groups' own, and any other value trains new models.
n_layers = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import pandas as pd

from circuitbook.analysis import circuits
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.probes import probe_streams
from circuitbook.analysis.seeds import over_models
from circuitbook.notebook import plots, style
from circuitbook.notebook.chapter import Chapter, if_measured
from circuitbook.notebook.diagrams import circuit_diagram
from circuitbook.papers import digits
from circuitbook.papers.digits import STREAMS

chapter = Chapter(globals())
if varied := sorted({"orders", "bottleneck"}.intersection(chapter.recipe_changes)):
    raise ValueError(f"This chapter varies {' and '.join(varied)} itself")
GROUPS = {
    "all orders": "digits/companion",
    "fixed order": "digits/fixed-order",
    "bottleneck": "digits/bottleneck",
}
plans = [chapter.plan(name, task="digits") for name in GROUPS.values()]
count = len(plans[-1].conditions[0].seeds)
chapter.glue(
    layers=plans[-1].recipes[0].model.n_layers,
    seeds="one seed" if count == 1 else f"{count} seeds",
    over="test queries, and say nothing about other seeds" if count == 1 else "seeds",
)


def rate(frame, column):
    if count == 1:
        return stats.share(frame[column])
    return stats.mean(frame.groupby("seed")[column].mean())


# %% [markdown]
# ## Three models
#
# Each has {glue:text}`layers` layers, and each recipe differs from the one before in one thing.
#
# - **All orders** is the [companion model](../digits/companion.ipynb), trained on the six orders of
#   the prompt's fields.
# - **Fixed order** is trained on the order N, B, D alone, so that D_ones always comes last.
# - **Bottleneck** is the same, but D_ones is the only prompt position that the outputs can attend
#   to, in training and afterwards.
#
# We use {glue:text}`seeds` of each, so the intervals on this page are over {glue:text}`over`. The
# notes below say in which precision each was trained.

# %%
models = {kind: chapter.models(name) for kind, name in GROUPS.items()}


def measure(analysis):
    return pd.concat(over_models(own, analysis).assign(kind=kind) for kind, own in models.items())


answers = measure(lambda model: digits.responses(model, digits.held_out(model, "test")))

# %% [markdown]
# ## The same probes
#
# We fit the [linear probes](../digits/probes.ipynb) to each model's held-out queries.


# %%
def probe(model):
    queries = digits.held_out(model, "val", "test")
    found = probe_streams(model, digits.encode(queries), STREAMS, digits.quantities(queries))
    return found[found.stream == "D_ones"]


probes = measure(probe)

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(1, 4, height=2.6, sharey=True)
LOOKS = dict(zip(GROUPS, [(style.GREY, "^"), (style.GREEN, "s"), (style.PURPLE, "o")], strict=True))
for ax, (target, own) in zip(axes, probes.groupby("target", sort=False), strict=True):
    for kind, (colour, marker) in LOOKS.items():
        plots.curves(ax, own[own.kind == kind], "layer", "r2", kind, color=colour, marker=marker)
    plots.fraction_axis(ax, "layer", "R² from D_ones" if ax is axes[0] else "", target)
    ticks = sorted(own.layer.unique())
    ax.set_xticks(ticks, ["in", *ticks[1:]])
plots.legend(figure)
chapter.figure("probes", figure)

# %% [markdown]
# ```{glue:figure} probes
# ---
# alt: >-
#   Four line charts of probe scores against the layer, one for each step of the textbook
#   formula, with a line for each of the three models.
# ---
# **What a probe reads from D_ones**, at the input and after each layer. No other stream can read
# D_ones after the last layer.
# ```
#
# ## The same patch
#
# At every layer, the outputs read D_ones from a donor that differs in N, in B or in D. The sources
# are test queries that the model answers correctly.

# %%
patches = measure(digits.patch_full_route)

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(1, 3, height=2.9, sharey=True)
for ax, kind in zip(axes, GROUPS, strict=True):
    own = patches[patches.kind == kind]
    rates = own.groupby(["differs_in", "seed"])[["source_match", "donor_match"]].mean()
    plots.match_bars(ax, {name: rates.loc[name] for name in "NBD" if name in rates.index}, {})
    ax.set(title=kind, xlabel="the donor differs in")
    ax.label_outer()
plots.legend(figure)
chapter.figure("patches", figure)

# %% [markdown]
# ```{glue:figure} patches
# ---
# alt: >-
#   Three bar charts, one for each model, of how often the patched answer is the source's and
#   the donor's, for N, B and D donors.
# ---
# **The full-route patch on each model.**
# ```

# %% tags=["hide-input"]
follows = {
    (kind, name): rate(
        patches[(patches.kind == kind) & (patches.differs_in == name)], "donor_match"
    )
    for kind in GROUPS
    for name in "NBD"
}
readable = probes[(probes.target == "⌊N/B^D⌋") & (probes.layer < probes.layer.max())]
quotient = readable.groupby(["kind", "seed"]).r2.max().groupby("kind").mean()
chapter.table(
    pd.DataFrame(
        {
            "model": kind,
            "test accuracy": rate(answers[answers.kind == kind], "exact"),
            "quotient's best R² before the last layer": quotient[kind],
        }
        | {f"{name} donor's answer": follows[kind, name] for name in "NBD"}
        for kind in GROUPS
    )
)
lower = min((follows["bottleneck", name] for name in "NB"), key=lambda each: each.value)
control = max((follows["fixed order", name] for name in "NB"), key=lambda each: each.value)
chapter.score(
    "X04",
    lower,
    lower.value >= 0.9 and control.value <= 0.1,
    yes="N and B donors bring their answers through the bottleneck, and not without it.",
    no="N and B donors also bring their answers in the fixed-order model."
    if lower.value >= 0.9
    else "N and B donors do not reliably bring their answers through the bottleneck.",
    detail=f"In the fixed-order model, the higher of the two rates is {control}.",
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

# %% tags=["hide-input", "remove-output"]
chapter.figure(
    "fixed_order", circuit_diagram(found["fixed order"], STREAMS, digits.PAPER_RELATIONS)
)
chapter.figure("bottleneck", circuit_diagram(found["bottleneck"], STREAMS, digits.PAPER_RELATIONS))

# %% [markdown]
# ```{glue:figure} fixed_order
# ---
# alt: >-
#   A diagram of the attention edges kept in the fixed-order model.
# ---
# **The fixed-order model's circuit.** A label gives the layers kept, and a star marks an edge that
# is not among the paper's 17 shared relations.
# ```

# %% [markdown]
# ```{glue:figure} bottleneck
# ---
# alt: >-
#   A diagram of the attention edges kept in the bottleneck model.
# ---
# **The bottleneck model's circuit**, drawn in the same way.
# ```


# %% tags=["hide-input"]
def into_d_ones(circuit):
    return [source for source, target in circuit if target == "D_ones" and source[0] in "NB"]


joined, free = (list(map(into_d_ones, found[kind])) for kind in ("bottleneck", "fixed order"))
both = all({source[0] for source in own} == set("NB") for own in joined)
strays = ", ".join(sorted({source for own in free for source in own}))
chapter.score(
    "X05",
    stats.mean([len(own) for own in joined]),
    both and not strays,
    yes="The search finds N and B meeting at D_ones in the bottleneck model, and only there.",
    no="The search finds N and B meeting at D_ones in the bottleneck model, but the fixed-order "
    f"model's D_ones also needs {strays}."
    if both
    else "In the bottleneck model, the search does not find edges into D_ones from both N and B.",
    detail=f"The bottleneck's D_ones reads {', '.join(sorted(set().union(*joined))) or 'neither'}.",
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
narrow, wide = quotient["bottleneck"], quotient["fixed order"]
readings = f"an R² of {narrow:z.2f} with the bottleneck, and {wide:z.2f} without"
chapter.answer(
    (
        if_measured(lower.value >= 0.9, lower),
        "The patching test can fire: where N and B must pass through D_ones, their donors bring "
        f"their own answers at least {lower.value:.1%} of the time.",
        "Even where N and B must pass through D_ones, one kind of donor brings its answer only "
        f"{lower.value:.1%} of the time.",
    ),
    (
        if_measured(control.value <= 0.1, control),
        f"With the fixed order alone, they do so at most {control.value:.1%} of the time.",
        f"With the fixed order alone, they do so up to {control.value:.1%} of the time.",
    ),
    (
        bool(narrow > wide),
        f"A probe reads the quotient from D_ones with {readings}.",
        f"A probe gives no sign of this: it reads the quotient with {readings}.",
    ),
    (
        "X05",
        "The circuit search tells them apart too.",
        "The circuit search finds N and B meeting at the bottleneck, but it also keeps an edge "
        f"into the fixed-order model's D_ones, from {strays}."
        if both
        else "The circuit search does not find N and B meeting at the bottleneck.",
    ),
)

# %% [markdown]
# ## What this control shows
#
# The bottleneck model's outputs see the prompt only through the patched route, so the patch makes
# it answer exactly as it would answer the donor. The donor match is thus the model's accuracy on
# the donors, and the control shows that the *test* works: the patch reaches the outputs, and the
# scoring notices. It does not show that the route carries a quotient, for N and B could travel as
# they are. Nor does it show how small a share of the traffic the test would notice.
