#include "codecs/png/samples.h"

#include <algorithm>
#include <cstring>

#include "common/simd.h"

namespace pixelpipe::png {
namespace {

// Gives each sample of `count` bytes a byte of its own.
template <int kDepth>
void spread(const uint8_t* __restrict in, int count, uint8_t* __restrict out) {
  constexpr int kInByte = 8 / kDepth;
  for (int i = 0; i < count; ++i) {
#pragma GCC unroll 8
    for (int k = 0; k < kInByte; ++k) out[i * kInByte + k] = in[i] >> (8 - kDepth * (k + 1)) & ((1 << kDepth) - 1);
  }
}

}  // namespace

bool Samples::start(const Layout& layout, const codecs::Request& request) {
  layout_ = &layout;
  content_ = request.content;
  high_bits_ = 0;
  fill_tables();
  if (content_ == Content::kIds) {
    // A mask in RGB is one only if all of it is grey. One with alpha may have its shape there.
    if (layout.samples > layout.colours) return false;
    const bool is_whole = request.region.width == layout.width && request.region.height == layout.height;
    return layout.type == kIndexed || layout.colours == 1 || is_whole;
  }
  const Chunk key = layout.transparency;
  if (content_ != Content::kColourAndAlpha || !key.start) return true;
  // Pillow takes a last alpha of 10 for the end of a line, and its versions differ on keys of other depths than these.
  if (layout.type == kIndexed) return key.data()[key.size() - 1] != '\n';
  if (layout.depth == 16) return true;
  for (int c = 0; c < layout.samples; ++c) {
    if (key.data()[2 * c]) return false;
  }
  return layout.depth == 8;
}

void Samples::fill_tables() {
  const Layout& layout = *layout_;
  entries_ = 0;
  if (content_ == Content::kIds && (layout.type == kIndexed || layout.depth == 1)) return;
  if (layout.type == kIndexed) {
    entries_ = layout.palette.size() / 3;
    for (int i = 0; i < 3 * entries_; ++i) tables_[i % 3][i / 3] = layout.palette.data()[i];
    std::fill_n(tables_[3], entries_, 255);
    if (layout.transparency.start) std::copy_n(layout.transparency.data(), layout.transparency.size(), tables_[3]);
  } else if (layout.depth < 8) {
    entries_ = 1 << layout.depth;
    for (int i = 0; i < entries_; ++i) tables_[0][i] = i * 255 / (entries_ - 1);
    std::fill_n(tables_[1], entries_, 255);
  }
}

const uint8_t* Samples::unpack(const uint8_t* row) {
  const int depth = layout_->depth, in_byte = 8 / depth, before = left_ % in_byte;
  const int bytes = (before + width_ + in_byte - 1) / in_byte;
  uint8_t* const out = unpacked_.reserve(bytes * in_byte);
  (depth == 1 ? spread<1> : depth == 2 ? spread<2> : spread<4>)(row + left_ / in_byte, bytes, out);
  return out + before;
}

bool Samples::look_up(const uint8_t* indices, int to) const {
  const int width = width_;
  uint8_t largest = 0;
  for (int x = 0; x < width; ++x) largest = std::max(largest, indices[x]);
  if (largest >= entries_) return false;
  for (int c = 0; c < layout_->planes(content_); ++c) {
    const uint8_t* const table = tables_[c];
    std::transform(indices, indices + width, planes_[c].row(to), [table](uint8_t index) { return table[index]; });
  }
  return true;
}

void Samples::write_deep(const Band& band, int y, int to) const {
  for (int c = 0; c < layout_->samples; ++c) {
    const uint8_t *const high = band.row(2 * c, y) + left_, *const low = band.row(2 * c + 1, y) + left_;
    uint8_t* const out = planes_[c].row(to);
    for (int x = 0, width = width_; x < width; ++x) store<uint16_t>(out + 2 * x, high[x] << 8 | low[x]);
  }
}

void Samples::write_alpha(const Band& band, int y, int to) const {
  const int colours = layout_->colours, width = width_, bytes = colours * layout_->depth / 8;
  uint8_t* const out = planes_[colours].row(to);
  if (layout_->samples > colours) {
    std::memcpy(out, band.row(bytes, y) + left_, width);
    return;
  }
  const Chunk key = layout_->transparency;
  std::memset(out, key.start ? 0 : 255, width);
  for (int byte = 0; key.start && byte < bytes; ++byte) {
    const uint8_t* const in = band.row(byte, y) + left_;
    const uint8_t clear = key.data()[layout_->depth == 8 ? 2 * byte + 1 : byte];
    for (int x = 0; x < width; ++x) out[x] |= in[x] == clear ? 0 : 255;
  }
}

bool Samples::write(const Band& band, int y, int to) {
  if (content_ == Content::kSamples) return write_deep(band, y, to), true;
  const Layout& layout = *layout_;
  const int width = width_;
  const uint8_t* samples[4] = {};  // of 16 bits, the high byte
  for (int c = 0; c < layout.samples; ++c) {
    samples[c] = layout.depth < 8 ? unpack(band.row(0, y)) : band.row(c * layout.depth / 8, y) + left_;
  }
  if (entries_) return look_up(samples[0], to);

  if (content_ == Content::kIds) {
    std::memcpy(planes_[0].row(to), samples[0], width);
    if (layout.id_bytes == 2) std::memcpy(planes_[1].row(to), band.row(1, y) + left_, width);
    return layout.samples < 3 ||
           !(std::memcmp(samples[0], samples[1], width) || std::memcmp(samples[0], samples[2], width));
  }
  for (int c = 0; c < layout.colours; ++c) {
    std::memcpy(planes_[c].row(to), samples[c], width);
    for (int x = 0; x < width && are_dim(); ++x) high_bits_ = samples[c][x] >> 6;
  }
  if (content_ == Content::kColourAndAlpha) write_alpha(band, y, to);
  return true;
}

}  // namespace pixelpipe::png
