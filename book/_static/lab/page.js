// Building the labs' elements. Text only ever enters it as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const range = (n) => Array.from({ length: n }, (_, i) => i);
const percent = (share) => `${(100 * share).toFixed(1)}%`;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat());
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Replace an element's content, and leave the keyboard's focus where it was.
function show(id, ...children) {
  const focused = document.activeElement?.id;
  byId(id).replaceChildren(...children.flat());
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

function table(headings, rows) {
  const head = html("tr", {}, headings.map((text) => html("th", { scope: "col" }, text)));
  const line = ([name, ...cells]) =>
    html("tr", {}, html("th", { scope: "row" }, name), cells.map((cell) => html("td", {}, cell)));
  return html("table", {}, html("thead", {}, head), html("tbody", {}, rows.map(line)));
}

function setOptions(id, options) {
  show(id, options.map(([value, label]) => html("option", { value }, label)));
}
