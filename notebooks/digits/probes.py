# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What the streams represent
#
# *Represented Is Not Computed*, §2.2, Figure 2
#
# **Can the steps of the textbook formula be read from inside the model?** If it works out
# B<sup>D</sup>, then N / B<sup>D</sup>, then the quotient ⌊N / B<sup>D</sup>⌋, and last the
# answer, each should turn up somewhere, and in about that order.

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
from circuitbook.analysis.probes import probe_features, probe_streams
from circuitbook.analysis.seeds import over_models
from circuitbook.notebook import plots, style
from circuitbook.notebook.chapter import Chapter
from circuitbook.papers import digits

chapter = Chapter(globals())
depth = chapter.recipe(task="digits").model.n_layers
POWER, RATIO, QUOTIENT, ANSWER = TARGETS = ["B^D", "N/B^D", "⌊N/B^D⌋", "answer"]

# %% [markdown]
# ## Probes, and two controls
#
# A *probe* is a least-squares fit from one stream at one layer to one quantity. Its score is R²,
# by five-fold cross-validation over the held-out queries: 1 is perfect, and 0 is no better than
# the mean. Layer 0 is the stream after the first block. O[1] holds the model's own first digit,
# right or wrong.
#
# A high score could be cheap, so there are two controls. One fits the same quantities from the
# three raw numbers. The other probes the same networks before any training.


# %%
def probe(model):
    queries = digits.held_out(model, "val", "test")
    return probe_streams(model, digits.encode(queries), digits.STREAMS, digits.quantities(queries))


def probe_raw_inputs(model):
    queries = digits.held_out(model, "val", "test")
    return probe_features(queries, digits.quantities(queries), fold_seed=model.seed)


models = chapter.models()
scores = over_models(models, probe)
scores["before"] = over_models([model.untrained() for model in models], probe).r2
raw = over_models(models, probe_raw_inputs)
scores["gain"] = ((scores.r2 - scores.before) / (1 - scores.before)).clip(lower=0)

