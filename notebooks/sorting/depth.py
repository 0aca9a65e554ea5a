# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Four layers
#
# *Transformers Learn Two Competing Sorting Algorithms*, Appendix 16.1, Figures 16 and 17
#
# **Given more spare layers, how many does a sorter use?** The paper finds that a four-layer model
# needs its first one, two, three or four attention layers, that smaller initial scales in the
# later layers favour using just the first, and that using more than one still helps on long lists.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
n_sequences = 1000
n_events = 200
lengths = None
gaps = None
show_seeds = True
# Recipe settings. None keeps the group's own, and any other value trains new models.
vocab = None
length = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

from circuitbook.analysis import removals
from circuitbook.analysis import statistics as stats
from circuitbook.notebook import plots, style
from circuitbook.notebook.chapter import Chapter, if_measured
from circuitbook.papers.sorting.attention import attention_summary
from circuitbook.papers.sorting.gaps import by_layer_and_gap, choose_gaps
from circuitbook.papers.sorting.lengths import by_length, length_grid
from circuitbook.papers.sorting.solution_types import SINGLE_STAGE

chapter = Chapter(globals())
settings = chapter.settings
plan = chapter.plan("sorting/depth")
task, layers = plan.recipes[0].task, range(1, plan.recipes[0].model.n_layers + 1)
N, K = task.vocab, task.length
grid, gap_grid = length_grid(task, settings.lengths), choose_gaps(task, settings.gaps)
conditions = {
    round(scales[-1] - scales[0], 12): "equal scales"
    if len(set(scales)) == 1
    else f"later layers at {scales[-1]:g}"
    for scales in (recipe.model.scales for recipe in plan.recipes)
}
colours = dict(zip(layers, [style.VERMILION, *style.shades(len(layers) - 1)], strict=True))
chapter.glue(base=f"{plan.recipes[0].model.init_scale:g}")

# %% [markdown]
# ## Try every subset
#
# The first layer starts at a scale of {glue:text}`base`, and the later ones at the same or less.
# For each model we keep every possible subset of the attention layers, and remove the rest. A
# model *needs* the smallest subset that stays within 0.01 of its own sample accuracy. The paper
# asks for 0.999, which assumes far longer training. In this chapter a model is single-stage if it
# needs attention 1 alone; the line of outcomes uses the book's usual, coarser rule.

# %%
population = chapter.sweep(plan)
learned, examples = population.learned, task.fresh(settings.n_sequences)
subsets = learned.measure(removals.by_layers_kept, examples)
needed = subsets[subsets.needed].set_index("model")

# %% tags=["hide-input", "remove-output"]
figure, (left, right) = style.panels(1, 2, height=3.1)
width = 0.8 / len(conditions)
for place, (delta, name) in enumerate(conditions.items()):
    own = needed[needed.delta == delta]
    estimates = [stats.share(own.n_kept == n) for n in layers]
    across = np.array(layers) + width * (place + 0.5) - 0.4
    left.bar(
        across,
        [each.value for each in estimates],
        width,
        label=name,
        color=(style.GREY, style.ORANGE, style.SKY)[place],
    )
    plots.intervals(
        left, across, estimates, color=style.BLACK, marker="", linestyle="", linewidth=1, capsize=2
    )
plots.fraction_axis(left, "attention layers needed", "share of the seeds that learned")
subsets["prefix"] = [kept == tuple(range(len(kept))) for kept in subsets.kept]
prefixes = subsets[subsets.prefix & (subsets.n_kept > 0)]
for n, colour in colours.items():
    own = prefixes[prefixes.model.map(needed.n_kept) == n]
    plots.curves(
        right,
        own,
        "n_kept",
        "sample_accuracy",
        f"needs {n}",
        settings.show_seeds,
        color=colour,
        marker="o",
    )
plots.fraction_axis(right, "first attention layers kept", "lists sorted perfectly")
for ax in (left, right):
    ax.set_xticks(layers)
