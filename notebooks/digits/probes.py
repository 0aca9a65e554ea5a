# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What the streams represent
#
# *Represented Is Not Computed*, §2.2, Figure 2
#
# **Does the model hold the steps of the textbook method?** To find [the digit at place D of N in
# base B](setup.ipynb), that method takes $B^D$, then $N / B^D$, then the *quotient*
# $\lfloor N / B^D \rfloor$, and last its remainder modulo B. A *probe* is a linear fit from the
# model's inner state to such a quantity. The paper's probes read the first three almost perfectly
# from D_ones, the residual stream at D's token, and the answer from the positions that write it,
# O[0] and O[1].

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
import torch
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_validate

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.probes import probe_features, probe_streams
from circuitbook.analysis.seeds import over_models
from circuitbook.notebook import plots, style
from circuitbook.papers import digits
from circuitbook.papers.digits import D_ONES, OUTPUTS, STREAMS
from circuitbook.papers.digits.probe_controls import probe_controls, quotient_predictions

nb.start(globals(), "digits/probes", audit_last=True)
depth = nb.recipe("digits").model.n_layers
POWER, RATIO, QUOTIENT, ANSWER = TARGETS = ["B^D", "N/B^D", "⌊N/B^D⌋", "answer"]
nb.draw_routes(
    STREAMS,
    depth,
    {"": []},
    "**The three streams in which the paper finds the steps,** drawn on our model. Each column "
    "is one position's stream, and layers run upward. A probe only reads, and changes nothing.",
    probed=[D_ONES, *OUTPUTS],
)

# %% [markdown]
# ## One probe by hand
#
# A *stream* is the vector that the model keeps at one position, which each layer adds to. We record
# D_ones after a middle layer, for queries that training never showed, and fit the quotient to it by
# least squares. The score is R², on queries that were left out of the fit, a fifth at a time: 1 is
# perfect, and 0 is no better than always guessing the mean.

# %%
loaded = nb.models()
model = loaded[0]
queries = digits.held_out(model, "test")
number, base, place = queries.T


