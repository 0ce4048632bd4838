// Classifies JPEG and PNG files with a Predictor that pp.export has saved as .pt. It needs no Python.
// Prints a line for each file: its path, the class with the highest score, and that score.
//
//   cmake -S native/torch -B build/torch -DCMAKE_PREFIX_PATH=/path/to/libtorch && cmake --build build/torch
//   build/torch/classify classifier.pt photos/*.jpg
#include <torch/csrc/jit/serialization/import.h>

#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>

at::Tensor bytes_of(const char* path) {
  at::Tensor bytes = at::empty({static_cast<int64_t>(std::filesystem::file_size(path))}, at::kByte);
  std::ifstream file(path, std::ios::binary);
  if (!file.read(static_cast<char*>(bytes.data_ptr()), bytes.numel())) throw std::runtime_error("it cannot be read");
  return bytes;
}

// TorchScript puts a traceback before the message.
std::string last_line(const std::exception& error) {
  const auto* of_torch = dynamic_cast<const c10::Error*>(&error);
  std::string text = of_torch ? of_torch->what_without_backtrace() : error.what();
  text.erase(text.find_last_not_of('\n') + 1);
  return text.substr(text.rfind('\n') + 1);
}

int main(int count, char** arguments) {
  if (count < 3) {
    std::cerr << "usage: classify MODEL.pt IMAGE...\n";
    return 2;
  }
  const c10::InferenceMode no_gradients;
  torch::jit::Module predictor;
  try {
    predictor = torch::jit::load(arguments[1], at::kCPU);
  } catch (const std::exception& error) {
    std::cerr << "cannot load " << arguments[1] << ": " << last_line(error) << '\n';
    return 2;
  }

  int status = 0;
  for (int i = 2; i < count; ++i) {
    try {
      const std::vector<at::Tensor> files{bytes_of(arguments[i])};  // several would make one batch
      const auto [score, label] = predictor.forward({files}).toTensor().flatten().max(0);
      std::cout << arguments[i] << '\t' << label.item<int64_t>() << '\t' << std::setprecision(17)
                << score.item<double>() << '\n';
    } catch (const std::exception& error) {
      std::cerr << arguments[i] << ": " << last_line(error) << '\n';
      status = 1;
    }
  }
  return status;
}
