// Pillow and torch both resize across, round to a level, and resize down. Their weights differ in precision, so a sum
// near halfway may round either way, and after the second rounding they are now and then two levels apart. Here such
// a sum is left halfway, which is within half a level of both. So a bilinear result is always within one level of
// both, and nearly always equal.
#include "pixels/steps.h"

namespace pixelpipe::pixels {

void resize(Image& image, const Axis& x, const Axis& y, const Rect& window, bool mirrored, Workspace& workspace) {
  Taps &across = workspace.across, &down = workspace.down;
  across.compute(x, {window.left, window.width});
  down.compute(y, {window.top, window.height});
  if (image.mirrored) across.reverse_inputs(image.width);
  if (mirrored) across.reverse_outputs();
  workspace.lanes.compute(across);

  const std::ptrdiff_t stride = (window.width + 31) / 32 * 32;
  const PlaneOf<int16_t> middle{workspace.temporary<int16_t>(stride * image.height), stride, window.width,
                                image.height};
  Image out = workspace.next(image, window.width, window.height);
  for (int c = 0; c < image.planes; ++c) {
    kernels().resize_across(across, workspace.lanes, image.input(c), middle);
    kernels().resize_down(down, middle, out.plane(c));
  }
  out.mirrored = mirrored;
  image = out;
}

}  // namespace pixelpipe::pixels
