#include "python/buffers.h"

#include <nanobind/stl/string_view.h>

#include <cstring>
#include <stdexcept>
#include <string>

#include "run/sample_types.h"

namespace pixelpipe::python {
namespace {

using std::to_string;

template <typename T>
std::vector<double> widened(const Buffer& buffer) {
  std::vector<double> values(buffer.shape[0]);
  for (Py_ssize_t i = 0; i < buffer.shape[0]; ++i) {
    T value;
    std::memcpy(&value, static_cast<const char*>(buffer.buf) + i * buffer.strides[0], sizeof value);
    values[i] = static_cast<double>(value);
  }
  return values;
}

double number_in(nb::handle number) {
  const double value = PyFloat_AsDouble(number.ptr());
  if (value == -1 && PyErr_Occurred()) throw nb::python_error();
  return value;
}

run::Column column_in(nb::handle value, const char* what, size_t rows) {
  const bool scalar = PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr()) || !PySequence_Check(value.ptr());
  if (scalar) return number_in(value);
  return numbers_in(value, what, static_cast<Py_ssize_t>(rows));
}

run::Step step_in(const nb::tuple& fields, size_t rows) {
  run::Step step{run::operation_named(nb::cast<std::string_view>(fields[0])), {}, {}};
  const char* name = step.operation->name;
  if (!fields[1].is_none()) step.applies = column_in(fields[1], name, rows);
  for (nb::handle argument : nb::cast<nb::tuple>(fields[2])) step.arguments.push_back(column_in(argument, name, rows));
  if (nb::isinstance<nb::bytes>(fields[3])) {
    const auto levels = nb::borrow<nb::bytes>(fields[3]);
    const auto* const first = reinterpret_cast<const uint8_t*>(levels.c_str());
    step.constants.assign(first, first + levels.size());
    return step;
  }
  for (nb::handle constant : nb::cast<nb::tuple>(fields[3])) {
    step.constants.push_back(static_cast<float>(number_in(constant)));
  }
  return step;
}

run::Output output_in(nb::handle array, int axes, Buffers& held) {
  // One image may be the corner of a larger one, but a batch is contiguous.
  const int layout = axes == 3 ? PyBUF_STRIDES : PyBUF_C_CONTIGUOUS;
  const Buffer& buffer = held.emplace_back(array, layout | PyBUF_WRITABLE | PyBUF_FORMAT);
  const bool is_half = buffer.type() == 'e' || buffer.type() == 'H';  // NumPy has no bfloat16
  if (buffer.ndim != axes || !run::sample_bytes(buffer.type()) ||
      reinterpret_cast<uintptr_t>(buffer.buf) % buffer.itemsize) {
    throw std::invalid_argument("an output must be an aligned array of numbers with " + to_string(axes) + " axes");
  }
  const Py_ssize_t* shape = buffer.shape + axes - 3;
  run::Output output{buffer.buf, buffer.type() == 'f' || is_half, shape[0], shape[1], shape[2], is_half};
  output.type = buffer.type();
  if (PyBuffer_IsContiguous(&buffer, 'C')) return output;
  const Py_ssize_t *strides = buffer.strides, size = buffer.itemsize;
  if (strides[2] != size || strides[1] < shape[2] * size || strides[0] < shape[1] * strides[1] || strides[1] % size ||
      strides[0] % size) {
    throw std::invalid_argument("an output must be contiguous, or the corner of a contiguous array");
  }
  output.row_step = strides[1] / size;
  output.plane_step = strides[0] / size;
  return output;
}

std::vector<run::Output> outputs_in(nb::handle out, size_t rows, Buffers& held) {
  std::vector<run::Output> outputs;
  outputs.reserve(rows);
  if (nb::isinstance<nb::list>(out)) {
    for (nb::handle array : out) outputs.push_back(array.is_none() ? run::Output{} : output_in(array, 3, held));
    if (outputs.size() != rows) {
      throw std::invalid_argument("there are " + to_string(outputs.size()) + " outputs for " + to_string(rows) +
                                  " images");
    }
    return outputs;
  }
  run::Output output = output_in(out[0], 4, held);
  const Buffer& batch = held.back();
  for (double slot : numbers_in(out[1], "slots", static_cast<Py_ssize_t>(rows))) {
    if (!(slot >= -1 && slot < static_cast<double>(batch.shape[0]))) {
      throw std::invalid_argument("a slot lies outside the batch of " + to_string(batch.shape[0]));
    }
    output.data = nullptr;
    if (slot >= 0)
      output.data = static_cast<char*>(batch.buf) + static_cast<size_t>(slot) * (batch.len / batch.shape[0]);
    outputs.push_back(output);
  }
  return outputs;
}

}  // namespace

