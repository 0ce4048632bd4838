#include "run/operations.h"

#include <string>

#include "pixels/steps.h"
#include "run/arguments.h"
#include "run/exact_operations.h"
#include "run/opencv_operations.h"

namespace pixelpipe::run {
namespace {

using pixels::Image;
using pixels::Workspace;

void read_factor(Arguments& arguments, Action& action) { action.values[0] = arguments.number("factor", 0, kHuge); }

void read_turn(Arguments& arguments, Action& action) { action.values[0] = arguments.number("factor", -0.5, 0.5); }

void read_bits(Arguments& arguments, Action& action) { action.integers[0] = arguments.integer("number of bits", 0, 8); }

void read_threshold(Arguments& arguments, Action& action) {
  action.values[0] = arguments.number("threshold", -kHuge, kHuge);
}

void read_amount(Arguments& arguments, Action& action) { action.integers[0] = arguments.integer("amount", 0, 255); }

void read_sigmas(Arguments& arguments, Action& action) {
  action.values[0] = arguments.number("sigma", 0, 100);
  action.values[1] = arguments.left() ? arguments.number("sigma", 0, 100) : action.values[0];
}

void read_channels(Arguments& arguments, Action& action) {
  action.channels = arguments.integer("number of channels", 1, 3);
  if (action.channels == 2) refuse("%s makes 1 or 3 channels, not 2", arguments.name());
}

void read_order(Arguments& arguments, Action& action) {
  for (int c = 0; c < action.channels; ++c) action.integers[c] = arguments.integer("channel", 0, action.channels - 1);
}

void read_gaussian(Arguments& arguments, Action& action) {
  for (int axis = 0; axis < 2; ++axis) {
    const int taps = action.integers[axis] = arguments.integer("kernel size", 1, 1 << 20);
    if (taps % 2 == 0) refuse("%s: the kernel size is %d, but must be odd", arguments.name(), taps);
  }
  for (int axis = 0; axis < 2; ++axis) action.values[axis] = arguments.number("sigma", 1e-300, kHuge);
}

void read_patch(Arguments& arguments, Action& action) {
  action.rect = arguments.rect(0, 0);
  action.constants = arguments.constants(action.channels);
  action.key = 0;
  action.integers[0] = false;
}

void read_noise(Arguments& arguments, Action& action) {
  action.rect = arguments.rect(0, 0);
  action.constants = nullptr;
  action.key = 0;
  for (int half = 0; half < 2; ++half) {
    const auto bits = static_cast<int64_t>(arguments.number("key", -0x1p31, 0x1p32));
    action.key = (action.key << 32) + static_cast<uint64_t>(bits);
  }
  action.integers[0] = arguments.left() && arguments.integer("flatness", 0, 1);
}

template <void (*kKernel)(Image&, Workspace&)>
void plain(const Action&, Image& image, Workspace& workspace) {
  kKernel(image, workspace);
}

template <void (*kKernel)(Image&, double, Workspace&)>
void with_value(const Action& action, Image& image, Workspace& workspace) {
  kKernel(image, action.values[0], workspace);
}

template <void (*kKernel)(Image&, int, Workspace&)>
void with_integer(const Action& action, Image& image, Workspace& workspace) {
  kKernel(image, action.integers[0], workspace);
}

void invert(const Action&, Image& image, Workspace& workspace) { pixels::solarize(image, 0, workspace); }

void to_grey(const Action& action, Image& image, Workspace& workspace) {
  pixels::grayscale(image, action.channels, workspace);
}

void reorder(const Action& action, Image& image, Workspace&) { pixels::permute(image, action.integers); }

void gaussian(const Action& action, Image& image, Workspace& workspace) {
  pixels::blur(image, action.integers[0], action.integers[1], action.values[0], action.values[1], workspace);
}

void boxes(const Action& action, Image& image, Workspace& workspace) {
  pixels::box_blur(image, action.values[0], action.values[1], workspace);
}

void cover(const Action& action, Image& image, Workspace& workspace) {
  pixels::erase(image, action.patch(), workspace);
}

}  // namespace

const std::vector<Operation>& operations() {
  // Never destroyed, since a daemon thread may still be at work when the process exits.
  static const auto& table = *new std::vector<Operation>(with_opencv_operations(with_exact_operations({
      {"crop", Kind::kCrop},
      {"resize", Kind::kResize},
      {"hflip", Kind::kHflip, kOnFloats},
      {"vflip", Kind::kVflip, kOnFloats},
      {"transpose", Kind::kTranspose},
      {"pad", Kind::kPad},
      {"affine", Kind::kAffine},
      {"to_float", Kind::kToFloat},
      {"to_half", Kind::kToHalf, kOnFloats},
      {"normalize", Kind::kNormalize, kOnFloats},
      {"erase", Kind::kErase, kOnFloats, read_patch, cover},
      {"noise", Kind::kErase, kOnFloats, read_noise, cover},
      {"brightness", Kind::kPixels, kPointwise | kGreyOrRgb, read_factor, with_value<pixels::brightness>},
      {"contrast", Kind::kPixels, kGreyOrRgb, read_factor, with_value<pixels::contrast>},
      {"saturation", Kind::kPixels, kPointwise | kGreyOrRgb, read_factor, with_value<pixels::saturation>},
      {"hue", Kind::kPixels, kPointwise | kGreyOrRgb, read_turn, with_value<pixels::hue>},
      {"sharpness", Kind::kPixels, kGreyOrRgb, read_factor, with_value<pixels::sharpness>},
      {"posterize", Kind::kPixels, kPointwise, read_bits, with_integer<pixels::posterize>},
      {"solarize", Kind::kPixels, kPointwise, read_threshold, with_value<pixels::solarize>},
      {"solarize_add", Kind::kPixels, kPointwise, read_amount, with_integer<pixels::solarize_add>},
      {"invert", Kind::kPixels, kPointwise, nullptr, invert},
      {"autocontrast", Kind::kPixels, kGreyOrRgb, nullptr, plain<pixels::autocontrast>},
      {"equalize", Kind::kPixels, 0, nullptr, plain<pixels::equalize>},
      {"grayscale", Kind::kPixels, kPointwise | kGreyOrRgb, read_channels, to_grey},
      {"permute", Kind::kPixels, kPointwise, read_order, reorder},
      {"blur", Kind::kPixels, 0, read_gaussian, gaussian},
      {"box_blur", Kind::kPixels, 0, read_sigmas, boxes},
  })));
  return table;
}

const Operation* operation_named(std::string_view name) {
  for (const Operation& operation : operations()) {
    if (name == operation.name) return &operation;
  }
  throw std::invalid_argument("there is no step called " + std::string(name));
}

}  // namespace pixelpipe::run
