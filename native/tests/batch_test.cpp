// Whole batches, from files to outputs.
#include "common/testing.h"
#include "tests/any_batch.h"

TEST(files_give_what_their_decoded_images_do_under_any_programs) {
  using namespace pixelpipe::testing;
  size_t steps = 0;
  for (int seed = 0; seed < 450; ++seed) {
    Random random(seed);
    const char* const fault = find_batch_fault(random_batch(random), steps);
    context = "seed " + std::to_string(seed) + ": " + (fault ? fault : "");
    CHECK(!fault);
  }
  CHECK(steps > 500);
}
