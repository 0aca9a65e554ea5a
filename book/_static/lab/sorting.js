// The sorting lab: its fields, its experiments and its presets.
"use strict";

const unpacked = new Map();

function chosenModel(type) {
  const entry = LAB_DATA.models.find(({ seed }) => seed === Number(byId(`seed-${type}`).value));
  if (!unpacked.has(entry)) unpacked.set(entry, unpack(entry));
  return unpacked.get(entry);
}

function readList() {
  const bad = (message) => new BadInput("list", message);
  const text = typed("list").replace(/^[[(](.*)[\])]$/s, "$1");
  if (/\d\s+-\d/.test(text)) throw bad("Values cannot be negative. Write a range as 10-25.");
  const values = new Set();
  for (const item of text.replace(/(\d)\s*(?:-|–|\.\.)\s*(?=\d)/g, "$1-").split(/[\s,;]+/).filter(Boolean)) {
    const span = /^(\d+)(?:-(\d+))?$/.exec(item);
    if (!span) throw bad(`${quoted(item)} is not a whole number from 0 up, or a range such as 10-25.`);
    const [first, last] = [Number(span[1]), Number(span[2] ?? span[1])];
    if (Math.max(first, last) >= VOCAB) throw bad(`${quoted(item)} is past the largest value, ${VOCAB - 1}.`);
    if (last < first) throw bad(`The range ${quoted(item)} runs backwards.`);
    for (let value = first; value <= last; value++) {
      if (values.has(value)) throw bad(`${value} appears twice. These models sort distinct values.`);
      values.add(value);
    }
  }
  if (!values.size) throw bad("The list needs at least one value.");
  return [...values];
}

function readHijack(values, sorted) {
  const [after, decoy] = [["after", "The current value"], ["decoy", "The decoy"]].map(([id, name]) => {
    const value = wholeNumber(id, name, 0, VOCAB - 1);
    if (!values.includes(value)) throw new BadInput(id, `${name} must be in the list, and ${value} is not.`);
    return value;
  });
  const step = sorted.indexOf(after) + 1;
  if (step === sorted.length) throw new BadInput("after", `Nothing is written after ${after}, the largest value.`);
  return { step, after, decoy, query: values.length + step, key: values.indexOf(decoy) };
}

function interventions(experiment, hijack, cleanRun) {
  const force = (layer) => ({ kind: "ForceAttention", layer, query: hijack.query, key: hijack.key });
  return {
    none: () => [],
    off: () => [{ kind: "RemoveAttention", layer: 1 }],
    "hijack-direct": () => [force(0), { kind: "Freeze", layer: 1, clean: cleanRun() }],
    "hijack-first": () => [force(0)],
    "hijack-second": () => [force(1)],
  }[experiment]();
}

function update() {
  const experiment = byId("experiment").value;
  byId("hijack").hidden = !experiment.startsWith("hijack");
  showPopulation();
  const values = readList();
  const sorted = [...values].sort((a, b) => a - b);
  const hijack = byId("hijack").hidden ? null : readHijack(values, sorted);
  const tokens = [...values, VOCAB, ...sorted.slice(0, -1)];
  for (const type of LAB_DATA.types) {
    const model = chosenModel(type);
    const run = new Run(model, tokens, interventions(experiment, hijack, () => new Run(model, tokens)));
    showSorter(type, run, values, sorted, hijack, experiment === "off");
  }
}

// Aim a hijack at the value after the right one, from the step with the narrowest or widest gap.
function aim(values, pickGap = Math.min) {
  const sorted = [...values].sort((a, b) => a - b);
  const gaps = sorted.slice(0, -2).map((value, i) => sorted[i + 1] - value);
  const at = Math.max(0, gaps.indexOf(pickGap(...gaps)));
  setFields({ after: sorted[at], decoy: sorted[at + 2] ?? sorted[0] });
}

// A new list needs a new aim, unless it still holds both values.
function keepAim() {
  unlessBad(() => {
    const values = readList();
    if (!["after", "decoy"].every((id) => values.includes(Number(typed(id))))) aim(values);
  });
}

function drawList() {
  unlessBad(() => {
    const [length, pool] = [wholeNumber("length", "The length", 1, VOCAB), range(VOCAB)];
    byId("list").value = range(length).map(() => pool.splice(Math.floor(Math.random() * pool.length), 1)).join(" ");
    keepAim();
    changed();
  });
}

function preset(values, experiment, pickGap) {
  return () => {
    setFields({ list: values.join(" "), length: values.length, experiment });
    aim(values, pickGap);
  };
}

for (const type of LAB_DATA.types) {
  setOptions(`seed-${type}`, LAB_DATA.models.filter((each) => each.type === type).map(({ seed }) => [seed, seed]));
}
byId("draw").addEventListener("click", drawList);
byId("list").addEventListener("input", keepAim);
byId("length").addEventListener("keydown", (event) => event.key === "Enter" && drawList());
const { long_list: longList, short_list: shortList } = LAB_DATA;
startLab(
  [
    ["A long list", preset(longList, "none")],
    ["The training length", preset(shortList, "none")],
    ["Attention 2 off", preset(shortList, "off")],
    ["Consecutive values", preset(shortList.map((value) => 40 + shortList.filter((v) => v < value).length), "none")],
    ["Hijack attention 1", preset(shortList, "hijack-direct")],
    ["Hijack attention 2", preset(shortList, "hijack-second", Math.max)],
  ],
  update,
);