plots.legend(figure)
chapter.figure("needed", figure)

# %% [markdown]
# ```{glue:figure} needed
# ---
# alt: >-
#   Left, a bar chart of how many attention layers the seeds need under each initial scale.
#   Right, accuracy as more of the first layers are kept.
# ---
# **How many attention layers are needed** (the paper's Figure 16). Left: shares, with Wilson's 95%
# intervals. Right: accuracy with only the first few attention layers, for models grouped by how
# many they need.
# ```

# %% tags=["hide-input"]
names = pd.Series(
    ["+".join(str(layer + 1) for layer in kept) for kept in needed.kept], needed.index
)
outcome = names.reindex(population.table.index).fillna(population.table.type)
chapter.table(
    pd.crosstab(outcome.rename("attention layers needed"), population.table.delta.map(conditions))
)
prefix = stats.share(subsets[subsets.needed].prefix)
chapter.score(
    "S35",
    prefix,
    prefix.value >= 0.9 and needed.n_kept.nunique() >= 2,
    yes="The layers that a model needs are almost always its first few.",
    no="Too many models skip a layer."
    if prefix.value < 0.9
    else "Every model needs the same number of layers.",
    detail=f"The numbers of layers needed are {', '.join(map(str, sorted(set(needed.n_kept))))}.",
)
needed["single"] = names == "1"
lowered = list(conditions)[1]
singles = [needed[needed.delta == d].single for d in (lowered, 0)]
more = stats.share_difference(*map(stats.share, singles))
tallies = [f"{own.sum()} of {len(own)}" for own in singles]
chapter.score(
    "S36",
    more,
    more.value > 0,
    yes="Halving the later layers' scale gives more single-stage models.",
    no="Halving the later layers' scale gives no more single-stage models.",
    detail=f"They are {tallies[0]}, against {tallies[1]} at equal scales."
    + " The criterion asks only for the sign, and the interval includes zero."
    * (more.low <= 0 < more.value),
)

# %% [markdown]
# ## Long lists

# %%
curves = learned.measure(by_length, grid, settings.n_sequences)
curves = curves.join(needed[["n_kept", "single"]], on="model")

# %% tags=["hide-input", "remove-output"]
figure, ax = style.panels(height=3)
for n, colour in colours.items():
    plots.curves(
        ax,
        curves[curves.n_kept == n],
        "eval_length",
        "token_accuracy",
        f"needs {n}",
        settings.show_seeds,
        color=colour,
        marker="o",
    )
plots.log_axis(ax, grid, K)
ax.set(xlabel="list length K", ylabel="token accuracy")
plots.legend(figure, columns=5)
chapter.figure("long-lists", figure)

# %% [markdown]
# ```{glue:figure} long-lists
# ---
# alt: >-
#   Token accuracy against list length, with a colour for each number of attention layers
#   needed.
# ---
# **Length generalisation by the number of layers needed** (the paper's Figure 17). Thin lines are
# seeds of all the initial scales, and thick lines are means. The axis does not start at zero.
# ```


# %% tags=["hide-input"]
def lead(k, single):
    """A seed counts once for each type, because its two models are not independent."""
    own = curves.assign(single=single)[curves.eval_length == k]
    return stats.difference(
        *(own[own.single == flag].groupby("seed").token_accuracy.mean() for flag in (False, True))
    )


