# The claims of our own studies. The criteria are fixed, and each threshold stands here alone.
# Each entry holds the fields of `circuitbook.notebook.Claim`.

every claim: {source: our own}

X01:
  chapter: beyond/early_type
  anchor: figure-forecast
  statement: A sorter's type can be told a tenth of the way through training.
  picked: false
  values:
    accuracy: ["accuracy on the later half of the seeds, of a threshold on one signal chosen on the earlier half"]
    lead: ["that, less the share of the commoner type", "clearly > 0"]
    shuffled: [accuracy of rules chosen on shuffled types]

X02:
  chapter: beyond/early_type
  anchor: what-restarting-saves
  statement: Abandoning runs at that point makes a two-stage model cheaper.
  picked: false
  values:
    saved: ["share of training steps saved for each two-stage model, on the later half of the seeds", "clearly > 0"]
    lead: ["that, less the saving from abandoning as many runs at random", "> 0"]

X03:
  chapter: beyond/sorter_probes
  anchor: figure-components
  statement: "A single-stage sorter's attention 2 represents the successor, and the answer does not use it."
  types: [two-stage, single-stage]
  values:
    r2: ["R² of the gap to the successor from attention 2's output, in single-stage models", "≥ 0.25"]
    gain: ["that, less the R² before training", "clearly > 0"]
    changed: [share of their answers that a donor's output changes, "< 0.05"]
    contrast: ["that share in two-stage models, less that in single-stage ones", "clearly > 0"]

X04:
  chapter: beyond/bottleneck
  anchor: figure-patches
  statement: The patching test detects N and B where they do pass through D_ones.
  min_models: 1
  values:
    lower: ["the lower of the N and B donor matches, full route, in the bottleneck model", "≥ 0.9"]
    control: [the higher of the two in the fixed-order model, "≤ 0.1"]

X05:
  chapter: beyond/bottleneck
  anchor: figure-bottleneck
  statement: "The circuit search finds where the fields meet, if they meet before the outputs."
  min_models: 1
  values:
    relations: ["kept relations from N's or B's streams into D_ones, in the bottleneck model (count)"]
    both: [they include one from each field, "yes"]
    strays: [such relations in the fixed-order model (count), "= 0"]

X06:
  chapter: beyond/output_streams
  anchor: figure-patches
  statement: The output streams hold all that the answer needs while a third of the layers are still to run.
  min_models: 1
  values:
    lowest: ["the lowest of the N, B and D donor matches, with O[0] and O[1] patched after two thirds of the layers", "≥ 0.9"]
    leak: ["the higher of the N and B donor matches, with D_ones patched there", "≤ 0.1"]

X07:
  chapter: beyond/output_streams
  anchor: figure-searches
  statement: "A subspace of the output streams holds the quotient, which later layers reduce modulo the base."
  min_models: 1
  controls: {control: "≥ 0.5"}
  values:
    match: ["share of test pairs answered with (the donor's quotient) mod (the source's base), where that is neither one's answer; layer and rank chosen on validation pairs", &quotient "≥ 0.5"]
    over_random: ["that, less a random subspace's", "clearly > 0"]
    over_untrained: ["that, less an untrained model's", "clearly > 0"]
    telling: [the same share on the pairs where the donor's N and D alone give another answer, *quotient]
    telling_over_random: ["that, less a random subspace's", "clearly > 0"]
    telling_over_untrained: ["that, less an untrained model's", "clearly > 0"]
    control: [the share that the same search for D reaches]

X08:
  chapter: beyond/output_streams
  anchor: erasing-the-quotient-from-d-ones
  statement: The direction from which a probe reads the quotient in D_ones is not needed.
  min_models: 1
  values:
    lost: [exact test accuracy lost by erasing that direction after every layer, "clearly < 0.01"]
    control: [the same for erasing D, "≥ 0.15"]
    new_probe: ["a new probe's R² for the quotient, without that direction"]

X09:
  chapter: beyond/transplant
  anchor: figure-transplants
  statement: A two-stage model's attention-1 pattern makes a single-stage model generalise.
  types: [two-stage, single-stage]
  values:
    closed: [share of the types' gap at K=N that a two-stage donor closes, &most "≥ 0.8"]
    half: [the hosts' gain in token accuracy at K=N/2, "clearly > 0"]
    same_type: ["how far a single-stage donor moves them, as a share of the gap", &little "< 0.2"]
  amended:
    why: &unlike Any other model's pattern costs a host something, so this compares the same hosts under the two types of donor.
    values:
      like_with_like: &like ["token accuracy at K=N with a two-stage donor, minus with a single-stage one", "clearly > 0"]

X10:
  chapter: beyond/transplant
  anchor: figure-transplants
  statement: A single-stage model's attention-1 pattern stops a two-stage model from generalising.
  types: [two-stage, single-stage]
  values:
    opened: [share of the types' gap at K=N that a single-stage donor opens, *most]
    trained: [the hosts' token accuracy at the training length then, "≥ 0.9"]
    same_type: ["how far a two-stage donor moves them, as a share of the gap", *little]
  amended:
    why: *unlike
    values:
      like_with_like: *like

X11:
  chapter: beyond/transplant
  anchor: figure-tables
  statement: "Among sorters of one recipe, the type can be read from attention 1's weights, with no input."
  types: [two-stage, single-stage]
  values:
    auc: ["AUC, within a recipe, of the share of values z whose highest score is at z+1", "≥ 0.9"]
    pairs: [pairs of a two-stage and a single-stage model (count)]

X12:
  chapter: sorting/hints
  anchor: figure-repair
  statement: Attention 2 repairs a hint that is one value too far.
  types: [two-stage]
  values:
    writes: ["share of lists in which the model still writes the successor, with attention 1 forced onto the value after it", "clearly > 0.5"]
    finds: ["share in which attention 2's top input is the successor", "≥ 0.7"]
  caveat: >-
    It was fixed after a pilot on eleven two-stage models of five recipes, one of them a pilot seed
    of this recipe, and before these models existed.

X13:
  chapter: sorting/mlp1_only
  anchor: figure-loudness
  statement: Attention 2 reads MLP 1 alone because MLP 1 is loud.
  limits: {constant: 1.4, factor: 2}
  types: [two-stage]
  values:
    fits: ["share of two-stage models whose distance is within a factor of {factor} of {constant} / loudness", "≥ 0.8"]
    loudness: [their median loudness]
  caveat: >-
    The rule and its constant were fitted to 86 earlier models, before these existed. So only
    these test it. It is a relation across models, and we did not make any one of them quieter.

X14:
  chapter: sorting/steering
  anchor: figure-paper-start
  statement: "At the paper's own recipe, its own tilt decides the type early."
  needs_learning: false
  limits: {staged: 0.1}
  values:
    up: ["share of seeds that lose ≥ {staged} of token accuracy without attention 2 at step 400, at Δ = +0.003", "≥ 0.9"]
    down: ["the same at Δ = −0.002", "≤ 0.1"]
    equal: ["the same at Δ = 0, where 0.26 of the paper's finished models are two-stage"]
    accuracy: ["the lowest token accuracy of any of these models, with attention 2"]
    rule: ["share of our finished models of this shape whose type this rule gives, at the last point of their curves before step 400"]
  caveat: >-
    This is an early type, and not the final one. The finished models on which the rule was checked
    had a smaller batch and a lower rate.
