#include "run/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <system_error>
#include <unordered_set>

#include "pixels/keys.h"

namespace pixelpipe::run {
namespace {

constexpr uint32_t kChecked = 1u << 31;

struct Header {
  Identity key;
  uint64_t axes;
  uint64_t shape[3];
  uint64_t checksum;
  uint64_t unused;
};
static_assert(sizeof(Header) == Store::kBlock);

// Fletcher's sums on eight lanes, which runs at the speed of memory. Each word's top half is added in again, where it
// can carry.
uint64_t checksum_of(const Stored& array) {
  constexpr size_t kLanes = 8;
  uint64_t sums[kLanes] = {}, totals[kLanes] = {}, result = array.axes;
  const size_t size = array.size();
  size_t at = 0;
  for (; at + 8 * kLanes <= size; at += 8 * kLanes) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      uint64_t word;
      std::memcpy(&word, array.data + at + 8 * lane, 8);
      totals[lane] += sums[lane] += word + (word >> 32);
    }
  }
  for (; at < size; ++at) result = pixels::fold(result, array.data[at]);
  for (size_t lane = 0; lane < kLanes; ++lane) result = pixels::fold(pixels::fold(result, sums[lane]), totals[lane]);
  for (size_t side : array.shape) result = pixels::fold(result, side);
  return result;
}

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags) : number(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  ~Descriptor() {
    if (number >= 0) ::close(number);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  const int number;
};

[[noreturn]] void throw_errno() { throw std::system_error(errno, std::generic_category()); }

void write_all(int descriptor, const void* data, size_t size, size_t offset) {
  for (size_t done = 0; done < size;) {
    const size_t count = std::min<size_t>(size - done, 1 << 30);
    const ssize_t written = ::pwrite(descriptor, static_cast<const char*>(data) + done, count, offset + done);
    if (written < 0 && errno != EINTR) throw_errno();
    if (written > 0) done += written;
  }
}

}  // namespace

// A mapped segment. The mapping keeps a shared lock, which tells other processes not to remove the file.
class Store::Segment {
 public:
  explicit Segment(std::string path) : path_(std::move(path)) {
    const Descriptor file(path_, O_RDONLY);
    struct stat status;
    if (file.number < 0 || ::fstat(file.number, &status) != 0) return;
    void* data = ::mmap(nullptr, status.st_size, PROT_READ, MAP_SHARED, file.number, 0);
    if (data == MAP_FAILED) return;
    data_ = static_cast<uint8_t*>(data);
    size = mapped_ = status.st_size;
    ::flock(file.number, LOCK_SH | LOCK_NB);
    ::futimens(file.number, nullptr);  // the least recently used go first
  }

  ~Segment() {
    if (data_) ::munmap(data_, mapped_);
  }

  bool is_mapped() const { return data_; }

  // Touching a page past the end of a file that was cut short would kill the process.
  void measure() {
    struct stat status;
    if (::stat(path_.c_str(), &status) == 0) size = std::min<size_t>(size, status.st_size);
  }

  // Has the system start to read, so that the waits of a batch overlap.
  void expect(size_t offset, size_t count) const {
    static const size_t page = ::sysconf(_SC_PAGESIZE);
    ::madvise(data_ + offset / page * page, count + offset % page, MADV_WILLNEED);
  }

  const uint8_t* at(size_t offset) const { return data_ + offset; }

  std::atomic<size_t> size{0};

 private:
  const std::string path_;
  uint8_t* data_ = nullptr;
  size_t mapped_ = 0;
};

std::vector<Stored> Store::find(const std::vector<Identity>& keys) {
  struct Place {
    Record record;
    std::shared_ptr<Segment> segment;
    size_t offset = 0;
    uint64_t checksum = 0;
  };
  std::vector<Place> places(keys.size());
  {
    const std::lock_guard lock(mutex_);
    read_index();
    for (size_t i = 0; i < keys.size(); ++i) {
      const Record& record = slot_of(keys[i][0]);
      if (record.key) places[i] = {record, segment(record.segment), (record.block & ~kChecked) * kBlock};
    }
  }
  std::unordered_set<Segment*> measured;
  for (Place& place : places) {
    if (!place.segment) continue;
    if (measured.insert(place.segment.get()).second) place.segment->measure();
    if (place.offset + kBlock > place.segment->size) {
      place.segment.reset();
    } else {
      place.segment->expect(place.offset, kBlock);
    }
  }

  std::vector<Stored> found(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    Place& place = places[i];
    if (!place.segment) continue;
    Header header;
    std::memcpy(&header, place.segment->at(place.offset), kBlock);
    uint64_t size = 1;
    bool is_sound = header.key == keys[i] && header.axes >= 1 && header.axes <= 3;
    for (size_t axis = 0; axis < 3; ++axis) {
      is_sound &= !__builtin_mul_overflow(size, header.shape[axis], &size);
      is_sound &= axis < header.axes || header.shape[axis] == 1;
    }
    if (!is_sound || size > place.segment->size || place.offset + kBlock + size > place.segment->size) continue;
    place.segment->expect(place.offset + kBlock, size);
    place.checksum = header.checksum;
    found[i] = {place.segment->at(place.offset + kBlock),
                header.axes,
                {header.shape[0], header.shape[1], header.shape[2]},
                place.segment};
  }

  for (size_t i = 0; i < keys.size(); ++i) {
    const Record& record = places[i].record;
    if (!found[i].data || record.block & kChecked) continue;
    if (checksum_of(found[i]) != places[i].checksum) {
      found[i] = {};
      continue;
    }
    const std::lock_guard lock(mutex_);
    insert({record.key, record.segment, record.block | kChecked});
  }
  return found;
}

