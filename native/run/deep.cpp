#include "run/deep.h"

#include <algorithm>
#include <cmath>

#include "run/arguments.h"
#include "run/execute.h"
#include "run/lookup.h"
#include "run/smooth.h"

namespace pixelpipe::run {
namespace {

// All that the kernels have to know of a sample's type.
template <typename Real>
struct Format {
  size_t bytes;
  typename Rows<Real>::Load* load;
  void (*store)(const Real* values, int count, void* to);
  Real (*fill)(double value);  // as a sample holds it
  bool is_integer;
  Real low, high;
};

// Values that end as integers are whole and in range by then.
template <typename T, typename Real>
void store_row(const Real* values, int count, void* to) {
  vectorized([values, count, out = static_cast<T*>(to)] {
    constexpr bool kMayOverflow = std::is_integral_v<T> && sizeof(T) == 8;
    for (int x = 0; x < count; ++x) out[x] = kMayOverflow ? stored<T>(values[x]) : static_cast<T>(values[x]);
  });
}

template <typename T, typename Real>
Format<Real> format_of() {
  using Limits = std::numeric_limits<T>;
  const auto fill = [](double value) { return static_cast<Real>(stored<T>(value)); };
  return {sizeof(T),
          load_row<T, Real>,
          store_row<T, Real>,
          fill,
          Limits::is_integer,
          static_cast<Real>(Limits::lowest()),
          static_cast<Real>(Limits::max())};
}

// A double does not hold every 64-bit integer, but it carries the bits of one that is only moved.
template <typename T>
Format<double> bits_format_of() {
  Format<double> format = format_of<double, double>();
  format.is_integer = true;
  format.fill = [](double value) {
    const T sample = stored<T>(value);
    std::memcpy(&value, &sample, sizeof sample);
    return value;
  };
  return format;
}

bool only_moves(const Action& action) { return action.kind != Kind::kToFloat && is_nearest(action); }

// Whether a crop or a pad adds no pixel to what is wanted, so that tracing has done all its work.
bool adds_nothing(const Action& action) {
  const Rect &wanted = action.wanted, &needed = action.needed;
  return needed.left == action.rect.left + wanted.left && needed.top == action.rect.top + wanted.top &&
         needed.width == wanted.width && needed.height == wanted.height;
}

// torch resizes the levels of uint8 across and then down, and rounds them after each pass.
template <typename Real>
std::vector<Resizer<Real>> passes_of(const Action& action, bool has_levels) {
  const Rect &wanted = action.wanted, &needed = action.needed;
  if (!has_levels) return {{action.x, action.y, wanted, false}};
  const auto unchanged = [](int size) {
    return pixels::Axis{size, size, 0, 1.0 * size, pixels::Interpolation::kNearest, false};
  };
  return {{action.x, unchanged(needed.height), {wanted.left, 0, wanted.width, needed.height}, true},
          {unchanged(wanted.width), action.y, {0, wanted.top, wanted.width, wanted.height}, true}};
}

// Takes one plane at a time through all the actions, so that it stays in the CPU's cache.
template <typename Real>
class Runner {
 public:
  Runner(const Action* first, const Action* end, const Format<Real>& source)
      : first_(first), end_(end), source_(source) {
    bool has_levels = source.is_integer && source.low == 0 && source.high == 255;
    for (const Action* action = first; action != end; ++action) {
      has_levels &= action->kind != Kind::kToFloat;
      auto& passes = resizers_.emplace_back();
      if (action->kind == Kind::kResize && !is_nearest(*action))
        passes = passes_of<Real>(*action, has_levels && !action->operation->read);
    }
  }

  ~Runner() {
    for (Scratch<Real>& scratch : memory_) {
      if (scratch.capacity() * sizeof(Real) > kKeptBytes) scratch.release();
    }
  }

  void run(const pixels::Array& in, const Output& out) {
    const size_t row_step = out.row_step ? out.row_step : out.width;
    const size_t plane_step = out.row_step ? out.plane_step : out.height * out.width;
    for (int c = 0; c < out.channels; ++c) {
      format_ = source_;
      rows_.show(in.data + c * in.channel_stride, in.row_stride, in.column_stride, in.width, in.height, source_.load);
      for (const Action* action = first_; action != end_; ++action) apply(*action, c);
      Real* const row = temporary().reserve(rows_.width());
      for (int y = 0; y < rows_.height(); ++y) {
        rows_.read(y, row);
        format_.store(row, rows_.width(),
                      static_cast<uint8_t*>(out.data) + (c * plane_step + y * row_step) * format_.bytes);
      }
    }
  }

 private:
  void apply(const Action& action, int channel) {
    switch (action.kind) {
      case Kind::kCrop:
      case Kind::kPad:
        if (!adds_nothing(action))
          pick(action, format_.fill(action.kind == Kind::kPad ? action.constants[channel] : 0));
        return;
      case Kind::kResize:
        if (is_nearest(action)) return pick(action, 0);
        return resize(resizers_[&action - first_]);
      case Kind::kHflip:
        return rows_.flip_across();
      case Kind::kVflip:
        return rows_.flip_down();
      case Kind::kTranspose:
        return rows_.transpose();
      case Kind::kAffine: {
        Real fill = action.constants ? action.constants[channel] : 0;
        if (is_nearest(action)) fill = format_.fill(format_.is_integer ? std::nearbyint(fill) : fill);
        const PlaneOf<Real> plane = warp(action, rows_, action.constants ? &fill : nullptr, next(), temporary());
        return is_nearest(action) ? rows_.show(plane) : show_rounded(plane);
      }
      case Kind::kToFloat:
        format_ = format_of<float, Real>();
        return rows_.scale(static_cast<float>(action.values[0]));
      case Kind::kNormalize:
        return rows_.normalize(action.constants[channel], action.constants[action.channels + channel]);
      default:
        refuse("%s takes only uint8 images of up to 4 channels", action.operation->name);
    }
  }

