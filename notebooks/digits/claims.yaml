# The claims of "Represented Is Not Computed". The criteria are fixed, and each threshold stands here alone.
# Each entry holds the fields of `circuitbook.notebook.Claim`.
# A dagger marks a value from the authors' repository, not their paper.

every claim: {source: digits, published: true, min_models: 1}

D01:
  chapter: digits/setup
  anchor: figure-errors
  section: "2.1"
  statement: The models answer held-out queries almost perfectly.
  paper: "0.9983"
  values:
    exact: [held-out exact accuracy, "≥ 0.99"]
    validation: ["the same on the validation queries, which have other bases"]
  caveat: The validation queries miss the criterion.

D02:
  chapter: digits/setup
  anchor: figure-errors
  section: "2.1"
  statement: Each of the two answer digits is almost always right.
  paper: "0.9983"
  values:
    weaker: [the lower of the two digits' accuracies, "≥ 0.99"]

D03:
  chapter: digits/probes
  anchor: figure-probes
  section: "2.2"
  statement: A linear probe reads B^D from D_ones.
  paper: {r2: "1.00", layer: "0"}
  nulls_came_later: true
  values:
    r2: ["R² of B^D from D_ones, best layer", "≥ 0.90"]
    layer: [that layer]
    three_layers: ["later control: from the first three layers side by side, for the paper's number of features"]
    logarithm: ["later control: R² of log B^D from that one layer"]
  miss:
    reason: we have too few models to tell
    evidence: >-
      The interval over our three seeds includes the criterion. Our streams are also a third as wide
      as the paper's, and a later control with as many features as theirs does meet it.

D04:
  chapter: digits/probes
  anchor: figure-probes
  section: "2.2"
  statement: A linear probe reads the quotient from D_ones.
  paper: {quotient: "0.96", ratio: "0.96"}
  nulls_came_later: true
  values:
    quotient: &quotient ["R² of ⌊N/B^D⌋ from D_ones, best layer", "≥ 0.85"]
    ratio: &ratio [the same for N/B^D, "≥ 0.85"]
    shortcut: &shortcut ["later control: R² of the quotient from the one feature N·[D=0], which divides nothing"]
    higher: ["later control: the same probe on D_ones, scored on D ≥ 1 alone"]
    refitted: ["later control: a probe refitted on D ≥ 1, best layer"]
    refitted_untrained: ["later control: that, before training"]
  caveat: >-
    One feature that divides nothing scores as well, and on the places that need a division, taken
    together, the probe does no better than their mean. So on our models, this is weak evidence that
    the quotient is represented.

D05:
  chapter: digits/probes
  anchor: figure-all-streams
  section: "2.2"
  statement: "The answer is easiest to read late, in an output stream."
  paper: {r2: "0.94", in_output: "yes, O[1]", depth: "0.9"}
  nulls_came_later: true
  values:
    r2: ["R² of the answer, best stream and layer", "≥ 0.85"]
    in_output: [that stream is an output, "yes"]
    depth: [that layer's number over the number of layers, "≥ 0.5"]
    given: ["R² from O[1]'s input alone, which holds the first digit"]
    tens_first: ["later control: R² of the tens digit at O[1], which is fed the right one, first layer"]
    tens_last: ["later control: the tens digit, last layer"]
    units_first: ["later control: R² of the units digit at O[1], first layer"]
    units_last: ["later control: the units digit, last layer"]
    given_tens: ["later control: R² of the answer there, given the tens digit"]
  miss:
    reason: we do not know why
    evidence: >-
      The answer can be read well, from an output stream, but best in an early layer. O[1]'s input
      already holds the first digit, which earns most of that score. Our models are shallower and
      narrower than the paper's, and we have no model of its size to tell whether that is the cause.

D06:
  chapter: digits/probes
  anchor: figure-all-streams
  section: "2.2"
  statement: The control streams reveal none of the quantities.
  paper: 0.03†
  nulls_came_later: true
  values:
    r2: [best R² of any target from N_ones or B_ones, "≤ 0.15"]
    steps: ["the same without the answer, which is always below B"]
  contrast: {quotient: *quotient, ratio: *ratio}

D07:
  chapter: digits/probes
  anchor: figure-probes
  section: "2.2"
  statement: The raw inputs explain only part of each quantity. No model is involved.
  paper: {quotient: "0.50", power: "0.25", answer: "0.33"}
  needs_learning: false
  values:
    quotient: ["R² of the quotient from raw N, B, D", "within 0.03 of 0.50"]
    power: [the same for B^D, "within 0.03 of 0.25"]
    answer: [the same for the answer, "within 0.03 of 0.33"]

D08:
  chapter: digits/probes
  anchor: figure-probes
  section: "2.2"
  statement: The quotient can be read before any training.
  paper: {untrained: "0.96†", lead: "0.46†"}
  values:
    untrained: ["R² of the quotient from D_ones before training, best layer"]
    lead: ["that, less the R² from the raw inputs", "≥ 0.2"]
    shortcut: *shortcut

D09:
  chapter: digits/probes
  anchor: figure-probes
  section: "2.2"
  statement: Training adds more for B^D and the answer than for the quotient.
  paper: {power: "0.98", answer: "0.89", lead: "0.56", quotient: "0.33"}
  values:
    power: ["gap closed by training for B^D in D_ones, best layer", "≥ 0.5"]
    answer: ["the same for the answer, in an output stream", "≥ 0.5"]
    lead: ["the lower of those two, less the quotient's", "> 0"]
    quotient: [gap closed for the quotient in D_ones]
    signed_power: ["for B^D at the same layer, with losses not floored at 0"]
    signed_quotient: ["for the quotient, likewise"]
    wide_gain: ["later control: signed gap closed for the quotient at its best layer, against an untrained network of the paper's width"]
    fed_untrained: ["later control: R² of the answer at O[1], in an untrained network that is fed the right first digit"]
    fed_trained: ["later control: the same in the trained network"]
  miss:
    reason: we do not know why
    evidence: >-
      Training adds more for the quotient than in the paper, and less for B^D. Narrower streams give
      an untrained network's probe fewer features, which leaves more to gain: against one of the
      paper's width, the quotient's mean gain is near the paper's. But our seeds vary too widely
      in that control to establish the cause. Most of the answer's gain comes from O[1] being fed
      the right first digit: an untrained network that is fed it scores almost as well.

D10:
  chapter: digits/ablation
  anchor: figure-sweeps
  section: "2.3"
  statement: "The outputs depend on reading D_ones at layer 1, not at layer 0."
  paper: {early: "0.7308", cost: "0.2675", first_cost: "0"}
  nulls_came_later: true
  values:
    early: [accuracy with D_ones→O masked at layers 0-1]
    cost: [accuracy lost by that, &early "≥ 0.15"]
    first_cost: &first_cost [accuracy lost by masking layer 0 alone, "< 0.02"]

D11:
  chapter: digits/ablation
  anchor: figure-sweeps
  section: "2.3"
  statement: "Cut off from D_ones, the outputs are mostly wrong."
  paper: "0.3206"
  nulls_came_later: true
  values:
    accuracy: [accuracy with D_ones→O masked at every layer, "≤ 0.45"]

D12:
  chapter: digits/ablation
  anchor: figure-sweeps
  section: "2.3"
  statement: The deep layers do not need to read D_ones.
  paper: {accuracy: "0.9975, layers 4-9", change: "−0.0008"}
  nulls_came_later: true
  values:
    accuracy: [accuracy with D_ones→O masked in the deeper half]
    change: [its difference from clean accuracy, "within 0.02 of 0"]
  contrast:
    cost: [accuracy lost by masking layers 0-1, *early]
    first_cost: *first_cost

D13:
  chapter: digits/ablation
  anchor: figure-sweeps
  section: "2.3"
  statement: Reading D_ones at layer 0 alone is hardly better than never reading it.
  paper: {accuracy: "0.3506", change: "0.03"}
  nulls_came_later: true
  values:
    accuracy: [accuracy with D_ones→O masked from layer 1 on]
    change: [its difference from masking every layer, "within 0.10 of 0"]

D14:
  chapter: digits/patch_layer
  anchor: figure-matches
  section: "2.4"
  statement: Patching the route at layer 1 moves the answer to the donor's.
  paper: {donor: "0.6763", lead: "0.4252"}
  nulls_came_later: true
  values:
    donor: [donor match after patching layer 1]
    lead: [donor match less source match, &moves "> 0"]

D15:
  chapter: digits/patch_route
  anchor: figure-matches
  section: "2.5"
  statement: The route from D_ones carries nothing about N that the outputs use.
  paper: "1.0000"
  nulls_came_later: true
  values:
    kept: ["source match, full route, donor differs in N", &keeps_n "≥ 0.98"]
  contrast: &carries_d
    follows: ["donor match, full route, donor differs in D", &follows "≥ 0.95"]

D16:
  chapter: digits/patch_route
  anchor: figure-matches
  section: "2.5"
  statement: The route from D_ones carries nothing about B that the outputs use.
  paper: "1.0000"
  nulls_came_later: true
  values:
    kept: ["source match, full route, donor differs in B", &keeps_b "≥ 0.98"]
  contrast: *carries_d

D17:
  chapter: digits/patch_route
  anchor: figure-matches
  section: "2.5"
  statement: The route from D_ones does carry D.
  paper: "0.9984"
  nulls_came_later: true
  values: *carries_d

D18:
  chapter: digits/circuit
  anchor: figure-circuit
  section: "2.6"
  statement: A sparse set of attention edges keeps most of the accuracy.
  paper: {accuracy: "0.9340", relations: "0.28", layer_edges: "0.20"}
  values:
    accuracy: [kept-only test accuracy, &accurate "≥ 0.85"]
    relations: ["share of relations kept, counted the paper's way", &sparse "≤ 0.4"]
    layer_edges: [share of layer-edges kept, *sparse]
  amended:
    why: Nothing is wrong with the registered measure. Our first drops are so large that the greedy rule stops a layer early on the edges into the outputs.
    values:
      deeper: [kept-only accuracy with one more layer on the kept edges into the outputs, *accurate]
      deeper_edges: [share of layer-edges kept then, *sparse]
  miss:
    reason: our models differ
    evidence: >-
      The authors' own search gives the same drops on our weights. Our outputs lose far more at the
      first layer that matters than theirs do (0.10 to 0.19†), and the rule judges each later layer
      against that first loss, so it stops one layer early. The amended measure restores that layer.

D19:
  chapter: digits/circuit
  anchor: figure-circuit
  section: "2.6"
  statement: Different seeds find nearly the same circuit.
  paper: {overlap: "0.9444", shared: "17"}
  min_models: 2
  values:
    overlap: [intersection over union of relations across seeds, "≥ 0.75"]
    shared: [relations that every seed keeps (count)]
    published: [those among the paper's 17 (count)]

D20:
  chapter: digits/circuit
  anchor: figure-circuit
  section: "2.6"
  statement: "N, B and D first meet in the output streams."
  paper: {joining: "0", accuracy: "0.9340"}
  values:
    joining: [shared prompt-side relations that join two fields (count), "= 0"]
    accuracy: [kept-only test accuracy, *accurate]
  amended:
    why: The registered measure inherits the miss of the sparse circuit's accuracy.
    values:
      apart: [accuracy with only the cross-field prompt edges masked, *accurate]
  miss:
    reason: our models differ
    evidence: >-
      No shared relation joins two fields, as the paper says. The criterion also asks for the sparse
      circuit's accuracy, which misses because the search stops a layer early on our models. With
      only the edges between fields blocked, the models are almost unharmed.

D21:
  chapter: digits/circuit
  anchor: do-the-thresholds-matter
  section: "2.6"
  statement: The circuit hardly depends on the search's thresholds.
  paper: "0.9277"
  values:
    overlap: [mean intersection over union of the 3×3 threshold sweep with the shared circuit, "≥ 0.85"]

D22:
  chapter: digits/companion
  anchor: figure-tests
  section: "4.4"
  statement: A shallower model shows the same causal pattern.
  paper: {follows: "0.9987", kept_n: "1.0000", kept_b: "1.0000", lead: "0.4201", cost: "0.3543", exact: "0.9989"}
  values:
    follows: ["donor match, full route, donor differs in D, in the shallower model", *follows]
    kept_n: ["source match, donor differs in N", *keeps_n]
    kept_b: ["source match, donor differs in B", *keeps_b]
    lead: ["donor match less source match, layer 1 patched", *moves]
    cost: [accuracy lost by masking layers 0-1, *early]
    exact: [its held-out exact accuracy]
  caveat: >-
    It rests on one model, as in the paper.
