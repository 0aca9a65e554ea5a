# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The digit task
#
# *Represented Is Not Computed*, §2.1 and §4.1 to 4.5, Figure 1
#
# **Can a small transformer work out one digit of a number in another base, for a pair of number
# and base that it has never seen?** It has to, before there is any point in asking how.

# %% tags=["parameters", "hide-input"]
scale = "laptop"
device = "auto"
seeds = None
group = "digits/main"
prompt = "N 255 B 16 D 0"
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
from circuitbook.notebook.diagrams import stream_diagram
from circuitbook.papers import digits
from circuitbook.tasks.digit_prompts import TOKENS, domain

chapter = Chapter(globals())
recipe = chapter.recipe(task="digits")
query = digits.parse_prompt(chapter.settings.prompt)
chapter.glue(
    domain=f"{len(domain()):,}",
    layers=recipe.model.n_layers,
    width=recipe.model.d_model,
    parameters=f"{recipe.model.n_parameters(recipe.task.n_tokens):,}",
)

# %% [markdown]
# ## The task
#
# A prompt gives a number N from 0 to 999, a base B from 2 to 30, and a place D, counted from the
# right and from 0. The answer is N's digit at that place in base B, written as two decimal digits.
# For example, 255 is 15·16 + 15, so N = 255, B = 16 and D = 0 give 15. D runs to one place past
# the leading digit, where the answer is 00. That makes {glue:text}`domain` queries.
#
# The textbook method is ⌊N / B<sup>D</sup>⌋ mod B: take a power, divide, round down, and take a
# remainder. Those steps give us definite things to look for inside the model.
#
# Every character is a token. A *stream* is the residual stream at one position, through all the
# layers, and each has a name.

# %% tags=["hide-input", "remove-output"]
tokens = [TOKENS[token] for token in digits.encode(query).inputs[0]]
chapter.figure("streams", stream_diagram(tokens, digits.STREAMS))

# %% [markdown]
# ```{glue:figure} streams
# ---
# alt: >-
#   A row of eleven boxed tokens, each labelled with the name of its stream, grouped into the
#   fields N, B, D and the output.
# ---
# **The streams** (after the paper's Figure 1A), for the `prompt` parameter. O[0] predicts the
# first digit of the answer. O[1] holds that digit, and predicts the second.
# ```
#
# ## Models and splits
#
# Each model has {glue:text}`layers` layers, width {glue:text}`width` and {glue:text}`parameters`
# parameters. Training shows the three fields in all six orders, and we evaluate in the order
# above. The [guide](../guide/departures.md) explains each departure from the paper's recipe.
#
# Each seed sets aside 100 numbers and 5 bases for validation, and as many again for testing. A
# query is held out only if *both* its number and its base belong to that set. So the model has met
# every number and every base, but never these together. The splits are the same as the authors'
# for the same seeds, and each model's file holds its own.

# %%
models = chapter.models()
print(
    chapter.settings.prompt.strip(),
    "→",
    *(digits.ask(model, chapter.settings.prompt) for model in models),
)

# %% tags=["hide-input"]
rows = [
    {"seed": model.seed}
    | {part: f"{len(digits.held_out(model, part)):,}" for part in ("train", "val", "test")}
    | {"test bases": ", ".join(map(str, model.card.split["test_bases"]))}
    | {"step kept": f"{model.card.kept_step:,}"}
    for model in models
]
chapter.table(pd.DataFrame(rows))

# %% tags=["hide-input", "remove-output"]
figure, (left, right) = style.panels(1, 2)
for model, look in zip(models, style.seed_looks(), strict=False):
    curve = model.card.curve
    left.plot(curve["step"], curve["loss"], label=f"seed {model.seed}", **look)
    right.plot(curve["step"], curve["sample_accuracy"], **look)
left.set(xlabel="training step", ylabel="validation loss", yscale="log")
plots.fraction_axis(right, "training step", "validation exact accuracy")
plots.legend(figure)
chapter.figure("learning", figure)

