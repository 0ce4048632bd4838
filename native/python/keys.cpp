#include "python/keys.h"

#include <cstring>
#include <stdexcept>

#include "pixels/keys.h"
#include "python/buffers.h"

namespace pixelpipe::python {
namespace {

class Keys {
 public:
  explicit Keys(nb::handle array) : buffer_(array, PyBUF_RECORDS_RO) {
    if (buffer_.ndim != 1 || buffer_.itemsize != 8 || (buffer_.type() != 'l' && buffer_.type() != 'q')) {
      throw std::invalid_argument("keys must be an int64 array with one axis");
    }
  }

  Py_ssize_t size() const { return buffer_.shape[0]; }

  uint64_t operator[](Py_ssize_t i) const {
    uint64_t key;
    std::memcpy(&key, static_cast<const char*>(buffer_.buf) + i * buffer_.strides[0], sizeof key);
    return key;
  }

 private:
  Buffer buffer_;
};

}  // namespace

void define_keys(nb::module_& module) {
  // Never released, since the functions outlive the interpreter.
  const nb::module_ numpy = nb::module_::import_("numpy");
  const nb::handle empty = nb::object(numpy.attr("empty")).release(), int64 = numpy.attr("dtype")("int64").release();

  module.def("fold", [=](nb::handle array, int64_t counter) {
    const Keys keys(array);
    nb::object children = empty(keys.size(), int64);
    auto* out = static_cast<uint64_t*>(Buffer(children, PyBUF_WRITABLE).buf);
    for (Py_ssize_t i = 0; i < keys.size(); ++i) out[i] = pixels::fold(keys[i], counter);
    return children;
  });

  module.def("uniforms", [=](nb::handle array, int64_t first, Py_ssize_t count) {
    const Keys keys(array);
    nb::object draws = empty(nb::make_tuple(count, keys.size()));
    auto* out = static_cast<double*>(Buffer(draws, PyBUF_WRITABLE).buf);
    for (uint64_t j = 0; j < static_cast<uint64_t>(count); ++j) {
      for (Py_ssize_t i = 0; i < keys.size(); ++i) *out++ = pixels::unit(pixels::fold(keys[i], first + j));
    }
    return draws;
  });
}

}  // namespace pixelpipe::python
