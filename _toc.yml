format: jb-book
root: book/index
parts:
  - caption: Results
    chapters:
      - file: book/scorecard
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
      - file: book/guide/models
      - file: book/guide/speed
      - file: book/guide/departures
      - file: book/references
