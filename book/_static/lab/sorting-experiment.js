// The sorting lab's experiments, from models and a list to a result. Nothing here touches the page.
"use strict";

const HINT = "hijack-first"; // its name in the chapters' links
const isAimed = (experiment) => experiment.startsWith("hijack"); // it forces one step onto a `decoy`
const ascending = (values) => [...values].sort((a, b) => a - b);

// One model's intact run on one list, against which every experiment is measured.
class Baseline {
  constructor(model, values) {
    this.model = model;
    this.values = values;
    this.sorted = ascending(values);
    this.tokens = [...values, model.separator, ...this.sorted.slice(0, -1)];
    this.run = new Run(model, this.tokens);
    this.written = this.writtenIn(this.run);
    this.knownTrials = {};
  }

  // A model keeps its last one, since most changes leave the list alone.
  static of(model, values) {
    if (String(model.baseline?.values) !== String(values)) model.baseline = new Baseline(model, values);
    return model.baseline;
  }

  stepAfter(value) {
    return this.sorted.indexOf(value) + 1;
  }

  writtenIn(run) {
    return run.logits.slice(this.values.length).map(argmax);
  }

  countRight(values) {
    return values.filter((value, step) => value === this.sorted[step]).length;
  }

  // The value in the list to which a layer attends most, at one step.
  topInput(run, layer, step) {
    const [pattern] = run.rows[layer][this.values.length + step].pattern;
    const key = argmax(pattern.slice(0, this.values.length));
    return { value: this.values[key], weight: pattern[key] };
  }

  interventions(experiment, { after, decoy, other }) {
    const query = this.values.length + this.stepAfter(after);
    const force = (layer) => ({ kind: "ForceAttention", layer, query, key: this.values.indexOf(decoy) });
    return {
      none: [],
      off: [{ kind: "RemoveAttention", layer: 1 }],
      swap: [{ kind: "Transplant", layer: 0, donor: other?.run }],
      [HINT]: [force(0)],
      "hijack-direct": [force(0), { kind: "Freeze", layer: 1, clean: this.run }],
      "hijack-second": [force(1)],
    }[experiment];
  }

  // Each step in turn: with a hint one value too far, or with a decoy one to three values too far.
  trials(experiment) {
    const trial = (after, decoy) => {
      const step = this.stepAfter(after);
      const edits = this.interventions(experiment, { after, decoy });
      const written = this.run.writesInstead(this.values.length + step, after, edits);
      return { after, decoy, right: written === this.sorted[step], fooled: written === decoy && this.written[step] !== decoy };
    };
    return (this.knownTrials[experiment] ??= (experiment === HINT ? [1] : [1, 2, 3]).flatMap((tooFar) =>
      this.sorted.slice(tooFar + 1).map((decoy, i) => trial(this.sorted[i], decoy)),
    ));
  }

  // A hint goes to the middle step, whatever comes of it. A hijack goes where it works, if anywhere.
  // Either stays at the step `after`, if there is a trial there.
  aim(experiment, after) {
    const there = this.trials(experiment).filter((trial) => trial.after === after);
    const trials = there.length ? there : this.trials(experiment);
    if (experiment === HINT) return trials[Math.floor(trials.length / 2)];
    return trials.find(({ fooled }) => fooled) ?? trials[0];
  }
}

// `after` is the value that the marked step follows, and is null if no step is marked.
function runExperiment({ models, values, experiment, after, decoy }) {
  const baselines = models.map((model) => Baseline.of(model, values));
  const { sorted } = baselines[0];
  const marked = after === null ? null : baselines[0].stepAfter(after);
  const outcomes = baselines.map((baseline) => {
    const other = baselines.find((each) => each !== baseline);
    const edits = baseline.interventions(experiment, { after, decoy, other });
    const run = edits.length ? new Run(baseline.model, baseline.tokens, edits) : baseline.run;
    const written = baseline.writtenIn(run);
    const peaksRight = (each) => baseline.countRight(sorted.map((_, step) => baseline.topInput(each, 0, step).value));
    return {
      model: baseline.model,
      run,
      written,
      untouched: baseline.written,
      right: baseline.countRight(written),
      intact: baseline.countRight(baseline.written),
      peaks: { own: peaksRight(baseline.run), used: peaksRight(run) },
      secondLooksAt: marked === null ? null : baseline.topInput(run, 1, marked),
      trials: isAimed(experiment) ? baseline.trials(experiment) : [],
    };
  });
  return { experiment, values, sorted, marked, after, decoy, outcomes };
}
