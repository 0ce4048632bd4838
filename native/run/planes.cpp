#include "run/planes.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>

#include "run/arguments.h"
#include "run/lookup.h"
#include "run/smooth.h"

namespace pixelpipe::run {
namespace {

template <typename T>
using BitsOf = std::conditional_t<
    sizeof(T) == 1, uint8_t,
    std::conditional_t<sizeof(T) == 2, uint16_t, std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>>;

// An integer type truncates, and stops at its limits.
template <typename T>
T stored(double value) {
  if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, bool>) {
    return static_cast<T>(value);
  } else {
    if (value >= static_cast<double>(std::numeric_limits<T>::max())) return std::numeric_limits<T>::max();
    return value > static_cast<double>(std::numeric_limits<T>::lowest()) ? static_cast<T>(value)
                                                                         : std::numeric_limits<T>::lowest();
  }
}

template <typename T>
void look_up(const Plan& plan, const Rect& region, const Planes& planes) {
  using Bits = BitsOf<T>;
  std::vector<Bits> fills;
  for (const Action& action : plan.actions) {
    const bool warps = action.kind == Kind::kAffine;
    const double fill = action.kind == Kind::kPad || (warps && action.constants) ? action.constants[0] : 0;
    const T value = stored<T>(warps && !std::is_floating_point_v<T> ? std::nearbyint(fill) : fill);
    std::memcpy(&fills.emplace_back(), &value, sizeof value);
  }
  Lookup lookup;
  lookup.build(plan.actions, {planes.out_width, planes.out_height});
  const size_t area = static_cast<size_t>(planes.out_width) * planes.out_height;
  Bits* out = static_cast<Bits*>(planes.out);
  for (const void* data : planes.data) {
    const PlaneOf<const Bits> plane{static_cast<const Bits*>(data), planes.width, planes.width, planes.height};
    lookup.gather(plane, {0, 0, planes.width, planes.height}, fills, std::exchange(out, out + area));
  }
  if constexpr (std::is_same_v<T, uint8_t>) {
    pixels::Drawing drawing;
    for (const pixels::Outline& outline : planes.outlines) {
      drawing.draw(outline, planes.width, planes.height, region);
      const Rect& box = drawing.box;
      lookup.gather<Bits>({drawing.pixels.data(), box.width, box.width, box.height}, box, fills,
                          std::exchange(out, out + area));
    }
  }
}

template <typename T>
void interpolate(const Plan& plan, const Rect& region, const Planes& planes) {
  Values values, spare;
  T* out = static_cast<T*>(planes.out);
  for (const void* data : planes.data) {
    values.hold(region);
    for (int y = region.top; y < region.bottom(); ++y) {
      const T* row = static_cast<const T*>(data) + static_cast<size_t>(y) * planes.width;
      std::copy_n(row + region.left, region.width, values.row(y));
    }
    for (const Action& action : plan.actions) {
      apply_smoothly(action, values, spare);
      if (std::is_floating_point_v<T> || is_nearest(action)) continue;
      for (double& value : values.data) value = static_cast<double>(stored<T>(value + 0x1.8p52 - 0x1.8p52));
    }
    out = std::transform(values.data.begin(), values.data.end(), out, stored<T>);
  }
}

template <typename T>
void run_as(const Plan& plan, const Rect& region, const Planes& planes) {
  const bool nearest = std::all_of(plan.actions.begin(), plan.actions.end(), is_nearest);
  if (!planes.outlines.empty() && !(nearest && std::is_same_v<T, uint8_t>)) {
    refuse("outlines are drawn as %s, by nearest neighbours", "uint8");
  }
  nearest ? look_up<T>(plan, region, planes) : interpolate<T>(plan, region, planes);
}

Rect trace(Plan& plan, const Program& program, size_t row, const Planes& planes) {
  for (const Step& step : program.steps) {
    if (step.operation->kind > Kind::kAffine) refuse("%s is only for images", step.operation->name);
  }
  if (planes.width < 1 || planes.height < 1) refuse("a plane is %d×%d", planes.height, planes.width);
  plan.build(program, row, {{planes.width, planes.height}, 1, 1},
             {planes.out, false, 1, planes.out_height, planes.out_width});
  return plan.trace(1);
}

}  // namespace

Rect region_read(const Program& program, size_t row, const Planes& planes) {
  Plan plan;
  return trace(plan, program, row, planes);
}

void move_planes(const Program& program, size_t row, const Planes& planes) {
  Plan plan;
  const Rect region = trace(plan, program, row, planes);
  if (planes.data.empty() && planes.outlines.empty()) return;
  switch (planes.type) {
    case '?':
      return run_as<bool>(plan, region, planes);
    case 'B':
      return run_as<uint8_t>(plan, region, planes);
    case 'b':
      return run_as<int8_t>(plan, region, planes);
    case 'H':
      return run_as<uint16_t>(plan, region, planes);
    case 'h':
      return run_as<int16_t>(plan, region, planes);
    case 'i':
      return run_as<int>(plan, region, planes);
    case 'l':
      return run_as<long>(plan, region, planes);
    case 'q':
      return run_as<long long>(plan, region, planes);
    case 'f':
      return run_as<float>(plan, region, planes);
    case 'd':
      return run_as<double>(plan, region, planes);
    default:
      refuse("planes of the type '%c' cannot be moved", planes.type);
  }
}

}  // namespace pixelpipe::run