void Store::add(int descriptor, uint32_t segment, size_t offset, const std::vector<Identity>& keys,
                const std::vector<Stored>& arrays) {
  std::vector<Record> records;
  for (size_t i = 0; i < keys.size(); ++i) {
    const Stored& array = arrays.at(i);
    const Header header{keys[i], array.axes, {array.shape[0], array.shape[1], array.shape[2]}, checksum_of(array), 0};
    write_all(descriptor, &header, kBlock, offset);
    write_all(descriptor, array.data, array.size(), offset + kBlock);
    records.push_back({keys[i][0], segment, static_cast<uint32_t>(offset / kBlock)});
    offset += (array.size() + 2 * kBlock - 1) / kBlock * kBlock;
  }
  append_to_index(records);
  const std::lock_guard lock(mutex_);
  for (const Record& record : records) insert({record.key, record.segment, record.block | kChecked});
}

// A record that a full disk left incomplete is written over.
void Store::append_to_index(const std::vector<Record>& records) const {
  struct Locked : Descriptor {
    using Descriptor::Descriptor;
    ~Locked() { ::flock(number, LOCK_UN); }  // a child may have inherited the descriptor
  } file(folder_ + "/index", O_WRONLY | O_CREAT);
  if (file.number < 0) throw_errno();
  while (::flock(file.number, LOCK_EX) != 0 && errno == EINTR) continue;
  struct stat status;
  if (::fstat(file.number, &status) != 0) throw_errno();
  const size_t end = status.st_size / sizeof(Record) * sizeof(Record);
  write_all(file.number, records.data(), records.size() * sizeof(Record), end);
}

void Store::read_index() {
  const Descriptor file(folder_ + "/index", O_RDONLY);
  struct stat status;
  if (file.number < 0 || ::fstat(file.number, &status) != 0) return;
  if (status.st_ino != index_inode_ || static_cast<uint64_t>(status.st_size) < index_read_) index_read_ = 0;
  index_inode_ = status.st_ino;
  while (index_read_ < static_cast<uint64_t>(status.st_size)) {
    std::vector<Record> records(std::min<uint64_t>((status.st_size - index_read_) / sizeof(Record), 1 << 16));
    const ssize_t got = ::pread(file.number, records.data(), records.size() * sizeof(Record), index_read_);
    if (got < static_cast<ssize_t>(sizeof(Record))) return;
    records.resize(got / sizeof(Record));
    index_read_ += records.size() * sizeof(Record);
    for (const Record& record : records) {
      const Record& known = slot_of(record.key);
      const uint32_t block = record.block & ~kChecked;
      if (known.segment != record.segment || known.block != (block | kChecked)) {
        insert({record.key, record.segment, block});
      }
    }
  }
}

Store::Record& Store::slot_of(uint64_t key) {
  for (size_t place = pixels::fold(key, 0);; ++place) {
    Record& slot = slots_[place & (slots_.size() - 1)];
    if (slot.key == key || slot.key == 0) return slot;
  }
}

void Store::insert(const Record& record) {
  if (record.key == 0) return;
  if (4 * count_ >= 3 * slots_.size()) {
    std::vector<Record> old(2 * slots_.size());
    old.swap(slots_);
    for (const Record& moved : old) {
      if (moved.key) slot_of(moved.key) = moved;
    }
  }
  Record& slot = slot_of(record.key);
  count_ += slot.key == 0;
  slot = record;
}

std::shared_ptr<Store::Segment> Store::segment(uint32_t number) {
  if (const auto known = segments_.find(number); known != segments_.end()) return known->second;
  char name[32];
  std::snprintf(name, sizeof name, "/%08x.segment", number);
  auto segment = std::make_shared<Segment>(folder_ + name);
  return segment->is_mapped() ? segments_[number] = segment : nullptr;
}

}  // namespace pixelpipe::run
