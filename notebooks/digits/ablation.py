# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Cutting the route
#
# *Represented Is Not Computed*, §2.3, Figure 3A
#
# **At which layers do the outputs need to read D_ones?** If they pick up a finished quotient
# there, the layers after it forms should matter most. If they only need to know which place was
# asked for, an early read is enough.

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
depth = chapter.recipe(task="digits", min_layers=2).model.n_layers

# %% [markdown]
# ## Two sweeps
#
# `BlockEdge(D_ONES, OUTPUTS, layers)` stops both output streams from attending to D_ones at some
# layers, and changes nothing else. The forward sweep blocks layer 0, then layers 0 and 1, and so
# on. The reverse sweep starts from the last layer. Attention at layer 1 reads what the first block
# wrote.

# %%
sweeps = over_models(chapter.models(), digits.route_ablation)

# %% tags=["hide-input", "remove-output"]
forward, reverse = (sweeps[sweeps.sweep == name] for name in ("forward", "reverse"))
PAPER_FORWARD = {0: 0.9983, 1: 0.9983, 2: 0.7308, 3: 0.5585} | {depth: 0.3206}
PAPER_REVERSE = {0: 0.3206, 1: 0.3506, 2: 0.9104, 4: 0.9975} | {depth: 0.9983}
figure, (left, right) = style.panels(1, 2, height=3.1, sharey=True)
plots.curves(left, forward, "n_blocked", "accuracy", "ours", band=True, marker="o")
from_layer = reverse.assign(first=depth - reverse.n_blocked)
plots.curves(right, from_layer, "first", "accuracy", "ours", band=True, marker="o")
for ax, values in ((left, PAPER_FORWARD), (right, PAPER_REVERSE)):
    known = {x: y for x, y in values.items() if x <= depth}
    ax.plot(list(known), list(known.values()), label="the paper's 10-layer models", **style.PAPER)
left.set_xticks(range(depth + 1), ["none", *range(depth - 1), "all"])
right.set_xticks(range(depth + 1), ["all", *range(1, depth), "none"])
plots.fraction_axis(left, "blocked from layer 0 through", "exact accuracy", "Forward sweep")
plots.fraction_axis(right, "blocked to the last layer from", "", "Reverse sweep")
plots.legend(figure)
chapter.figure("sweeps", figure)

# %% [markdown]
# ```{glue:figure} sweeps
# ---
# alt: >-
#   Two line charts of exact accuracy as the route from D_ones to the outputs is blocked at more
#   layers, from the front and from the back, beside the paper's values.
# ---
# **Test accuracy with D_ones→O blocked** (the paper's Figure 3A). Thin lines are seeds, and the
# band is the 95% interval. Diamonds are the values that the paper states, layer for layer.
# ```


# %% tags=["hide-input"]
def blocked(sweep, count):
    return stats.mean(sweep[sweep.n_blocked == count].accuracy)


clean, first, early, every = (blocked(forward, count) for count in (0, 1, 2, depth))
chapter.score(
    "D10",
    early,
    clean.value - early.value >= 0.15 and clean.value - first.value < 0.02,
    yes="Layer 0 can be blocked freely, but not layer 1 with it.",
    no="The dependence does not begin at layer 1 as it does in the paper.",
    detail=f"Clean accuracy is {clean}, and with layer 0 blocked it is {first}.",
)
chapter.score(
    "D11",
    every,
    every.value <= 0.45,
    yes="Without the route, most answers are wrong.",
    no="The outputs keep much of their accuracy without the route.",
)
deep = blocked(reverse, depth - depth // 2)
chapter.score(
    "D12",
    deep,
    abs(clean.value - deep.value) <= 0.02,
    yes="The deeper half of the layers need not read D_ones.",
    no="The deeper half of the layers still needs to read D_ones.",
    detail=f"Here that half starts at layer {depth // 2}; the figure compares layer for layer.",
)
late = blocked(reverse, depth - 1)
chapter.score(
    "D13",
    late,
    abs(late.value - every.value) <= 0.1,
    yes="A read at layer 0 alone is worth almost nothing.",
    no="A read at layer 0 alone changes the accuracy.",
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "D10 D11",
        "The outputs need D_ones, and start to need it at layer 1.",
        "The outputs' need for D_ones does not follow the paper's pattern.",
    ),
    (
        "D12",
        "They have finished with it before the deeper layers.",
        "They go on using it in the deeper layers.",
    ),
)

# %% [markdown]
# Blocking puts the model in a state that it never met in training, and shows only *when* the route
# matters. The [next chapter](patch_layer.ipynb) swaps what the route carries instead.
#
# Cut this edge, or any other, in the [digit lab](../lab/digits.md).
