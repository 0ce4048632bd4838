// pixelpipe.image._core. _core.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>

#include <atomic>
#include <cerrno>
#include <stdexcept>

#include "codecs/png/inflate.h"
#include "common/cpu.h"
#include "python/buffers.h"
#include "python/exact.h"
#include "python/gil.h"
#include "python/keys.h"
#include "python/patches.h"
#include "python/programs.h"
#include "python/reading.h"
#include "python/seek_table.h"
#include "python/segments.h"
#include "python/sources.h"
#include "python/store.h"
#include "run/arguments.h"
#include "run/batch.h"
#include "run/sample_types.h"

namespace pixelpipe::python {
namespace {

using State = run::Source::State;

struct CancelFlag {
  std::atomic<bool> raised{false};
};

class Batch {
 public:
  Batch(int channels, bool exif, bool draft, int64_t max_pixels, CancelFlag* cancel, bool clip, bool keeps_depth)
      : batch_({channels, exif, draft, max_pixels, cancel ? &cancel->raised : nullptr, false, clip, keeps_depth,
                current_seek_table()}),
        is_masks_(channels == run::Options::kIds) {
    if (channels < run::Options::kIds || channels == 2 || channels > 4)
      throw std::invalid_argument("channels must be -1, 0, 1, 3 or 4");
  }

  nb::list open(const nb::tuple& sources, nb::handle slice_type) {
    start(sources.size());
    kept_.append(sources);
    const nb::str file("file"), offset("offset"), size("size");
    bool encoded = false;
    for (size_t row = 0; row < sources.size(); ++row) {
      const nb::handle item = sources[row];
      run::Source& source = batch_.sources[row];
      if (item.is_none()) continue;
      if (PyBytes_Check(item.ptr())) {
        source.bytes = reinterpret_cast<const uint8_t*>(PyBytes_AsString(item.ptr()));
        source.size = PyBytes_Size(item.ptr());
      } else if (item.type().is(slice_type)) {
        locate(source.file, item.attr(file));
        source.file.offset = nb::cast<int64_t>(item.attr(offset));
        source.file.size = nb::cast<int64_t>(item.attr(size));
      } else {
        const Buffer& buffer = held_.emplace_back(item, PyBUF_RECORDS_RO);
        source.set_pixels(image_in(buffer, 3, true), buffer.type());
        continue;
      }
      source.state = State::kUnopened;
      encoded = true;
    }
    if (encoded) without_gil([&] { batch_.open(); });
    return foreign();
  }

  nb::list open_ranges(nb::handle ranges) {
    start(0);
    batch_.sources = sources_in(ranges, kept_, held_);
    without_gil([&] { batch_.open(); });
    return foreign();
  }

  void open_array(nb::handle array, nb::handle rows) {
    const std::vector<double> indices = numbers_in(rows, "rows", -1);
    start(indices.size());
    const Buffer& buffer = held_.emplace_back(array, PyBUF_RECORDS_RO);
    pixels::Array image = image_in(buffer, 4, true);
    for (size_t row = 0; row < indices.size(); ++row) {
      if (!(indices[row] >= 0 && indices[row] < static_cast<double>(buffer.shape[0]))) {
        throw std::out_of_range("a row lies outside the array of " + std::to_string(buffer.shape[0]) + " images");
      }
      image.data = static_cast<const uint8_t*>(buffer.buf) + static_cast<Py_ssize_t>(indices[row]) * buffer.strides[0];
      batch_.sources[row].set_pixels(image, buffer.type());
    }
  }

  nb::object content(size_t row, bool is_last) {
    run::Content content;
    if (batch_.sources.at(row).bytes) return bytes_of(batch_.content(row));
    without_gil([&] { content = batch_.content(row); });
    nb::object bytes = bytes_of(content);
    if (is_last) batch_.release(row);
    return bytes;
  }

  std::optional<run::FileVersion> version(size_t row) const { return batch_.sources.at(row).version; }

  void describe(size_t row, int height, int width, int channels, int orientation, char type) {
    run::Source& source = batch_.sources.at(row);
    if (source.state != State::kForeign || height < 1 || width < 1 || channels < 1 || channels > run::kMaxSide ||
        orientation < 1 || orientation > 8 || !run::sample_bytes(type) || source.segments) {
      throw std::invalid_argument("that does not describe a foreign image");
    }
    source.shape = {{width, height}, channels, orientation, type};
  }

  void read_in_parts(size_t row, nb::handle given) {
    run::Source& source = batch_.sources.at(row);
    const run::Segments* const segments = given.is_none() ? nullptr : nb::cast<const run::Segments*>(given);
    const run::Shape& shape = source.shape;
    if (!source.version || (segments && (segments->width != shape.size.width || segments->height != shape.size.height ||
                                         shape.type != (is_masks_ ? 'B' : segments->type)))) {
      throw std::invalid_argument("those are not the segments of the image that was described");
    }
    kept_.append(given);
    source.segments = segments;
    source.shape.is_in_parts = true;
    batch_.release(row);
  }

  void skip(size_t row) { batch_.skip(row); }

