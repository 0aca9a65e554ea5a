// The sorting lab: its state, its experiments and its presets.
"use strict";

const GROUPS = new Map(Object.entries(LAB_DATA.groups));
const [FIRST_GROUP] = GROUPS.keys();
const groupIn = (state) => GROUPS.get(state.group) ?? GROUPS.get(FIRST_GROUP);
const seedsOf = (own, type) => own.models.filter((each) => each.type === type).map(({ seed }) => String(seed));
const ascending = (values) => [...values].sort((a, b) => a - b);
let group = groupIn({}); // the one on show

function sorter(seed) {
  const entry = group.models.find((each) => String(each.seed) === seed);
  return (entry.unpacked ??= { ...entry, ...unpack(entry) });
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
    if (Math.max(first, last) >= group.vocab) return bad(`${quoted(item)} is past the largest value, ${group.vocab - 1}.`);
    if (last < first) return bad(`The range ${quoted(item)} runs backwards.`);
    for (let value = first; value <= last; value++) {
      if (values.has(value)) return bad(`${value} appears twice. These models sort distinct values.`);
      values.add(value);
    }
  }
  return values.size ? [...values] : bad("The list needs at least one value.");
}

const readLength = (reader) => reader.wholeNumber("length", "The length", 1, group.vocab);

function checkLength(reader, values) {
  if (!("length" in reader.state)) reader.state.length = String(values?.length ?? "");
  else if (![null, values?.length].includes(readLength(reader)) && values) {
    reader.refuse("length", `The list has ${values.length} values. Draw a new one, or edit it.`);
  }
}

const tokensOf = (values) => [...values, group.vocab, ...ascending(values).slice(0, -1)];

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
  return { ...(fooled[0] ?? tries[0]), note };
}

function readHijack(reader, values, experiment, seed) {
  if (values.length < 3) return reader.refuse("list", "A hijack needs three values: the current one, its successor and a decoy.");
  const aimed = aim(values, experiment, sorter(seed));
  const [after, decoy] = [["after", "The current value"], ["decoy", "The decoy"]].map(([id, name]) => {
    reader.state[id] ??= String(aimed[id]);
    const value = reader.wholeNumber(id, name, 0, group.vocab - 1);
    return value === null || values.includes(value) ? value : reader.refuse(id, `${name} must be in the list, and ${value} is not.`);
  });
  const successor = ascending(values).find((value) => value > after);
  if (after !== null && successor === undefined) reader.refuse("after", `Nothing is written after ${after}, the largest value.`);
  if (after !== null && decoy === successor) reader.refuse("decoy", `${decoy} is the right answer after ${after}, so it is no decoy.`);
  return { ...hijackOf(values, after, decoy), gap: successor - after, note: aimed.note };
}

function read(reader) {
  reader.option("group");
  group = groupIn(reader.state);
  const seeds = {};
  for (const type of LAB_DATA.types) {
    const held = seedsOf(group, type);
    if ([...byId(`seed-${type}`).options].map(({ value }) => value).join() !== held.join()) {
      setOptions(`seed-${type}`, held.map((seed) => [seed, seed]));
    }
    for (const part of byId("lab").querySelectorAll(`[data-type=${type}]`)) part.hidden = !held.length;
    if (held.length) seeds[type] = reader.option(`seed-${type}`);
  }
  const [values, experiment] = [readList(reader), reader.option("experiment")];
  checkLength(reader, values);
  if (experiment === "swap" && Object.keys(seeds).length < 2) {
    reader.refuse("experiment", "A swap needs a model of each type, and the lab holds only one of these.");
  }
  byId("hijack").hidden = !experiment?.startsWith("hijack");
  const aimable = !byId("hijack").hidden && values && seeds["two-stage"];
  return { values, experiment, seeds, hijack: aimable ? readHijack(reader, values, experiment, seeds["two-stage"]) : null };
}

function showExperiment({ values, experiment, seeds, hijack }) {
  const [tokens, sorted, scores] = [tokensOf(values), ascending(values), {}];
  const clean = Object.fromEntries(Object.entries(seeds).map(([type, seed]) => [type, new Run(sorter(seed), tokens)]));
  for (const [type, intact] of Object.entries(clean)) {
    const other = Object.values(clean).find((each) => each !== intact);
    const edits = interventions(experiment, hijack, () => intact, () => other);
    const run = edits.length ? new Run(intact.model, tokens, edits) : intact;
    scores[type] = showSorter(type, run, intact, values, sorted, hijack, experiment);
  }
  show("remark", remarksOn(experiment, sorted, hijack, scores["single-stage"], scores["two-stage"]).filter(Boolean).join(" "));
}

// The length follows any new list. The aim follows one that was drawn, and stays with one that is edited.
const UNAIMED = { after: null, decoy: null };
const newList = (values) => ({ ...UNAIMED, length: null, list: values.join(" ") });

function randomList(text) {
  const [length, pool] = [readLength(new Reader({ length: text })), range(group.vocab)];
  const values = range(length ?? 0).map(() => pool.splice(Math.floor(Math.random() * pool.length), 1)[0]);
  return { ...(length ? newList(values) : {}), length: text };
}

function follow(id, text) {
  if (id === "list") return { length: null };
  if (id === "length") return randomList(text);
  if (id === "group") return { ...newList([]), list: null, seeds: null, "seed-single-stage": null, "seed-two-stage": null };
  // Once one half of the aim is the reader's, the other stays as it is shown.
  return ["after", "decoy"].includes(id) ? { after: byId("after").value, decoy: byId("decoy").value } : {};
}

// A chapter's link names its `seeds`, without their types.
function defaults(given) {
  const [own, named] = [groupIn(given), given.seeds?.split(" ") ?? []];
  const seedOf = (held) => held.find((seed) => named.includes(seed)) ?? held[0] ?? "";
  const seeds = LAB_DATA.types.map((type) => [`seed-${type}`, seedOf(seedsOf(own, type))]);
  return { group: FIRST_GROUP, list: own.long_list.join(" "), experiment: "none", ...Object.fromEntries(seeds) };
}

const intervene = (experiment) => () => ({ experiment, ...UNAIMED });
const consecutive = (values) => values.map((value) => 40 + ascending(values).indexOf(value));

setOptions("group", [...GROUPS].map(([name, { vocab, length }]) => [name, `N = ${vocab}, trained on ${length} (${name})`]));
byId("draw").addEventListener("click", () => change(randomList(byId("length").value.trim() || String(group.length))));
byId("aim").addEventListener("click", () => change(UNAIMED));
startLab({
  defaults,
  read,
  follow,
  show: (experiment) => {
    showPopulation();
    if (experiment) showExperiment(experiment);
  },
  presets: {
    List: [
      ["A long list", () => newList(group.long_list)],
      ["The training length", () => newList(group.short_list)],
      ["Consecutive values", () => newList(consecutive(group.short_list))],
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
