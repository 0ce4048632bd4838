#include <algorithm>
#include <cstring>

#include "exact/loops.h"
#include "exact/steps.h"
#include "pixels/steps.h"

namespace pixelpipe::exact {
namespace {

PP_INLINE void convolve_run(Levels in, std::ptrdiff_t stride, const float* kernel, float offset, float share,
                            LevelsOut out, size_t count) {
  float weights[9];
  std::copy_n(kernel, 9, weights);
  for (size_t i = 0; i < count; ++i) {
    float sum = offset;
#pragma GCC unroll 3
    for (int row = 0; row < 3; ++row) {
      const uint8_t* const middle = in + i + (1 - row) * stride;
      sum += middle[-1] * weights[3 * row] + middle[0] * weights[3 * row + 1] + middle[1] * weights[3 * row + 2];
    }
    out[i] = blended(truncated(sum), in[i], share);
  }
}

}  // namespace

void convolve(Image& image, const float* kernel, float offset, float share, Workspace& workspace) {
  const size_t width = image.width, area = image.area();
  if (width < 3 || image.height < 3) return;
  pixels::settle(image, workspace);
  const Image out = workspace.next(image);
  for (int c = 0; c < image.planes; ++c) {
    const uint8_t* const from = image.data[c];
    uint8_t* const to = out.data[c];
    // The inner rows are filtered as one run, and their ends are put back.
    run_loop<convolve_run>(from + width + 1, image.stride, kernel, offset + 0.5f, share, to + width + 1,
                           area - 2 * width - 2);
    for (size_t row = width; row < area; row += width) std::memcpy(to + row - 1, from + row - 1, 2);
    std::memcpy(to, from, width);
    std::memcpy(to + area - width, from + area - width, width);
  }
  image = out;
}

}  // namespace pixelpipe::exact
