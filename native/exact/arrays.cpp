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
PP_INLINE void rescale_blocks(const T* in, const Pattern* shared, bool bypass, float* out, size_t count) {
  const Pattern pattern = *shared;
  for (size_t start = 0; start < count; start += kBlock) {
    alignas(64) float block[kBlock];
    for (size_t i = 0; i < kBlock; ++i) {
      block[i] = (static_cast<float>(in[start + i]) * pattern.scales[i] - pattern.means[i]) / pattern.deviations[i];
    }
#if PP_X86
    if (bypass) {
      for (size_t i = 0; i < kBlock; i += 4) _mm_stream_ps(out + start + i, _mm_load_ps(block + i));
      continue;
    }
#endif
    std::memcpy(out + start, block, sizeof block);
  }
  static_cast<void>(bypass);
}

// The conversions take turns, value by value.
template <typename T>
void rescale_run(const T* in, const pixels::Conversion* conversions, int turns, bool bypass, float* out, size_t count) {
  const size_t head = std::min(-reinterpret_cast<uintptr_t>(out) % 64 / sizeof(float), count);
  const size_t body = (count - head) / kBlock * kBlock;
  Pattern pattern;
  for (size_t i = 0; i < kBlock; ++i) {
    const pixels::Conversion& own = conversions[(head + i) % turns];
    pattern.scales[i] = own.scale, pattern.means[i] = own.mean, pattern.deviations[i] = own.deviation;
  }
  run_loop<rescale_blocks<T>>(in + head, &pattern, bypass, out + head, body);
  for (size_t rest = 0; rest < count - body; ++rest) {
    const size_t i = rest < head ? rest : rest + body;
    const pixels::Conversion& own = conversions[i % turns];
    out[i] = (static_cast<float>(in[i]) * own.scale - own.mean) / own.deviation;
  }
}

}  // namespace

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
             bool bypass, float* out) {
  if (interleaved) rescale_run(in, conversions, channels, bypass, out, area * channels);
  for (int c = 0; c < channels && !interleaved; ++c) {
    rescale_run(in + c * area, conversions + c, 1, bypass, out + c * area, area);
  }
#if PP_X86
  if (bypass) _mm_sfence();
#endif
}

template void rescale(const uint8_t*, const pixels::Conversion*, int, size_t, bool, bool, float*);
template void rescale(const float*, const pixels::Conversion*, int, size_t, bool, bool, float*);

}  // namespace pixelpipe::exact
