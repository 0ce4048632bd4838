#include "run/exif.h"

#include <optional>
#include <string_view>

namespace pixelpipe::run {
namespace {

constexpr uint32_t kOrientationTag = 0x0112;
constexpr size_t kEntrySize = 12;
enum Type { kShort = 3, kLong = 4, kSignedShort = 8, kSignedLong = 9 };

std::optional<uint32_t> from_exif(std::string_view tiff) {
  if (tiff.size() < 8 || (tiff.substr(0, 2) != "II" && tiff.substr(0, 2) != "MM")) return std::nullopt;
  const auto read = [&](uint64_t at, int bytes) {
    uint32_t value = 0;
    for (int i = 0; i < bytes; ++i)
      value = value << 8 | static_cast<uint8_t>(tiff[at + (tiff[0] == 'M' ? i : bytes - 1 - i)]);
    return value;
  };
  const uint64_t directory = read(4, 4);
  if ((read(2, 2) != 42 && read(2, 2) != 42 << 8) || directory + 2 > tiff.size()) return std::nullopt;
  std::optional<uint32_t> found;
  uint64_t entry = directory + 2;
  for (uint32_t left = read(directory, 2); left > 0 && entry + kEntrySize <= tiff.size(); --left, entry += kEntrySize) {
    if (read(entry, 2) != kOrientationTag) continue;
    const uint32_t type = read(entry + 2, 2), count = read(entry + 4, 4);
    const int bytes = type == kShort || type == kSignedShort ? 2 : type == kLong || type == kSignedLong ? 4 : 0;
    if (count > 0) found = uint64_t{count} * bytes <= 4 ? read(entry + 8, bytes) : 0;
  }
  return found;
}

std::optional<uint32_t> from_xmp(std::string_view xmp) {
  constexpr std::string_view kName = "tiff:Orientation";
  for (size_t at = xmp.find(kName); at != xmp.npos; at = xmp.find(kName, at + 1)) {
    const std::string_view rest = xmp.substr(at + kName.size());
    const size_t digit = rest.substr(0, 2) == "=\"" ? 2 : rest.substr(0, 1) == ">" ? 1 : rest.npos;
    if (digit < rest.size() && rest[digit] >= '0' && rest[digit] <= '9') return rest[digit] - '0';
  }
  return std::nullopt;
}

}  // namespace

int orientation_of(const uint8_t* file, const jpeg::Header& header) {
  const char* text = reinterpret_cast<const char*>(file);
  std::optional<uint32_t> value = from_exif({text + header.exif.offset, header.exif.size});
  if (!value) value = from_xmp({text + header.xmp.offset, header.xmp.size});
  return value && *value >= 1 && *value <= 8 ? static_cast<int>(*value) : 1;
}

}  // namespace pixelpipe::run
