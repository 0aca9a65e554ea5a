# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Ablation and patching
#
# *Lesson 4*, about 45 minutes
#
# **A probe can read a quotient inside the model. Does the model use it?** You will cut a connection
# to see whether it matters, and then swap what it carries to see what for. That gives the main
# result of the paper *Represented Is Not Computed*. Then you will try a popular way to estimate
# many such experiments at once.
#
# - **You need** keys, values and scores, from [lesson 1](transformer.ipynb), and the digit task,
#   from [lesson 3](probes.ipynb). The last part uses the idea of a slope.
# - **You will be able to** write an ablation and a patch, say what each can show, and judge when
#   gradients can stand in for them.

# %% tags=["set-up"]
from dataclasses import dataclass

import pandas as pd
import torch

import circuitbook
from circuitbook import notebook as nb
from circuitbook.analysis import patching
from circuitbook.interventions import BlockEdge, Intervention, PatchKeyValue
from circuitbook.notebook import plots, style
from circuitbook.notebook.exercises import Checker
from circuitbook.papers import digits
from circuitbook.papers.digits import D_ONES, OUTPUTS, STREAMS

check = Checker(globals(), "patching")
model = circuitbook.load("digits/main", seed=0, device="cpu")
LAYERS = range(model.config.n_layers)

# %% [markdown]
# ## The story to test
#
# The model of lesson 3, which has six layers, is given a number N, a base B and a place D, and
# writes N's digit at that place in that base. The formula is $\lfloor N / B^D \rfloor \bmod B$, and
# a probe reads its middle step, the *quotient* $\lfloor N / B^D \rfloor$, from D_ones, the residual
# stream at D's digit. The story is that the two output positions, O[0] and O[1], fetch the quotient
# from there. They could do so only by attending to D_ones. Those reads, at all layers, are a
# *route*.

# %% tags=["hide-input"]
nb.draw_routes(
    STREAMS,
    len(LAYERS),
    {"": [BlockEdge(D_ONES, OUTPUTS, LAYERS)]},
    "**The route from D_ones to the outputs.** Each column is one position's residual stream, and "
    "layers run upward. Each arrow is a read by attention. We first cut these arrows, and then "
    "change what travels along them. The outputs can still read every other position.",
)

# %% [markdown]
# ## How to change a running model
#
# An *intervention* is a small class. For any activation, such as `scores`, `k` or `resid_pre`, it
# can have a method `on_<that name>`. The model calls it at every layer, with a copy of the
# activation, and goes on with whatever it returns. `@dataclass` makes the listed fields into the
# class's arguments. This one silences the attention of some layers:


# %%
@dataclass(frozen=True)
class Silence(Intervention):
    layers: tuple

    def on_attn_out(self, layer, attn_out):
        return attn_out * 0 if layer in self.layers else attn_out


for edits in ([], [Silence(layers=(1, 2))]):
    print(edits, "gives", digits.ask(model, "N 583 B 7 D 1", edits))

# %% [markdown]
# ## Ablation: does the route matter?
#
# An *ablation* removes something, to see what breaks. To stop one position from reading another,
# set that score to `-torch.inf`, as the causal mask does. The softmax then gives it no weight.
#
# ### Exercise 1: Cut
#
# `scores` has the shape `(example, head, query, key)`: this model has several attention heads side
# by side, and runs many examples at once. In the given `layers` only, stop the positions `targets`
# from reading the position `source`, for every example and head. You may change `scores` in place,
# but return it at every layer.
#
# <details><summary>Hint</summary>The position that reads is the query. In an index, <code>:</code>
# takes a whole axis, and a tuple such as <code>self.targets</code> takes several entries.</details>


# %% tags=["exercise"]
@dataclass(frozen=True)
class Cut(Intervention):
    source: int
    targets: tuple
    layers: tuple

    def on_scores(self, layer, scores):
        raise NotImplementedError


# %% tags=["solution", "hide-input"]
@dataclass(frozen=True)
class Cut(Intervention):
    source: int
    targets: tuple
    layers: tuple

    def on_scores(self, layer, scores):
        if layer in self.layers:
            scores[:, :, self.targets, self.source] = -torch.inf
        return scores