def read_stream(tokens):
    trace = model.run(tokens, record="resid_post")
    return trace["resid_post", depth // 2][:, STREAMS.index("D_ones")].cpu().clone()


states = torch.cat([read_stream(batch) for batch in digits.encode(queries).inputs.split(100)])
wanted = number // base**place

folds = KFold(5, shuffle=True, random_state=0)
scoring = {"r2": "r2", "error": "neg_root_mean_squared_error"}
fits = cross_validate(LinearRegression(), states, wanted, cv=folds, scoring=scoring)
print(
    f"R² = {fits['test_r2'].mean():z.2f}, and a typical error is {-fits['test_error'].mean():.0f}"
)

# %% [markdown]
# With the defaults, R² is high, which looks like a clear success. But see the typical error beside
# it. The answer is the quotient's remainder, which an error of just one would change, so this probe
# is far too rough to answer from. We come back to that below.
#
# ## Every stream, layer and seed
#
# `probe_streams` makes the same fit for each step, at every stream and layer. Layer 0 is the stream
# after the first block. A high score could be cheap, so we compare it with three fits that owe
# nothing to training: from the three raw numbers, from the same networks before training, and from
# a *shortcut* that the next section explains. *Gap closed* is the share of the distance from the
# untrained score to 1 that training covers.


# %%
def probe(model):
    queries = digits.held_out(model, "val", "test")
    return probe_streams(model, digits.encode(queries), STREAMS, digits.quantities(queries))


def probe_raw_inputs(model):
    queries = digits.held_out(model, "val", "test")
    return probe_features(queries, digits.quantities(queries), fold_seed=model.seed)


def probe_shortcut(model):
    queries = digits.held_out(model, "val", "test")
    number, _, place = queries.T
    return probe_features((number * (place == 0))[:, None], digits.quantities(queries))


raw, shortcut = over_models(loaded, probe_raw_inputs), over_models(loaded, probe_shortcut)
scores = over_models(loaded, probe)
scores["before"] = over_models([model.untrained() for model in loaded], probe).r2
scores["signed_gain"] = (scores.r2 - scores.before) / (1 - scores.before)
scores["gain"] = scores.signed_gain.clip(lower=0)
nb.source(digits.quantities, probe_streams)

# %% tags=["hide-input"]
LOOKS = {"D_ones": style.BLUE, "O[0]": style.ORANGE, "O[1]": style.VERMILION}
CONTROLS = {"B_ones": style.GREY, "N_ones": style.PURPLE}
PAPER_BEST = {POWER: (0, 1.0), RATIO: (2, 0.96), QUOTIENT: (2, 0.96), ANSWER: (depth - 1, 0.94)}
PAPER_GAIN = {POWER: (0, 0.98), QUOTIENT: (depth * 6 // 10, 0.328), ANSWER: (depth - 1, 0.891)}
figure, axes = style.panels(2, 4, height=1.75, sharex=True, sharey="row", height_ratios=[3, 2])
for (ax, inset), target in zip(axes.T, TARGETS, strict=True):
    for stream, colour in (LOOKS | CONTROLS).items():
        own = scores[(scores.target == target) & (scores.stream == stream)]
        thin = {"seeds": False, "color": colour, "linewidth": 1}
        plots.curves(ax, own, "layer", "r2", stream, color=colour, band=True)
        plots.curves(ax, own, "layer", "before", linestyle="--", **thin)
        if stream in LOOKS:
            plots.curves(inset, own[own.layer >= 0], "layer", "gain", seeds=False, color=colour)
            plots.curves(inset, own[own.layer >= 0], "layer", "signed_gain", linestyle="-.", **thin)
    plain = raw[raw.target == target].r2.mean()
    ax.axhline(plain, color=style.BLACK, linestyle=":", label="raw inputs")
    if target in (RATIO, QUOTIENT):
        cheap = shortcut[shortcut.target == target].r2.mean()
        ax.axhline(cheap, color=style.GREEN, linewidth=1.2, label="N·[D=0] alone")
    ax.plot([], [], "--", color=style.BLACK, linewidth=1, label="before training")
    ax.plot([], [], "-.", color=style.BLACK, linewidth=1, label="signed gap closed")
    ax.plot(*PAPER_BEST[target], label="the paper's best", **style.PAPER)
    inset.plot(*PAPER_GAIN.get(target, ()), **style.PAPER)
    inset.axhline(0, color=style.GREY, linewidth=0.6)
    inset.set(ylabel="gap closed", ylim=(-1.05, 1.1))
    ax.set(title=digits.TYPESET[target], ylabel="R²", ylim=(-0.25, 1.08))
    inset.set_xticks(range(-1, depth), ["in", *range(depth)])
    inset.set_xlabel("layer")
    ax.label_outer()
    inset.label_outer()
plots.legend(figure)
nb.figure(
    "probes",
    figure,
    {"streams": scores, "raw inputs": raw, "shortcut": shortcut},
    "**How well a probe reads each step, layer by layer** (the paper's Figure 2). Above: R², "
    "where 1 is perfect, with a colour for each stream, 95% bands, and dashes for the same "
    "stream before training. N_ones and B_ones, at the last digits of N and B, cannot see D. "
    "Below: the share of the way from the untrained score to 1 that training covers. The "
    "dash-dotted curves let that go negative, as far as −1, where training lowered R². Diamonds "
    "are the paper's peaks, with its later layers at the same relative depth.",
    alt="R² against the layer for four quantities and five streams, and the gap closed.",
    main=True,
)

# %% tags=["hide-input"]
figure, axes = style.panels(2, 2, height=2.7, sharex=True, sharey=True)
for ax, target in zip(axes.flat, TARGETS, strict=True):
    table = scores[scores.target == target].pivot_table("r2", "stream", "layer").loc[list(STREAMS)]
    image = ax.imshow(table, vmin=0, vmax=1, aspect="auto")
    ax.set_xticks(range(depth + 1), ["input", *range(depth)])
    ax.set_yticks(range(len(table)), table.index, fontsize=8.5)
    ax.set(title=digits.TYPESET[target], xlabel="layer")
    ax.label_outer()
figure.colorbar(image, ax=axes, label="R²", shrink=0.6)
nb.figure(
    "all-streams",
    figure,
    scores.groupby(["target", "stream", "layer"])[["r2"]].mean(),
    "**Every stream and layer**, as the mean over seeds. Bright cells can be read well, and "
    "scores below 0 are drawn as 0. A stream can only know the tokens up to its own, so D_ones "
    "is the first that could hold any of these quantities.",
    alt="Four heat maps of R², one for each quantity, over all eleven streams and every layer.",
)

# %% [markdown]
# The paper's claims are about the best layer for each step.


# %%
def best(targets, streams, column="r2"):
    """The stream and layer with the best mean score over the seeds."""
    own = scores[scores.target.isin(targets) & scores.stream.isin(streams) & (scores.layer >= 0)]
    places = own.groupby(["target", "stream", "layer"])
    return places.get_group(places[column].mean().round(6).idxmax())


def top(targets, streams, column="r2"):
    return stats.mean(best(targets, streams, column)[column])


power, quotient = top([POWER], ["D_ones"]), top([QUOTIENT], ["D_ones"])
untrained = top([QUOTIENT], ["D_ones"], "before")
plain = {target: stats.mean(own.r2) for target, own in raw.groupby("target")}
peak = best([ANSWER], STREAMS)
nb.say(
    f"From D_ones, a probe reads $B^D$ with an R² of {power.value:z.2f}, and the quotient with "
    f"{quotient.value:z.2f}. The raw numbers give the quotient {plain[QUOTIENT].value:z.2f}, and "
    f"the untrained networks {untrained.value:z.2f}. The answer is read best from "
    f"{peak.stream.max()} at layer {peak.layer.max()}, with {peak.r2.mean():z.2f}."
)

# %% [markdown]
# ## Does the probe read a quotient?
#
# At D = 0 the quotient is N itself, up to 999, and at the other places it is mostly small. R² is
# ruled by the largest values. So a stream could score well by holding N when D is 0, and nothing
# otherwise. That one feature, $N \cdot [D = 0]$, is the shortcut, and it divides nothing. To tell
# it from a real quotient, we look at each place apart.

# %%
layer, power_layer = (int(best([target], ["D_ones"]).layer.max()) for target in (QUOTIENT, POWER))

predictions = quotient_predictions(model, layer)
controls = over_models(loaded, probe_controls, layer, power_layer)
control = {name: stats.mean(column) for name, column in controls.items()}
nb.source(quotient_predictions, probe_controls)

# %% tags=["hide-input"]
by_place = {"D = 0": predictions.D == 0, "D = 1": predictions.D == 1, "D ≥ 2": predictions.D >= 2}
figure, axes = style.panels(1, 3, height=2.8)
for ax, (title, rows) in zip(axes, by_place.items(), strict=True):
    own = predictions[rows]
    for column, label, colour in (
        ("probe", "the probe on D_ones", style.BLUE),
        ("shortcut", "N·[D=0] alone", style.ORANGE),
    ):
        ax.scatter(own.quotient, own[column], 5, colour, alpha=0.5, linewidths=0, label=label)
    ax.axline((0, 0), slope=1, color=style.BLACK, linewidth=1, label="the true value")
    ax.set(xlabel="quotient", title=title)
axes[0].set_ylabel("predicted")
plots.legend(figure)
nb.figure(
    "by-place",
    figure,
    predictions,
    f"**Predicted against true quotients, by place,** for seed {model.seed} at layer {layer}. Each "
    "point is a held-out query, and a perfect probe would put it on the line. Each panel has its "
    "own scales. Only places from 1 up need a division.",
    alt="Predicted against true quotients at place 0, place 1 and higher places, for two probes.",
)
nb.say(
    f"**{'Poorly, where a division is needed' if control['higher'].value < 0.5 else 'Yes'}.** "
    f"The shortcut alone has an R² of {control['shortcut'].value:z.2f}. On the places from 1 up, "
    f"the probe scores {control['higher'].value:z.1f}, where always guessing their mean would "
    "score 0. A new probe that is fitted only to those places reaches "
    f"{control['refitted'].value:z.2f}, against {control['refitted_untrained'].value:z.2f} before "
    "any training."
)

# %% [markdown]
# ## Answer


# %% tags=["hide-input", "scoring"]
def later(*names):
    return {name: control[name] for name in names}


def readings(column):
    """Each claim's figures, from the scores after training or before it."""
    peak, before_d = best([ANSWER], STREAMS, column), ["N_ones", "B_ones"]
    return {
        "D03": {"r2": top([POWER], ["D_ones"], column)},
        "D04": {
            "quotient": top([QUOTIENT], ["D_ones"], column),
            "ratio": top([RATIO], ["D_ones"], column),
        },
        "D05": {
            "r2": stats.mean(peak[column]),
            "in_output": peak.stream.str.startswith("O").all(),
            "depth": peak.layer.max() / depth,
        },
        "D06": {"r2": top(TARGETS, before_d, column), "steps": top(TARGETS[:3], before_d, column)},
    }


trained, blank = readings("r2"), readings("before")


def score(id, **more):
    nb.score(id, loaded, **trained[id], **more, nulls={"untrained": blank[id]})


score("D03", layer=power_layer, **later("three_layers", "logarithm"))
score("D04", **later("shortcut", "higher", "refitted", "refitted_untrained"))
score(
    "D05",
    given=stats.mean(scores.query("target == @ANSWER and stream == 'O[1]' and layer < 0").r2),
    **later("tens_first", "tens_last", "units_first", "units_last", "given_tens"),
)
score("D06", **trained["D04"])  # its contrast: the same probes do read D_ones

nb.score("D07", loaded, quotient=plain[QUOTIENT], power=plain[POWER], answer=plain[ANSWER])

lead = untrained.value - plain[QUOTIENT].value
nb.score("D08", loaded, untrained=untrained, lead=lead, **later("shortcut"))

for_power, for_quotient = best([POWER], ["D_ones"], "gain"), best([QUOTIENT], ["D_ones"], "gain")
for_answer = best([ANSWER], ["O[0]", "O[1]"], "gain")
nb.score(
    "D09",
    loaded,
    power=stats.mean(for_power.gain),
    answer=stats.mean(for_answer.gain),
    quotient=stats.mean(for_quotient.gain),
    lead=min(for_power.gain.mean(), for_answer.gain.mean()) - for_quotient.gain.mean(),
    signed_power=stats.mean(for_power.signed_gain),
    signed_quotient=stats.mean(for_quotient.signed_gain),
    **later("wide_gain", "fed_untrained", "fed_trained"),
)

reads = nb.holds("D04")  # None if the untrained networks pass too
nb.answer(
    bool(reads) and control["shortcut"].value < quotient.value,
    "Yes, the quotient at least: a probe reads it from D_ones.",
    "No. The quotient cannot be read well from D_ones."
    if reads is False
    else "Inconclusive. A probe reads the quotient well, but a high score needs no division.",
    f"On D_ones the probe's R² is {quotient.value:z.2f}, and {untrained.value:z.2f} in the same "
    "networks before any training.",
    "Even guessing N when D is 0, and zero otherwise, fits the quotient: that shortcut "
    f"N·[D=0] gives {control['shortcut'].value:z.2f}.",
    on=loaded,
)

# %% [markdown]
# A shortcut weakens the evidence that the quotient is represented. It does not show that the
# quotient is absent, and we have not measured it on the paper's own models. The paper's main result
# does not rest on it: that is a causal test of what the outputs use, which the [next
# chapter](ablation.ipynb) begins.

# %% [markdown]
# ## Things to try
#
# 1. In the probe by hand, set `model = loaded[0].untrained()`. How much of the score needs
#    training?
#    <details><summary>What to expect</summary>Little of it. Even random layers mix the prompt's
#    tokens enough for a linear fit to find the largest quotients.</details>
# 2. Read from `"B_ones"` there. Then keep that stream, and set `wanted = number`.
#    <details><summary>What to expect</summary>The quotient's R² falls to zero or below, because
#    B_ones comes before D and cannot know it. N is read almost perfectly: a probe finds a number at
#    a position whose token is part of the base.</details>
# 3. Back at D_ones, set `wanted = number % base`, the number's last digit.
#    <details><summary>What to expect</summary>R² is far lower than for the quotient. A remainder
#    does not grow with N, so no few large values can carry the score.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run digits/probes -p seeds 42
# ```

# %% [markdown]
# ## How sure is this?
#
# The probes use the validation and test queries together, and O[1] holds the model's own first
# digit, right or wrong. Each claim is about the stream and layer with the best mean score over the
# seeds. As a *null control*, the untrained networks face the same criteria: a test that they pass
# too cannot show what training built.
#
# We chose the shortcut, and the other *later controls* on the cards, after seeing the results, and
# they change no verdict. The others ask whether our narrow streams explain a miss, and whether the
# answer is just read from its first digit, which O[1] is given. All are measured on our models,
# which are smaller than the paper's.
#
# The paper floors gap closed at 0, which hides any probe that training makes worse, so we keep the
# signed value too.

# %% tags=["hide-input"]
drawn = scores[scores.stream.isin(LOOKS) & (scores.layer >= 0)]
signed = drawn.groupby(["target", "stream", "layer"]).signed_gain.mean()
nb.say(
    f"Of the {len(signed)} probes on D_ones and the outputs, training makes {(signed < 0).sum()} "
    "worse. On the places from 1 up, the quotient probe's R² runs from "
    f"{controls.higher.min():z.1f} to {controls.higher.max():z.1f} over the seeds."
)
nb.audit()
