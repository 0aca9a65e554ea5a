# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The digit task
#
# *Represented Is Not Computed*, §2.1 and §4.1 to 4.5, Figure 1
#
# **Can a small transformer work out one digit of a number in another base, for a pair of number and
# base that it has never seen?** For example, 917 is 2450 in base 7. The *query* `N 917 B 7 D 1`
# asks for its digit at *place* 1, counting from the right and from 0, so the answer is 5. The
# paper's ten-layer models answer 99.83% of such queries. The chapters after this one ask how they
# do it.

# %% tags=["parameters"]
scale = "laptop"  # the shipped models; "paper" trains the paper's own recipe
device = "auto"
seeds = None  # such as "0, 42"; None is the whole group
group = "digits/main"
models = None  # a file, folder or glob of your own, in place of the group
prompt = "N 255 B 16 D 0"
# Recipe settings. None keeps the group's own, and any other value trains new models.
n_layers = None
d_model = None
steps = None
learning_rate = None

# %% tags=["hide-input"]
import pandas as pd

from circuitbook import notebook as nb
from circuitbook.analysis import statistics as stats
from circuitbook.analysis.seeds import over_models
from circuitbook.notebook import model_plots, plots, style
from circuitbook.notebook.diagrams import stream_diagram
from circuitbook.papers import digits
from circuitbook.tasks.digit_prompts import TOKENS, domain

settings = nb.start(globals(), "digits/setup", audit_last=True)
nb.recipe("digits")  # refuses a group of another task
query = digits.parse_prompt(settings.prompt)

# %% [markdown]
# ## The task
#
# A prompt gives a number N from 0 to 999, a base B from 2 to 30, and a *place* D. Places count from
# the right, and from 0. The answer is N's digit at that place in base B, written as two decimal
# digits. For example, $255 = 15 \cdot 16 + 15$, so N = 255, B = 16 and D = 0 give 15. D runs to one
# place past the leading digit, where the answer is 00.
#
# The textbook method is $\lfloor N / B^D \rfloor \bmod B$: take a power, divide, round down, and
# take a remainder. Those steps give us definite things to look for inside the model.
#
# Every character is a token. N, B and D are the prompt's three *fields*, and each starts with its
# letter, the *tag*. At each position the model keeps a vector, the *residual stream*, which every
# layer reads and adds to. We call one position's vector, through all the layers, a *stream*, and
# give each a name.

# %% tags=["hide-input"]
tokens = [TOKENS[token] for token in digits.encode(query).inputs[0]]
nb.figure(
    "streams",
    stream_diagram(tokens, digits.STREAMS),
    pd.DataFrame({"stream": digits.STREAMS, "token": tokens}),
    "**The streams** (after the paper's Figure 1A). The last two are the *outputs*. O[0] "
    "predicts the first digit of the answer. O[1] is given that digit, and predicts the second.",
    alt="A row of eleven boxed tokens, each labelled with the name of its stream.",
)

# %% [markdown]
# ## One query by hand
#
# `encode` turns a query into tokens, and the model writes two more. Tokens 0 to 9 are the digits.

# %%
loaded = nb.models()
model, example = loaded[0], digits.encode(query)

print("the prompt's tokens:", example.prompts[0].tolist())
print("the right answer:   ", example.targets[0].tolist())
print("the model writes:   ", model.generate(example.prompts, 2)[0].tolist())

# %% [markdown]
# The first line spells out the prompt. Tokens 10 to 13 are the letters N, B, D and O, and O asks
# for the answer. The model is right if the other two lines agree, as they do with the defaults.

# %% tags=["hide-input"]
nb.in_lab([model], {"this query": (example.inputs, [])})

# %% [markdown]
# ## Training
#
# A model could learn a task this small by heart, so some queries are *held out* of training. Each
# seed sets aside 100 numbers and 5 bases for *validation*, which chooses the weights to keep, and
# as many again for the final *test*. A query is held out only if *both* its number and its base
# belong to one of these sets. So the model has met every number and every base, but never these
# together.
#
# Training shows the three fields in all six orders, so that the model must find them by their tags.
# We always evaluate in the order above. An answer is *exact* if both of its digits are right.

# %% tags=["hide-input"]
curves = over_models(loaded, lambda model: pd.DataFrame(model.card.curve))
figure = model_plots.learning_curves(loaded)
figure.axes[1].set_ylabel("exact accuracy")
nb.figure(
    "learning",
    figure,
    curves,
    "**Learning curves** on the validation queries, with a line for each seed. The models have "
    f"{model.config.n_layers} layers and {model.config.n_parameters(model.n_tokens):,} "
    f"parameters, and the task has {len(domain()):,} queries.",
    alt="Validation loss and exact accuracy against the training step, with a line for each seed.",
)

# %% [markdown]
# ## Every test query
#
# Here is the share of test queries on which each seed gets the first digit right, the second, and
# both.