# %%
check("Cut")

# %%
test, left = model.held_out(200), {}
cuts = {"none": (), "0": (0,), "0 and 1": (0, 1), "3 to 5": (3, 4, 5), "all": tuple(LAYERS)}
for name, layers in cuts.items():
    logits = model(test.inputs, [Cut(D_ONES, OUTPUTS, layers)])
    left[name] = test.accuracy(logits[:, OUTPUTS].argmax(-1))["sample_accuracy"]
nb.table(pd.DataFrame(left.items(), columns=["layers cut", "answers right"]))

# %% [markdown]
# The route matters: without it, most answers are wrong. And it matters **early**. Layer 0 alone can
# go, but layers 0 and 1 together cannot, while the deeper half can go, though the probe reads the
# quotient there too. The paper finds the same in its ten-layer models, where cutting the whole
# route leaves 32% of answers right.
#
# But an ablation cannot say *what* the route carries. The cut would hurt whether it carried a
# quotient or only D, which the outputs also need. And a cut puts the model in a state that training
# never showed it, which can do harm by itself.
#
# ## Patching: what does the route carry?
#
# *Patching* swaps instead of removing. We run the model on one *prompt*, or question, the *source*
# (a second use of that word: in `Cut`, it named a position), but where the outputs read D_ones, we
# hand them what they would have read in another prompt, the *donor*. The donor differs from the
# source in just one of N, B and D. Now two stories disagree:
#
# | The donor has another | If the route carries the quotient | If it carries only D |
# |---|---|---|
# | N | the answer changes | the answer stays |
# | B | it changes, unless D is 0 | the answer stays |
# | D | it becomes the donor's | it becomes the donor's |
#
# ### Exercise 2: Patch
#
# One position sees another only through its key and its value, so those are what we swap, at every
# layer. `k` and `v` have the shape `(example, head, position, d_head)`, where `d_head` is the
# length of one head's key. `self.donor` is a recorded run of the donors, in which `self.donor["k",
# layer]` and `self.donor["v", layer]` have that shape too. Overwrite the one position
# `self.position` with the donor's, and leave the others alone.


# %% tags=["exercise"]
@dataclass(frozen=True)
class Patch(Intervention):
    position: int
    donor: object  # from model.run(donor_tokens, record=["k", "v"])

    def on_k(self, layer, k):
        raise NotImplementedError

    def on_v(self, layer, v):
        raise NotImplementedError


# %% tags=["solution", "hide-input"]
@dataclass(frozen=True)
class Patch(Intervention):
    position: int
    donor: object

    def on_k(self, layer, k):
        k[:, :, self.position] = self.donor["k", layer][:, :, self.position]
        return k

    def on_v(self, layer, v):
        v[:, :, self.position] = self.donor["v", layer][:, :, self.position]
        return v


# %%
check("Patch")

# %% [markdown]
# The outputs are the only positions after D_ones, so this patches just our route. Try it on one
# source, beside the package's own `PatchKeyValue`.

# %%
source = "N 583 B 7 D 1"
print(f"the source {source} gives {digits.ask(model, source)}")
for donor in ("N 410 B 7 D 1", "N 583 B 11 D 1", "N 583 B 7 D 2"):
    donor_tokens = digits.encode(digits.parse_prompt(donor)).inputs
    yours = Patch(D_ONES, model.run(donor_tokens, record=["k", "v"]))
    packages = PatchKeyValue(D_ONES, OUTPUTS, LAYERS, donor_tokens)
    own = digits.ask(model, donor)
    patched, again = (digits.ask(model, source, [each]) for each in (yours, packages))
    print(f"the donor {donor:14} gives {own}; patched source: {patched} (the package: {again})")

# %% [markdown]
# Only the donor with another D moved the answer. One case could be luck, so we count over many.
#
# ### Exercise 3: match_rate
#
# `written` and `answers` each have a row of two digits for every example. Return the share of
# examples in which **both** digits agree, as a plain number. `.all(1)` asks whether a whole row is
# true, and `.double().mean().item()` gives the share that is true.


