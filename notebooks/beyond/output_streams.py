# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Where is the answer computed?
#
# *Our own study. It starts where Represented Is Not Computed stops.*
#
# **Do the output streams form a quotient, and then reduce it modulo the base?** The paper shows
# that N, B and D reach the outputs apart, and does not open the outputs themselves. The textbook
# method could still be in there. We find when the outputs hold what they need, and then look for
# the quotient directly.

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
import pandas as pd

from circuitbook.analysis import statistics as stats
from circuitbook.analysis.seeds import over_models
from circuitbook.notebook import plots, style
from circuitbook.notebook.chapter import Chapter, if_measured
from circuitbook.papers.digits.alignment import Search
from circuitbook.papers.digits.output_streams import SITES, HeldOut, erase_from_d_ones
from circuitbook.papers.digits.subspaces import subspaces

chapter = Chapter(globals())
config = chapter.recipe(task="digits", min_layers=3).model
depth, width = config.n_layers, config.d_model
late = 2 * depth // 3 - 1
N_SOURCES, N_PAIRS, N_STEPS = (20, 100, 5) if chapter.settings.scale == "smoke" else (250, 600, 400)
ranks = sorted({max(1, width // 8), max(1, width // 2)})
chapter.glue(
    sources=N_SOURCES,
    pairs=N_PAIRS,
    search_steps=N_STEPS,
    late=late,
    ranks=" and ".join(map(str, ranks)),
    width=width,
)

# %% [markdown]
# ## Patching the whole stream
#
# After one layer, we replace a stream with the same stream from a donor that differs in N, in B or
# in D. Later layers still read the source's own prompt. So the donor's answer appears only once the
# stream holds that field *and* the model has stopped reading it from the prompt. There are up to
# {glue:text}`sources` test queries for each model, all answered correctly. For comparison, we patch
# D_ones in the same way.

# %%
models = chapter.models()
tests = {model.seed: HeldOut(model, "test") for model in models}
patches = over_models(models, lambda model: tests[model.seed].patch_streams(N_SOURCES))
exits = over_models(models, lambda model: tests[model.seed].early_exit())

# %% tags=["hide-input", "remove-output"]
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
plots.curves(axes[1, 0], exits, "layer", "accuracy", "accuracy if the model stops here", **early)
plots.legend(figure)
chapter.figure("patches", figure)

# %% [markdown]
# ```{glue:figure} patches
# ---
# alt: >-
#   Four line charts of how often the patched answer is the donor's against the layer, for each
#   output stream, both together and D_ones, with a line for each kind of donor.
# ---
# **When each field has arrived.** Thin lines are seeds. A single output stream is scored on the
# digit that it writes, where the donor's differs. After the last layer, a patch of the outputs
# succeeds whenever the model answers the donor correctly, and one of D_ones can change nothing. The
# dashed line is the accuracy of the unpatched model when its readout is applied after that layer.
# ```
#
# Our criterion looks after two thirds of the layers, which is after layer {glue:text}`late`.


# %% tags=["hide-input"]
def arrived(site, name):
    own = patches[(patches.site == site) & (patches.differs_in == name) & (patches.layer == late)]
    return stats.mean(own.donor_match)


held = {name: arrived("both outputs", name) for name in "NBD"}
slowest = min(held, key=lambda name: held[name].value)
leak = max(arrived("D_ones", name).value for name in "NB")
chapter.score(
    "X06",
    held[slowest],
    held[slowest].value >= 0.9 and leak <= 0.1,
    yes="By then the output streams hold all three fields.",
    no="D_ones also carries N or B to the answer."
    if held[slowest].value >= 0.9
    else f"The last layers still read {slowest} from the prompt.",
    detail=f"The rates are {held['N']} for N, {held['B']} for B and {held['D']} for D. "
    f"Patching D_ones there gives at most {leak:.3f} for N and B.",
)

# %% [markdown]
# ## Searching for the quotient
#
# Suppose that some subspace of the output streams holds the quotient ⌊N/B<sup>D</sup>⌋, and that
# later layers reduce it modulo B. Swapping in that subspace from a donor should then give *(the
# donor's quotient) mod (the source's base)*. We use only pairs for which this is neither query's
# own answer.
#
# *Distributed alignment search* learns such a subspace, one for each output stream, by
# {glue:text}`search_steps` steps of gradient descent on pairs of training queries. The model stays
# frozen. We search after each layer but the first and the last, at ranks {glue:text}`ranks` out of
# {glue:text}`width`. The learned subspaces
# [are shipped](../guide/models.md#learned-subspaces).
#
# A subspace that held N and D, and no quotient, would also succeed on some pairs. The *telling*
# pairs are those on which it would not, and half of the training draws are of that kind.
#
# A search for **D**, at the smaller rank, is the positive control. That swap should give the
# source's digit at the donor's place, which is 0 if the number is too short.

# %%
searches = [
    Search(variable=variable, layer=after, rank=rank, steps=N_STEPS)
    for variable, tried in (("quotient", ranks), ("D", ranks[:1]))
    for rank in tried
    for after in range(1, depth - 1)
]
learned = {model.seed: subspaces(model, searches) for model in models}
validation = over_models(
    models, lambda model: HeldOut(model, "val").swap_subspaces(learned[model.seed], N_PAIRS)
)

# %% [markdown]
# For each model and variable, we take the search that does best on {glue:text}`pairs` validation
# pairs, and score it on as many test pairs. The controls are the random subspace from which it
# started, and the same search on the model before training.


# %%
def test_best(model):
    own = validation[validation.seed == model.seed]
    rows = own.sort_values("match", kind="stable").groupby("variable").tail(1).itertuples()
    best = [Search(variable=r.variable, layer=r.layer, rank=r.rank, steps=N_STEPS) for r in rows]
    blank = model.untrained()
    trials = {
        "learned": (tests[model.seed], {each: learned[model.seed][each] for each in best}),
        "random": (tests[model.seed], {each: each.start(width) for each in best}),
        "untrained": (
            HeldOut(blank, "test"),
            subspaces(blank, [each for each in best if each.variable == "quotient"]),
        ),
    }
    return pd.concat(
        part.swap_subspaces(bases, N_PAIRS).assign(trial=trial)
        for trial, (part, bases) in trials.items()
    )


swapped = over_models(models, test_best)

# %% tags=["hide-input", "remove-output"]
figure, ax = style.panels(height=2.9)
looks = iter([(style.BLUE, "o"), (style.SKY, "s")])
for (variable, rank), own in validation.groupby(["variable", "rank"], sort=False):
    colour, marker = LOOKS["D"] if variable == "D" else next(looks)
    plots.curves(ax, own, "layer", "match", f"{variable}, rank {rank}", color=colour, marker=marker)
plots.fraction_axis(ax, "swapped after layer", "predicted answer written")
ax.set_xticks(range(1, depth - 1))
plots.legend(figure)
chapter.figure("searches", figure)

# %% [markdown]
# ```{glue:figure} searches
# ---
# alt: >-
#   A line chart of how often a learned swap gives the predicted answer against the layer, for
#   the quotient at two ranks and for D.
# ---
# **Every search, on validation pairs.** Thin lines are seeds. The table has the chosen ones on test
# pairs.
# ```


# %% tags=["hide-input"]
def scores(variable, trial, column="match"):
    own = swapped[(swapped.variable == variable) & (swapped.trial == trial)]
    return own.set_index("seed")[column]


TRIALS = {"learned": "learned", "random": "random", "untrained": "learned, on the untrained model"}
chapter.table(
    pd.DataFrame(
        {
            "variable": variable,
            "subspace": TRIALS[trial],
            "all test pairs": stats.mean(own.match),
            "telling pairs": stats.mean(own.telling) if variable == "quotient" else "",
        }
        for variable in ("quotient", "D")
        for trial, own in swapped[swapped.variable == variable].groupby("trial")
    )
)
picks = swapped[(swapped.variable == "quotient") & (swapped.trial == "learned")]
chosen = ", ".join(map("layer {} at rank {}".format, picks.layer, picks["rank"]))
found, place = (stats.mean(scores(variable, "learned")) for variable in ("quotient", "D"))
chance = stats.mean(scores("quotient", "untrained"))
strong = all(scores("quotient", "learned", column).mean() >= 0.5 for column in ("match", "telling"))
clear = all(
    stats.mean(scores("quotient", "learned", column) - scores("quotient", trial, column)).low > 0
    for column in ("match", "telling")
    for trial in ("random", "untrained")
)
chapter.score(
    "X07",
    found,
    strong and clear,
    yes="Swapping a learned subspace acts like swapping the quotient.",
    no="The learned subspace is not clearly better than its controls."
    if strong
    else "No subspace that we found acts like the quotient.",
    detail=f"The same search on an untrained model reaches {chance}, and the one for D {place}. "
    f"The seeds' choices for the quotient are {chosen}.",
)

# %% [markdown]
# ## Erasing the quotient from D_ones
#
# Back at D_ones, a probe reads the quotient well. We fit that probe on training queries, and set
# the stream to its mean along the probe's direction, after every layer that a later one can read.
#
# Another probe can often read a quantity from what is left. So we also use least-squares concept
# erasure, which leaves the stream uncorrelated with the quotient on those training queries. That
# damages D as well, because a large quotient means a small D, so one row erases only the part of
# the quotient beyond what D tells. A random direction is the negative control, and D the positive
# one. The last column fits a new probe to what is left, on other training queries, and gives its
# best layer.

# %%
erased = over_models(models, erase_from_d_ones)

# %% tags=["hide-input"]
accuracy = erased.pivot(index="seed", columns="erased", values="accuracy")
lost = {name: stats.mean(accuracy["nothing"] - accuracy[name]) for name in accuracy}
left = {name: stats.mean(own.r2) for name, own in erased.groupby("erased", sort=False)}
chapter.table(
    pd.DataFrame(
        {"erased": name, "accuracy lost": lost[name], "a new probe's R² for the quotient": r2}
        for name, r2 in left.items()
    )
)
PROBED, BEYOND = "the probe's direction", "the quotient, beyond what D tells"
chapter.score(
    "X08",
    lost[PROBED],
    lost[PROBED].high < 0.01 and lost["D"].value >= 0.15,
    yes="The answer does not need the probe's direction, and does need D.",
    no="Erasing D costs too little for the test to count."
    if lost[PROBED].high < 0.01
    else "The cost of erasing the probe's direction is not clearly below 0.01.",
    detail=f"Erasing D costs {lost['D']}. Without the probe's direction, a new probe still reaches "
    f"an R² of {left[PROBED].value:z.2f}.",
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        if_measured(held[slowest].value >= 0.9, held[slowest]),
        "The outputs hold all that the answer needs with a third of the layers still to run.",
        f"The outputs go on reading {slowest} from the prompt into the last third of the layers.",
    ),
    (
        "X07",
        f"A subspace of them acts like the quotient on {found.value:.0%} of held-out pairs.",
        "No subspace of them passes our test for the quotient: the best gives the predicted "
        f"answer on {found.value:.0%} of held-out pairs, against {chance.value:.0%} on an "
        f"untrained model, and {place.value:.0%} for the same search for D.",
    ),
    (
        if_measured(place.value >= 0.5, place),
        "So the search can find a variable that the model uses.",
        "That control is itself below our bar of 50%, so the search cannot rule a quotient out.",
    ),
    (
        if_measured(abs(lost[PROBED].value) < 0.01, lost[PROBED]),
        "Erasing the probed quotient direction from D_ones moves the accuracy by less than 1%.",
        "Erasing the probed quotient direction from D_ones costs "
        f"{lost[PROBED].value:z.1%} of the answers.",
    ),
    (
        if_measured(lost["D"].value >= 0.15, lost["D"]),
        f"A new probe then reads the quotient with an R² of {left[PROBED].value:z.2f}, so we also "
        f"erase every linear trace. That costs {lost['the quotient'].value:z.0%} of the "
        f"answers, or {lost[BEYOND].value:z.1%} if what D tells is spared, against "
        f"{lost['D'].value:.0%} for erasing D.",
        "Erasing D there costs little too, so that test is weak.",
    ),
)

# %% [markdown]
# ## What a failed search would not show
#
# The search covers linear subspaces of the two output streams, at one layer at a time. A quotient
# that is stored in a form that depends on the base, or is built over several layers, would escape
# it. The search for D shows how well it does on a variable that the model must use. We settled the
# number of steps and the layers to try on seed 1337's validation pairs, after fixing the criteria
# and before scoring any test pair.