  void resize(const std::vector<Resizer<Real>>& passes) {
    if (passes.size() == 1) return show_rounded(passes[0].run(rows_, next(), temporary()));
    for (const Resizer<Real>& pass : passes) {
      rows_.show(pass.run(rows_, next(), temporary()));
      rows_.round_level();
    }
  }

  void show_rounded(PlaneOf<Real> plane) {
    rows_.show(plane);
    if (format_.is_integer) rows_.round(format_.low, format_.high);
  }

  void pick(const Action& action, Real fill) {
    const Rect &wanted = action.wanted, &held = action.needed;
    const PlaneOf<Real> out{next().reserve(static_cast<size_t>(wanted.width) * wanted.height), wanted.width,
                            wanted.width, wanted.height};
    Real* const line = temporary().reserve(held.width + 1);
    line[held.width] = fill;
    columns_.resize(wanted.width);
    for (int x = 0; x < wanted.width; ++x) {
      const int column = held.width ? origin(action, true, wanted.left + x) : -1;
      columns_[x] = column < 0 ? held.width : column - held.left;
    }
    for (int y = 0; y < wanted.height; ++y) {
      Real* const to = out.row(y);
      const int row = held.width ? origin(action, false, wanted.top + y) : -1;
      if (row < 0) {
        std::fill_n(to, wanted.width, fill);
        continue;
      }
      rows_.read(row - held.top, line);
      std::transform(columns_.begin(), columns_.end(), to, [line](int column) { return line[column]; });
    }
    rows_.show(out);
  }

  // Actions write to two buffers in turn, each reading what the one before wrote.
  Scratch<Real>& next() { return memory_[turn_ = !turn_]; }
  Scratch<Real>& temporary() { return memory_[2]; }

  static auto& memory_of_this_thread() {
    static thread_local Scratch<Real> memory[3];
    return memory;
  }

  const Action *const first_, *const end_;
  const Format<Real> source_;
  Format<Real> format_;                               // after the actions so far
  std::vector<std::vector<Resizer<Real>>> resizers_;  // for each action
  Rows<Real> rows_;
  std::vector<int> columns_;
  Scratch<Real> (&memory_)[3] = memory_of_this_thread();
  bool turn_ = false;
};

}  // namespace

void write_deep(const Plan& plan, const pixels::Array& in, const Output& out) {
  const Action* const first = plan.actions.data() + *plan.first_deep;
  const Action* const end = plan.actions.data() + plan.actions.size();
  with_type(plan.type, [&](auto sample) {
    using T = decltype(sample);
    using Real = std::conditional_t<sizeof(T) <= 2 || std::is_same_v<T, float>, float, double>;
    Format<Real> format = format_of<T, Real>();
    if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
      if (std::all_of(first, end, only_moves)) format = bits_format_of<T>();
    }
    Runner<Real>(first, end, format).run(in, out);
  });
}

void warp_in_part(const Action& action, pixels::Image& image, pixels::Workspace& workspace) {
  if (action.constants) separate_for(image, action.constants);
  const pixels::Image out = workspace.next(image, action.wanted.width, action.wanted.height);
  for (int c = 0; c < image.planes; ++c) {
    Action own = action;
    if (own.constants) own.constants += c;
    const uint8_t* const corner = image.data[c] + (image.mirrored ? image.width - 1 : 0);
    Runner<float>(&own, &own + 1, format_of<uint8_t, float>())
        .run({corner, 1, image.height, image.width, 0, image.stride, image.mirrored ? -1 : 1},
             {out.data[c], false, 1, out.height, out.width});
  }
  image = out;
}

bool Plan::moves_floats(const Step* conversion, const Step* end, size_t row) {
  return std::any_of(conversion, end, [row](const Step& step) {
    return step.operation->kind <= Kind::kAffine && !(step.operation->traits & kOnFloats) && step.applies[row] != 0;
  });
}

// Conversions keep their place among the actions, as any geometry may follow them. From the first step that works in
// place on the finished floats, it goes on as for 8 bits.
void Plan::add_deep(const Step& step, size_t row) {
  Arguments arguments(step, row);
  const Kind kind = step.operation->kind;
  const bool is_finished = half || !float_actions.empty();
  if (kind <= Kind::kAffine && !is_finished) {
    add(step, row);
    if (actions.empty() || actions.back().operation != step.operation || step.operation->read) return;
    Action& action = actions.back();
    if (kind == Kind::kResize) action.x.is_single = action.y.is_single = is_float_ || (type != 'd' && type != 'B');
    action.warps_in_part = kind == Kind::kAffine;
    if (kind == Kind::kAffine && action.integers[0] > static_cast<int>(pixels::Sampling::kBicubic)) {
      refuse("%s: that interpolation takes only uint8 images of up to 4 channels", arguments.name());
    }
  } else if (kind == Kind::kToFloat && !is_float_) {
    append(actions, step.operation).values[0] = arguments.number("scale", -kHuge, kHuge);
    is_float_ = true;
  } else if (!is_float_) {
    refuse("%s takes only floats, or uint8 images of up to 4 channels", arguments.name());
  } else if (kind == Kind::kNormalize && !is_finished) {
    append(actions, step.operation).constants = arguments.constants(2 * channels_);
  } else {
    add_on_floats(step, row);
  }
}

}  // namespace pixelpipe::run
