// Pillow and torch both resize along one axis, round to a level, and resize along the other. But their weights differ
// in precision, and where torch always goes across first, Pillow 13 goes down first if that saves much work. So the
// two are now and then two levels apart, and the result here is made to stay close to both.
#include <algorithm>
#include <cmath>

#include "common/cpu.h"
#include "pixels/resize_rows.h"
#include "pixels/steps.h"

namespace pixelpipe::pixels {
namespace {

// Sets the taps for a window, read from `image` and written right to left if `mirrored`.
void prepare(const Image& image, const Axis& x, const Axis& y, const Rect& window, bool mirrored,
             Workspace& workspace) {
  Taps &across = workspace.across, &down = workspace.down;
  across.compute(x, {window.left, window.width});
  down.compute(y, {window.top, window.height});
  if (image.mirrored) across.reverse_inputs(image.width);
  if (mirrored) across.reverse_outputs();
  // Either library is within half a level of the exact result before its last rounding. Leaving doubtful sums at
  // halfway keeps this one within half a level too, with the error of its weights, and so within one level of both.
  const bool bilinear = x.antialias && x.interpolation == Interpolation::kBilinear;
  // OpenCV does not round between the passes, and a doubt of a quarter keeps the nearest half level.
  const double doubt = x.opencv ? 0.25 : bilinear ? std::min(across.error + down.error, 0.25) : 0;
  across.headroom = down.headroom = x.opencv && across.overshoots ? 128 : 0;
  across.doubt = static_cast<int>(std::ceil(std::ldexp(doubt, across.precision)));
}

ResizeByRows* resize_by_rows() {
#if PP_X86
  if (cpu_level() >= Level::kAvx512) return resize_by_rows_avx512;
  if (cpu_level() >= Level::kAvx2) return resize_by_rows_avx2;
#endif
#if PP_VECTOR
  if (cpu_level() >= Level::kVector) return resize_by_rows_vector;
#endif
  return nullptr;
}

void resize_planes(const Image& in, const Image& out, Workspace& workspace, FloatWriter* writer = nullptr) {
  if (ResizeByRows* const by_rows = resize_by_rows(); by_rows && by_rows(in, out, workspace, writer)) return;
  workspace.lanes.compute(workspace.across);
  const std::ptrdiff_t stride = (out.width + 31) / 32 * 32;
  const PlaneOf<int16_t> middle{workspace.temporary<int16_t>(stride * in.height), stride, out.width, in.height};
  for (int c = 0; c < in.planes; ++c) {
    kernels().resize_across(workspace.across, workspace.lanes, in.input(c), middle);
    kernels().resize_down(workspace.down, middle, out.plane(c));
  }
}

Axis unchanged(int size) { return {size, size, 0, static_cast<double>(size), Interpolation::kNearest, false}; }

bool pillow_goes_down_first(const Axis& x, const Axis& y) {
  return x.inputs != x.outputs && y.inputs > y.outputs && y.inputs - y.outputs > 2 * (x.inputs - x.outputs);
}

// Bicubic and Lanczos overshoot, and clip between the passes, so their order matters more. This replaces `out`, which
// is what torch gives, by what Pillow gives, as far as that is within a level of it.
void lean_towards_pillow(const Image& in, const Image& out, const Axis& x, const Axis& y, const Rect& window,
                         Workspace& workspace) {
  const Image shorter = workspace.spare[0].make(in, in.width, out.height, in.width);
  prepare(in, unchanged(in.width), y, {0, window.top, in.width, window.height}, false, workspace);
  resize_planes(in, shorter, workspace);
  const Image pillow = workspace.spare[1].make(in, out.width, out.height, out.width);
  prepare(shorter, x, unchanged(out.height), {window.left, 0, window.width, out.height}, out.mirrored, workspace);
  resize_planes(shorter, pillow, workspace);
  for (int c = 0; c < out.planes; ++c) {
    std::transform(out.data[c], out.data[c] + out.area(), pillow.data[c], out.data[c],
                   [](uint8_t level, uint8_t target) { return level + (target > level) - (target < level); });
  }
}

}  // namespace

void resize(Image& image, const Axis& x, const Axis& y, const Rect& window, bool mirrored, Workspace& workspace,
            FloatWriter* writer) {
  Image out = workspace.next(image, window.width, window.height);
  out.mirrored = mirrored;
  prepare(image, x, y, window, mirrored, workspace);
  const bool leans = x.antialias && x.interpolation >= Interpolation::kBicubic && pillow_goes_down_first(x, y);
  resize_planes(image, out, workspace, leans ? nullptr : writer);
  if (leans) lean_towards_pillow(image, out, x, y, window, workspace);
  image = out;
}

}  // namespace pixelpipe::pixels