# %% tags=["exercise"]
def match_rate(written, answers):
    """(example, 2) and (example, 2) -> a number"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def match_rate(written, answers):
    return (written == answers).all(1).double().mean().item()


# %%
check("match_rate")

# %% [markdown]
# `matched_pairs` finds donors among the held-out prompts. Each has another right answer than its
# source, or we could not tell whose answer came out. The paper also drops the few sources that the
# model gets wrong anyway. We keep them.

# %%
queries = digits.held_out(model, "test")
examples = digits.encode(queries)
pairs = patching.matched_pairs(examples, digits.factors(queries))


def sources_and_donors(field, n):
    chosen = pairs[pairs.differs_in == field].sample(n, random_state=0)
    return examples[chosen.source.to_numpy()], examples[chosen.donor.to_numpy()]


rates = {}
for field in "NBD":
    sources, donors = sources_and_donors(field, 100)
    patch = Patch(D_ONES, model.run(donors.inputs, record=["k", "v"]))
    written = model.generate(sources.prompts, n_new=2, interventions=[patch])
    rates[field] = [match_rate(written, each.targets) for each in (sources, donors)]

# %% tags=["hide-input"]
matches = pd.DataFrame(rates, index=["source", "donor"]).T.rename_axis("donor differs in")
figure, ax = style.panels(height=2.6)
for shift, whose in ((-0.18, "source"), (0.18, "donor")):
    look = {"color": style.COLOURS[whose], "label": f"the {whose}'s answer"}
    ax.bar_label(ax.bar([x + shift for x in range(3)], matches[whose], 0.34, **look), fmt="{:.0%}")
ax.set_xticks(range(3), [f"a donor with another {field}" for field in rates])
ax.set(ylabel="share of answers", ylim=(0, 1.12))
plots.legend(figure)
nb.figure(
    "matches",
    figure,
    matches,
    "**Whose answer comes out when the outputs read the donor's D_ones,** over 100 pairs each. The "
    "paper has 100% of the source's for N and for B, and 99.84% of the donor's for D.",
    alt="Bars: the answer stays the source's for donors with another N or B, and follows D.",
)

# %% [markdown]
# **This is the paper's result.** Another N usually changes the quotient, and so does another B
# unless D is 0. Yet the outputs ignore the change. A donor with another D takes the answer over,
# which also shows that the patch works. So the outputs take D from this route, and no quotient. The
# quotient is *represented* at D_ones, but it is not *computed* there in the paper's sense: it is
# not a step on the way to the answer.
#
# ## A sweep: where does N travel, then?
#
# The answer does depend on N, so N must reach the outputs by another way. To find it, we patch the
# residual stream at one layer and one position, from a donor with another N, and repeat that for
# every such *site*. This is a *sweep*.
#
# One site may not flip an answer, so we need a finer measure, or *metric*. The *logit difference*
# is the logit of the donor's answer less that of the source's. We take pairs whose answers are both
# below 10, so that only the last digit is at stake.

# %%
sources, donors = sources_and_donors("N", 100)
small = (sources.targets[:, 0] == 0) & (donors.targets[:, 0] == 0)
sources, donors = sources[small][:16], donors[small][:16]


def logit_difference(logits):
    last = logits[:, -1]  # at O[1]
    return (last.gather(1, donors.targets[:, 1:]) - last.gather(1, sources.targets[:, 1:])).mean()


ours, theirs = (model.run(each.inputs, record="resid_pre") for each in (sources, donors))
changes = [theirs["resid_pre", layer] - ours["resid_pre", layer] for layer in LAYERS]

# %% [markdown]
# `resid_pre` is the stream as it enters a layer, and `changes[layer]` is the donor's less the
# source's. Adding that change at a site is the same as patching the site, and `Nudge` does so.


# %% tags=["set-up"]
@dataclass(frozen=True)
class Nudge(Intervention):
    layer: int
    position: int
    change: torch.Tensor  # (example, position, d_model), of which one position is used

    def on_resid_pre(self, layer, x):
        if layer == self.layer:
            x[:, self.position] += self.change[:, self.position]
        return x


# %% [markdown]
# ### Exercise 4: exact_sweep
#
# `metric(model(tokens, [Nudge(layer, position, changes[layer])]))` is the metric with one site
# patched. For every layer and position, find how much **higher** that is than with no intervention.
# Fill in a table that starts as `torch.zeros(len(changes), tokens.shape[1], dtype=torch.float64)`.


# %% tags=["exercise"]
def exact_sweep(model, tokens, changes, metric):
    """-> (layer, position)"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def exact_sweep(model, tokens, changes, metric):
    clean = metric(model(tokens))
    effects = torch.zeros(len(changes), tokens.shape[1], dtype=torch.float64)
    for layer, change in enumerate(changes):
        for position in range(tokens.shape[1]):
            patched = metric(model(tokens, [Nudge(layer, position, change)]))
            effects[layer, position] = patched - clean
    return effects


