#include "exact/resample_avx2.h"
#include "exact/resample_avx512.h"
#include "exact/steps.h"
#include "pixels/steps.h"

namespace pixelpipe::exact {
namespace {

void resample_down(Image& image, const Weights& weights, Workspace& workspace) {
  Image out = workspace.next(image, image.width, weights.outputs());
  out.mirrored = image.mirrored;
  if (!resample_down_avx512(image, weights, out, workspace)) {
    const auto weigh_rows = pixels::kernels().weigh_rows;
    for (int c = 0; c < image.planes; ++c) {
      for (int y = 0; y < out.height; ++y) {
        const pixels::Span span = weights.spans[y];
        weigh_rows(image.input(c).crop({0, span.first, image.width, span.size}), weights.row(y), out.plane(c).row(y));
      }
    }
  }
  image = out;
}

}  // namespace

void resample(Image& image, const Pass& pass, pixels::Span window, Workspace& workspace) {
  static thread_local Weights weights;
  weights.compute(pass, window);
  if (pass.down) return resample_down(image, weights, workspace);
  if (resample_across_avx512(image, weights, workspace) || resample_across_avx2(image, weights, workspace)) return;
  // The taps of a column lie alike in every row, so only a pass that goes down suits vectors that cannot pick bytes.
  pixels::transpose(image, workspace);
  resample_down(image, weights, workspace);
  pixels::transpose(image, workspace);
}

}  // namespace pixelpipe::exact
