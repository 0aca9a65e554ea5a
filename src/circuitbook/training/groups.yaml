sorting/main:
  laptop: {seeds: 0-47, vocab: 64, length: 16, d_model: 32, init_scale: 0.05, steps: 5000, batch_size: 128}
  paper: {seeds: 0-99}
  smoke: {seeds: 0-1, vocab: 24, length: 4, d_model: 16, steps: 300, batch_size: 64, warmup_steps: 20, curve_points: 4}