# %%
answers = over_models(loaded, lambda model: digits.responses(model, digits.held_out(model, "test")))
scores = answers.groupby("seed")[["first_digit", "second_digit", "exact"]].mean()
nb.table(scores, digits=4)
nb.source(digits.responses)

# %% [markdown]
# Here are up to two right and two wrong answers for each seed, drawn at random (after the paper's
# Figure 1B), and then where the errors fall.

# %%
drawn = answers.sample(frac=1, random_state=0).groupby(["seed", "exact"]).head(2)
columns = ["exact", "seed", "N", "B", "D", "expected", "written"]
nb.table(drawn[columns].sort_values(columns, ignore_index=True))

wrong = answers[~answers.exact]
miss = pd.to_numeric(wrong.written, errors="coerce") - pd.to_numeric(wrong.expected)
nb.say(f"Of all {len(wrong):,} wrong answers, {(miss.abs() == 1).sum():,} are off by just one.")

# %% tags=["hide-input"]
figure, axes = style.panels(1, 2, sharey=True, width_ratios=[3, 2])
for ax, (factor, label) in zip(axes, {"B": "test base B", "D": "place D"}.items(), strict=True):
    errors = 1 - answers.groupby(factor).exact.mean()
    ax.bar(errors.index.astype(str), errors, color=style.COLOURS["ours"])
    ax.axhline(
        1 - 0.9983, color=style.BLACK, linestyle="--", linewidth=1, label="the paper, overall"
    )
    ax.set_xlabel(label)
plots.legend(figure)
axes[0].set(ylabel="share of test queries wrong", ylim=(0, None))
nb.figure(
    "errors",
    figure,
    answers[["seed", "N", "B", "D", "exact"]],
    "**Where the models go wrong,** by the query's base and by its place, over all our seeds. Of "
    f"{len(answers):,} test queries, {len(wrong):,} are answered wrongly. Only the bases that "
    "some seed keeps for testing appear. The dashed line is the paper's rate of errors.",
    alt="Two bar charts of the test error rate, by base and by place.",
    main=True,
)

# %% [markdown]
# ## Answer

# %% tags=["hide-input", "scoring"]
exact = stats.mean(scores.exact)
validation = [digits.accuracy(m, digits.held_out(m, "val")).exact.item() for m in loaded]
nb.score("D01", loaded, exact=exact, validation=stats.mean(validation))

by_digit = [stats.mean(scores.first_digit), stats.mean(scores.second_digit)]
nb.score("D02", loaded, weaker=min(by_digit, key=lambda each: each.value))

nb.answer(
    nb.holds("D01"),
    "Yes. The models have learned a rule that carries over to new pairs of number and base.",
    "No, not as reliably as the paper's models.",
    f"They get the answer, which is written as two decimal digits, right for {exact.value:.1%} of "
    "the test queries.",
    "On the validation queries, a second set of new pairs, they do so for "
    f"{stats.mean(validation).value:.1%}.",
)

# %% [markdown]
# This concerns new combinations inside the trained range. It says nothing of larger numbers or
# bases. The [next chapter](probes.ipynb) looks inside.

# %% [markdown]
# ## Things to try
#
# 1. Set `prompt = "N 437 B 19 D 1"`, and then try 436 and 438. As 437 is 23 × 19, the digit should
#    go from 03 to 04 exactly there. Does it?
#    <details><summary>What to expect</summary>No. The first shipped model changes its answer one
#    number late, so it gets 437 wrong and both neighbours right. Its boundary is nearly in the
#    right place, but not exactly.</details>
# 2. In the query by hand, write the fields in another order, with `digits.encode(query, "DNB")`.
#    Then also set `group = "digits/fixed-order"`, a model that only ever saw one order.
#    <details><summary>What to expect</summary>The main model still answers correctly, since it
#    finds each field by its tag. The fixed-order model never had to, and gets this query
#    wrong.</details>
#
# To [re-run](../../book/guide/rerunning.md) this chapter from a shell:
#
# ```bash
# circuitbook run digits/setup -p prompt "N 999 B 2 D 9"
# ```

# %% [markdown]
# ## How sure is this?
#
# Our models are smaller than the paper's, and train for less time. The
# [guide](../../book/guide/departures.md) explains each departure from its recipe. The splits are
# the same as the authors' for the same seeds, and each model's file holds its own. The table counts
# their queries. The weights that are kept are those of the step with the best validation accuracy
# per digit.

# %%
splits = pd.DataFrame(
    {"seed": model.seed}
    | {part: len(digits.held_out(model, part)) for part in ("train", "val", "test")}
    | {"test bases": model.card.split["test_bases"], "step kept": model.card.kept_step}
    for model in loaded
)
nb.table(splits)

# %% [markdown]
# Each card holds a claim of the paper to a criterion that was fixed in advance. Brackets give a 95%
# interval over seeds, by the paper's percentile bootstrap. With so few seeds it describes their
# spread, and little more.

# %% tags=["hide-input"]
nb.audit()
