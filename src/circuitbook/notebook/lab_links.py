"""Links that open a case in a lab, made from its interventions, so that they change with it."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

from IPython.display import display
from torch import Tensor

from circuitbook import interventions as edits
from circuitbook.hooks import Intervention, attn
from circuitbook.models.file import TrainedModel
from circuitbook.notebook.cell_outputs import Output
from circuitbook.tasks.digit_prompts import D_ONES, OUTPUTS, TOKENS
from circuitbook.training.groups import conditions

HELD: dict[str, Sequence[int] | None] = {
    "digits/main": [0],
    "sorting/main": None,
    "sorting/paper-size-unsteered": [0, 2],
    "sorting/mechanism": None,
}
"""The seeds that the labs hold: the chapters' examples, or with None the whole group."""
Edits = Sequence[Intervention] | str
Case = tuple[Tensor, Edits] | tuple[Tensor, Edits, int]
State = dict[str, Any] | None


def _query(role: str, tokens: Tensor) -> dict[str, int] | None:
    text = "".join(TOKENS[token] for token in tokens[0, : OUTPUTS[0]])
    if text[0] + text[4] + text[7] != "NBD":
        return None
    return {f"{role}-n": int(text[1:4]), f"{role}-b": int(text[5:7]), f"{role}-d": int(text[8])}


def _digit_state(
    model: TrainedModel, tokens: Tensor, own: Sequence[Any], after: int | None = None
) -> State:
    if after is not None:
        raise ValueError("only the sorting lab can mark a step")
    source, every = _query("source", tokens), tuple(range(model.config.n_layers))
    kinds = {type(edit) for edit in own}
    if not source or not kinds <= {edits.BlockEdge, edits.PatchKeyValue}:
        return None
    if any(edit.heads is not None for edit in own):
        return None
    if edits.PatchKeyValue not in kinds:
        cuts = [f"{e.source}-{to}-{layer}" for e in own for to in e.targets for layer in e.layers]
        return source | ({"cuts": " ".join(cuts)} if cuts else {})
    patch = own[0]
    where = "all" if patch.layers == every else None if patch.layers[1:] else patch.layers[0]
    if own[1:] or (patch.source, patch.targets) != (D_ONES, OUTPUTS) or where is None:
        return None
    return (donor := _query("donor", patch.donor)) and source | donor | {"patch": where}


def _forced_step(row: list[int], length: int, own: Sequence[Any]) -> State:
    """A hint or a hijack: one output step is forced onto one value of the list."""
    force, *rest = own
    if type(force) is not edits.ForceAttention or force.keys.numel() != 1:
        return None
    names = {"first": (0, []), "direct": (0, [edits.Freeze(attn(1))]), "second": (1, [])}
    name = next((name for name in names if names[name] == (force.layer, rest)), None)
    query, key = force.queries[0], int(force.keys)
    if not name or not key < length < query < 2 * length or length < 3:
        return None
    is_hint, successor = name == "first", sorted(row[:length])[query - length]
    if row[key] == successor and not is_hint:
        return None
    return {"experiment": f"hijack-{name}", "after": row[query], "decoy": row[key]}


def _sorting_state(
    model: TrainedModel, tokens: Tensor, own: Sequence[Any], after: int | None = None
) -> State:
    row = tokens[0].tolist()
    values = row[: row.index(model.n_tokens - 1)]
    experiment: State
    if isinstance(own, str):
        experiment = {"experiment": own}
    elif list(own) in ([], [edits.RemoveAttention(1)]):
        experiment = {"experiment": "off" if own else "none"}
    elif not (experiment := _forced_step(row, len(values), own)):
        return None
    if after is not None:
        if after not in sorted(values)[:-1]:
            raise ValueError(f"no step follows {after}: name a listed value below the largest")
        if experiment.setdefault("after", int(after)) != after:
            raise ValueError(f"the forced step is after {experiment['after']}, not after {after}")
    return {"list": " ".join(map(str, values))} | experiment


def in_lab(models: Sequence[TrainedModel], cases: Mapping[str, Case]) -> None:
    """Link each named case, `(tokens, interventions)` with one row of tokens, that a lab can run.

    In place of the interventions, a case can name one of the sorting lab's experiments. That lab
    marks the step at which a `ForceAttention` acts. To mark a step in any other case, add the value
    that the step follows: `(tokens, interventions, value)`.
    """
    for group, seeds in HELD.items():
        held, lab = conditions(group, "laptop", seeds)[0], group.split("/")[0]
        if not all(m.card.recipe.key == held.recipe.key and m.seed in held.seeds for m in models):
            continue
        read = _digit_state if lab == "digits" else _sorting_state
        which = {"group": group, "seeds": " ".join(str(model.seed) for model in models)}
        states = {name: read(models[0], *case) for name, case in cases.items()}
        links = {
            name: f"../lab/{lab}.html?{urlencode(state | (which if lab == 'sorting' else {}))}"
            for name, state in states.items()
            if state
        }
        if links:
            text = f"On the site, [the lab](../../book/lab/{lab}.md) opens: {'; '.join(links)}."
            forms = {"text/markdown": text, "text/plain": " ".join(links.values())}
            display(Output(forms, {"name": "lab", "links": links}))
