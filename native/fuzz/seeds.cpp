// Writes a fuzzer's first inputs into the current directory: `seeds jpeg`, `progressive`, `png` or `runner`.
#include <fstream>

#include "tests/any_batch.h"
#include "tests/jpeg_encoder.h"
#include "tests/png_encoder.h"

int main(int argc, char** argv) {
  using namespace pixelpipe::testing;
  const std::string kind = argc == 2 ? argv[1] : "";
  if (kind != "jpeg" && kind != "progressive" && kind != "png" && kind != "runner") return 2;
  Random random(0);
  for (int i = 0; i < 200; ++i) {
    // Most are small, to run quickly; some are long enough for all the lanes.
    JpegSpec spec = random_spec(i % 5 ? 40 : 160, random);
    if (kind == "jpeg" && i % 10 == 5) {  // and some wide enough for seek points, with restart markers that allow them
      spec.width = 256;
      spec.height = 64;
      spec.restart_interval = i % 20 == 5 ? 0 : 32;
    }
    spec.progressive = kind == "progressive";
    if (spec.sampling.size() == 4 && i % 2) spec.segments = segment(0xEE, std::string("Adobe\0d\0\0\0\0\2", 12));
    const Bytes file = kind == "runner" ? random_batch(random)
                       : kind == "png"  ? encode(random_png_spec(40, random), random).file
                                        : encode(spec, random).file;
    std::ofstream out("seed-" + std::to_string(i), std::ios::binary);
    if (!out.write(reinterpret_cast<const char*>(file.data()), file.size())) return 1;
  }
}
