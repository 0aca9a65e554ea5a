# What release 0.1.0 offered. An argument that ends in = is optional. Entries are never removed.
imports:
  circuitbook: ModelConfig; Recipe; TrainedModel; Training; Transformer; load; load_all; read_model;
    to_transformer_lens; train; write_model
  circuitbook.analysis.accuracy: LONG_SEQUENCES; accuracy(model, examples, interventions=); examples_at(model,
    length, n=); length_grid(task, lengths=); longer_lists(task, lengths=); by_length(model, lengths,
    n=)
  circuitbook.analysis.attention: CANDIDATE_WEIGHT; MIN_EVENTS; attention_rows(model, examples); attention_summary(model,
    examples); attention_by_length(model, lengths, n=)
  circuitbook.analysis.batches: ELEMENTS; CLOSE_CALL; batch_rows(model, examples); traces(model, examples,
    interventions=, record=); predict(model, examples, interventions=); decode(model, examples, interventions=)
  circuitbook.analysis.circuits: Drops; Relation; THRESHOLDS; FRACTIONS; PATIENCE; BATCH_TOKENS; edge_drops(model,
    examples); kept_through(drops, threshold, fraction); search(drops, streams, n_outputs, n_layers,
    threshold=, fraction=, bottleneck=); find(model, examples, streams, threshold=, fraction=); relations(circuit);
    sparsity(circuit); keep_only(circuit, streams); overlap(*circuits)
  circuitbook.analysis.components: probe_components(model, examples); swap_components(model, sources,
    donors)
  circuitbook.analysis.digits: D_ONES; OUTPUTS; PAPER_RELATIONS; STREAMS; accuracy(model, queries,
    interventions=); ask(model, prompt, interventions=); encode; factors(queries); held_out(model,
    *parts); parse_prompt; patch_full_route(model); patch_layer(model, layer=); quantities(queries);
    responses(model, queries, interventions=); route_ablation(model); separate_fields(donors, layers)
  circuitbook.analysis.erasure: States; Method; probe_direction(target); random_direction(seed=);
    every_linear_trace(target); Eraser(position, layers=); Eraser.edits(n_examples); Streams(model,
    tokens, position); Streams.states(eraser); Streams.fit(method)
  circuitbook.analysis.forecast: learning_curve(model); fit_rule(signals, two_stage); saving(continued,
    two_stage, spent)
  circuitbook.analysis.gaps: PAPER_GAPS; PAPER_MEAN_GAP; N_OFFSETS; sorting_task(task); scaled(task,
    distances); choose_gaps(task, gaps=, papers=); choose_offsets(task, gaps, offsets=); by_gap(model,
    gaps, n=); by_value_and_gap(model, gaps, n=, bins=); hijack(model, offsets, n=); accuracy_by_gap(model,
    gaps, n=); accuracy_in_runs(model, n=)
  circuitbook.analysis.hints: Tokens; SPLIT_SIZES; PAPER_SPACINGS; MAX_VOCAB; WINDOWS; Scores(model,
    z=); Scores.over_x(n=, spacing=); Scores.over_y(x=); Scores.first_attention(); Scores.window(mean_gaps);
    current_value(recipe, z=); choose_spacings(task, z, spacings=); best_keys(model, z=, n=, spacing=);
    hint_summary(model, z=); smoothness(model, z=); split_hints(model, spacings, z=)
  circuitbook.analysis.minima: RIVALS; rival_counts(task); by_rivals(model, counts, n=); margins(model,
    counts, n=)
  circuitbook.analysis.outputs: SITES; N_FITTED; N_PROBED; HeldOut(model, part); HeldOut.early_exit();
    HeldOut.patch_streams(n_sources); HeldOut.swap_subspaces(bases, n_pairs); erase_from_d_ones(model)
  circuitbook.analysis.patching: cumulative_ablation(model, examples, source, targets); all_pairs(examples,
    factors, vary); matched_pairs(examples, factors, seed=); answered_correctly(model, examples, interventions=);
    patch_route(model, examples, pairs, source, targets, layers)
  circuitbook.analysis.pathways: MLP1_ONLY; A1_AFTER_MLP1; M1_AT_READOUT; mlp1_only(model, n=); clean_up(model,
    n=)
  circuitbook.analysis.population: DIVERGED; LEARNED_ACCURACY; NOT_LEARNED; SINGLE_STAGE; TWO_STAGE;
    TWO_STAGE_ACCURACY; TYPES; Population(models, n=); Population.models; Population.task; Population.where(chosen);
    Population.of_type(*types); Population.learned; Population.shares(*by); Population.example(kind,
    seed=); Population.measure(analysis, *args, **kwargs); classify(model, n=); over_models(models,
    analysis, *args)
  circuitbook.analysis.probes: FOLDS; INPUT_LAYER; RANK_TOLERANCE; probe_features(features, targets,
    fold_seed=); probe_streams(model, examples, streams, targets, fold_seed=)
  circuitbook.analysis.spare: TOLERANCE; MAX_SUBSET_LAYERS; by_layers_kept(model, examples); by_layer_and_gap(model,
    gaps, n=); cheapest_head(model, examples)
  circuitbook.analysis.statistics: RESAMPLES; SEED; Values; Estimate(value, low=, high=); mean(values);
    median(values); extreme(values, pick); difference(first, second); ratio(first, second); paired(statistic,
    *columns); correlation(x, y, ranks=); share(outcomes); share_difference(first, second); turning_depth(groups,
    permutations=); slopes(frame, x, y)
  circuitbook.config: Scale; ModelConfig(n_layers=, d_model=, n_heads=, mlp_ratio=, activation=, n_positions=,
    tied=, dropout=, init_scale=, layer_scales=, bottleneck=); ModelConfig.d_head; ModelConfig.d_mlp;
    ModelConfig.scales; ModelConfig.cut_off(positions); ModelConfig.n_parameters(n_tokens)
  circuitbook.devices: DEVICES; choose_device(name=); hardware_name(device)
  circuitbook.files: write_atomically(path, data)
  circuitbook.hooks: Tokens; Residual; Heads; Scores; Mask; Activation; ACTIVATIONS; SHARED; Component(kind,
    layer=); EMBED; READOUT; attn(layer); mlp(layer); Trace(wanted, activations=); Trace.keep(layer,
    **values); Context(config, tokens, interventions, run_clean); Intervention(); Intervention.bind(context);
    Intervention.needs(context); Intervention.overrides(context); Intervention.first_position; Intervention.reaches(position,
    last_layer); Intervention.take(rows, total); Intervention.removes_attention(layer); Intervention.on_read(reader,
    resid, written); Intervention.on_scores(layer, scores, q); Intervention.on_mask(layer, allowed);
    Intervention.on_pattern(layer, pattern); Intervention.on_mix(layer, z, pattern, v); Intervention.on_z(layer,
    z); Intervention.on_attn_out(layer, attn_out); Intervention.on_resid(layer, resid, length); bind_all(context)
  circuitbook.interchange: BATCH; Interchange(model, pool, first_position); Interchange.streams(layer,
    positions); Interchange.logits(pairs, answers, layer, positions, projection=); Interchange.writes(pairs,
    answers, layer, positions, projection=)
  circuitbook.interventions: EMBED; READOUT; BlockEdge; Drop; ForceAttention; Freeze; PatchKeyValue;
    PatchStream; RemoveAttention; RemoveHead; Replace; SetStream; attn; mlp
  circuitbook.interventions.attention: RemoveAttention(layer); RemoveAttention.bind(context); RemoveAttention.needs(context);
    RemoveAttention.overrides(context); RemoveAttention.removes_attention(layer); RemoveAttention.on_attn_out(layer,
    attn_out); RemoveHead(layer, head); RemoveHead.bind(context); RemoveHead.needs(context); RemoveHead.overrides(context);
    RemoveHead.on_z(layer, z); BlockEdge(source, targets, layers); BlockEdge.needs(context); BlockEdge.overrides(context);
    BlockEdge.on_mask(layer, allowed); PatchKeyValue(source, targets, layers, donor); PatchKeyValue.bind(context);
    PatchKeyValue.overrides(context); PatchKeyValue.on_scores(layer, scores, q); PatchKeyValue.on_mix(layer,
    z, pattern, v); ForceAttention(layer, queries, keys); ForceAttention.bind(context); ForceAttention.first_position;
    ForceAttention.reaches(position, last_layer); ForceAttention.needs(context); ForceAttention.overrides(context);
    ForceAttention.on_pattern(layer, pattern)
  circuitbook.interventions.checks: Indices; as_tuple(values); require(owner, kind, values, count);
    require_one(owner, kind, value, count); rows_of(positions, n_rows, length)
  circuitbook.interventions.residual: Drop(component, readers=); Drop.needs(context); Replace(component,
    readers=, value); Replace.bind(context); Freeze(component, readers=); Freeze.bind(context)
  circuitbook.interventions.streams: Projection; SetStream(layer, positions, value, projection=);
    SetStream.bind(context); SetStream.on_resid(layer, resid, length); PatchStream(layer, positions,
    donor, projection=); PatchStream.bind(context)
  circuitbook.lens: DEFAULT_CONTEXT; to_transformer_lens(model, n_ctx=)
  circuitbook.model: Attention(config); Attention.project(x); Attention.forward(q, k, v, layer, edits,
    trace); MLP(config); MLP.forward(x, layer=, trace=); Block(config); Transformer(config, n_tokens,
    seed=); Transformer.device; Transformer.unembedding; Transformer.run(tokens, interventions=, record=,
    last=, reuse=, resume=); Transformer.forward(tokens, interventions=); Transformer.generate(prompt,
    n_new, interventions=)
  circuitbook.parsing: MAX_LIST_LENGTH; unknown(kind, name, known); explain(error); Int; Float; Bool;
    Seed; Fraction; Ints; Listed; AnyCase; format_ranges(values); Checked(); Checked.replace(**changes);
    parse_seeds(seeds)
  circuitbook.publish.chapter: Verdicts; SMOKE; UNMEASURABLE; MET; Sweep(group, conditions); Sweep.recipes;
    if_measured(fact, *basis); each(setting, values); Chapter(namespace); Chapter.recipe(task=, min_layers=);
    Chapter.models(group=); Chapter.population(group=); Chapter.shown(population); Chapter.grid();
    Chapter.plan(group, changes=, task=, min_layers=); Chapter.steering_plan(); Chapter.sweep(plan);
    Chapter.reference(group); Chapter.glue(**values); Chapter.figure(name, figure); Chapter.table(frame,
    digits=); Chapter.say(name, text); Chapter.score(claim, measured, holds, yes, no, detail=); Chapter.answer(*parts);
    Chapter.compare(judge); Chapter.by_shape(frame, judge)
  circuitbook.publish.diagrams: TINTS; stream_diagram(tokens, streams); circuit_diagram(circuits,
    streams, published)
  circuitbook.publish.plots: curves(ax, frame, x, y, label=, seeds=, band=, **line); curves_by_type(ax,
    frame, x, y, seeds=, markers=); points_by_type(ax, frame, places, y); strips(ax, frame, columns);
    intervals(ax, x, estimates, **line); fraction_axis(ax, xlabel, ylabel, title=); log_axis(ax, values,
    trained=); legend(figure, columns=); absent(ax, kind); strips_by_shape(ax, frame, column); score_map(ax,
    scores, z, like); match_bars(ax, rates, papers)
  circuitbook.publish.style: BLUE; VERMILION; GREEN; PURPLE; ORANGE; SKY; GREY; BLACK; COLOURS; MARKERS;
    PAPER; WIDTH; use(); shades(n); seed_looks(); panels(rows=, columns=, height=, **options); grid(n,
    columns, **options); png(figure)
  circuitbook.publish.sweep_plots: strips_by(ax, frame, by, y); outcomes(population, by, label); length_panels(parts,
    columns, trained, seeds=)
  circuitbook.tasks: IGNORE; Coins; Digits; Examples; Feed; Minimum; Sorting; Task
  circuitbook.tasks.base: IGNORE; Array; Split; TRAINING; VALIDATION; TEST; stream(use, *keys); Examples(inputs,
    targets); Examples.n_answers; Examples.prompts; Examples.exact(predictions); Examples.accuracy(predictions);
    Layout(positions, allowed); Feed(task, batch_size, data_seed); Feed.draw(step, n_steps); Feed.observe(losses);
    Task(); Task.create(name=, **settings); Task.n_tokens; Task.n_positions; Task.slots_per_sequence;
    Task.sample(n, rng); Task.split(seed); Task.feed(split, batch_size, data_seed); Task.validation(split);
    Task.fresh(n, seed=)
  circuitbook.tasks.cases: largest_gap(task); check_gap(task, gap, offset=); with_gap(task, n, gap,
    offset=, values=); with_run(task, n, run); consecutive(task, n); moved_successor(task, n)
  circuitbook.tasks.coins: Coins(vocab=, length=, max_coins=); Coins.n_positions; Coins.encode(coins,
    amounts); Coins.sample(n, rng)
  circuitbook.tasks.digit_feeds: PREFIX; BRANCHES; N_CELLS; LOSS_MEMORY; WEIGHT_FLOOR; Epochs(task,
    batch_size, data_seed, queries, orders); Epochs.draw(step, n_steps); Packs(task, batch_size, data_seed,
    queries, orders, weighted); Packs.draw(step, n_steps); Packs.observe(losses)
  circuitbook.tasks.digit_prompts: TOKENS; MAX_NUMBER; MIN_BASE; MAX_BASE; MAX_PLACE; RANGES; WIDTHS;
    CANONICAL; STREAMS; D_ONES; OUTPUTS; Queries; last_place(number, base); domain(); answers(queries);
    encode(queries, order=, with_end=); parse_prompt(text)
  circuitbook.tasks.digit_swaps: Variable; OVERSAMPLING; swaps(queries, variable, n, rng); answer_tokens(pairs)
  circuitbook.tasks.digits: HELD_OUT_NUMBERS; HELD_OUT_BASES; Part; queries_in(split, part); Digits(orders=,
    batches=); Digits.n_tokens; Digits.n_positions; Digits.slots_per_sequence; Digits.sample(n, rng);
    Digits.split(seed); Digits.feed(split, batch_size, data_seed); Digits.validation(split)
  circuitbook.tasks.lists: MAX_VOCAB; MAX_LENGTH; ListTask(vocab=, length=); ListTask.n_tokens; ListTask.token_names(tokens);
    ListTask.with_separator(values); distinct(n, length, vocab, rng)
  circuitbook.tasks.minimum: Minimum(vocab=, length=); Minimum.n_positions; Minimum.encode(values);
    Minimum.sample(n, rng)
  circuitbook.tasks.minimum_cases: crowded(task, n, count); duplicated(task, n, count); closely_duplicated(task,
    n, count)
  circuitbook.tasks.own: CHECKED_EXAMPLES; fingerprint(task)
  circuitbook.tasks.sorting: Sorting(vocab=, length=); Sorting.n_positions; Sorting.mean_gap; Sorting.encode(lists);
    Sorting.sample(n, rng)
  circuitbook.training.alignment: Basis; Search(variable=, layer, rank, steps=, batch_size=, learning_rate=,
    pool=, seed=); Search.start(d_model); projection(basis); Aligner(model, pool); Aligner.learn(search)
  circuitbook.training.groups: SCALES; Condition(name, recipe, seeds); catalogue(); parent_group(name);
    conditions(group, scale=, seeds=, **settings)
  circuitbook.training.library: Seeds; Folder; jobs_for(wanted, bfloat16=); obtain(wanted, device,
    folder=, progress=); train(recipe, seeds=, device=, store=, progress=); load_all(group, seeds=,
    scale=, device=, store=, **settings); load(group, seed=, scale=, device=, store=, **settings)
  circuitbook.training.model_file: FORMAT; METADATA_KEY; Curve; ModelFileError; Provenance(versions,
    device, precision=, hardware, seconds); Card(task, model=, training=, format=, seed, split, curve,
    kept_step, diverged_at=, provenance); Card.recipe; TrainedModel(card, weights); TrainedModel.task;
    TrainedModel.seed; TrainedModel.untrained(); write_model(model, path); naming(path, kind=); read_card(path);
    read_model(path)
  circuitbook.training.outcomes: TWO_STAGE; SINGLE_STAGE; TYPES; NOT_LEARNED; DIVERGED; LEARNED_ACCURACY;
    TWO_STAGE_ACCURACY; outcome(own_accuracy, ablated_accuracy, diverged)
  circuitbook.training.recipe: MAX_PARAMETERS; MAX_ACTIVATIONS; Beta; Training(steps=, batch_size=,
    optimizer=, learning_rate=, final_rate=, warmup_steps=, schedule=, hold=, betas=, weight_decay=,
    clip_norm=, data_seed=, keep=, curve_points=, curve_ablations=); Training.rate(step); Recipe(task,
    model=, training=); Recipe.settings; Recipe.change(**settings); Recipe.key
  circuitbook.training.screening: SHARE; Rule(signal, threshold, below=); Rule.passes(signals); RULE;
    Attempt(seed, outcome, steps); judged_step(plan); until_two_stage(jobs, store, device); report(jobs,
    store, device)
  circuitbook.training.store: SHIPPED; STORE_VARIABLE; model_folders(root); Store(root=); Store.path(recipe,
    seed); Store.find(recipe, seed); Store.read(recipe, seed)
  circuitbook.training.subspaces: FOLDER; FORMAT; subspaces(model, searches, store=)
