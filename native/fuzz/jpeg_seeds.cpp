// Writes the fuzzer's first inputs into the current directory.
#include <fstream>

#include "tests/jpeg_encoder.h"

int main() {
  using namespace pixelpipe::testing;
  Random random(0);
  for (int i = 0; i < 200; ++i) {
    // Most are small, to run quickly; some are long enough for all the lanes.
    const Bytes file = encode(random_spec(i % 5 ? 40 : 160, random), random).file;
    std::ofstream out("seed-" + std::to_string(i), std::ios::binary);
    if (!out.write(reinterpret_cast<const char*>(file.data()), file.size())) return 1;
  }
}
