// Turns a program's steps into actions. Every value that reaches a kernel is checked here.
#include "run/plan.h"

#include <cstdio>
#include <limits>
#include <stdexcept>

namespace pixelpipe::run {
namespace {

// A float holds any side exactly, and an int any offset within a plane and its border.
constexpr int kMaxSide = 1 << 24;
constexpr int64_t kMaxArea = std::numeric_limits<int>::max();
constexpr double kHuge = std::numeric_limits<float>::max();
constexpr char kTooLarge[] = "%s gives %d×%d pixels, which is more than can be worked on";
constexpr float kZeros[pixels::kMaxChannels] = {};

template <typename... Values>
[[noreturn]] __attribute__((noinline)) void refuse(const char* format, Values... values) {
  char message[256];
  std::snprintf(message, sizeof message, format, values...);
  throw std::invalid_argument(message);
}

// Reads a step's arguments for one image, in order.
class Arguments {
 public:
  Arguments(const Step& step, size_t row) : step_(step), row_(row) {}

  double number(const char* what, double low, double high) {
    if (next_ == step_.arguments.size()) refuse("%s lacks its %s", name(), what);
    const double value = step_.arguments[next_++][row_];
    if (!(value >= low && value <= high)) {
      refuse("%s: the %s is %.10g, but must be from %.10g to %.10g", name(), what, value, low, high);
    }
    return value;
  }

  int integer(const char* what, int low, int high) {
    const double value = number(what, low, high);
    const int whole = static_cast<int>(value);
    if (whole != value) refuse("%s: the %s is %.10g, but must be a whole number", name(), what, value);
    return whole;
  }

  Size size(int smallest) {
    const int height = integer("height", smallest, kMaxSide);
    return {integer("width", smallest, kMaxSide), height};
  }

  Rect rect(int lowest_corner, int smallest) {
    const int top = integer("top", lowest_corner, kMaxSide), left = integer("left", lowest_corner, kMaxSide);
    const Size extent = size(smallest);
    return {left, top, extent.width, extent.height};
  }

  void patch(Action& action, int channels) {
    action.rect = rect(0, 0);
    action.constants = step_.kind == Kind::kErase ? constants(channels) : nullptr;
    action.key = 0;
    for (int half = 0; half < 2 && step_.kind == Kind::kNoise; ++half) {
      action.key = (action.key << 32) + static_cast<uint64_t>(static_cast<int64_t>(number("key", -0x1p31, 0x1p32)));
    }
  }

  const float* constants(size_t count) const {
    if (step_.constants.size() != count) {
      refuse("%s has %zu constants, but needs %zu", name(), step_.constants.size(), count);
    }
    return step_.constants.data();
  }

  const char* name() const { return name_of(step_.kind); }

