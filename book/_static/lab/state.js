// A lab's one piece of state is its URL's query. Controls write to it, and the whole page, controls
// included, is drawn from it. So the two cannot disagree, and Back and a shared link both work.
"use strict";

let lab; // what startLab was given
let typingIn = null; // the keys typed into one field are one step of the history

const chosen = () => Object.fromEntries(new URLSearchParams(location.search));
const withChanges = (state, changes) =>
  Object.fromEntries(Object.entries({ ...state, ...changes }).filter(([, value]) => value !== null));
const complete = (given) => ({ ...lab.defaults(given), ...given });

// A value of null goes back to its default.
function change(changes, field = null) {
  const url = new URL(location.href);
  url.search = new URLSearchParams(withChanges(chosen(), changes));
  if (url.href !== location.href) history[field && field === typingIn ? "replaceState" : "pushState"](null, "", url);
  typingIn = field;
  draw();
}

const plain = (text) => text.normalize("NFKC").trim(); // full-width digits and the like
const quoted = (text) => `“${text.length > 16 ? `${text.slice(0, 16)}…` : text}”`;

// Reads a state's text, and gathers every problem with it. What is wrong is read as null.
class Reader {
  constructor(state) {
    this.state = state;
    this.problems = [];
  }

  refuse(id, message) {
    this.problems.push([id, message]);
    return null;
  }

  wholeNumber(id, name, low, high, reason = "") {
    const text = plain(this.state[id]);
    const value = /^[+-]?\d+\.?\d*(e[+-]?\d+)?$/i.test(text) ? Number(text) : NaN;
    if (Number.isInteger(value) && low <= value && value <= high) return value;
    const found = text ? `, not ${quoted(text)}` : "";
    return this.refuse(id, `${name} must be a whole number from ${low} to ${high}${reason}${found}.`);
  }

  option(id) {
    const text = this.state[id];
    if ([...byId(id).options].some(({ value }) => value === text)) return text;
    return this.refuse(id, `The link asks for ${quoted(text)} as ${id}, which this lab does not have.`);
  }
}

function showProblems(problems) {
  for (const field of byId("lab").querySelectorAll("[aria-invalid]")) field.removeAttribute("aria-invalid");
  for (const place of byId("lab").querySelectorAll(".lab-error")) place.textContent = "";
  for (const [id, message] of problems) {
    byId(id).setAttribute("aria-invalid", "true");
    byId(byId(id).getAttribute("aria-describedby")).append(`${message}\n`);
  }
  for (const result of byId("lab").querySelectorAll(".result")) result.hidden = problems.length > 0;
  if (problems.length) {
    for (const output of byId("lab").querySelectorAll(".result [data-output]")) output.replaceChildren();
  }
  show("no-answer", problems.length ? `No answer until the input is right. ${problems[0][1]}` : "");
}

// A script's address → whether it has arrived or failed. It is for `read` to say that one failed.
const settled = new Map();

function fetchScript(src) {
  if (settled.has(src)) return;
  settled.set(src, false);
  const settle = () => {
    settled.set(src, true);
    draw();
  };
  document.head.append(html("script", { src, load: settle, error: settle }));
}

function draw() {
  const start = performance.now();
  const given = chosen();
  const awaited = lab.scripts(complete(given)).filter((src) => !settled.get(src));
  awaited.forEach(fetchScript);
  byId("lab").setAttribute("aria-busy", awaited.length > 0);
  if (awaited.length) return;
  byId("lab").hidden = false;
  const reader = new Reader(complete(given));
  const experiment = lab.read(reader); // which may fill in fields that follow from others
  for (const control of byId("lab").querySelectorAll("input, select, textarea")) {
    const text = reader.state[control.id] ?? "";
    if (control.value !== text) control.value = text; // or the caret would jump
  }
  Object.values(lab.presets).flat().forEach(([, preset], index) => {
    const [now, then] = [complete(given), complete(withChanges(given, preset(given)))];
    const same = Object.keys({ ...now, ...then }).every((key) => String(now[key]) === String(then[key]));
    byId("presets").querySelectorAll("button")[index].setAttribute("aria-pressed", same && !reader.problems.length);
  });
  showProblems(reader.problems);
  lab.show(reader.problems.length ? null : experiment);
  byId("lab").getBoundingClientRect(); // so that the time includes the layout
  show("timing", `Computed on this device in ${(performance.now() - start).toFixed(0)} ms.`);
}

// defaults: from what the URL gives, to each other control's text, by its id.
// read: a Reader → an experiment.  show: draws one, or is given null if the input is wrong.
// presets: named rows of labels, each with a function from the state to its changes.
// follow: what else changes when a control does.  scripts: those that a state needs before it is read.
function startLab(parts) {
  lab = { follow: () => ({}), scripts: () => [], ...parts };
  const button = ([label, preset]) => html("button", { type: "button", click: () => change(preset(chosen())) }, label);
  const row = ([name, presets]) => html("div", { class: "fields" }, html("b", {}, name), presets.map(button));
  show("presets", Object.entries(lab.presets).map(row));
  byId("lab").addEventListener("input", ({ target: { id, value, tagName } }) => {
    change({ [id]: value, ...lab.follow(id, value) }, tagName === "SELECT" ? null : id);
  });
  byId("lab").addEventListener("focusout", () => (typingIn = null));
  // The browser counts a field under the sticky readout as in view.
  byId("lab").addEventListener("focusin", ({ target }) => {
    const [own, readout] = [target, byId("readout")].map((each) => each.getBoundingClientRect());
    if (own.bottom > readout.top && own.top < readout.bottom && target.matches("input, textarea, :focus-visible")) {
      scrollBy({ top: own.bottom - readout.top + 40, behavior: "instant" });
    }
  });
  for (const event of ["popstate", "pageshow"]) {
    addEventListener(event, () => {
      typingIn = null;
      draw();
    });
  }
  draw();
}
