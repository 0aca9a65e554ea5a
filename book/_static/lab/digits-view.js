// The digit lab's results: the answer, the probe, and the grid of attention.
"use strict";

function showSurvival(outcomes) {
  const done = outcomes.length === LAB_DATA.answered.length;
  const share = Math.round((100 * outcomes.filter(Boolean).length) / outcomes.length);
  const text =
    `Of ${outcomes.length} test answers${done ? "" : " so far"}, ${share}% survive these cuts.` +
    (share < 90 ? " One that does may be a lucky guess." : "");
  show("survival", outcomes.length ? text : "");
}

function showAnswer(run, result, cuts) {
  const { written, untouched, donor } = result;
  const changes = [donor && "the patch", cuts.size && `${cuts.size} cut${cuts.size > 1 ? "s" : ""}`].filter(Boolean);
  show(
    "answer",
    changes.length ? `With ${changes.join(" and ")}, the model writes ` : "The model writes ",
    html("b", { id: "written" }, written),
    `, ${whoseAnswer(result)}.`,
    changes.length && !(donor && untouched === written) ? ` Left alone, it writes ${untouched}.` : "",
  );
  show("conclusion", donor && !cuts.size ? conclusion(result) : "");
  show("cut-names", cutsNote(cuts));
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