full, half = (lead(k, curves.single) for k in (N, N // 2))
coarse = [lead(k, curves.type == SINGLE_STAGE) for k in (N, N // 2)]
chapter.score(
    "S37",
    full,
    full.low > 0 and half.low > 0,
    yes="Models that need several attention layers sort long lists better.",
    no="Models that need several attention layers are not clearly better at both long lengths.",
    detail=f"At K = N/2 the difference is {half}. An interval needs two models that need "
    f"attention 1 alone, and there {'is' if needed.single.sum() == 1 else 'are'} "
    f"{needed.single.sum()}.",
)

# %% [markdown]
# A model can fall just outside the 0.01 and still do nearly everything in its first layer. So we
# added a second measure after seeing the first, and it changes no verdict: the same difference
# under the usual rule, by which a model is single-stage if attention 1 alone sorts most lists.

# %% tags=["hide-input"]
chapter.table(
    pd.DataFrame({"length": ["N", "N/2"], "token accuracy, the rest minus single-stage": coarse})
)

# %% [markdown]
# ## Does the two-layer mechanism carry over?
#
# With two layers, the first takes the small gaps, and the second narrows the first's candidates.
# The natural extension is a chain, in which each layer takes larger gaps and keeps fewer
# candidates than the one before. The paper looked briefly and found neither.
#
# We test the models that need three layers or more. A layer's *own gap* is the mean of the gaps
# that we try, weighted by its attention to the input at each. A model forms a chain if that rises
# at every needed layer, or, for the other test, if the candidate set shrinks at every one.

# %%
deep = learned.where(needed.n_kept >= 3)
binned = deep.measure(by_layer_and_gap, gap_grid, settings.n_events)
attention = deep.measure(attention_summary, examples)


# %% tags=["hide-input", "remove-output"]
def in_use(frame):
    return frame.loc[[row.layer in needed.kept[row.model] for row in frame.itertuples()]]


binned, attention = in_use(binned), in_use(attention)
figure, (left, right) = style.panels(1, 2)
for n, colour in zip(layers, (style.GREEN, style.PURPLE, style.ORANGE, style.BLACK), strict=True):
    plots.curves(
        left,
        binned[binned.layer == n - 1],
        "gap",
        "input_mass",
        f"attention {n}",
        settings.show_seeds,
        color=colour,
        marker="o",
    )
plots.fraction_axis(left, "gap", "weight on the input")
plots.log_axis(left, gap_grid)
plots.curves(
    right, attention.assign(n=attention.layer + 1), "n", "candidates", color=style.GREY, marker="o"
)
right.set(xlabel="attention layer", ylabel="size of the candidate set", xticks=layers)
plots.legend(figure)
chapter.figure("chain", figure)

# %% [markdown]
# ```{glue:figure} chain
# ---
# alt: >-
#   Left, each attention layer's weight on the input against the gap. Right, the size of the
#   candidate set at each attention layer.
# ---
# **The needed layers of the deeper solutions.** Thin lines are seeds, and thick lines are means.
# ```

# %% tags=["hide-input"]
sums = binned.assign(weighted=binned.gap * binned.input_mass).groupby(["model", "layer"])
own_gaps = sums.weighted.sum() / sums.input_mass.sum()
sizes = attention.set_index(["model", "layer"]).candidates
chains = {
    title: stats.share([(np.diff(own) > 0).all() for _, own in values.groupby("model")])
    for title, values in {
        "each layer takes larger gaps": own_gaps,
        "each layer keeps fewer candidates": -sizes,
    }.items()
}
chapter.table(
    pd.DataFrame({"chain": list(chains), f"share of {len(deep)} models": list(chains.values())})
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "S35",
        "A four-layer sorter needs its first few attention layers, and how many varies.",
        "The layers that a four-layer sorter needs do not follow the paper's simple pattern.",
    ),
    (
        "S37",
        "Needing more than one still goes with sorting long lists better.",
        "By the strict rule for what is needed, we cannot show that more layers go with "
        "sorting long lists better.",
    ),
    (
        if_measured(all(each.low > 0 for each in coarse), *coarse),
        "By the usual rule, single-stage models are clearly worse on long lists.",
        "By the usual rule, single-stage models are not clearly worse on long lists.",
    ),
    *(
        (
            if_measured(each.low > 0.5, each),
            f"In clearly most of the deeper solutions, {title}.",
            f"We find no clear majority of deeper solutions in which {title}.",
        )
        for title, each in chains.items()
    ),
)
