format: jb-book
root: book/index
parts:
  - caption: Results
    chapters:
      - file: book/scorecard
  - caption: Labs
    chapters:
      - file: book/lab/digits
      - file: book/lab/sorting
  - caption: Digits in another base
    chapters:
      - file: book/digits/setup
      - file: book/digits/probes
      - file: book/digits/ablation
      - file: book/digits/patch_layer
      - file: book/digits/patch_route
      - file: book/digits/circuit
      - file: book/digits/companion
  - caption: Two sorting algorithms
    chapters:
      - file: book/sorting/setup
      - file: book/sorting/two_algorithms
  - caption: Inside the two-stage sorter
    chapters:
      - file: book/sorting/gaps
      - file: book/sorting/hijacks
      - file: book/sorting/hints
      - file: book/sorting/mlp1_only
      - file: book/sorting/smoothness
      - file: book/sorting/split_hints
      - file: book/sorting/clean_up
      - file: book/sorting/value_and_gap
  - caption: What decides the algorithm
    chapters:
      - file: book/sorting/steering
      - file: book/sorting/initial_scale
      - file: book/sorting/capacity
      - file: book/sorting/training_length
      - file: book/sorting/depth
      - file: book/sorting/heads
  - caption: Other tasks
    chapters:
      - file: book/sorting/minimum
      - file: book/sorting/coins
  - caption: Beyond the papers
    chapters:
      - file: book/beyond/transplant
      - file: book/beyond/bottleneck
      - file: book/beyond/output_streams
      - file: book/beyond/early_type
      - file: book/beyond/sorter_probes
  - caption: Guide
    chapters:
      - file: book/guide/chapters
      - file: book/guide/rerunning
      - file: book/guide/writing
      - file: book/guide/package
      - file: book/guide/own_models
      - file: book/guide/own_task
      - file: book/guide/language_model
      - file: book/guide/models
      - file: book/guide/gpus
      - file: book/guide/speed
      - file: book/guide/departures
      - file: book/guide/publishing
      - file: book/guide/glossary
      - file: book/guide/api
      - file: book/references
