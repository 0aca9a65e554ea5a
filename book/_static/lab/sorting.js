// The sorting lab: its state, its experiments and its presets.
"use strict";

const seedsOf = (type) => LAB_DATA.models.filter((each) => each.type === type).map(({ seed }) => seed);
const ascending = (values) => [...values].sort((a, b) => a - b);
const unpacked = new Map();

function sorter(seed) {
  if (!unpacked.has(seed)) unpacked.set(seed, unpack(LAB_DATA.models.find((each) => String(each.seed) === seed)));
  return unpacked.get(seed);
}

function readList(reader) {
  const bad = (message) => reader.refuse("list", message);
  const text = plain(reader.state.list).replace(/^[[(](.*)[\])]$/s, "$1");
  if (/\d\s+-\d/.test(text)) return bad("Values cannot be negative. Write a range as 10-25.");
  const values = new Set();
  for (const item of text.replace(/(\d)\s*(?:-|–|\.\.)\s*(?=\d)/g, "$1-").split(/[\s,;]+/).filter(Boolean)) {
    const span = /^(\d+)(?:-(\d+))?$/.exec(item);
    if (!span) return bad(`${quoted(item)} is not a whole number from 0 up, or a range such as 10-25.`);
    const [first, last] = [Number(span[1]), Number(span[2] ?? span[1])];
    if (Math.max(first, last) >= VOCAB) return bad(`${quoted(item)} is past the largest value, ${VOCAB - 1}.`);
    if (last < first) return bad(`The range ${quoted(item)} runs backwards.`);
    for (let value = first; value <= last; value++) {
      if (values.has(value)) return bad(`${value} appears twice. These models sort distinct values.`);
      values.add(value);
    }
  }
  return values.size ? [...values] : bad("The list needs at least one value.");
}

const readLength = (reader) => reader.wholeNumber("length", "The length", 1, VOCAB);

function checkLength(reader, values) {
  if (!("length" in reader.state)) reader.state.length = String(values?.length ?? "");
  else if (![null, values?.length].includes(readLength(reader)) && values) {
    reader.refuse("length", `The list has ${values.length} values. Draw a new one, or edit it.`);
  }
}

const tokensOf = (values) => [...values, VOCAB, ...ascending(values).slice(0, -1)];

function hijackOf(values, after, decoy) {
  const step = ascending(values).indexOf(after) + 1;
  return { step, after, decoy, query: values.length + step, key: values.indexOf(decoy) };
}

function interventions(experiment, hijack, cleanRun, otherRun) {
  const force = (layer) => ({ kind: "ForceAttention", layer, query: hijack.query, key: hijack.key });
  return {
    none: () => [],
    off: () => [{ kind: "RemoveAttention", layer: 1 }],
    swap: () => [{ kind: "Transplant", layer: 0, donor: otherRun() }],
    "hijack-direct": () => [force(0), { kind: "Freeze", layer: 1, clean: cleanRun() }],
    "hijack-first": () => [force(0)],
    "hijack-second": () => [force(1)],
  }[experiment]();
}

// Try every step with a decoy one to three values too far, and take one at which the model is fooled.
function aim(values, experiment, model) {
  const [sorted, tokens] = [ascending(values), tokensOf(values)];
  const clean = new Run(model, tokens);
  const tries = [2, 3, 4].flatMap((ahead) => sorted.slice(ahead).map((decoy, i) => hijackOf(values, sorted[i], decoy)));
  const fooled = tries.filter(
    (each) =>
      argmax(clean.logits[each.query]) !== each.decoy &&
      clean.writesInstead(each.query, each.after, interventions(experiment, each, () => clean)) === each.decoy,
  );
  const note = `On this list, a nearby decoy fools the two-stage model in ${fooled.length} of ${tries.length} tries.`;
  return { ...(fooled[0] ?? tries[0] ?? { after: sorted[0], decoy: sorted[0] }), note };
}

