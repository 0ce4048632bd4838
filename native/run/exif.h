// Which way up an image is.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pixelpipe::run {

// The orientation of a JPEG or a PNG, 1 to 8, from EXIF or else from XMP, as Pillow finds it. It is 1 if there is none
// or it makes no sense. A JPEG's header is enough, but a PNG may have its EXIF after the pixels.
int orientation_of(const uint8_t* file, size_t size);

}  // namespace pixelpipe::run
