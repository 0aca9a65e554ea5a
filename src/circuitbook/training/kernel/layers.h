// The parts of a block. Each keeps what its backward pass needs, and sums its weights' gradients
// between `begin` and `end`. Inputs are functions of (feature, row); `store` takes each output.
#include "lanes.h"

struct Weight {
  const float *value;
  float *grad;
  Weight operator+(int offset) const { return {value + offset, grad + offset}; }
};

template <int In, int Out, int Rows, bool Biased = true>
struct Linear {
  static constexpr int IN_PAIRS = (In + 1) / 2, OUT_PAIRS = (Out + 1) / 2;
  static constexpr int IN_BLOCKS = (In + LANES - 1) / LANES, ROW_PAIRS = Rows * LANES / 2;
  Weight weight, bias;
  alignas(64) int32_t by_in[Out][IN_BLOCKS * LANES / 2], by_out[OUT_PAIRS][IN_BLOCKS * LANES];
  Pairs inputs[IN_BLOCKS][ROW_PAIRS + 1];
  Lanes weight_grad[Out][IN_BLOCKS], bias_grad[Biased ? Out : 1];
  // Layers of one shape share these, which keeps more of a step in the cache.
  static inline Pairs paired[std::max(IN_PAIRS, OUT_PAIRS)][Rows | 1];
  alignas(64) static inline int32_t output_grads[2 * OUT_PAIRS][ROW_PAIRS + 8];

  static __mmask16 within(int block) { return (1 << std::min(LANES, In - block * LANES)) - 1; }

  void begin(Weight w, Weight b = {}) {
    weight = w, bias = b;
    auto load = [&](int o, int block) {
      return _mm512_maskz_loadu_ps(o < Out ? within(block) : 0, w.value + o * In + block * LANES);
    };
    for (int o = 0; o < Out; o++)
      for (int block = 0; block < IN_BLOCKS; block++) {
        Pairs along = in_turn(load(o, block), all(0));
        memcpy(&by_in[o][block * 8], &along, 32);
        if (o % 2) continue;
        Pairs across = side_by_side(load(o, block), load(o + 1, block));
        memcpy(&by_out[o / 2][block * LANES], &across, 64);
      }
    memset(weight_grad, 0, sizeof weight_grad), memset(bias_grad, 0, sizeof bias_grad);
  }

  template <class X, class Store>
  void forward(X x, Store store) {
    for (int block = 0; block < IN_BLOCKS; block++)
      for (int row = 0; row < Rows; row++) {
        Pairs turned[8];
        UNROLLED for (int j = 0; j < 8; j++) {
          int i = block * LANES + 2 * j;
          Lanes a = i < In ? x(i, row) : all(0), b = i + 1 < In ? x(i + 1, row) : all(0);
          if (i < In) paired[i / 2][row] = side_by_side(a, b);
          turned[j] = in_turn(a, b);
        }
        transpose(turned);
        UNROLLED for (int j = 0; j < 8; j++) inputs[block][row * 8 + j] = turned[j];
      }
    product<Out, Rows>(
        up_to<IN_PAIRS>,
        [this](Lanes s, int o, int row, int i) { return add_dot(s, by_in[o][i], paired[i][row]); },
        [store, b = bias.value](int o, int row, Lanes y) { store(o, row, Biased ? y + b[o] : y); });
  }