  nb::bytearray shapes() const {
    const size_t rows = batch_.sources.size();
    std::vector<int64_t> table(4 * rows + 1);
    for (size_t row = 0; row < rows; ++row) {
      const run::Shape& shape = batch_.sources[row].shape;
      table[row] = shape.upright().height;
      table[rows + row] = shape.upright().width;
      table[2 * rows + row] = shape.channels;
      table[3 * rows + row] = shape.type;
    }
    return nb::bytearray(table.data(), 4 * rows * sizeof(int64_t));
  }

  nb::list run(const nb::list& jobs) {
    Buffers held;
    const std::vector<run::Job> parsed = jobs_in(jobs, batch_.sources.size(), held);
    std::vector<run::Request> requests;
    without_gil([&] { requests = batch_.run(parsed); });
    nb::list found;
    for (const auto& [row, shrink, region] : requests) {
      found.append(nb::make_tuple(row, shrink, nb::make_tuple(region.top, region.left, region.height, region.width)));
    }
    return found;
  }

  void run_decoded(const nb::list& jobs, const nb::list& images) {
    struct Decoded {
      size_t row;
      pixels::Array array;
      int shrink;
    };
    Buffers held;
    const std::vector<run::Job> parsed = jobs_in(jobs, batch_.sources.size(), held);
    std::vector<Decoded> decoded;
    for (nb::handle fields : images) {
      const Buffer& buffer = held.emplace_back(fields[1], PyBUF_RECORDS_RO);
      decoded.push_back({nb::cast<size_t>(fields[0]), image_in(buffer, 3, true), nb::cast<int>(fields[2])});
      if (buffer.itemsize != run::sample_bytes(batch_.sources.at(decoded.back().row).shape.type)) {
        throw std::invalid_argument("an image is not of the type that was described");
      }
    }
    without_gil([&] {
      for (const Decoded& image : decoded) batch_.run(parsed, image.row, image.array, image.shrink);
    });
  }

  nb::list take_failures() {
    nb::list pairs;
    for (const run::Failure& failure : batch_.failures)
      pairs.append(nb::make_tuple(failure.row, failure.reason.c_str()));
    batch_.failures.clear();
    return pairs;
  }

 private:
  void start(size_t rows) {
    if (!batch_.sources.empty()) throw std::invalid_argument("the batch is already open");
    batch_.sources.resize(rows);
  }

  nb::list foreign() const {
    nb::list rows;
    for (size_t row = 0; row < batch_.sources.size(); ++row) {
      if (batch_.sources[row].state == State::kForeign) rows.append(row);
    }
    return rows;
  }

  run::Batch batch_;
  bool is_masks_;
  nb::list kept_;
  Buffers held_;
};

}  // namespace

NB_MODULE(_core, module) {
  using namespace nb::literals;
  nb::set_leak_warnings(false);  // a daemon thread may hold a batch at exit

  nb::register_exception_translator([](const std::exception_ptr& error, void*) {
    try {
      std::rethrow_exception(error);
    } catch (const run::Cancelled&) {
      PyErr_SetNone(nb::module_::import_("concurrent.futures").attr("CancelledError").ptr());
    } catch (const run::MachineFault& fault) {
      errno = fault.number;
      PyErr_SetFromErrnoWithFilename(PyExc_OSError, fault.path.empty() ? nullptr : fault.path.c_str());
    }
  });

  nb::class_<CancelFlag>(module, "CancelFlag")
      .def(nb::init<>())
      .def("set", [](CancelFlag& flag) { flag.raised = true; })
      .def("is_set", [](const CancelFlag& flag) { return flag.raised.load(); });

  nb::class_<Batch>(module, "Batch")
      .def(nb::init<int, bool, bool, int64_t, CancelFlag*, bool, bool>(), "channels"_a, "exif"_a, "draft"_a,
           "max_pixels"_a, "cancel"_a.none(), "clip"_a = false, "keeps_depth"_a = false, nb::keep_alive<1, 6>())
      .def("open", &Batch::open)
      .def("open_ranges", &Batch::open_ranges)
      .def("take_failures", &Batch::take_failures)
      .def("open_array", &Batch::open_array)
      .def("content", &Batch::content)
      .def("version", &Batch::version)
      .def("describe", &Batch::describe)
      .def("read_in_parts", &Batch::read_in_parts, "row"_a, "segments"_a.none())
      .def("skip", &Batch::skip)
      .def("shapes", &Batch::shapes)
      .def("run", &Batch::run)
      .def("run_decoded", &Batch::run_decoded);

  module.def("cpu_level", [] { return level_name(cpu_level()); });
  module.def("set_cpu_level", [](const char* name) { set_cpu_level(level_up_to(name)); });

  module.def("use_isal", [](const nb::bytes& path) {
    const png::Library* const isal = png::open_isal(path.c_str());
    png::use_library(isal);
    return isal != nullptr;
  });

  define_exact(module);
  define_keys(module);
  define_patches(module);
  define_programs(module);
  define_reading(module);
  define_seek_table(module);
  define_segments(module);
  define_sources(module);
  define_store(module);
}

}  // namespace pixelpipe::python