Integers::Integers(nb::handle array, const char* what) : buffer_(array, PyBUF_RECORDS_RO) {
  if (buffer_.ndim != 1 || buffer_.itemsize != 8 || (buffer_.type() != 'l' && buffer_.type() != 'q')) {
    throw std::invalid_argument(std::string(what) + " must be an int64 array with one axis");
  }
}

pixels::Array image_in(const Buffer& buffer, int axes, bool may_be_deep) {
  if (buffer.ndim != axes ||
      !(may_be_deep ? run::sample_bytes(buffer.type()) == buffer.itemsize : buffer.type() == 'B')) {
    throw std::invalid_argument("images must be an array of a known type with " + to_string(axes) +
                                " axes, the last being C×H×W");
  }
  const Py_ssize_t *shape = buffer.shape + axes - 3, *strides = buffer.strides + axes - 3;
  if (shape[0] < 1 || shape[0] > (may_be_deep ? INT_MAX / 2 : pixels::kMaxChannels) || shape[1] < 1 || shape[2] < 1 ||
      shape[1] > INT_MAX || shape[2] > INT_MAX) {
    throw std::invalid_argument("an image is " + to_string(shape[0]) + "×" + to_string(shape[1]) + "×" +
                                to_string(shape[2]) + ", but must be C×H×W, not empty, and not too large");
  }
  const auto* data = static_cast<const uint8_t*>(buffer.buf);
  pixels::Array array{data,
                      static_cast<int>(shape[0]),
                      static_cast<int>(shape[1]),
                      static_cast<int>(shape[2]),
                      strides[0],
                      strides[1],
                      strides[2],
                      data,
                      data + 1};
  for (int axis = 0; axis < axes && buffer.len > 0; ++axis) {
    (buffer.strides[axis] < 0 ? array.begin : array.end) += buffer.strides[axis] * (buffer.shape[axis] - 1);
  }
  return array;
}

std::vector<double> numbers_in(nb::handle array, const char* what, Py_ssize_t count) {
  const Buffer buffer(array, PyBUF_RECORDS_RO);
  if (buffer.ndim == 0 && count >= 0) return std::vector<double>(count, number_in(array));
  if (buffer.ndim != 1 || (count >= 0 && buffer.shape[0] != count)) {
    throw std::invalid_argument(std::string(what) + " needs an array with one axis and a value for each image");
  }
  switch (buffer.type()) {
    case 'd':
      return widened<double>(buffer);
    case 'f':
      return widened<float>(buffer);
    case 'q':
      return widened<long long>(buffer);
    case 'l':
      return widened<long>(buffer);
    case 'i':
      return widened<int>(buffer);
    case 'B':
    case '?':
      return widened<uint8_t>(buffer);
    default:
      return numbers_in(array.attr("astype")("float64"), what, count);
  }
}

run::Program program_in(int channels, const nb::list& steps, size_t rows) {
  run::Program program{channels, {}};
  for (nb::handle step : steps) program.steps.push_back(step_in(nb::cast<nb::tuple>(step), rows));
  return program;
}

std::vector<run::Job> jobs_in(const nb::list& jobs, size_t rows, Buffers& held) {
  std::vector<run::Job> parsed;
  for (nb::handle fields : jobs) {
    run::Job& job = parsed.emplace_back();
    job.program = program_in(nb::cast<int>(fields[0]), nb::cast<nb::list>(fields[1]), rows);
    job.outputs = outputs_in(fields[2], rows, held);
  }
  return parsed;
}

}  // namespace pixelpipe::python
