# The stages of `circuitbook reproduce`, in order of what they settle. Each trains its groups, with
# its `seeds` and recipe `settings` if it has any, and then runs its chapters with those and with
# its `parameters`.

paper:
  - groups: [sorting/main]
    seeds: 0-15
    parameters: {group: sorting/main}
    chapters: &sorters
      [sorting/two_algorithms, sorting/gaps, sorting/hijacks, sorting/hints, sorting/smoothness,
       sorting/split_hints, sorting/value_and_gap, sorting/mlp1_only, sorting/clean_up]
  - groups: [sorting/relative-scale-0.013_0.01, sorting/relative-scale-0.01_0.013]
    seeds: 0-7
    parameters: {deltas: "-0.003, 0.003"}
    chapters: [sorting/steering]
  - groups: [digits/main]  # 100 epochs, after which the authors' logs show 98 to 99%
    settings: {steps: 34000, warmup_steps: 1700, curve_points: 100}
    chapters: &digits
      [digits/setup, digits/patch_route, digits/probes, digits/ablation, digits/patch_layer, digits/circuit]
  - {groups: [sorting/main], parameters: {group: sorting/main}, chapters: *sorters}
  - groups: [sorting/mechanism]
    parameters: {group: sorting/mechanism}
    chapters: [sorting/hijacks, sorting/smoothness, sorting/split_hints, sorting/value_and_gap]
  - {groups: [digits/main], chapters: *digits}
  - {groups: [digits/companion], chapters: [digits/companion]}
  - {groups: [sorting/grid], chapters: [sorting/mlp1_only, sorting/clean_up]}
  - {groups: [sorting/depth], chapters: [sorting/depth]}
  - {groups: [sorting/heads], chapters: [sorting/heads]}
  - {groups: [sorting/relative-scale], chapters: [sorting/steering]}
  - {groups: [sorting/vocabulary, sorting/width], chapters: [sorting/capacity]}
  - {groups: [sorting/common-scale], chapters: [sorting/initial_scale]}
  - {groups: [sorting/training-length], chapters: [sorting/training_length]}
  - {groups: [minimum/search], chapters: []}
  - {groups: [minimum/main], chapters: [sorting/minimum]}
  - {groups: [coins/main], chapters: [sorting/coins]}

smoke:
  - {groups: [sorting/main], seeds: "0", chapters: [sorting/two_algorithms]}
  - {groups: [digits/main], settings: {steps: 40}, chapters: [digits/patch_route]}
  - {groups: [sorting/main], parameters: {group: sorting/main}, chapters: [sorting/two_algorithms]}
