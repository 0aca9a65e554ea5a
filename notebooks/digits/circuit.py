# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A sparse circuit
#
# *Represented Is Not Computed*, §2.6, Figure 4
#
# **Does a small circuit, in which N, B and D first meet at the outputs, do the task?** The model is
# asked for [the digit at place D of a number N in base B](setup.ipynb). An *edge* is one position's
# attention to an earlier one. The paper keeps the edges whose removal hurts, and blocks the rest.
# That *circuit* has 28% of the edges and 93% accuracy, and carries N, B and D separately to the
# *outputs*, the two positions that write the answer.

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
import numpy as np
import pandas as pd

from circuitbook import notebook as nb
from circuitbook.analysis import circuits
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.patching import answered_correctly
from circuitbook.claims.claim import Criterion
from circuitbook.interventions import BlockEdge
from circuitbook.notebook.diagrams import circuit_diagram
from circuitbook.papers import digits
from circuitbook.papers.digits import OUTPUTS, PAPER_RELATIONS, STREAMS
from circuitbook.tasks.digit_prompts import domain

nb.start(globals(), "digits/circuit", audit_last=True)
depth = nb.recipe("digits").model.n_layers

# %% [markdown]
# ## One edge by hand
#
# To see whether an edge matters, we block it at layer 0, then at layers 0 and 1, and so on, and
# measure the fall in accuracy on validation queries. The paper's rule keeps the edge from layer 0
# through the first layer at which that fall reaches a *threshold*. It keeps further layers while
# each adds more than a *fraction* of the first fall, and gives up after two that do not. Here is
# the edge from the base's last digit to the second output.

# %%
RULE = (0.02, 0.2)  # the paper's threshold and fraction, used here and below
source, target = STREAMS.index("B_ones"), STREAMS.index("O[1]")


def accuracy(model, edits=(), part="test"):
    return answered_correctly(model, digits.encode(digits.held_out(model, part)), edits).mean()


loaded = nb.models()
clean = accuracy(loaded[0], part="val")
cuts = [BlockEdge(source, [target], range(through + 1)) for through in range(depth)]
falls = [clean - accuracy(loaded[0], [cut], "val") for cut in cuts]
print("fall in accuracy, by the last layer blocked:", *(f"{fall:z.3f}" for fall in falls))
last = circuits.kept_through(falls, *RULE)
print("the rule", "drops this edge" if last is None else f"keeps this edge through layer {last}")

# %% [markdown]
# With the defaults, blocking layer 0 costs nothing, and blocking layer 1 as well costs a great
# deal. The later layers add little beside that, so the rule keeps the edge through layer 1: this
# output reads the base early.

# %% tags=["hide-input"]
nb.is_papers_experiment(RULE == (0.02, 0.2))
nb.draw_routes(
    STREAMS,
    depth,
    {"": cuts[:2][-1:]},
    "**One of those cuts.** Each column is one position's stream, and layers run upward. The "
    "dashed arrows are the reads that are blocked.",
)

# %% [markdown]
# ## Every edge and seed
#
# The search tries every edge into the outputs, and works leftward. Where it keeps an edge, it goes
# on to try the edges into that edge's source, up to the layer that was kept. We also run it under
# the paper's nine choices of threshold and fraction, for a check at the end.


# %%
def search_all(model):
    drops = circuits.edge_drops(model, digits.encode(digits.held_out(model, "val")))
    return {
        rule: circuits.search(drops, STREAMS, len(OUTPUTS), depth, *rule, model.config.bottleneck)
        for rule in (RULE, *digits.RULES)
    }


searches = {model.seed: search_all(model) for model in loaded}
found = {seed: circuits.relations(own[RULE]) for seed, own in searches.items()}
shared = set.intersection(*map(set, found.values()))
nb.source(circuits.search, circuits.kept_through, circuits.edge_drops)

# %% tags=["hide-input"]
nb.figure(
    "circuit",
    circuit_diagram(list(found.values()), STREAMS, PAPER_RELATIONS),
    pd.concat([own[RULE].assign(seed=seed) for seed, own in searches.items()]),
    "**The edges that the search keeps** (the paper's Figure 4). Each row is a position of the "
    "prompt. Arrows on the left join two of them, and lines on the right lead into the outputs, "
    "O[0] and O[1]. Solid edges are in every seed's circuit, and dashed ones in some. A label "
    "gives the layers kept, at most, and a star marks an edge that is not among the 17 that the "
    "paper's seeds share.",
    alt="The prompt's streams in rows, with the kept edges between them and into the two outputs.",
    main=True,
)

