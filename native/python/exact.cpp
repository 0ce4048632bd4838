#include "python/exact.h"

#include <algorithm>
#include <stdexcept>

#include "codecs/jpeg/decoder.h"
#include "exact/arrays.h"
#include "python/buffers.h"
#include "python/gil.h"

namespace pixelpipe::python {
namespace {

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

void rescale(nb::handle values, nb::handle out, float scale, const nb::list& means, const nb::list& deviations,
             bool bypass) {
  const Buffer from(values, PyBUF_RECORDS_RO), to(out, PyBUF_RECORDS);
  if (from.ndim != 3 || to.ndim != 3 || (from.type() != 'B' && from.type() != 'f') || to.type() != 'f' ||
      reinterpret_cast<uintptr_t>(from.buf) % from.itemsize || reinterpret_cast<uintptr_t>(to.buf) % sizeof(float) ||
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
  for (int c = 0; c < channels; ++c) conversions[c] = {scale, nb::cast<float>(means[c]), nb::cast<float>(deviations[c])};
  const auto run = [&](const auto* in) {
    exact::rescale(in, conversions, static_cast<int>(channels), from.shape[1] * width, interleaved, bypass,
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
  module.def("rescale", &rescale);
}

}  // namespace pixelpipe::python