# %%
check("exact_sweep")

# %%
exact = exact_sweep(model, sources.inputs, changes, logit_difference)


# %% tags=["hide-input"]
def draw_sweep(name, effects, caption):
    figure, ax = style.panels(height=2.9)
    limit = effects.abs().max().item()
    image = ax.imshow(
        effects.numpy(), cmap="RdBu_r", vmin=-limit, vmax=limit, origin="lower", aspect="auto"
    )
    ax.set_xticks(range(len(STREAMS)), STREAMS, rotation=30, ha="right", size=9)
    ax.set_ylabel("entering layer")
    figure.colorbar(image, label="rise in logit difference")
    data = pd.DataFrame(effects.detach(), columns=STREAMS).rename_axis("layer")
    nb.figure(name, figure, data, caption, alt=f"A heat map, by layer and position: the {name}.")


draw_sweep(
    "exact-sweep",
    exact,
    "**Where the donor's N moves the answer.** It starts in N's own digits, and in the middle "
    f"layers it arrives at O[1]. The largest effect is {exact.max():.1f}. At D_ones, none is "
    f"above {exact[:, D_ONES].abs().max():.2f}.",
)

# %% [markdown]
# N bypasses D_ones. The paper agrees. It searches for the fewest routes that the answer needs, and
# finds that N, B and D travel mostly apart, and meet only at the outputs.
#
# ## The whole sweep from one gradient
#
# That took one pass of the model for each site, and a large model has millions of sites. A
# *gradient* offers a shortcut. It says, for each entry of an activation, how fast the metric rises
# as that entry does. If the metric followed a straight line, then for each site
#
# $$\text{effect} \approx \text{change} \cdot \text{gradient}$$
#
# This is *attribution patching*. PyTorch finds the gradient at every site in one backward pass.
# Here it finds the slopes of $x_0^2 + x_1^2$, which are $2 x_0$ and $2 x_1$:

# %%
x = torch.tensor([1.0, 3.0], requires_grad=True)
print(torch.autograd.grad((x**2).sum(), [x]))  # one gradient for each tensor in the list

# %% [markdown]
# ### Exercise 5: estimated_sweep
#
# 1. Run the model once, with `model.run(tokens, record="resid_pre")`. The `model` that your
#    function is handed is ready for gradients: it is a copy on which `.requires_grad_()` was
#    called. The one above is not.
# 2. Ask for the gradient of `metric(trace.logits)`, for a list of every layer's
#    `trace["resid_pre", layer]`. Each has the shape `(example, position, d_model)`.
# 3. Multiply each by its layer's change, entry by entry, and **sum** over examples and `d_model`,
#    with `.sum((0, 2))`. The metric is already a mean over examples.
# 4. `torch.stack` makes one table from a list of rows.


# %% tags=["exercise"]
def estimated_sweep(model, tokens, changes, metric):
    """-> (layer, position), from one pass forward and one backward"""
    raise NotImplementedError


# %% tags=["solution", "hide-input"]
def estimated_sweep(model, tokens, changes, metric):
    trace = model.run(tokens, record="resid_pre")
    streams = [trace["resid_pre", layer] for layer in range(len(changes))]
    slopes = torch.autograd.grad(metric(trace.logits), streams)
    return torch.stack([(c * s).sum((0, 2)) for c, s in zip(changes, slopes, strict=True)])


# %%
check("estimated_sweep")

# %% [markdown]
# We compare it with the exact sweep. To tell a bad approximation from a bug, we also repeat the
# exact sweep with a hundredth of each change, where a straight line should do well.

