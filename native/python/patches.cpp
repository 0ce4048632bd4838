#include "python/patches.h"

#include <algorithm>
#include <stdexcept>

#include "pixels/patches.h"
#include "python/buffers.h"
#include "python/gil.h"

namespace pixelpipe::python {
namespace {

struct Task {
  pixels::Array image;
  float* out;
};

Task task_in(nb::handle image, nb::handle out, const pixels::Patching& patching, size_t channels, Buffers& held) {
  const Buffer& from = held.emplace_back(image, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
  const Buffer& to = held.emplace_back(out, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | PyBUF_WRITABLE);
  const pixels::Array array = image_in(from, 3);
  const int square = patching.side * patching.merge;
  if (static_cast<size_t>(array.channels) != channels || array.height % square || array.width % square) {
    throw std::invalid_argument("an image must have a mean for each channel, and be whole squares of patches");
  }
  if (to.type() != 'f' || reinterpret_cast<uintptr_t>(to.buf) % sizeof(float) ||
      to.len != from.len * patching.frames * static_cast<Py_ssize_t>(sizeof(float))) {
    throw std::invalid_argument("an output must be aligned float32, with a value for each level of each frame");
  }
  return {array, static_cast<float*>(to.buf)};
}

void write_patches(const nb::list& images, const nb::list& outputs, int side, int merge, int frames, nb::handle mean,
                   nb::handle deviation) {
  constexpr int kLargest = 1 << 12;
  if (std::min({side, merge, frames}) < 1 || std::max({side, merge, frames}) > kLargest ||
      images.size() != outputs.size()) {
    throw std::invalid_argument("patches need sizes from 1 to 4096, and an output for each image");
  }
  const pixels::Patching patching{side, merge, frames};
  const std::vector<double> means = numbers_in(mean, "mean", -1);
  const std::vector<double> deviations = numbers_in(deviation, "deviation", static_cast<Py_ssize_t>(means.size()));
  std::vector<pixels::Conversion> conversions;
  for (size_t c = 0; c < means.size(); ++c) {
    conversions.push_back({1, static_cast<float>(means[c]), static_cast<float>(deviations[c])});
  }
  Buffers held;
  std::vector<Task> tasks;
  for (size_t i = 0; i < images.size(); ++i)
    tasks.push_back(task_in(images[i], outputs[i], patching, means.size(), held));
  without_gil([&] {
    for (const auto& [image, out] : tasks) {
      pixels::write_patches(image.data, image.channels, image.height, image.width, patching, conversions.data(), out);
    }
  });
}

}  // namespace

void define_patches(nb::module_& module) { module.def("write_patches", &write_patches); }

}  // namespace pixelpipe::python
