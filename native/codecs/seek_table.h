// What a codec notes about a file, so that it can go straight to a region when it meets that file again.
//
// Notes are found by a hash of all of a file's bytes, so a file that has changed finds none. They lie in memory that
// processes share, and are read and written without a lock, so any of those may die at any moment.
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

  using Seed = std::array<uint32_t, 4>;

  // It never holds more than `limit` bytes, and takes them from the system as it fills. They are those of a file of
  // zeros, if a descriptor is given; all who share it must give one seed. Throws std::bad_alloc.
  explicit SeekTable(size_t limit, const Seed& seed = {}, int descriptor = -1);
  ~SeekTable();
  SeekTable(const SeekTable&) = delete;
  SeekTable& operator=(const SeekTable&) = delete;

  // How many words a new file should ask for, if it would like so many. They get fewer as the table fills, so that a
  // set many times its size still fits.
  int share_of(size_t wanted) const;

  // The notes of a file. One that is new gets `count` words, or none if that is 0 or the table is full. Nothing is ever
  // removed: as each epoch reads every file once, the files that came first are as good to keep as any.
  Notes find(const uint8_t* data, size_t size, int count);

  size_t bytes_used() const;

 private:
  static constexpr size_t kHashBlock = 2048;

  uint64_t hash(const uint8_t* data, size_t size) const;

  size_t room() const { return capacity_ - 1 - buckets_; }

  // The number of words that entries take; the first entry of each bucket; and the entries.
  Word* words_;
  size_t capacity_;
  size_t buckets_;
  uint32_t secret_[kHashBlock / 4];  // random, so that nobody can make two files with one hash
};

}  // namespace pixelpipe::codecs
