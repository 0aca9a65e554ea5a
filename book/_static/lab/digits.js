// The digit lab: its fields, its experiments and its presets.
"use strict";

const model = unpack(LAB_DATA.model);
const LAYERS = range(model.config.n_layers);
const cuts = new Set();
const cutName = (source, target, layer) => `${source} ${target} ${layer}`;

function readQuery(role) {
  const number = wholeNumber(`${role}-n`, "N", ...LAB_DATA.ranges.N);
  const base = wholeNumber(`${role}-b`, "B", ...LAB_DATA.ranges.B);
  const lastPlace = Math.min(number.toString(base).length, LAB_DATA.ranges.D[1]);
  const place = wholeNumber(`${role}-d`, "D", 0, lastPlace, ` for ${number} in base ${base}`);
  const padded = (value, width) => String(value).padStart(width, "0");
  const prompt = `N${padded(number, 3)}B${padded(base, 2)}D${place}O`;
  const quotient = Math.floor(number / base ** place);
  const tokens = [...prompt].map((letter) => LAB_DATA.tokens.indexOf(letter));
  return { number, base, place, prompt, tokens, quotient, answer: padded(quotient % base, 2) };
}

function decode(query, interventions) {
  const run = new Run(model, query.tokens, interventions);
  run.push(argmax(run.logits.at(-1)));
  const written = OUTPUTS.map((position) => LAB_DATA.tokens[argmax(run.logits[position])]).join("");
  return { run, written };
}

function probeReading(run) {
  const { layer, weights, bias } = LAB_DATA.probe;
  return dot(weights, 0, run.rows[layer][D_ONES].residPost, 0, weights.length) + bias;
}

const isCut = (source, targets, layers) =>
  targets.every((target) => layers.every((layer) => cuts.has(cutName(source, target, layer))));

function setCut(source, targets, layers, cut) {
  for (const target of targets) {
    for (const layer of layers) cuts[cut ? "add" : "delete"](cutName(source, target, layer));
  }
}

function toggleCut(source, targets, layers) {
  setCut(source, targets, layers, !isCut(source, targets, layers));
  changed();
}

function update() {
  const patch = byId("patch").value;
  const patched = { none: [], all: LAYERS }[patch] ?? [Number(patch)];
  byId("donor").disabled = !patched.length;
  const source = readQuery("source");
  const donor = patched.length ? readQuery("donor") : null;

  const interventions = [...cuts].map((name) => {
    const [from, target, layer] = name.split(" ").map(Number);
    return { kind: "BlockEdge", source: from, targets: [target], layers: [layer] };
  });
  const clean = decode(source, []);
  const queries = [{ role: "Source", ...source, reading: probeReading(clean.run) }];
  if (donor) {
    const run = new Run(model, donor.tokens.slice(0, D_ONES + 1));
    interventions.push({ kind: "PatchKeyValue", source: D_ONES, targets: OUTPUTS, layers: patched, donor: run });
    queries.push({ role: "Donor", ...donor, reading: probeReading(run) });
  }
  const result = interventions.length ? decode(source, interventions) : clean;

  showAnswer(result, interventions.length ? clean : null, source, donor, cuts.size);
  showQueries(queries);
  const view = {
    run: result.run,
    letters: [...source.prompt, result.written[0]],
    readers: byId("reader").value.split(" ").map(Number),
    head: byId("head").value,
    patched,
    isCut,
    toggleCut,
  };
  showStreams(view);
  showEdges(view);
}

function preset(donor, patch, cutLayers = []) {
  return () => {
    const fields = (role, [n, b, d]) => ({ [`${role}-n`]: n, [`${role}-b`]: b, [`${role}-d`]: d });
    setFields({ ...fields("source", [917, 7, 1]), ...fields("donor", donor) });
    setFields({ patch, reader: OUTPUTS.join(" "), head: "mean" });
    cuts.clear();
    setCut(D_ONES, OUTPUTS, cutLayers, true);
  };
}

setOptions("patch", [["none", "nowhere"], ["all", "at every layer"], ...LAYERS.map((l) => [l, `at layer ${l}`])]);
setOptions("reader", [[OUTPUTS.join(" "), "both outputs"], ...[...STREAMS.entries()].slice(1).reverse()]);
setOptions("head", [["mean", "mean of all"], ...range(model.config.n_heads).map((head) => [head, `head ${head}`])]);
byId("mend").addEventListener("click", () => {
  cuts.clear();
  changed();
});
startLab(
  [
    ["Donor with another N", preset([212, 7, 1], "all")],
    ["Another B", preset([917, 11, 1], "all")],
    ["Another D", preset([917, 7, 0], "all")],
    ["Cut D_ones→O", preset([917, 7, 0], "none", LAYERS)],
    ["Cut it in the deeper half", preset([917, 7, 0], "none", LAYERS.slice(LAYERS.length / 2))],
    ["No intervention", preset([917, 7, 0], "none")],
  ],
  update,
);
