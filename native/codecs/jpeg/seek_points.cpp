#include "codecs/jpeg/seek_points.h"

#include <algorithm>

namespace pixelpipe::jpeg {
namespace {

// A point is one word: its position, over three predictors.
constexpr int kPredictorBits = 12, kPredicted = 3;
constexpr int kPredictorBias = 1 << (kPredictorBits - 1);
constexpr size_t kMaxBytes = (size_t{1} << (64 - kPredicted * kPredictorBits)) / 8;

// Closer points would cost more to note than they save.
constexpr size_t kBytesPerPoint = 384;
constexpr int kMaxPerRow = 32;
constexpr int kMinColumnStep = 2;
constexpr int kMinPoints = 8;
constexpr int kMinColumns = 8;  // which also keeps restart markers as rare as Lanes::position_before needs
constexpr double kMaxShareWanted = 0.95;

// 0 for a point that no picture has.
uint64_t pack(uint64_t position, const Predictors& predictors) {
  for (int c = 0; c < kPredicted; ++c) {
    if (std::abs(predictors[c]) >= kPredictorBias) return 0;
    position = position << kPredictorBits | (predictors[c] + kPredictorBias);
  }
  return position;
}

SeekPoint unpack(uint64_t word) {
  SeekPoint point = {};
  for (int c = kPredicted - 1; c >= 0; --c, word >>= kPredictorBits) {
    point.predictors[c] = static_cast<int>(word % (1 << kPredictorBits)) - kPredictorBias;
  }
  point.position = word;
  return point;
}

}  // namespace

void SeekPoints::start(codecs::SeekTable* table, const uint8_t* file, size_t size, const Frame& frame,
                       const Bitstream& stream, const Rect& wanted) {
  frame_ = &frame;
  stream_ = &stream;
  notes_ = {};
  count_ = 0;
  unplaced_ = unpredicted_ = INT_MAX;
  // An excerpt could not leave out a restart marker that lies inside a row.
  if (!table || frame.components > kPredicted || frame.mcus_across < kMinColumns || stream.size() >= kMaxBytes ||
      frame.restart_interval % frame.mcus_across || wanted.width * wanted.height > kMaxShareWanted * frame.mcus()) {
    return;
  }
  const size_t points = stream.size() / kBytesPerPoint;
  if (points < kMinPoints) return;
  if (const int most = table->share_of(points); most >= kMinPoints) lay_out(most);
  notes_ = table->find(file, size, count_);
  count_ = 0;
  if (notes_.words) lay_out(notes_.count);
}

// The finest grid of at most so many points. Point 0 is the start, so it needs no word and is not counted.
void SeekPoints::lay_out(int most) {
  const int across = frame_->mcus_across, down = frame_->mcus_down;
  row_step_ = shrunk(down, most);
  column_step_ = std::max(kMinColumnStep, shrunk(across, std::clamp(most / down, 1, kMaxPerRow)));
  per_row_ = shrunk(across, column_step_);
  count_ = shrunk(down, row_step_) * per_row_;
}

int SeekPoints::mcu_of(int point) const {
  return std::min(point / per_row_ * row_step_ * frame_->mcus_across + point % per_row_ * column_step_, frame_->mcus());
}

int SeekPoints::point_after(int mcu) const {
  const int period = row_step_ * frame_->mcus_across;
  return mcu / period * per_row_ + std::min(shrunk(mcu % period, column_step_), per_row_);
}

std::optional<SeekPoint> SeekPoints::noted(int point) const {
  const uint64_t word = point < 1 || point > count_ ? 0 : notes_.words[point - 1].load(std::memory_order_relaxed);
  const SeekPoint found = unpack(word);
  if (!word || found.position > uint64_t{stream_->size()} * 8) return {};
  return found;
}

std::optional<SeekPoint> SeekPoints::start_at(int point) const {
  const int mcu = mcu_of(point), interval = frame_->interval_mcus();
  if (mcu % interval) return noted(point);
  return SeekPoint{uint64_t{stream_->start_of(mcu / interval)} * 8, {}};
}

std::optional<Span> SeekPoints::cut(const Rect& wanted, size_t slack, Bitstream& excerpt) {
  if (!count_) return {};
  const int first = wanted.left / column_step_, end = shrunk(wanted.right(), column_step_);
  if (end - first == per_row_) return {};
  starts_.clear();
  uint64_t reached = 0;
  for (int row = wanted.top; row < wanted.bottom(); ++row) {
    const std::optional<SeekPoint> from = start_at(row * per_row_ + first), to = noted(row * per_row_ + end);
    if (!from || !to || from->position < reached || to->position <= from->position) break;
    // Damage that is beside the region counts as it would with no points, so the rest of the row must have been passed.
    if (row + 1 < wanted.bottom() && !noted((row + 1) * per_row_)) break;
    if (starts_.empty()) excerpt.begin_excerpt(*stream_, slack);
    excerpt.append(*stream_, from->position, reached = to->position);
    starts_.push_back(from->predictors);
  }
  if (starts_.empty()) return {};
  excerpt.end_excerpt(slack);
  const int left = first * column_step_, width = std::min(end * column_step_, frame_->mcus_across) - left;
  const Rect mcus = {left, wanted.top, width, static_cast<int>(starts_.size())};
  return Span{mcus, mcus.top * width, mcus.bottom() * width, 0, uint64_t{excerpt.size()} * 8, true, starts_.data()};
}

Span SeekPoints::seek(const Rect& wanted) {
  const int across = frame_->mcus_across, begin = wanted.top * across + wanted.left;
  const int interval = begin / frame_->interval_mcus();
  starts_.assign(1, {});
  Span span = {{0, wanted.top, across, wanted.height},
               interval * frame_->interval_mcus(),
               frame_->mcus(),
               uint64_t{stream_->start_of(interval)} * 8,
               uint64_t{stream_->size()} * 8,
               false,
               starts_.data()};
  if (!count_) return span;

  for (int point = point_after(begin + 1) - 1; mcu_of(point) > span.first; --point) {
    const std::optional<SeekPoint> found = noted(point);
    if (!found) continue;
    span.first = mcu_of(point);
    span.from = found->position;
    starts_[0] = found->predictors;
    break;
  }
  const int after = point_after((wanted.bottom() - 1) * across + wanted.right());
  if (const std::optional<SeekPoint> found = noted(after); found && found->position > span.from) {
    span.last = mcu_of(after);
    span.to = found->position;
  }

  first_new_ = point_after(span.first + 1);
  while (noted(first_new_)) ++first_new_;
  new_positions_.clear();
  new_predictors_.clear();
  unplaced_ = unpredicted_ = mcu_to_note(0);
  return span;
}

int SeekPoints::mcu_to_note(size_t nth) const {
  const int point = first_new_ + static_cast<int>(nth);
  return point <= count_ ? mcu_of(point) : INT_MAX;
}

void SeekPoints::note_position(uint64_t position) {
  new_positions_.push_back(position);
  unplaced_ = mcu_to_note(new_positions_.size());
}

void SeekPoints::note_predictors(const Predictors& predictors) {
  new_predictors_.push_back(predictors);
  unpredicted_ = mcu_to_note(new_predictors_.size());
}

void SeekPoints::keep_noted() {
  for (size_t i = 0; count_ && i < std::min(new_positions_.size(), new_predictors_.size()); ++i) {
    notes_.words[first_new_ + i - 1].store(pack(new_positions_[i], new_predictors_[i]), std::memory_order_relaxed);
  }
}

}  // namespace pixelpipe::jpeg
