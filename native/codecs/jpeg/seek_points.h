// Places in a baseline JPEG's bit stream from which decoding can start, noted as it first passes them.
//
// A point is noted only once all the codes that lead to it have proved right. So skipping those changes no result.
#pragma once

#include <climits>
#include <optional>
#include <vector>

#include "codecs/jpeg/bitstream.h"
#include "codecs/seek_table.h"

namespace pixelpipe::jpeg {

using Predictors = std::array<int, kMaxComponents>;

struct SeekPoint {
  uint64_t position;  // in bits, just after the MCU before it
  Predictors predictors;
};

// The MCUs that some tokens hold. They are numbered row by row, as if the image had only these columns.
struct Span {
  Rect mcus;                // of the rows, only those that are to be painted
  int first, last;          // the MCUs that begin at these two positions; the last is only a guide to reading ahead
  uint64_t from, to;        // in bits
  bool is_excerpt = false;  // then there is no restart marker, and each row has predictors of its own
  const Predictors* predictors;
};

// One file's points. They lie on a grid: a few in each row of MCUs, or one in every few rows, and one at the end.
class SeekPoints {
 public:
  // `table` may be null. Then, or if points would not pay, it knows only the restart markers.
  void start(codecs::SeekTable* table, const uint8_t* file, size_t size, const Frame& frame, const Bitstream& stream,
             const Rect& wanted);

  // Joins the wanted parts of as many rows as are known, from the top of `wanted`, into `excerpt`. Does nothing if that
  // would leave out no column.
  std::optional<Span> cut(const Rect& wanted, size_t slack, Bitstream& excerpt);

  // From the nearest point before `wanted`, in the file's own stream. The points that follow are to be noted.
  Span seek(const Rect& wanted);

  // The MCU of the next point that lacks its position, or its predictors. Each is INT_MAX if there is none.
  int next_unplaced() const { return unplaced_; }
  int next_unpredicted() const { return unpredicted_; }
  void note_position(uint64_t position);
  void note_predictors(const Predictors& predictors);
  // Call it once the span has been decoded without fault.
  void keep_noted();

 private:
  void lay_out(int most);
  int mcu_of(int point) const;
  int point_after(int mcu) const;  // the first at or after it
  int mcu_to_note(size_t nth) const;
  std::optional<SeekPoint> noted(int point) const;
  // Differs from `noted` at the start of a restart interval, which lies after the marker and is always known.
  std::optional<SeekPoint> start_at(int point) const;

  const Frame* frame_ = nullptr;
  const Bitstream* stream_ = nullptr;
  codecs::SeekTable::Notes notes_;
  int per_row_ = 1, column_step_ = 1, row_step_ = 1, count_ = 0;
  std::vector<Predictors> starts_;  // of the latest span

  int first_new_ = 0;  // the point that these two lists start with
  std::vector<uint64_t> new_positions_;
  std::vector<Predictors> new_predictors_;
  int unplaced_ = INT_MAX, unpredicted_ = INT_MAX;
};

}  // namespace pixelpipe::jpeg
