# Each group at each scale: its seeds, and the recipe settings that differ from the defaults, which
# are the sorting paper's. `conditions` makes a sweep, with one named recipe for each change.
# `by_seed` changes some seeds of one population. `groups` pools others. `start` has the training
# settings of an earlier run of the same network, from whose weights each seed continues.

sorting/main:
  laptop: &main
    {seeds: 0-47, vocab: 96, length: 16, d_model: 32, init_scale: 0.075, steps: 5000, batch_size: 128}
  paper: {seeds: 0-99}
  smoke: &sorting-smoke
    {seeds: 0-1, vocab: 20, length: 4, d_model: 24, init_scale: 0.1, steps: 500, batch_size: 64,
     warmup_steps: 20, curve_points: 4}

sorting/paper-size:
  laptop:
    <<: &shorter-run {steps: 20000, batch_size: 256, learning_rate: 0.02}
    seeds: 0-7
    by_seed: {4-7: {layer_scales: [0.02, 0.01]}}
  paper: {seeds: 0-7}
  smoke: {<<: *sorting-smoke, by_seed: {"1": {layer_scales: [0.2, 0.1]}}}

sorting/paper-size-unsteered:
  laptop: {<<: *shorter-run, seeds: "0-3, 8-23"}
  paper: {seeds: 0-99}
  smoke: *sorting-smoke

sorting/mechanism:  # the shape behind the paper's mechanism figures, begun as its own run begins
  laptop:
    {seeds: 0-11, vocab: 512, length: 32, steps: 20000, batch_size: 128, warmup_steps: 20,
     start: {steps: 100000, stop_at: 300}}
  paper: {seeds: 0-11, vocab: 512, length: 32, steps: 100000}
  smoke: {<<: *sorting-smoke, start: {steps: 1000, batch_size: 64, stop_at: 30}}

sorting/paper-kind:  # the nearest to the models of those figures, whose attention 2 reads MLP 1 alone
  laptop: {groups: [sorting/paper-size-unsteered]}
  paper: {groups: [sorting/mechanism]}
  smoke: {groups: [sorting/paper-size-unsteered]}

sorting/paper-start:  # the paper's own run, until the type is plain
  laptop:
    seeds: 0-11
    stop_at: 400
    conditions:
      - &first-larger {layer_scales: [0.012, 0.01]}
      - {layer_scales: [0.01, 0.01], seeds: 0-15}
      - &second-larger {layer_scales: [0.01, 0.013]}
  paper: {seeds: 0-11, conditions: [*first-larger, {layer_scales: [0.01, 0.01]}, *second-larger]}
  smoke:
    <<: *sorting-smoke
    stop_at: 100
    conditions: [{layer_scales: [0.2, 0.1]}, {layer_scales: [0.1, 0.1]}, {layer_scales: [0.1, 0.2]}]

sorting/growing:  # sorting/main, with its early weights
  laptop: {<<: *main, seeds: 0-11, snapshots: &early [10, 20, 40, 80, 160, 320, 640]}
  paper: {seeds: 0-11, snapshots: *early}
  smoke: {<<: *sorting-smoke, snapshots: [10, 40, 160]}

sorting/grid:
  laptop: {groups: [sorting/main]}
  paper:
    seeds: 0-4
    steps: 100000
    conditions:
      - {vocab: 128, length: 16}
      - {vocab: 128, length: 32}
      - {vocab: 256, length: 16}
      - {vocab: 256, length: 32}
      - {vocab: 512, length: 16}
      - {vocab: 512, length: 32}
      - {vocab: 1024, length: 16}
      - {vocab: 1024, length: 32}
  smoke: {<<: *sorting-smoke, seeds: 0, vocab: 22, d_model: 32}

sorting/all-shapes:
  laptop: {groups: [sorting/main, sorting/paper-size-unsteered, sorting/mechanism]}
  paper: {groups: [sorting/grid]}
  smoke: {groups: [sorting/grid]}

sorting/relative-scale:
  laptop:
    <<: &sweep
      {seeds: 0-11, vocab: 64, length: 8, d_model: 32, steps: 2500, batch_size: 128,
       curve_points: 4, curve_ablations: false}
    conditions:
      - {layer_scales: [0.03, 0.01]}
      - {layer_scales: [0.02, 0.01]}
      - {layer_scales: [0.013, 0.01]}
      - {layer_scales: [0.01, 0.01]}
      - {layer_scales: [0.01, 0.013]}
      - {layer_scales: [0.01, 0.02]}
      - {layer_scales: [0.01, 0.05]}
  paper:
    seeds: 0-99
    conditions:
      - {layer_scales: [0.013, 0.01]}
      - {layer_scales: [0.012, 0.01]}
      - {layer_scales: [0.011, 0.01]}
      - {layer_scales: [0.01, 0.01]}
      - {layer_scales: [0.01, 0.011]}
      - {layer_scales: [0.01, 0.012]}
      - {layer_scales: [0.01, 0.013]}
  smoke:
    <<: *sorting-smoke
    conditions: [{layer_scales: [0.2, 0.1]}, {layer_scales: [0.1, 0.1]}, {layer_scales: [0.1, 0.2]}]