 private:
  const Step& step_;
  size_t row_, next_ = 0;
};

void check_sides(const char* what, Size size) {
  if (size.width > kMaxSide || size.height > kMaxSide) refuse(kTooLarge, what, size.width, size.height);
}

}  // namespace

void check_area(const char* what, Size size) {
  if ((size.width + int64_t{2}) * (size.height + 2) > kMaxArea) refuse(kTooLarge, what, size.width, size.height);
}

void Plan::build(const Program& program, size_t row, const Shape& shape, const Output& output) {
  if (program.channels != shape.channels) {
    refuse("the program is for %d channels, but the image has %d", program.channels, shape.channels);
  }
  actions.clear();
  float_actions.clear();
  source_ = size_ = shape.size;
  channels_ = shape.channels;
  is_float_ = normalized_ = false;
  check_sides("decoding", size_);
  check_area("decoding", size_);
  orient(shape.orientation);
  for (const Step& step : program.steps) {
    if (step.applies[row] == 0) continue;
    is_float_ ? add_on_floats(step, row) : add(step, row);
  }
  if (output.is_float != is_float_ || output.channels != channels_ || output.height != size_.height ||
      output.width != size_.width) {
    refuse("the result is %s %d×%d×%d, but its place in the batch is %s %lld×%lld×%lld",
           is_float_ ? "float32" : "uint8", channels_, size_.height, size_.width, output.is_float ? "float32" : "uint8",
           static_cast<long long>(output.channels), static_cast<long long>(output.height),
           static_cast<long long>(output.width));
  }
}

void Plan::orient(int orientation) {
  if (orientation > 4) size_ = append(actions, Kind::kTranspose).out = {size_.height, size_.width};
  if (orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7) append(actions, Kind::kHflip);
  if (orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8) append(actions, Kind::kVflip);
}

void Plan::add(const Step& step, size_t row) {
  Arguments arguments(step, row);
  if (step.kind == Kind::kToFloat) {
    const float scale = static_cast<float>(arguments.number("scale", -kHuge, kHuge));
    for (pixels::Conversion& conversion : conversions) conversion = {scale, 0, 1};
    is_float_ = true;
    return;
  }
  const auto require_grey_or_rgb = [&] {
    if (channels_ != 1 && channels_ != 3) refuse("%s needs 1 or 3 channels, not %d", arguments.name(), channels_);
  };
  Action& action = append(actions, step.kind);
  switch (step.kind) {
    case Kind::kCrop:
      action.rect = arguments.rect(-kMaxSide, 1);
      action.edge = pixels::Edge::kConstant;
      action.constants = kZeros;
      action.out = {action.rect.width, action.rect.height};
      break;
    case Kind::kPad: {
      int margins[4];
      for (int& margin : margins) margin = arguments.integer("margin", 0, kMaxSide);
      action.out = {margins[0] + size_.width + margins[2], margins[1] + size_.height + margins[3]};
      action.rect = {-margins[0], -margins[1], action.out.width, action.out.height};
      action.edge = static_cast<pixels::Edge>(arguments.integer("mode", 0, 3));
      action.constants = arguments.constants(channels_);
      break;
    }
    case Kind::kResize: {
      action.out = arguments.size(1);
      const auto interpolation = static_cast<pixels::Interpolation>(arguments.integer("interpolation", 0, 3));
      const bool antialias = arguments.integer("antialias", 0, 1) && interpolation >= pixels::Interpolation::kBilinear;
      action.x = {size_.width, action.out.width, 0, static_cast<double>(size_.width), interpolation, antialias};
      action.y = {size_.height, action.out.height, 0, static_cast<double>(size_.height), interpolation, antialias};
      if (action.out.width == size_.width && action.out.height == size_.height) return actions.pop_back();
      break;
    }
    case Kind::kAffine:
      action.out = arguments.size(1);
      check_area(arguments.name(), action.out);
      action.integers[0] = arguments.integer("interpolation", 0, 1);
      for (double& entry : action.values) entry = arguments.number("matrix entry", -1e20, 1e20);
      action.constants = step.constants.empty() ? nullptr : arguments.constants(channels_);
      break;
    case Kind::kBrightness:
    case Kind::kContrast:
    case Kind::kSaturation:
    case Kind::kSharpness:
      require_grey_or_rgb();
      action.values[0] = arguments.number("factor", 0, kHuge);
      break;
    case Kind::kHue:
      require_grey_or_rgb();
      action.values[0] = arguments.number("factor", -0.5, 0.5);
      break;
    case Kind::kPosterize:
      action.integers[0] = arguments.integer("number of bits", 0, 8);
      break;
    case Kind::kSolarize:
      action.values[0] = arguments.number("threshold", -kHuge, kHuge);
      break;
    case Kind::kGrayscale:
      require_grey_or_rgb();
      channels_ = action.integers[0] = arguments.integer("number of channels", 1, 3);
      require_grey_or_rgb();
      break;
    case Kind::kPermute:
      for (int c = 0; c < channels_; ++c) action.integers[c] = arguments.integer("channel", 0, channels_ - 1);
      break;
    case Kind::kBlur:
      for (int axis = 0; axis < 2; ++axis) {
        const int taps = action.integers[axis] = arguments.integer("kernel size", 1, 1 << 20);
        if (taps % 2 == 0) refuse("blur: the kernel size is %d, but must be odd", taps);
      }
      for (int axis = 0; axis < 2; ++axis) action.values[axis] = arguments.number("sigma", 1e-300, kHuge);
      break;
    case Kind::kErase:
    case Kind::kNoise:
      arguments.patch(action, channels_);
      break;
    case Kind::kNormalize:
      refuse("%s needs to_float before it", arguments.name());
    default:
      break;
  }
  check_sides(arguments.name(), size_ = action.out);
}

// As much as can be is folded into the conversion, or moved before it, so that the output is written once.
void Plan::add_on_floats(const Step& step, size_t row) {
  Arguments arguments(step, row);
  switch (step.kind) {
    case Kind::kHflip:
    case Kind::kVflip:
      append(float_actions.empty() ? actions : float_actions, step.kind);
      break;
    case Kind::kNormalize: {
      const float* constants = arguments.constants(2 * channels_);
      if (normalized_ || !float_actions.empty()) {
        append(float_actions, step.kind).constants = constants;
        break;
      }
      for (int c = 0; c < channels_; ++c)
        conversions[c] = {conversions[c].scale, constants[c], constants[channels_ + c]};
      normalized_ = true;
      break;
    }
    case Kind::kErase:
    case Kind::kNoise:
      arguments.patch(append(float_actions, step.kind), channels_);
      break;
    default:
      refuse("%s cannot follow to_float", arguments.name());
  }
}

}  // namespace pixelpipe::run
