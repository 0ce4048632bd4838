// One instruction multiplies four levels by four signed bytes and adds them up. So each weight is cut into three
// signed bytes, its digits, and taps are taken four at a time, which is one step.
#include "exact/resample_avx512.h"

#include <algorithm>

#include "common/simd.h"
#include "pixels/steps.h"

namespace pixelpipe::exact {
#if PP_X86
namespace {

constexpr int kDigits = 3;
constexpr int kGroup = 16;  // outputs across that share one load of 64 inputs

int steps_of(pixels::Span span) { return (span.size + 3) / 4; }

// Writes the lowest digits of four weights to `to[0]`, the next to `to[pitch]`, and the highest after those.
PP_TARGET_AVX512 PP_INLINE void split_step(const int32_t* weights, int32_t* to, int pitch) {
  const __m128i half = _mm_set1_epi8(-128);
  const __m128i digits = _mm_xor_si128(_mm_add_epi32(load<__m128i>(weights), half), half);
  const auto sorted =
      I32x4(_mm_shuffle_epi8(digits, _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15)));
  for (int digit = 0; digit < kDigits; ++digit) to[digit * pitch] = sorted[digit];
}

// Sixteen outputs, with a sum for each digit.
struct Sums {
  __m512i of[kDigits];

  PP_TARGET_AVX512 PP_INLINE Sums() : of{_mm512_set1_epi32(1 << (kWeightBits - 1)), {}, {}} {}

  PP_TARGET_AVX512 PP_INLINE __m512i levels() const {
    const __m512i upper = _mm512_add_epi32(_mm512_slli_epi32(of[2], 16), _mm512_slli_epi32(of[1], 8));
    return _mm512_srai_epi32(_mm512_add_epi32(upper, of[0]), kWeightBits);
  }
};

// A count of 0 in a template stands for one known only at run time.
template <int kSteps>
PP_TARGET_AVX512 void row_down(ConstPlane in, const int32_t* digits, uint8_t* out) {
  const int steps = kSteps ? kSteps : (in.height + 3) / 4;
  for (int x = 0; x < in.width; x += 64) {
    Sums sums[4];
    for (int step = 0; step < steps; ++step) {
      __m512i rows[4];
      for (int k = 0; k < 4; ++k) rows[k] = _mm512_loadu_si512(in.row(std::min(4 * step + k, in.height - 1)) + x);
      const __m512i upper[] = {_mm512_unpacklo_epi8(rows[0], rows[1]), _mm512_unpackhi_epi8(rows[0], rows[1])};
      const __m512i lower[] = {_mm512_unpacklo_epi8(rows[2], rows[3]), _mm512_unpackhi_epi8(rows[2], rows[3])};
      const __m512i taps[] = {_mm512_unpacklo_epi16(upper[0], lower[0]), _mm512_unpackhi_epi16(upper[0], lower[0]),
                              _mm512_unpacklo_epi16(upper[1], lower[1]), _mm512_unpackhi_epi16(upper[1], lower[1])};
#pragma GCC unroll 3
      for (int digit = 0; digit < kDigits; ++digit) {
        const __m512i weights = _mm512_set1_epi32(digits[step * kDigits + digit]);
#pragma GCC unroll 4
        for (int v = 0; v < 4; ++v) sums[v].of[digit] = _mm512_dpbusd_epi32(sums[v].of[digit], taps[v], weights);
      }
    }
    _mm512_storeu_si512(out + x, _mm512_packus_epi16(_mm512_packs_epi32(sums[0].levels(), sums[1].levels()),
                                                     _mm512_packs_epi32(sums[2].levels(), sums[3].levels())));
  }
}

PP_TARGET_AVX512 void down(const Image& in, const Weights& weights, const Image& out, Workspace& workspace) {
  int32_t* const digits = workspace.temporary<int32_t>((in.height + 3) / 4 * kDigits);
  for (int y = 0; y < out.height; ++y) {
    const pixels::Span span = weights.spans[y];
    const int steps = steps_of(span);
    for (int step = 0; step < steps; ++step) split_step(weights.row(y) + 4 * step, digits + step * kDigits, 1);
    const auto row = steps == 1 ? row_down<1> : steps == 2 ? row_down<2> : row_down<0>;
    for (int c = 0; c < in.planes; ++c) {
      row(in.input(c).crop({0, span.first, in.width, span.size}), digits, out.plane(c).row(y));
    }
  }
}

// Two groups of outputs across.
struct Columns {
  int offsets[2];
  int steps[2];
  int32_t picks[2][kGroup];
  int32_t* digits;  // [steps][2][kDigits][kGroup]
};

template <int kSteps>
PP_TARGET_AVX512 void columns_across(const Columns& columns, ConstPlane in, Plane out) {
  const int steps = kSteps ? kSteps : std::max(columns.steps[0], columns.steps[1]);
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 0, 0, 0, 0, 0, 0, 0, 0);
  const __m512i picks[] = {_mm512_loadu_si512(columns.picks[0]), _mm512_loadu_si512(columns.picks[1])};
  const int offsets[] = {columns.offsets[0], columns.offsets[1]},
            lasts[] = {columns.steps[0] - 1, columns.steps[1] - 1};
  const auto* const digits = reinterpret_cast<const __m512i*>(columns.digits);
  const auto kept = static_cast<__mmask32>(~0u >> (2 * kGroup - out.width));
  for (int y = 0; y < in.height; ++y) {
    Sums sums[2];
    for (int step = 0; step < steps; ++step) {
#pragma GCC unroll 2
      for (int group = 0; group < 2; ++group) {
        // A step beyond the group's last has no weight, and would read past the row.
        const uint8_t* const from = in.row(y) + offsets[group] + 4 * std::min(step, lasts[group]);
        const __m512i taps = _mm512_permutexvar_epi8(picks[group], _mm512_loadu_si512(from));
#pragma GCC unroll 3
        for (int digit = 0; digit < kDigits; ++digit) {
          __m512i& sum = sums[group].of[digit];
          sum = _mm512_dpbusd_epi32(sum, taps, digits[(2 * step + group) * kDigits + digit]);
        }
      }
    }
    const __m512i shorts = _mm512_packs_epi32(sums[0].levels(), sums[1].levels());
    const __m512i levels = _mm512_permutexvar_epi32(order, _mm512_packus_epi16(shorts, shorts));
    _mm256_mask_storeu_epi8(out.row(y), kept, _mm512_castsi512_si256(levels));
  }
}

