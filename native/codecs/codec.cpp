#include "codecs/codec.h"

namespace pixelpipe::codecs {

const char* status_name(Status status) {
  static constexpr const char* kNames[] = {"ok",        "dim",     "another format", "unsupported",
                                           "truncated", "corrupt", "bad request"};
  return kNames[static_cast<int>(status)];
}

bool fits(const Header& header, const Request& request, const Plane* planes) {
  const Rect& region = request.region;
  const int shrink = request.shrink;
  if (shrink < 1 || shrink > header.largest_shrink || (shrink & (shrink - 1))) return false;
  if (region.left < 0 || region.width < 1 || region.width > shrunk(header.width, shrink) - region.left) return false;
  if (region.top < 0 || region.height < 1 || region.height > shrunk(header.height, shrink) - region.top) return false;
  for (int c = 0; c < header.planes(request.content); ++c) {
    if (planes[c].width != region.width * pixel_bytes(request.content) || planes[c].height != region.height)
      return false;
  }
  return header.planes(request.content) > 0;
}

}  // namespace pixelpipe::codecs
