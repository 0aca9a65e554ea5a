# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A shallower model, and the limits of the result
#
# *Represented Is Not Computed*, §4.4 and §3
#
# **Is the pattern an accident of depth?** A model with layers to spare might compute things that
# it never uses. The paper repeats its causal tests on a model half as deep as its others, and we
# do so on a shallower one of ours.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
group = "digits/companion"
# Recipe settings. None keeps the group's own, and any other value trains new models.
n_layers = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import pandas as pd

from circuitbook.analysis import statistics as stats
from circuitbook.analysis.seeds import over_models
from circuitbook.notebook import plots, style
from circuitbook.notebook.chapter import Chapter
from circuitbook.papers import digits

chapter = Chapter(globals())
chapter.glue(layers=chapter.recipe(task="digits", min_layers=2).model.n_layers)

# %% [markdown]
# ## The same three tests
#
# The companion has {glue:text}`layers` layers. We [block the route](ablation.ipynb), [patch it at
# layer 1](patch_layer.ipynb), and [patch it at every layer](patch_route.ipynb).

# %%
models = chapter.models()
sweeps = over_models(models, digits.route_ablation)
one_layer = over_models(models, digits.patch_layer)
every_layer = over_models(models, digits.patch_full_route)


# %% tags=["hide-input", "remove-output"]
def rates(pairs):
    return pairs.groupby("seed")[["source_match", "donor_match"]].mean()


patches = {"D,\nlayer 1": rates(one_layer)}
patches |= {factor: rates(every_layer[every_layer.differs_in == factor]) for factor in "NBD"}
PAPER = dict(zip(patches, [(0.2142, 0.6343), (1.0, 0.0), (1.0, 0.0), (0.0, 0.9987)], strict=True))
forward = sweeps[sweeps.sweep == "forward"]
figure, (left, right) = style.panels(1, 2, height=3.1, width_ratios=[2, 3])
plots.curves(left, forward, "n_blocked", "accuracy", marker="o")
left.plot([0, 2], [0.9989, 0.6446], **style.PAPER)
left.set_xticks(forward.n_blocked.unique())
plots.fraction_axis(left, "early layers blocked", "exact accuracy", "Blocking")
plots.match_bars(right, patches, PAPER)
right.set(title="Patching", xlabel="the donor differs in")
plots.legend(figure)
chapter.figure("tests", figure)

# %% [markdown]
# ```{glue:figure} tests
# ---
# alt: >-
#   Left, accuracy as the route is blocked at more early layers. Right, bars of source and donor
#   matches for the layer-1 patch and for the three full-route patches.
# ---
# **The causal tests on the companion.** Diamonds are the paper's values for its 5-layer model.
# ```

# %% tags=["hide-input"]
clean, blocked = (forward[forward.n_blocked == count].accuracy.mean() for count in (0, 2))
first, number, base, place = (own.mean() for own in patches.values())
checks = [
    ("accuracy lost with layers 0-1 blocked", clean - blocked, clean - blocked >= 0.15),
    ("donor match, layer 1", first.donor_match, first.donor_match > first.source_match),
    ("source match, N donor", number.source_match, number.source_match >= 0.98),
    ("source match, B donor", base.source_match, base.source_match >= 0.98),
    ("donor match, D donor", place.donor_match, place.donor_match >= 0.95),
]
table = pd.DataFrame(checks, columns=["measure", "ours", "criterion"])
chapter.table(table.assign(criterion=table.criterion.map({True: "met", False: "not met"})))
chapter.score(
    "D22",
    stats.mean(patches["D"].donor_match),
    table.criterion.all(),
    yes="The shallower model shows the same pattern.",
    no="The shallower model misses at least one part of the pattern.",
    detail=f"Its held-out exact accuracy is {clean:.4f}; the paper's companion reaches 0.9989.",
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "D22",
        "The pattern does not depend on having many layers.",
        "The shallower model does not repeat the whole pattern, so depth may play a part.",
    )
)

# %% [markdown]
# ## What these tests can and cannot show
#
# "Computed" here means *used in forming the answer*. When a probe succeeds at D_ones and donors
# with another N or B change nothing, the quantity is present there and is not used from there.
# Every position shares the same weights, so whatever machinery works at the outputs also runs at
# D_ones, and may leave readable by-products.
#
# The tests cannot show that the model never forms a quotient. It may do so inside the output
# streams, which none of them opens. They also have no positive control. Two studies of our own
# [supply the control](../beyond/bottleneck.ipynb) and
# [open the streams](../beyond/output_streams.ipynb).
