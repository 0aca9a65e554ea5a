// The sorting lab: its state and its presets.
"use strict";

const GROUPS = new Map(Object.entries(LAB_DATA.groups));
const [FIRST_GROUP] = GROUPS.keys();
const groupIn = (state) => GROUPS.get(state.group) ?? GROUPS.get(FIRST_GROUP);
const seedsOf = (own, type) => own.models.filter((each) => each.type === type).map(({ seed }) => String(seed));
let group = groupIn({}); // the one on show

// Each model's weights are a script of their own, which is fetched when the model is first chosen.
const WEIGHTS = {};
const WEIGHTS_FOLDER = new URL("sorting-weights/", document.currentScript.src);
const weightsScript = ({ file }) => new URL(`${file}.js`, WEIGHTS_FOLDER).href;
const entriesIn = (state) => groupIn(state).models.filter(({ seed, type }) => state[`seed-${type}`] === String(seed));

function sorter(entry) {
  if (!(entry.file in WEIGHTS)) return null;
  return (entry.unpacked ??= { ...entry, ...unpack(WEIGHTS[entry.file]) });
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

function readListed(reader, id, name, values) {
  const value = reader.wholeNumber(id, name, 0, group.vocab - 1);
  return value === null || values.includes(value) ? value : reader.refuse(id, `${name} must be in the list, and ${value} is not.`);
}

function readAfter(reader, values) {
  const after = readListed(reader, "after", "The current value", values);
  return after === Math.max(...values) ? reader.refuse("after", `Nothing is written after ${after}, the largest value.`) : after;
}

// What the visitor has not aimed is aimed for them, on `model`.
function readAim(reader, values, experiment, model) {
  const [kind, target] = experiment === HINT ? ["hint", "hint"] : ["hijack", "decoy"];
  if (values.length < 3) return reader.refuse("list", `A ${kind} needs three values: the current one, its successor and a ${target}.`);
  const baseline = Baseline.of(model, values);
  reader.state.after ??= String(baseline.aim(experiment).after);
  const after = readAfter(reader, values);
  reader.state.decoy ??= String(baseline.aim(experiment, after).decoy);
  const decoy = readListed(reader, "decoy", `The ${target}`, values);
  if (experiment !== HINT && after !== null && decoy === baseline.sorted[baseline.stepAfter(after)]) {
    reader.refuse("decoy", `${decoy} is the right answer after ${after}, so it is no decoy.`);
  }
  return { after, decoy };
}

// In the order of LAB_DATA.types, which ends with the two-stage model.
function readModels(reader) {
  return LAB_DATA.types.flatMap((type) => {
    const [id, held] = [`seed-${type}`, seedsOf(group, type)];
    if ([...byId(id).options].map(({ value }) => value).join() !== held.join()) setOptions(id, held.map((seed) => [seed, seed]));
    for (const part of byId("lab").querySelectorAll(`[data-type=${type}]`)) part.hidden = !held.length;
    if (!held.length) return [];
    const seed = reader.option(id);
    const entry = group.models.find((each) => String(each.seed) === seed);
    return [entry && (sorter(entry) ?? reader.refuse(id, `The weights of seed ${seed} did not load. Reload the page to try again.`))];
  });
}

function read(reader) {
  reader.option("group");
  group = groupIn(reader.state);
  const [models, values, experiment] = [readModels(reader), readList(reader), reader.option("experiment")];
  checkLength(reader, values);
  if (experiment === "swap" && models.length < 2) {
    reader.refuse("experiment", "A swap needs a model of each type, and the lab holds only one of these.");
  }
  const aimed = isAimed(experiment ?? "");
  showAimControls(aimed, experiment);
  let step = { after: null, decoy: null };
  if (values && aimed && models.at(-1)) step = readAim(reader, values, experiment, models.at(-1));
  if (values && !aimed && plain(reader.state.after ?? "")) step.after = readAfter(reader, values);
  return { models, values, experiment, ...step };
}

// The length follows any new list. The aim follows one that was drawn, and stays with one that is edited.
const UNAIMED = { after: null, decoy: null };
const newList = (values) => ({ ...UNAIMED, length: null, list: values.join(" ") });

function randomList(text) {
  const [length, pool] = [readLength(new Reader({ length: text })), range(group.vocab)];
  const values = range(length ?? 0).map(() => pool.splice(Math.floor(Math.random() * pool.length), 1)[0]);
  return { ...(length ? newList(values) : {}), length: text };
}

// The list stays, unless it is a preset's and the other models cannot read it.
function followGroup(name) {
  const [list, seeds] = [byId("list").value, { seeds: null, "seed-single-stage": null, "seed-two-stage": null }];
  const preset = [group.long_list, group.short_list].find((values) => values.join(" ") === list);
  const unreadable = preset?.some((value) => value >= GROUPS.get(name).vocab);
  return unreadable ? { ...seeds, ...UNAIMED, length: null, list: null } : { ...seeds, list };
}

function follow(id, text) {
  if (id === "list") return { length: null };
  if (id === "length") return randomList(text);
  if (id === "group") return followGroup(text);
  if (id === "experiment") return plain(byId("after").value) ? {} : UNAIMED;
  if (id !== "after" && id !== "decoy") return {};
  // Once one half of the aim is the reader's, the other stays as it is shown.
  return byId("aimed").hidden ? { decoy: null } : { after: byId("after").value, decoy: byId("decoy").value };
}

// A chapter's link names its `seeds`, without their types. One that is not held is left for `read` to refuse.
function defaults(given) {
  const [own, named] = [groupIn(given), given.seeds?.match(/[^\s,]+/g) ?? []];
  const unheld = named.find((text) => !own.models.some(({ seed }) => String(seed) === text));
  const seedOf = (held) => held.find((seed) => named.includes(seed)) ?? unheld ?? held[0] ?? "";
  const seeds = LAB_DATA.types.map((type) => [`seed-${type}`, seedOf(seedsOf(own, type))]);
  return { group: FIRST_GROUP, list: own.long_list.join(" "), experiment: "none", ...Object.fromEntries(seeds) };
}

// A preset that aims does so afresh. Any other keeps the marked step.
const intervene = (experiment) => () => (isAimed(experiment) ? { experiment, ...UNAIMED } : { experiment, decoy: null });
const consecutive = (values) => values.map((value) => 40 + ascending(values).indexOf(value));

setOptions("group", [...GROUPS].map(([name, { vocab, length }]) => [name, `N = ${vocab}, trained on ${length} (${name})`]));
byId("draw").addEventListener("click", () => change(randomList(byId("length").value.trim() || String(group.length))));
byId("aim").addEventListener("click", () => change(UNAIMED));
startLab({
  defaults,
  read,
  follow,
  scripts: (state) => entriesIn(state).map(weightsScript),
  show: (experiment) => {
    showPopulation();
    if (experiment) showResult(runExperiment(experiment));
  },
  presets: {
    List: [
      ["A long list", () => newList(group.long_list)],
      ["The training length", () => newList(group.short_list)],
      ["Consecutive values", () => newList(consecutive(group.short_list))],
    ],
    Experiment: [
      ["No intervention", intervene("none")],
      ["Attention 2 off", intervene("off")],
      ["Swap attention 1", intervene("swap")],
      ["A hint too far", intervene(HINT)],
      ["Hijack attention 1", intervene("hijack-direct")],
      ["Hijack attention 2", intervene("hijack-second")],
    ],
  },
});
