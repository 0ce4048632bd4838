#include "pixels/picking_avx512.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "common/simd.h"

namespace pixelpipe::pixels {
#if PP_X86
namespace {

constexpr int kGroup = 16;
constexpr float kUnit = 1 << 14;

// Where an output column or row lies in the source, by the arithmetic of kernels/warp.h.
struct Place {
  int before;      // the pixel before it, from -1
  float share;     // of the pixel after it
  float coverage;  // how much of the blend comes from inside the image

  Place(float position, float step, float offset, int side) {
    const float half = static_cast<float>(side) / 2, last = static_cast<float>(side);
    const float at = std::min(std::max((position * step + offset + 1) * half - 0.5f, -1.f), last);
    before = std::min(static_cast<int>(std::floor(at)), side - 1);
    share = at - static_cast<float>(before);
    coverage = std::min({at + 1, last - at, 1.f});
  }
};

// Sixteen output columns, whose sources lie within 64 bytes of a row.
struct Group {
  int32_t picks[kGroup];  // the places of each one's two neighbours among those bytes, as 16-bit halves
  float shares[kGroup], coverages[kGroup];
  int first, span;
  bool covered;
};

bool lay_out(const WarpRow& row, int width, bool fills, Group* groups) {
  for (int start = 0; start < row.width; start += kGroup, ++groups) {
    Group& group = *groups;
    group.covered = !fills;
    for (int i = 0; i < kGroup; ++i) {
      const Place x(static_cast<float>(std::min(start + i, row.width - 1)) + row.first, row.x[0], row.x[2], width);
      group.picks[i] = x.before + 1, group.shares[i] = x.share, group.coverages[i] = fills ? x.coverage : 1;
      group.covered |= x.coverage > 0;
    }
    group.first = *std::min_element(group.picks, group.picks + kGroup);
    group.span = *std::max_element(group.picks, group.picks + kGroup) + 2 - group.first;
    if (group.span > 64) return false;
    for (int32_t& pick : group.picks) pick = (pick - group.first) * 0x10001 + 0x10000;
  }
  return true;
}

PP_TARGET_AVX512 PP_INLINE __m512i paired_weights(float share, __m512 right) {
  const __m512 whole = _mm512_set1_ps(std::nearbyint(share * kUnit));
  const __m512i part = _mm512_cvtps_epi32(whole * right);
  return _mm512_or_si512(_mm512_sub_epi32(_mm512_cvtps_epi32(whole), part), _mm512_slli_epi32(part, 16));
}

PP_TARGET_AVX512 void warp_row(const Image& in, const Group* group, const Place& y, const float* fill, const Image& out,
                               int out_row) {
  constexpr __mmask64 kLowBytes = 0x5555555555555555;
  for (int start = 0; start < out.width; start += kGroup, ++group) {
    const auto kept = static_cast<__mmask16>((1u << std::min(kGroup, out.width - start)) - 1);
    if (fill && !(group->covered && y.coverage > 0)) {
      for (int c = 0; c < in.planes; ++c) {
        const __m128i level =
            _mm_set1_epi8(static_cast<char>(to_level(std::clamp(std::nearbyint(fill[c]), 0.f, 255.f))));
        _mm_mask_storeu_epi8(out.plane(c).row(out_row) + start, kept, level);
      }
      continue;
    }
    const __m512 right = _mm512_loadu_ps(group->shares);
    const __m512 inside = _mm512_loadu_ps(group->coverages) * _mm512_set1_ps(fill ? y.coverage : 1);
    const __m512i uppers = paired_weights(1 - y.share, right), lowers = paired_weights(y.share, right);
    const __m512i picks = _mm512_loadu_si512(group->picks);
    const __mmask64 span = ~0ull >> (64 - group->span);
    for (int c = 0; c < in.planes; ++c) {
      const uint8_t* const from = in.plane(c).row(y.before + 1) + group->first;
      const __m512i upper = _mm512_maskz_permutexvar_epi8(kLowBytes, picks, _mm512_maskz_loadu_epi8(span, from));
      const __m512i lower =
          _mm512_maskz_permutexvar_epi8(kLowBytes, picks, _mm512_maskz_loadu_epi8(span, from + in.stride));
      const __m512i sum = _mm512_dpwssd_epi32(_mm512_madd_epi16(upper, uppers), lower, lowers);
      const float outside = fill ? fill[c] : 0;
      const __m512 level =
          _mm512_fmadd_ps(_mm512_cvtepi32_ps(sum), _mm512_set1_ps(1 / kUnit), _mm512_set1_ps(-outside));
      const __m512i levels = _mm512_cvtps_epi32(_mm512_fmadd_ps(level, inside, _mm512_set1_ps(outside)));
      _mm_mask_storeu_epi8(out.plane(c).row(out_row) + start, kept,
                           _mm512_cvtusepi32_epi8(_mm512_max_epi32(levels, _mm512_setzero_si512())));
    }
  }
}

PP_TARGET_AVX512 void look_up(const uint8_t* in, const uint8_t* table, uint8_t* out, size_t count) {
  __m512i parts[4];
  for (int part = 0; part < 4; ++part) parts[part] = _mm512_loadu_si512(table + 64 * part);
  for (size_t i = 0; i < count; i += 64) {
    const __mmask64 kept = ~0ull >> (64 - std::min<size_t>(64, count - i));
    const __m512i levels = _mm512_maskz_loadu_epi8(kept, in + i);
    const __m512i dark = _mm512_permutex2var_epi8(parts[0], levels, parts[1]);
    const __m512i light = _mm512_permutex2var_epi8(parts[2], levels, parts[3]);
    _mm512_mask_storeu_epi8(out + i, kept, _mm512_mask_blend_epi8(_mm512_movepi8_mask(levels), dark, light));
  }
}

}  // namespace

bool warp_upright(const Image& in, WarpRow row, const float* fill, const Image& out, Workspace& workspace) {
  Group* const groups = workspace.temporary<Group>((row.width + kGroup - 1) / kGroup);
  if (cpu_level() < Level::kAvx512 || !lay_out(row, in.width - 2, fill, groups)) return false;
  for (int y = 0; y < out.height; ++y) {
    warp_row(in, groups, Place(static_cast<float>(y) + row.row, row.y[1], row.y[2], in.height - 2), fill, out, y);
  }
  return true;
}

bool look_up_at_once(const uint8_t* in, const uint8_t* table, uint8_t* out, size_t count) {
  if (cpu_level() < Level::kAvx512) return false;
  look_up(in, table, out, count);
  return true;
}
#else
bool warp_upright(const Image&, WarpRow, const float*, const Image&, Workspace&) { return false; }
bool look_up_at_once(const uint8_t*, const uint8_t*, uint8_t*, size_t) { return false; }
#endif
}  // namespace pixelpipe::pixels
