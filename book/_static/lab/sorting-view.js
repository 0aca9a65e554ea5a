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
    return svg("g", {}, label(type, 36, y(1) - 12, { "text-anchor": "start" }), ticks.flat(), points);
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

// Why this list shows something else than the chapters' usual result, where it does.
function remarksOn(experiment, sorted, hijack, single, two) {
  const gaps = sorted.slice(1).map((value, i) => value - sorted[i]);
  const crowded = gaps.filter((gap) => gap <= 2).length > 0.75 * gaps.length;
  const usually = ({ model }) => `Without attention 2, seed ${model.seed} sorts ${percent(model.ablated_accuracy)} of random lists`;
  if (hijack) {
    const direct = experiment === "hijack-direct";
    const why = direct ? `The direct path has most control at small gaps, and this one is ${hijack.gap}.` : "Not every hijack succeeds.";
    return [direct && "Attention 2 is frozen at its clean output.", !two.fooled && why, hijack.note];
  }
  if (experiment === "swap") {
    const reversed = single.right > single.intact && two.right < two.intact;
    const why = sorted.length < group.long_list.length ? "The types trade places on long lists, so try “A long list”." : "Not every pair trades places.";
    return ["Each model keeps all its weights, and uses the other’s attention-1 pattern.", !reversed && why];
  }
  if (experiment === "none") {
    const why = sorted.length < group.long_list.length ? "The types part on long lists, or on consecutive values." : "One list is an anecdote: draw another.";
    return [single?.right >= two.right && `Here the single-stage model does as well. ${why}`];
  }
  const offLength = sorted.length !== group.length;
  return [
    offLength && `The types are told apart at the training length, ${group.length}. At others, both may miss attention 2.`,
    single?.intact < sorted.length && `The single-stage model slips here even when intact${crowded ? ", as it does on small gaps" : ""}.`,
    single?.right < single?.intact && !offLength && `${usually(single)}, and this one is harder.`,
    crowded && "A two-stage model needs attention 2 least at small gaps, like these.",
    two.right >= two.intact && !crowded && `${usually(two)}, and this is one that it manages.`,
  ];
}

// Returns the scores that it shows.
function showSorter(type, run, clean, values, sorted, hijack, experiment) {
  const name = (token) => (token === group.vocab ? "SEP" : token);
  const [written, untouched] = [run, clean].map(({ logits }) => logits.slice(values.length).map(argmax));
  const [right, intact] = [written, untouched].map((tokens) => tokens.filter((token, step) => token === sorted[step]).length);
  let [hijacked, fooled] = ["", false];
  if (hijack) {
    const token = written[hijack.step];
    const unchanged = token === untouched[hijack.step];
    fooled = !unchanged && token === hijack.decoy;
    const outcome = unchanged ? "unchanged" : fooled ? "the decoy" : token === sorted[hijack.step] ? "the right value" : "another value";
    hijacked = ` After ${hijack.after} it writes ${name(token)}, ${outcome}.`;
  }
  const before = run === clean ? "" : ` (intact: ${intact})`;
  show(`score-${type}`, html("b", {}, `${right} of ${sorted.length}`), ` steps are right${before}.${hijacked}`);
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
      const off = layer === 1 && { off: " (its output is discarded)", "hijack-direct": " (frozen at its clean output)" }[experiment];
      const caption = html("div", {}, `Attention ${layer + 1}${off || ""}`);
      const columns = html("div", { class: "columns" }, html("span", {}, "input, by value"), html("span", {}, "SEP, then output"));
      return html("div", { class: off ? "map off" : "map" }, caption, attentionMap(run, layer, values, sorted), columns);
    }),
  );
  return { right, intact, fooled, model: run.model };
}
