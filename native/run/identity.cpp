#include "run/identity.h"

#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <unordered_map>

#include "pixels/keys.h"
#include "run/reading_threads.h"
#include "run/waiting.h"

namespace pixelpipe::run {
namespace {

// The clock that dates files may move only this often, so two writes within it can get the same time.
constexpr std::chrono::milliseconds kTick{10};

void absorb(Identity& identity, uint64_t word) {
  identity[0] = pixels::fold(identity[0] ^ identity[1], word);
  identity[1] = pixels::fold(identity[1], identity[0] ^ word);
}

Identity identity_of(const std::string& path) {
  struct stat status;
  if (const WaitTimer timer(0); ::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  // Whoever reads the file after this wait sees every write that has these times.
  const auto age = std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(changed_at(status));
  if (std::chrono::abs(age) < kTick) std::this_thread::sleep_for(kTick);
  Identity identity{1, path.size()};
  for (size_t at = 0; at < path.size(); at += 8) {
    uint64_t word = 0;
    std::memcpy(&word, path.data() + at, std::min<size_t>(8, path.size() - at));
    absorb(identity, word);
  }
  for (int64_t value : {int64_t{status.st_size}, modified_at(status), changed_at(status)}) absorb(identity, value);
  return identity;
}

struct Survey {
  std::vector<std::string> paths;
  std::vector<Identity> identities;
  std::atomic<size_t> next{0}, done{0};
  std::mutex mutex;
  std::condition_variable finished;

  bool take_one() {
    const size_t number = next++;
    if (number >= paths.size()) return false;
    identities[number] = identity_of(paths[number]);
    if (++done == paths.size()) {
      const std::lock_guard lock(mutex);
      finished.notify_one();
    }
    return true;
  }
};

}  // namespace

std::vector<Identity> identify(std::vector<FileSlice> slices) {
  const auto survey = std::make_shared<Survey>();
  std::unordered_map<std::string_view, size_t> numbers;
  for (const FileSlice& slice : slices) {
    if (!slice.path.empty() && numbers.emplace(slice.path, numbers.size()).second) survey->paths.push_back(slice.path);
  }
  survey->identities.resize(numbers.size());
  bool is_helped = false;
  do {
    if (is_helped || numbers.size() < 2 || !storage_is_slow()) continue;
    is_helped = true;
    call_on_reading_threads(std::min(numbers.size() - 1, kInFlight), [survey] {
      while (survey->take_one()) continue;
    });
  } while (survey->take_one());
  std::unique_lock lock(survey->mutex);
  survey->finished.wait(lock, [&] { return survey->done == numbers.size(); });

  std::vector<Identity> identities(slices.size());
  for (size_t row = 0; row < slices.size(); ++row) {
    const FileSlice& slice = slices[row];
    if (slice.path.empty() || (identities[row] = survey->identities[numbers[slice.path]]) == Identity{}) continue;
    // With the stamp, a pipe whose index is out of date finds nothing, and meets its error when it reads the file.
    for (int64_t value : {slice.offset, slice.size, slice.stamp.size, slice.stamp.modified}) {
      absorb(identities[row], value);
    }
  }
  return identities;
}

}  // namespace pixelpipe::run