PP_TARGET_AVX512 void across(const Image& in, const Weights& weights, int most_steps, const Image& out,
                             Workspace& workspace) {
  const size_t size = static_cast<size_t>(most_steps) * 2 * kDigits * kGroup;
  const int count = (out.width + 2 * kGroup - 1) / (2 * kGroup);
  int32_t* const tables = workspace.temporary<int32_t>(count * (size + sizeof(Columns) / sizeof(int32_t)));
  Columns* const all = reinterpret_cast<Columns*>(tables + count * size);
  std::fill_n(tables, count * size, 0);
  for (int x = 0; x < count * 2 * kGroup; ++x) {
    const int output = std::min(x, out.width - 1), group = x / kGroup % 2, lane = x % kGroup;
    const pixels::Span span = weights.spans[output];
    Columns& columns = all[x / (2 * kGroup)];
    columns.digits = tables + x / (2 * kGroup) * size;
    if (lane == 0) columns.offsets[group] = span.first, columns.steps[group] = 1;
    columns.steps[group] = std::max(columns.steps[group], steps_of(span));
    columns.picks[group][lane] = (span.first - columns.offsets[group]) * 0x01010101 + 0x03020100;
    for (int step = 0; step < steps_of(span); ++step) {
      split_step(weights.row(output) + 4 * step, columns.digits + (2 * step + group) * kDigits * kGroup + lane, kGroup);
    }
  }
  constexpr int kStrip = 32;  // rows, which stay in the nearest cache while all their columns are made
  for (int c = 0; c < in.planes; ++c) {
    for (int top = 0; top < in.height; top += kStrip) {
      const int rows = std::min(kStrip, in.height - top);
      for (int i = 0, left = 0; i < count; ++i, left += 2 * kGroup) {
        const int steps = std::max(all[i].steps[0], all[i].steps[1]);
        (steps == 1 ? columns_across<1>
         : steps == 2
             ? columns_across<2>
             : columns_across<0>)(all[i], in.input(c).crop({0, top, in.width, rows}),
                                  out.plane(c).crop({left, top, std::min(2 * kGroup, out.width - left), rows}));
      }
    }
  }
}

}  // namespace

bool resample_down_avx512(const Image& in, const Weights& weights, const Image& out, Workspace& workspace) {
  if (cpu_level() < Level::kAvx512) return false;
  down(in, weights, out, workspace);
  return true;
}

bool resample_across_avx512(Image& image, const Weights& weights, Workspace& workspace) {
  if (cpu_level() < Level::kAvx512) return false;
  int most_steps = 0;
  for (int x = 0; x < weights.outputs(); ++x) {
    if (weights.spans[x].first - weights.spans[x / kGroup * kGroup].first + 4 > 64) return false;
    most_steps = std::max(most_steps, steps_of(weights.spans[x]));
  }
  if (image.mirrored) pixels::settle(image, workspace);
  const Image out = workspace.next(image, weights.outputs(), image.height);
  across(image, weights, most_steps, out, workspace);
  image = out;
  return true;
}
#else
bool resample_down_avx512(const Image&, const Weights&, const Image&, Workspace&) { return false; }
bool resample_across_avx512(Image&, const Weights&, Workspace&) { return false; }
#endif
}  // namespace pixelpipe::exact