# %% [markdown]
# N, B and D are the prompt's three *fields*, each with its own tint. An arrow on the left from one
# tint to another would mean that two fields meet before the outputs.
#
# ## Is it enough?
#
# Each edge was tried alone, so the circuit may fail when all the others go at once. We block every
# edge that was searched and not kept, and score the *test* queries. In the paper's words, a
# *relation* is an edge, whatever its layers, and a *layer-edge* is an edge at one layer.


# %%
def evaluate(model):
    circuit = searches[model.seed][RULE]
    return {
        "seed": model.seed,
        "clean": accuracy(model),
        "kept_only": accuracy(model, circuits.keep_only(circuit, STREAMS)),
        **circuits.sparsity(circuit),
        "distinct_relations": len(found[model.seed]),
        "overlap_with_paper": circuits.overlap(found[model.seed], PAPER_RELATIONS),
    }


results = pd.DataFrame(map(evaluate, loaded))
headings = {
    "clean": "accuracy of the model",
    "kept_only": "accuracy of the circuit",
    "relations_kept": "share of relations",
    "layer_edges_kept": "share of layer-edges",
    "distinct_relations": "distinct relations",
    "overlap_with_paper": "overlap with the paper's",
}
nb.table(results[["seed", *headings]].rename(columns=headings))
enough = Criterion(nb.claim("D18").values["accuracy"][1]).allows(results.kept_only.mean())
nb.say(
    f"**{'Yes' if enough else 'No'}.** The circuits answer {results.kept_only.mean():.0%} of test "
    f"queries, and the whole models {results.clean.mean():.0%}."
)

# %% [markdown]
# ## Do the fields need to meet?
#
# The paper's point is that N, B and D are not combined before the outputs, and two tests of our own
# ask that directly. The first, `blocked`, cuts only the prompt's edges that join two fields.
# Blocking moves attention onto the edges that remain, which can break a model by itself, so the
# second, `swapped`, cuts nothing. In it, the B and D streams read the earlier fields of a *random
# other query*. Anything that they work out from two fields is then wrong, and only the outputs see
# the real N, B and D together.


# %%
def joins_fields(source, target):
    return target[0] not in ("O", source[0])  # a stream's first letter names its field


def keep_apart(model):
    crossings = [
        BlockEdge(source, [target], range(depth - 1))  # no output reads the last layer's
        for target in range(OUTPUTS[0])
        for source in range(target)
        if depth > 1 and joins_fields(STREAMS[source], STREAMS[target])
    ]
    others = np.random.default_rng(0).choice(domain(), len(digits.held_out(model, "test")))
    return {
        "seed": model.seed,
        "blocked": accuracy(model, crossings),
        "swapped": accuracy(model, digits.separate_fields(others, range(depth))),
    }


apart = results[["seed", "clean"]].merge(pd.DataFrame(map(keep_apart, loaded)))
nb.table(apart, digits=4)
must_meet = apart.clean.mean() - apart[["blocked", "swapped"]].mean().min() >= 0.05
joining = sum(joins_fields(*relation) for relation in shared)
nb.say(
    f"**{'Yes' if must_meet else 'No'}.** Accuracy goes from {apart.clean.mean():.1%} to "
    f"{apart.blocked.mean():.1%} in the first test, and {apart.swapped.mean():.1%} in the second. "
    f"Of the {len(shared)} edges that are in every seed's circuit, {joining} join two fields."
)

# %% [markdown]
# ## Answer


# %% tags=["hide-input", "scoring"]
def one_layer_deeper(model):
    circuit = searches[model.seed][RULE]
    one_more = circuit.kept_through + (circuit.via == "answer")
    deeper = circuit.assign(kept_through=one_more.clip(upper=circuit.depth))
    return {
        "seed": model.seed,
        "accuracy": accuracy(model, circuits.keep_only(deeper, STREAMS)),
        "layer_edges": circuits.sparsity(deeper)["layer_edges_kept"],
    }


