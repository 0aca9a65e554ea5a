"""Every check passes its solution, is kind to its stub, and names a plausible mistake."""

from functools import cache

import pytest

from circuitbook.notebook import cell_outputs
from circuitbook.notebook.paths import lessons
from circuitbook.notebook.sources import EXERCISE, SOLUTION, read_source, tags

# For each exercise: some text of its solution, a slip in its place, and words of the advice.
MISTAKES = {
    "learn/transformer": [
        ("embed", "table[tokens]", "table[: len(tokens)]", "rows that `tokens` names"),
        ("embed", "return ", "", "`return` missing"),
        ("layer_norm", "(centred**2).mean(", "x.var(", "n − 1"),
        ("layer_norm", " + norm.bias", "", "Add `norm.bias`"),
        ("attention_pattern", " / q.shape[-1] ** 0.5", "", "square root"),
        ("attention_pattern", "-torch.inf", "0", "still gets weight"),
        ("attention_pattern", "q.shape[-1]", "64", "no fixed size"),
        ("attention", "@ v", "@ x", "Average the values"),
        ("block", "layer.ln2", "layer.ln1", "a norm of its own"),
        ("forward", "layer_norm(x, model.ln_final)", "x", "Apply `model.ln_final`"),
        ("forward", "weight.T", "weight", "`forward` stopped, with RuntimeError"),
    ],
    "learn/sorter": [
        ("successor", "> current", ">= current", "strictly above"),
        ("qk_table", "layer.ln1(model.embed.weight)", "model.embed.weight", "`layer.ln1` first"),
        ("qk_table", "blocks[0]", "blocks[1]", "Attention 1 is"),
        (
            "most_attended",
            "lists[torch.arange(len(lists)), weights.argmax(1)]",
            "weights.argmax(1)",
            "are positions",
        ),
        ("most_attended", "torch.arange(len(lists))", ":", "one entry from each row"),
        ("force_hint", "(0, [row]", "(1, [row]", "counts from 0"),
        ("force_hint", "[row], positions", "[row], hints[:, None]", "these are values"),
        ("is_two_stage", "Attention(1)", "Attention(0)", "Attention 2 is layer 1"),
        ("is_two_stage", "sample_accuracy", "token_accuracy", "whole lists"),
        ("share_of_neighbours", ".mean()", ".sum()", "a count"),
    ],
    "learn/probes": [
        ("quotient", "//", "/", "Round down"),
        ("quotient", "B**D", "(B ^ D)", "a power is `**`"),
        ("streams_at", "[:, position]", "[position]", "second axis"),
        ("streams_at", "resid_post", "resid_pre", "after each layer"),
        ("probe", "np.column_stack([x, np.ones(len(x))])", "x", "column of ones"),
        ("r_squared", "1 - ", "", "Subtract it from 1"),
        ("r_squared", "true - true.mean()", "predicted - predicted.mean()", "the true values"),
        ("shortcut", "N * (D == 0)", "N", "treats D = 0 apart"),
        ("shortcut", "N * (D == 0)", "N / 10.0**D", "still shrinks N"),
        ("shortcut", "N * (D == 0)", "quotient(queries)", "changes with B"),
    ],
    "learn/patching": [
        ("Cut", "self.targets, self.source", "self.source, self.targets", "swapped"),
        ("Cut", "if layer in self.layers", "if True", "every layer"),
        ("Cut", "        return", "            return", "other layers too"),
        ("Patch", "[:, :, self.position]", "[:, self.position]", "patches a head"),
        ("Patch", 'donor["v"', 'donor["k"', "`on_v` takes the donor's `k`"),
        ("match_rate", ".all(1)", "", "both of its digits"),
        ("exact_sweep", "patched - clean", "patched", "no intervention"),
        ("estimated_sweep", ".sum((0, 2))", ".sum(2).mean(0)", "Sum over the examples"),
    ],
    "learn/study": [
        ("largest_of_three", "[*triple, 10]", "triple", "then the separator"),
        ("largest_of_three", "range(10)", "range(9)", "Yours has 504"),
        ("prediction", "> 0.5", "> 0.2", "Chance, at 0.25"),
        ("prediction", "clearly ", "", "with `clearly`"),
        ("looks", "inputs[:, :3]", "inputs", "weight on itself"),
        ("follows", "== values[:, 1]", "== positions[:, 1]", "not with its position"),
        ("follows", ", [ForceAttention(0, [3], positions[:, 1:2])]", "", "Pass the intervention"),
        ("null_control", "in seeds", "in range(len(seeds))", "seeds that are given"),
    ],
}


@cache
def tagged(lesson, tag):
    return [cell.source for cell in read_source(lesson).cells if tag in tags(cell)]


@cache
def solved(lesson):
    namespace = {"__name__": __name__}
    for source in (*tagged(lesson, "set-up"), *tagged(lesson, SOLUTION)):
        exec(source, namespace)
    return namespace


class Student:
    """In a lesson whose exercises are all solved, until one is written again."""

    def __init__(self, lesson, shown):
        self.namespace, self.shown = solved(lesson), shown
        names = self.namespace["check"].checks
        self.stubs = dict(zip(names, tagged(lesson, EXERCISE), strict=True))
        self.solutions = dict(zip(names, tagged(lesson, SOLUTION), strict=True))
        for source in self.solutions.values():
            exec(source, self.namespace)

    def tries(self, name, source=""):
        exec(source, self.namespace)
        self.namespace["check"](name)
        return repr(self.shown.pop())


@pytest.fixture
def student(lesson, monkeypatch):
    shown = []
    monkeypatch.setattr(cell_outputs, "display", shown.append)
    return Student(lesson, shown)


@pytest.mark.parametrize("lesson", lessons())
def test_each_solution_passes_and_each_stub_is_told_so_and_lent_one(lesson, student):
    assert {name for name, *_ in MISTAKES[lesson]} == set(student.stubs)
    for number, (name, stub) in enumerate(student.stubs.items(), 1):
        assert f"`{name}` is not written yet" in student.tries(name, stub)
        student.namespace["check"].checks[name](student.namespace[name])  # what was lent works
        assert "not written yet" in student.tries(name)  # and is not taken for the student's
        right = f"**Exercise {number}:** ✓ `{name}` is right."
        assert student.tries(name, student.solutions[name]) == right


@pytest.mark.parametrize(
    ("lesson", "name", "right", "wrong", "advice"),
    [(lesson, *mistake) for lesson, own in MISTAKES.items() for mistake in own],
)
def test_a_mistake_is_named_and_the_students_code_stays(student, name, right, wrong, advice):
    assert right in student.solutions[name]
    said = student.tries(name, student.solutions[name].replace(right, wrong))
    assert "✗" in said
    assert advice in said
    assert student.tries(name) == said


@pytest.mark.parametrize("lesson", ["learn/transformer"])
def test_an_earlier_stub_is_named_and_the_later_answer_is_kept(student):
    answer = student.namespace["block"]
    assert "calls `layer_norm`" in student.tries("block", student.stubs["layer_norm"])
    assert student.namespace["block"] is answer


@pytest.mark.parametrize("lesson", ["learn/transformer"])
def test_another_right_answer_passes(student):
    source = "def embed(tokens, table): return torch.stack([table[each] for each in tokens])"
    assert "✓" in student.tries("embed", source)
