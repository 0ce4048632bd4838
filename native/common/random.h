// Seeded numbers for tests. Unlike <random>'s distributions, they are the same on every platform.
#pragma once

#include <cstdint>

namespace pixelpipe::testing {

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  // SplitMix64.
  uint64_t next() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  // Both ends are included. Compilers evaluate arguments in different orders, so draw once per statement.
  int between(int low, int high) { return low + static_cast<int>(next() % static_cast<uint64_t>(high - low + 1)); }

 private:
  uint64_t state_;
};

}  // namespace pixelpipe::testing
