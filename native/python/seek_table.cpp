#include "python/seek_table.h"

#include <nanobind/stl/array.h>

namespace pixelpipe::python {
namespace {

std::weak_ptr<codecs::SeekTable> current;

struct Owner {
  Owner(int descriptor, size_t size, const codecs::SeekTable::Seed& seed)
      : table(std::make_shared<codecs::SeekTable>(size, seed, descriptor)) {
    current = table;
  }

  std::shared_ptr<codecs::SeekTable> table;
};

}  // namespace

std::shared_ptr<codecs::SeekTable> current_seek_table() { return current.lock(); }

void define_seek_table(nanobind::module_& module) {
  nanobind::class_<Owner>(module, "SeekTable")
      .def(nanobind::init<int, size_t, codecs::SeekTable::Seed>())
      .def("bytes_used", [](const Owner& owner) { return owner.table->bytes_used(); });
}

}  // namespace pixelpipe::python
