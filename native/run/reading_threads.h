// The threads that wait for slow storage, shared by the whole process. They never touch Python.
#pragma once

#include <cstddef>
#include <functional>

namespace pixelpipe::run {

// How many threads one batch may use.
constexpr size_t kInFlight = 64;

// Has up to `count` threads each call `task`, which must not throw. Threads start when they are first needed, and end
// when they have been idle for a while. If all are busy or none can be started, the calls come late or never.
void call_on_reading_threads(size_t count, const std::function<void()>& task);

// Changes in the child of a fork, which has none of its parent's threads.
unsigned count_forks();

}  // namespace pixelpipe::run
