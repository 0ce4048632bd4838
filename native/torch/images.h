// From files' bytes to finished images, through the same runner as in Python. Nothing here touches torch.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "torch/recipe.h"

namespace pixelpipe::serving {

// One file, whose header has been read. Errors are std::invalid_argument, and give its name and the cause.
class Image {
 public:
  // The bytes must outlast this.
  Image(std::string_view file, std::string name, const Recipe& recipe);

  // Its size and type. The caller sets `data`, to where the image is to go.
  run::Output& output() { return jobs_[0].outputs[0]; }
  void make();

 private:
  [[noreturn]] void refuse_file() const;

  std::string_view file_;
  std::string name_;
  run::Options options_;
  std::unique_ptr<run::Batch> batch_;
  std::vector<run::Job> jobs_;
};

// Makes all the images, on up to so many threads. Of several errors, it throws the first image's.
void make_all(std::vector<Image>& images, int threads);

}  // namespace pixelpipe::serving
