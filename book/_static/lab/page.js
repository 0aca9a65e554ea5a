// What both labs do with a page. Text only ever enters it as text nodes.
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

class BadInput extends Error {
  constructor(field, message) {
    super(message);
    this.field = field;
  }
}

// What was typed, with full-width digits and the like made plain.
const typed = (id) => byId(id).value.normalize("NFKC").trim();
const quoted = (text) => `“${text.length > 16 ? `${text.slice(0, 16)}…` : text}”`;

function wholeNumber(id, name, low, high, reason = "") {
  const text = typed(id);
  const value = /^[+-]?\d+\.?\d*(e[+-]?\d+)?$/i.test(text) ? Number(text) : NaN;
  if (Number.isInteger(value) && low <= value && value <= high) return value;
  const found = text ? `, not ${quoted(text)}` : "";
  throw new BadInput(id, `${name} must be a whole number from ${low} to ${high}${reason}${found}.`);
}

// Run an action, and say whether it finished. Bad input gets a message beside its field.
function unlessBad(action) {
  try {
    action();
    return true;
  } catch (error) {
    if (!(error instanceof BadInput)) throw error;
    const field = byId(error.field);
    field.setAttribute("aria-invalid", "true");
    byId(field.getAttribute("aria-describedby")).textContent = error.message;
    return false;
  }
}

// Bring the results up to date, or else switch the stale ones off.
function refresh(update) {
  for (const field of byId("lab").querySelectorAll("[aria-invalid]")) field.removeAttribute("aria-invalid");
  for (const message of byId("lab").querySelectorAll(".lab-error")) message.textContent = "";
  const start = performance.now();
  const current = unlessBad(update);
  for (const result of byId("lab").querySelectorAll(".result")) result.inert = !current;
  byId("lab").getBoundingClientRect(); // so that the time includes the layout
  show("timing", current ? `Computed on this device in ${(performance.now() - start).toFixed(0)} ms.` : "");
}

// Each preset is a label and a function that sets the fields. The page opens on the first.
function startLab(presets, update) {
  const press = (chosen) => {
    [...byId("presets").children].forEach((button, i) => button.setAttribute("aria-pressed", i === chosen));
  };
  const choose = (index) => {
    presets[index][1]();
    press(index);
    refresh(update);
  };
  show("presets", presets.map(([label], i) => html("button", { type: "button", click: () => choose(i) }, label)));
  byId("lab").addEventListener("input", () => {
    press(null);
    refresh(update);
  });
  byId("lab").hidden = false;
  choose(0);
}

function setFields(values) {
  for (const [id, value] of Object.entries(values)) byId(id).value = value;
}

// Tell the lab that something other than a field has changed.
const changed = () => byId("lab").dispatchEvent(new Event("input"));
