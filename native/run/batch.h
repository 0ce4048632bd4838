// N images, opened together and then decoded and transformed together. Nothing here touches Python.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codecs/codec.h"
#include "common/scratch.h"
#include "pixels/steps.h"
#include "run/file.h"
#include "run/plan.h"
#include "run/program.h"
#include "run/reader.h"
#include "run/segments.h"

namespace pixelpipe::run {

struct Options {
  static constexpr int kIds = -1;  // a mask's class ids, with a channel for each of their bytes, the highest first

  int channels = 3;  // 1, 3 or 4, or 0 for as many as are stored, or kIds
  bool exif = true;
  bool draft = false;
  int64_t max_pixels = 0;
  const std::atomic<bool>* cancelled = nullptr;
  bool keep_dim = false;         // whether an image of Status::kDim is used, or given back as foreign to be judged
  bool deep_is_foreign = false;  // for 16-bit grey, whose top bytes are what the codecs give
  bool keeps_depth = false;      // whether 16-bit samples stay so
  std::shared_ptr<codecs::SeekTable> seek_table = nullptr;
};

struct Source {
  enum class State {
    kUnopened,  // `bytes` or, if that is null, `file`
    kEncoded,   // the same, found to be of a kind that a codec takes
    kForeign,   // the caller has to decode it, unless it gives `segments`, and to fill in `shape`
    kPixels,    // `array`
    kSkipped,
  };

  State state = State::kSkipped;
  Shape shape{{1, 1}, 1, 1};
  const uint8_t* bytes = nullptr;
  size_t size = 0;
  FileSlice file;
  pixels::Array array;
  std::optional<FileVersion> version;  // of a file that `has_segments`; all zeros in memory
  const Segments* segments = nullptr;  // whose first bands are the channels, unless a grey band stands for three

  void set_pixels(const pixels::Array& pixels, char type = 'B') {
    state = State::kPixels;
    array = pixels;
    shape = {{pixels.width, pixels.height}, pixels.channels, 1, type};
  }
};

// An image for the caller to decode, at 1/shrink of its size if it can. If its shape is in parts, only `region` is.
struct Request {
  size_t row;
  int shrink;
  Rect region;
};

// An image that a job does not fit. It is skipped from then on.
struct Failure {
  size_t row;
  std::string reason;
};

class Batch {
 public:
  explicit Batch(const Options& options);

  // Reads each file's header, which leaves no source unopened. The sources' slices move to a Reader.
  void open();

  // Runs each job on every image that is wanted, and gives back those that turn out to be foreign.
  // An image that a job does not fit is added to `failures`. Throws Cancelled, MachineFault and std::bad_alloc.
  std::vector<Request> run(const std::vector<Job>& jobs);

  // Does the same for what was requested of a foreign image, decoded as it is stored. A single channel may stand for
  // all.
  void run(const std::vector<Job>& jobs, size_t row, const pixels::Array& decoded, int shrink);

  // All of an opened source's file, which lasts until this thread's next call.
  Content content(size_t row);

  // Closes its file, and lets go of its bytes.
  void release(size_t row);

  void skip(size_t row);

  std::vector<Source> sources;
  std::vector<Failure> failures;

 private:
  bool open(size_t row);
  SegmentFile stored(size_t row) const;
  bool describe(Source& source, const uint8_t* data, size_t size, const codecs::Header& header) const;
  void fail(size_t row, const char* reason);
  void check_cancelled() const;

  Options options_;
  std::optional<Reader> reader_;
};

}  // namespace pixelpipe::run
