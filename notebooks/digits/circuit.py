# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A sparse circuit
#
# *Represented Is Not Computed*, §2.6, Figure 4
#
# **Do N, B and D meet anywhere before the output streams?** We look for a small set of attention
# edges that is enough for the task, and see whether any of them joins two fields of the prompt.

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
from itertools import product

import numpy as np
import pandas as pd

from circuitbook.analysis import circuits
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.patching import answered_correctly
from circuitbook.analysis.statistics import Estimate
from circuitbook.notebook import style
from circuitbook.notebook.chapter import Chapter
from circuitbook.notebook.diagrams import circuit_diagram
from circuitbook.papers import digits
from circuitbook.papers.digits import OUTPUTS, STREAMS
from circuitbook.tasks.digit_prompts import domain

chapter = Chapter(globals())
depth = chapter.recipe(task="digits").model.n_layers
THRESHOLDS, FRACTIONS, MAIN = circuits.THRESHOLDS, circuits.FRACTIONS, (0.02, 0.2)

# %% [markdown]
# ## The search
#
# It starts at the outputs and works leftward, on validation queries only. For each edge into a
# stream, it blocks the edge at layer 0, then at layers 0 and 1, and so on. The edge is kept from
# layer 0 through the first layer at which accuracy falls by a *threshold* of 0.02. Further layers
# are kept while each adds more than a *fraction*, 0.2, of that first fall, and two misses in a row
# end the walk. The source of a kept edge then has its own incoming edges searched, up to that
# layer.
#
# A *relation* is a kept edge, whatever its layers. We repeat the search at three thresholds and
# three fractions, which share their measurements.


# %%
def search_all(model):
    drops = circuits.edge_drops(model, digits.encode(digits.held_out(model, "val")))
    return {
        rule: circuits.search(drops, STREAMS, len(OUTPUTS), depth, *rule, model.config.bottleneck)
        for rule in product(THRESHOLDS, FRACTIONS)
    }


models = chapter.models()
searches = {model.seed: search_all(model) for model in models}
found = {seed: circuits.relations(own[MAIN]) for seed, own in searches.items()}
shared = set.intersection(*map(set, found.values()))

# %% tags=["hide-input", "remove-output"]
chapter.figure("circuit", circuit_diagram(list(found.values()), STREAMS, digits.PAPER_RELATIONS))

# %% [markdown]
# ```{glue:figure} circuit
# ---
# alt: >-
#   A diagram of the kept attention edges, with the prompt's streams in rows by field and arcs
#   between them, beside a grid of each stream's edges into the two outputs.
# ---
# **The circuits** (the paper's Figure 4). A label gives the layers kept, from 0 to the deepest
# over the seeds. Solid blue edges are in every seed's circuit, and dashed grey ones in only some.
# A star marks an edge that is not among the paper's 17 shared relations.
# ```
#
# ## Is it enough?
#
# We block every edge that was searched and not kept, and score the *test* queries. As in the
# authors' code, a stream is masked only as deep as it was searched, may always attend to itself,
# and is left alone if it never became a destination. The paper counts a stream's candidates again
# for each stream that it feeds, so we give the count of distinct relations too.


# %%
def evaluate(model):
    circuit, test = searches[model.seed][MAIN], digits.held_out(model, "test")
    kept_only = answered_correctly(model, digits.encode(test), circuits.keep_only(circuit, STREAMS))
    return {"seed": model.seed, "kept_only": kept_only.mean(), **circuits.sparsity(circuit)}


results = pd.DataFrame(map(evaluate, models)).set_index("seed")

