#include "run/execute.h"

#include <algorithm>
#include <cstring>

#include "exact/arrays.h"
#include "pixels/steps.h"
#include "run/deep.h"

namespace pixelpipe::run {
namespace {

using pixels::Image;
using pixels::Workspace;

// A batch of larger images would only push the decoder's tables out of the cache before anyone read it.
constexpr size_t kBypassFrom = 64 * 64;

Rect shown_by(const Action& action) {
  const Rect& wanted = action.wanted;
  return {action.rect.left + wanted.left, action.rect.top + wanted.top, wanted.width, wanted.height};
}

// Whether a crop or a pad shows just the pixels that it is given.
bool shows_all(const Action& action) {
  const Rect shown = shown_by(action), &needed = action.needed;
  return needed.left == shown.left && needed.top == shown.top && needed.width == shown.width &&
         needed.height == shown.height;
}

void show(const Action& action, Image& image, Workspace& workspace) {
  if (shows_all(action)) return;
  const Rect shown = shown_by(action), &needed = action.needed;
  if (action.edge != pixels::Edge::kConstant) {
    return continue_edges(image, needed, action.in.width, action.in.height, shown, action.edge, workspace);
  }
  if (needed.width == 0) image.width = image.height = 0;
  const int left = needed.width ? needed.left - shown.left : 0, top = needed.width ? needed.top - shown.top : 0;
  surround(image, left, top, shown.width, shown.height, action.constants, workspace);
}

// Whether the flips and crops right after `action` turn the image left to right.
bool is_mirrored_next(const Action* action, const Action* end) {
  bool mirrored = false;
  while (++action != end &&
         (action->kind == Kind::kHflip || action->kind == Kind::kVflip || action->kind == Kind::kCrop)) {
    mirrored ^= action->kind == Kind::kHflip;
  }
  return mirrored;
}

// Whether a resize's pixels, as it stores them, are the program's last.
bool is_final(const Action* action, const Action* end) {
  return std::all_of(action + 1, end, [](const Action& next) {
    return next.kind == Kind::kHflip || (next.kind == Kind::kCrop && shows_all(next));
  });
}

void apply(const Action& action, const Action* end, Image& image, Workspace& workspace, pixels::FloatWriter* writer) {
  switch (action.kind) {
    case Kind::kCrop:
    case Kind::kPad:
      return show(action, image, workspace);
    case Kind::kResize:
      return resize(image, action.x, action.y, action.wanted, is_mirrored_next(&action, end), workspace,
                    is_final(&action, end) ? writer : nullptr);
    case Kind::kHflip:
      return image.flip_across();
    case Kind::kVflip:
      return image.flip_down();
    case Kind::kTranspose:
      return transpose(image, workspace);
    case Kind::kAffine: {
      if (action.operation->apply) return action.operation->apply(action, image, workspace);
      if (action.warps_in_part) return warp_in_part(action, image, workspace);
      const auto sampling = static_cast<pixels::Sampling>(action.integers[0]);
      return warp(image, {action.values, action.out.width, action.out.height, sampling, action.constants}, workspace);
    }
    case Kind::kErase:
    case Kind::kResample:
    case Kind::kPixels:
      return action.operation->apply(action, image, workspace);
    case Kind::kToFloat:
    case Kind::kToHalf:
    case Kind::kNormalize:
      return;  // these are the plan's conversions
  }
}

void apply_on_floats(const Plan& plan, const Action& action, float* planes, int channels) {
  const size_t width = action.in.width, height = action.in.height;
  if (action.kind == Kind::kErase) {
    return pixels::erase(planes, channels, action.in.width, action.in.height, action.patch());
  }
  for (int c = 0; c < channels; ++c) {
    float *begin = planes + c * width * height, *end = begin + width * height;
    if (action.kind == Kind::kNormalize) {
      const float mean = action.constants[c], deviation = action.constants[channels + c];
      if (action.integers[0]) {
        pixels::kernels().normalize_halves(begin, *plan.half, mean, deviation, width * height);
      } else {
        for (float* value = begin; value != end; ++value) *value = (*value - mean) / deviation;
      }
      continue;
    }
    if (action.kind == Kind::kVflip) std::reverse(begin, end);
    for (float* row = begin; row != end; row += width) std::reverse(row, row + width);
  }
}

void write_levels(Image& image, const Output& output, Workspace& workspace) {
  if (image.mirrored || image.width < 256) settle(image, workspace);
  image.separate();
  const bool gapless = image.stride == image.width && !output.row_step;
  const size_t length = gapless ? image.area() : image.width;
  for (int c = 0; c < image.channels; ++c) {
    uint8_t* to = static_cast<uint8_t*>(output.data) + c * (output.row_step ? output.plane_step : image.area());
    for (int y = 0; y < (gapless ? 1 : image.height); ++y, to += output.row_step ? output.row_step : length) {
      std::memcpy(to, image.plane(c).row(y), length);
    }
  }
}

void write_through_tables(Image& image, const Output& output, Workspace& workspace) {
  settle(image, workspace);
  image.separate();
  for (size_t c = 0; c < static_cast<size_t>(image.channels); ++c) {
    exact::look_up_floats(image.data[c], output.tables + 256 * c, output.bypass,
                          static_cast<float*>(output.data) + c * image.area(), image.area());
  }
}

// Hands contiguous floats to `write(from, the place in the output, count)`, as far as each run of the output goes.
template <typename Write>
void in_runs(const float* planes, const Output& output, Write write) {
  if (!output.row_step) return write(planes, 0, output.channels * output.height * output.width);
  for (int64_t c = 0; c < output.channels; ++c) {
    for (int64_t y = 0; y < output.height; ++y, planes += output.width) {
      write(planes, c * output.plane_step + y * output.row_step, output.width);
    }
  }
}

void copy_floats(const Plan& plan, const float* planes, const Output& output) {
  in_runs(planes, output, [&](const float* from, size_t place, size_t length) {
    if (plan.half)
      return pixels::kernels().to_halves(from, *plan.half, static_cast<uint16_t*>(output.data) + place, length);
    std::memcpy(static_cast<float*>(output.data) + place, from, length * sizeof(float));
  });
}

// For a plan whose floats are resized, warped, cropped or padded.
void execute_levels_then_floats(const Plan& plan, Image image, const Output& output, Workspace& workspace) {
  const Action* const end = plan.actions.data() + *plan.first_deep;
  for (const Action* action = plan.actions.data(); action != end; ++action) {
    apply(*action, end, image, workspace, nullptr);
    if (image.width != action->wanted.width || image.height != action->wanted.height) image.crop(action->wanted);
  }
  constexpr float kNoFill[pixels::kMaxChannels] = {};
  surround(image, 0, 0, image.width, image.height, kNoFill, workspace);  // a copy whose planes lie evenly apart
  const std::ptrdiff_t apart = image.planes > 1 ? image.data[1] - image.data[0] : 0;
  execute_deep(plan, {image.data[0], image.channels, image.height, image.width, apart, image.stride, 1}, output,
               workspace);
}

}  // namespace

void execute_deep(const Plan& plan, const pixels::Array& samples, const Output& output, Workspace& workspace) {
  if (!plan.half && plan.float_actions.empty()) return write_deep(plan, samples, output);
  float* const planes = workspace.floats.reserve(output.channels * output.height * output.width + 2 * pixels::kSlack);
  write_deep(plan, samples, {planes, true, output.channels, output.height, output.width});
  for (const Action& action : plan.float_actions) apply_on_floats(plan, action, planes, action.channels);
  copy_floats(plan, planes, output);
}

void execute(const Plan& plan, Image image, const Output& output, Workspace& workspace) {
  if (plan.first_deep) return execute_levels_then_floats(plan, image, output, workspace);
  const size_t area = static_cast<size_t>(output.width) * output.height, count = output.channels * area;
  const bool direct = !plan.half && (!output.row_step || plan.float_actions.empty());
  float* const planes =
      direct ? static_cast<float*>(output.data) : workspace.floats.reserve(count + 2 * pixels::kSlack);
  pixels::FloatWriter writer(plan.conversions, planes, area, direct && area > kBypassFrom);
  if (direct) writer.spread(output.row_step, output.plane_step);
  for (const Action& action : plan.actions) {
    apply(action, plan.actions.data() + plan.actions.size(), image, workspace, output.is_float ? &writer : nullptr);
    // An action that cannot work on a part has made all of its output.
    if (image.width != action.wanted.width || image.height != action.wanted.height) image.crop(action.wanted);
  }
  if (output.tables) return write_through_tables(image, output, workspace);
  if (!output.is_float) return write_levels(image, output, workspace);

  settle(image, workspace);
  writer.finish(image);
  for (const Action& action : plan.float_actions) apply_on_floats(plan, action, planes, image.channels);
  if (!direct) copy_floats(plan, planes, output);
}

}  // namespace pixelpipe::run
