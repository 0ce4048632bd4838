#include "run/waiting.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace pixelpipe::run {
namespace {

using Clock = std::chrono::steady_clock;

// In nanoseconds. The page cache answers within kPrompt, and then copies two bytes in each.
constexpr int64_t kPrompt = 60'000;
constexpr int64_t kHandOver = 10'000;
// A longer wait counts as this much, so that one alone never makes storage slow.
constexpr int64_t kLongest = 1'000'000;
constexpr int64_t kRemembered = 128;

// A moving average over about kRemembered calls. An update that is lost to a race does no harm.
std::atomic<int64_t> mean_wait{0};

// A call is also slow if another thread took the core. Only the count of the thread's sleeps tells the two apart, and
// that costs a system call, so it is asked for only during this many calls after a slow one.
constexpr int kSuspicious = 64;
thread_local int suspicion = 0;

long count_sleeps() {
#ifdef RUSAGE_THREAD
  constexpr int kWho = RUSAGE_THREAD;
#else
  constexpr int kWho = RUSAGE_SELF;
#endif
  rusage usage;
  return ::getrusage(kWho, &usage) == 0 ? usage.ru_nvcsw : -1;
}

}  // namespace

WaitTimer::WaitTimer(size_t bytes)
    : bytes_(bytes), sleeps_(suspicion > 0 || storage_is_slow() ? count_sleeps() : -1), start_(Clock::now()) {}

WaitTimer::~WaitTimer() {
  const int64_t took = std::chrono::nanoseconds(Clock::now() - start_).count();
  const bool late = took > kPrompt + static_cast<int64_t>(bytes_ / 2);
  const int64_t waited = late && sleeps_ >= 0 && count_sleeps() != sleeps_ ? std::min(took, kLongest) : 0;
  suspicion = late ? kSuspicious : std::max(suspicion - 1, 0);
  const int64_t mean = mean_wait.load(std::memory_order_relaxed);
  if (const int64_t step = (waited - mean) / kRemembered) mean_wait.store(mean + step, std::memory_order_relaxed);
}

bool storage_is_slow() { return mean_wait.load(std::memory_order_relaxed) > kHandOver; }

}  // namespace pixelpipe::run
