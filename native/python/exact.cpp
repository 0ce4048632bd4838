#include "python/exact.h"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "codecs/jpeg/decoder.h"
#include "exact/arrays.h"
#include "python/buffers.h"
#include "python/gil.h"
#include "python/seek_table.h"
#include "run/batch.h"

namespace pixelpipe::python {
namespace {

constexpr int64_t kMaxPixels = 1 << 28;

bool is_whole_jpeg(const nb::bytes& file) {
  static thread_local jpeg::Decoder decoder;
  return decoder.check(reinterpret_cast<const uint8_t*>(file.c_str()), file.size()) == codecs::Status::kOk;
}

void interleave(nb::handle planes, nb::handle out) {
  const Buffer from(planes, PyBUF_RECORDS_RO), to(out, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
  const pixels::Array array = image_in(from, 3);
  if ((array.column_stride != 1 && array.width > 1) || to.len != from.len) {
    throw std::invalid_argument("planes must have contiguous rows, and as many bytes as their output");
  }
  without_gil([&] { exact::interleave(array, static_cast<uint8_t*>(to.buf)); });
}

bool holds_floats(const Buffer& buffer) {
  return buffer.type() == 'f' && reinterpret_cast<uintptr_t>(buffer.buf) % sizeof(float) == 0;
}

// One image, with a program of its own.
struct Task {
  run::Options options;
  run::Source source;
  std::vector<run::Job> jobs;

  Task(const nb::tuple& fields, bool bypass, Buffers& held) {
    const int channels = nb::cast<int>(fields[1]);
    options = {channels, false, false, kMaxPixels};
    options.seek_table = current_seek_table();
    if (channels != run::Options::kIds && channels != 1 && channels != 3 && channels != 4) {
      throw std::invalid_argument("channels must be -1, 1, 3 or 4");
    }
    const Buffer& from = held.emplace_back(fields[0], PyBUF_RECORDS_RO);
    if (nb::isinstance<nb::bytes>(fields[0])) {
      source.state = run::Source::State::kUnopened;
      source.bytes = static_cast<const uint8_t*>(from.buf);
      source.size = from.len;
    } else {
      source.set_pixels(image_in(from, 3));
    }
    constexpr int kLayout = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT;
    const Buffer& to = held.emplace_back(fields[3], kLayout | PyBUF_WRITABLE);
    const Buffer* const tables = fields[4].is_none() ? nullptr : &held.emplace_back(fields[4], kLayout);
    if (to.ndim != 3 ||
        !(tables ? holds_floats(to) && holds_floats(*tables) && tables->len == 1024 * to.shape[0] : to.type() == 'B')) {
      throw std::invalid_argument("an output is uint8 C×H×W, or float32 with a table of 256 for each channel");
    }
    run::Output output{to.buf, false, to.shape[0], to.shape[1], to.shape[2]};
    output.tables = tables ? static_cast<const float*>(tables->buf) : nullptr;
    output.bypass = bypass;
    jobs.push_back({program_in(std::abs(channels), nb::cast<nb::list>(fields[2]), 1), {output}});
  }

  bool run() {
    run::Batch batch(options);
    batch.sources.push_back(std::move(source));
    batch.open();
    return batch.sources[0].state != run::Source::State::kForeign && batch.run(jobs).empty() && batch.failures.empty();
  }
};

nb::list render(const nb::list& images, bool bypass) {
  Buffers held;
  std::vector<Task> tasks;
  for (nb::handle fields : images) tasks.emplace_back(nb::cast<nb::tuple>(fields), bypass, held);
  std::vector<size_t> failed;
  without_gil([&] {
    for (size_t i = 0; i < tasks.size(); ++i) {
      if (!tasks[i].run()) failed.push_back(i);
    }
  });
  nb::list places;
  for (const size_t place : failed) places.append(place);
  return places;
}

void rescale(nb::handle values, nb::handle out, float scale, const nb::list& means, const nb::list& deviations) {
  const Buffer from(values, PyBUF_RECORDS_RO), to(out, PyBUF_RECORDS);
  if (from.ndim != 3 || to.ndim != 3 || (from.type() != 'B' && !holds_floats(from)) || !holds_floats(to) ||
      !std::equal(from.shape, from.shape + 3, to.shape)) {
    throw std::invalid_argument("rescaling takes aligned C×H×W arrays of one shape: uint8 or float32, into float32");
  }
  const Py_ssize_t channels = from.shape[0], width = from.shape[2];
  const bool interleaved = !PyBuffer_IsContiguous(&from, 'C');
  for (const Buffer* buffer : {&from, &to}) {
    const Py_ssize_t size = buffer->itemsize, packed[] = {size, width * channels * size, channels * size};
    if (interleaved ? !std::equal(packed, packed + 3, buffer->strides) : !PyBuffer_IsContiguous(buffer, 'C')) {
      throw std::invalid_argument("both arrays must be contiguous, or both be views of contiguous H×W×C arrays");
    }
  }
  if (channels < 1 || channels > pixels::kMaxChannels || means.size() != static_cast<size_t>(channels) ||
      deviations.size() != means.size()) {
    throw std::invalid_argument("each of 1 to 4 channels needs a mean and a deviation");
  }
  pixels::Conversion conversions[pixels::kMaxChannels];
  for (int c = 0; c < channels; ++c)
    conversions[c] = {scale, nb::cast<float>(means[c]), nb::cast<float>(deviations[c])};
  const auto run = [&](const auto* in) {
    exact::rescale(in, conversions, static_cast<int>(channels), from.shape[1] * width, interleaved,
                   static_cast<float*>(to.buf));
  };
  without_gil([&] {
    from.type() == 'B' ? run(static_cast<const uint8_t*>(from.buf)) : run(static_cast<const float*>(from.buf));
  });
}

}  // namespace

void define_exact(nb::module_& module) {
  module.def("is_whole_jpeg", &is_whole_jpeg);
  module.def("interleave", &interleave);
  module.def("render", &render);
  module.def("rescale", &rescale);
}

}  // namespace pixelpipe::python
