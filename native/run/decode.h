// A region of a file, as an image with the channels that were asked for.
#pragma once

#include "codecs/decoder.h"
#include "pixels/steps.h"

namespace pixelpipe::run {

// `header` is the file's. `channels` is 1 (grey), 3 (RGB), 4 (RGBA) or header.channels, converted as Pillow does it.
// Draws on `canvas`, and sets `image` after kOk or kDim.
codecs::Status decode_image(codecs::Codec& codec, const uint8_t* data, size_t size, const codecs::Header& header,
                            const Rect& region, int shrink, int channels, pixels::Canvas& canvas, pixels::Image& image,
                            codecs::SeekTable* seek_table = nullptr);

// The class ids of a mask, as header.id_bytes channels: one for each byte, the highest first.
codecs::Status decode_ids(codecs::Codec& codec, const uint8_t* data, size_t size, const codecs::Header& header,
                          const Rect& region, pixels::Canvas& canvas, pixels::Image& image);

// The 16-bit samples of header.deep_channels channels, in `memory`.
codecs::Status decode_samples(codecs::Codec& codec, const uint8_t* data, size_t size, const codecs::Header& header,
                              const Rect& region, Scratch<uint8_t>& memory, pixels::Array& samples);

// Room in `memory` for contiguous planes of a region, which the 8-bit kernels too can read in place.
pixels::Array make_planes(int channels, const Rect& region, int sample_bytes, Scratch<uint8_t>& memory);

}  // namespace pixelpipe::run
