// Working while other Python threads run.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <exception>
#include <thread>

namespace pixelpipe::python {

// Before Python 3.14, a daemon thread that asks for the GIL while the interpreter exits is ended by unwinding its
// stack, and that aborts the process when it reaches nanobind's frames. Such a thread waits here for the end instead.
inline void retake_gil(PyThreadState* state) {
  struct Guard {
    bool unwinding = true;
    ~Guard() {
      while (unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } guard;
  PyEval_RestoreThread(state);
  guard.unwinding = false;
}

template <typename Work>
void without_gil(Work work) {
  std::exception_ptr failure;
  PyThreadState* state = PyEval_SaveThread();
  try {
    work();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  retake_gil(state);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace pixelpipe::python
