// Python's arrays and numbers as the core's types, through the buffer protocol.
#pragma once

#include <nanobind/nanobind.h>

#include <cstring>
#include <deque>
#include <vector>

#include "pixels/steps.h"
#include "run/program.h"

namespace pixelpipe::python {

namespace nb = nanobind;

// Keeps an object's memory where it is. Make and destroy it with the GIL held.
class Buffer : public Py_buffer {
 public:
  Buffer(nb::handle object, int flags) {
    if (PyObject_GetBuffer(object.ptr(), this, flags) != 0) throw nb::python_error();
  }
  ~Buffer() { PyBuffer_Release(this); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  // The struct module's letter for the elements, or 0 if they are not plain numbers in this machine's order.
  char type() const { return format[0] && !format[1] ? format[0] : 0; }
};

using Buffers = std::deque<Buffer>;

// An int64 array with one axis, read where it lies.
class Integers {
 public:
  Integers(nb::handle array, const char* what);

  size_t size() const { return buffer_.shape[0]; }

  int64_t operator[](size_t i) const {
    int64_t value;
    std::memcpy(&value, static_cast<const char*>(buffer_.buf) + static_cast<Py_ssize_t>(i) * buffer_.strides[0], 8);
    return value;
  }

 private:
  Buffer buffer_;
};

// The last three of `axes` axes of an array. Unless it `may_be_deep`, it is uint8 with up to 4 channels.
pixels::Array image_in(const Buffer& buffer, int axes, bool may_be_deep = false);

// A one-dimensional array, which must have `count` values unless that is negative.
std::vector<double> numbers_in(nb::handle array, const char* what, Py_ssize_t count);

// A list of (name, mask, arguments, constants), for `rows` images.
run::Program program_in(int channels, const nb::list& steps, size_t rows);

// A list of (channels, steps, out), for `rows` images. The outputs' memory is held in `held`.
std::vector<run::Job> jobs_in(const nb::list& jobs, size_t rows, Buffers& held);

}  // namespace pixelpipe::python
