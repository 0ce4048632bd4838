// The libFuzzer harness of the PNG decoder: `check.sh fuzz png SECONDS`. It inflates with the system's zlib and, if
// $ISAL names a shared object that holds ISA-L, with that as well.
#include <cstdio>
#include <cstdlib>
#include <numeric>

#include "codecs/png/decoder.h"
#include "tests/png_encoder.h"

namespace {

using namespace pixelpipe;

// Agrees with every checksum, or hardly any changed file would get past them.
struct Trusting final : png::Library {
  const png::Library* real = nullptr;
  uint32_t adler = 0;

  std::unique_ptr<png::Inflater> make_inflater() const override { return real->make_inflater(); }
  uint32_t crc32(uint32_t, const uint8_t* data, size_t size) const override { return png::read_u32(data + size); }
  uint32_t adler32(uint32_t, const uint8_t*, size_t) const override { return adler; }
};

void require(bool holds, const char* violation) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", violation);
  std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // Reused, as in a worker, so that anything left over from one image meets the next.
  static png::Decoder decoder, second_decoder;
  static Trusting zlib, isal;
  if (!zlib.real) {
    zlib.real = png::open_zlib();
    if (const char* path = std::getenv("ISAL")) require((isal.real = png::open_isal(path)), "$ISAL holds no ISA-L");
  }
  png::Layout layout;
  png::read_layout(data, size, &zlib, layout);
  zlib.adler = isal.adler = layout.adler;

  const testing::Bytes file(data, data + size);
  testing::Random random(std::accumulate(data, data + size, uint64_t{size}));
  codecs::Status status;
  png::use_library(&zlib);
  const char* const violation = testing::find_inconsistency(decoder, file, random, status);
  require(!violation, violation);
  if (isal.real) {
    const testing::Picture first = testing::decode_whole(decoder, file);
    png::use_library(&isal);
    const testing::Picture second = testing::decode_whole(second_decoder, file);
    require(first.planes.empty() || second.planes.empty() || first == second, "the inflaters differ");
  }
  return 0;
}
