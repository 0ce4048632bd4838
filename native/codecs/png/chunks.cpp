#include "codecs/png/chunks.h"

#include <algorithm>
#include <cstring>

namespace pixelpipe::png {
namespace {

using namespace std::string_view_literals;

constexpr auto kSignature = "\x89PNG\r\n\x1a\n"sv;
constexpr uint32_t kMaxChunk = (1u << 31) - 1;
// Rows are worked on sixteen at a time, so wider ones would take much memory. The core holds nothing taller.
constexpr uint32_t kMaxWidth = 1 << 18, kMaxHeight = 1 << 24;
constexpr int kBestRatio = 1032;  // DEFLATE's: 258 bytes from two bits

bool is_letter(char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; }

class Parser {
 public:
  explicit Parser(Layout& layout) : layout_(layout) {}

  Status read(Chunk chunk) {
    const std::string_view type = chunk.type();
    if (!std::all_of(type.begin(), type.end(), is_letter)) return Status::kCorrupt;
    if ((type == "IHDR") != (layout_.depth == 0)) return Status::kCorrupt;
    if (type == "IHDR") return read_size(chunk);
    if (type == "IDAT") return read_data(chunk);
    after_data_ = layout_.first_data.start != nullptr;
    if (type == "IEND") return finish();
    if (type == "PLTE") return keep(chunk, layout_.palette);
    if (type == "tRNS") return keep(chunk, layout_.transparency);
    const bool is_critical = !(type[0] & 32), is_animation = type == "acTL" || type == "fcTL" || type == "fdAT";
    return is_critical || is_animation ? Status::kUnsupported : Status::kOk;
  }

 private:
  Status read_size(Chunk chunk) {
    if (chunk.size() != 13) return Status::kCorrupt;
    const uint8_t* const fields = chunk.data();
    const uint32_t width = read_u32(fields), height = read_u32(fields + 4);
    const int depth = fields[8], type = fields[9];
    static constexpr int kSamples[] = {1, 0, 3, 1, 2, 0, 4};
    const int least_depth = type == kGrey || type == kIndexed ? 1 : 8, most_depth = type == kIndexed ? 8 : 16;
    if (type > kRgbAlpha || !kSamples[type] || depth < least_depth || depth > most_depth || (depth & (depth - 1)) ||
        width == 0 || height == 0 || fields[10] || fields[11] || fields[12] > 1) {
      return Status::kCorrupt;
    }
    layout_.interlaced = fields[12];
    if (width > kMaxWidth || height > kMaxHeight) return Status::kUnsupported;
    layout_.width = width;
    layout_.height = height;
    layout_.type = type;
    layout_.depth = depth;
    layout_.samples = kSamples[type];
    return Status::kOk;
  }

  Status read_data(Chunk chunk) {
    if (after_data_) return Status::kCorrupt;
    if (!layout_.first_data.start) layout_.first_data = chunk;
    for (size_t i = chunk.size() - std::min<size_t>(chunk.size(), 4); i < chunk.size(); ++i) {
      layout_.adler = layout_.adler << 8 | chunk.data()[i];
    }
    return Status::kOk;
  }

  Status keep(Chunk chunk, Chunk& kept) const {
    if (kept.start || after_data_ || chunk.size() == 0) return Status::kCorrupt;
    kept = chunk;
    return Status::kOk;
  }

  Status finish() {
    Layout& layout = layout_;
    if (!after_data_) return Status::kCorrupt;
    const size_t alphas = layout.transparency.start ? layout.transparency.size() : 0;
    if (layout.type == kIndexed) {
      const size_t size = layout.palette.start ? layout.palette.size() : 0;
      if (size == 0 || size % 3 || size > 3 * 256 || alphas > size / 3) return Status::kCorrupt;
    } else if (alphas && (layout.type > kRgb || alphas != 2u * layout.samples)) {
      return Status::kCorrupt;
    }
    layout.format = codecs::Format::kPng;
    layout.colours = layout.type == kGrey || layout.type == kGreyAlpha ? 1 : 3;
    // Pillow has no mode for 16-bit grey with alpha, and makes it RGBA.
    const bool is_deep_grey_alpha = layout.type == kGreyAlpha && layout.depth == 16;
    layout.channels = layout.type == kIndexed ? 3 + (alphas > 0) : is_deep_grey_alpha ? 4 : layout.samples;
    layout.id_bytes = layout.type == kGrey && layout.depth == 16 ? 2 : 1;
    layout.deep_channels = layout.depth == 16 ? layout.samples : 0;
    layout.least_bytes = uint64_t{layout.row_bytes(layout.width) - 1} * layout.height / kBestRatio;
    return Status::kOk;
  }

  Layout& layout_;
  bool after_data_ = false;
};

}  // namespace

Status read_layout(const uint8_t* data, size_t size, const Library* library, Layout& layout) {
  layout = {};
  if (size < kSignature.size() || std::memcmp(data, kSignature.data(), kSignature.size())) return Status::kOtherFormat;
  if (!library) return Status::kUnsupported;
  Parser parser(layout);
  for (Chunk chunk = {data + kSignature.size()};; chunk = chunk.next()) {
    const size_t left = data + size - chunk.start;
    if (left < Chunk::kOverhead) return Status::kTruncated;
    if (chunk.size() > kMaxChunk) return Status::kCorrupt;
    if (left - Chunk::kOverhead < chunk.size()) return Status::kTruncated;
    if (chunk.type() != "IDAT" && !chunk.is_intact(*library)) return Status::kCorrupt;
    const Status status = parser.read(chunk);
    if (status != Status::kOk || chunk.type() == "IEND") return status;
  }
}

}  // namespace pixelpipe::png
