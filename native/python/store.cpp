#include "python/store.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <cerrno>
#include <stdexcept>
#include <system_error>

#include "python/gil.h"
#include "python/sources.h"
#include "run/store.h"

namespace pixelpipe::python {
namespace {

std::vector<run::Identity> keys_in(nb::handle array) {
  const Buffer buffer(array, PyBUF_C_CONTIGUOUS);
  if (buffer.ndim != 2 || buffer.shape[1] != 2 || buffer.itemsize != 8) {
    throw std::invalid_argument("keys must be an N×2 int64 array");
  }
  std::vector<run::Identity> keys(buffer.shape[0]);
  if (buffer.len > 0) std::memcpy(keys.data(), buffer.buf, buffer.len);
  return keys;
}

nb::list find(run::Store& store, nb::handle array) {
  using Found = std::vector<run::Stored>;
  const std::vector<run::Identity> keys = keys_in(array);
  auto found = std::make_unique<Found>();
  without_gil([&] { *found = store.find(keys); });
  const nb::capsule owner(found.get(), [](void* kept) noexcept { delete static_cast<Found*>(kept); });
  nb::list arrays;
  for (const run::Stored& stored : *found.release()) {
    using Array = nb::ndarray<nb::numpy, const uint8_t>;
    arrays.append(stored.data ? nb::object(Array(stored.data, stored.axes, stored.shape, owner).cast()) : nb::none());
  }
  return arrays;
}

void add(run::Store& store, int descriptor, uint32_t segment, size_t offset, nb::handle array, const nb::list& items) {
  const std::vector<run::Identity> keys = keys_in(array);
  Buffers held;
  std::vector<run::Stored> arrays;
  for (nb::handle item : items) {
    const Buffer& buffer = held.emplace_back(item, PyBUF_C_CONTIGUOUS);
    if (buffer.ndim < 1 || buffer.ndim > 3 || buffer.itemsize != 1) {
      throw std::invalid_argument("an entry must be a uint8 array with one to three axes");
    }
    run::Stored& stored = arrays.emplace_back();
    stored.data = static_cast<const uint8_t*>(buffer.buf);
    stored.axes = buffer.ndim;
    std::copy_n(buffer.shape, buffer.ndim, stored.shape);
  }
  try {
    without_gil([&] { store.add(descriptor, segment, offset, keys, arrays); });
  } catch (const std::system_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrno(PyExc_OSError);
    throw nb::python_error();
  }
}

nb::bytearray identify(nb::handle ranges) {
  nb::list kept;
  std::vector<run::FileSlice> slices = slices_in(ranges, kept);
  std::vector<run::Identity> identities;
  without_gil([&] { identities = run::identify(std::move(slices)); });
  return nb::bytearray(identities.data(), identities.size() * sizeof(run::Identity));
}

}  // namespace

void define_store(nb::module_& module) {
  nb::class_<run::Store>(module, "Store")
      .def("__init__", [](run::Store* store, const nb::bytes& folder) { new (store) run::Store(folder.c_str()); })
      .def("find", find)
      .def("add", add);
  module.def("identify", identify);
}

}  // namespace pixelpipe::python
