#include "tests/any_batch.h"

#include <unistd.h>

#include <climits>
#include <cmath>
#include <cstdio>
#include <stdexcept>

#include "run/batch.h"
#include "run/sample_types.h"
#include "tests/jpeg_encoder.h"
#include "tests/png_encoder.h"

namespace pixelpipe::testing {
namespace {

using State = run::Source::State;

constexpr int kMostPixels = 1 << 16;

class Choices {
 public:
  explicit Choices(const uint8_t* bytes) : bytes_(bytes) {}

  int below(size_t count) { return bytes_[next_++ % kChoiceBytes] % count; }

  // Mostly what some step accepts, and sometimes what none does.
  double number() {
    constexpr double kOdd[] = {-1, -37, 0.5, -0.25, 1.75, 1e-3, 1e-300, 1e9, -1e19, 1e39, 0x1p31, NAN};
    const int choice = below(256);
    return choice < 130 ? choice % 4 : choice < 220 ? choice - 126 : kOdd[choice % std::size(kOdd)];
  }

 private:
  const uint8_t* bytes_;
  size_t next_ = 0;
};

// What a program makes, if the plan takes it.
bool find_output(const run::Program& program, const run::Shape& shape, run::Output& output) {
  output = {nullptr, false, shape.channels, shape.size.height, shape.size.width};
  for (const run::Step& step : program.steps) {
    output.is_float |= step.operation->kind == run::Kind::kToFloat;
    output.is_half |= step.operation->kind == run::Kind::kToHalf;
  }
  output.type = output.is_half ? 'e' : output.is_float ? 'f' : shape.type;
  for (int attempt = 0; attempt < 2; ++attempt) {
    run::Plan plan;
    try {
      plan.build(program, 0, shape, output);
      return output.height * output.width <= kMostPixels;
    } catch (const std::invalid_argument&) {
      if (plan.actions.empty()) return false;
      output.channels = plan.actions.back().channels;
      output.height = plan.actions.back().out.height;
      output.width = plan.actions.back().out.width;
    }
  }
  return false;
}

// Steps of any operation with any arguments, less those that the plan refuses.
run::Job choose_job(Choices& choices, const run::Shape& shape) {
  run::Job job{{shape.channels, {}}, {{}}};
  find_output(job.program, shape, job.outputs[0]);
  for (int left = choices.below(10); left > 0; --left) {
    run::Step step{&run::operations()[choices.below(run::operations().size())], {}, {}};
    for (int count = 9 + 2 * choices.below(2); count > 0; --count) step.arguments.emplace_back(choices.number());
    step.constants.assign(job.outputs[0].channels * ((choices.below(4) + 1) / 2), 0);
    for (float& constant : step.constants) constant = 1.0f + choices.below(255);
    job.program.steps.push_back(step);
    run::Output output;
    if (find_output(job.program, shape, output)) {
      job.outputs[0] = output;
    } else {
      job.program.steps.pop_back();
    }
  }
  return job;
}

// Each job's output, of its exact size. There are none if the image is foreign.
std::vector<Bytes> results(run::Batch& batch, std::vector<run::Job> jobs) {
  std::vector<Bytes> outputs;
  for (run::Job& job : jobs) {
    run::Output& output = job.outputs[0];
    const size_t bytes = run::sample_bytes(output.type);
    output.data = outputs.emplace_back(output.channels * output.height * output.width * bytes).data();
  }
  return batch.run(jobs).empty() && batch.failures.empty() ? outputs : std::vector<Bytes>{};
}

// Segments that follow the first four bytes of a file, and each other. A deflated one has room for one stored block.
run::Segments choose_segments(Choices& choices) {
  constexpr std::string_view kTypes = "BBBHHhff?bIiqQde";
  run::Segments segments;
  segments.type = kTypes[choices.below(kTypes.size())];
  segments.is_big_endian = choices.below(2);
  segments.width = 1 + choices.below(40), segments.height = 1 + choices.below(40);
  segments.is_tiled = choices.below(2);
  segments.segment_width = segments.is_tiled ? 4 + choices.below(20) : segments.width;
  segments.segment_height = 1 + choices.below(20);
  segments.segment_bands = 1 + choices.below(5);
  segments.bands = segments.segment_bands * (1 + choices.below(2));
  segments.is_deflated = choices.below(2);
  segments.predictor = segments.is_deflated ? 1 + choices.below(3) : 1;
  const int row_bytes = segments.segment_width * segments.segment_bands * run::sample_bytes(segments.type);
  const int sparse = 2 + choices.below(30);
  int64_t offset = 4;
  for (int band = 0; band < segments.bands; band += segments.segment_bands) {
    for (int top = 0; top < segments.height; top += segments.segment_height) {
      const int rows = std::min(segments.segment_height, segments.is_tiled ? INT_MAX : segments.height - top);
      for (int left = 0; left < segments.width; left += segments.segment_width) {
        segments.offsets.push_back(offset);
        segments.sizes.push_back(segments.offsets.size() % sparse ? rows * row_bytes + 11 * segments.is_deflated : 0);
        offset += segments.sizes.back();
      }
    }
  }
  segments.check();
  return segments;
}

Bytes random_segments(const run::Segments& segments, Random& random) {
  Bytes file = {'I', 'I', '*', 0};
  for (const int64_t size : segments.sizes) {
    if (size == 0) continue;
    Bytes samples(size - 11 * segments.is_deflated);
    for (uint8_t& byte : samples) byte = static_cast<uint8_t>(random.next());
    if (segments.is_deflated) samples = zlib_stream(samples);
    file.insert(file.end(), samples.begin(), samples.end());
  }
  return file;
}

// Puts a file between other bytes of a temporary one.
run::FileSlice in_archive(const Bytes& file) {
  static std::FILE* const archive = std::tmpfile();
  Bytes bytes(file.size() + 16, 0xff);
  std::copy(file.begin(), file.end(), bytes.begin() + 7);
  if (!archive || ::pwrite(::fileno(archive), bytes.data(), bytes.size(), 0) < 0) throw std::runtime_error("no disk");
  return {"", ::fileno(archive), {}, 7, static_cast<int64_t>(file.size())};
}

}  // namespace

const char* find_batch_fault(const Bytes& input, size_t& steps) {
  if (input.size() <= kChoiceBytes) return nullptr;
  const Bytes file(input.begin(), input.end() - kChoiceBytes);
  Choices choices(&*(input.end() - kChoiceBytes));
  const run::Segments segments = choose_segments(choices);
  constexpr int kChannels[] = {3, 3, 1, 4, 0, run::Options::kIds};
  run::Options options;
  options.channels = kChannels[choices.below(std::size(kChannels))];
  options.draft = choices.below(4) == 0 && options.channels != run::Options::kIds;
  options.max_pixels = kMostPixels;
  options.keeps_depth = choices.below(2) && options.channels != run::Options::kIds;
  if (run::has_segments(file.data(), file.size())) options.channels = 0;

  run::Batch from_memory(options), from_file(options);
  run::Source& source = from_memory.sources.emplace_back();
  source.bytes = file.data();
  source.size = file.size();
  from_file.sources.emplace_back().file = in_archive(file);
  for (run::Batch* batch : {&from_memory, &from_file}) {
    batch->sources[0].state = State::kUnopened;
    batch->open();
    if (run::Source& own = batch->sources[0]; own.version) {
      own.segments = &segments;
      own.shape = {{segments.width, segments.height}, segments.bands, 1, segments.type, true};
    }
  }
  if (from_file.sources[0].state != source.state) return "a file opens otherwise than its bytes";
  if (source.state != State::kEncoded && !source.segments) return nullptr;

  // Random files have no EXIF, which has a test of its own.
  source.shape.orientation = from_file.sources[0].shape.orientation = 1 + choices.below(8);
  const run::Shape shape = source.shape;
  const std::vector<run::Job> jobs = {choose_job(choices, shape), choose_job(choices, shape)};
  const std::vector<Bytes> outputs = results(from_memory, jobs);
  if (results(from_file, jobs) != outputs) return "a file gives other pixels than its bytes";
  if (outputs.empty() || options.draft) return nullptr;

  const int width = shape.size.width, height = shape.size.height;
  source.shape.orientation = 1;
  run::Job copying{{shape.channels, {}}, {{}}};
  find_output(copying.program, source.shape, copying.outputs[0]);
  const std::vector<Bytes> whole = results(from_memory, {copying});
  const int bytes = run::sample_bytes(shape.type);
  if (whole.empty()) return nullptr;  // the damage lies outside the region
  const uint8_t* const data = whole[0].data();
  for (size_t i = 0; i < jobs.size(); ++i) {
    run::Batch from_array({});
    from_array.sources.emplace_back().set_pixels({data, shape.channels, height, width, height * width * bytes,
                                                  width * bytes, bytes, data, data + whole[0].size()});
    from_array.sources[0].shape = shape;
    if (results(from_array, {jobs[i]}) != std::vector<Bytes>{outputs[i]}) return "a region differs from the whole";
    steps += jobs[i].program.steps.size();
  }
  return nullptr;
}

Bytes random_batch(Random& random) {
  JpegSpec spec = random_spec(70, random);
  const int kind = random.between(0, 5);
  spec.progressive = kind == 1;
  Bytes choice_bytes(kChoiceBytes);
  for (uint8_t& byte : choice_bytes) byte = static_cast<uint8_t>(random.next());
  Choices choices(choice_bytes.data());
  Bytes input = kind == 0   ? encode(random_png_spec(40, random), random).file
                : kind >= 4 ? random_segments(choose_segments(choices), random)
                            : encode(spec, random).file;
  input.insert(input.end(), choice_bytes.begin(), choice_bytes.end());
  return input;
}

}  // namespace pixelpipe::testing
