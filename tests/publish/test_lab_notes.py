"""Every sentence of the labs' notes, held against its result. One page each, and no redrawing.

Each table has a pattern for every sentence that a lab can say, and what must be true for it to be
said. The truth is worked out here, from the tokens that were written.
"""

import json
import re
from itertools import product
from statistics import median
from types import SimpleNamespace

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("engine", ["chromium"], scope="module")]

# Every seed, under every pair of a list's preset and an experiment of the menu.
SORTING_RESULTS = """async () => {
  const results = [];
  for (const [name, each] of GROUPS) {
    await Promise.all(each.models.map((entry) => new Promise((load) =>
      document.head.append(html("script", {src: weightsScript(entry), load})))));
    const held = LAB_DATA.types.map((type) => seedsOf(each, type));
    group = each;
    const lists = lab.presets.List.map(([, preset]) => preset().list);
    const cases = [...byId("experiment").options].map(({value}) => ({experiment: value}));
    for (const index of range(Math.max(...held.map((seeds) => seeds.length)))) {
      const seeds = held.filter((own) => own.length).map((own) => own[index % own.length]);
      for (const list of lists) {
        const [first, second, third] = ascending(list.split(" ").map(Number)).map(String);
        const hints = [first, third].map((decoy) => ({experiment: HINT, after: second, decoy}));
        for (const state of [...cases, ...(index ? [] : hints)]) {
          if (state.experiment === "swap" && seeds.length < 2) continue;
          const given = {group: name, seeds: seeds.join(" "), list, ...state};
          const reader = new Reader(complete(given));
          const chosen = read(reader);
          if (reader.problems.length) throw new Error(reader.problems);
          const result = runExperiment(chosen);
          const tops = (run, layer) => run.rows[layer].slice(result.values.length).map((row) =>
            result.values[argmax(row.pattern[0].slice(0, result.values.length))]);
          const models = result.outcomes.map((outcome) => ({
            ...each.models.find(({seed}) => seed === outcome.model.seed),
            unpacked: null,
            written: outcome.written,
            untouched: outcome.untouched,
            own_tops: tops(outcome.model.baseline.run, 0),
            second_tops: tops(outcome.run, 1),
            step_note: markedStepNote(result, outcome),
          }));
          const {experiment, values, after, decoy} = chosen;
          const notes = notesOn(result, each.length);
          const {length} = each;
          results.push({name, length, experiment, values, after, decoy, models, notes});
        }
      }
    }
  }
  return JSON.stringify(results);
}"""
MODEL = r"(?:single|two)-stage"
TOP = r", and its attention 2’s top input is (\d+) \([\d.]+%\)\."
# `m` is the model that the sentence names, or else the one that was named last.
SORTING_TRUTHS = {
    rf"On this list, the {MODEL} model is ahead by (\d+) steps?\.": lambda m, lead: (
        m.right - m.other.right == lead > 0
    ),
    r"The scores are equal, so .*": lambda m: m.right == m.other.right,
    rf"The {MODEL} model keeps its score\.": lambda m: m.change == 0,
    rf"The {MODEL} model loses (\d+) steps?\.": lambda m, count: -m.change == count > 0,
    rf"The {MODEL} model gains (\d+) steps?\.": lambda m, count: m.change == count > 0,
    r"Its type comes from random lists of (\d+), of which it sorts ([\d.]+)% .*": lambda m, k, p: (
        k == m.length and abs(p - 100 * m.ablated_accuracy) < 0.051
    ),
    r"The median gap is ([\d.]+) where it is wrong, and ([\d.]+) where .*": lambda m, *medians: (
        medians == (median(m.gaps[False]), median(m.gaps[True]))
    ),
    r"Attention 1 .* at (\d+) steps? in the single.* at (\d+) steps? in the two.*": (
        lambda m, *counts: counts == (m.aim, m.other.aim)
    ),
    rf"The better aim helps the {MODEL} model\.": lambda m: m.change > 0 and m.other.aim > m.aim,
    rf"The worse aim harms the {MODEL} model\.": lambda m: m.change < 0 and m.other.aim < m.aim,
    rf"The {MODEL} model gains, with no better .*": lambda m: m.change > 0 and m.other.aim <= m.aim,
    rf"The {MODEL} model loses, with no worse .*": lambda m: m.change < 0 and m.other.aim >= m.aim,
    r"The hint, (\d+), is (\d+) values? too far\.": lambda m, hint, count: (
        hint == m.decoy and sum(m.successor < value <= hint for value in m.values) == count > 0
    ),
    r"The hint, (\d+), is already written\.": lambda m, hint: m.decoy == hint <= m.after,
    r"The hint, (\d+), is the successor, .*": lambda m, hint: m.decoy == hint == m.successor,
    rf"The {MODEL} model repairs it{TOP}": lambda m, top: (
        m.token == m.successor != m.decoy and top == m.top
    ),
    rf"The {MODEL} model does not repair it{TOP}": lambda m, top: (
        m.successor not in (m.token, m.decoy) and top == m.top
    ),
    rf"The {MODEL} model follows it{TOP}": lambda m, top: m.token == m.decoy and top == m.top,
    rf"The {MODEL} model does not follow it{TOP}": lambda m, top: (
        m.token != m.decoy and top == m.top
    ),
    r"Attention 2 is frozen at its clean output\.": lambda m: m.experiment == "hijack-direct",
    rf"The hijack leaves the {MODEL} model’s answer unchanged\.": lambda m: m.token == m.alone,
    rf"The hijack fools the {MODEL} model\.": lambda m: m.token == m.decoy != m.alone,
    rf"The hijack moves the {MODEL} model, but .*": lambda m: m.token not in (m.decoy, m.alone),
}


