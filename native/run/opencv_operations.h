// The rows of the table of operations whose steps follow OpenCV and Albumentations.
#pragma once

#include "run/operations.h"

namespace pixelpipe::run {

std::vector<Operation> with_opencv_operations(std::vector<Operation> table);

}  // namespace pixelpipe::run
