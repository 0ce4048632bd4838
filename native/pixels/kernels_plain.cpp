// The kernels one pixel at a time: the reference for the other levels.
#include "pixels/kernels/prelude.h"

namespace pixelpipe::pixels {
namespace {

constexpr int kFloats = 1;
using Floats = float;
using Ints = int32_t;

Floats to_floats(Ints v) { return static_cast<float>(v); }
Ints to_ints(Floats v) { return static_cast<int32_t>(v); }
Ints load_levels(const uint8_t* from) { return *from; }
void store_levels(uint8_t* to, Ints v) { *to = static_cast<uint8_t>(v); }
void store_saturated(uint8_t* to, const Ints (&run)[4]) {
  for (int i = 0; i < 4; ++i) store_levels(to + i, std::clamp(run[i], 0, 255));
}
void store_bypassing(float* to, Floats v) { *to = v; }
void finish_writes() {}
Floats multiply_add(Floats a, Floats b, Floats c) { return std::fma(a, b, c); }
Ints dot_halves(Ints a, Ints b) { return int16_t(a) * int16_t(b) + (a >> 16) * (b >> 16); }
Floats round_down(Floats v) { return std::floor(v); }
Floats round_even(Floats v) { return std::nearbyint(v); }
Floats square_root(Floats v) { return std::sqrt(v); }

#include "pixels/kernels/values.h"

void place(ConstPlane in, bool mirror, Plane out, int left, int top, uint8_t fill) {
  std::memset(out.data, fill, static_cast<size_t>(out.width) * out.height);
  for (int y = 0; y < in.height; ++y) {
    for (int x = 0; x < in.width; ++x) out.row(top + y)[left + x] = in.row(y)[mirror ? in.width - 1 - x : x];
  }
}

void transpose(ConstPlane in, Plane out) {
  for (int y = 0; y < in.height; ++y) {
    for (int x = 0; x < in.width; ++x) out.row(x)[y] = in.row(y)[x];
  }
}

void look_up(const uint8_t* in, const uint8_t* table, uint8_t* out, size_t count) {
  for (size_t i = 0; i < count; ++i) out[i] = table[in[i]];
}

constexpr std::nullptr_t follow_ramp = nullptr;

void resize_across(const Taps& taps, const LaneTaps&, ConstPlane in, PlaneOf<int16_t> out) {
  for (int y = 0; y < in.height; ++y) {
    for (int x = 0; x < taps.outputs; ++x) {
      const int16_t* weights = &taps.weights[static_cast<size_t>(x) * taps.width];
      int32_t sum = taps.start_across();
      for (int k = 0; k < taps.width; ++k) sum += weights[k] * in.row(y)[taps.first[x] + k];
      const int32_t doubled = ((sum - taps.doubt) >> taps.precision) + ((sum + taps.doubt) >> taps.precision);
      out.row(y)[x] = static_cast<int16_t>(std::clamp<int32_t>(doubled, 0, taps.ceiling()));
    }
  }
}

void resize_down(const Taps& taps, PlaneOf<int16_t> in, Plane out) {
  for (int y = 0; y < taps.outputs; ++y) {
    const int16_t* weights = &taps.weights[static_cast<size_t>(y) * taps.width];
    for (int x = 0; x < out.width; ++x) {
      int32_t sum = taps.start_down();
      for (int k = 0; k < taps.width; ++k) sum += weights[k] * in.row(taps.first[y] + k)[x];
      out.row(y)[x] = static_cast<uint8_t>(std::clamp(sum >> (taps.precision + 1), 0, 255));
    }
  }
}

void weigh_rows(ConstPlane in, const int32_t* weights, uint8_t* out) {
  for (int x = 0; x < in.width; ++x) {
    int64_t sum = 1 << 21;
    for (int k = 0; k < in.height; ++k) sum += int64_t{weights[k]} * in.row(k)[x];
    out[x] = static_cast<uint8_t>(std::clamp<int64_t>(sum >> 22, 0, 255));
  }
}

void turn_hue(const uint8_t* const* rgb, float turn, uint8_t* const* out, size_t count);

#define PP_PLAIN_KERNELS
#include "pixels/kernels/table.h"

// A block at a time: as one loop, the chain of dependent operations is too long to overlap.
void turn_hue(const uint8_t* const* rgb, float turn, uint8_t* const* out, size_t count) {
  constexpr size_t kBlock = 256;
  Hsv block[kBlock];
  for (size_t start = 0; start < count; start += kBlock) {
    const size_t size = std::min(kBlock, count - start);
    for (size_t i = 0; i < size; ++i) block[i] = load_hsv(rgb, start + i);
    for (size_t i = 0; i < size; ++i) store_turned(out, start + i, block[i], turn);
  }
}

}  // namespace

extern const Kernels kPlainKernels = kTable;

}  // namespace pixelpipe::pixels