def assert_true(sentence, truths, facts):
    """Returns the pattern, of which there must be exactly one."""
    matches = [match for pattern in truths if (match := re.fullmatch(pattern, sentence))]
    assert len(matches) == 1, sentence
    pattern = matches[0].re.pattern
    assert truths[pattern](facts, *map(float, matches[0].groups())), (sentence, facts)
    return pattern


def facts_of(result, model):
    m, in_order = SimpleNamespace(**result | model), sorted(result["values"])
    m.right, intact, m.aim = (
        sum(value == right for value, right in zip(values, in_order, strict=True))
        for values in (m.written, m.untouched, m.own_tops)
    )
    m.change, m.gaps = m.right - intact, {False: [], True: []}
    for step in range(1, len(in_order)):
        m.gaps[m.written[step] == in_order[step]].append(in_order[step] - in_order[step - 1])
    if m.after is not None:
        step = in_order.index(m.after) + 1
        m.successor, m.token = in_order[step], m.written[step]
        m.alone, m.top = m.untouched[step], m.second_tops[step]
    return m


def step_note(m):
    if m.after is None:
        return ""
    forced = "the hinted value" if m.experiment == "hijack-first" else "the decoy"
    what = {m.decoy: forced, m.successor: "the successor"}
    token, alone = ("SEP" if each == m.separator else each for each in (m.token, m.alone))
    slip = "" if m.alone == m.successor else f" Left alone, it writes {alone}."
    verdict = what.get(token, f"but {m.successor} is right")
    return f"After {m.after} it writes {token}, {verdict}.{slip}"


def test_every_sorting_note_is_true_of_its_result(visit):
    page, said, seen = visit("book/lab/sorting"), set(), set()
    page.wait_for_selector("#lab")
    for result in json.loads(page.evaluate(SORTING_RESULTS)):
        models = {model["type"]: facts_of(result, model) for model in result["models"]}
        for m, other in zip(models.values(), reversed(models.values()), strict=True):
            m.other = other
            seen.add((m.name, m.seed))
            assert m.step_note == step_note(m)
            if m.experiment != "none":
                assert any(f"{m.type} model" in note for note in m.notes)
        subject = next(iter(models.values()))
        for note in result["notes"]:
            if named := re.search(f"({MODEL}) model", note):
                subject = models[named[1]]
            pattern = assert_true(note, SORTING_TRUTHS, subject)
            if result["name"] == "sorting/main":
                said.add(pattern)
    held = "[...GROUPS].flatMap(([name, {models}]) => models.map(({seed}) => [name, seed]))"
    assert seen == set(map(tuple, page.evaluate(held)))
    assert len(said) >= 18  # the small models alone bring out most kinds of sentence


