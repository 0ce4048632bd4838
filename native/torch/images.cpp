#include "torch/images.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <future>
#include <stdexcept>

#include "codecs/decoder.h"
#include "codecs/png/inflate.h"

namespace pixelpipe::serving {
namespace {

using codecs::Status;

int64_t max_pixels() {
  const char* text = std::getenv("PIXELPIPE_MAX_PIXELS");
  const double limit = text && *text ? std::atof(text) : 5e8;
  if (!(limit >= 1)) throw std::invalid_argument("PIXELPIPE_MAX_PIXELS is not a number of pixels, such as 1000000000");
  return static_cast<int64_t>(std::min(limit, 2e9));
}

const uint8_t* bytes_of(std::string_view file) { return reinterpret_cast<const uint8_t*>(file.data()); }

}  // namespace

Image::Image(std::string_view file, std::string name, const Recipe& recipe)
    : file_(file), name_(std::move(name)), options_(recipe.options) {
  // ISA-L is twice as fast as zlib, which serves where it is not installed.
  [[maybe_unused]] static const bool chosen = (png::use_library(png::open_isal("libisal.so.2")), true);
  options_.max_pixels = max_pixels();
  options_.keep_dim = true;
  if (file.empty()) refuse_file();
  batch_ = std::make_unique<run::Batch>(options_);
  run::Source& source = batch_->sources.emplace_back();
  source.state = run::Source::State::kUnopened;
  source.bytes = bytes_of(file);
  source.size = file.size();
  batch_->open();
  if (source.state != run::Source::State::kEncoded) refuse_file();
  try {
    jobs_.push_back(recipe.job_for(source.shape));
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument("cannot transform " + name_ + ": " + error.what());
  }
}

void Image::make() {
  if (!batch_->run(jobs_).empty()) refuse_file();
  if (!batch_->failures.empty()) {
    throw std::invalid_argument("cannot transform " + name_ + ": " + batch_->failures[0].reason);
  }
}

void Image::refuse_file() const {
  codecs::Header header;
  const Status status = codecs::probe(bytes_of(file_), file_.size(), file_.size(), header);
  std::string cause = "it is damaged or cut off, or so irregular that only Python can decode it";
  if (file_.empty()) {
    cause = "the file is empty";
  } else if (file_.substr(1, 3) == "PNG" && !png::library()) {
    cause = "a PNG needs zlib, which was not found on this machine";
  } else if (status == Status::kOtherFormat) {
    cause = "it is not a JPEG or a PNG, and no other format is supported in C++";
  } else if (status == Status::kUnsupported) {
    cause = "it is a rare kind of JPEG or PNG, such as arithmetic or 12-bit JPEG, which is not supported in C++";
  } else if (status == Status::kOk && int64_t{header.width} * header.height > options_.max_pixels) {
    cause = "it is " + std::to_string(header.width) + "×" + std::to_string(header.height) +
            " pixels, over the limit of " + std::to_string(options_.max_pixels) +
            "; if that is right, raise PIXELPIPE_MAX_PIXELS";
  }
  throw std::invalid_argument("cannot decode " + name_ + ": " + cause);
}

void make_all(std::vector<Image>& images, int threads) {
  std::vector<std::exception_ptr> errors(images.size());
  std::atomic<size_t> next{0};
  const auto work = [&] {
    for (size_t row; (row = next++) < images.size();) {
      try {
        images[row].make();
      } catch (const std::exception&) {
        errors[row] = std::current_exception();
      }
    }
  };
  {
    std::vector<std::future<void>> helpers;  // each waits for its thread as it is destroyed
    while (helpers.size() + 1 < std::min<size_t>(threads, images.size())) {
      helpers.push_back(std::async(std::launch::async, work));
    }
    work();
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace pixelpipe::serving
