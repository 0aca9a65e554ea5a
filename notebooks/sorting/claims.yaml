# The claims of the sorting paper. The criteria are fixed, and each threshold stands here alone.
# Each entry holds the fields of `circuitbook.notebook.Claim`.
# A dagger marks a value from the authors' repository, not their paper.

every claim: {source: sorting, published: true, first_appendix: 13}

S01:
  chapter: sorting/two_algorithms
  anchor: figure-headline
  section: "3"
  statement: Removing attention 2 splits the seeds into two clusters.
  paper: {clustered: "two tight clusters", smaller: "0.26"}
  limits: {low: 0.1, high: 0.9}
  values:
    clustered: ["share of seeds whose sample accuracy without attention 2 is < {low} or > {high}", "≥ 0.9"]
    smaller: [share of seeds in the smaller of the two clusters, "≥ 0.1"]

S02:
  chapter: sorting/two_algorithms
  anchor: figure-headline
  section: "3"
  statement: No seed can sort without attention 1.
  paper: "0"
  values:
    highest: [highest sample accuracy without attention 1, "< 0.05"]

S03:
  chapter: sorting/two_algorithms
  anchor: figure-headline
  section: "3"
  statement: Two-stage models sort long lists better than single-stage models.
  paper: large
  types: [two-stage, single-stage]
  values:
    lead: ["token accuracy at K=N, two-stage minus single-stage", "clearly > 0"]
    half: [the same at K=N/2, "clearly > 0"]
  caveat: >-
    In our small models the lead is tiny at K=N/2, and sizeable only near the whole vocabulary.

S04:
  chapter: sorting/two_algorithms
  anchor: figure-headline
  section: "3, 15"
  statement: Two-stage models sort the whole vocabulary.
  paper: {median: "about 1", half: "about 1"}
  types: [two-stage]
  values:
    median: [median token accuracy of two-stage seeds at K=N, "≥ 0.99"]
    half: [the same at K=N/2, "≥ 0.99"]
  miss:
    reason: our models differ
    evidence: >-
      Two-stage models get most steps right, and meet the criterion at K=N/2. Ours train on smaller
      batches, at a lower rate and for fewer steps, and we have not shown which of those matters.
      Our small models do meet it, but their recipe was chosen so that they could.

S05:
  chapter: sorting/two_algorithms
  anchor: figure-maps
  section: "3.1"
  statement: A single-stage model answers correctly even when it attends most to the wrong value.
  paper: about 1
  types: [single-stage]
  nulls_came_later: true
  values:
    accuracy: [single-stage accuracy where the most-attended key is wrong, "≥ 0.90"]

S06:
  chapter: sorting/gaps
  anchor: figure-consecutive
  section: "4.1"
  statement: Consecutive values defeat single-stage models only.
  paper: {lead: "large", two_stage: "about 1"}
  types: [two-stage, single-stage]
  values:
    lead: ["sample accuracy on consecutive inputs, two-stage minus single-stage", "clearly > 0"]
    two_stage: [two-stage sample accuracy on them, &sorts "≥ 0.9"]
  amended:
    why: "The registered measure also scores the first output, which depends on the run's height and not on a gap. The paper's Appendix 15 scores only the steps inside the run."
    values:
      inside_lead: ["the same difference, on the steps inside the run", "clearly > 0"]
      inside_two_stage: [two-stage sample accuracy on those steps, *sorts]
      inside_single_stage: [single-stage sample accuracy on those steps]
  miss:
    reason: the measure was ill-posed
    evidence: >-
      Two-stage models fail mostly at the first output, the smallest value of a run that may lie
      high in the vocabulary. That step has no gap. On the steps inside the run, the criterion is
      met.

S07:
  chapter: sorting/gaps
  anchor: figure-by-gap
  section: "4.1"
  statement: Attention 1 looks away from the input as the gap grows.
  paper: "a picture only"
  types: [two-stage]
  nulls_came_later: true
  values:
    falls: [share of two-stage seeds whose attention-1 mass on the input falls with the gap, "≥ 0.8"]