# %% tags=["hide-input", "remove-output"]
LOOKS = {"D_ones": style.BLUE, "O[0]": style.ORANGE, "O[1]": style.VERMILION, "B_ones": style.GREY}
LOOKS["N_ones"] = style.PURPLE
PAPER_BEST = {POWER: (0, 1.0), RATIO: (2, 0.96), QUOTIENT: (2, 0.96), ANSWER: (depth - 1, 0.94)}
PAPER_GAIN = {
    POWER: (0, 0.98),
    QUOTIENT: (depth * 6 // 10, 0.328),
    ANSWER: (depth - 1, 0.891),
}
figure, axes = style.panels(4, 2, height=1.95, sharex=True, width_ratios=[3, 2])
for (ax, inset), target in zip(axes, TARGETS, strict=True):
    for stream, colour in LOOKS.items():
        own = scores[(scores.target == target) & (scores.stream == stream)]
        plots.curves(ax, own, "layer", "r2", stream, color=colour, band=True)
        plots.curves(
            ax, own, "layer", "before", seeds=False, color=colour, linestyle="--", linewidth=1
        )
        if stream not in ("N_ones", "B_ones"):
            plots.curves(inset, own[own.layer >= 0], "layer", "gain", color=colour, band=True)
    ax.axhline(
        raw[raw.target == target].r2.mean(), color=style.BLACK, linestyle=":", label="raw inputs"
    )
    ax.plot([], [], "--", color=style.BLACK, linewidth=1, label="before training")
    ax.plot(*PAPER_BEST[target], label="the paper's best", **style.PAPER)
    inset.plot(*PAPER_GAIN.get(target, ()), **style.PAPER)
    ax.set(title=target, ylabel="R²", ylim=(-0.25, 1.08))
    plots.fraction_axis(inset, "", "gap closed")
for ax in axes[-1]:
    ax.set_xticks(range(-1, depth), ["in", *range(depth)])
    ax.set_xlabel("layer")
plots.legend(figure)
chapter.figure("probes", figure)

# %% [markdown]
# ```{glue:figure} probes
# ---
# alt: >-
#   Eight line charts against the layer. On the left, R² for each of four quantities from five
#   streams, before and after training. On the right, the share of the remaining gap that
#   training closes.
# ---
# **Probe scores by layer** (the paper's Figure 2, with its insets on the right). Thin lines are
# seeds, and bands are 95% intervals. "Gap closed" is the share of the distance from the untrained
# score to 1 that training covers. Diamonds are the paper's peaks; those in its later layers are
# placed at the same relative depth. Scores below −0.25 are cut off.
# ```

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(2, 2, height=2.7, sharex=True, sharey=True)
for ax, target in zip(axes.flat, TARGETS, strict=True):
    table = (
        scores[scores.target == target]
        .pivot_table("r2", "stream", "layer")
        .loc[list(digits.STREAMS)]
    )
    image = ax.imshow(table, vmin=0, vmax=1, aspect="auto")
    ax.set_xticks(range(depth + 1), ["in", *range(depth)])
    ax.set_yticks(range(len(table)), table.index, fontsize=8.5)
    ax.set(title=target, xlabel="layer")
    ax.label_outer()
figure.colorbar(image, ax=axes, label="R²", shrink=0.6)
chapter.figure("all-streams", figure)

# %% [markdown]
# ```{glue:figure} all-streams
# ---
# alt: >-
#   Four heat maps of R², one for each quantity, over all eleven streams and every layer.
# ---
# **Every stream and layer**, as the mean over seeds. A stream can only know the tokens up to its
# own, so D_ones is the first that could hold any of these quantities.
# ```
#
# ## After training


# %% tags=["hide-input"]
def best(targets, streams, column="r2"):
    """The place with the highest mean over seeds, and the estimate there."""
    own = scores[scores.target.isin(targets) & scores.stream.isin(streams) & (scores.layer >= 0)]
    places = own.groupby(["target", "stream", "layer"])[column]
    place = places.mean().round(6).idxmax()
    return stats.mean(places.get_group(place)), place[1], place[2]


power, _, layer = best([POWER], ["D_ones"])
chapter.score(
    "D03",
    power,
    power.value >= 0.9,
    yes="B^D can be read from D_ones.",
    no="B^D is harder to read from D_ones than in the paper.",
    detail=f"The best layer is {layer}.",
)
(quotient, _, layer), ratio = best([QUOTIENT], ["D_ones"]), best([RATIO], ["D_ones"])[0]
chapter.score(
    "D04",
    quotient,
    min(quotient.value, ratio.value) >= 0.85,
    yes="The quotient can be read from D_ones.",
    no="The quotient cannot be read well from D_ones.",
    detail=f"The best layer is {layer}. N/B^D reaches {ratio}.",
)
answer, stream, layer = best([ANSWER], digits.STREAMS)
given = stats.mean(scores.query("target == @ANSWER and stream == 'O[1]' and layer < 0").r2)
chapter.score(
    "D05",
    answer,
    answer.value >= 0.85 and stream.startswith("O") and layer >= depth / 2,
    yes="The answer is easiest to read late, in an output stream.",
    no="The answer is hard to read everywhere."
    if answer.value < 0.85
    else "The answer can be read, but not best late in an output stream.",
    detail=f"The best place is {stream}, at layer {layer} of 0 to {depth - 1}. O[1] holds the "
    f"first digit, so its input alone scores {given}.",
)
control = best(TARGETS, ["N_ones", "B_ones"])[0]
steps_only, from_base = best(TARGETS[:3], ["N_ones", "B_ones"])[0], best([ANSWER], ["B_ones"])[0]
chapter.score(
    "D06",
    control,
    control.value <= 0.15,
    yes="The streams that have not yet seen D reveal little.",
    no="A stream that has not yet seen D reveals more than the paper found.",
    detail=f"The three intermediate steps reach at most {steps_only}. The answer, which is always "
    f"below B, reaches {from_base} from B_ones.",
)

# %% [markdown]
# ## How much of that is cheap?

# %% tags=["hide-input"]
PAPER_RAW = {POWER: 0.25, QUOTIENT: 0.50, ANSWER: 0.33}
plain = {target: stats.mean(raw[raw.target == target].r2) for target in PAPER_RAW}
chapter.score(
    "D07",
    plain[QUOTIENT],
    all(abs(plain[target].value - value) <= 0.03 for target, value in PAPER_RAW.items()),
    yes="The raw inputs explain as much as the paper says. This depends on the splits alone.",
    no="The raw inputs' scores differ from the paper's. They depend on the splits alone.",
    detail=f"B^D scores {plain[POWER]}, and the answer {plain[ANSWER]}.",
)
untrained = best([QUOTIENT], ["D_ones"], "before")[0]
chapter.glue(quotient=f"{quotient.value:.2f}", untrained=f"{untrained.value:.2f}")
chapter.score(
    "D08",
    untrained,
    untrained.value >= plain[QUOTIENT].value + 0.2,
    yes="An untrained network already makes the quotient much easier to read than the raw "
    "inputs do.",
    no="An untrained network adds little to what the raw inputs give.",
)
places = {POWER: ["D_ones"], QUOTIENT: ["D_ones"], ANSWER: ["O[0]", "O[1]"]}
gains = {target: best([target], streams, "gain")[0] for target, streams in places.items()}
smaller = min(gains[POWER].value, gains[ANSWER].value)
chapter.score(
    "D09",
    gains[POWER],
    smaller >= 0.5 and smaller > gains[QUOTIENT].value,
    yes="Training adds most for B^D and the answer.",
    no="Training's gains are not ordered as in the paper, or are smaller.",
    detail=f"It closes {gains[ANSWER]} of the gap for the answer, and {gains[QUOTIENT]} "
    "for the quotient.",
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "D03 D04",
        "The formula's intermediate steps can all be read from D_ones, so it is tempting "
        "to think that "
        "the model computes them there and passes them on.",
        "The quotient can be read from D_ones, as in the paper, though B^D less well."
        if min(quotient.value, ratio.value) >= 0.85
        else "Not all of the formula's intermediate steps can be read well from D_ones.",
    ),
    (
        "D08",
        "But much of the quotient can be read from a network that has learned nothing.",
        "An untrained network reveals little more of the quotient than the raw inputs do.",
    ),
)

# %% [markdown]
# Where our scores differ from the paper's, note that our streams are a third as wide, which gives
# a probe fewer features, and that our weight decay is 30 times as strong, which may remove what the
# model does not use. We have not tested either explanation.
#
# A probe shows what is available. The [next chapter](ablation.ipynb) begins to test what is used.
