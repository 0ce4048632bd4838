#include "run/exif.h"

#include "common/testing.h"

namespace {

using namespace pixelpipe;
using namespace std::string_literals;

// Big-endian, with two entries: the width, and an orientation of 6.
const std::string kExif = "MM\0*\0\0\0\x08\0\x02\x01\0\0\x04\0\0\0\x01\0\0\0c\x01\x12\0\x03\0\0\0\x01\0\x06\0\0"s;
const std::string kXmp = "tiff:Orientation tiff:Orientation=\"8";

std::string length(size_t size) { return {static_cast<char>(size >> 8), static_cast<char>(size)}; }

std::string segment(const std::string& body) { return "\xFF\xE1" + length(body.size() + 2) + body; }

std::string jpeg_with(const std::string& segments) { return "\xFF\xD8" + segments + "\xFF\xDA\0\x02"s; }

std::string png_with(const std::string& type, const std::string& body) {
  return "\x89PNG\r\n\x1A\n\0\0"s + length(body.size()) + type + body + "CRC!";
}

std::string raw_profile(const std::string& bytes) {
  std::string text = "Raw profile type exif\0\nexif\n  34\n"s;
  for (const unsigned char byte : bytes) text += {"0123456789abcdef"[byte >> 4], "0123456789ABCDEF"[byte & 15], '\n'};
  return text;
}

// Makes a copy of exactly the right size, so that a sanitizer sees a read past its end.
int orientation(const std::string& file) {
  const std::vector<uint8_t> bytes(file.begin(), file.end());
  return run::orientation_of(bytes.data(), bytes.size());
}

}  // namespace

TEST(an_orientation_counts_only_if_it_is_all_there) {
  for (size_t size = 0; size <= kExif.size(); ++size) {
    const std::string part = kExif.substr(0, size);
    const int expected = size == kExif.size() ? 6 : 1;
    CHECK(orientation(jpeg_with(segment("Exif\0\0"s + part))) == expected);
    CHECK(orientation(png_with("eXIf", part)) == expected);
    CHECK(orientation(png_with("tEXt", raw_profile(part))) == expected);
    CHECK(orientation(jpeg_with(segment("Exif\0\0"s + part) + segment("Exif\0\0"s + kExif.substr(size)))) == 6);
  }
  for (size_t size = 0; size <= kXmp.size(); ++size) {
    const std::string part = kXmp.substr(0, size);
    const int expected = size == kXmp.size() ? 8 : 1;
    CHECK(orientation(jpeg_with(segment("http://ns.adobe.com/xap/1.0/\0"s + part))) == expected);
    CHECK(orientation(png_with("iTXt", "XML:com.adobe.xmp\0\0\0\0\0"s + part)) == expected);
  }
}

TEST(any_damage_still_gives_an_orientation) {
  for (const std::string& file : {jpeg_with(segment("Exif\0\0"s + kExif)), png_with("tEXt", raw_profile(kExif)),
                                  png_with("iTXt", "XML:com.adobe.xmp\0\0\0\0\0"s + kXmp)}) {
    for (size_t at = 0; at < file.size(); ++at) {
      CHECK(orientation(file.substr(0, at)) >= 1);
      for (int value = 0; value < 256; ++value) {
        std::string damaged = file;
        damaged[at] = static_cast<char>(value);
        const int found = orientation(damaged);
        CHECK(found >= 1 && found <= 8);
      }
    }
  }
}