# %% [markdown]
# ```{glue:figure} learning
# ---
# alt: >-
#   Two line charts against the training step, with a line for each seed: validation loss and
#   validation exact accuracy.
# ---
# **Learning curves.** The weights that are kept are those with the best validation accuracy per
# digit.
# ```
#
# ## Held-out accuracy
#
# The model writes both digits greedily, and an answer is *exact* if both are right. Here and in
# the later chapters, an interval is the paper's percentile bootstrap over seeds. With so few seeds
# it describes their spread, and little more.

# %%
answers = over_models(models, lambda model: digits.responses(model, digits.held_out(model, "test")))
scores = answers.groupby("seed")[["first_digit", "second_digit", "exact"]].mean()

# %% tags=["hide-input"]
chapter.table(scores.rename(columns=lambda name: name.replace("_", " ")), digits=4)
exact = stats.mean(scores.exact)
cards = [model.card for model in models]
validated = [c.curve["sample_accuracy"][c.curve["step"].index(c.kept_step)] for c in cards]
chapter.glue(models=len(models), exact=f"{exact.value:.1%}")
chapter.score(
    "D01",
    exact,
    exact.value >= 0.99,
    yes="The models answer almost every held-out query.",
    no="The models fall short of 99% on held-out queries.",
    detail="These are the test queries. On the validation queries, which have other bases, exact "
    f"accuracy is {stats.mean(validated)}.",
)
weaker = min(
    map(stats.mean, (scores.first_digit, scores.second_digit)), key=lambda each: each.value
)
chapter.score(
    "D02",
    weaker,
    weaker.value >= 0.99,
    yes="Each digit is almost always right.",
    no="At least one of the two digits falls short of 99%.",
)

# %% [markdown]
# ## Right and wrong answers
#
# Up to two right and two wrong test answers for each seed, drawn at random (after the paper's
# Figure 1B), and then where the errors fall.

# %% tags=["hide-input"]
drawn = answers.sample(frac=1, random_state=0).groupby(["seed", "exact"]).head(2)
drawn = drawn.sort_values(
    ["exact", "seed", "N", "B", "D"], ascending=[False, True, True, True, True]
)
drawn["outcome"] = drawn.exact.map({True: "right", False: "wrong"})
chapter.table(drawn[["seed", "N", "B", "D", "expected", "written", "outcome"]])

# %% tags=["hide-input", "remove-output"]
figure, axes = style.panels(1, 2, sharey=True, width_ratios=[3, 2])
for ax, (factor, label) in zip(axes, {"B": "test base B", "D": "place D"}.items(), strict=True):
    errors = 1 - answers.groupby(factor).exact.mean()
    ax.bar(errors.index.astype(str), errors, color=style.COLOURS["ours"])
    ax.set_xlabel(label)
axes[0].set(ylabel="share of test queries wrong", ylim=(0, None))
chapter.figure("errors", figure)
wrong = answers[~answers.exact]
chapter.glue(wrong=len(wrong), asked=f"{len(answers):,}", wrong_units=int((wrong.D == 0).sum()))

# %% [markdown]
# ```{glue:figure} errors
# ---
# alt: >-
#   Two bar charts of the test error rate, by base and by place.
# ---
# **Errors by base and by place**, with the seeds pooled. Of {glue:text}`asked` test queries,
# {glue:text}`wrong` are answered wrongly, and {glue:text}`wrong_units` of those ask for place 0,
# which is N mod B.
# ```
#
# ## Answer

# %% tags=["hide-input"]
chapter.answer(
    (
        "D01",
        "The models have learned a rule that carries over to new pairs of number and base.",
        "The models miss the paper's level of accuracy, which the later chapters should be "
        "read against.",
    )
)

# %% [markdown]
# This concerns new combinations inside the trained range. It says nothing of larger numbers or
# bases.
#
# Ask the first of these models anything in the [digit lab](../lab/digits.md).