# %%
unfrozen = circuitbook.load("digits/main", seed=0, device="cpu").requires_grad_()
estimate = estimated_sweep(unfrozen, sources.inputs, changes, logit_difference).detach()
gentle = exact_sweep(model, sources.inputs, [c / 100 for c in changes], logit_difference)

# %% tags=["hide-input"]
draw_sweep(
    "estimated-sweep",
    estimate,
    "**The same sweep, estimated from gradients.** Note the scale of the colours: the largest "
    f"effect is now only {estimate.max():.1f}.",
)
figure, axes = style.panels(1, 2, height=2.9)
panels = {
    "A hundredth of the change": (gentle, estimate / 100),
    "The whole change": (exact, estimate),
}
for ax, (title, (true, guessed)) in zip(axes, panels.items(), strict=True):
    ax.axline((0, 0), slope=1, linewidth=0.8, color=style.GREY)
    ax.plot(true.flatten(), guessed.flatten(), "o", color=style.BLUE, alpha=0.7)
    ax.set(xlabel="exact effect", ylabel="estimate", title=title)
axes[1].set_ylim(axes[1].get_xlim())
sites = {"exact": exact.flatten(), "a hundredth": gentle.flatten(), "estimate": estimate.flatten()}
agreement = pd.DataFrame(sites).corr().estimate
hundreds = STREAMS.index("N_hundreds")
nb.figure(
    "agreement",
    figure,
    pd.DataFrame(sites),
    "**Right for a small change, and far off for a whole patch.** Each point is a site, and a "
    "perfect estimate would lie on the line.",
    alt="Estimates against exact effects: on the diagonal for small changes, far below for large.",
)
nb.say(
    f"For small changes, estimate and effect have a correlation of {agreement['a hundredth']:.2f}, "
    f"where 1 is a perfect line. For whole patches it is {agreement.exact:.2f}, and some important "
    f"sites vanish: patching N_hundreds at the input has an effect of {exact[0, hundreds]:.1f}, "
    f"and an estimate of {estimate[0, hundreds]:.1f}."
)

# %% [markdown]
# A gradient knows only the slope where the model now stands. This model stands on a plateau: move
# a digit's embedding slightly towards another digit's, and almost nothing happens, though going all
# the way has a large effect. So treat the estimate as a cheap first guess, and confirm it by
# patching. A small estimate is no proof that a site does not matter.
#
# ## What you now know
#
# | Method | The question that it answers | For D_ones |
# |---|---|---|
# | probe | can this be read here? | the quotient can be, though nearly as well before training |
# | ablation | is this route needed? | yes, in the early layers |
# | patching | what does the model take from it? | D, and nothing that it uses about N or B |
#
# **Represented is not computed:** finding a step of an algorithm in a model's activations does not
# show that the model's answer goes through it. The claim is narrow. It does not say that the model
# never divides. N, B and D meet at the outputs, and the paper leaves open what happens there.
#
# ## How sure is this?
#
# You used one model, and a sample of its prompts. The chapters on [the
# ablation](../digits/ablation.ipynb) and [the patch](../digits/patch_route.ipynb) reproduce both
# results on every seed. **One of the paper's claims does not hold in our models**: the small set of
# routes that its [search](../digits/circuit.ipynb) keeps is enough for 93% of answers in its
# models, and for far fewer in ours, as the chapter on that search shows. The two sweeps are this
# lesson's own, and are not in the paper.
#
# ## Test yourself
#
# 1. Cutting the route ruins the answers. Why is that no evidence that it carries the quotient?
#    <details><summary>Answer</summary>It would do so if the route carried anything that the outputs
#    need, such as D alone.</details>
# 2. The donors with another N changed nothing. How do you know that your patch was not just broken?
#    <details><summary>Answer</summary>The same patch, from a donor with another D, changed nearly
#    every answer. A finding of no effect needs such a contrast.</details>
# 3. Why would donors with another D, alone, have settled nothing?
#    <details><summary>Answer</summary>Both stories predict the donor's answer there. Only another N
#    or B changes the quotient and leaves D as it was.</details>
#
# Cut and patch by clicking in the book's [digit lab](../lab/digits.md). Next: [Your own
# study](study.ipynb).
