// The digit lab's results: the answer, the probe, and the streams with their attention.
"use strict";

const STREAMS = LAB_DATA.streams;
const D_ONES = STREAMS.indexOf("D_ones");
const OUTPUTS = [STREAMS.indexOf("O[0]"), STREAMS.indexOf("O[1]")];
const FAINTEST_EDGE = 0.1;

const lastPlace = (number, base) => Math.min(number.toString(base).length, LAB_DATA.ranges.D[1]);

// `mixed` is the source's N and B with the donor's D.
function whoseAnswer(written, untouched, { source, donor, mixed }) {
  const judged = written === source.answer ? "which is right" : `but the right answer is ${source.answer}`;
  if (!donor) return judged;
  if (written === untouched) {
    if (written !== source.answer) return `unchanged, ${judged}`;
    const shared = written === donor.answer && donor.prompt !== source.prompt;
    return shared ? "unchanged, which fits both queries, so try another donor" : "unchanged: the source’s answer";
  }
  if (mixed.place > lastPlace(mixed.number, mixed.base)) {
    return `for the donor’s place ${mixed.place}, which does not exist for ${mixed.number} in base ${mixed.base}`;
  }
  if (written === mixed.answer && mixed.prompt !== source.prompt && mixed.prompt !== donor.prompt) {
    const twin = written === source.answer ? "source" : written === donor.answer && "donor";
    return `the digit of your N and B, at the donor’s place${twin ? ` (by chance the ${twin}’s query has it too)` : ""}`;
  }
  if (written === source.answer) return "the source’s answer";
  return written === donor.answer ? "the donor’s answer" : "which is neither query’s answer";
}

function conclusion(written, untouched, { source, donor, mixed }, patched) {
  const fields = [["N", "number"], ["B", "base"], ["D", "place"]].filter(([, key]) => source[key] !== donor[key]);
  const differs = fields.map(([letter]) => letter).join(" and ");
  if (!differs) {
    const alone = source.base === 2 && source.place > lastPlace(source.number, 3);
    return `The donor is the source itself.${alone ? ` No other base gives ${source.number} a place ${source.place}.` : ""}`;
  }
  if (source.place === donor.place && written === untouched && donor.answer !== written) {
    return `So the outputs take nothing about ${differs} from D_ones${patched.length > 1 ? ", as they would if they read a quotient there" : " at this layer"}.`;
  }
  const follows = source.place !== donor.place && written !== untouched && written === mixed.answer;
  return follows && mixed.place <= lastPlace(mixed.number, mixed.base)
    ? "So the outputs do take the place from D_ones. Another N or B shows whether they take more."
    : "";
}

function showSurvival(outcomes) {
  const done = outcomes.length === LAB_DATA.answered.length;
  const share = Math.round((100 * outcomes.filter(Boolean).length) / outcomes.length);
  const text =
    `Of ${outcomes.length} test answers${done ? "" : " so far"}, ${share}% survive these cuts.` +
    (share < 90 ? " One that does may be a lucky guess." : "");
  show("survival", outcomes.length ? text : "");
}

function showAnswer({ run, written }, clean, queries, nCuts) {
  const changes = [queries.donor && "the patch", nCuts && `${nCuts} cut${nCuts > 1 ? "s" : ""}`].filter(Boolean);
  show(
    "answer",
    clean ? `With ${changes.join(" and ")}, the model writes ` : "The model writes ",
    html("b", { id: "written" }, written),
    `, ${whoseAnswer(written, clean?.written, queries)}.`,
    clean && !(queries.donor && clean.written === written) ? ` Left alone, it writes ${clean.written}.` : "",
  );
  const likeliest = (position) =>
    [...softmax(run.logits[position]).entries()]
      .sort((a, b) => b[1] - a[1])
      .slice(0, 3)
      .map(([token, chance]) =>
        html("span", { class: "chance", style: `--share: ${chance}` }, html("b", {}, LAB_DATA.tokens[token]), ` ${percent(chance)}`),
      );
  show(
    "chances",
    OUTPUTS.map((position, i) => html("div", {}, html("span", {}, ["First digit", "Second digit"][i]), likeliest(position))),
  );
}

function showQueries(queries) {
  const { probe, split } = LAB_DATA;
  const heldOut = ({ number, base }) =>
    ["val", "test"].some((part) => split[`${part}_numbers`].includes(number) && split[`${part}_bases`].includes(base));
  const rows = [
    ["Right answer", (query) => query.answer],
    ["Quotient ⌊N/Bᴰ⌋", (query) => query.quotient],
    ["A probe of D_ones reads", (query) => Math.round(query.reading)],
    ["Seen in training", (query) => (heldOut(query) ? "no" : "yes")],
  ];
  show("queries", table(["Query", ...queries.map(({ role }) => role)], rows.map(([name, cell]) => [name, ...queries.map(cell)])));
  show(
    "probe-note",
    `The probe is a linear readout of the quotient after layer ${probe.layer}, its best, fitted on ${probe.fit} ` +
      `random queries. On ${probe.score} others its R² is ${probe.r2.toFixed(2)}, and its root-mean-square ` +
      `error is ${probe.error.toFixed(0)}.`,
  );
}

function attention({ run, head }, source, targets, layer) {
  const weights = targets.flatMap((target) => {
    const { pattern } = run.rows[layer][target];
    return (head === "mean" ? pattern : [pattern[head]]).map((row) => row[source]);
  });
  return weights.reduce((sum, weight) => sum + weight) / weights.length;
}