  template <class Grad, class Store>
  void backward(Grad grad, Store store) {
    for (int o = 0; o < Out; o += 2) {
      Lanes a_sum = all(0), b_sum = all(0);
      for (int row = 0; row < Rows; row++) {
        Lanes a = grad(o, row), b = o + 1 < Out ? grad(o + 1, row) : all(0);
        Pairs both = in_turn(a, b);
        paired[o / 2][row] = side_by_side(a, b), a_sum += a, b_sum += b;
        _mm256_store_si256((__m256i *)&output_grads[o][row * 8], _mm512_castsi512_si256(both));
        _mm256_store_si256((__m256i *)&output_grads[o + 1][row * 8],
                           _mm512_extracti64x4_epi64(both, 1));
      }
      if (Biased) bias_grad[o] += a_sum;
      if (Biased && o + 1 < Out) bias_grad[o + 1] += b_sum;
    }
    product<Out, IN_BLOCKS>(
        up_to<ROW_PAIRS>,
        [this](Lanes s, int o, int i, int k) { return add_dot(s, output_grads[o][k], inputs[i][k]); },
        [this](int o, int i, Lanes sum) { weight_grad[o][i] += sum; });
    product<In, Rows>(
        up_to<OUT_PAIRS>,
        [this](Lanes s, int i, int row, int o) { return add_dot(s, by_out[o][i], paired[o][row]); },
        store);
  }

  void end() {
    for (int o = 0; o < Out; o++) {
      for (int i = 0; i < IN_BLOCKS; i++)
        _mm512_mask_storeu_ps(weight.grad + o * In + i * LANES, within(i), weight_grad[o][i]);
      if (Biased) bias.grad[o] = _mm512_reduce_add_ps(bias_grad[o]);
    }
  }
};

template <int Width, int Rows>
struct Norm {
  Weight gain, shift;
  Grid<Width, Rows> unit;
  Lanes scale[Rows], gain_grad[Width], shift_grad[Width];

  void begin(const Weight *weights) {
    gain = weights[0], shift = weights[1];
    memset(gain_grad, 0, sizeof gain_grad), memset(shift_grad, 0, sizeof shift_grad);
  }

  // Returns the output, as a function of (feature, row).
  template <class X>
  auto forward(X x) {
    for (int row = 0; row < Rows; row++) {
      Lanes mean = all(0), square = all(0);
      for (int i = 0; i < Width; i++) mean += x(i, row), square += x(i, row) * x(i, row);
      mean *= 1.f / Width;
      Lanes variance = _mm512_max_ps(all(0), square * (1.f / Width) - mean * mean);
      Lanes factor = scale[row] = 1 / _mm512_sqrt_ps(variance + 1e-5f);
      for (int i = 0; i < Width; i++) unit[i][row] = (x(i, row) - mean) * factor;
    }
    return [this, g = gain.value, b = shift.value](int i, int row) {
      return unit[i][row] * g[i] + b[i];
    };
  }

  // Adds the input's gradient to `total(feature, row)`.
  template <class Grad, class Total>
  void backward(Grad grad, Total total) {
    const float *g = gain.value;
    for (int i = 0; i < Width; i++) {
      Lanes along = all(0), sum = all(0);
      for (int row = 0; row < Rows; row++) along += grad(i, row) * unit[i][row], sum += grad(i, row);
      gain_grad[i] += along, shift_grad[i] += sum;
    }
    for (int row = 0; row < Rows; row++) {
      Lanes mean = all(0), along = all(0), factor = scale[row];
      for (int i = 0; i < Width; i++) {
        Lanes scaled = grad(i, row) * g[i];
        mean += scaled, along += scaled * unit[i][row];
      }
      mean *= 1.f / Width, along *= 1.f / Width;
      for (int i = 0; i < Width; i++)
        total(i, row) += factor * (grad(i, row) * g[i] - mean - unit[i][row] * along);
    }
  }

  void end() {
    for (int i = 0; i < Width; i++) {
      gain.grad[i] = _mm512_reduce_add_ps(gain_grad[i]);
      shift.grad[i] = _mm512_reduce_add_ps(shift_grad[i]);
    }
  }
};

// One head of causal attention, in float32, whose queries are the last `Rows` of `Keys` rows.
template <int Width, int Rows, int Keys>
struct Head {
  using Asking = Lanes (*)[Rows | 1];
  using Answering = Lanes (*)[Keys | 1];
  static constexpr int SKIPPED = Keys - Rows;
  Grid<Rows, Keys> pattern;
  static inline Grid<Rows, Keys> score_grad;