sorting/common-scale:
  laptop:
    <<: *sweep
    conditions: &scales
      - {init_scale: 0.001}
      - {init_scale: 0.01}
      - {init_scale: 0.03}
      - {init_scale: 0.1}
      - {init_scale: 0.3}
      - {init_scale: 1}
  paper: {seeds: 0-99, conditions: *scales}
  smoke: {<<: *sorting-smoke, conditions: [{init_scale: 0.1}, {init_scale: 0.2}]}

sorting/width:
  laptop: {<<: *sweep, conditions: [{d_model: 24}, {d_model: 32}, {d_model: 48}, {d_model: 64}]}
  paper: {seeds: 0-69, conditions: [{d_model: 32}, {d_model: 48}, {d_model: 64}, {d_model: 80}]}
  smoke: {<<: *sorting-smoke, conditions: [{d_model: 16}, {d_model: 24}]}

sorting/vocabulary:
  laptop:
    <<: *sweep
    d_model: 48
    conditions: [{vocab: 32}, {vocab: 64}, {vocab: 128}, {vocab: 192, seeds: 0-35}]
  paper: {seeds: 0-99, conditions: [{vocab: 64}, {vocab: 128}, {vocab: 256}, {vocab: 512}]}
  smoke: {<<: *sorting-smoke, conditions: [{vocab: 12}, {vocab: 20}]}

sorting/training-length:
  laptop:
    <<: *sweep
    d_model: 44
    conditions:
      [{length: 4, seeds: 0-35}, {length: 6}, {length: 8}, {length: 12}, {length: 16, seeds: 0-35}]
  paper:
    seeds: 0-49
    conditions:
      [{length: 4}, {length: 5}, {length: 6}, {length: 7}, {length: 8}, {length: 9}, {length: 10},
       {length: 11}, {length: 12}, {length: 13}, {length: 14}, {length: 15}, {length: 16},
       {length: 24}, {length: 32}, {length: 48}, {length: 64}]
  smoke: {<<: *sorting-smoke, conditions: [{length: 3}, {length: 4}, {length: 5}]}

sorting/sweeps:  # those with two layers and one head
  laptop: &sweeps
    {groups: [sorting/relative-scale, sorting/common-scale, sorting/width, sorting/vocabulary,
              sorting/training-length]}
  paper: *sweeps
  smoke: {groups: [sorting/relative-scale]}

sorting/depth:
  laptop:
    <<: *sweep
    n_layers: 4
    d_model: 36
    conditions:
      - &equal {layer_scales: [0.01, 0.01, 0.01, 0.01]}
      - &lowered {layer_scales: [0.01, 0.005, 0.005, 0.005]}
      - {layer_scales: [0.03, 0.03, 0.03, 0.03], seeds: 0-29}
      - {layer_scales: [0.03, 0.005, 0.005, 0.005], seeds: 0-29}
  paper:
    {seeds: 0-49, n_layers: 4, vocab: 128, learning_rate: 0.02, steps: 20000, conditions: [*equal, *lowered]}
  smoke:
    <<: *sorting-smoke
    n_layers: 4
    conditions: [{layer_scales: [0.1, 0.1, 0.1, 0.1]}, {layer_scales: [0.1, 0.05, 0.05, 0.05]}]

sorting/heads:
  laptop:
    <<: *sweep
    seeds: 0-7
    d_model: 48
    conditions:
      - {n_layers: 1, n_heads: 1}
      - {n_layers: 1, n_heads: 2}
      - {n_layers: 1, n_heads: 3}
      - {n_layers: 1, n_heads: 4}
      - {n_layers: 1, n_heads: 8}
      - {n_layers: 2, n_heads: 1}
      - {n_layers: 2, n_heads: 2}
      - {n_layers: 2, n_heads: 3}
      - {n_layers: 2, n_heads: 4}
      - {n_layers: 2, n_heads: 8}
      - {n_layers: 1, n_heads: 2, d_model: 96, learning_rate: 0.01}
      - {n_layers: 2, n_heads: 2, layer_scales: [0.01, 0.05]}
      - {n_layers: 2, n_heads: 3, layer_scales: [0.01, 0.05]}
      - {n_layers: 2, n_heads: 4, layer_scales: [0.01, 0.05]}
      - {n_layers: 2, n_heads: 8, layer_scales: [0.01, 0.05]}
  paper:
    seeds: 0-19
    d_model: 48
    conditions:
      - {n_layers: 1, n_heads: 1}
      - {n_layers: 1, n_heads: 2}
      - {n_layers: 1, n_heads: 3}
      - {n_layers: 1, n_heads: 4}
      - {n_layers: 1, n_heads: 8}
      - {n_layers: 2, n_heads: 1}
      - {n_layers: 2, n_heads: 2}
      - {n_layers: 2, n_heads: 3}
      - {n_layers: 2, n_heads: 4}
      - {n_layers: 2, n_heads: 8}
      - {n_layers: 1, n_heads: 2, d_model: 128}
  smoke:
    <<: *sorting-smoke
    seeds: 0
    conditions:
      - {n_layers: 1, n_heads: 1}
      - {n_layers: 2, n_heads: 2}
      - {n_layers: 1, n_heads: 4}
      - {n_layers: 1, n_heads: 2, d_model: 32}

