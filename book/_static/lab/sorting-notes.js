// What the sorting lab says of a result. The experiment chooses the question, and only the result
// chooses the answer: no sentence here tells what usually happens.
"use strict";

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const tokenName = (token, model) => (token === model.separator ? "SEP" : token);

function median(values) {
  const [sorted, middle] = [ascending(values), (values.length - 1) / 2];
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

function markedStepNote({ experiment, sorted, marked, after, decoy }, { model, written, untouched }) {
  if (marked === null) return "";
  const [token, alone] = [written[marked], untouched[marked]];
  let what = `but ${sorted[marked]} is right`;
  if (token === decoy) what = experiment === HINT ? "the hinted value" : "the decoy";
  if (token === sorted[marked]) what = "the successor";
  const slip = experiment !== "none" && alone !== sorted[marked] ? ` Left alone, it writes ${tokenName(alone, model)}.` : "";
  return `After ${after} it writes ${tokenName(token, model)}, ${what}.${slip}`;
}

function trialsNote({ experiment }, { trials }) {
  if (!trials.length) return "";
  const share = (key) => `${trials.filter((trial) => trial[key]).length} of ${trials.length} tries`;
  return experiment === HINT
    ? `Over this list’s steps, it repairs a hint one value too far in ${share("right")}.`
    : `Over this list’s steps, a decoy one to three values too far fools it in ${share("fooled")}.`;
}

function intactNotes({ outcomes }) {
  if (outcomes.length < 2) return [];
  const [worse, better] = [...outcomes].sort((a, b) => a.right - b.right);
  const lead = better.right - worse.right;
  if (lead) return [`On this list, the ${better.model.type} model is ahead by ${counted(lead, "step")}.`];
  return ["The scores are equal, so this list does not tell the types apart."];
}

function removalNotes({ sorted, outcomes }, trainingLength) {
  return outcomes.flatMap(({ model, written, right, intact }) => {
    const change = right === intact ? "keeps its score" : `${right < intact ? "loses" : "gains"} ${counted(Math.abs(right - intact), "step")}`;
    const notes = [`The ${model.type} model ${change}.`];
    if (right < intact !== (model.type === "two-stage")) {
      const share = percent(model.ablated_accuracy);
      notes.push(`Its type comes from random lists of ${trainingLength}, of which it sorts ${share} without attention 2.`);
    }
    const steps = range(sorted.length).slice(1); // the first has no gap
    const [missed, managed] = [false, true].map((isRight) =>
      steps.filter((step) => (written[step] === sorted[step]) === isRight).map((step) => sorted[step] - sorted[step - 1]),
    );
    if (right < intact && missed.length && managed.length && median(missed) !== median(managed)) {
      notes.push(`The median gap is ${median(missed)} where it is wrong, and ${median(managed)} where it is right.`);
    }
    return notes;
  });
}

function swapNotes({ outcomes }) {
  const [first, second] = outcomes.map(({ model, peaks }) => `${counted(peaks.own, "step")} in the ${model.type} pattern`);
  const effects = outcomes.map(({ model: { type }, right, intact, peaks: { own, used } }) => {
    if (right === intact) return `The ${type} model keeps its score.`;
    if (right > intact) return used > own ? `The better aim helps the ${type} model.` : `The ${type} model gains, with no better aim.`;
    if (used < own) return `The worse aim harms the ${type} model.`;
    return `The ${type} model loses, with no worse aim: its other weights were trained with its own pattern.`;
  });
  return [`Attention 1 proposes the next value. Its top input is the right one at ${first}, and at ${second}.`, ...effects];
}

function hintNotes({ sorted, marked, decoy: hint, outcomes }) {
  const [successor, tooFar] = [sorted[marked], sorted.indexOf(hint) - marked];
  const place = tooFar > 0 ? `${counted(tooFar, "value")} too far` : tooFar ? "already written" : "the successor, so it needs no repair";
  const effects = outcomes.map(({ model, written, secondLooksAt: { value, weight } }) => {
    const right = written[marked] === successor;
    const verdict = tooFar ? (right ? "repairs it" : "does not repair it") : right ? "follows it" : "does not follow it";
    return `The ${model.type} model ${verdict}, and its attention 2’s top input is ${value} (${percent(weight)}).`;
  });
  return [`The hint, ${hint}, is ${place}.`, ...effects];
}

function hijackNotes({ marked, decoy, outcomes }) {
  return outcomes.map(({ model: { type }, written, untouched }) => {
    if (written[marked] === untouched[marked]) return `The hijack leaves the ${type} model’s answer unchanged.`;
    return written[marked] === decoy ? `The hijack fools the ${type} model.` : `The hijack moves the ${type} model, but not to the decoy.`;
  });
}

const NOTES = {
  none: intactNotes,
  off: removalNotes,
  swap: swapNotes,
  [HINT]: hintNotes,
  "hijack-direct": (result) => ["Attention 2 is frozen at its clean output.", ...hijackNotes(result)],
  "hijack-second": hijackNotes,
};

const notesOn = (result, trainingLength) => NOTES[result.experiment](result, trainingLength);
