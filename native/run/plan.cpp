// Turns a program's steps into actions.
#include "run/plan.h"

#include <algorithm>

#include "run/arguments.h"
#include "run/sample_types.h"

namespace pixelpipe::run {
namespace {

// An int holds any offset within a plane and its border.
constexpr int64_t kMaxArea = std::numeric_limits<int>::max();
// No step makes more pixels than this, unless the source has. transforms/layout.py has the same limit.
constexpr int64_t kMaxMade = 1 << 28;
constexpr char kTooLarge[] = "%s gives %d×%d pixels, which is more than can be worked on";
constexpr float kZeros[pixels::kMaxChannels] = {};

void check_sides(const char* what, Size size) {
  if (size.width > kMaxSide || size.height > kMaxSide) refuse(kTooLarge, what, size.width, size.height);
}

const char* type_name(bool is_float, bool is_half) {
  return is_half ? "16-bit floats" : is_float ? "float32" : "uint8";
}

}  // namespace

void Plan::check_area(const char* what, Size size) const {
  const int64_t limit = std::max(kMaxMade, int64_t{source_.width} * source_.height);
  constexpr int64_t kBorders = 2 * pixels::kCubicBorder;
  if (int64_t{size.width} * size.height > limit || (size.width + kBorders) * (size.height + kBorders) > kMaxArea) {
    refuse(kTooLarge, what, size.width, size.height);
  }
}

void Plan::build(const Program& program, size_t row, const Shape& shape, const Output& output, bool as_deep) {
  if (program.channels != shape.channels) {
    refuse("the program is for %d channels, but the image has %d", program.channels, shape.channels);
  }
  actions.clear();
  float_actions.clear();
  half.reset();
  source_ = size_ = shape.size;
  channels_ = shape.channels;
  type = shape.type;
  is_deep = as_deep || type != 'B' || channels_ > pixels::kMaxChannels;
  first_deep = is_deep ? std::optional<size_t>(0) : std::nullopt;
  is_float_ = type == 'f';
  normalized_ = false;
  check_sides("decoding", size_);
  is_in_parts_ = shape.is_in_parts;
  if (!is_in_parts_) check_area("decoding", size_);
  orient(shape.orientation);
  for (const Step& step : program.steps) {
    if (step.applies[row] == 0) continue;
    if (step.operation->kind == Kind::kToFloat && !first_deep && !is_float_ &&
        moves_floats(&step, &program.steps.back() + 1, row)) {
      first_deep = actions.size();
    }
    first_deep ? add_deep(step, row) : is_float_ ? add_on_floats(step, row) : add(step, row);
  }
  const char result_type = half ? 'e' : is_float_ ? 'f' : type;
  const bool has_type =
      is_deep ? sample_bytes(output.type) == sample_bytes(result_type)
              : output.is_float == is_float_ && output.is_half == half.has_value() && (is_float_ || output.type == 'B');
  if (!has_type || output.channels != channels_ || output.height != size_.height || output.width != size_.width) {
    refuse("the result is %s %d×%d×%d, but its place in the batch is %s %lld×%lld×%lld",
           type_name(is_float_, half.has_value()), channels_, size_.height, size_.width,
           type_name(output.is_float, output.is_half), static_cast<long long>(output.channels),
           static_cast<long long>(output.height), static_cast<long long>(output.width));
  }
}

void Plan::orient(int orientation) {
  if (orientation == 1) return;
  if (orientation > 4) size_ = append(actions, operation_named("transpose")).out = {size_.height, size_.width};
  if (orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7) {
    append(actions, operation_named("hflip"));
  }
  if (orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8) {
    append(actions, operation_named("vflip"));
  }
}

void Plan::add(const Step& step, size_t row) {
  Arguments arguments(step, row);
  const Operation* operation = step.operation;
  if (operation->kind == Kind::kToFloat) {
    const float scale = static_cast<float>(arguments.number("scale", -kHuge, kHuge));
    for (pixels::Conversion& conversion : conversions) conversion = {scale, 0, 1};
    is_float_ = true;
    return;
  }
  if ((operation->traits & kGreyOrRgb) && channels_ != 1 && channels_ != 3) {
    refuse("%s needs 1 or 3 channels, not %d", operation->name, channels_);
  }
  Action& action = append(actions, operation);
  action.step = &step, action.row = row;
  switch (operation->read ? Kind::kPixels : operation->kind) {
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
      const auto interpolation = static_cast<pixels::Interpolation>(arguments.integer("interpolation", 0, 5));
      const bool antialias = arguments.integer("antialias", 0, 1) && interpolation >= pixels::Interpolation::kBilinear;
      if (interpolation == pixels::Interpolation::kLanczos && !antialias)
        refuse("%s: Lanczos needs antialias", arguments.name());
      action.x = {size_.width, action.out.width, 0, static_cast<double>(size_.width), interpolation, antialias};
      action.y = {size_.height, action.out.height, 0, static_cast<double>(size_.height), interpolation, antialias};
      break;
    }
    case Kind::kAffine:
      action.out = arguments.size(1);
      action.integers[0] = arguments.integer("interpolation", 0, 4);
      for (int k = 0; k < 8; ++k) {  // only a perspective has the last two
        action.values[k] = k < 6 || arguments.left() ? arguments.number("matrix entry", -1e20, 1e20) : 0;
      }
      action.constants = step.constants.empty() ? nullptr : arguments.constants(channels_);
      break;
    case Kind::kTranspose:
      action.out = {size_.height, size_.width};
      break;
    case Kind::kToHalf:
    case Kind::kNormalize:
      refuse("%s needs to_float before it", arguments.name());
    default:
      if (operation->read) operation->read(arguments, action);
  }
  if (action.kind == Kind::kResize && action.out.width == size_.width && action.out.height == size_.height) {
    return actions.pop_back();
  }
  channels_ = action.channels;
  check_sides(arguments.name(), size_ = action.out);
}

// As much as can be is folded into the conversion, or moved before it, so that the output is written once.
void Plan::add_on_floats(const Step& step, size_t row) {
  Arguments arguments(step, row);
  switch (step.operation->kind) {
    case Kind::kHflip:
    case Kind::kVflip:
      append(float_actions.empty() ? actions : float_actions, step.operation);
      break;
    case Kind::kNormalize: {
      const float* constants = arguments.constants(2 * channels_);
      if (normalized_ || half || !float_actions.empty()) {
        Action& action = append(float_actions, step.operation);
        action.constants = constants;
        action.integers[0] = half.has_value();
        break;
      }
      for (int c = 0; c < channels_; ++c)
        conversions[c] = {conversions[c].scale, constants[c], constants[channels_ + c]};
      normalized_ = true;
      break;
    }
    case Kind::kToHalf:
      if (half) refuse("%s cannot be done twice", arguments.name());
      half = static_cast<pixels::Half>(arguments.integer("type", 0, 1));
      break;
    case Kind::kErase:
      step.operation->read(arguments, append(float_actions, step.operation));
      break;
    default:
      refuse("%s cannot follow to_float", arguments.name());
  }
}

}  // namespace pixelpipe::run
