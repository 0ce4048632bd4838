#include "run/decode.h"

namespace pixelpipe::run {
namespace {

using codecs::Content;
using codecs::Status;

Status decode(codecs::Codec& codec, const uint8_t* data, size_t size, const codecs::Request& request, int planes,
              pixels::Canvas& canvas, pixels::Image& image) {
  image = {};
  image.channels = image.planes = planes;
  image = canvas.make(image, request.region.width, request.region.height, request.region.width);
  const Plane all[] = {image.plane(0), image.plane(1), image.plane(2), image.plane(3)};
  return codec.decode(data, size, request, all);
}

}  // namespace

Status decode_image(codecs::Codec& codec, const uint8_t* data, size_t size, const codecs::Header& header,
                    const Rect& region, int shrink, int channels, pixels::Canvas& canvas, pixels::Image& image,
                    codecs::SeekTable* seek_table) {
  const Content content = channels % 2 ? Content::kColour : Content::kColourAndAlpha;
  const bool to_grey = channels == 1 && header.colours == 3;
  const Status status =
      decode(codec, data, size, {region, shrink, content, seek_table}, header.planes(content) + to_grey, canvas, image);
  if (status != Status::kOk && status != Status::kDim) return status;
  image.channels = channels;
  if (to_grey) {
    pixels::kernels().pillow_grey(image.data, image.data[3], image.area());
    image.data[0] = image.data[3];
    image.planes = 1;
  } else if (channels == 4 && header.colours == 1) {
    image.data[3] = image.data[1];
    image.data[1] = image.data[2] = image.data[0];
    image.planes = 4;
  }
  return status;
}

Status decode_ids(codecs::Codec& codec, const uint8_t* data, size_t size, const codecs::Header& header,
                  const Rect& region, pixels::Canvas& canvas, pixels::Image& image) {
  return decode(codec, data, size, {region, 1, Content::kIds}, header.id_bytes, canvas, image);
}

Status decode_samples(codecs::Codec& codec, const uint8_t* data, size_t size, const codecs::Header& header,
                      const Rect& region, Scratch<uint8_t>& memory, pixels::Array& samples) {
  samples = make_planes(header.deep_channels, region, 2, memory);
  Plane planes[pixels::kMaxChannels];
  for (int c = 0; c < samples.channels; ++c) {
    uint8_t* const plane = const_cast<uint8_t*>(samples.data) + c * samples.channel_stride;
    planes[c] = {plane, samples.row_stride, 2 * region.width, region.height};
  }
  return codec.decode(data, size, {region, 1, Content::kSamples}, planes);
}

pixels::Array make_planes(int channels, const Rect& region, int sample_bytes, Scratch<uint8_t>& memory) {
  const std::ptrdiff_t row = std::ptrdiff_t{region.width} * sample_bytes, plane = row * region.height;
  const size_t bytes = plane * channels + 2 * pixels::kSlack;
  const uint8_t* const begin = memory.reserve(bytes);
  return {begin + pixels::kSlack, channels, region.height, region.width, plane, row,
          sample_bytes,           begin,    begin + bytes};
}

}  // namespace pixelpipe::run
