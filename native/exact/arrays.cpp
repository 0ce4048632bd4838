#include "exact/arrays.h"

#include <algorithm>
#include <cstring>

#include "common/simd.h"
#include "exact/loops.h"

namespace pixelpipe::exact {
namespace {

template <int kChannels>
PP_INLINE void interleave_run(Levels in, std::ptrdiff_t pitch, LevelsOut out, size_t count) {
  for (size_t i = 0; i < count; ++i) {
#pragma GCC unroll 4
    for (int c = 0; c < kChannels; ++c) out[i * kChannels + c] = in[c * pitch + static_cast<std::ptrdiff_t>(i)];
  }
}

constexpr size_t kBlock = 48;  // whole cache lines of floats, and whole pixels of any number of channels

// A conversion for each value of a block.
struct Pattern {
  float scales[kBlock], means[kBlock], deviations[kBlock];
};

template <typename T>
PP_INLINE void rescale_blocks(const T* __restrict in, const Pattern* shared, float* __restrict out, size_t count) {
  const Pattern pattern = *shared;
  for (size_t start = 0; start < count; start += kBlock) {
    const auto convert = [&](size_t i) __attribute__((always_inline)) {
      out[start + i] =
          (static_cast<float>(in[start + i]) * pattern.scales[i] - pattern.means[i]) / pattern.deviations[i];
    };
    if (count - start >= kBlock) {
      for (size_t i = 0; i < kBlock; ++i) convert(i);
    } else {
      for (size_t i = 0; i < count - start; ++i) convert(i);
    }
  }
}

// The conversions take turns, value by value.
template <typename T>
void rescale_run(const T* in, const pixels::Conversion* conversions, int turns, float* out, size_t count) {
  Pattern pattern;
  for (size_t i = 0; i < kBlock; ++i) {
    const pixels::Conversion& own = conversions[i % turns];
    pattern.scales[i] = own.scale, pattern.means[i] = own.mean, pattern.deviations[i] = own.deviation;
  }
  run_loop<rescale_blocks<T>>(in, &pattern, out, count);
}

constexpr size_t kRun = 64;  // levels that are looked up at once

#if PP_X86
// Each byte of the floats is looked up in a table of its own, which four vectors hold.
PP_TARGET_AVX512 void look_up_runs_avx512(const uint8_t* levels, const float* table, bool bypass, float* out,
                                          size_t count) {
  alignas(64) uint8_t bytes[4][256], order[kRun];
  for (int level = 0; level < 256; ++level) {
    const auto bits = load<uint32_t>(table + level);
    for (int byte = 0; byte < 4; ++byte) bytes[byte][level] = static_cast<uint8_t>(bits >> 8 * byte);
  }
  // Zipping works within lanes of 16 bytes, so the levels are dealt to those beforehand.
  for (size_t i = 0; i < kRun; ++i) order[i] = static_cast<uint8_t>(i / 4 % 4 * 16 + i / 16 * 4 + i % 4);
  __m512i parts[4][4];
  for (int i = 0; i < 16; ++i) parts[i / 4][i % 4] = _mm512_load_si512(bytes[i / 4] + i % 4 * 64);
  for (size_t start = 0; start < count; start += kRun) {
    const __m512i dealt = _mm512_permutexvar_epi8(_mm512_load_si512(order), _mm512_loadu_si512(levels + start));
    const __mmask64 light = _mm512_movepi8_mask(dealt);
    __m512i found[4];
#pragma GCC unroll 4
    for (int byte = 0; byte < 4; ++byte) {
      found[byte] = _mm512_mask_blend_epi8(light, _mm512_permutex2var_epi8(parts[byte][0], dealt, parts[byte][1]),
                                           _mm512_permutex2var_epi8(parts[byte][2], dealt, parts[byte][3]));
    }
    const __m512i low[] = {_mm512_unpacklo_epi8(found[0], found[1]), _mm512_unpackhi_epi8(found[0], found[1])};
    const __m512i high[] = {_mm512_unpacklo_epi8(found[2], found[3]), _mm512_unpackhi_epi8(found[2], found[3])};
    const __m512i floats[] = {_mm512_unpacklo_epi16(low[0], high[0]), _mm512_unpackhi_epi16(low[0], high[0]),
                              _mm512_unpacklo_epi16(low[1], high[1]), _mm512_unpackhi_epi16(low[1], high[1])};
    auto* const to = reinterpret_cast<__m512i*>(out + start);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) bypass ? _mm512_stream_si512(to + i, floats[i]) : _mm512_store_si512(to + i, floats[i]);
  }
}
#endif

// `out` starts a cache line, and `count` is a multiple of kRun.
void look_up_runs(const uint8_t* levels, const float* table, [[maybe_unused]] bool bypass, float* out, size_t count) {
#if PP_X86
  if (cpu_level() >= Level::kAvx512) return look_up_runs_avx512(levels, table, bypass, out, count);
  if (bypass) {
    for (const uint8_t* const end = levels + count; levels != end; levels += 4, out += 4) {
      _mm_stream_ps(out, _mm_setr_ps(table[levels[0]], table[levels[1]], table[levels[2]], table[levels[3]]));
    }
    return;
  }
#endif
  for (size_t i = 0; i < count; ++i) out[i] = table[levels[i]];
}

}  // namespace

void look_up_floats(const uint8_t* levels, const float* table, bool bypass, float* out, size_t count) {
  const size_t head = std::min(-reinterpret_cast<uintptr_t>(out) % 64 / sizeof(float), count);
  const size_t body = (count - head) / kRun * kRun;
  for (size_t i = 0; i < head; ++i) out[i] = table[levels[i]];
  look_up_runs(levels + head, table, bypass, out + head, body);
  for (size_t i = head + body; i < count; ++i) out[i] = table[levels[i]];
#if PP_X86
  if (bypass) _mm_sfence();
#endif
}

void interleave(const pixels::Array& planes, uint8_t* out) {
  using Run = void (*)(const uint8_t*, std::ptrdiff_t, uint8_t*, size_t);
  constexpr Run kRuns[] = {run_loop<interleave_run<1>>, run_loop<interleave_run<2>>, run_loop<interleave_run<3>>,
                           run_loop<interleave_run<4>>};
  const bool gapless = planes.row_stride == planes.width;
  const size_t length = static_cast<size_t>(planes.width) * (gapless ? planes.height : 1);
  for (int y = 0; y < (gapless ? 1 : planes.height); ++y, out += length * planes.channels) {
    kRuns[planes.channels - 1](planes.data + y * planes.row_stride, planes.channel_stride, out, length);
  }
}

template <typename T>
void rescale(const T* in, const pixels::Conversion* conversions, int channels, size_t area, bool interleaved,
             float* out) {
  if (interleaved) return rescale_run(in, conversions, channels, out, area * channels);
  for (int c = 0; c < channels; ++c) rescale_run(in + c * area, conversions + c, 1, out + c * area, area);
}

template void rescale(const uint8_t*, const pixels::Conversion*, int, size_t, bool, float*);
template void rescale(const float*, const pixels::Conversion*, int, size_t, bool, float*);

}  // namespace pixelpipe::exact
