#include "tests/png_encoder.h"

#include <algorithm>
#include <cstdlib>

namespace pixelpipe::testing {
namespace {

using codecs::Content;

class StoredInflater final : public png::Inflater {
 public:
  void start() override { header_.clear(), left_ = 0, is_last_ = false; }

  bool run(const uint8_t*& in, const uint8_t* in_end, uint8_t*& out, uint8_t* out_end) override {
    while (in < in_end && out < out_end && (left_ || !is_last_)) {
      if (left_) {
        *out++ = *in++, --left_;
        continue;
      }
      header_.push_back(*in++);
      if (header_.size() < 5) continue;
      if (header_[0] > 1 || (header_[1] ^ header_[3]) != 255 || (header_[2] ^ header_[4]) != 255) return false;
      is_last_ = header_[0];
      left_ = header_[1] | header_[2] << 8;
      header_.clear();
    }
    return true;
  }

 private:
  Bytes header_;
  int left_ = 0;
  bool is_last_ = false;
};

struct StoringLibrary final : png::Library {
  std::unique_ptr<png::Inflater> make_inflater() const override { return std::make_unique<StoredInflater>(); }

  uint32_t crc32(uint32_t crc, const uint8_t* data, size_t size) const override {
    crc = ~crc;
    for (size_t i = 0; i < size; ++i) {
      crc ^= data[i];
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc % 2 * 0xEDB88320);
    }
    return ~crc;
  }

  uint32_t adler32(uint32_t adler, const uint8_t* data, size_t size) const override {
    uint32_t low = adler & 0xFFFF, high = adler >> 16;
    for (size_t i = 0; i < size; ++i) low = (low + data[i]) % 65521, high = (high + low) % 65521;
    return high << 16 | low;
  }
};

void put(Bytes& out, uint32_t value, int bytes) {
  while (bytes--) out.push_back(value >> 8 * bytes);
}

void append(Bytes& out, const Bytes& more) { out.insert(out.end(), more.begin(), more.end()); }

int guess(int filter, int left, int up, int corner) {
  int paeth = left;
  for (int other : {up, corner}) {
    if (std::abs(left + up - corner - other) < std::abs(left + up - corner - paeth)) paeth = other;
  }
  const int guesses[] = {0, left, up, (left + up) / 2, paeth};
  return guesses[filter];
}

void add_pass(const Png& png, int left, int top, int step_x, int step_y, Random& random, Bytes& out) {
  const PngSpec& spec = png.spec;
  const size_t unit = std::max<size_t>(1, png.samples.size() * spec.depth / 8);
  Bytes above;
  for (int y = top; y < spec.height && left < spec.width; y += step_y) {
    Bytes row(unit);
    for (int x = left, bits = 0; x < spec.width; x += step_x) {
      for (const std::vector<int>& plane : png.samples) {
        for (int bit = spec.depth - 1; bit >= 0; --bit, ++bits) {
          if (bits % 8 == 0) row.push_back(0);
          row.back() |= (plane[y * spec.width + x] >> bit & 1) << (7 - bits % 8);
        }
      }
    }
    above.resize(row.size());
    const int filter = spec.filter < 0 ? random.between(0, 4) : spec.filter;
    out.push_back(filter);
    for (size_t i = unit; i < row.size(); ++i) {
      out.push_back(row[i] - guess(filter % 5, row[i - unit], above[i], above[i - unit]));
    }
    above = row;
  }
}

Bytes stream_of(const Png& png, Random& random) {
  Bytes rows;
  add_pass(png, 0, 0, png.spec.interlaced ? 8 : 1, png.spec.interlaced ? 8 : 1, random, rows);
  for (int half = 4; half > 0 && png.spec.interlaced; half /= 2) {
    add_pass(png, half, 0, 2 * half, 2 * half, random, rows);
    add_pass(png, 0, half, half, 2 * half, random, rows);
  }
  return zlib_stream(rows);
}

}  // namespace

Bytes zlib_stream(const Bytes& data) {
  Bytes stream = {0x78, 0x01};
  for (size_t at = 0; at < data.size();) {
    const size_t size = std::min<size_t>(data.size() - at, 65535), swapped = size << 8 | size >> 8;
    stream.push_back(at + size == data.size());
    put(stream, swapped, 2);
    put(stream, ~swapped, 2);
    stream.insert(stream.end(), data.begin() + at, data.begin() + at + size);
    at += size;
  }
  put(stream, storing_library().adler32(1, data.data(), data.size()), 4);
  return stream;
}

const png::Library& storing_library() {
  static const StoringLibrary library;
  return library;
}

Bytes chunk(const std::string& type, const Bytes& data) {
  Bytes out;
  put(out, data.size(), 4);
  for (char letter : type) out.push_back(letter);
  append(out, data);
  put(out, storing_library().crc32(0, out.data() + 4, out.size() - 4), 4);
  return out;
}

