#include "run/reading_threads.h"

#include <pthread.h>
#include <signal.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "run/file.h"

namespace pixelpipe::run {
namespace {

constexpr size_t kMostThreads = 256;
constexpr size_t kStack = 256 << 10;
constexpr std::chrono::seconds kPatience{5};

class Pool {
 public:
  void post(size_t count, const std::function<void()>& task) {
    size_t waking, starting;
    {
      const std::lock_guard lock(mutex_);
      waking = std::min(count, idle_ - std::min(idle_, tasks_.size()));
      tasks_.insert(tasks_.end(), count, task);
      threads_ += starting = std::min(count - waking, most_ - threads_);
    }
    while (waking--) posted_.notify_one();
    while (starting && start_thread()) --starting;
    const std::lock_guard lock(mutex_);
    threads_ -= starting;
    if (threads_ == 0) tasks_.clear();
  }

 private:
  // Signals are blocked in it, so that Ctrl-C goes to a thread that can act on it.
  bool start_thread() {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStack);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    const int error = pthread_create(&thread, &attributes, &Pool::enter, this);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    pthread_attr_destroy(&attributes);
    return error == 0;
  }

  static void* enter(void* pool) {
#ifdef __linux__
    pthread_setname_np(pthread_self(), "pixelpipe-read");
#endif
    while (const std::function<void()> task = static_cast<Pool*>(pool)->next()) task();
    return nullptr;
  }

  std::function<void()> next() {
    std::unique_lock lock(mutex_);
    ++idle_;
    posted_.wait_for(lock, kPatience, [&] { return !tasks_.empty(); });
    --idle_;
    if (tasks_.empty()) {
      --threads_;
      return nullptr;
    }
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  const size_t most_ = std::min(kMostThreads, descriptor_limit() / 4);  // each has a file open
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> tasks_;
  size_t threads_ = 0, idle_ = 0;
};

// A pool is never destroyed, as its threads may outlive everything else. A child leaves its parent's alone.
std::atomic<Pool*> pool{nullptr};
std::atomic<unsigned> forks{0};

[[maybe_unused]] const int is_watching_forks = pthread_atfork(nullptr, nullptr, [] {
  pool = nullptr;
  ++forks;
});

}  // namespace

void call_on_reading_threads(size_t count, const std::function<void()>& task) {
  if (!pool) {
    Pool *none = nullptr, *made = new Pool;
    if (!pool.compare_exchange_strong(none, made)) delete made;
  }
  pool.load()->post(count, task);
}

unsigned count_forks() { return forks.load(std::memory_order_relaxed); }

}  // namespace pixelpipe::run
