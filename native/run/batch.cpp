#include "run/batch.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>

#include "run/execute.h"
#include "run/exif.h"

namespace pixelpipe::run {
namespace {

using pixels::Image;
using State = Source::State;

constexpr size_t kFileBudget = 4 << 20;
constexpr size_t kFirstLook = 4 << 10;
// Between batches, a thread keeps each buffer that is no larger than this.
constexpr size_t kKeptBytes = 8 << 20;

Rect hull(const Rect& a, const Rect& b) {
  if (a.width == 0) return b;
  const int left = std::min(a.left, b.left), top = std::min(a.top, b.top);
  return {left, top, std::max(a.right(), b.right()) - left, std::max(a.bottom(), b.bottom()) - top};
}

// What a thread keeps from one image to the next.
class Worker {
 public:
  static Worker& of_this_thread() {
    static thread_local Worker worker;
    return worker;
  }

  // Gives the most by which every job lets the image be shrunk, or 0 if none wants it.
  int plan(const std::vector<Job>& jobs, size_t row, const Shape& shape, bool draft) {
    if (views_.size() < jobs.size()) views_.resize(jobs.size());
    count_ = 0;
    int shrink = draft ? 8 : 1;
    for (const Job& job : jobs) {
      const Output& output = job.outputs.at(row);
      if (!output.data) continue;
      View& view = views_[count_++];
      view.output = &output;
      view.plan.build(job.program, row, shape, output);
      if (draft) shrink = std::min(shrink, view.plan.largest_shrink());
    }
    return count_ ? shrink : 0;
  }

  void run_on_array(const pixels::Array& array, int channels, int shrink) {
    const Rect region = trace(shrink);
    Image image = view(array, region, canvas_);
    image.channels = channels;
    finish(image, region);
  }

  bool run_on_jpeg(const Source& source, int shrink) {
    const uint8_t* data = source.bytes;
    size_t size = source.size;
    if (!data) {
      const OpenFile opened(source.file);
      size = opened.size();
      if (size == 0 || !opened.read(file.reserve(size), size)) return false;
      data = file.data();
    }
    jpeg::Header header;  // again, as the file may have changed
    if (jpeg::read_header(data, size, header) != jpeg::Status::kOk || header.width != source.shape.size.width ||
        header.height != source.shape.size.height) {
      return false;
    }

    const Rect region = trace(shrink);
    const int channels = source.shape.channels;
    Image image;
    image.channels = channels;
    image.planes = header.components + (channels != 3 && channels != header.components);  // for alpha or for grey
    image = canvas_.make(image, region.width, region.height, region.width);
    const Plane planes[] = {image.plane(0), image.plane(1), image.plane(2)};
    if (decoder_.decode(data, size, region, shrink, planes) != jpeg::Status::kOk) return false;
    uint8_t* spare = image.data[image.planes - 1];
    if (channels == 4) {
      std::memset(spare, 255, image.area());
      if (header.components == 1) image.data[1] = image.data[2] = image.data[0];
      image.data[3] = spare;
      image.planes = 4;
    } else if (channels < header.components) {
      pixels::kernels().pillow_grey(image.data, spare, image.area());
      image.data[0] = spare;
      image.planes = 1;
    }
    finish(image, region);
    return true;
  }

  void trim() {
    canvas_.trim(kKeptBytes);
    workspace_.trim(kKeptBytes);
    if (file.capacity() > kKeptBytes) file.release();
  }

  Scratch<uint8_t> file;         // for one file at a time
  Scratch<uint8_t> spare_files;  // lent to one batch at a time

 private:
  struct View {
    Plan plan;
    const Output* output;
    Rect region;
  };

  Rect trace(int shrink) {
    Rect region;
    for (size_t i = 0; i < count_; ++i) region = hull(region, views_[i].region = views_[i].plan.trace(shrink));
    return region;
  }

  void finish(const Image& image, const Rect& region) {
    for (size_t i = 0; i < count_; ++i) {
      const Rect& own = views_[i].region;
      Image part = image;
      part.crop({own.left - region.left, own.top - region.top, own.width, own.height});
      execute(views_[i].plan, part, *views_[i].output, workspace_);
    }
  }

