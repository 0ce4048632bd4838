// Runs a batch that any bytes describe. The runner's test and its fuzzer share it.
#pragma once

#include "tests/pictures.h"

namespace pixelpipe::testing {

// The last bytes of an input choose the options and two programs, and the rest is an image file.
constexpr size_t kChoiceBytes = 256;

// The file gives the same in memory as in the middle of an archive, and both programs together give what each does
// alone with the whole, decoded image. Returns what was violated, or null. `steps` counts those that were compared.
const char* find_batch_fault(const Bytes& input, size_t& steps);

// A small JPEG, PNG or image in segments, and choices.
Bytes random_batch(Random& random);

}  // namespace pixelpipe::testing
