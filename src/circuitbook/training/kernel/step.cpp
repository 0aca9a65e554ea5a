// The loss and its gradients for one batch. The shape comes from the compiler's command line:
// TOKENS, LENGTH, ANSWERS, LAYERS, WIDTH, HIDDEN and HEADS.
#include "layers.h"

namespace {

Grid<WIDTH, LENGTH> stream;  // the residual stream going forward, and its gradient coming back
Grid<WIDTH, LENGTH> normed_grad;
Grid<2 * WIDTH, LENGTH> kv_grad;
Grid<HIDDEN, LENGTH> hidden;

template <auto &grid, int Skipped = 0>
constexpr auto in = [](int i, int row) -> Lanes & { return grid[i][Skipped + row]; };
template <auto &grid, int Skipped = 0>
constexpr auto into = [](int i, int row, Lanes x) { grid[i][Skipped + row] = x; };
template <auto &grid, int Skipped = 0>
constexpr auto onto = [](int i, int row, Lanes x) { grid[i][Skipped + row] += x; };

// A block that computes only the last `Rows` rows.
template <int Rows>
struct Block {
  static constexpr int SKIPPED = LENGTH - Rows, D_HEAD = WIDTH / HEADS;
  // With one head, a normalised row is its own key and value.
  static constexpr bool FOLDS = HEADS == 1;
  static constexpr int VALUES = FOLDS ? 0 : WIDTH;
  static inline Grid<WIDTH, Rows> z;
  Norm<WIDTH, LENGTH> ln1;
  Norm<WIDTH, Rows> ln2;
  Linear<WIDTH, WIDTH, Rows> query, out;
  Linear<WIDTH, 2 * WIDTH, LENGTH> key_value;
  Linear<WIDTH, HIDDEN, Rows> up;
  Linear<HIDDEN, WIDTH, Rows> down;
  Folded<WIDTH, true> qk;
  Folded<WIDTH, false> ov;
  Head<D_HEAD, Rows, LENGTH> heads[HEADS];
  Grid<WIDTH, Rows> q;
  Grid<VALUES + WIDTH, LENGTH> kv;
  Grid<HIDDEN, Rows> slope;
  float *out_bias_grad;

  void begin(const Weight *w) {
    constexpr int MATRIX = WIDTH * WIDTH;
    ln1.begin(w), ln2.begin(w + 6), up.begin(w[8], w[9]), down.begin(w[10], w[11]);
    if constexpr (FOLDS) {
      qk.begin(query, w[2] + MATRIX, w[2], w[3], nullptr);
      ov.begin(out, w[4], w[2] + 2 * MATRIX, w[3] + 2 * WIDTH, w[5].value);
      out_bias_grad = w[5].grad;
    } else {
      query.begin(w[2], w[3]), key_value.begin(w[2] + MATRIX, w[3] + WIDTH), out.begin(w[4], w[5]);
    }
  }

  void forward() {
    auto x = ln1.forward(in<stream>);
    query.forward([x](int i, int row) { return x(i, SKIPPED + row); },
                  [this](int i, int row, Lanes y) { q[i][row] = y; });
    if constexpr (FOLDS) {
      for (int i = 0; i < WIDTH; i++)
        for (int row = 0; row < LENGTH; row++) kv[i][row] = x(i, row);
    } else {
      key_value.forward(x, [this](int i, int row, Lanes y) { kv[i][row] = y; });
    }
    for (int i = 0; i < WIDTH; i += D_HEAD)
      heads[i / D_HEAD].forward(q + i, kv + i, kv + VALUES + i, z + i);
    out.forward(in<z>, onto<stream, SKIPPED>);

    up.forward(ln2.forward(in<stream, SKIPPED>), into<hidden>);
    for (int i = 0; i < HIDDEN; i++)
      for (int row = 0; row < Rows; row++) {  // tanh GELU, as h·sigmoid(ah + bh³)
        constexpr float a = 1.59576912f, b = 0.044715f * a;
        Lanes h = hidden[i][row], square = h * h;
        Lanes gate = _mm512_rcp14_ps(1 + exponential(h * (-a - b * square)));
        Lanes y = hidden[i][row] = h * gate;
        slope[i][row] = gate + y * (1 - gate) * (a + 3 * b * square);
      }
    down.forward(in<hidden>, onto<stream, SKIPPED>);
  }

  void backward() {
    down.backward(in<stream, SKIPPED>,
                  [this](int i, int row, Lanes g) { hidden[i][row] = g * slope[i][row]; });
    up.backward(in<hidden>, into<normed_grad>);
    ln2.backward(in<normed_grad>, in<stream, SKIPPED>);

    out.backward(in<stream, SKIPPED>, into<z>);
    auto grads = FOLDS ? normed_grad : kv_grad;
    memset(grads, 0, sizeof kv);
    for (int i = 0; i < WIDTH; i += D_HEAD)
      heads[i / D_HEAD].backward(q + i, kv + i, kv + VALUES + i, z + i, grads + i,
                                 grads + VALUES + i);
    if constexpr (!FOLDS) key_value.backward(in<kv_grad>, into<normed_grad>);
    query.backward(in<z>, onto<normed_grad, SKIPPED>);
    ln1.backward(in<normed_grad>, in<stream>);
  }

