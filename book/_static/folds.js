// Whatever leads into a fold opens it. The page that `circuitbook run` writes has this script too.
"use strict";

function reveal(target) {
  if (!target?.closest("details")) return;
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  target.scrollIntoView();
}

// With no such id, the fragment may still be a name that needs decoding, which `:target` has done.
const linkedTarget = () => document.getElementById(location.hash.slice(1)) ?? document.querySelector(":target");

// A search marks its words. If the first is in the closing section, that is what it found.
const firstFound = () => {
  const word = document.querySelector(".bd-article .highlighted");
  return word?.closest(".audit") ? word : null;
};

// After the event, since the browser first restores a position that it measured with other folds open.
addEventListener("pageshow", () => setTimeout(() => reveal(linkedTarget() ?? firstFound())));
addEventListener("hashchange", () => setTimeout(() => reveal(linkedTarget())));

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]:not([download])");
  if (!link) return;
  if (link.href === location.href) reveal(linkedTarget()); // which changes no fragment
  const origin = link.closest(".audit :is(.verdict, figure)[id]");
  if (origin) history.replaceState(null, "", `#${origin.id}`); // for Back to return to
});

// Paper cannot be unfolded.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll(".bd-article :is(details.audit, li > details):not([open])");
  for (const fold of closed) fold.open = true;
  addEventListener("afterprint", () => closed.forEach((fold) => (fold.open = false)), { once: true });
});
