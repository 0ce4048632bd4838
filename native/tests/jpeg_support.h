// The pictures that the JPEG tests expect.
#pragma once

#include "codecs/jpeg/decoder.h"
#include "tests/jpeg_encoder.h"
#include "tests/pictures.h"

namespace pixelpipe::testing {

// The picture that the coefficients stand for, worked out pixel by pixel without reading the file.
Picture expected_picture(const Jpeg& jpeg, bool is_ycbcr = true);

}  // namespace pixelpipe::testing