  void end() {
    ln1.end(), ln2.end(), up.end(), down.end(), query.end(), out.end();
    if constexpr (FOLDS) {
      qk.end(), ov.end();
      memcpy(out_bias_grad, ov.offset_grad, sizeof ov.offset_grad);
    } else {
      key_value.end();
    }
  }
};

constexpr int PROMPT = LENGTH - ANSWERS, BLOCK_WEIGHTS = 12;
Block<LENGTH> early[std::max(1, LAYERS - 1)];
Block<ANSWERS> last;
Norm<WIDTH, ANSWERS> ln_final;
Linear<WIDTH, TOKENS, ANSWERS, false> unembed;
Grid<TOKENS, ANSWERS> logits;

// Turns the logits into their gradient. A negative target is not scored.
void score(const int64_t *targets, int n_lanes, float share, float *losses) {
  for (int row = 0; row < ANSWERS; row++) {
    auto logit = [row](int token) -> Lanes & { return logits[token][row]; };
    auto target = [&](int lane) { return lane < n_lanes ? targets[lane * ANSWERS + row] : -1; };
    Lanes right = all(0), weight = all(0);
    for (int lane = 0; lane < LANES; lane++)
      if (target(lane) >= 0) right[lane] = logit(target(lane))[lane], weight[lane] = share;
    auto [top, total] = softmax(TOKENS, logit);
    for (int token = 0; token < TOKENS; token++) logit(token) *= weight;
    for (int lane = 0; lane < n_lanes; lane++) {
      bool scored = target(lane) >= 0;
      losses[lane * ANSWERS + row] = scored ? std::log(total[lane]) + top[lane] - right[lane] : 0;
      if (scored) logit(target(lane))[lane] -= share;
    }
  }
}

// Calls `visit(lane, row, offset of that token's embedding)`.
template <class Visit>
void each_token(const int64_t *inputs, int n_lanes, Visit visit) {
  for (int row = 0; row < LENGTH; row++)
    for (int lane = 0; lane < n_lanes; lane++) visit(lane, row, inputs[lane * LENGTH + row] * WIDTH);
}

}  // namespace

// `weights` are in the order of `Transformer.parameters()`.
extern "C" __attribute__((visibility("default"))) void gradients(
    const Weight *weights, const int64_t *inputs, const int64_t *targets,
    int batch, float *losses) {
  static float embed_grad[TOKENS * WIDTH];
  const Weight embed = weights[0], *final = weights + 1 + LAYERS * BLOCK_WEIGHTS;
  float share = 1.f / std::count_if(targets, targets + batch * ANSWERS, [](auto t) { return t >= 0; });
  for (int i = 0; i < LAYERS - 1; i++) early[i].begin(weights + 1 + i * BLOCK_WEIGHTS);
  last.begin(final - BLOCK_WEIGHTS), ln_final.begin(final), unembed.begin(embed);
  memset(embed_grad, 0, sizeof embed_grad);

  for (int first = 0; first < batch; first += LANES) {
    int n_lanes = std::min(LANES, batch - first);
    if (n_lanes < LANES) memset(stream, 0, sizeof stream);
    each_token(inputs + first * LENGTH, n_lanes, [&](int lane, int row, int64_t token) {
      float *to = (float *)&stream[0][row] + lane;
      UNROLLED for (int i = 0; i < WIDTH; i++) to[i * (LENGTH | 1) * LANES] = embed.value[token + i];
    });
    for (int i = 0; i < LAYERS - 1; i++) early[i].forward();
    last.forward();
    unembed.forward(ln_final.forward(in<stream, PROMPT>), into<logits>);
    score(targets + first * ANSWERS, n_lanes, share, losses + first * ANSWERS);

    memset(stream, 0, sizeof stream);
    unembed.backward(in<logits>, into<normed_grad>);
    ln_final.backward(in<normed_grad>, in<stream, PROMPT>);
    last.backward();
    for (int i = LAYERS - 2; i >= 0; i--) early[i].backward();
    each_token(inputs + first * LENGTH, n_lanes, [&](int lane, int row, int64_t token) {
      const float *from = (float *)&stream[0][row] + lane;
      UNROLLED for (int i = 0; i < WIDTH; i++) embed_grad[token + i] += from[i * (LENGTH | 1) * LANES];
    });
  }

  for (int i = 0; i < LAYERS - 1; i++) early[i].end();
  last.end(), ln_final.end(), unembed.end();
  for (int i = 0; i < TOKENS * WIDTH; i++) embed.grad[i] += embed_grad[i];
}