function edgeState(view, source, targets, layer) {
  if (view.isCut(source, targets, [layer])) return "cut";
  if (targets.some((target) => view.isCut(source, [target], [layer]))) return "partly-cut";
  const onRoute = source === D_ONES && targets.every((target) => OUTPUTS.includes(target));
  return onRoute && view.patched.includes(layer) ? "patched" : "";
}

function showStreams(view) {
  const depth = view.run.rows.length;
  const x = (position) => 44 + 30 * position;
  const y = (level) => 14 + 48 * (depth - level);
  const label = (text, left, top, more = {}) => svg("text", { x: left, y: top, "text-anchor": "middle", ...more }, text);
  const streams = STREAMS.flatMap((name, position) => [
    svg("line", { class: "stream", x1: x(position), x2: x(position), y1: y(0), y2: y(depth) }),
    ...range(depth + 1).map((level) => svg("circle", { class: "node", cx: x(position), cy: y(level), r: 2.5 })),
    label(view.letters[position], x(position), y(0) + 21, { class: "token" }),
    label(name, 0, 0, { "text-anchor": "end", transform: `translate(${x(position) + 4} ${y(0) + 32}) rotate(-55)` }),
  ]);
  const layers = range(depth).map((layer) => label(`L${layer}`, 14, y(layer + 0.5) + 4));

  const [edges, handles] = [[], []]; // a handle lies over every edge, at the middle of its own
  for (const target of range(STREAMS.length)) {
    for (const source of range(target)) {
      for (const layer of range(depth)) {
        const [weight, state] = [attention(view, source, [target], layer), edgeState(view, source, [target], layer)];
        const chosen = view.readers.includes(target);
        if (!state && weight < FAINTEST_EDGE) continue;
        // Straight edges would cross at their middles, so the longer ones bow up or down.
        const bow = [0, 6, -6, 12, -12][Math.floor((target - source - 1) / 2)];
        const middle = [(x(source) + x(target)) / 2, y(layer + 0.5) + bow];
        const d = `M${x(source)} ${y(layer)} Q${middle[0]} ${middle[1] + bow} ${x(target)} ${y(layer + 1)}`;
        const name = `${STREAMS[source]}→${STREAMS[target]} at layer ${layer}`;
        const title = () => svg("title", {}, `${name}: ${state === "cut" ? "cut" : percent(weight)}`);
        const click = () => view.toggleCut(source, [target], [layer]);
        const edge = svg(
          "g",
          { class: `edge ${state || (chosen ? "chosen" : "")}`, "data-cut": `${source}-${target}-${layer}`, click },
          title(),
          svg("path", { d, class: "reach" }),
          svg("path", { d, "stroke-width": state === "cut" ? 1.5 : 0.4 + 5 * weight }),
        );
        edges[chosen || state ? "push" : "unshift"](edge);
        const hover = ({ type }) => edge.classList.toggle("hovered", type === "mouseenter");
        const events = { click, mouseenter: hover, mouseleave: hover };
        handles.push(svg("ellipse", { class: "handle", cx: middle[0], cy: middle[1], rx: 6, ry: 3, ...events }, title()));
      }
    }
  }
  const description = "The streams from left to right and the layers from bottom to top, joined by their attention.";
  show("streams", svg("svg", { viewBox: `0 0 360 ${y(0) + 92}`, role: "img", "aria-label": description }, streams, layers, edges, handles));
}

// The grid is one stop for the Tab key, and the arrow keys move inside it.
let gridFocus = `edge-${D_ONES}-0`;

function moveInGrid(event) {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (!step) return;
  event.preventDefault();
  event.stopPropagation(); // or the theme turns the page
  const [, row, column] = event.target.id.split("-").map(Number);
  byId(`edge-${row + step[0]}-${column + step[1]}`)?.focus();
}

function rememberFocus(event) {
  byId(gridFocus)?.setAttribute("tabindex", -1);
  gridFocus = event.target.id;
  event.target.setAttribute("tabindex", 0);
}

function showEdges(view) {
  const layers = range(view.run.rows.length);
  const rows = range(Math.max(...view.readers)).map((source) => {
    const targets = view.readers.filter((target) => target > source);
    const route = `${STREAMS[source]} to ${targets.map((target) => STREAMS[target]).join(" and ")}`;
    const button = (column, own, text, label, more = {}) =>
      html(
        "button",
        {
          type: "button",
          id: `edge-${source}-${column}`,
          tabindex: -1,
          "aria-label": `Cut ${route} ${label}`,
          "aria-pressed": view.isCut(source, targets, own) || (targets.some((to) => own.some((at) => view.isCut(source, [to], [at]))) && "mixed"),
          click: () => view.toggleCut(source, targets, own),
          keydown: moveInGrid,
          focus: rememberFocus,
          ...more,
        },
        text,
      );
    const cells = layers.map((layer) => {
      const [weight, state] = [attention(view, source, targets, layer), edgeState(view, source, targets, layer)];
      const text = { cut: "×", "partly-cut": "½×" }[state] ?? (100 * weight).toFixed(0);
      const label = `at layer ${layer}, where its weight is ${percent(weight)}`;
      return button(layer, [layer], text, label, { class: state, style: `--share: ${weight}` });
    });
    return [STREAMS[source], ...cells, button(layers.length, layers, "all", "at every layer")];
  });
  show("edges", table(["From", ...layers.map((layer) => `L${layer}`), "Cut"], rows));
  (byId(gridFocus) ?? byId((gridFocus = "edge-0-0"))).setAttribute("tabindex", 0);
}
