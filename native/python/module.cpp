// pixelpipe.image._core. _core.pyi describes it.
#include <nanobind/nanobind.h>

#include <atomic>
#include <cerrno>
#include <stdexcept>

#include "codecs/png/inflate.h"
#include "python/buffers.h"
#include "python/exact.h"
#include "python/gil.h"
#include "python/keys.h"
#include "python/patches.h"
#include "python/programs.h"
#include "python/reading.h"
#include "python/sources.h"
#include "python/store.h"
#include "run/batch.h"

namespace pixelpipe::python {
namespace {

using State = run::Source::State;

struct CancelFlag {
  std::atomic<bool> raised{false};
};

class Batch {
 public:
  Batch(int channels, bool exif, bool draft, int64_t max_pixels, CancelFlag* cancel, bool clip)
      : batch_({channels, exif, draft, max_pixels, cancel ? &cancel->raised : nullptr, false, clip}) {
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
        source.set_pixels(image_in(held_.emplace_back(item, PyBUF_RECORDS_RO), 3));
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
    pixels::Array image = image_in(buffer, 4);
    for (size_t row = 0; row < indices.size(); ++row) {
      if (!(indices[row] >= 0 && indices[row] < static_cast<double>(buffer.shape[0]))) {
        throw std::out_of_range("a row lies outside the array of " + std::to_string(buffer.shape[0]) + " images");
      }
      image.data = static_cast<const uint8_t*>(buffer.buf) + static_cast<Py_ssize_t>(indices[row]) * buffer.strides[0];
      batch_.sources[row].set_pixels(image);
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

  void describe(size_t row, int height, int width, int channels, int orientation) {
    run::Source& source = batch_.sources.at(row);
    if (source.state != State::kForeign || height < 1 || width < 1 || channels < 1 || channels > pixels::kMaxChannels ||
        orientation < 1 || orientation > 8) {
      throw std::invalid_argument("that does not describe a foreign image");
    }
    source.shape = {{width, height}, channels, orientation};
  }

  void skip(size_t row) { batch_.skip(row); }

  nb::bytearray shapes() const {
    const size_t rows = batch_.sources.size();
    std::vector<int64_t> table(3 * rows + 1);
    for (size_t row = 0; row < rows; ++row) {
      const run::Shape& shape = batch_.sources[row].shape;
      table[row] = shape.upright().height;
      table[rows + row] = shape.upright().width;
      table[2 * rows + row] = shape.channels;
    }
    return nb::bytearray(table.data(), 3 * rows * sizeof(int64_t));
  }

  nb::list run(const nb::list& jobs) {
    Buffers held;
    const std::vector<run::Job> parsed = jobs_in(jobs, batch_.sources.size(), held);
    std::vector<run::Request> requests;
    without_gil([&] { requests = batch_.run(parsed); });
    nb::list pairs;
    for (const run::Request& request : requests) pairs.append(nb::make_tuple(request.row, request.shrink));
    return pairs;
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
      const pixels::Array array = image_in(held.emplace_back(fields[1], PyBUF_RECORDS_RO), 3);
      decoded.push_back({nb::cast<size_t>(fields[0]), array, nb::cast<int>(fields[2])});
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
      .def(nb::init<int, bool, bool, int64_t, CancelFlag*, bool>(), "channels"_a, "exif"_a, "draft"_a, "max_pixels"_a,
           "cancel"_a.none(), "clip"_a = false, nb::keep_alive<1, 6>())
      .def("open", &Batch::open)
      .def("open_ranges", &Batch::open_ranges)
      .def("take_failures", &Batch::take_failures)
      .def("open_array", &Batch::open_array)
      .def("content", &Batch::content)
      .def("describe", &Batch::describe)
      .def("skip", &Batch::skip)
      .def("shapes", &Batch::shapes)
      .def("run", &Batch::run)
      .def("run_decoded", &Batch::run_decoded);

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
  define_store(module);
}

}  // namespace pixelpipe::python
