#include "run/batch.h"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "run/decode.h"
#include "run/execute.h"
#include "run/exif.h"
#include "run/sample_types.h"

namespace pixelpipe::run {
namespace {

using codecs::Status;
using pixels::Image;
using State = Source::State;

constexpr size_t kFirstLook = 4 << 10;
constexpr uint8_t kJpegStart = 0xff;

Rect hull(const Rect& a, const Rect& b) {
  if (a.width == 0) return b;
  const int left = std::min(a.left, b.left), top = std::min(a.top, b.top);
  return {left, top, std::max(a.right(), b.right()) - left, std::max(a.bottom(), b.bottom()) - top};
}

char type_of(const codecs::Header& header, const Options& options) {
  return options.keeps_depth && header.deep_channels ? 'H' : 'B';
}

int channels_of(const codecs::Header& header, const Options& options) {
  if (options.channels) return options.channels == Options::kIds ? header.id_bytes : options.channels;
  return type_of(header, options) == 'H' ? header.deep_channels : header.channels;
}

// Makes `channels` of an image's bands where that takes no arithmetic: by leaving out alpha, or by repeating grey.
bool select_channels(pixels::Array& bands, int channels) {
  if (channels == 3 && bands.channels < 3) {
    bands.channel_stride = 0;
  } else if (channels != bands.channels && !(channels % 2 && channels + 1 == bands.channels)) {
    return false;
  }
  bands.channels = channels;
  return true;
}

// A mask's ids as a channel for each of their bytes, the highest first.
void split_ids(pixels::Array& ids) {
  ids.channels = static_cast<int>(ids.column_stride);
  ids.data += ids.channels - 1;
  ids.channel_stride = -1;
}

pixels::Array part_of(pixels::Array array, const Rect& part) {
  array.data += part.top * array.row_stride + part.left * array.column_stride;
  array.width = part.width, array.height = part.height;
  return array;
}

Rect within(const Rect& rect, const Rect& outer) {
  return {rect.left - outer.left, rect.top - outer.top, rect.width, rect.height};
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

  // The part of the source that the jobs need. Call it once.
  Rect trace(int shrink) {
    Rect region;
    for (size_t i = 0; i < count_; ++i) region = hull(region, views_[i].region = views_[i].plan.trace(shrink));
    return region;
  }

  // `array` holds just the region that was traced. A single channel may stand for all.
  void run_on_array(pixels::Array array, int channels, const Rect& region) {
    if (array.channel_stride == 0) array.channels = 1;
    if (!views_[0].plan.is_deep) {
      Image image = view(array, {0, 0, region.width, region.height}, canvas_);
      image.channels = channels;
      return finish(image, region);
    }
    if (array.channels == 1) array.channel_stride = 0;
    for (size_t i = 0; i < count_; ++i) {
      execute_deep(views_[i].plan, part_of(array, within(views_[i].region, region)), *views_[i].output, workspace_);
    }
  }

  bool run_on_segments(const Source& source, const SegmentFile& stored, const Options& options, const Rect& region) {
    const Segments& segments = *source.segments;
    const int64_t pixels = segments.pixels_for(region);
    if (pixels > options.max_pixels || static_cast<double>(pixels) * segments.bands > 4.0 * options.max_pixels) {
      return false;
    }
    pixels::Array bands = make_planes(segments.bands, region, sample_bytes(segments.type), samples_);
    if (!segment_reader_.read(segments, stored, region, const_cast<uint8_t*>(bands.data))) return false;
    if (options.channels == Options::kIds) split_ids(bands);
    if (!select_channels(bands, source.shape.channels)) return false;
    run_on_array(bands, source.shape.channels, region);
    return true;
  }

  bool run_on_file(const Source& source, const Content& content, const Options& options, int shrink) {
    const uint8_t* data = content.data;
    const size_t size = content.size;
    if (!data) return false;
    codecs::Header header;  // again, as the file may have changed
    const int channels = source.shape.channels;
    if (decoder_.probe(data, size, header) != Status::kOk || header.width != source.shape.size.width ||
        header.height != source.shape.size.height || channels_of(header, options) != channels ||
        type_of(header, options) != source.shape.type) {
      return false;
    }

    if (shrink > header.largest_shrink) shrink = 1;
    const Rect region = trace(shrink);
    if (source.shape.type == 'H') {
      pixels::Array samples;
      if (decode_samples(decoder_, data, size, header, region, samples_, samples) != Status::kOk) return false;
      return select_channels(samples, channels) && (run_on_array(samples, channels, region), true);
    }
    Image image;
    const Status status = options.channels == Options::kIds
                              ? decode_ids(decoder_, data, size, header, region, canvas_, image)
                              : decode_image(decoder_, data, size, header, region, shrink, channels, canvas_, image,
                                             options.seek_table.get());
    if (status != Status::kOk && !(status == Status::kDim && options.keep_dim)) return false;
    finish(image, region);
    return true;
  }

  void trim() {
    canvas_.trim(kKeptBytes);
    workspace_.trim(kKeptBytes);
    segment_reader_.trim(kKeptBytes);
    if (file.capacity() > kKeptBytes) file.release();
    if (samples_.capacity() > kKeptBytes) samples_.release();
  }

  Scratch<uint8_t> file;  // for one file at a time

 private:
  struct View {
    Plan plan;
    const Output* output;
    Rect region;
  };

  void finish(const Image& image, const Rect& region) {
    for (size_t i = 0; i < count_; ++i) {
      Image part = image;
      part.crop(within(views_[i].region, region));
      execute(views_[i].plan, part, *views_[i].output, workspace_);
    }
  }

  std::vector<View> views_;
  size_t count_ = 0;
  codecs::Decoder decoder_;
  SegmentReader segment_reader_;
  Scratch<uint8_t> samples_;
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

void Batch::open() {
  std::vector<FileSlice> slices(sources.size());
  for (size_t row = 0; row < sources.size(); ++row) slices[row] = std::move(sources[row].file);
  reader_.emplace(std::move(slices), options_.cancelled);
  for (size_t row = 0; row < sources.size(); ++row) {
    if (sources[row].state != State::kUnopened) continue;
    check_cancelled();
    sources[row].state = open(row) ? State::kEncoded : State::kForeign;
  }
}

bool Batch::open(size_t row) {
  Source& source = sources[row];
  for (size_t count = kFirstLook;;) {
    const Content start = source.bytes ? content(row) : reader_->start_of(row, count, Worker::of_this_thread().file);
    if (!start.data) return false;
    codecs::Header header;
    const Status status = codecs::probe(start.data, start.size, start.total, header);
    if (status == Status::kOk) return describe(source, start.data, start.size, header);
    if (has_segments(start.data, start.size)) {
      source.version = source.bytes ? FileVersion{} : OpenFile(reader_->slice(row)).version();
    }
    if (status != Status::kTruncated || start.size == start.total) return false;
    // A JPEG's header is enough, but a PNG may say at its very end which way up it is.
    count = start.data[0] == kJpegStart ? 8 * start.size : start.total;
  }
}

Content Batch::content(size_t row) {
  const Source& source = sources.at(row);
  if (source.bytes) return {source.bytes, source.size, source.size};
  return reader_ ? reader_->whole(row, Worker::of_this_thread().file) : Content{};
}

SegmentFile Batch::stored(size_t row) const {
  const Source& source = sources[row];
  return {source.bytes, source.size, &reader_->slice(row), source.version.value_or(FileVersion{})};
}

void Batch::release(size_t row) {
  if (reader_) reader_->release(row);
}

void Batch::skip(size_t row) {
  sources.at(row).state = State::kSkipped;
  release(row);
}

bool Batch::describe(Source& source, const uint8_t* data, size_t size, const codecs::Header& header) const {
  if (int64_t{header.width} * header.height > options_.max_pixels) return false;
  if (options_.deep_is_foreign && header.id_bytes > 1) return false;
  // Of a 16-bit mask in colour, the codecs give only the high bytes.
  if (options_.channels == Options::kIds && header.deep_channels > 1) return false;
  const char type = type_of(header, options_);
  const int channels = channels_of(header, options_);
  if (pixels::Array bands{nullptr, header.deep_channels}; type == 'H' && !select_channels(bands, channels))
    return false;
  source.shape = {{header.width, header.height}, channels, options_.exif ? orientation_of(data, size) : 1, type};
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
        const Rect region = worker.trace(1);
        worker.run_on_array(part_of(source.array, region), source.shape.channels, region);
      } else if (source.shape.is_in_parts) {
        const Rect region = worker.trace(1);
        if (!source.segments || !worker.run_on_segments(source, stored(row), options_, region)) {
          requests.push_back({row, 1, region});
        }
      } else if (source.state != State::kEncoded || !worker.run_on_file(source, content(row), options_, shrink)) {
        requests.push_back({row, shrink, {}});
      } else {
        release(row);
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
    const auto require = [row](bool holds) {
      if (!holds)
        throw std::logic_error("the pixels given for image " + std::to_string(row) + " are not those asked for");
    };
    require(shrink >= 1 && shrink <= worker.plan(jobs, row, shape, options_.draft));
    const Rect region = worker.trace(shrink);
    const Rect whole{0, 0, codecs::shrunk(shape.size.width, shrink), codecs::shrunk(shape.size.height, shrink)};
    const Rect& held = shape.is_in_parts ? region : whole;
    require(decoded.width == held.width && decoded.height == held.height &&
            (decoded.channels == shape.channels || decoded.channels == 1));
    worker.run_on_array(part_of(decoded, within(region, held)), shape.channels, region);
  } catch (const std::invalid_argument& error) {
    fail(row, error.what());
  }
  worker.trim();
}

void Batch::fail(size_t row, const char* reason) {
  skip(row);
  failures.push_back({row, reason});
}

void Batch::check_cancelled() const {
  if (options_.cancelled && options_.cancelled->load(std::memory_order_relaxed)) throw Cancelled();
}

}  // namespace pixelpipe::run
