// Names for the contents of local files, worked out without reading them.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "run/file.h"

namespace pixelpipe::run {

using Identity = std::array<uint64_t, 2>;

// For each slice, 128 bits that change whenever its file does, even if the modification time is put back. They are
// zero for a slice that has no path, or whose path is not that of a regular file.
std::vector<Identity> identify(std::vector<FileSlice> slices);

}  // namespace pixelpipe::run
