#include "python/keys.h"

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
}

}  // namespace pixelpipe::python
