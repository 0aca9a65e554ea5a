# Each group at each scale: its seeds, and the recipe settings that differ from the defaults, which
# are the sorting paper's. `conditions` lists further changes, one recipe each. `groups` pools others.

sorting/main:
  laptop: {seeds: 0-47, vocab: 96, length: 16, d_model: 32, init_scale: 0.075, steps: 5000, batch_size: 128}
  paper: {seeds: 0-99}
  smoke: &sorting-smoke
    {seeds: 0-1, vocab: 20, length: 4, d_model: 24, init_scale: 0.1, steps: 500, batch_size: 64,
     warmup_steps: 20, curve_points: 4}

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
  laptop: {<<: *digits-laptop, seeds: 1337, n_layers: 4, steps: 13000}
  paper: {<<: *digits-paper, seeds: 1337, n_layers: 5}
  smoke: {<<: *digits-smoke, seeds: 0, n_layers: 2}
