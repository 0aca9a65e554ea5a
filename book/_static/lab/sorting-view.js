// The sorting lab's results: the population, and each model's answer and attention.
"use strict";

const LAYER_COLOURS = [[0, 158, 115], [166, 61, 122]];

// A strip for each type, in which each seed has a column to itself, so that none hides another.
function showPopulation() {
  const label = (text, x, y, more = {}) => svg("text", { x, y, "text-anchor": "middle", ...more }, text);
  const ranked = LAB_DATA.types.map((type) =>
    group.models.filter((model) => model.type === type).sort((a, b) => a.token_accuracy - b.token_accuracy),
  );
  const width = 324 / Math.max(...ranked.map((models) => models.length));
  const lowest = Math.min(9, Math.floor(10 * Math.min(...group.models.map((model) => model.token_accuracy)))) / 10;
  const strips = LAB_DATA.types.map((type, row) => {
    const heading = ranked[row].length ? type : `${type}: none`;
    const y = (accuracy) => 108 * row + 88 - (64 * (accuracy - lowest)) / (1 - lowest);
    const points = ranked[row].map(({ seed, token_accuracy: accuracy }, rank) => {
      const x = 36 + width * (rank + 0.5);
      const picked = byId(`seed-${type}`).value === String(seed) ? "picked" : "";
      return svg(
        "g",
        { id: `point-${seed}`, class: `point ${type} ${picked}`, click: () => change({ [`seed-${type}`]: seed }) },
        svg("title", {}, `Seed ${seed}, ${type}: ${percent(accuracy)}`),
        svg("rect", { x: x - width / 2, y: y(1) - 7, width, height: 84 }),
        svg("circle", { cx: x, cy: y(accuracy), r: 4.5 }),
        label(seed, x, y(lowest) + 10),
      );
    });
    const ticks = [lowest, 1].map((tick) => [
      svg("line", { class: "stream", x1: 36, x2: 360, y1: y(tick), y2: y(tick) }),
      label(`${Math.round(100 * tick)}%`, 32, y(tick) + 4, { "text-anchor": "end" }),
    ]);
    return svg("g", {}, label(heading, 36, y(1) - 12, { "text-anchor": "start" }), ticks.flat(), points);
  });
  const description = "Each seed's accuracy on long lists, for each type.";
  show("population", svg("svg", { viewBox: "0 0 360 212", role: "img", "aria-label": description }, strips));
  show(
    "population-note",
    `The lab holds ${group.models.length} of these models, trained on lists of ${group.length} values from 0 to ${group.vocab - 1}. ` +
      `Click one. Height is the share of steps that each gets right on ${LAB_DATA.long_lists} lists of ${group.long_list.length}.`,
  );
}

// A row for each step. The input's columns are put in order of value, so that structure shows.
function attentionMap(run, layer, values, sorted) {
  const length = values.length;
  const keys = [...sorted.map((value) => values.indexOf(value)), ...range(length).map((i) => length + i)];
  const description = `Attention ${layer + 1}'s weights, with a row for each step and a column for each token.`;
  const canvas = html("canvas", { width: 2 * length, height: length, role: "img", "aria-label": description });
  const pen = canvas.getContext("2d");
  const image = pen.createImageData(2 * length, length);
  for (const step of range(length)) {
    const [pattern] = run.rows[layer][length + step].pattern;
    keys.forEach((key, column) => {
      const pixel = 4 * (step * keys.length + column);
      image.data.set(LAYER_COLOURS[layer], pixel);
      image.data[pixel + 3] = 255 * Math.sqrt(pattern[key] ?? 0);
    });
  }
  pen.putImageData(image, 0, 0);
  return canvas;
}

function showAimControls(aimed, experiment) {
  byId("aimed").hidden = !aimed;
  byId("after-label").textContent = aimed ? "At the step after" : "Mark the step after";
  byId("decoy-label").textContent = experiment === HINT ? "hint at" : "attend to";
}

// What an experiment does to each layer's map, and whether the model then ignores that map.
function mapLabels(experiment, other) {
  const forced = { label: "forced at the marked step" };
  return {
    none: [],
    off: [null, { label: "its output is discarded", ignored: true }],
    swap: [{ label: `swapped: the ${other?.type} model’s pattern` }],
    [HINT]: [{ label: "set to the hint at the marked step" }],
    "hijack-direct": [forced, { label: "frozen at its clean output", ignored: true }],
    "hijack-second": [null, forced],
  }[experiment];
}

function showSorter(result, outcome) {
  const { experiment, values, sorted, marked } = result;
  const { model, run, written, right, intact } = outcome;
  const before = experiment === "none" ? "" : ` (intact: ${intact})`;
  show(`score-${model.type}`, html("b", {}, `${right} of ${sorted.length}`), ` steps are right${before}. ${markedStepNote(result, outcome)}`);
  show(`trials-${model.type}`, trialsNote(result, outcome));
  show(
    `written-${model.type}`,
    written.map((token, step) => {
      const mark = step === marked ? "marked" : "";
      if (token === sorted[step]) return html("span", { class: mark }, token);
      return html("span", { class: `wrong ${mark}` }, html("s", {}, tokenName(token, model)), ` ${sorted[step]}`);
    }),
  );
  const labels = mapLabels(experiment, result.outcomes.find((each) => each !== outcome)?.model);
  show(
    `maps-${model.type}`,
    range(2).map((layer) => {
      const { label, ignored } = labels[layer] ?? {};
      const caption = html("div", {}, `Attention ${layer + 1}${label ? ` (${label})` : ""}`);
      const mark = marked === null ? [] : html("div", { class: "marked-row", style: `--row: ${marked}; --rows: ${sorted.length}` });
      const picture = html("div", { class: "picture" }, attentionMap(run, layer, values, sorted), mark);
      const columns = html("div", { class: "columns" }, html("span", {}, "input, by value"), html("span", {}, "SEP, then output"));
      return html("div", { class: ignored ? "map off" : "map" }, caption, picture, columns);
    }),
  );
}

function showResult(result) {
  for (const outcome of result.outcomes) showSorter(result, outcome);
  show("remark", notesOn(result, group.length).join(" "));
}
