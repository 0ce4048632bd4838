#include "codecs/jpeg/scans.h"

#include <algorithm>

#include "codecs/jpeg/kernels.h"

namespace pixelpipe::jpeg {
namespace {

// The lowest bit of each coefficient that the scans so far have given.
class Progress {
 public:
  Progress() {
    for (auto& bits : bits_) bits.fill(kNone);
  }

  // Returns false unless the scan takes up where the earlier ones left off.
  bool add(const Scan& scan) {
    for (int i = 0; i < scan.count; ++i) {
      auto& bits = bits_[scan.components[i]];
      if (scan.first > 0 && bits[0] == kNone) return false;
      for (int k = scan.first; k <= scan.last; ++k) {
        if (bits[k] != (scan.known_bit ? scan.known_bit : kNone)) return false;
        bits[k] = scan.low_bit;
      }
    }
    return true;
  }

  // Where any of the first ten coefficients lacks bits, Pillow guesses at them from the blocks around.
  bool is_sharp(int components) const {
    return std::all_of(bits_, bits_ + components,
                       [](const auto& bits) { return std::count(bits.begin(), bits.begin() + 10, 0) == 10; });
  }

 private:
  static constexpr int8_t kNone = -1;
  std::array<int8_t, kBlockSize> bits_[kMaxComponents];
};

}  // namespace

Status Scans::load(const uint8_t* file, size_t size, Parser& parser, const Frame& frame) {
  list_.clear();
  bounds_.assign(1, 0);
  bytes_.reserve(size + kSlack);
  Progress progress;
  while (parser.scan().count) {
    if (list_.size() == kMaxCount) return Status::kUnsupported;
    if (!progress.add(parser.scan())) return Status::kCorrupt;
    list_.push_back(describe(parser.scan(), frame));
    const uint8_t* in = file + frame.scan_offset;
    if (const Status status = copy(list_.back(), in, file + size); status != Status::kOk) return status;
    if (const Status status = parser.read_on(in - file); status != Status::kOk) return status;
  }
  std::fill_n(bytes_.data() + bounds_.back() / 8, kSlack, 0);
  return progress.is_sharp(frame.components) ? Status::kOk : Status::kUnsupported;
}

StoredScan Scans::describe(const Scan& scan, const Frame& frame) const {
  StoredScan stored = {scan, {}, frame.mcus_across, frame.mcus_down, 0, bounds_.size() - 1};
  for (int i = 0; i < scan.count; ++i) {
    const Component& component = frame.component[scan.components[i]];
    stored.codes[i] = scan.first ? component.ac : component.dc;
    if (scan.count > 1) continue;
    stored.across = shrunk(frame.width * component.across, 8 * frame.max_across);
    stored.down = shrunk(frame.height * component.down, 8 * frame.max_down);
  }
  stored.interval = frame.restart_interval ? frame.restart_interval : stored.across * stored.down;
  return stored;
}

Status Scans::copy(const StoredScan& scan, const uint8_t*& in, const uint8_t* end) {
  const int intervals = shrunk(scan.across * scan.down, scan.interval);
  for (int interval = 0;; ++interval) {
    uint8_t* out = bytes_.data() + bounds_.back() / 8;
    kernels().unstuff(in, end, out);
    bounds_.push_back(8 * static_cast<uint64_t>(out - bytes_.data()));
    if (interval + 1 == intervals) return Status::kOk;
    while (in < end && *in == 0xFF) ++in;
    if (in == end) return Status::kTruncated;
    if (*in++ != kRestart0 + interval % 8) return Status::kCorrupt;
  }
}

}  // namespace pixelpipe::jpeg
