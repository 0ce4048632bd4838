#include "python/sources.h"

#include <cstring>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <unordered_map>

namespace pixelpipe::python {
namespace {

// Name `row` of those that lie in `text`, each from its start up to a zero byte.
std::string_view name_in(const Buffer& text, const Integers& starts, int64_t row) {
  if (row < 0 || static_cast<size_t>(row) >= starts.size() || starts[row] < 0 || starts[row] >= text.len) {
    throw std::out_of_range("there is no path number " + std::to_string(row));
  }
  const char* name = static_cast<const char*>(text.buf) + starts[row];
  return {name, strnlen(name, text.len - starts[row])};
}

nb::list names(nb::handle text_bytes, nb::handle start_array, nb::handle row_array) {
  const Buffer text(text_bytes, PyBUF_SIMPLE);
  const Integers starts(start_array, "starts"), rows(row_array, "rows");
  // Shuffled names lie far apart. With nothing else between them, the waits for their memory overlap.
  std::vector<std::string_view> found(rows.size());
  for (size_t i = 0; i < found.size(); ++i) found[i] = name_in(text, starts, rows[i]);
  nb::list texts;
  for (const std::string_view name : found) {
    const nb::object decoded = nb::steal(PyUnicode_DecodeUTF8(name.data(), name.size(), "surrogateescape"));
    if (!decoded.is_valid()) throw nb::python_error();
    texts.append(decoded);
  }
  return texts;
}

void find_in_paths(nb::handle paths, const Integers& owners, std::vector<run::Source>& sources) {
  const Buffer prefix(paths.attr("prefix"), PyBUF_SIMPLE), text(paths.attr("text"), PyBUF_SIMPLE);
  const Integers starts(paths.attr("starts"), "starts");
  for (size_t row = 0; row < sources.size(); ++row) {
    const std::string_view name = name_in(text, starts, owners[row]);
    std::string& path = sources[row].file.path;
    path.reserve(prefix.len + name.size());
    path.append(static_cast<const char*>(prefix.buf), prefix.len).append(name);
  }
}

void find_in_sequence(nb::handle containers, const Integers& owners, std::vector<run::Source>& sources, nb::list& kept,
                      Buffers& held) {
  std::unordered_map<int64_t, size_t> first_rows;
  for (size_t row = 0; row < sources.size(); ++row) {
    run::Source& source = sources[row];
    const auto [first, is_new] = first_rows.emplace(owners[row], row);
    if (!is_new) {
      source = sources[first->second];
      continue;
    }
    const nb::object container = containers[nb::int_(owners[row])];
    kept.append(container);
    if (PyBytes_Check(container.ptr()) || PyMemoryView_Check(container.ptr())) {
      const Buffer& buffer = held.emplace_back(container, PyBUF_SIMPLE);
      source.bytes = static_cast<const uint8_t*>(buffer.buf);
      source.size = buffer.len;
    } else {
      locate(source.file, container);
    }
  }
}

// As slicing in Python, a range in memory ends where its container does.
void narrow(run::Source& source, int64_t offset, int64_t size) {
  if (offset < 0) throw std::invalid_argument("a range starts at " + std::to_string(offset));
  source.file.offset = offset;
  source.file.size = size;
  if (!source.bytes) return;
  const size_t skipped = std::min<size_t>(offset, source.size);
  source.bytes += skipped;
  source.size = std::min(source.size - skipped, static_cast<size_t>(size));
}

}  // namespace

void locate(run::FileSlice& slice, nb::handle file) {
  PyObject* path = nullptr;
  if (!PyUnicode_Check(file.ptr())) {
    slice.descriptor = PyObject_AsFileDescriptor(file.ptr());
  } else if (PyUnicode_FSConverter(file.ptr(), &path)) {
    slice.path = nb::steal<nb::bytes>(path).c_str();
    if (!PyUnicode_CheckExact(file.ptr()) && nb::hasattr(file, "stamp")) {
      const nb::object stamp = file.attr("stamp");
      slice.stamp = {nb::cast<int64_t>(stamp[0]), nb::cast<int64_t>(stamp[1])};
    }
  }
  PyErr_Clear();
}

std::vector<run::Source> sources_in(nb::handle ranges, nb::list& kept, Buffers& held) {
  const Integers owners(ranges.attr("owners"), "owners");
  std::vector<run::Source> sources(owners.size());
  const nb::object containers = ranges.attr("containers");
  if (nb::hasattr(containers, "prefix") && nb::hasattr(containers, "starts")) {
    find_in_paths(containers, owners, sources);
  } else {
    find_in_sequence(containers, owners, sources, kept, held);
  }
  std::optional<Integers> offsets, sizes;
  if (const nb::object array = ranges.attr("offsets"); !array.is_none()) offsets.emplace(array, "offsets");
  if (const nb::object array = ranges.attr("sizes"); !array.is_none()) sizes.emplace(array, "sizes");
  if ((offsets && offsets->size() != owners.size()) || (sizes && sizes->size() != owners.size())) {
    throw std::invalid_argument("ranges need an offset and a size for each owner");
  }
  for (size_t row = 0; row < sources.size(); ++row) {
    narrow(sources[row], offsets ? (*offsets)[row] : 0, sizes ? (*sizes)[row] : -1);
    sources[row].state = run::Source::State::kUnopened;
  }
  return sources;
}

std::vector<run::FileSlice> slices_in(nb::handle ranges, nb::list& kept) {
  Buffers held;
  std::vector<run::FileSlice> slices;
  for (run::Source& source : sources_in(ranges, kept, held)) slices.push_back(std::move(source.file));
  return slices;
}

void define_sources(nb::module_& module) { module.def("names", &names); }

}  // namespace pixelpipe::python