S08:
  chapter: sorting/gaps
  anchor: figure-by-gap
  section: "4.1"
  statement: "At gap 1, a two-stage model does not need attention 2."
  paper: about 1
  types: [two-stage]
  nulls_came_later: true
  values:
    median: ["median two-stage token accuracy without attention 2, gap 1", "≥ 0.9"]
  miss:
    reason: our models differ
    evidence: >-
      The median misses narrowly, and its interval includes the criterion. Ours start training on a
      smaller batch and at a lower rate than the paper's. Our small models meet it, and those of the
      steering sweep miss it by far.

S09:
  chapter: sorting/hijacks
  anchor: figure-hijacks
  section: "4.1, 22"
  statement: Attention 1's direct path controls the answer at small gaps only.
  paper: about 0.4†
  types: [two-stage]
  nulls_came_later: true
  values:
    fades: ["direct-path hijack success, gap 1 minus largest gap", "clearly > 0"]

S10:
  chapter: sorting/hijacks
  anchor: figure-hijacks
  section: "4.1, 22"
  statement: Attention 2 controls the answer at every gap.
  paper: {worst: "about 1 in the text", nearest: "0.72†", farthest: "0.18†"}
  types: [two-stage]
  nulls_came_later: true
  values:
    worst: [attention-2 hijack success at its worst gap, "≥ 0.9"]
    nearest: ["at gap 1, for the nearest decoy"]
    farthest: ["at gap 1, for the farthest decoy"]
  miss:
    reason: the authors' own data disagree with their text
    evidence: >-
      The text says that the hijack works almost always. The data in the authors' repository have it
      at 0.18 to 0.72 at gap 1. Ours follow their data: the hijack fails more as the decoy recedes,
      to about their rate for the farthest, and is nearly complete at the largest gaps.

S11:
  chapter: sorting/hijacks
  anchor: figure-hijacks
  section: "4.1, 22"
  statement: "At gap 1, either path can sometimes decide the same answer."
  paper: {joint: "about 0.2 in the text", smaller: "about 0.2†"}
  types: [two-stage]
  values:
    joint: [joint success of both hijacks at gap 1, "0.05 to 0.40"]
    smaller: ["the smaller of the two rates, which the authors' script plots†"]

S12:
  chapter: sorting/hints
  anchor: is-attention-2-the-more-accurate-layer
  section: "4.2"
  statement: Attention 2 finds the successor more often than attention 1.
  paper: "0.135 (0.995 − 0.86)"
  types: [two-stage]
  nulls_came_later: true
  values:
    lead: ["attention accuracy, attention 2 minus attention 1", &finds_more "clearly > 0"]

