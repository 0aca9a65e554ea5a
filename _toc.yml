format: jb-book
root: book/index
parts:
  - caption: Lessons
    chapters:
      - file: book/learn/transformer
        title: "1. A transformer by hand"
      - file: book/learn/sorter
        title: "2. How a sorter sorts"
      - file: book/learn/probes
        title: "3. Probes, and how they mislead"
      - file: book/learn/patching
        title: "4. Ablation and patching"
      - file: book/learn/study
        title: "5. Your own study"
      - file: book/learn/teaching
  - caption: Results
    chapters:
      - file: book/scorecard
      - file: book/gallery
  - caption: Labs
    chapters:
      - file: book/lab/digits
      - file: book/lab/sorting
  - caption: Digits in another base
    chapters:
      - file: book/digits/setup
        title: "The digit task (§2.1)"
      - file: book/digits/probes
        title: "What the streams represent (§2.2)"
      - file: book/digits/ablation
        title: "Ablating the route (§2.3)"
      - file: book/digits/patch_layer
        title: "Patching one layer (§2.4)"
      - file: book/digits/patch_route
        title: "What the route carries (§2.5)"
      - file: book/digits/circuit
        title: "A sparse circuit (§2.6)"
      - file: book/digits/companion
        title: "A shallower model, and the limits of the result (§4.4)"
  - caption: Two sorting algorithms
    chapters:
      - file: book/sorting/setup
        title: "The sorting task (§2)"
      - file: book/sorting/two_algorithms
        title: "Two algorithms from one recipe (§3)"
  - caption: Inside the two-stage sorter
    chapters:
      - file: book/sorting/gaps
        title: "Small gaps, large gaps (§4.1)"
      - file: book/sorting/hijacks
        title: "Hijacking each attention (§4.1)"
      - file: book/sorting/hints
        title: "A hint from the first layer (§4.2)"
      - file: book/sorting/mlp1_only
        title: "What attention 2 reads (App. 17)"
      - file: book/sorting/smoothness
        title: "How smooth the scores are (App. 18)"
      - file: book/sorting/split_hints
        title: "When the hint is split (App. 19)"
      - file: book/sorting/clean_up
        title: "Used once, then discarded (App. 20)"
      - file: book/sorting/value_and_gap
        title: "Where the first layer is enough (App. 21)"
  - caption: What decides the algorithm
    chapters:
      - file: book/sorting/steering
        title: "Steering by initial scale (§5.1)"
      - file: book/sorting/initial_scale
        title: "Common scale, and steering too far (App. 13)"
      - file: book/sorting/capacity
        title: "Vocabulary and width (§5.2)"
      - file: book/sorting/training_length
        title: "The training length (App. 15)"
      - file: book/sorting/depth
        title: "Four layers (App. 16.1)"
      - file: book/sorting/heads
        title: "More heads (App. 16.2)"
  - caption: Other tasks
    chapters:
      - file: book/sorting/minimum
        title: "Finding the minimum (§6)"
      - file: book/sorting/coins
        title: "Greedy coins, and three tasks side by side (§6)"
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