function readHijack(reader, values, experiment, seed) {
  if (values.length < 2) return reader.refuse("list", "A hijack needs at least two values.");
  const aimed = aim(values, experiment, sorter(seed));
  const [after, decoy] = [["after", "The current value"], ["decoy", "The decoy"]].map(([id, name]) => {
    reader.state[id] ??= String(aimed[id]);
    const value = reader.wholeNumber(id, name, 0, VOCAB - 1);
    return value === null || values.includes(value) ? value : reader.refuse(id, `${name} must be in the list, and ${value} is not.`);
  });
  if (after === Math.max(...values)) reader.refuse("after", `Nothing is written after ${after}, the largest value.`);
  return { ...hijackOf(values, after, decoy), note: aimed.note };
}

function read(reader) {
  const [values, experiment] = [readList(reader), reader.option("experiment")];
  const seeds = Object.fromEntries(LAB_DATA.types.map((type) => [type, reader.option(`seed-${type}`)]));
  checkLength(reader, values);
  byId("hijack").hidden = !experiment?.startsWith("hijack");
  const aimable = !byId("hijack").hidden && values && seeds["two-stage"];
  return { values, experiment, seeds, hijack: aimable ? readHijack(reader, values, experiment, seeds["two-stage"]) : null };
}

function showExperiment({ values, experiment, seeds, hijack }) {
  const tokens = tokensOf(values);
  for (const type of LAB_DATA.types) {
    const [model, other] = [type, LAB_DATA.types.find((each) => each !== type)].map((each) => sorter(seeds[each]));
    const edits = interventions(experiment, hijack, () => new Run(model, tokens), () => new Run(other, tokens));
    const run = new Run(model, tokens, edits);
    showSorter(type, run, values, ascending(values), hijack, experiment === "off");
  }
  const offLength =
    `The types are told apart at the training length, ${LAB_DATA.length}. At other lengths ` +
    "a single-stage model may miss attention 2 as well, so try “The training length”.";
  const remarks = {
    off: values.length === LAB_DATA.length ? "" : offLength,
    swap: "Each model keeps all its weights, and uses the other’s attention-1 pattern.",
  };
  show("remark", remarks[experiment] ?? hijack?.note ?? "");
}

// The length and the aim follow a new list, whether it was typed, pasted or drawn.
const FOLLOWING = { length: null, after: null, decoy: null };
const newList = (values) => ({ ...FOLLOWING, list: values.join(" ") });

function randomList(text) {
  const [length, pool] = [readLength(new Reader({ length: text })), range(VOCAB)];
  const values = range(length ?? 0).map(() => pool.splice(Math.floor(Math.random() * pool.length), 1)[0]);
  return { ...(length ? newList(values) : {}), length: text };
}

function follow(id, text) {
  if (id === "list") return FOLLOWING;
  if (id === "length") return randomList(text);
  // Once one half of the aim is the reader's, the other stays as it is shown.
  return ["after", "decoy"].includes(id) ? { after: byId("after").value, decoy: byId("decoy").value } : {};
}

const { long_list: longList, short_list: shortList } = LAB_DATA;
const intervene = (experiment) => () => ({ experiment, after: null, decoy: null });

for (const type of LAB_DATA.types) setOptions(`seed-${type}`, seedsOf(type).map((seed) => [seed, seed]));
byId("draw").addEventListener("click", () => change(randomList(byId("length").value)));
startLab({
  defaults: {
    list: longList.join(" "),
    experiment: "none",
    ...Object.fromEntries(LAB_DATA.types.map((type) => [`seed-${type}`, String(seedsOf(type)[0])])),
  },
  read,
  follow,
  show: (experiment) => {
    showPopulation();
    if (experiment) showExperiment(experiment);
  },
  presets: {
    List: [
      ["A long list", () => newList(longList)],
      ["The training length", () => newList(shortList)],
      ["Consecutive values", () => newList(shortList.map((value) => 40 + ascending(shortList).indexOf(value)))],
    ],
    Experiment: [
      ["No intervention", intervene(null)],
      ["Attention 2 off", intervene("off")],
      ["Swap attention 1", intervene("swap")],
      ["Hijack attention 1", intervene("hijack-direct")],
      ["Hijack attention 2", intervene("hijack-second")],
    ],
  },
});
