// Tells storage that makes a thread wait from the page cache, which does not.
#pragma once

#include <chrono>
#include <cstddef>

namespace pixelpipe::run {

// Times one open or one read, from its construction to its end.
class WaitTimer {
 public:
  explicit WaitTimer(size_t bytes);
  ~WaitTimer();
  WaitTimer(const WaitTimer&) = delete;
  WaitTimer& operator=(const WaitTimer&) = delete;

 private:
  size_t bytes_;
  long sleeps_;  // negative if they were not counted
  std::chrono::steady_clock::time_point start_;
};

// Whether this process's last few hundred opens and reads waited for longer than handing them to other threads takes.
bool storage_is_slow();

}  // namespace pixelpipe::run
