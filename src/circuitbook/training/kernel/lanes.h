// Arithmetic on 16 sequences at once, one in each lane of an AVX-512 register.
//
// With the batch in the lanes, any width, length or number of heads fills the registers, and no
// softmax or LayerNorm has to add across them.
#include <immintrin.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#define UNROLLED _Pragma("GCC unroll 16")

constexpr int LANES = 16;
using Lanes = __v16sf;
using Pairs = __m512i;  // two bfloat16 numbers in each lane

// An odd stride keeps a tile's rows from landing in the same cache set.
template <int Features, int Rows>
using Grid = Lanes[Features][Rows | 1];

inline Lanes all(float x) { return _mm512_set1_ps(x); }

inline Lanes exponential(Lanes x) {
  Lanes power = _mm512_min_ps(all(60), _mm512_max_ps(all(-60), x * 1.44269504f));
  Lanes whole = _mm512_roundscale_ps(power, 0), f = power - whole;
  Lanes rest = 1 + f * (0.69312105f + f * (0.24022349f + f * (0.05592198f + f * 0.00966637f)));
  return _mm512_scalef_ps(rest, whole);
}

// Softmax over `row(0)` to `row(n - 1)`, in place. Returns the largest input and the normaliser.
template <class Row>
inline std::pair<Lanes, Lanes> softmax(int n, Row row) {
  Lanes top = row(0), total = all(0);
  for (int i = 1; i < n; i++) top = _mm512_max_ps(top, row(i));
  for (int i = 0; i < n; i++) total += row(i) = exponential(row(i) - top);
  Lanes share = 1 / total;
  for (int i = 0; i < n; i++) row(i) *= share;
  return {top, total};
}

// Both round to bfloat16. `in_turn` pairs neighbouring lanes; `side_by_side` pairs a with b.
inline Pairs in_turn(Lanes a, Lanes b) { return (Pairs)_mm512_cvtne2ps_pbh(b, a); }
inline Pairs side_by_side(Lanes a, Lanes b) {
  const __v16si lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return _mm512_permutexvar_epi16((Pairs)(lane * 0x10001 + 0x100000), in_turn(a, b));
}

inline Lanes add_dot(Lanes sum, int32_t pair, Pairs pairs) {
  return _mm512_dpbf16_ps(sum, (__m512bh)pairs, (__m512bh)_mm512_set1_epi32(pair));
}

// From 16 features of 8 pairs of sequences each, to 8 pairs of sequences of 16 features each.
inline void transpose(Pairs (&block)[8]) {
  const __v16si even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
  UNROLLED for (int round = 0; round < 3; round++) {
    Pairs next[8];
    UNROLLED for (int i = 0; i < 8; i++) next[i] = _mm512_permutex2var_epi32(
        block[i % 4 * 2], (Pairs)(even + i / 4), block[i % 4 * 2 + 1]);
    UNROLLED for (int i = 0; i < 8; i++) block[i] = next[i];
  }
}

template <int M, int N, class Range, class Add, class Store>
inline void tile(int m0, int n0, Range range, Add add, Store store) {
  if constexpr (M && N) {
    Lanes sums[M][N];
    UNROLLED for (int i = 0; i < M * N; i++) sums[i / N][i % N] = all(0);
    auto [first, end] = range(n0, n0 + N, m0);
    for (int k = first; k < end; k++) {
      UNROLLED for (int i = 0; i < M * N; i++) sums[i / N][i % N] =
          add(sums[i / N][i % N], m0 + i / N, n0 + i % N, k);
    }
    UNROLLED for (int i = 0; i < M * N; i++) store(m0 + i / N, n0 + i % N, sums[i / N][i % N]);
  }
}

// Every matrix product: `add(sum, m, n, k)` over k, then `store(m, n, sum)`, in register tiles.
// `range(first n, end of n, first m)` gives a tile's k, so that causal products skip their zeros.
template <int M, int N, class Range, class Add, class Store>
__attribute__((noinline, flatten)) void product(Range range, Add add, Store store) {
  constexpr int n_tile = std::min(N, 4), m_tile = std::min(M, n_tile > 2 ? 4 : 8);
  constexpr int m_whole = M - M % m_tile, n_whole = N - N % n_tile;
  for (int n = 0; n < n_whole; n += n_tile) {
    for (int m = 0; m < m_whole; m += m_tile) tile<m_tile, n_tile>(m, n, range, add, store);
    tile<M % m_tile, n_tile>(m_whole, n, range, add, store);
  }
  for (int m = 0; m < m_whole; m += m_tile) tile<m_tile, N % n_tile>(m, n_whole, range, add, store);
  tile<M % m_tile, N % n_tile>(m_whole, n_whole, range, add, store);
}

template <int K>
constexpr auto up_to = [](int, int, int) { return std::pair{0, K}; };