# %% tags=["hide-input"]
possible = len(STREAMS) * (len(STREAMS) - 1) // 2
chapter.table(
    results.set_axis(["kept-only accuracy", "relations kept", "layer-edges kept"], axis=1).assign(
        **{
            "distinct relations": [f"{len(own)} of {possible}" for own in found.values()],
            "overlap with the paper's": [
                circuits.overlap(own, digits.PAPER_RELATIONS) for own in found.values()
            ],
        }
    )
)
kept_only, relations, edges = (stats.mean(results[column]) for column in results)
chapter.score(
    "D18",
    kept_only,
    kept_only.value >= 0.85 and max(relations.value, edges.value) <= 0.4,
    yes="A sparse circuit keeps most of the accuracy.",
    no="The circuits lose too much accuracy."
    if kept_only.value < 0.85
    else "The circuits are not sparse enough.",
    detail=f"They keep {relations} of the relations and {edges} of the layer-edges.",
)
agreement = Estimate(circuits.overlap(*found.values()) if len(found) > 1 else float("nan"))
chapter.score(
    "D19",
    agreement,
    agreement.value >= 0.75,
    yes="The seeds find nearly the same relations.",
    no="The seeds' circuits differ.",
    detail=f"They share {len(shared)}, of which {len(shared & digits.PAPER_RELATIONS)} are "
    "among the paper's 17.",
)
joining = sorted(f"{a}→{b}" for a, b in shared if b[0] not in ("O", a[0]))
chapter.score(
    "D20",
    Estimate(len(joining)),
    not joining and kept_only.value >= 0.85,
    yes="No shared relation joins two fields before the outputs.",
    no=f"These shared relations join two fields: {', '.join(joining)}."
    if joining
    else "No shared relation joins two fields, but the circuits are too inaccurate for "
    "that to count.",
)

# %% [markdown]
# ## A gentler test
#
# This test is ours, and changes no verdict. Blocking many edges at once moves their attention onto
# the edges that remain, which can break a model even if the blocked ones carried nothing of use.
# So here nothing is blocked. Instead, at every layer, the B and D streams read the earlier fields
# of a *random other query*. Anything that they work out from two fields is then wrong, and only
# the outputs see the real N, B and D together.


# %%
def separated(model):
    test = digits.held_out(model, "test")
    donors = np.random.default_rng(0).choice(domain(), len(test))
    edits = digits.separate_fields(donors, range(depth))
    return [answered_correctly(model, digits.encode(test), each).mean() for each in ([], edits)]


gentle = pd.DataFrame(map(separated, models), results.index, ["clean", "fields separated"])

# %% tags=["hide-input"]
chapter.table(gentle, digits=4)
lost = stats.mean(gentle["clean"] - gentle["fields separated"])
chapter.say("separated", f"The exact accuracy lost by separating the fields is {lost}.")

# %% [markdown]
# ## Do the thresholds matter?

# %% tags=["hide-input", "remove-output"]
sweep = pd.DataFrame(
    (seed, *rule, circuits.overlap(circuits.relations(circuit), shared))
    for seed, own in searches.items()
    for rule, circuit in own.items()
).set_axis(["seed", "threshold", "fraction", "overlap"], axis=1)
figure, axes = style.grid(len(models), columns=3, height=2.3, sharey=True)
for ax, (seed, own) in zip(axes, sweep.groupby("seed"), strict=True):
    table = own.pivot(index="threshold", columns="fraction", values="overlap")
    ax.imshow(table, vmin=0, vmax=1, aspect="auto")
    for (row, column), value in zip(
        product(range(3), repeat=2), table.to_numpy().flat, strict=True
    ):
        ax.text(
            column,
            row,
            f"{value:.2f}",
            ha="center",
            va="center",
            color="black" if value > 0.55 else "white",
        )
    ax.set_xticks(range(3), FRACTIONS)
    ax.set_yticks(range(3), THRESHOLDS)
    ax.set(title=f"seed {seed}", xlabel="fraction", ylabel="threshold" if ax in axes[::3] else "")
chapter.figure("sweep", figure)

# %% [markdown]
# ```{glue:figure} sweep
# ---
# alt: >-
#   For each seed, a three-by-three grid of the overlap between its circuit at each setting and
#   the shared circuit.
# ---
# **Overlap with our shared circuit at nine settings**, as intersection over union.
# ```

# %% tags=["hide-input"]
steady = stats.mean(sweep.groupby("seed").overlap.mean())
chapter.score(
    "D21",
    steady,
    steady.value >= 0.85,
    yes="The circuit changes little with the thresholds.",
    no="The circuit changes with the thresholds or the seed more than the paper's does.",
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "D18 D20",
        "N, B and D travel to the outputs separately, and a circuit in which they first "
        "meet there is "
        "enough for most answers.",
        "The search does not establish that N, B and D travel separately to the outputs.",
    ),
    (
        bool(lost.value < 0.02),
        "In our gentler test, the answers need nothing that joins two fields before the outputs.",
        "In our gentler test, some answers do need two fields to meet before the outputs.",
    ),
)

# %% [markdown]
# The search tries one edge at a time. It can miss edges that stand in for each other, and its
# circuit need be neither the smallest nor the only one.