minimum/main:
  laptop: &minimum
    {seeds: 0-63, vocab: 4096, length: 16, d_model: 16, init_scale: 0.01, steps: 6000,
     batch_size: 256, curve_points: 4, curve_ablations: false}
  paper: {seeds: 0-99, vocab: 4096, init_scale: 0.006}
  smoke: &minimum-smoke {<<: *sorting-smoke, steps: 200}

# The pilots behind minimum/main, which its chapter reports.
minimum/search:
  laptop:
    <<: *minimum
    seeds: 1000-1001
    conditions:
      - {vocab: 256, d_model: 8, init_scale: 0.006}
      - {vocab: 256, d_model: 16, init_scale: 0.02}
      - {vocab: 1024, d_model: 8, init_scale: 0.006}
      - {vocab: 1024, d_model: 16, init_scale: 0.006}
      - {vocab: 1024, d_model: 16, init_scale: 0.02}
      - {vocab: 4096, d_model: 8, init_scale: 0.002}
      - {vocab: 4096, d_model: 8, init_scale: 0.006}
      - {vocab: 4096, d_model: 16, init_scale: 0.002}
      - {vocab: 4096, d_model: 16, init_scale: 0.006}
      - {vocab: 4096, d_model: 16, init_scale: 0.006, learning_rate: 0.01}
      - {vocab: 4096, d_model: 16, init_scale: 0.01, seeds: 1000-1003}
      - {vocab: 4096, d_model: 16, init_scale: 0.02}
  paper:
    seeds: 1000-1009
    vocab: 4096
    conditions:
      [{init_scale: 0.005}, {init_scale: 0.006}, {init_scale: 0.007}, {init_scale: 0.008},
       {init_scale: 0.009}, {init_scale: 0.01}]
  smoke: {<<: *minimum-smoke, seeds: 1000}

coins/main:
  laptop:
    {seeds: 0-59, vocab: 64, length: 8, d_model: 32, init_scale: 0.1, steps: 4000, batch_size: 256,
     curve_points: 4, curve_ablations: false}
  paper: {seeds: 0-99, length: 8, init_scale: 0.1}
  smoke: {<<: *sorting-smoke, vocab: 8, length: 2, max_coins: 3, steps: 300}

digits/main:
  paper: &digits-paper
    seeds: 0, 42, 1337
    n_layers: 10
    d_model: 384
    n_heads: 12
    mlp_ratio: 4
    activation: gelu
    n_positions: 13
    tied: false
    dropout: 0.01
    init_scale: 0.02
    steps: 340000  # 1,000 epochs; 1,009 for seed 42, whose training split is a little smaller
    batch_size: 2048
    learning_rate: 0.0005
    final_rate: 0
    warmup_steps: 17000
    weight_decay: 0.01
    clip_norm: 1
    keep: best
    curve_points: 1000
    curve_ablations: false
  laptop: &digits-laptop
    <<: *digits-paper
    batches: weighted_packs
    n_layers: 6
    d_model: 128
    n_heads: 8
    dropout: 0
    steps: 17000
    batch_size: 128
    optimizer: muon
    learning_rate: 0.002
    warmup_steps: 100
    schedule: linear
    hold: 0.2
    weight_decay: 0.3
    curve_points: 40
  smoke: &digits-smoke
    {<<: *digits-laptop, seeds: 0-1, n_layers: 3, d_model: 16, n_heads: 2, steps: 200, batch_size: 16,
     learning_rate: 0.02, warmup_steps: 10, weight_decay: 0, curve_points: 2}

digits/companion:
  laptop: &companion-laptop {<<: *digits-laptop, seeds: 1337, n_layers: 4, steps: 13000}
  paper: &companion-paper {<<: *digits-paper, seeds: 1337, n_layers: 5}
  smoke: &companion-smoke {<<: *digits-smoke, seeds: 0, n_layers: 2}

digits/fixed-order:
  laptop: &fixed-laptop {<<: *companion-laptop, orders: canonical}
  paper: &fixed-paper {<<: *companion-paper, orders: canonical}
  smoke: &fixed-smoke {<<: *companion-smoke, orders: canonical}

digits/bottleneck:  # position 8 is D_ones
  laptop: {<<: *fixed-laptop, bottleneck: 8}
  paper: {<<: *fixed-paper, bottleneck: 8}
  smoke: {<<: *fixed-smoke, bottleneck: 8}
