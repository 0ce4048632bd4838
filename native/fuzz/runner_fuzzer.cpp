// The libFuzzer harness of the runner, from a file's bytes and a program to an output: `check.sh fuzz runner SECONDS`.
#include <cstdio>
#include <cstdlib>

#include "tests/any_batch.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  size_t steps = 0;
  if (const char* fault = pixelpipe::testing::find_batch_fault({data, data + size}, steps)) {
    std::fprintf(stderr, "%s\n", fault);
    std::abort();
  }
  return 0;
}
