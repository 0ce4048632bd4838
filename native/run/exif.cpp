#include "run/exif.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "codecs/png/inflate.h"

namespace pixelpipe::run {
namespace {

using namespace std::string_view_literals;
using std::string_view;

constexpr auto kExifStart = "Exif\0\0"sv;

struct Metadata {
  std::optional<std::string> exif;
  std::string xmp;
};

bool take_prefix(string_view& text, string_view prefix) {
  if (text.substr(0, prefix.size()) != prefix) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// What comes before the next `end`, which is taken off too.
string_view take_until(string_view& text, char end) {
  const string_view field = text.substr(0, text.find(end));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

uint64_t number(string_view bytes, bool big_endian = true) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i)
    value = value << 8 | static_cast<uint8_t>(bytes[big_endian ? i : bytes.size() - 1 - i]);
  return value;
}

template <typename Real, typename Bits>
double real(Bits bits) {
  Real value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

// The bytes in one value of each of TIFF's types, and 0 where there is no such type.
constexpr uint8_t kTypeSizes[] = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8};
enum Type { kByte = 1, kText = 2, kRatio = 5, kOpaque = 7, kSignedRatio = 10, kFloat = 11, kDouble = 12 };

double value_of(uint64_t type, string_view bytes, bool big_endian) {
  switch (type) {
    case kByte:
    case kText:
    case kOpaque:
      return 0;  // to Pillow these are not numbers
    case kRatio:
    case kSignedRatio: {
      const auto top = static_cast<int32_t>(number(bytes.substr(0, 4), big_endian));
      const auto bottom = static_cast<int32_t>(number(bytes.substr(4), big_endian));
      return bottom ? static_cast<double>(top) / bottom : 0;
    }
    case kFloat:
      return real<float>(static_cast<uint32_t>(number(bytes, big_endian)));
    case kDouble:
      return real<double>(number(bytes, big_endian));
    default:
      return static_cast<double>(number(bytes, big_endian));
  }
}

std::optional<double> from_exif(string_view tiff) {
  constexpr uint64_t kOrientationTag = 0x0112, kEntrySize = 12;
  while (take_prefix(tiff, kExifStart)) continue;
  if (tiff.size() < 8 || (tiff.substr(0, 2) != "II" && tiff.substr(0, 2) != "MM")) return std::nullopt;
  const bool big_endian = tiff[0] == 'M';
  const auto read = [&](uint64_t at, size_t bytes) { return number(tiff.substr(at, bytes), big_endian); };
  const uint64_t directory = read(4, 4);
  if ((read(2, 2) != 42 && read(2, 2) != 42 << 8) || directory + 2 > tiff.size()) return std::nullopt;
  uint64_t entry = directory + 2;
  for (uint64_t left = read(directory, 2); left > 0 && entry + kEntrySize <= tiff.size(); --left, entry += kEntrySize) {
    if (read(entry, 2) != kOrientationTag) continue;
    const uint64_t type = read(entry + 2, 2), unit = type < std::size(kTypeSizes) ? kTypeSizes[type] : 0;
    const uint64_t size = unit * read(entry + 4, 4), at = size <= 4 ? entry + 8 : read(entry + 8, 4);
    if (size > 0 && at + size <= tiff.size()) return value_of(type, tiff.substr(at, unit), big_endian);
  }
  return std::nullopt;
}

std::optional<double> from_xmp(string_view xmp) {
  constexpr auto kName = "tiff:Orientation"sv;
  for (size_t at = xmp.find(kName); at != xmp.npos; at = xmp.find(kName, at + 1)) {
    string_view rest = xmp.substr(at + kName.size());
    if (!take_prefix(rest, "=\"") && !take_prefix(rest, ">")) continue;
    if (!rest.empty() && rest[0] >= '0' && rest[0] <= '9') return rest[0] - '0';
  }
  return std::nullopt;
}

// EXIF may go on over several segments. Of several XMP packets the last counts.
Metadata in_jpeg(string_view rest) {
  constexpr char kApp1 = '\xE1', kStartOfScan = '\xDA';
  Metadata found;
  while (take_prefix(rest, "\xFF") && rest.size() >= 3 && rest[0] != kStartOfScan) {
    if (rest[0] == '\xFF') continue;
    const size_t length = number(rest.substr(1, 2));
    if (length < 2 || length >= rest.size()) break;
    string_view body = rest.substr(3, length - 2);
    if (rest[0] == kApp1 && take_prefix(body, kExifStart)) {
      (found.exif ? *found.exif : found.exif.emplace()) += body;
    } else if (rest[0] == kApp1 && take_prefix(body, "http://ns.adobe.com/xap/1.0/\0"sv)) {
      found.xmp = body;
    }
    rest.remove_prefix(1 + length);
  }
  return found;
}

// ImageMagick writes EXIF as text: three lines of heading, and then hexadecimal.
std::string from_raw_profile(string_view text) {
  for (int line = 0; line < 3; ++line) take_until(text, '\n');
  std::string bytes;
  bool second = false;
  for (const unsigned char letter : text) {
    if (!std::isxdigit(letter)) continue;
    const int digit = letter <= '9' ? letter - '0' : (letter | 0x20) - 'a' + 10;
    if (second) {
      bytes.back() = static_cast<char>(bytes.back() | digit);
    } else {
      bytes += static_cast<char>(digit << 4);
    }
    second = !second;
  }
  return bytes;
}

// The start of a zlib stream's content.
std::string inflated(string_view packed) {
  constexpr size_t kZlibHeader = 2, kMostText = 1 << 20;
  if (!png::library() || packed.size() < kZlibHeader) return {};
  packed = packed.substr(kZlibHeader, png::Inflater::kLargestStep);
  std::string text(kMostText, '\0');
  auto* in = reinterpret_cast<const uint8_t*>(packed.data());
  auto *start = reinterpret_cast<uint8_t*>(text.data()), *out = start;
  const auto inflater = png::library()->make_inflater();
  inflater->start();
  text.resize(inflater->run(in, in + packed.size(), out, start + text.size()) ? out - start : 0);
  return text;
}

// What follows the keyword in a tEXt, zTXt or iTXt chunk.
struct Text {
  string_view type, body;

