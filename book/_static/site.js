// What every page of the site adds to its theme.
"use strict";

// Downloads. From file://, a link only shows its file, so each has a script beside it that calls this.
function saveFile(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

const figureFiles = location.protocol === "file:" ? document.querySelectorAll(".files a") : [];
for (const link of [...document.querySelectorAll(".download-page, .btn-download-source-button"), ...figureFiles]) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.head.append(Object.assign(document.createElement("script"), { src: `${link.href}.js` }));
  });
}

// A figure opens large enough to read, in a sheet that scrolls.
for (const image of document.querySelectorAll("figure img")) {
  const enlarge = (event) => {
    event.preventDefault();
    const sheet = Object.assign(document.createElement("dialog"), { className: "enlarged" });
    const close = Object.assign(document.createElement("button"), { textContent: "Close" });
    sheet.append(close, Object.assign(new Image(), { src: image.src, alt: image.alt }));
    sheet.addEventListener("click", () => sheet.close());
    sheet.addEventListener("close", () => sheet.remove());
    document.body.append(sheet);
    sheet.showModal();
  };
  image.tabIndex = 0;
  image.addEventListener("click", enlarge);
  image.addEventListener("keydown", (event) => event.key === "Enter" && enlarge(event));
}

// One switch opens every fold that holds code. The closing section holds more, so it never closes that.
document.querySelector("#unfold")?.addEventListener("change", ({ target }) => {
  const folds = target.checked ? "details:has(pre)" : "details:has(pre):not(.audit)";
  for (const fold of document.querySelectorAll(`.bd-article ${folds}`)) fold.open = target.checked;
});

// A phone draws no scroll bar until it is dragged.
const scrollSigns = new ResizeObserver((entries) => entries.forEach(({ target }) => markScrolling(target)));

function markScrolling(box) {
  const spare = box.scrollWidth - box.clientWidth;
  box.classList.toggle("more-to-the-right", spare - box.scrollLeft > 2);
  if (box.previousElementSibling?.matches(".scroll-note")) box.previousElementSibling.hidden = spare <= 2;
  else if (spare > 2) box.before(Object.assign(document.createElement("span"), { className: "scroll-note", textContent: "scrolls sideways →" }));
}

for (const box of document.querySelectorAll(".bd-article :is(pre, table:not(#claim-table), .chart)")) {
  scrollSigns.observe(box);
  box.addEventListener("scroll", () => markScrolling(box));
}

// The menu opens at the current page, which the theme arranges only where the menu is always shown.
const menu = document.querySelector(".bd-sidebar-primary");
const currentPage = menu?.querySelector("a.current");
if (currentPage) {
  const centre = () => {
    menu.scrollTop += currentPage.getBoundingClientRect().top - menu.getBoundingClientRect().top - menu.clientHeight / 2;
  };
  for (const toggle of document.querySelectorAll(".primary-toggle")) toggle.addEventListener("click", () => setTimeout(centre));
  // A moment later the theme focuses the menu's first link, which would scroll it back to the top.
  menu.querySelector("a, button").focus = () => currentPage.focus({ preventScroll: true });
}

// On a phone the menus are drawers, which would stay over the place that was chosen.
for (const link of document.querySelectorAll(".bd-sidebar-primary a, .bd-sidebar-secondary a")) {
  link.addEventListener("click", () => {
    for (const toggle of document.querySelectorAll("input.sidebar-toggle")) toggle.checked = false;
  });
}

// On a phone a wide table becomes a list, in which each cell needs its heading.
for (const table of document.querySelectorAll("table.table")) {
  const headings = [...table.querySelectorAll("thead th")].map((cell) => cell.textContent.trim());
  table.classList.toggle("wide", headings.length > 2);
  for (const cell of table.querySelectorAll("td")) cell.dataset.heading = headings[cell.cellIndex] ?? "";
}

// Search takes its excerpts from the whole page, buttons and all, and cannot fetch pages from a file.
addEventListener("DOMContentLoaded", () => {
  if (typeof Search === "undefined") return;
  const htmlToText = Search.htmlToText;
  Search.htmlToText = (text, anchor) => {
    const article = new DOMParser().parseFromString(text, "text/html").querySelector(".bd-article");
    for (const control of article.querySelectorAll("summary, button, select, #lab, .chapter-links")) control.remove();
    return htmlToText(`<main role="main">${article.innerHTML}</main>`, anchor);
  };
});
DOCUMENTATION_OPTIONS.SHOW_SEARCH_SUMMARY = location.protocol !== "file:";

// Search ranks alike all pages that have the query's words, and takes an index entry only for the whole query.
// Here a page also gains for each of its entries that is a part of the query. The glossary has one for everything.
if (typeof Scorer !== "undefined") {
  const stems = (text) => splitQuery(text.toLowerCase()).map((word) => new Stemmer().stemWord(word));
  const gains = () => {
    const query = stems(new URLSearchParams(location.search).get("q") ?? "");
    const { docnames, indexentries } = Search._index;
    const matched = {};
    for (const [entry, places] of Object.entries(indexentries)) {
      const words = stems(entry);
      if (!words.every((word) => query.includes(word))) continue;
      for (const [file, anchor, isMain] of places) {
        if (isMain && !anchor.startsWith("term-")) matched[docnames[file]] = new Set([...(matched[docnames[file]] ?? []), ...words]);
      }
    }
    return matched;
  };
  let matched;
  Scorer.score = ([page, , , , score]) => score + Scorer.title * ((matched ??= gains())[page]?.size ?? 0);
}

// The scorecard. Its filters are the URL's query, and its fragment is a row to open.
function startScorecard(table) {
  const menus = [...document.querySelectorAll("#filters select")];
  const rows = [...table.tBodies];
  const open = (row, isOpen) => {
    row.querySelector("button").setAttribute("aria-expanded", isOpen);
    row.lastElementChild.hidden = !isOpen;
  };
  const summarise = (kept) => {
    for (const count of document.querySelectorAll("[data-count]")) {
      const n = count.dataset.count.split(" ").filter((id) => kept.has(id)).length;
      count.textContent = n;
      count.closest(".counted")?.toggleAttribute("hidden", n === 0);
    }
    for (const item of document.querySelectorAll("[data-claim]")) item.hidden = !kept.has(item.dataset.claim);
  };
  const draw = () => {
    const query = new URLSearchParams(location.search);
    for (const menu of menus) {
      menu.value = query.get(menu.name) ?? "";
      if (menu.selectedIndex < 0) menu.value = "";
    }
    const linked = rows.find((row) => `#${row.id}` === location.hash);
    const passes = (row) => menus.every(({ name, value }) => !value || row.dataset[name] === value);
    for (const row of rows) row.hidden = row !== linked && !passes(row);
    summarise(new Set(rows.filter(passes).map((row) => row.id)));
    if (linked) {
      open(linked, true);
      linked.scrollIntoView();
    }
  };
  for (const row of rows) {
    row.addEventListener("click", ({ target }) => {
      if (target.closest("a")) history.replaceState(null, "", `#${row.id}`); // for Back to return to
      else if (!target.closest(".card-row")) open(row, row.lastElementChild.hidden);
    });
  }
  document.querySelector("#filters").addEventListener("change", () => {
    const query = new URLSearchParams(menus.filter(({ value }) => value).map(({ name, value }) => [name, value]));
    history.pushState(null, "", `${location.pathname}?${query}`);
    draw();
  });
  for (const event of ["popstate", "pageshow"]) addEventListener(event, draw);
  draw();
}

document.querySelectorAll("#claim-table").forEach(startScorecard);
