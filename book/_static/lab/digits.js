// The digit lab: its state, its experiments and its presets.
"use strict";

const model = unpack(LAB_DATA.model);
const { N: NUMBERS, B: BASES, D: PLACES } = LAB_DATA.ranges;
const DEFAULTS = {
  "source-n": "917", "source-b": "7", "source-d": "1",
  "donor-n": "212", "donor-b": "7", "donor-d": "1",
  patch: "none", cuts: "", reader: OUTPUTS.join(" "), head: "mean",
};

function readQuery(reader, role) {
  const number = reader.wholeNumber(`${role}-n`, "N", ...NUMBERS);
  const base = reader.wholeNumber(`${role}-b`, "B", ...BASES);
  const known = number !== null && base !== null;
  const limit = known ? [lastPlace(number, base), ` for ${number} in base ${base}`] : [PLACES[1]];
  const place = reader.wholeNumber(`${role}-d`, "D", 0, ...limit);
  return known && place !== null ? query(number, base, place) : null;
}

// A cut is named source-target-layer.
const cutNames = (source, targets, layers) => targets.flatMap((target) => layers.map((layer) => `${source}-${target}-${layer}`));
const EDGES = new Set(STREAMS.flatMap((_, target) => range(target).flatMap((source) => cutNames(source, [target], LAYERS))));

function readCuts(reader) {
  const names = reader.state.cuts.split(" ").filter(Boolean);
  const unknown = names.find((name) => !EDGES.has(name));
  return unknown ? reader.refuse("mend", `The link cuts ${quoted(unknown)}, which is no edge.`) : new Set(names);
}

function read(reader) {
  const patch = reader.option("patch");
  const patched = patch === "all" ? LAYERS : LAYERS.filter((layer) => String(layer) === patch);
  byId("donor").disabled = !patched.length;
  return {
    patched,
    source: readQuery(reader, "source"),
    donor: patched.length ? readQuery(reader, "donor") : null,
    cuts: readCuts(reader),
    readers: reader.option("reader")?.split(" ").map(Number),
    head: reader.option("head"),
  };
}

function decode({ tokens }, interventions) {
  const run = new Run(model, tokens, interventions);
  run.push(argmax(run.logits.at(-1)));
  const written = OUTPUTS.map((position) => LAB_DATA.tokens[argmax(run.logits[position])]).join("");
  return { run, written };
}

function probeReading(run) {
  const { layer, weights, bias } = LAB_DATA.probe;
  return dot(weights, 0, run.rows[layer][D_ONES].residPost, 0, weights.length) + bias;
}

// The same cuts on many test queries, one at a time, so that the page still answers the keyboard.
let survey = { name: "", outcomes: [], timer: null };

function measureSurvival(blocks) {
  clearTimeout(survey.timer);
  const name = JSON.stringify(blocks);
  if (name !== survey.name) survey = { name, outcomes: [] };
  const next = LAB_DATA.answered[survey.outcomes.length];
  if (blocks.length && next) {
    const asked = query(...next);
    survey.outcomes.push(decode(asked, blocks).written === asked.answer);
    survey.timer = setTimeout(measureSurvival, 0, blocks);
  }
  showSurvival(survey.outcomes);
}

function showExperiment({ source, donor, patched, cuts, readers, head }) {
  const blocks = [...cuts].map((name) => {
    const [from, target, layer] = name.split("-").map(Number);
    return { kind: "BlockEdge", source: from, targets: [target], layers: [layer] };
  });
  const interventions = [...blocks];
  const clean = decode(source, []);
  const queries = [{ role: "Source", ...source, reading: probeReading(clean.run) }];
  if (donor) {
    const run = new Run(model, donor.tokens.slice(0, D_ONES + 1));
    interventions.push({ kind: "PatchKeyValue", source: D_ONES, targets: OUTPUTS, layers: patched, donor: run });
    queries.push({ role: "Donor", ...donor, reading: probeReading(run) });
  }
  const result = interventions.length ? decode(source, interventions) : clean;
  showAnswer(result.run, { written: result.written, untouched: clean.written, source, donor, patched }, cuts);
  measureSurvival(blocks);
  showQueries(queries);

  const isCut = (...edges) => cutNames(...edges).every((name) => cuts.has(name));
  const toggleCut = (...edges) => {
    const others = [...cuts].filter((name) => !cutNames(...edges).includes(name));
    change({ cuts: [...others, ...(isCut(...edges) ? [] : cutNames(...edges))].join(" ") || null });
  };
  const view = { run: result.run, letters: [...source.prompt, result.written[0]], readers, head, patched, isCut, toggleCut };
  showStreams(view);
  showEdges(view);
}

// No preset touches the source.
const patchAnother = (field) => (given) => {
  const source = readQuery(new Reader(complete(given)), "source");
  const changes = { patch: "all", cuts: null };
  if (!source) return changes;
  const donor = bestDonor(field, source);
  return { ...changes, "donor-n": donor.number, "donor-b": donor.base, "donor-d": donor.place };
};

const cutRoute = (layers) => () => ({ patch: null, cuts: cutNames(D_ONES, OUTPUTS, layers).join(" ") || null });

setOptions("patch", [["none", "nowhere"], ["all", "at every layer"], ...LAYERS.map((l) => [l, `at layer ${l}`])]);
setOptions("reader", [[OUTPUTS.join(" "), "both outputs"], ...[...STREAMS.entries()].slice(1).reverse()]);
setOptions("head", [["mean", "mean of all"], ...range(model.config.n_heads).map((head) => [head, `head ${head}`])]);
byId("mend").addEventListener("click", () => change({ cuts: null }));
startLab({
  defaults: () => DEFAULTS,
  read,
  show: (experiment) => (experiment ? showExperiment(experiment) : measureSurvival([])),
  presets: {
    Patch: [
      ["No intervention", cutRoute([])],
      ["Donor with another N", patchAnother("number")],
      ["Another B", patchAnother("base")],
      ["Another D", patchAnother("place")],
    ],
    "Or cut": [
      ["Cut D_ones→O", cutRoute(LAYERS)],
      ["Cut it in the deeper half", cutRoute(LAYERS.slice(LAYERS.length / 2))],
    ],
  },
});
