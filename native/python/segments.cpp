#include "python/segments.h"

#include <nanobind/stl/array.h>

#include <stdexcept>

#include "python/gil.h"
#include "python/sources.h"
#include "run/sample_types.h"
#include "run/segments.h"

namespace pixelpipe::python {
namespace {

using Three = std::array<int, 3>;

std::vector<int64_t> copied(nb::handle array, const char* what) {
  const Integers integers(array, what);
  std::vector<int64_t> values(integers.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = integers[i];
  return values;
}

void construct(run::Segments* place, char type, bool is_big_endian, Three shape, Three segment, bool is_tiled,
               bool is_deflated, int predictor, nb::handle offsets, nb::handle sizes, const nb::bytes& fill) {
  run::Segments segments{type,
                         is_big_endian,
                         shape[2],
                         shape[1],
                         shape[0],
                         segment[2],
                         segment[1],
                         segment[0],
                         is_tiled,
                         is_deflated,
                         predictor,
                         copied(offsets, "offsets"),
                         copied(sizes, "sizes")};
  std::memcpy(segments.fill, fill.c_str(), std::min(fill.size(), sizeof segments.fill));
  segments.check();
  new (place) run::Segments(std::move(segments));
}

bool read(const run::Segments& segments, nb::handle file, int64_t offset, int64_t size, run::FileVersion version,
          int top, int left, nb::handle array) {
  const Buffer out(array, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE | PyBUF_FORMAT);
  if (out.ndim != 3 || out.itemsize != run::sample_bytes(segments.type) || out.shape[0] != segments.bands || top < 0 ||
      left < 0 || out.len == 0 || out.shape[1] > segments.height - top || out.shape[2] > segments.width - left) {
    throw std::invalid_argument("that is no region of the image");
  }
  run::FileSlice slice{"", -1, {}, offset, size};
  run::SegmentFile stored{nullptr, 0, &slice, version};
  if (PyBytes_Check(file.ptr())) {
    stored = {reinterpret_cast<const uint8_t*>(PyBytes_AsString(file.ptr())), nb::len(file)};
  } else {
    locate(slice, file);
  }
  const Rect region{left, top, static_cast<int>(out.shape[2]), static_cast<int>(out.shape[1])};
  bool is_read = false;
  without_gil([&] { is_read = run::SegmentReader().read(segments, stored, region, static_cast<uint8_t*>(out.buf)); });
  return is_read;
}

}  // namespace

void define_segments(nb::module_& module) {
  nb::class_<run::Segments>(module, "Segments").def("__init__", &construct).def("read", &read);
  module.def("use_libdeflate", [](const nb::bytes& path) { return run::use_libdeflate(path.c_str()); });
}

}  // namespace pixelpipe::python
