// Which way up a JPEG is.
#pragma once

#include <cstdint>

#include "codecs/jpeg/decoder.h"

namespace pixelpipe::run {

// The orientation, 1 to 8, from EXIF or else from XMP, as Pillow finds it. 1 if there is none or it makes no sense.
int orientation_of(const uint8_t* file, const jpeg::Header& header);

}  // namespace pixelpipe::run