parameters:
  beyond/bottleneck: scale device seeds n_layers d_model steps learning_rate
  beyond/early_type: scale device seeds group n_sequences show_seeds vocab length d_model steps learning_rate
  beyond/output_streams: scale device seeds group n_layers d_model steps learning_rate
  beyond/sorter_probes: scale device seeds group n_sequences n_events vocab length d_model steps learning_rate
  digits/ablation: scale device seeds group n_layers d_model steps learning_rate
  digits/circuit: scale device seeds group n_layers d_model steps learning_rate
  digits/companion: scale device seeds group n_layers d_model steps learning_rate
  digits/patch_layer: scale device seeds group layer n_layers d_model steps learning_rate
  digits/patch_route: scale device seeds group n_layers d_model steps learning_rate
  digits/probes: scale device seeds group n_layers d_model steps learning_rate
  digits/setup: scale device seeds group prompt n_layers d_model steps learning_rate
  guide/own_task: scale device seeds vocab length d_model steps learning_rate
  sorting/capacity: scale device seeds vocabs widths n_sequences length steps learning_rate init_scale
  sorting/clean_up: scale device seeds group vocabs lengths n_sequences d_model steps learning_rate
  sorting/coins: scale device seeds group n_sequences lengths show_seeds vocab length d_model steps
    learning_rate
  sorting/depth: scale device seeds n_sequences n_events lengths gaps show_seeds vocab length d_model
    steps learning_rate
  sorting/gaps: scale device seeds group compare n_sequences n_events gaps show_seeds vocab length
    d_model steps learning_rate
  sorting/heads: scale device seeds n_sequences lengths show_seeds vocab length steps init_scale
  sorting/hijacks: scale device seeds group compare n_sequences n_events gaps offsets show_seeds vocab
    length d_model steps learning_rate
  sorting/hints: scale device seeds group compare n_sequences lengths value shown_seed show_seeds
    vocab length d_model steps learning_rate
  sorting/initial_scale: scale device seeds scales deltas n_sequences n_events gaps show_seeds vocab
    length d_model steps learning_rate
  sorting/minimum: scale device seeds group n_sequences lengths show_seeds vocab length d_model steps
    learning_rate init_scale
  sorting/mlp1_only: scale device seeds group vocabs lengths n_sequences d_model steps learning_rate
  sorting/setup: scale device seeds group n_sequences show_seeds vocab length d_model steps learning_rate
    n_heads init_scale batch_size
  sorting/smoothness: scale device seeds group compare n_sequences value shown_seed vocab length d_model
    steps learning_rate
  sorting/split_hints: scale device seeds group compare n_sequences value spacings shown_seed vocab
    length d_model steps learning_rate
  sorting/steering: scale device seeds deltas n_sequences lengths show_seeds vocab length d_model
    steps learning_rate
  sorting/training_length: scale device seeds lengths n_sequences n_events show_seeds vocab d_model
    steps learning_rate
  sorting/two_algorithms: scale device seeds group n_sequences lengths shown_seed show_seeds vocab
    length d_model steps learning_rate n_heads init_scale batch_size
  sorting/value_and_gap: scale device seeds group compare n_sequences n_events gaps show_seeds vocab
    length d_model steps learning_rate
flags:
  build: --scale --store --out --no-execute
  run: -p --store --out
  train: -p --scale --device --store --seeds --jobs --bfloat16 --dry-run --until-two-stage --slurm
    --partition --gpus --time
  models: --store
  claims: --json --book
  bench: --json --device
  refresh: ''
