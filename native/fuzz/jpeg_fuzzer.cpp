// The libFuzzer harness of the JPEG decoder: `check.sh fuzz jpeg SECONDS`, or `progressive` for other seeds.
#include <cstdio>
#include <cstdlib>
#include <numeric>

#include "tests/jpeg_support.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace pixelpipe;
  // Reused, as in a worker, so that anything left over from one image meets the next.
  static jpeg::Decoder decoder;
  testing::Random random(std::accumulate(data, data + size, uint64_t{size}));
  jpeg::Status status;
  const jpeg::Status checked = decoder.check(data, size);
  const char* violation = testing::find_inconsistency(decoder, {data, data + size}, random, status);
  if (!violation && status == jpeg::Status::kOk && checked != status) violation = "it decodes, but fails the check";
  if (!violation && testing::seek_points_change_a_result(decoder, {data, data + size}, random, 4)) {
    violation = "seek points change a result";
  }
  if (violation) {
    std::fprintf(stderr, "%s\n", violation);
    std::abort();
  }
  return 0;
}
