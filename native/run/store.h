// The files of the decoded cache: arrays of bytes under 128-bit keys, in a folder that processes share.
//
// A segment is a file of entries, which one writer fills and never changes. `index` is a list of (key, segment,
// offset). Nothing in either is trusted: an entry is served only if its own header has the key, and its checksum has
// been found right by this process. So a crash, a full disk or a power cut can lose entries, and cannot change one.
// Python decides where segments go and when they are removed (pixelpipe.cache.segments).
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "run/identity.h"

namespace pixelpipe::run {

// A contiguous array with one to three axes.
struct Stored {
  const uint8_t* data = nullptr;  // null if it was not found
  size_t axes = 0;
  size_t shape[3] = {1, 1, 1};
  std::shared_ptr<void> owner;

  size_t size() const { return shape[0] * shape[1] * shape[2]; }
};

// Any thread may call it, but the child of a fork needs one of its own.
class Store {
 public:
  // Entries start at multiples of this, with a header of this size.
  static constexpr size_t kBlock = 64;

  explicit Store(std::string folder) : folder_(std::move(folder)) {}

  std::vector<Stored> find(const std::vector<Identity>& keys);

  // Writes entries one after another from `offset` of a segment, and then lists them. Throws std::system_error.
  void add(int descriptor, uint32_t segment, size_t offset, const std::vector<Identity>& keys,
           const std::vector<Stored>& arrays);

 private:
  struct Record {
    uint64_t key = 0;  // half of it; 0 in an empty slot
    uint32_t segment = 0;
    uint32_t block = 0;  // in memory, the top bit says that the checksum was right
  };
  class Segment;

  void read_index();
  void append_to_index(const std::vector<Record>& records) const;
  Record& slot_of(uint64_t key);
  void insert(const Record& record);
  std::shared_ptr<Segment> segment(uint32_t number);

  const std::string folder_;
  std::mutex mutex_;
  std::vector<Record> slots_ = std::vector<Record>(64);  // open addressing; a power of two
  size_t count_ = 0;
  uint64_t index_inode_ = 0, index_read_ = 0;
  std::unordered_map<uint32_t, std::shared_ptr<Segment>> segments_;
};

}  // namespace pixelpipe::run
