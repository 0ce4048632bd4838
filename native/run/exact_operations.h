// The rows of the table of operations whose steps give Pillow's bytes exactly.
#pragma once

#include "run/operations.h"

namespace pixelpipe::run {

std::vector<Operation> with_exact_operations(std::vector<Operation> table);

}  // namespace pixelpipe::run
