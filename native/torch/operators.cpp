// The operators that saved files name, with the schemas that pixelpipe defines in Python.
// It includes few of torch's headers, since all of them take a minute to compile.
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <map>
#include <mutex>

#include "torch/images.h"

namespace pixelpipe::serving {
namespace {

// A process holds few models, and reading a recipe costs as much as a small image does.
std::shared_ptr<const Recipe> recipe_in(const std::string& text) {
  constexpr size_t kKept = 64;
  static std::mutex lock;
  static std::map<std::string, std::shared_ptr<const Recipe>> known;
  const std::lock_guard<std::mutex> guard(lock);
  if (const auto found = known.find(text); found != known.end()) return found->second;
  if (known.size() == kKept) known.clear();
  return known.emplace(text, std::make_shared<const Recipe>(text)).first->second;
}

std::vector<at::Tensor> run_recipe(at::TensorList files, const std::string& text, bool listed) {
  constexpr at::ScalarType kTypes[] = {at::kByte, at::kFloat, at::kHalf, at::kBFloat16};
  const auto recipe = recipe_in(text);
  std::vector<at::Tensor> held, results;
  std::vector<Image> images;
  for (const at::Tensor& file : files) {
    const std::string name = listed ? "files[" + std::to_string(images.size()) + "]" : "an image in memory";
    TORCH_CHECK_VALUE(file.scalar_type() == at::kByte && file.dim() == 1, name,
                      " must be a file's bytes as 1-D uint8, not ", file.scalar_type(), " of shape ", file.sizes());
    const at::Tensor& bytes = held.emplace_back(file.cpu().contiguous());
    const std::string_view content(static_cast<const char*>(bytes.const_data_ptr()), bytes.numel());
    run::Output& output = images.emplace_back(content, name, *recipe).output();
    const at::ScalarType type = kTypes[static_cast<int>(recipe->type)];
    output.data = results.emplace_back(at::empty({output.channels, output.height, output.width}, type)).data_ptr();
  }
  make_all(images, at::get_num_threads());
  return results;
}

at::Tensor decode_image(const at::Tensor& data, std::optional<std::string> color, bool exif) {
  const std::string text = "recipe 1\ndecode " + color.value_or("None") + (exif ? " 1" : " 0") + " 0";
  return run_recipe(data, text, false)[0].to(data.device());
}

std::vector<at::Tensor> read_images(at::TensorList files, std::string recipe) {
  return run_recipe(files, recipe, true);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(pixelpipe, library) {
  try {
    library.def("decode_image(Tensor data, str? color, bool exif) -> Tensor", decode_image);
    library.def("read_images(Tensor[] files, str recipe) -> Tensor[]", read_images);
  } catch (const c10::Error&) {
    // This is a Python process that has imported pixelpipe, and so has them already. A throw from here would end it.
  }
}

}  // namespace pixelpipe::serving
