// The sorting lab's results: the population, and each model's answer and attention.
"use strict";

const VOCAB = LAB_DATA.vocab;
const LAYER_COLOURS = [[0, 158, 115], [166, 61, 122]];

function showPopulation() {
  const lowest = Math.floor(10 * Math.min(...LAB_DATA.models.map((model) => model.token_accuracy))) / 10;
  const x = (accuracy) => 52 + 290 * accuracy;
  const y = (accuracy) => 160 - (145 * (accuracy - lowest)) / (1 - lowest);
  const label = (text, more) => svg("text", { "text-anchor": "middle", ...more }, text);
  const axes = [
    svg("path", { class: "stream", fill: "none", d: `M${x(-0.03)} ${y(1) - 8}V${y(lowest) + 6}H${x(1.03)}` }),
    ...[0, 0.5, 1].map((tick) => label(`${100 * tick}%`, { x: x(tick), y: y(lowest) + 20 })),
    ...[lowest, 1].map((tick) => label(`${Math.round(100 * tick)}%`, { x: 40, y: y(tick) + 4, "text-anchor": "end" })),
    label("lists sorted without attention 2", { x: x(0.5), y: y(lowest) + 36 }),
    label(`steps right at length ${LAB_DATA.long_list.length}`, { transform: "translate(10 90) rotate(-90)" }),
  ];
  const isChosen = ({ type, seed }) => byId(`seed-${type}`).value === String(seed);
  const points = [...LAB_DATA.models].sort((a, b) => isChosen(a) - isChosen(b)).map((model) => {
    const [cx, cy, r] = [x(model.ablated_accuracy), y(model.token_accuracy), isChosen(model) ? 6 : 4];
    const click = () => {
      byId(`seed-${model.type}`).value = model.seed;
      changed();
    };
    const shared = { id: `point-${model.seed}`, class: `point ${model.type} ${isChosen(model) ? "picked" : ""}`, click };
    const title = svg("title", {}, `Seed ${model.seed}, ${model.type}`);
    return model.type === "two-stage"
      ? svg("circle", { ...shared, cx, cy, r }, title)
      : svg("rect", { ...shared, x: cx - r, y: cy - r, width: 2 * r, height: 2 * r }, title);
  });
  const description = "Each seed's accuracy on long lists against its accuracy without attention 2.";
  show("population", svg("svg", { viewBox: "0 0 360 202", role: "img", "aria-label": description }, axes, points));
  show(
    "population-note",
    `${LAB_DATA.models.length} seeds, trained on lists of ${LAB_DATA.length} values from 0 to ${VOCAB - 1}. ` +
      `Blue circles are two-stage, and orange squares single-stage. Height is measured on ${LAB_DATA.long_lists} lists.`,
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

function showSorter(type, run, values, sorted, hijack, secondIsOff) {
  const name = (token) => (token === VOCAB ? "SEP" : token);
  const written = run.logits.slice(values.length).map(argmax);
  const right = written.filter((token, step) => token === sorted[step]).length;
  let hijacked = "";
  if (hijack) {
    const token = written[hijack.step];
    const outcome = token === sorted[hijack.step] ? "the right value" : token === hijack.decoy ? "the decoy" : "another value";
    hijacked = ` After ${hijack.after} it writes ${name(token)}, ${outcome}.`;
  }
  show(`score-${type}`, html("b", {}, `${right} of ${sorted.length}`), ` steps are right.${hijacked}`);
  show(
    `written-${type}`,
    written.map((token, step) => {
      const aimed = step === hijack?.step ? "aimed" : "";
      if (token === sorted[step]) return html("span", { class: aimed }, token);
      return html("span", { class: `wrong ${aimed}` }, html("s", {}, name(token)), ` ${sorted[step]}`);
    }),
  );
  show(
    `maps-${type}`,
    range(2).map((layer) => {
      const off = layer === 1 && secondIsOff;
      const caption = html("div", {}, `Attention ${layer + 1}${off ? " (its output is discarded)" : ""}`);
      const columns = html("div", { class: "columns" }, html("span", {}, "input, by value"), html("span", {}, "SEP, then output"));
      return html("div", { class: off ? "map off" : "map" }, caption, attentionMap(run, layer, values, sorted), columns);
    }),
  );
}
