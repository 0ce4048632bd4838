// One instruction multiplies two levels by two 16-bit numbers and adds them up. So each weight is cut into a high and a
// low part, and taps are taken two at a time, which is one step.
#include "exact/resample_avx2.h"

#include <algorithm>

#include "common/simd.h"
#include "pixels/steps.h"

namespace pixelpipe::exact {
#if PP_X86
namespace {

constexpr int kLowBits = 11;
constexpr int kWindow = 16;  // inputs, from which four outputs pick theirs
constexpr int kGroup = 16;   // outputs, in two vectors

// Where an output lies in the two vectors, so that packing them puts the outputs in order.
constexpr int slot_of(int output) { return output / 4 % 2 * 8 + output / 8 * 4 + output % 4; }

struct Group {
  int32_t offsets[4];  // of the windows
  int32_t steps;
  int32_t picks[kGroup];
};

// `parts` is [steps][2][kGroup], with the high parts first. A count of 0 in the template is known only at run time.
template <int kSteps>
PP_TARGET_AVX2 void group_across(const Group group, const int32_t* __restrict parts, ConstPlane in, Plane out) {
  const int steps = kSteps ? kSteps : group.steps;
  const __m256i picks[] = {load256(group.picks), load256(group.picks + 8)};
  for (int y = 0; y < in.height; ++y) {
    __m256i levels[2];
#pragma GCC unroll 2
    for (int v = 0; v < 2; ++v) {
      const uint8_t *left = in.row(y) + group.offsets[v], *right = in.row(y) + group.offsets[2 + v];
      __m256i high = {}, low = _mm256_set1_epi32(1 << (kWeightBits - 1));
      for (int step = 0; step < steps; ++step) {
        const __m256i windows = _mm256_set_m128i(load<__m128i>(right + 2 * step), load<__m128i>(left + 2 * step));
        const __m256i taps = _mm256_shuffle_epi8(windows, picks[v]);
        const int32_t* const own = parts + 2 * kGroup * step + 8 * v;
        high = _mm256_add_epi32(high, _mm256_madd_epi16(taps, load256(own)));
        low = _mm256_add_epi32(low, _mm256_madd_epi16(taps, load256(own + kGroup)));
      }
      levels[v] = _mm256_srai_epi32(_mm256_add_epi32(_mm256_slli_epi32(high, kLowBits), low), kWeightBits);
    }
    const __m256i shorts = _mm256_packs_epi32(levels[0], levels[1]);
    store(out.row(y), _mm_packus_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1)));
  }
}

// Returns false if the outputs from `first` on lie too far apart, or would read past the slack of a row of `inputs`.
bool describe(const Weights& weights, int first, int inputs, Group& group) {
  group.steps = 0;
  for (int i = 0; i < kGroup; ++i) {
    const pixels::Span span = weights.spans[std::min(first + i, weights.outputs() - 1)];
    if (i % 4 == 0) group.offsets[i / 4] = span.first;
    const int pick = span.first - group.offsets[i / 4];
    if (pick < 0 || pick + 2 > kWindow) return false;
    group.picks[slot_of(i)] = pair(0x8000 + pick, 0x8001 + pick);  // the high bytes pick zeros
    group.steps = std::max(group.steps, (span.size + 1) / 2);
  }
  return *std::max_element(group.offsets, group.offsets + 4) + 2 * group.steps + kWindow <= inputs + pixels::kSlack;
}

void split(const Weights& weights, int first, int steps, int32_t* parts) {
  constexpr int kLow = (1 << kLowBits) - 1;
  std::fill_n(parts, 2 * kGroup * steps, 0);
  for (int i = 0; i < std::min(kGroup, weights.outputs() - first); ++i) {
    const int32_t* const row = weights.row(first + i);
    for (int k = 0; k < weights.spans[first + i].size; k += 2) {
      parts[kGroup * k + slot_of(i)] = pair(row[k] >> kLowBits, row[k + 1] >> kLowBits);
      parts[kGroup * (k + 1) + slot_of(i)] = pair(row[k] & kLow, row[k + 1] & kLow);
    }
  }
}

}  // namespace

bool resample_across_avx2(Image& image, const Weights& weights, Workspace& workspace) {
  if (cpu_level() < Level::kAvx2) return false;
  const int count = (weights.outputs() + kGroup - 1) / kGroup;
  int most_steps = 0;
  for (int i = 0; i < count; ++i) {
    Group group;
    if (!describe(weights, i * kGroup, image.width, group)) return false;
    most_steps = std::max(most_steps, group.steps);
  }
  if (image.mirrored) pixels::settle(image, workspace);
  const size_t pitch = size_t{2} * kGroup * most_steps;
  int32_t* const parts = workspace.temporary<int32_t>(count * (pitch + sizeof(Group) / sizeof(int32_t)));
  Group* const groups = reinterpret_cast<Group*>(parts + count * pitch);
  for (int i = 0; i < count; ++i) {
    describe(weights, i * kGroup, image.width, groups[i]);
    split(weights, i * kGroup, groups[i].steps, parts + i * pitch);
  }

  const Image out = workspace.next(image, weights.outputs(), image.height);
  constexpr int kStrip = 32;  // rows, which stay in the nearest cache while all their columns are made
  for (int c = 0; c < image.planes; ++c) {
    for (int top = 0; top < image.height; top += kStrip) {
      const int rows = std::min(kStrip, image.height - top);
      // From the right, since the last group of a row spills into the next row.
      for (int i = count - 1; i >= 0; --i) {
        const int steps = groups[i].steps, left = i * kGroup;
        (steps == 1   ? group_across<1>
         : steps == 2 ? group_across<2>
         : steps == 3 ? group_across<3>
                      : group_across<0>)(groups[i], parts + i * pitch, image.input(c).crop({0, top, image.width, rows}),
                                         out.plane(c).crop({left, top, std::min(kGroup, out.width - left), rows}));
      }
    }
  }
  image = out;
  return true;
}
#else
bool resample_across_avx2(Image&, const Weights&, Workspace&) { return false; }
#endif
}  // namespace pixelpipe::exact
