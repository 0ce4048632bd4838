#include "python/reading.h"

#include <mutex>

#include "python/gil.h"
#include "python/sources.h"
#include "run/reader.h"
#include "run/waiting.h"

namespace pixelpipe::python {
namespace {

class Reader {
 public:
  explicit Reader(nb::handle ranges) : reader_(slices_in(ranges, kept_)) {}

  nb::object read(size_t row) {
    // A thread that finds it in use reads its own file, and so does the child of a fork at such a moment.
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return nb::none();
    Scratch<uint8_t> scratch;
    run::Content content;
    without_gil([&] {
      if (!reader_.is_segmented(row)) content = reader_.whole(row, scratch);
      if (content.data == scratch.data()) reader_.release(row);
    });
    nb::object bytes = bytes_of(content);
    reader_.release(row);
    return bytes;
  }

 private:
  nb::list kept_;
  run::Reader reader_;
  std::mutex mutex_;
};

}  // namespace

nb::object bytes_of(const run::Content& content) {
  if (!content.data) return nb::none();
  PyObject* bytes = PyBytes_FromStringAndSize(reinterpret_cast<const char*>(content.data), content.size);
  if (!bytes) throw nb::python_error();
  return nb::steal(bytes);
}

void define_reading(nb::module_& module) {
  nb::class_<Reader>(module, "Reader").def(nb::init<nb::handle>()).def("read", &Reader::read);
  module.def("storage_is_slow", &run::storage_is_slow);
}

}  // namespace pixelpipe::python
