#include "run/planes.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>

#include "run/arguments.h"
#include "run/deep.h"
#include "run/lookup.h"
#include "run/sample_types.h"

namespace pixelpipe::run {
namespace {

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
  const Rect held = planes.held();
  for (const void* data : planes.data) {
    const PlaneOf<const Bits> plane{static_cast<const Bits*>(data), held.width, held.width, held.height};
    lookup.gather(plane, held, fills, std::exchange(out, out + area));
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

void interpolate(const Plan& plan, const Rect& region, const Planes& planes) {
  const Rect held = planes.held();
  const std::ptrdiff_t bytes = sample_bytes(planes.type), row_bytes = held.width * bytes;
  const std::ptrdiff_t corner = (region.top - held.top) * row_bytes + (region.left - held.left) * bytes;
  Output out{planes.out, false, 1, planes.out_height, planes.out_width};
  for (const void* data : planes.data) {
    write_deep(plan, {static_cast<const uint8_t*>(data) + corner, 1, region.height, region.width, 0, row_bytes, bytes},
               out);
    out.data = static_cast<uint8_t*>(out.data) + out.height * out.width * bytes;
  }
}

Rect trace(Plan& plan, const Program& program, size_t row, const Planes& planes) {
  for (const Step& step : program.steps) {
    if (step.operation->kind > Kind::kAffine) refuse("%s is only for images", step.operation->name);
  }
  if (planes.width < 1 || planes.height < 1) refuse("a plane is %d×%d", planes.height, planes.width);
  if (!sample_bytes(planes.type)) refuse("planes of the type '%c' cannot be moved", planes.type);
  Output output{planes.out, false, 1, planes.out_height, planes.out_width};
  output.type = planes.type;
  plan.build(program, row, {{planes.width, planes.height}, 1, 1, planes.type, planes.outlines.empty()}, output, true);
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
  const Rect held = planes.held();
  if (region.left < held.left || region.top < held.top || region.right() > held.right() ||
      region.bottom() > held.bottom()) {
    refuse("the planes lack part of the %d×%d pixels that are read", region.height, region.width);
  }
  const bool nearest = std::all_of(plan.actions.begin(), plan.actions.end(), is_nearest);
  if (!planes.outlines.empty() && !(nearest && planes.type == 'B')) {
    refuse("outlines are drawn as %s, by nearest neighbours", "uint8");
  }
  if (!nearest) return interpolate(plan, region, planes);
  with_type(planes.type, [&](auto sample) { look_up<decltype(sample)>(plan, region, planes); });
}

}  // namespace pixelpipe::run
