#include "codecs/jpeg/painter.h"

#include <algorithm>
#include <cstring>

namespace pixelpipe::jpeg {
namespace {

constexpr int kLeftSlack = 64;

Rect from_corners(int left, int top, int right, int bottom) { return {left, top, right - left, bottom - top}; }

// The cells of a grid that a rectangle touches.
Rect cells(const Rect& rect, int width, int height) {
  return from_corners(rect.left / width, rect.top / height, shrunk(rect.right(), width), shrunk(rect.bottom(), height));
}

Rect enclosing(const Rect& a, const Rect& b) {
  return from_corners(std::min(a.left, b.left), std::min(a.top, b.top), std::max(a.right(), b.right()),
                      std::max(a.bottom(), b.bottom()));
}

}  // namespace

uint8_t* Painter::Channel::row(int y) const { return strip.data() + kLeftSlack + (y & (strip_rows - 1)) * stride; }

void Painter::prepare(Channel& channel, const Component& component, int shrink) {
  channel.side = 8 / shrink;
  channel.stretch_x = frame_->max_across / component.across;
  channel.stretch_y = frame_->max_down / component.down;
  // Reducing chroma less is better than reducing it and then stretching it.
  while (channel.side < 8 && channel.stretch_x % 2 == 0 && channel.stretch_y % 2 == 0) {
    channel.side *= 2;
    channel.stretch_x /= 2;
    channel.stretch_y /= 2;
  }
  channel.width = shrunk(frame_->width, shrink * channel.stretch_x);
  channel.height = shrunk(frame_->height, shrink * channel.stretch_y);
  // Pillow interpolates only doubling, and not across rows of one or two samples.
  const bool smooth = shrink < 8 || !reduces_exactly_;
  channel.smooth_x = smooth && channel.stretch_x == 2 && channel.stretch_y <= 2 && channel.width > 2;
  channel.smooth_y = smooth && channel.stretch_y == 2 && (channel.stretch_x == 1 || channel.smooth_x);

  const int dx = channel.smooth_x, dy = channel.smooth_y;
  const Rect reach = from_corners(std::max(region_.left - dx, 0), std::max(region_.top - dy, 0),
                                  std::min(region_.right() + dx, channel.width * channel.stretch_x),
                                  std::min(region_.bottom() + dy, channel.height * channel.stretch_y));
  channel.blocks = cells(reach, channel.side * channel.stretch_x, channel.side * channel.stretch_y);

  for (int k = 0; k < kBlockSize; ++k) channel.quant[kSlots[k]] = static_cast<int16_t>(component.quant.step(k));
  for (int i = 0, mcu = component.first_block; mcu < kMaxBlocks; mcu += frame_->blocks_per_mcu) {
    for (int x = 0; x < component.across; ++x) channel.numbers[i++] = mcu + x;
  }
}

void Painter::start(const Frame& frame, const Rect& region, int shrink, const Plane* planes) {
  kernels_ = &kernels();
  frame_ = &frame;
  planes_ = planes;
  region_ = region;
  next_row_ = region.top;
  mcu_height_ = 8 / shrink * frame.max_down;
  lag_ = needs_ac_ = false;
  reduces_exactly_ = frame.is_progressive || frame.components == 4;
  for (int c = 0; c < frame.components; ++c) {
    prepare(channels_[c], frame.component[c], shrink);
    const Rect mcus = cells(channels_[c].blocks, frame.component[c].across, frame.component[c].down);
    mcus_ = c ? enclosing(mcus_, mcus) : mcus;
    lag_ |= channels_[c].smooth_y;
    needs_ac_ |= channels_[c].side > 1;
  }
  for (int c = 0; c < frame.components; ++c) {
    Channel& channel = channels_[c];
    channel.strip_rows = 1;
    while (channel.strip_rows < channel.side * frame.component[c].down + lag_) channel.strip_rows *= 2;
    // An odd number of cache lines keeps the rows out of each other's cache sets.
    channel.stride = (shrunk(kLeftSlack + channel.blocks.width * channel.side + kRowSlack, 64) | 1) * 64;
    channel.strip.reserve(channel.strip_rows * channel.stride);
    channel.line.reserve(region.width + 2 * kRowSlack);
  }
}

// x counts from the channel's first block, y from the top of the image.
bool Painter::transform(const Channel& channel, const BlockRow& blocks, int x, int y) {
  uint8_t* const out = channel.row(y * channel.side) + x * channel.side;
  if (channel.side == 8) return kernels_->idct(blocks, out, channel.stride);
  if (channel.side == 1) {
    for (int i = 0; i < blocks.count; ++i) {
      const int dc = blocks.blocks[blocks.numbers[i] * kBlockSize] * channel.quant[0];
      if (reduces_exactly_ && std::abs(4 * dc) >= kColumnLimit) return false;
      out[i] = std::clamp((dc + kFlatBias) >> 3, 0, 255);
    }
    return true;
  }
  if (reduces_exactly_) return idct_reduced(blocks, channel.side, out, channel.stride);
  constexpr int kStride = 8 * kMaxBlocks + kRowSlack + 64;
  uint8_t* const full = unreduced_.reserve(8 * kStride);
  if (!kernels_->idct(blocks, full, kStride)) return false;
  // The biases alternate, so that rounding does not brighten the picture.
  for (int i = 0; i < 4; ++i) {
    uint8_t* const upper = full + 2 * i * kStride;
    kernels_->halve(upper, upper + kStride, 1 + i % 2, channel.side == 4 ? out + i * channel.stride : upper,
                    4 * blocks.count);
  }
  for (int i = 0; i < 2 && channel.side == 2; ++i) {
    const uint8_t* const upper = full + 4 * i * kStride;
    kernels_->halve(upper, upper + 2 * kStride, 1 + i % 2, out + i * channel.stride, 2 * blocks.count);
  }
  return true;
}

bool Painter::add_blocks(const int16_t* blocks, int row, int column, int count, bool mostly_flat) {
  for (int c = 0; c < frame_->components; ++c) {
    const Channel& channel = channels_[c];
    const int across = frame_->component[c].across, down = frame_->component[c].down;
    const int left = std::max(column * across, channel.blocks.left);
    const int right = std::min((column + count) * across, channel.blocks.right());
    const int bottom = std::min((row + 1) * down, channel.blocks.bottom());
    for (int y = std::max(row * down, channel.blocks.top); y < bottom && left < right; ++y) {
      const BlockRow line = {blocks + (y - row * down) * across * kBlockSize,
                             channel.numbers + (left - column * across), right - left, channel.quant, mostly_flat};
      if (!transform(channel, line, left - channel.blocks.left, y)) return false;
    }
  }
  return true;
}

// Beyond the sides of the image, interpolation sees the outermost sample again.
void Painter::extend_edges(const Channel& channel, int from, int to) const {
  const int width = std::min(channel.width - channel.blocks.left * channel.side, channel.blocks.width * channel.side);
  for (int y = from; y < to; ++y) {
    uint8_t* const row = channel.row(y);
    row[-1] = row[0];
    row[width] = row[width - 1];
  }
}

const uint8_t* Painter::stretch(const Channel& channel, int y) const {
  const int origin = channel.blocks.left * channel.side;
  if (channel.stretch_x == 1 && channel.stretch_y == 1) return channel.row(y) + (region_.left - origin);

  const int first = region_.left / channel.stretch_x, near_y = y / channel.stretch_y, is_lower = y % 2;
  const int far_y = channel.smooth_y ? std::clamp(near_y + 2 * is_lower - 1, 0, channel.height - 1) : near_y;
  const uint8_t* const near = channel.row(near_y) + (first - origin);
  const uint8_t* const far = channel.row(far_y) + (first - origin);
  const int skipped = region_.left - first * channel.stretch_x;
  uint8_t* const line = channel.line.data();
  // The biases are Pillow's, which differ between neighbours so that their rounding errors cancel.
  if (channel.smooth_x) {
    kernels_->widen(near, far, channel.smooth_y ? 8 : 4, channel.smooth_y ? 7 : 8, line,
                    (skipped + region_.width + 1) / 2);
  } else if (channel.smooth_y) {
    kernels_->blend(near, far, 1 + is_lower, line, region_.width);
  } else {
    for (int x = 0, i = 0; x < skipped + region_.width; x += channel.stretch_x) std::memset(line + x, near[i++], 4);
  }
  return line + skipped;
}

void Painter::finish_row(int row) {
  for (int c = 0; c < frame_->components; ++c) {
    const int rows = channels_[c].side * frame_->component[c].down;
    if (channels_[c].smooth_x) extend_edges(channels_[c], row * rows, (row + 1) * rows);
  }
  const int complete = (row + 1) * mcu_height_ - (row + 1 < mcus_.bottom() ? lag_ : 0);
  for (; next_row_ < std::min(complete, region_.bottom()); ++next_row_) {
    const uint8_t* in[kMaxComponents];
    uint8_t* out[kMaxComponents];
    for (int c = 0; c < frame_->components; ++c) {
      in[c] = stretch(channels_[c], next_row_);
      if (c == frame_->colours) break;
      out[c] = planes_[c].row(next_row_ - region_.top);
      if (!frame_->is_ycbcr) std::memcpy(out[c], in[c], region_.width);
    }
    if (frame_->is_ycbcr) kernels_->colour(in, out, region_.width);
    // Adobe's CMYK is stored inverted. In YCCK only black is.
    for (int c = 0; c < 3 && frame_->components == 4; ++c) remove_inks(out[c], !frame_->is_ycbcr, in[3], region_.width);
  }
}

}  // namespace pixelpipe::jpeg