S13:
  chapter: sorting/hints
  anchor: figure-score
  section: "4.2"
  statement: Attention 2 takes its context from the query side.
  paper: y has no effect
  types: [two-stage]
  nulls_came_later: true
  values:
    ratio: [median ratio of the score's variance over x to that over y (rows centred over t), "≥ 5"]

S14:
  chapter: sorting/hints
  anchor: figure-window
  section: "4.2"
  statement: Attention 2 searches between the current value and the hint.
  paper: most
  types: [two-stage]
  nulls_came_later: true
  values:
    inside: ["share of hints x > z whose argmax key lies in (z, x]", &inside "≥ 0.7"]
    slope: [slope of the argmax over the nearest quarter of hints, &slope "≥ 0.25"]
  amended:
    why: "In some seeds the argmax jumps at x = z + 1, a point that the authors' step of 2 never samples."
    values:
      spaced_slope: ["that slope, on the authors' spacing of the hints", *slope]
      spaced_inside: ["that share, on their spacing", *inside]

S15:
  chapter: sorting/hints
  anchor: figure-window
  section: "4.2"
  statement: Attention 2 stops following a hint that is far away.
  paper: about 0
  types: [two-stage]
  nulls_came_later: true
  values:
    far: [slope of the argmax over the far half of hints]
    excess: ["that, less half the slope over the near quarter", "< 0"]
  caveat: >-
    In our small models, the best key moves back as the hint recedes.

S16:
  chapter: sorting/hints
  anchor: figure-candidates
  section: "4.2"
  statement: Attention 1 weighs fewer candidates in two-stage models.
  paper: {ratio: "0.42 (1.5 / 3.6)", highest: "below 1"}
  types: [two-stage, single-stage]
  values:
    ratio: ["attention-1 candidate set at training length, two-stage over single-stage"]
    highest: ["the highest such ratio, at any length from there on", "< 1"]
  amended:
    why: On long lists, flat attention has no weight above 0.04, so it counts as few candidates. Perplexity is the number of keys over which an even spread would be as uncertain.
    values:
      perplexity: ["the highest such ratio of the perplexity of attention 1's row over the input", "< 1"]
      two_stage: [that perplexity in two-stage models at K=N]
      single_stage: [that perplexity in single-stage models at K=N]
  miss:
    reason: the measure was ill-posed
    evidence: >-
      At the training length the ratio is below 1, as in the paper. On long lists a single-stage
      model's attention 1 is so flat that few weights pass 0.04, so it counts as few candidates. By
      perplexity, which has no threshold, the claim holds at every length.

S17:
  chapter: sorting/smoothness
  anchor: figure-roughness
  section: "18"
  statement: Attention 2's scores are smoother than attention 1's.
  paper: smoother
  types: [two-stage]
  nulls_came_later: true
  values:
    lead: ["share of neighbouring keys in the window that break the trend, attention 1 minus attention 2", "clearly > 0"]
    turns: [the same difference in changes of direction]
  amended:
    why: "Attention 2's profile is a smooth hump, as in the authors' model, and the registered measure counts its rising side as breaks."
    values:
      off_peak: ["departures from a single peak, attention 1 minus attention 2", "clearly > 0"]
  miss:
    reason: the measure was ill-posed
    evidence: >-
      We took smooth to mean steadily falling, after the paper's word "monotonic". Attention 2's
      scores rise to a peak and then fall, as in the authors' own model, and they are clearly closer
      to that shape than attention 1's. Untrained networks also meet that amended criterion, though
      by a far smaller margin.

S18:
  chapter: sorting/split_hints
  anchor: figure-best-keys
  section: "19"
  statement: A split hint acts like its smallest value.
  paper: biased to x_min
  types: [two-stage]
  nulls_came_later: true
  values:
    nearer: [share of splits whose argmax is nearer the single-token argmax at x_min than at the mean (ties left out), "clearly > 0.5"]
    naive: ["the paper's own measure: the argmax is nearer x_min than the mean"]
  miss:
    reason: we find otherwise
    evidence: >-
      The paper's own measure is high for us too, but any best key below the smallest hint passes it
      by arithmetic. Compared with single hints, a split is no nearer to its minimum than to its
      mean. The paper also reports that the spacing hardly moves the best key, which we do not
      score.

S19:
  chapter: sorting/mlp1_only
  anchor: figure-restricted
  section: "17"
  statement: Attention 2's pattern depends on MLP1 alone.
  paper: "0.87 (13 of 15)"
  limits: {close: 0.03}
  types: [two-stage]
  nulls_came_later: true
  values:
    close: ["share of two-stage seeds with MLP1-only ℓ1 distance < {close}", "> 0.5"]
    median: [the median distance]
  miss:
    reason: our models differ
    evidence: >-
      The distance is small only where the first MLP's output dwarfs the rest of the stream. At N =
      96 and 256 it does, though often not by enough for the limit. At N = 512 that depends on the
      seed, and in the quiet ones attention 2 needs the other parts. In our pilots, the first few
      hundred steps decided which it would be, and more training did not change it.
  caveat: >-
    The recipe at N = 512 is our second. It was chosen among about a dozen pilots, after we had seen
    the first one's results, because its pilot's MLP 1 became loud, as we take the paper's to be.
    Its seeds range from quiet to loud.

S20:
  chapter: sorting/mlp1_only
  anchor: figure-restricted
  section: "17"
  statement: Models whose pattern depends on MLP1 alone still sort when attention 2 reads only that.
  paper: "1 (13 of 13)"
  limits: {harmless: 0.01}
  types: [two-stage]
  nulls_came_later: true
  values:
    unharmed: ["share of those that lose < {harmless} sample accuracy", "≥ 0.9"]
    of_all: [the same share among all two-stage seeds]
  caveat: >-
    It rests on the few models whose pattern stays close. The others at N = 96 and 256 are nearly
    all unharmed too, and the quiet ones at N = 512 are not. The recipe at N = 512 is our second. It
    was chosen among about a dozen pilots, after we had seen the first one's results, because its
    pilot's MLP 1 became loud, as we take the paper's to be. Its seeds range from quiet to loud.

S21:
  chapter: sorting/clean_up
  anchor: figure-agreement
  section: "20"
  statement: Attention 1's output is not needed once MLP1 has read it.
  paper: "0.985"
  nulls_came_later: true
  values:
    lowest: [lowest agreement with a1 removed after MLP1, "≥ 0.98"]
  miss:
    reason: our models differ
    evidence: >-
      It holds in every two-stage model at N = 96 and 256. At N = 512, some seeds' first MLP is
      quiet, and later parts still read attention 1's output. In our pilots, the first few hundred
      steps decided whether that MLP grew loud, and more training did not change that.
  caveat: >-
    The recipe at N = 512 is our second. It was chosen among about a dozen pilots, after we had seen
    the first one's results, because its pilot's MLP 1 became loud, as we take the paper's to be.
    Its seeds range from quiet to loud.

S22:
  chapter: sorting/clean_up
  anchor: figure-agreement
  section: "20"
  statement: The readout does not need MLP1's output.
  paper: "0.71 (12 of 17)"
  limits: {agrees: 0.91}
  nulls_came_later: true
  values:
    agrees: ["share of seeds with agreement ≥ {agrees}, m1 removed at readout", "> 0.5"]
    both: ["the same with a1 removed too, which the paper does not test"]
  caveat: >-
    The share depends on the mix of shapes: it holds in nearly every model at N = 256 and 512, and
    in few at N = 96. The two larger shapes pass before training too, so only the small one keeps
    this pass from being weak.

S23:
  chapter: sorting/value_and_gap
  anchor: figure-cells
  section: "21"
  statement: Attention 2 matters more at large gaps.
  paper: "large"
  types: [two-stage]
  nulls_came_later: true
  values:
    fall: ["two-stage token accuracy without attention 2, gap 1 minus largest gap", "clearly > 0"]

S24:
  chapter: sorting/steering
  anchor: figure-shares
  section: "5.1"
  statement: A larger initial scale in the second layer gives two-stage models.
  paper: {share: "1.00", delta: "0.003"}
  picked: false
  values:
    share: ["two-stage share with the second layer the larger, at the best Δ of the grid", "≥ 0.9"]
    delta: [that Δ]
    slight: [the share at the grid's smallest positive Δ]
  caveat: >-
    In these small models it takes a far larger tilt than the paper's. X14 tries the paper's own.

S25:
  chapter: sorting/steering
  anchor: figure-shares
  section: "5.1"
  statement: A larger initial scale in the first layer gives single-stage models.
  paper: {share: "0", delta: "−0.002"}
  picked: false
  values:
    share: ["two-stage share with the first layer the larger, at the best Δ", "≤ 0.1"]
    delta: [that Δ]
    slight: [the share at the grid's smallest negative Δ]
  caveat: >-
    In these small models it takes a far larger tilt than the paper's. X14 tries the paper's own.

S26:
  chapter: sorting/initial_scale
  anchor: figure-division
  section: "13.2"
  statement: Steering too far weakens the division of work between the layers.
  paper: "a picture only"
  types: [two-stage]
  controls: {beyond_gentle: "clearly > 0"}
  values:
    cost: ["gap-1 accuracy without attention 2, Δ=0 minus largest Δ", "clearly > 0"]
    beyond_gentle: [the same fall from the gentlest steering to the hardest]
  caveat: >-
    The fall is against no steering, and even unsteered, these models barely divide the work. From
    the gentlest steering to the hardest there is no clear fall, so we have not shown a cost of
    going too far.

S27:
  chapter: sorting/initial_scale
  anchor: figure-shares
  section: "13.1"
  statement: "A tiny common scale favours neither type, and a large one gives single-stage models."
  paper: {large: "about 0", small: "about 0.5"}
  picked: false
  values:
    large: [two-stage share at the largest common σ that still learns, "≤ 0.2"]
    small: [two-stage share at the smallest σ, "0.25 to 0.75"]

S28:
  chapter: sorting/capacity
  anchor: figure-vocabulary
  section: "5.2, 14.1"
  statement: A larger vocabulary favours two stages.
  paper: "large"
  picked: false
  values:
    rise: ["two-stage share, largest vocabulary minus smallest", "clearly > 0"]
    learned: [seeds that learned the largest vocabulary (count)]
    tried: [seeds trained on it (count)]
    of_all: ["the same difference over all seeds, failures included"]
    first_seeds: ["the first difference on seeds 0 to 11 alone, before more were added"]
  caveat: >-
    It rests on the minority of seeds that learned the largest vocabulary. Nearly all that failed
    sort most lists without attention 2, so leaving them out raises the share.

S29:
  chapter: sorting/capacity
  anchor: figure-widths
  section: "5.2, 14.2"
  statement: A narrower model favours two stages.
  paper: "1"
  picked: false
  values:
    fall: ["two-stage share, narrowest minus widest", "clearly > 0"]

S30:
  chapter: sorting/training_length
  anchor: figure-shares
  section: "15"
  statement: The two-stage share does not move in one direction with the training length.
  paper: non-monotonic
  values:
    depth: [depth of the largest interior peak or dip in share against training length]
    p: [p in a permutation test of that depth, "< 0.05"]
    first_seeds: ["that p with only seeds 0 to 11 at the longest length, before more were added"]
  miss:
    reason: we have too few models to tell
    evidence: >-
      We have five training lengths, and the three inner ones have 12 seeds each. A turn in the share would have to be very
      deep to stand out from noise. Our lengths also stop at 16, and the paper's at 64.

S31:
  chapter: sorting/training_length
  anchor: figure-predictors
  section: "15"
  statement: Two-stage models whose attention 1 stays on the input at gap 1 generalise further.
  paper: "+0.77"
  types: [two-stage]
  values:
    correlation: ["correlation of gap-1 input mass with accuracy at K=N, over two-stage seeds of the shortest training length", "clearly > 0"]
    half: [the same at K=N/2, "clearly > 0"]
    seeds: [such seeds (count), &twelve "≥ 12"]
  miss:
    reason: our models differ
    evidence: >-
      None of our two-stage models of the shortest length comes near to sorting the longest lists, so
      there is little generalisation to predict. The interval at K=N excludes a correlation as
      strong as the paper's, so more seeds alone would be unlikely to find it.

S32:
  chapter: sorting/training_length
  anchor: figure-predictors
  section: "15"
  statement: Two-stage models with smaller candidate sets generalise further.
  paper: strongly negative
  types: [two-stage]
  values:
    correlation: ["correlation of candidate-set size with accuracy at K=N, over the same seeds", "clearly < 0"]
    half: [the same at K=N/2, "clearly < 0"]
    seeds: [such seeds (count), *twelve]
  miss:
    reason: our models differ
    evidence: >-
      The same models all do badly on the longest lists, so there is little generalisation to
      predict. At K=N the correlation is near 0. At K=N/2 it has the paper's sign, but its interval
      includes 0.

S33:
  chapter: sorting/training_length
  anchor: figure-runs
  section: "15"
  statement: Training on longer lists teaches single-stage models small gaps.
  paper: "positive"
  types: [single-stage]
  values:
    gain: ["single-stage accuracy inside runs, longest training length minus shortest", "clearly > 0"]
    first_seeds: ["the same with only seeds 0 to 11 at the longest length, before more were added"]

S34:
  chapter: sorting/training_length
  anchor: figure-jumps
  section: "15"
  statement: Training on longer lists costs the large gaps.
  paper: {shrinks: "positive", ahead: "most"}
  values:
    shrinks: ["largest gap handled, shortest training length minus longest (values)", "clearly > 0"]
    ahead: [share of training lengths at which two-stage ≥ single-stage, "> 0.5"]
    first_seeds: ["the first of those with only seeds 0 to 11 at the longest length, before more were added"]

S35:
  chapter: sorting/depth
  anchor: figure-needed
  section: "16.1"
  statement: "A four-layer sorter needs its first few attention layers, and no others."
  paper: {prefix: "1", types: "4", papers_pair: "1"}
  values:
    prefix: [share of four-layer seeds whose needed layers are a prefix, "≥ 0.9"]
    types: [solution types (count), "≥ 2"]
    papers_pair: [the share for the paper's own pair of recipes alone]
    strict_prefix: [the pooled share under the paper's fixed threshold of 0.999]
    strict_models: [models that reach that threshold (count)]
  amended:
    why: &by-halves A removable layer may cost at most 0.01, so one that mends one list in fifty counts as a stage. By the two-layer rule, the needed layers are the fewest that sort more than half of the lists.
    values:
      by_halves: [share whose needed layers are a prefix by that rule, "≥ 0.9"]
      multi_stage: [the same among the multi-stage models alone]
  miss:
    reason: our models differ
    evidence: >-
      The models that skip a layer come almost all from the two recipes that we added, with a larger
      first layer than the paper's. The claim holds for the paper's own pair of recipes, and among
      the models that are accurate enough for the paper's threshold.

S36:
  chapter: sorting/depth
  anchor: figure-needed
  section: "16.1"
  statement: Smaller initial scales after the first layer give more single-stage models.
  paper: {more: "0.28", lowered: "14 of 50", equal: "0 of 50", papers_pair: "0.28"}
  values:
    more: ["single-stage share, lowered later layers minus equal scales", "> 0"]
    lowered: [single-stage models with lowered later layers (count)]
    equal: [single-stage models with equal scales (count)]
    papers_pair: [the difference for the paper's own pair of recipes alone]
    strict_more: [the pooled difference under the paper's threshold]
  caveat: >-
    Nearly all of the difference comes from the pair of recipes that we added. Under the paper's own
    threshold, none of our models is single-stage.

S37:
  chapter: sorting/depth
  anchor: figure-long-lists
  section: "16.1"
  statement: "With four layers too, using more than one helps on long lists."
  paper: large
  types: [two-stage, single-stage]
  values:
    lead: ["token accuracy at K=N, multi-stage minus single-stage", "clearly > 0"]
    half: [the same at K=N/2, "clearly > 0"]
    single: [single-stage models (count)]
    strict_lead: [the difference at K=N under the paper's threshold]
  amended:
    why: *by-halves
    values:
      by_halves: ["the difference at K=N, by that rule", "clearly > 0"]
      half_by_halves: ["the difference at K=N/2, by that rule", "clearly > 0"]

S38:
  chapter: sorting/heads
  anchor: figure-removals
  section: "16.2"
  statement: "A layer that is used needs all of two or three heads, but can spare one of four or eight."
  paper: {few: "1", wide: "1", fewer: "positive"}
  values:
    few: [share of used layers with 2 or 3 heads that have no removable head, &all_heads "≥ 0.9"]
    wide: [the same in the wide models, *all_heads]
    alone: ["share of one-layer, one-head models of half that width that sort", "> 0.5"]
    fewer: ["the first share, less the same with 4 or 8 heads", "> 0"]
    unsteered: [the first share in the unsteered models alone]
    first_layers: [first layers with a removable head (count)]
    second_layers: [used second layers with a removable head (count)]
  miss:
    reason: our models differ
    evidence: >-
      Our unsteered models need every head, even of eight, but with several never use a second layer, which
      is where the paper finds its spare heads. Models that are steered to use it can often spare a
      head of their first layer, even one of two or three, and never one of their second. The
      paper's models are not steered.

S39:
  chapter: sorting/heads
  anchor: figure-long-lists
  section: "16.2"
  statement: A second head lets a single-stage model sort long lists.
  paper: large
  values:
    gain: ["token accuracy of single-stage models at K=N, two heads minus one", "clearly > 0"]
    half: [the same at K=N/2, "clearly > 0"]

S40:
  chapter: sorting/value_and_gap
  anchor: figure-cells
  section: "21"
  statement: "Without attention 2, large values are sorted better than small ones."
  paper: shown for one seed
  types: [two-stage]
  nulls_came_later: true
  values:
    rises: [share of two-stage seeds whose gap-1 accuracy without attention 2 rises with the current value, "> 0.5"]
    ceiling: ["share of two-stage seeds that reach 0.9 in every bin, and have little room to rise"]
  caveat: >-
    A rise of any size counts, and ours are gentler than in the paper's one seed. In our small
    models, the first layer is often nearly perfect at gap 1 for every value, which leaves no room
    to rise.

S41:
  chapter: sorting/two_algorithms
  anchor: figure-maps
  section: "5.1"
  statement: A single-stage model's attention 2 does not look at the answer.
  paper: almost never
  types: [single-stage]
  nulls_came_later: true
  values:
    rate: [how often a single-stage model's attention 2 attends most to the token that it predicts, "≤ 0.2"]
    even: [the rate if attention were spread evenly]
  contrast:
    lead: ["in two-stage models, attention accuracy, attention 2 minus attention 1", *finds_more]
  caveat: >-
    In our small models it passes only narrowly, at several times the rate that even attention would
    give.

M01:
  chapter: sorting/minimum
  anchor: figure-types
  section: "6.1"
  statement: Minimum-finders also come in both types.
  paper: about half
  values:
    share: [share of minimum-finders that need attention 2, "0.1 to 0.9"]
    share_24: &first-24 ["the same on seeds 0 to 23 alone, before more were added"]
    share_48: &first-48 ["the same on seeds 0 to 47"]

M02:
  chapter: sorting/minimum
  anchor: figure-types
  section: "6.1"
  statement: In minimum-finding, the single-stage type generalises further.
  paper: positive
  types: [two-stage, single-stage]
  values:
    lead: ["accuracy at the longest length, single-stage minus two-stage", "clearly > 0"]
    lead_24: *first-24
    lead_48: *first-48

M03:
  chapter: sorting/minimum
  anchor: figure-rivals
  section: "6.2"
  statement: "Two-stage minimum-finders fail on crowded minima, and single-stage ones on duplicates."
  paper: {crowded: "positive", duplicates: "negative"}
  types: [two-stage, single-stage]
  values:
    crowded: ["accuracy on crowded minima, single-stage minus two-stage", "clearly > 0"]
    duplicates: [the same on duplicates, "clearly < 0"]
    crowded_24: ["crowded, on seeds 0 to 23 alone, before more were added"]
    duplicates_24: ["duplicates, on seeds 0 to 23"]
    crowded_48: ["crowded, on seeds 0 to 47"]
    duplicates_48: ["duplicates, on seeds 0 to 47"]

C01:
  chapter: sorting/coins
  anchor: figure-reliance
  section: "6.1"
  statement: Coin models rely on attention 2 to every degree.
  paper: a continuum
  limits: {low: 0.1, high: 0.9}
  values:
    between: ["share of coin seeds with ablated sample accuracy between {low} and {high}", "≥ 0.25"]

C02:
  chapter: sorting/coins
  anchor: figure-reliance
  section: "6.1"
  statement: Coin models that rely more on attention 2 generalise further.
  paper: positive
  controls: {harder: "clearly > 0"}
  values:
    correlation: [rank correlation of reliance on attention 2 with sample accuracy on the largest coin sets, "clearly > 0"]
    harder: [the same on amounts that are not themselves a coin]
    below_baseline: [share of seeds that do worse on the largest coin sets than always answering 0]
  caveat: >-
    On amounts that are not themselves a coin, the correlation vanishes, and nearly every seed does
    worse on the largest sets than always answering 0. We added seeds after the first ones left it
    unclear.