  static void compare(Asking a, Answering b, Answering scores, float scale) {
    product<Keys, Rows>(
        [](int, int end, int key) { return std::pair{0, key < SKIPPED + end ? Width : 0}; },
        [=](Lanes s, int key, int row, int i) { return s + a[i][row] * b[i][key]; },
        [=](int key, int row, Lanes s) { scores[row][key] = s * scale; });
  }

  static void gather(Answering weights, Answering from, Asking to) {
    product<Width, Rows>(
        [](int, int end, int) { return std::pair{0, SKIPPED + end}; },
        [=](Lanes s, int i, int row, int key) { return s + weights[row][key] * from[i][key]; },
        [=](int i, int row, Lanes s) { to[i][row] = s; });
  }

  static void scatter(Answering weights, Asking from, Answering to) {
    product<Width, Keys>(
        [](int key, int, int) { return std::pair{std::max(0, key - SKIPPED), Rows}; },
        [=](Lanes s, int i, int key, int row) { return s + weights[row][key] * from[i][row]; },
        [=](int i, int key, Lanes s) { to[i][key] += s; });
  }

  void forward(Asking q, Answering k, Answering v, Asking z) {
    compare(q, k, pattern, 1 / std::sqrt(float(Width)));
    for (int row = 0; row < Rows; row++) {
      softmax(SKIPPED + row + 1, [&](int key) -> Lanes & { return pattern[row][key]; });
      for (int key = SKIPPED + row + 1; key < Keys; key++) pattern[row][key] = all(0);
    }
    gather(pattern, v, z);
  }

  // `grad` comes in as z's gradient and leaves as q's. The other two gradients are added to.
  void backward(Asking q, Answering k, Answering v, Asking grad, Answering k_grad,
                Answering v_grad) {
    compare(grad, v, score_grad, 1 / std::sqrt(float(Width)));
    scatter(pattern, grad, v_grad);
    for (int row = 0; row < Rows; row++) {
      Lanes mean = all(0), *own = score_grad[row];
      for (int key = 0; key <= SKIPPED + row; key++) mean += pattern[row][key] * own[key];
      for (int key = 0; key < Keys; key++) own[key] = pattern[row][key] * (own[key] - mean);
    }
    scatter(score_grad, q, k_grad);
    gather(score_grad, k, grad);
  }
};

// An affine map and then a matrix, as one affine map: with one head, Kᵀ·Q and O·V.
template <int Width, bool Transposed>
struct Folded {
  Weight outer, inner, inner_bias;
  float matrix[Width * Width], offset[Width], matrix_grad[Width * Width], offset_grad[Width];

  static int at(int o, int j) { return Transposed ? j * Width + o : o * Width + j; }

  template <class Target>
  void begin(Target &linear, Weight w, Weight v, Weight b, const float *outer_bias) {
    outer = w, inner = v, inner_bias = b;
    for (int o = 0; o < Width; o++) {
      float row[Width] = {};
      offset[o] = outer_bias ? outer_bias[o] : 0;
      for (int j = 0; j < Width; j++) {
        for (int i = 0; i < Width; i++) row[i] += w.value[at(o, j)] * v.value[j * Width + i];
        offset[o] += w.value[at(o, j)] * b.value[j];
      }
      memcpy(matrix + o * Width, row, sizeof row);
    }
    linear.begin({matrix, matrix_grad}, {offset, offset_grad});
  }

  void end() {
    for (int j = 0; j < Width; j++) {
      float row[Width] = {}, bias_grad = 0;
      for (int o = 0; o < Width; o++) {
        float w = outer.value[at(o, j)], sum = offset_grad[o] * inner_bias.value[j];
        for (int i = 0; i < Width; i++) {
          row[i] += w * matrix_grad[o * Width + i];
          sum += matrix_grad[o * Width + i] * inner.value[j * Width + i];
        }
        outer.grad[at(o, j)] = sum, bias_grad += w * offset_grad[o];
      }
      memcpy(inner.grad + j * Width, row, sizeof row);
      inner_bias.grad[j] = bias_grad;
    }
  }
};
