#include <cmath>

#include "pixels/steps.h"

namespace pixelpipe::pixels {

void affine(Image& image, const double* matrix, int width, int height, bool bilinear, const float* fill,
            Workspace& workspace) {
  WarpRow row{{}, {}, (1 - static_cast<float>(width)) / 2, 0, width};
  for (int axis = 0; axis < 2; ++axis) {
    const double* m = matrix + 3 * axis;
    const double half = (axis ? image.height : image.width) / 2.0;
    const double centred[] = {m[0], m[1], m[0] * width / 2 + m[1] * height / 2 + m[2] - half};
    for (int k = 0; k < 3; ++k) (axis ? row.y : row.x)[k] = static_cast<float>(centred[k]) / static_cast<float>(half);
  }

  float border[kMaxChannels] = {};
  if (fill) separate_for(image, fill);
  for (int c = 0; fill && !bilinear && c < image.channels; ++c) border[c] = std::nearbyint(fill[c]);
  const int source_width = image.width, source_height = image.height;
  surround(image, 1, 1, image.width + 2, image.height + 2, border, workspace);

  const Kernels& kernel = kernels();
  const size_t paired_area = bilinear ? image.area() - image.stride : 0;
  uint8_t* paired = workspace.temporary<uint8_t>(2 * paired_area * image.planes);
  ConstPlane in[kMaxChannels];
  for (int c = 0; c < image.planes; ++c, paired += 2 * paired_area) {
    kernel.pair_rows(image.data[c], image.stride, paired, paired_area);
    const std::ptrdiff_t corner = image.stride + 1;
    in[c] = {bilinear ? paired + 2 * corner : image.data[c] + corner, image.stride, source_width, source_height};
  }

  const Image out = workspace.next(image, width, height);
  for (int y = 0; y < height; ++y) {
    row.row = static_cast<float>(y) + (1 - static_cast<float>(height)) / 2;
    uint8_t* to[kMaxChannels];
    for (int c = 0; c < image.planes; ++c) to[c] = out.plane(c).row(y);
    if (bilinear) {
      kernel.warp_bilinear(in, image.planes, row, fill, to);
    } else {
      kernel.warp_nearest(in, image.planes, row, to);
    }
  }
  image = out;
}

}  // namespace pixelpipe::pixels