Png encode(const PngSpec& spec, Random& random) {
  Png png = {spec, {}, {}, {}, {0x89, 'P', 'N', 'G', '\r', '\n', 0x1A, '\n'}};
  const int count = spec.type == png::kIndexed ? 1 : 1 + (spec.type & 2) + spec.type / 4, most = (1 << spec.depth) - 1;
  png.samples.assign(count, std::vector<int>(spec.width * spec.height));
  for (std::vector<int>& plane : png.samples) {
    // Values that are close together make Paeth's ties, and meet the transparent colour.
    const int spread = random.between(0, 1) ? most : 3, least = random.between(0, most);
    for (int& sample : plane) sample = (least + random.between(0, spread)) & most;
    if (spec.transparent && spec.type <= png::kRgb && spec.depth >= 8) put(png.transparency, plane[0], 2);
  }
  for (int i = 0; spec.type == png::kIndexed && i <= most; ++i) {
    put(png.palette, random.next(), 3);
    if (spec.transparent && i <= most / 2) png.transparency.push_back(random.between(0, 255) | 1);
  }

  Bytes header;
  put(header, spec.width, 4);
  put(header, spec.height, 4);
  for (int field : {spec.depth, spec.type, 0, 0, int{spec.interlaced}}) header.push_back(field);
  append(png.file, chunk("IHDR", header));
  if (!png.palette.empty()) append(png.file, chunk("PLTE", png.palette));
  if (!png.transparency.empty()) append(png.file, chunk("tRNS", png.transparency));
  const Bytes stream = stream_of(png, random);
  for (size_t at = 0; at < stream.size(); at += spec.chunk_size) {
    const size_t end = std::min(at + spec.chunk_size, stream.size());
    append(png.file, chunk("IDAT", {stream.begin() + at, stream.begin() + end}));
  }
  append(png.file, chunk("IEND", {}));
  return png;
}

Picture Png::picture(Content content) const {
  Picture out = {codecs::Status::kOk, spec.width, spec.height, {}};
  const auto add = [&](auto value_at) {
    Bytes& plane = out.planes.emplace_back(samples[0].size());
    for (size_t i = 0; i < plane.size(); ++i) plane[i] = value_at(i);
  };
  if (content == Content::kSamples) {
    for (const std::vector<int>& values : samples) {
      Bytes& plane = out.planes.emplace_back();
      for (const int value : values) plane.insert(plane.end(), {uint8_t(value), uint8_t(value >> 8)});
    }
    return out;
  }
  const auto level = [&](int sample) {
    return spec.depth == 16 ? sample >> 8 : sample * 255 / ((1 << spec.depth) - 1);
  };
  const bool is_indexed = spec.type == png::kIndexed;
  if (content == Content::kIds) {
    add([&](size_t i) { return is_indexed || spec.depth == 1 ? samples[0][i] : level(samples[0][i]); });
    if (spec.type == png::kGrey && spec.depth == 16) add([&](size_t i) { return samples[0][i]; });
    return out;
  }
  for (int c = 0; c <= (spec.type & 2); ++c) {
    add([&](size_t i) { return is_indexed ? palette[3 * samples[0][i] + c] : level(samples[c][i]); });
  }
  if (content == Content::kColour) return out;
  add([&](size_t i) -> int {
    if (spec.type >= png::kGreyAlpha) return level(samples.back()[i]);
    if (is_indexed) return static_cast<size_t>(samples[0][i]) < transparency.size() ? transparency[samples[0][i]] : 255;
    const auto is_key = [&](const std::vector<int>& plane) { return plane[i] == plane[0]; };
    return !transparency.empty() && std::all_of(samples.begin(), samples.end(), is_key) ? 0 : 255;
  });
  return out;
}

PngSpec random_png_spec(int max_side, Random& random) {
  static constexpr int kKinds[15][2] = {{0, 1}, {0, 2}, {0, 4}, {0, 8}, {0, 16}, {2, 8}, {2, 16}, {3, 1},
                                        {3, 2}, {3, 4}, {3, 8}, {4, 8}, {4, 16}, {6, 8}, {6, 16}};
  PngSpec spec;
  spec.width = random.between(1, max_side);
  spec.height = random.between(1, max_side);
  const int* const kind = kKinds[random.between(0, 14)];
  spec.type = kind[0];
  spec.depth = kind[1];
  spec.interlaced = random.between(0, 3) == 0;
  spec.transparent = random.between(0, 1);
  spec.chunk_size = 3 << random.between(3, 16);
  spec.filter = std::max(-1, random.between(-5, 4));
  return spec;
}

}  // namespace pixelpipe::testing
