// What a codec notes about a file, so that it can go straight to a region when it meets that file again.
//
// Notes are found by a hash of all of a file's bytes, so a file that has changed finds none. They lie in memory that
// forked processes share, and are read and written without a lock, so any of those may die at any moment.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace pixelpipe::codecs {

class SeekTable {
 public:
  using Word = std::atomic<uint64_t>;

  // A file's notes. A word is 0 until it is set.
  struct Notes {
    Word* words = nullptr;
    int count = 0;
  };

  // It never holds more than `limit` bytes, and takes them from the system as it fills. Throws std::bad_alloc.
  explicit SeekTable(size_t limit);
  ~SeekTable();
  SeekTable(const SeekTable&) = delete;
  SeekTable& operator=(const SeekTable&) = delete;

  // The room is shared evenly among this many files, from now on.
  void expect(uint64_t files);
  // The most words that a new file should ask for.
  int share() const { return share_.load(std::memory_order_relaxed); }

  // The notes of a file. One that is new gets `count` words, or none if the table is full. Nothing is ever removed:
  // as each epoch reads every file once, the files that came first are as good to keep as any.
  Notes find(const uint8_t* data, size_t size, int count);

  size_t bytes_used() const;

 private:
  using Key = std::array<uint64_t, 2>;
  static constexpr size_t kHashBlock = 2048;

  Key hash(const uint8_t* data, size_t size) const;

  // The number of words that are in use; the first entry of each bucket; and the entries.
  Word* words_;
  size_t capacity_;
  size_t buckets_;
  std::atomic<int> share_{0};
  uint32_t secret_[kHashBlock / 2];  // random, so that nobody can make two files with one hash
};

}  // namespace pixelpipe::codecs
