#include "python/keys.h"

#include <nanobind/stl/array.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <tuple>
#include <utility>

#include "pixels/keys.h"
#include "python/buffers.h"

namespace pixelpipe::python {
namespace {

using Bounds = std::array<double, 2>;

double draw(int64_t key, uint64_t index) { return pixels::unit(pixels::fold(key, index)); }

double between(double draw, const Bounds& bounds) { return draw * (bounds[1] - bounds[0]) + bounds[0]; }

// `rectangle` and `crop` of transforms/draws.py for one key, to the bit.
class Rectangles {
 public:
  Rectangles(const Bounds& scale, const Bounds& ratio)
      : scale_(scale), ratio_(ratio), log_ratio_{std::log(ratio[0]), std::log(ratio[1])} {}

  std::array<double, 2> sides(int64_t key, double whole, double max_first, double max_second) const {
    for (uint64_t turn = 0; turn < 10; ++turn) {
      const double area = whole * between(draw(key, 2 + turn), scale_);
      const double aspect = std::exp(between(draw(key, 12 + turn), log_ratio_));
      const double first = std::nearbyint(std::sqrt(area / aspect)), second = std::nearbyint(std::sqrt(area * aspect));
      if (first <= max_first && second <= max_second && first * second > 0) return {first, second};
    }
    return {0, 0};
  }

  std::array<double, 4> crop(int64_t key, double rows, double columns) const {
    if (const auto [height, width] = sides(key, rows * columns, rows, columns); height > 0) {
      return {std::floor(draw(key, 0) * (rows - height + 1)), std::floor(draw(key, 1) * (columns - width + 1)), height,
              width};
    }
    const double height = std::min(std::max(std::nearbyint(columns / ratio_[0]), 1.0), rows);
    const double width = std::min(std::max(std::nearbyint(rows * ratio_[1]), 1.0), columns);
    return {std::floor((rows - height) / 2), std::floor((columns - width) / 2), height, width};
  }

 private:
  Bounds scale_, ratio_, log_ratio_;
};

// A tuple of N float64 arrays, whose values at i are the N of `row(i)`.
template <size_t N, typename Row>
nb::object columns_of(nb::handle empty, size_t count, const Row& row) {
  std::array<nb::object, N> columns;
  std::array<double*, N> out;
  for (size_t j = 0; j < N; ++j) out[j] = static_cast<double*>(Buffer(columns[j] = empty(count), PyBUF_WRITABLE).buf);
  for (size_t i = 0; i < count; ++i) {
    const std::array<double, N> values = row(i);
    for (size_t j = 0; j < N; ++j) out[j][i] = values[j];
  }
  return std::apply([](const auto&... each) { return nb::make_tuple(each...); }, columns);
}

}  // namespace

void define_keys(nb::module_& module) {
  // Never released, since the functions outlive the interpreter.
  const nb::module_ numpy = nb::module_::import_("numpy");
  const nb::handle empty = nb::object(numpy.attr("empty")).release(), int64 = numpy.attr("dtype")("int64").release();
  const nb::handle boolean = numpy.attr("dtype")("bool").release();

  module.def("fold", [=](nb::handle array, int64_t counter) {
    const Integers keys(array, "keys");
    nb::object children = empty(keys.size(), int64);
    auto* out = static_cast<uint64_t*>(Buffer(children, PyBUF_WRITABLE).buf);
    for (size_t i = 0; i < keys.size(); ++i) out[i] = pixels::fold(keys[i], counter);
    return children;
  });

  module.def("uniforms", [=](nb::handle array, int64_t first, Py_ssize_t count) {
    const Integers keys(array, "keys");
    nb::object draws = empty(nb::make_tuple(count, keys.size()));
    auto* out = static_cast<double*>(Buffer(draws, PyBUF_WRITABLE).buf);
    for (uint64_t j = 0; j < static_cast<uint64_t>(count); ++j) {
      for (size_t i = 0; i < keys.size(); ++i) *out++ = draw(keys[i], first + j);
    }
    return draws;
  });

  module.def("numerals", [](nb::handle array) {
    const Integers numbers(array, "numbers");
    nb::object texts = nb::steal(PyList_New(static_cast<Py_ssize_t>(numbers.size())));
    for (size_t i = 0; i < static_cast<size_t>(numbers.size()); ++i) {
      char digits[20];
      const Py_ssize_t count = std::to_chars(digits, digits + sizeof digits, numbers[i]).ptr - digits;
      PyObject* const text = texts.is_valid() ? PyUnicode_New(count, 127) : nullptr;
      if (!text) throw nb::python_error();
      std::memcpy(PyUnicode_DATA(text), digits, count);
      PyList_SET_ITEM(texts.ptr(), i, text);
    }
    return texts;
  });

  module.def("chances", [=](nb::handle array, int64_t index, double probability) {
    const Integers keys(array, "keys");
    nb::object mask = empty(keys.size(), boolean);
    auto* out = static_cast<bool*>(Buffer(mask, PyBUF_WRITABLE).buf);
    for (size_t i = 0; i < keys.size(); ++i) out[i] = draw(keys[i], index) < probability;
    return mask;
  });

  module.def("ranks", [=](nb::handle array, int64_t first, size_t count) {
    const Integers keys(array, "keys");
    nb::object places = empty(nb::make_tuple(count, keys.size()), int64);
    auto* out = static_cast<int64_t*>(Buffer(places, PyBUF_WRITABLE).buf);
    std::vector<std::pair<double, size_t>> draws(count);
    for (size_t i = 0; i < keys.size(); ++i) {
      for (size_t j = 0; j < count; ++j) draws[j] = {draw(keys[i], first + j), j};
      std::sort(draws.begin(), draws.end());
      for (size_t place = 0; place < count; ++place) out[draws[place].second * keys.size() + i] = place;
    }
    return places;
  });

  module.def("rectangles", [=](nb::handle array, nb::handle areas, const Bounds& scale, const Bounds& ratio,
                               nb::handle max_first, nb::handle max_second) {
    const Integers keys(array, "keys");
    const Py_ssize_t count = keys.size();
    const std::vector<double> whole = numbers_in(areas, "areas", count);
    const std::vector<double> firsts = numbers_in(max_first, "limits", count);
    const std::vector<double> seconds = numbers_in(max_second, "limits", count);
    const Rectangles rectangles(scale, ratio);
    return columns_of<2>(empty, count,
                         [&](size_t i) { return rectangles.sides(keys[i], whole[i], firsts[i], seconds[i]); });
  });

  module.def(
      "crops", [=](nb::handle array, const Bounds& scale, const Bounds& ratio, nb::handle heights, nb::handle widths) {
        const Integers keys(array, "keys");
        const Py_ssize_t count = keys.size();
        const std::vector<double> rows = numbers_in(heights, "heights", count);
        const std::vector<double> columns = numbers_in(widths, "widths", count);
        const Rectangles rectangles(scale, ratio);
        return columns_of<4>(empty, count, [&](size_t i) { return rectangles.crop(keys[i], rows[i], columns[i]); });
      });
}

}  // namespace pixelpipe::python