  std::vector<View> views_;
  size_t count_ = 0;
  jpeg::Decoder decoder_;
  pixels::Canvas canvas_;
  pixels::Workspace workspace_;
};

// Shuffled small images lie far apart, and are over before the hardware would notice a pattern.
void prefetch(const pixels::Array& array) {
  const size_t bytes = static_cast<size_t>(array.channels) * array.height * array.width;
  if (bytes > 8192 || bytes > static_cast<size_t>(array.end - array.data)) return;
  for (size_t i = 0; i < bytes + 63; i += 64) __builtin_prefetch(array.data + std::min(i, bytes - 1));
}

}  // namespace

Batch::Batch(const Options& options) : options_(options) {}

Batch::~Batch() {
  if (files_.data()) std::swap(Worker::of_this_thread().spare_files, files_);
}

void Batch::open() {
  for (Source& source : sources) {
    if (source.state != State::kUnopened) continue;
    check_cancelled();
    source.state = open(source) ? State::kJpeg : State::kForeign;
  }
}

bool Batch::open(Source& source) {
  jpeg::Header header;
  if (!source.bytes) {
    Worker& worker = Worker::of_this_thread();
    const OpenFile file(source.file);
    if (file.size() == 0) return false;
    if (file.size() > kFileBudget - used_) {
      for (size_t count = kFirstLook;; count *= 8) {
        count = std::min(count, file.size());
        if (!file.read(worker.file.reserve(count), count)) return false;
        const jpeg::Status status = jpeg::read_header(worker.file.data(), count, header);
        if (status == jpeg::Status::kOk) return describe(source, worker.file.data(), header);
        if (status != jpeg::Status::kTruncated || count == file.size()) return false;
      }
    }
    if (!files_.data()) std::swap(files_, worker.spare_files);
    uint8_t* place = files_.reserve(kFileBudget) + used_;
    if (!file.read(place, file.size())) return false;
    source.bytes = place;
    used_ += source.size = file.size();
  }
  return jpeg::read_header(source.bytes, source.size, header) == jpeg::Status::kOk &&
         describe(source, source.bytes, header);
}

bool Batch::describe(Source& source, const uint8_t* data, const jpeg::Header& header) const {
  if (int64_t{header.width} * header.height > options_.max_pixels) return false;
  source.shape = {{header.width, header.height},
                  options_.channels ? options_.channels : header.components,
                  options_.exif ? orientation_of(data, header) : 1};
  return true;
}

std::vector<Request> Batch::run(const std::vector<Job>& jobs) {
  Worker& worker = Worker::of_this_thread();
  std::vector<Request> requests;
  for (size_t row = 0; row < sources.size(); ++row) {
    const Source& source = sources[row];
    if (source.state == State::kSkipped) continue;
    check_cancelled();
    if (row + 1 < sources.size() && sources[row + 1].state == State::kPixels) prefetch(sources[row + 1].array);
    try {
      const int shrink = worker.plan(jobs, row, source.shape, options_.draft && source.state != State::kPixels);
      if (shrink == 0) continue;
      if (source.state == State::kPixels) {
        worker.run_on_array(source.array, source.shape.channels, 1);
      } else if (source.state != State::kJpeg || !worker.run_on_jpeg(source, shrink)) {
        requests.push_back({row, shrink});
      }
    } catch (const std::invalid_argument& error) {
      fail(row, error.what());
    }
  }
  worker.trim();
  return requests;
}

void Batch::run(const std::vector<Job>& jobs, size_t row, const pixels::Array& decoded, int shrink) {
  check_cancelled();
  Worker& worker = Worker::of_this_thread();
  const Shape& shape = sources.at(row).shape;
  try {
    if (shrink < 1 || shrink > worker.plan(jobs, row, shape, options_.draft) ||
        decoded.width != jpeg::shrunk(shape.size.width, shrink) ||
        decoded.height != jpeg::shrunk(shape.size.height, shrink) ||
        (decoded.channels != shape.channels && decoded.channels != 1)) {
      throw std::logic_error("the pixels given for image " + std::to_string(row) + " are not those asked for");
    }
    worker.run_on_array(decoded, shape.channels, shrink);
  } catch (const std::invalid_argument& error) {
    fail(row, error.what());
  }
  worker.trim();
}

void Batch::fail(size_t row, const char* reason) {
  sources[row].state = State::kSkipped;
  failures.push_back({row, reason});
}

void Batch::check_cancelled() const {
  if (options_.cancelled && options_.cancelled->load(std::memory_order_relaxed)) throw Cancelled();
}

}  // namespace pixelpipe::run
