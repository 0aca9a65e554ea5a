// The forward pass of circuitbook.Transformer, for one sequence, a token at a time.
// Interventions are plain objects, named and defined as in circuitbook.interventions:
//   {kind: "RemoveAttention", layer}
//   {kind: "BlockEdge", source, targets, layers}
//   {kind: "PatchKeyValue", source, targets, layers, donor}   donor: a finished Run
//   {kind: "ForceAttention", layer, query, key}
//   {kind: "Freeze", layer, clean}                            holds an attention's output; clean: a Run
//   {kind: "Transplant", layer, donor}                        takes the donor's pattern, as in beyond/transplant
"use strict";

function fromFloat16(base64) {
  const bytes = atob(base64);
  const values = new Float64Array(bytes.length / 2);
  const scales = Float64Array.from({ length: 32 }, (_, exponent) => 2 ** (Math.max(exponent, 1) - 25));
  for (let i = 0; i < values.length; i++) {
    const bits = bytes.charCodeAt(2 * i) | (bytes.charCodeAt(2 * i + 1) << 8);
    const exponent = (bits >> 10) & 31;
    const size = ((bits & 1023) + (exponent ? 1024 : 0)) * scales[exponent];
    values[i] = bits >> 15 ? -size : size;
  }
  return values;
}

function unpack({ config, weights }) {
  const tensors = Object.entries(weights).map(([name, packed]) => [name, fromFloat16(packed)]);
  return { config, weights: Object.fromEntries(tensors) };
}

function dot(a, aStart, b, bStart, size) {
  let sum = 0;
  for (let i = 0; i < size; i++) sum += a[aStart + i] * b[bStart + i];
  return sum;
}

// Nearly all the time goes here. Four rows at once keep the processor's adders busy.
function linear(x, weight, bias) {
  const size = x.length;
  const y = bias ? bias.slice() : new Float64Array(weight.length / size);
  let row = 0;
  for (; row + 4 <= y.length; row += 4) {
    let a = 0, b = 0, c = 0, d = 0;
    for (let i = 0, at = row * size; i < size; i++, at++) {
      const value = x[i];
      a += value * weight[at];
      b += value * weight[at + size];
      c += value * weight[at + 2 * size];
      d += value * weight[at + 3 * size];
    }
    y[row] += a;
    y[row + 1] += b;
    y[row + 2] += c;
    y[row + 3] += d;
  }
  for (; row < y.length; row++) y[row] += dot(x, 0, weight, row * size, size);
  return y;
}

function layerNorm(x, weight, bias) {
  const mean = x.reduce((sum, value) => sum + value) / x.length;
  const centred = x.map((value) => value - mean);
  const scale = 1 / Math.sqrt(dot(centred, 0, centred, 0, x.length) / x.length + 1e-5);
  return centred.map((value, i) => value * scale * weight[i] + bias[i]);
}

// Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7.
function erf(x) {
  const t = 1 / (1 + 0.3275911 * Math.abs(x));
  const series = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
  return Math.sign(x) * (1 - t * series * Math.exp(-x * x));
}

const ACTIVATIONS = {
  gelu: (x) => 0.5 * x * (1 + erf(x / Math.SQRT2)),
  gelu_tanh: (x) => 0.5 * x * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x * x * x))),
};

const add = (a, b) => a.map((value, i) => value + b[i]);
const argmax = (values) => values.indexOf(Math.max(...values));

function softmax(scores) {
  const top = Math.max(...scores);
  const weights = scores.map((score) => Math.exp(score - top));
  const total = weights.reduce((sum, weight) => sum + weight);
  return weights.map((weight) => weight / total);
}

class Run {
  constructor(model, tokens, interventions = []) {
    this.model = model;
    this.interventions = interventions;
    this.logits = [];
    // rows[layer][position] holds key, value, pattern (for each head), attnOut and residPost.
    this.rows = Array.from({ length: model.config.n_layers }, () => []);
    tokens.forEach((token) => this.push(token));
  }

  // Read one more token, and return the logits of the next.
  push(token) {
    const { config, weights } = this.model;
    const [width, position] = [config.d_model, this.logits.length];
    const lookUp = (name, index) => weights[`${name}.weight`].subarray(index * width, (index + 1) * width);
    const apply = (kind, name, x) => kind(x, weights[`${name}.weight`], weights[`${name}.bias`]);

    let resid = lookUp("embed", token);
    if (config.n_positions) resid = add(resid, lookUp("pos_embed", position));
    this.rows.forEach((rows, layer) => {
      const block = `blocks.${layer}`;
      const qkv = apply(linear, `${block}.attn.qkv`, apply(layerNorm, `${block}.ln1`, resid));
      const row = { key: qkv.subarray(width, 2 * width), value: qkv.subarray(2 * width), pattern: [] };
      rows.push(row);
      row.attnOut = apply(linear, `${block}.attn.out`, this.attend(qkv, layer, position));
      for (const edit of this.interventions.filter((each) => each.layer === layer)) {
        if (edit.kind === "RemoveAttention") row.attnOut.fill(0);
        if (edit.kind === "Freeze") row.attnOut = edit.clean.rows[layer][position].attnOut;
      }
      resid = add(resid, row.attnOut);
      const hidden = apply(linear, `${block}.mlp.up`, apply(layerNorm, `${block}.ln2`, resid));
      resid = add(resid, apply(linear, `${block}.mlp.down`, hidden.map(ACTIVATIONS[config.activation])));
      row.residPost = resid;
    });
    const unembedding = weights[config.tied ? "embed.weight" : "unembed.weight"];
    this.logits.push(linear(apply(layerNorm, "ln_final", resid), unembedding));
    return this.logits[position];
  }

  // What the model would write at one position, if only that position were interfered with.
  writesInstead(position, token, interventions) {
    const branch = new Run(this.model, [], interventions);
    branch.logits = this.logits.slice(0, position);
    branch.rows = this.rows.map((rows) => rows.slice(0, position));
    return argmax(branch.push(token));
  }

  attend(query, layer, position) {
    const { d_model: width, n_heads: heads } = this.model.config;
    const [size, seen, blocked] = [width / heads, [...this.rows[layer]], []];
    let [forced, borrowed] = [null, null];
    for (const edit of this.interventions) {
      const onEdge = edit.layers?.includes(layer) && edit.targets.includes(position);
      if (onEdge && edit.kind === "BlockEdge") blocked.push(edit.source);
      if (onEdge && edit.kind === "PatchKeyValue") seen[edit.source] = edit.donor.rows[layer][edit.source];
      if (edit.kind === "ForceAttention" && edit.layer === layer && edit.query === position) forced = edit.key;
      if (edit.kind === "Transplant" && edit.layer === layer) borrowed = edit.donor.rows[layer][position].pattern;
    }
    const mixed = new Float64Array(width);
    for (let start = 0; start < width; start += size) {
      const scores = seen.map(({ key }) => dot(query, start, key, start, size) / Math.sqrt(size));
      blocked.forEach((source) => (scores[source] = -Infinity));
      const free = borrowed?.[start / size] ?? softmax(scores);
      const pattern = forced === null ? free : scores.map((_, key) => Number(key === forced));
      seen.forEach(({ value }, key) => {
        for (let i = start; i < start + size; i++) mixed[i] += pattern[key] * value[i];
      });
      this.rows[layer][position].pattern.push(pattern);
    }
    return mixed;
  }
}