amended = pd.DataFrame(map(one_layer_deeper, loaded))

kept_only = stats.mean(results.kept_only)
nb.score(
    "D18",
    loaded,
    accuracy=kept_only,
    relations=stats.mean(results.relations_kept),
    layer_edges=stats.mean(results.layer_edges_kept),
    deeper=stats.mean(amended.accuracy),
    deeper_edges=stats.mean(amended.layer_edges),
)
overlap = circuits.overlap(*found.values())
nb.score(
    "D19", loaded, overlap=overlap, shared=len(shared), published=len(shared & PAPER_RELATIONS)
)

nb.score("D20", loaded, joining=joining, accuracy=kept_only, apart=stats.mean(apart.blocked))

nb.answer(
    nb.holds("D18", "D20"),
    "Yes. N, B and D travel to the outputs separately, along few edges.",
    "No. The seeds share an edge that joins two of N, B and D before the outputs."
    if joining
    else "No, not the one that the paper's search finds in our models.",
    f"Our circuits keep {results.relations_kept.mean():.0%} of the edges, and answer "
    f"{kept_only.value:.0%} of test queries.",
    "With only the edges between N, B and D blocked, the models answer "
    f"{apart.blocked.mean():.1%}"
    + ("." if must_meet else ", so the three need not meet before the outputs."),
)

# %% [markdown]
# The search tries one edge at a time. It can miss edges that stand in for each other, and its
# circuit need be neither the smallest nor the only one.

# %% [markdown]
# ## Things to try
#
# 1. In the edge by hand, go from `"N_ones"` to `"D_ones"`, and then from `"N_tens"` to `"O[1]"`.
#    Which is kept?
#    <details><summary>What to expect</summary>The first is dropped, since blocking it costs
#    nothing: the answer does not need D_ones to know N. The second is kept into the deep layers,
#    and its fall grows layer by layer.</details>
# 2. Set `RULE = (0.02, 0.05)`, which keeps later layers more readily. How much accuracy comes back,
#    and for how many more edges?
#    <details><summary>What to expect</summary>Much of it, for hardly any. The paper's rule finds
#    the edges that matter in our models, but cuts some of them off too early.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run digits/circuit -p seeds "0, 42"
# ```

# %% [markdown]
# ## How sure is this?
#
# As in the authors' code, a stream is masked only as deep as it was searched, may always attend to
# itself, and is left alone if it never became a destination. The shares are counted in the paper's
# way, which counts a stream's candidates again for each stream that it feeds. That is why the table
# of circuits also gives the number of distinct relations.
#
# ### One more layer
#
# After we had seen the result, we added a measure that keeps the same edges into the outputs for
# one more layer. It changes no verdict.

# %% tags=["hide-input"]
nb.table(amended.rename(columns={"layer_edges": "share of layer-edges"}))
nb.say(f"With one more layer, the circuits answer {amended.accuracy.mean():.0%} of test queries.")

# %% [markdown]
# ### Do the thresholds matter?
#
# Overlap is intersection over union, with the relations that all our seeds share under the main
# rule. The paper reports a mean overlap of 0.93, with every shared relation present in 21 of its
# 27 searches, and a relation that joins two fields in 3.


# %%
def describe(circuit):
    kept = set(circuits.relations(circuit))
    return {
        "relations": len(kept),
        "overlap": circuits.overlap(kept, shared),
        "has_every_shared": shared <= kept,
        "joins_fields": ", ".join(sorted("→".join(each) for each in kept if joins_fields(*each))),
    }


sweep = pd.DataFrame(
    {"seed": seed, "threshold": rule[0], "fraction": rule[1], **describe(own[rule])}
    for seed, own in searches.items()
    for rule in digits.RULES
)
nb.table(sweep)
nb.say(
    f"**{'Little' if sweep.has_every_shared.mean() > 0.5 else 'Yes'}, for which relations are "
    "kept.** We do not compare their layers, or the circuits' accuracy. "
    f"Of our {len(sweep)} searches, {sweep.has_every_shared.sum()} have every shared relation, "
    f"and {(sweep.joins_fields != '').sum()} keep a relation that joins two fields."
)

# %% tags=["hide-input", "scoring"]
nb.score("D21", loaded, overlap=stats.mean(sweep.groupby("seed").overlap.mean()))
nb.audit()
