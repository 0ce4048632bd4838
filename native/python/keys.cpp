#include "python/keys.h"

#include <charconv>
#include <cmath>
#include <cstring>

#include "pixels/keys.h"
#include "python/buffers.h"

namespace pixelpipe::python {

void define_keys(nb::module_& module) {
  // Never released, since the functions outlive the interpreter.
  const nb::module_ numpy = nb::module_::import_("numpy");
  const nb::handle empty = nb::object(numpy.attr("empty")).release(), int64 = numpy.attr("dtype")("int64").release();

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
      for (size_t i = 0; i < keys.size(); ++i) *out++ = pixels::unit(pixels::fold(keys[i], first + j));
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

  module.def("rectangles", [=](nb::handle array, nb::handle areas, double least, double most, double low, double high,
                               nb::handle max_first, nb::handle max_second) {
    const Integers keys(array, "keys");
    const Py_ssize_t count = keys.size();
    const std::vector<double> whole = numbers_in(areas, "areas", count);
    const std::vector<double> limits[] = {numbers_in(max_first, "limits", count),
                                          numbers_in(max_second, "limits", count)};
    nb::object sides = empty(nb::make_tuple(2, count));
    auto* out = static_cast<double*>(Buffer(sides, PyBUF_WRITABLE).buf);
    for (Py_ssize_t i = 0; i < count; ++i) {
      out[i] = out[count + i] = 0;
      for (uint64_t turn = 0; turn < 10 && out[i] == 0; ++turn) {
        const double area = whole[i] * (pixels::unit(pixels::fold(keys[i], 2 + turn)) * (most - least) + least);
        const double aspect = std::exp(pixels::unit(pixels::fold(keys[i], 12 + turn)) * (high - low) + low);
        const double first = std::nearbyint(std::sqrt(area / aspect)),
                     second = std::nearbyint(std::sqrt(area * aspect));
        if (first <= limits[0][i] && second <= limits[1][i] && first * second > 0)
          out[i] = first, out[count + i] = second;
      }
    }
    return sides;
  });
}

}  // namespace pixelpipe::python
