#include "codecs/seek_table.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <random>

#include "common/simd.h"
#include "common/vectorized.h"

namespace pixelpipe::codecs {
namespace {

static_assert(SeekTable::Word::is_always_lock_free);

// An entry is a file's hash and size; a count of words over the place of the next entry in its bucket; and the words.
constexpr size_t kLink = 2, kHeaderWords = 3;
constexpr size_t kWordsPerBucket = 256;
constexpr size_t kMaxWords = size_t{1} << 32;
constexpr size_t kMaxShare = 1 << 14;

PP_INLINE uint64_t stir(uint64_t value) { return (value ^ value >> 32) * 0x9e3779b97f4a7c15; }

}  // namespace

SeekTable::SeekTable(size_t limit, const Seed& seed, int descriptor)
    : capacity_(std::min(limit / sizeof(Word), kMaxWords)), buckets_(1 + capacity_ / kWordsPerBucket) {
  if (capacity_ <= 1 + buckets_) throw std::bad_alloc();
  std::seed_seq(seed.begin(), seed.end()).generate(std::begin(secret_), std::end(secret_));
  const int flags = MAP_SHARED | MAP_NORESERVE | (descriptor < 0 ? MAP_ANONYMOUS : 0);
  void* const memory = ::mmap(nullptr, capacity_ * sizeof(Word), PROT_READ | PROT_WRITE, flags, descriptor, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  words_ = static_cast<Word*>(memory);
}

SeekTable::~SeekTable() { ::munmap(words_, capacity_ * sizeof(Word)); }

int SeekTable::share_of(size_t wanted) const {
  const double free = 1 - static_cast<double>(words_[0]) / room();
  return static_cast<int>(std::min(wanted, kMaxShare) * free * free);
}

size_t SeekTable::bytes_used() const { return words_[0] * sizeof(Word); }

// The universal hash NH of each block. Whatever changes in one, its sum stays the same with a chance of at most 2⁻³².
uint64_t SeekTable::hash(const uint8_t* data, size_t size) const {
  constexpr size_t kHalf = kHashBlock / 8;  // in words of 32 bits
  uint8_t tail[kHashBlock] = {};
  std::copy_n(data + size - size % kHashBlock, size % kHashBlock, tail);
  uint64_t result = 0;
  vectorized([&result, &tail, data, size, secret = secret_] {
    for (size_t start = 0; start <= size; start += kHashBlock) {
      const uint8_t* const block = size - start < kHashBlock ? tail : data + start;
      uint64_t sum = 0;
      for (size_t i = 0; i < kHalf; ++i) {
        const uint32_t a = load<uint32_t>(block + 4 * i), b = load<uint32_t>(block + 4 * (kHalf + i));
        sum += uint64_t{a + secret[i]} * (b + secret[kHalf + i]);
      }
      result = stir(result + sum);
    }
  });
  return result;
}

SeekTable::Notes SeekTable::find(const uint8_t* data, size_t size, int count) {
  const uint64_t key = hash(data, size);
  Word& bucket = words_[1 + (key >> 32) % buckets_];
  uint64_t first = bucket;
  for (uint32_t at = first; at; at = words_[at + kLink]) {
    Word* const entry = words_ + at;
    if (entry[0] == key && entry[1] == size) return {entry + kHeaderWords, static_cast<int>(entry[kLink] >> 32)};
  }

  uint64_t used = words_[0];
  do {
    if (count == 0 || used + kHeaderWords + count > room()) return {};
  } while (!words_[0].compare_exchange_weak(used, used + kHeaderWords + count));
  const uint64_t at = 1 + buckets_ + used;
  Word* const entry = words_ + at;
  entry[0] = key;
  entry[1] = size;
  // Two threads that add one file at once make two entries, of which the later is found.
  do {
    entry[kLink] = static_cast<uint64_t>(count) << 32 | first;
  } while (!bucket.compare_exchange_weak(first, at));
  return {entry + kHeaderWords, count};
}

}  // namespace pixelpipe::codecs
