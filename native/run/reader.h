// The files of one batch, each opened once.
//
// While storage answers at once, the calling thread reads each file when it needs it. When storage is slow, other
// threads read the files after that one, many at a time. docs/fast-storage.md states the bounds.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <vector>

#include "common/scratch.h"
#include "run/file.h"

namespace pixelpipe::run {

struct Cancelled : std::exception {};

// The first `size` bytes of a file of `total`. `data` is null if the file is empty or cannot be read.
struct Content {
  const uint8_t* data = nullptr;
  size_t size = 0;
  size_t total = 0;
};

// For one thread at a time, which should ask for the files in order. Throws Cancelled, MachineFault and std::bad_alloc.
class Reader {
 public:
  // What read-ahead may hold of one batch's files, and of all in the process.
  static constexpr size_t kBatchBytes = 64 << 20;
  static constexpr size_t kProcessBytes = 1 << 30;

  // A slice with neither a path nor a descriptor is left alone.
  explicit Reader(std::vector<FileSlice> slices, const std::atomic<bool>* cancelled = nullptr,
                  size_t budget = kBatchBytes);
  ~Reader();
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  // Both give memory that lasts until `release`, or else lies in `scratch`.
  // At least `count` bytes of a file that will be wanted whole later.
  Content start_of(size_t row, size_t count, Scratch<uint8_t>& scratch);
  Content whole(size_t row, Scratch<uint8_t>& scratch);

  // Whether a file is large, and of a format that is read by region. Only the start of such a file is read ahead.
  bool is_segmented(size_t row);

  const FileSlice& slice(size_t row) const;

  // Closes a file, and makes room for those after it. It can still be read again.
  void release(size_t row);

 private:
  struct Shared;

  Content read(size_t row, size_t count, bool keep, Scratch<uint8_t>& scratch);
  void wait_for(size_t row);
  void call_threads(size_t wanted);
  bool is_orphan() const;

  std::shared_ptr<Shared> shared_;  // with the reading threads, which may be stuck in a read when this has gone
  const std::atomic<bool>* cancelled_;
  unsigned forks_;
  bool is_ahead_ = false;
  size_t next_large_ = 0;
  Scratch<uint8_t> first_files_;
  size_t first_bytes_ = 0;
};

}  // namespace pixelpipe::run
