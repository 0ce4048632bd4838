// pixelpipe.order.keys, bit for bit.
#pragma once

#include <cstdint>

namespace pixelpipe::pixels {

inline uint64_t fold(uint64_t key, uint64_t counter) {
  uint64_t state = key + (counter + 1) * 0x9e3779b97f4a7c15;
  state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9;
  state = (state ^ state >> 27) * 0x94d049bb133111eb;
  return state ^ state >> 31;
}

inline double unit(uint64_t key) {
  return static_cast<double>(static_cast<int64_t>(key & ((uint64_t{1} << 53) - 1))) * 0x1p-53;
}

}  // namespace pixelpipe::pixels
