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
  - caption: Guide
    chapters:
      - file: book/guide/rerunning
      - file: book/guide/package
      - file: book/guide/own_task
      - file: book/guide/models
      - file: book/guide/gpus
      - file: book/guide/speed
      - file: book/guide/departures
      - file: book/guide/api
      - file: book/references