# Each preset's donor and an arbitrary one, with whatever a model might write.
DIGIT_RESULTS = """(sources) => JSON.stringify(sources.flatMap((fields) => {
  const source = query(...fields);
  if (!exists(source)) return [];
  const donors = Object.keys(FIELDS).flatMap((field) =>
    [bestDonor(field, source), donorsWithAnother(field, source, 7)[0] ?? source]);
  donors.push(source, query(212, 7, (source.place + 1) % 3));
  return donors.flatMap((donor) => {
    const moved = atDonorsPlace(source, donor).answer;
    const answers = new Set([source.answer, donor.answer, moved, byQuotient(source, donor), "77"]);
    return [...answers].flatMap((written) => [source.answer, "77"].map((untouched) => {
      const result = {source, donor, written, untouched, patched: LAYERS};
      return {...result, note: conclusion(result)};
    }));
  });
}))"""
CANNOT = "cannot tell whether the outputs use the quotient: "
WOULD = r"Outputs that used the donor’s quotient, (\d+), would write (\d+)\. "
DIGIT_TRUTHS = {
    "": lambda r: r.other_place,
    r"The donor is the source itself\.": lambda r: r.source == r.donor,
    r"The donor is the source itself\. No other base .*": lambda r: not donors_of(r.source, 1),
    r"This query cannot tell .* wrong even when left alone\.": lambda r: r.untouched != r.answer,
    rf"This donor {CANNOT}.*\. Try another [NB]\.": lambda r: not r.tells and another_tells(r),
    rf"This query {CANNOT}.*, and no other [NB] would help\.": lambda r: not another_tells(r),
    rf"{WOULD}These do\.": lambda r, *would: r.tells and would == r.would and r.written == would[1],
    rf"{WOULD}These write something else\.": lambda r, *would: (
        would == r.would and r.written not in (r.answer, would[1])
    ),
    rf"{WOULD}These still write (\d+), so here they do not use .*": lambda r, q, digit, still: (
        r.tells and (q, digit) == r.would and still == r.written == r.untouched == r.answer != digit
    ),
    r"This donor cannot tell whether the outputs take the place: .*": lambda r: (
        r.other_place and r.moved == r.answer
    ),
    r"So the outputs do read D_ones\. .*": lambda r: r.written == r.moved == r.would[1] != r.answer,
    r"So the outputs take the donor’s place .*": lambda r: (
        r.written == r.moved and r.written not in (r.answer, r.would[1])
    ),
}


def quotient(number, base, place):
    return number // base**place


def digit(number, base, place):
    return quotient(number, base, place) % base


def tells(source, donor):
    return digit(*source) not in (digit(*donor), quotient(*donor) % source[1])


def donors_of(source, field):
    """With another N or B. A number has a place for each of its digits, and one more."""
    values = range(1000) if field == 0 else range(2, 31)
    donors = [(*source[:field], value, *source[field + 1 :]) for value in values]
    return [(n, b, d) for n, b, d in donors if (d < 2 or n >= b ** (d - 1)) and (n, b, d) != source]


def another_tells(r):
    field = int(r.source[0] == r.donor[0])
    return any(tells(r.source, donor) for donor in donors_of(r.source, field))


def test_every_digit_conclusion_is_true_of_its_result(visit):
    page, said = visit("book/lab/digits"), set()
    sources = list(product((0, 100, 586, 917, 999), (2, 7, 22, 30), (0, 1, 2, 3, 9)))
    for result in json.loads(page.evaluate(DIGIT_RESULTS, sources)):
        source, donor = (
            tuple(result[role][field] for field in ("number", "base", "place"))
            for role in ("source", "donor")
        )
        facts = SimpleNamespace(
            source=source,
            donor=donor,
            written=int(result["written"]),
            untouched=int(result["untouched"]),
            answer=digit(*source),
            moved=digit(*source[:2], donor[2]),
            would=(quotient(*donor), quotient(*donor) % source[1]),
            tells=tells(source, donor),
            other_place=source[2] != donor[2],
        )
        note = result["note"]
        said.add(assert_true(note, DIGIT_TRUTHS, facts))
        if equal := re.search(r"both quotients are (\d+)", note):
            assert quotient(*source) == quotient(*donor) == int(equal[1])
        if equal := re.search(r"both answers are (\d+)", note):
            assert digit(*source) == digit(*donor) == int(equal[1])
    assert said == set(DIGIT_TRUTHS)
