// The digit lab's diagram of the streams, and which of its edges the pointer means.
"use strict";

const FAINTEST_EDGE = 0.1;
const REACH = 8; // how far from a line a pointer still means it, in the diagram's units
const PIECES = 24; // the straight pieces that make up an edge

let drawnEdges = [];
let pointer = { x: NaN, y: NaN, edge: null };

// Straight edges would cross at their middles, so the longer ones bow up or down.
function bowed([x0, y0], [x1, y1], bow) {
  return range(PIECES + 1)
    .map((i) => i / PIECES)
    .map((t) => [x0 + t * (x1 - x0), y0 + t * (y1 - y0) + 4 * t * (1 - t) * bow]);
}

function distanceTo(points, { x, y }) {
  const toPiece = ([x0, y0], [x1, y1]) => {
    const [dx, dy] = [x1 - x0, y1 - y0];
    const along = Math.max(0, Math.min(1, ((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy)));
    return Math.hypot(x0 + along * dx - x, y0 + along * dy - y);
  };
  return Math.min(...points.slice(1).map((end, i) => toPiece(points[i], end)));
}

// The nearest line that can be seen there: a coloured edge hides the grey ones under it.
function edgeAt(point) {
  const near = drawnEdges
    .map((edge) => ({ edge, distance: distanceTo(edge.points, point) }))
    .filter(({ distance }) => distance <= REACH)
    .sort((a, b) => a.distance - b.distance);
  const covering = near.find(({ edge, distance }) => edge.coloured && distance <= edge.width / 2);
  return (covering ?? near[0])?.edge ?? null;
}

function showPointed() {
  const pointed = drawnEdges.find(({ name }) => name === pointer.edge?.name);
  for (const edge of drawnEdges) edge.line.classList.toggle("hovered", edge === pointed);
  byId("streams").title = pointed?.title ?? "";
  byId("streams").style.cursor = pointed ? "pointer" : "";
}

// A cut makes other edges appear, so a pointer that stays put keeps its edge, and can restore it.
function followPointer({ clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(byId("streams").firstChild.getScreenCTM().inverse());
  if (x !== pointer.x || y !== pointer.y) pointer = { x, y, edge: edgeAt({ x, y }) };
  showPointed();
}

function forgetPointer() {
  pointer = { x: NaN, y: NaN, edge: null };
  showPointed();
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

  drawnEdges = [];
  for (const target of range(STREAMS.length)) {
    for (const source of range(target)) {
      for (const layer of range(depth)) {
        const [weight, state] = [attention(view, source, [target], layer), edgeState(view, source, [target], layer)];
        if (!state && weight < FAINTEST_EDGE) continue;
        const colour = state || (view.readers.includes(target) ? "chosen" : "");
        const bow = [0, 6, -6, 12, -12][Math.floor((target - source - 1) / 2)];
        const points = bowed([x(source), y(layer)], [x(target), y(layer + 1)], bow);
        const [name, width] = [`${source}-${target}-${layer}`, state === "cut" ? 1.5 : 0.4 + 5 * weight];
        drawnEdges[colour ? "push" : "unshift"]({
          name,
          points,
          width,
          coloured: Boolean(colour),
          ends: [source, [target], [layer]],
          title: `${STREAMS[source]}→${STREAMS[target]} at layer ${layer}: ${state === "cut" ? "cut" : percent(weight)}`,
          line: svg("polyline", { class: `edge ${colour}`, "data-cut": name, points: points.join(" "), "stroke-width": width }),
        });
      }
    }
  }
  const description = "The streams from left to right and the layers from bottom to top, joined by their attention.";
  const events = {
    pointermove: followPointer,
    pointerdown: followPointer,
    mouseleave: forgetPointer,
    click: () => pointer.edge && view.toggleCut(...pointer.edge.ends),
  };
  const frame = { viewBox: `0 0 360 ${y(0) + 92}`, role: "img", "aria-label": description };
  show("streams", svg("svg", { ...frame, ...events }, streams, layers, drawnEdges.map(({ line }) => line)));
}
