// What the digit lab says of a result: `written` under the interventions, and `untouched` without.
"use strict";

const atDonorsPlace = (source, donor) => query(source.number, source.base, donor.place);

function whoseAnswer({ written, untouched, source, donor }) {
  const judged = written === source.answer ? "which is right" : `but the right answer is ${source.answer}`;
  if (!donor) return judged;
  if (written === untouched) {
    if (written !== source.answer) return `unchanged, ${judged}`;
    const shared = written === donor.answer && donor.prompt !== source.prompt;
    return shared ? "unchanged, which fits both queries" : "unchanged: the source’s answer";
  }
  const mixed = atDonorsPlace(source, donor);
  if (!exists(mixed)) return `for the donor’s place ${mixed.place}, which does not exist for ${mixed.number} in base ${mixed.base}`;
  if (written === mixed.answer && mixed.prompt !== source.prompt && mixed.prompt !== donor.prompt) {
    const twin = written === source.answer ? "source" : written === donor.answer && "donor";
    return `the digit of your N and B, at the donor’s place${twin ? ` (by chance the ${twin}’s query has it too)` : ""}`;
  }
  if (written === source.answer) return "the source’s answer";
  return written === donor.answer ? "the donor’s answer" : "which is neither query’s answer";
}

function whyItCannotTell(source, donor, differing) {
  let reason = `the donor’s quotient, ${donor.quotient}, gives ${source.answer} too`;
  if (donor.answer === source.answer) reason = `both answers are ${source.answer}`;
  if (donor.quotient === source.quotient) reason = `both quotients are ${source.quotient}`;
  const others = differing.flatMap((field) => donorsWithAnother(field, source));
  const letters = differing.map((field) => FIELDS[field]).join(" or ");
  return others.some((other) => canTell(source, other))
    ? `This donor cannot tell whether the outputs use the quotient: ${reason}. Try another ${letters}.`
    : `This query cannot tell whether the outputs use the quotient: ${reason}, and no other ${letters} would help.`;
}

function onTheQuotient({ written, source, donor, patched }, differing) {
  if (!canTell(source, donor)) return whyItCannotTell(source, donor, differing);
  const predicted = byQuotient(source, donor);
  const test = `Outputs that used the donor’s quotient, ${donor.quotient}, would write ${predicted}.`;
  if (written === predicted) return `${test} These do.`;
  if (written !== source.answer) return `${test} These write something else.`;
  const where = patched.length > 1 ? "" : ` at layer ${patched[0]}`;
  return `${test} These still write ${written}, so here they do not use the quotient in D_ones${where}.`;
}

function onThePlace({ written, source, donor }) {
  const mixed = atDonorsPlace(source, donor);
  if (!exists(mixed)) return "";
  if (mixed.answer === source.answer) return "This donor cannot tell whether the outputs take the place: your N has the same digit at both.";
  if (written !== mixed.answer) return "";
  return written === byQuotient(source, donor)
    ? "So the outputs do read D_ones. The donor’s place and its quotient would both give this answer."
    : "So the outputs take the donor’s place from D_ones, and not its quotient.";
}

function conclusion(result) {
  const { untouched, source, donor } = result;
  const differing = Object.keys(FIELDS).filter((field) => source[field] !== donor[field]);
  if (!differing.length) {
    const alone = !donorsWithAnother("base", source).length;
    return `The donor is the source itself.${alone ? ` No other base gives ${source.number} a place ${source.place}.` : ""}`;
  }
  if (untouched !== source.answer) return "This query cannot tell what the outputs use: the model gets it wrong even when left alone.";
  return differing.includes("place") ? onThePlace(result) : onTheQuotient(result, differing);
}

// One phrase for each route that is cut, with its layers.
function cutsNote(cuts) {
  const routes = STREAMS.flatMap((to, target) =>
    STREAMS.map((from, source) => [`${from}→${to}`, LAYERS.filter((layer) => cuts.has(`${source}-${target}-${layer}`))]),
  );
  const where = (layers) => (layers.length === LAYERS.length ? "every layer" : `layer${layers.length > 1 ? "s" : ""} ${layers.join(", ")}`);
  const phrases = routes.filter(([, layers]) => layers.length).map(([route, layers]) => `${route} at ${where(layers)}`);
  return phrases.length ? `Cut: ${phrases.join("; ")}.` : "";
}