  std::string read() const {
    if (type == "tEXt" || body.size() < 2) return std::string(body);
    if (type == "zTXt") return inflated(body.substr(1));
    string_view text = body.substr(2);
    take_until(text, '\0');  // the language
    take_until(text, '\0');  // the keyword in that language
    return body[0] ? inflated(text) : std::string(text);
  }
};

Metadata in_png(string_view rest) {
  Metadata found;
  Text profile, xmp;
  while (rest.size() >= 12) {
    const uint64_t length = number(rest.substr(0, 4));
    const string_view type = rest.substr(4, 4);
    if (type == "IEND" || length > rest.size() - 12) break;
    string_view body = rest.substr(8, length);
    if (type == "eXIf") {
      found.exif = body;
    } else if (type == "tEXt" || type == "zTXt" || type == "iTXt") {
      const string_view keyword = take_until(body, '\0');
      if (keyword == "exif" && type == "tEXt") found.exif = body;
      if (keyword == "Raw profile type exif") profile = {type, body};
      if (keyword == "XML:com.adobe.xmp") xmp = {type, body};
    }
    rest.remove_prefix(12 + length);
  }
  if (!found.exif) found.exif = from_raw_profile(profile.read());
  found.xmp = xmp.read();
  return found;
}

}  // namespace

int orientation_of(const uint8_t* file, size_t size) {
  string_view rest(reinterpret_cast<const char*>(file), size);
  const Metadata found = take_prefix(rest, "\xFF\xD8")            ? in_jpeg(rest)
                         : take_prefix(rest, "\x89PNG\r\n\x1A\n") ? in_png(rest)
                                                                  : Metadata{};
  std::optional<double> value = found.exif ? from_exif(*found.exif) : std::nullopt;
  if (!value) value = from_xmp(found.xmp);
  for (int orientation = 2; orientation <= 8; ++orientation) {
    if (value == orientation) return orientation;
  }
  return 1;
}

}  // namespace pixelpipe::run
