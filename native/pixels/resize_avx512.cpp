#include "pixels/resize_avx512.h"

#include <algorithm>

#include "common/simd.h"

namespace pixelpipe::pixels {
#if PP_X86
namespace {

constexpr int kGroup = 16;    // outputs that share one load of 64 inputs
constexpr int kMaxTaps = 16;  // along either axis
constexpr __mmask64 kLowBytes = 0x5555555555555555;

// The taps across, laid out for vectors, and the latest rows that they gave.
struct Rows {
  int groups;       // an even number
  int steps;        // of two taps each
  int* offsets;     // [groups]
  int32_t* tables;  // [groups][1 + steps][kGroup]: the inputs of the first step, and the weights of each
  int16_t* ring;    // [ring_rows][groups / 2][planes][2 * kGroup], in the order in which packing leaves them
  int ring_rows;    // a power of two
  ptrdiff_t stride;

  int16_t* row(int y) const { return ring + (y & (ring_rows - 1)) * stride; }
};

bool lay_out(const Taps& taps, int planes, int taps_down, Workspace& workspace, Rows& rows) {
  rows.groups = (taps.outputs + 2 * kGroup - 1) / (2 * kGroup) * 2;
  rows.steps = (taps.width + 1) / 2;
  for (rows.ring_rows = 1; rows.ring_rows < taps_down;) rows.ring_rows *= 2;
  rows.stride = static_cast<ptrdiff_t>(rows.groups) * kGroup * planes;
  const size_t table_size = static_cast<size_t>(rows.groups) * (1 + rows.steps) * kGroup;
  const size_t ring_size = rows.ring_rows * rows.stride / 2;
  rows.tables = workspace.temporary<int32_t>(table_size + ring_size + rows.groups);
  rows.ring = reinterpret_cast<int16_t*>(rows.tables + table_size);
  rows.offsets = rows.tables + table_size + ring_size;
  int32_t* table = rows.tables;
  for (int group = 0; group < rows.groups; ++group, table += (1 + rows.steps) * kGroup) {
    const auto output = [&](int i) { return std::min(group * kGroup + i, taps.outputs - 1); };
    const auto [low, high] = std::minmax(taps.first[output(0)], taps.first[output(kGroup - 1)]);
    if (high - low + taps.width > 64) return false;
    rows.offsets[group] = low;
    for (int i = 0; i < kGroup; ++i) {
      const int first = taps.first[output(i)] - low;
      const int16_t* const weights = &taps.weights[static_cast<size_t>(output(i)) * taps.width];
      table[i] = pair(first, first + 1);
      for (int k = 0; k < taps.width; k += 2) {
        table[(1 + k / 2) * kGroup + i] = pair(weights[k], k + 1 < taps.width ? weights[k + 1] : 0);
      }
    }
  }
  return true;
}

// A count of 0 in a template stands for one known only at run time.
template <int kPlanes, int kSteps>
PP_TARGET_AVX512 void resize_across(const Rows& shared, const Taps& taps, const Image& in, int y) {
  const Rows rows = shared;
  const int steps = kSteps ? kSteps : rows.steps;
  const __m512i bits = _mm512_set1_epi32(taps.precision), doubts = _mm512_set1_epi32(2 * taps.doubt);
  const __m512i low = _mm512_set1_epi32(taps.start_across() - taps.doubt), ceiling = _mm512_set1_epi16(taps.ceiling());
  const uint8_t* from[kPlanes];
  for (int c = 0; c < kPlanes; ++c) from[c] = in.data[c] + y * in.stride;
  int16_t* to = rows.row(y);
  const int32_t* table = rows.tables;
  for (int group = 0; group < rows.groups; group += 2) {
    __m512i doubled[2][kPlanes];
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half, table += (1 + steps) * kGroup) {
      __m512i inputs[kPlanes], sums[kPlanes], picks = _mm512_load_si512(table);
      for (int c = 0; c < kPlanes; ++c)
        inputs[c] = _mm512_loadu_si512(from[c] + rows.offsets[group + half]), sums[c] = low;
      for (int step = 1; step <= steps; ++step, picks = _mm512_add_epi16(picks, _mm512_set1_epi16(2))) {
        const __m512i weights = _mm512_load_si512(table + step * kGroup);
        for (int c = 0; c < kPlanes; ++c) {
          sums[c] = _mm512_dpwssd_epi32(sums[c], _mm512_maskz_permutexvar_epi8(kLowBytes, picks, inputs[c]), weights);
        }
      }
      for (int c = 0; c < kPlanes; ++c) {
        doubled[half][c] = _mm512_add_epi32(_mm512_srav_epi32(sums[c], bits),
                                            _mm512_srav_epi32(_mm512_add_epi32(sums[c], doubts), bits));
      }
    }
    for (int c = 0; c < kPlanes; ++c, to += 2 * kGroup) {
      _mm512_store_si512(to, _mm512_min_epu16(_mm512_packus_epi32(doubled[0][c], doubled[1][c]), ceiling));
    }
  }
}

// As Kernels::convert, for one cache line.
PP_TARGET_AVX512 PP_INLINE void write_floats(__m512i levels, const Conversion& conversion, float* to) {
  levels = _mm512_min_epi32(_mm512_max_epi32(levels, __m512i{}), _mm512_set1_epi32(255));
  _mm512_stream_ps(to, (_mm512_cvtepi32_ps(levels) * conversion.scale - conversion.mean) / conversion.deviation);
}

// With kFloats, the row goes to `lines`, and `out` is left as it is.
template <int kPlanes, int kSteps, bool kFloats>
PP_TARGET_AVX512 void resize_down(const Rows& rows, const Taps& taps, const Image& out, const FloatWriter::Lines& lines,
                                  int y, int count) {
  alignas(64) static constexpr uint8_t kOrder[64] = {0, 2,  4,  6,  16, 18, 20, 22, 32, 34, 36, 38, 48, 50, 52, 54,
                                                     8, 10, 12, 14, 24, 26, 28, 30, 40, 42, 44, 46, 56, 58, 60, 62};
  const int steps = kSteps ? kSteps : (count + 1) / 2, width = out.width;
  const int16_t* const weights = &taps.weights[static_cast<size_t>(y) * taps.width];
  const int16_t* from[kMaxTaps];
  __m512i pairs[kMaxTaps / 2];
  for (int k = 0; k < 2 * steps; k += 2) {
    const bool is_pair = k + 1 < count;
    from[k] = rows.row(taps.first[y] + k);
    from[k + 1] = rows.row(taps.first[y] + k + is_pair);
    pairs[k / 2] = _mm512_set1_epi32(pair(weights[k], weights[k + is_pair] * is_pair));
  }
  const __m512i bits = _mm512_set1_epi32(taps.precision + 1), half = _mm512_set1_epi32(taps.start_down());
  uint8_t* to[kPlanes];
  Conversion conversions[kPlanes];
  for (int c = 0; c < kPlanes; ++c) {
    to[c] = out.data[c] + y * out.stride;
    if (kFloats) conversions[c] = lines.conversions[c];
  }
  float* const floats = lines.planes + y * lines.row_step;
  const size_t plane_step = lines.plane_step;
  for (ptrdiff_t x = 0, at = 0; x < width; x += 2 * kGroup) {
#pragma GCC unroll 3
    for (int c = 0; c < kPlanes; ++c, at += 2 * kGroup) {
      __m512i left = half, right = half;
      for (int step = 0; step < steps; ++step) {
        const __m512i upper = _mm512_load_si512(from[2 * step] + at),
                      lower = _mm512_load_si512(from[2 * step + 1] + at);
        left = _mm512_dpwssd_epi32(left, _mm512_unpacklo_epi16(upper, lower), pairs[step]);
        right = _mm512_dpwssd_epi32(right, _mm512_unpackhi_epi16(upper, lower), pairs[step]);
      }
      left = _mm512_srav_epi32(left, bits), right = _mm512_srav_epi32(right, bits);
      if (kFloats) {
        write_floats(left, conversions[c], floats + c * plane_step + x);
        if (x + kGroup < width) write_floats(right, conversions[c], floats + c * plane_step + x + kGroup);
        continue;
      }
      const __m512i levels = _mm512_min_epu16(_mm512_packus_epi32(left, right), _mm512_set1_epi16(255));
      store256(to[c] + x, _mm512_castsi512_si256(_mm512_permutexvar_epi8(_mm512_load_si512(kOrder), levels)));
    }
  }
}

template <int kPlanes, bool kFloats>
void resize_planes(const Rows& rows, const Image& in, const Image& out, const Workspace& workspace,
                   const FloatWriter::Lines& lines, FloatWriter* writer) {
  const Taps& down = workspace.down;
  const auto across = rows.steps == 1   ? resize_across<kPlanes, 1>
                      : rows.steps == 2 ? resize_across<kPlanes, 2>
                      : rows.steps == 3 ? resize_across<kPlanes, 3>
                                        : resize_across<kPlanes, 0>;
  for (int y = 0, next = 0; y < out.height; ++y) {
    const int first = down.first[y];
    for (next = std::max(next, first); next < first + down.width; ++next) across(rows, workspace.across, in, next);
    // Most rows of a slight reduction have a tap fewer than the widest.
    const int count =
        down.width - (down.width % 2 && down.width > 1 && down.weights[size_t{1} * (y + 1) * down.width - 1] == 0);
    (count <= 2   ? resize_down<kPlanes, 1, kFloats>
     : count <= 4 ? resize_down<kPlanes, 2, kFloats>
                  : resize_down<kPlanes, 0, kFloats>)(rows, down, out, lines, y, count);
    if (writer && !kFloats) writer->write(out, static_cast<size_t>(y + 1) * out.width);
  }
}

}  // namespace

bool resize_by_rows(const Image& in, const Image& out, Workspace& workspace, FloatWriter* writer) {
  const Taps &across = workspace.across, &down = workspace.down;
  if (cpu_level() < Level::kAvx512 || std::max(across.width, down.width) > kMaxTaps || in.planes % 2 == 0) return false;
  Rows rows;
  if (!lay_out(across, in.planes, down.width, workspace, rows)) return false;
  const FloatWriter::Lines lines = writer && in.planes == 3 ? writer->hand_over(out) : FloatWriter::Lines{};
  (lines.planes     ? resize_planes<3, true>
   : in.planes == 3 ? resize_planes<3, false>
                    : resize_planes<1, false>)(rows, in, out, workspace, lines, writer);
  return true;
}
#else
bool resize_by_rows(const Image&, const Image&, Workspace&, FloatWriter*) { return false; }
#endif
}  // namespace pixelpipe::pixels
