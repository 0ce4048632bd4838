// The types that a sample can have, named by the letters of Python's struct module.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

namespace pixelpipe::run {

// Calls `work` with a value of the type, or returns false. 16-bit floats are only ever moved, so they are their bits.
template <typename Work>
bool with_type(char letter, Work work) {
  switch (letter) {
    case '?':
      return work(bool{}), true;
    case 'B':
      return work(uint8_t{}), true;
    case 'b':
      return work(int8_t{}), true;
    case 'H':
    case 'e':
      return work(uint16_t{}), true;
    case 'h':
      return work(int16_t{}), true;
    case 'I':
      return work(uint32_t{}), true;
    case 'i':
      return work(int32_t{}), true;
    case 'L':
    case 'Q':
      return work(uint64_t{}), true;
    case 'l':
    case 'q':
      return work(int64_t{}), true;
    case 'f':
      return work(float{}), true;
    case 'd':
      return work(double{}), true;
    default:
      return false;
  }
}

// 0 if there is no such type.
inline int sample_bytes(char letter) {
  int bytes = 0;
  with_type(letter, [&](auto sample) { bytes = sizeof sample; });
  return bytes;
}

// The unsigned integer of a type's size.
template <typename T>
using BitsOf = std::conditional_t<
    sizeof(T) == 1, uint8_t,
    std::conditional_t<sizeof(T) == 2, uint16_t, std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>>;

// An integer type truncates, and stops at its limits.
template <typename T>
T stored(double value) {
  if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, bool>) {
    return static_cast<T>(value);
  } else {
    if (value >= static_cast<double>(std::numeric_limits<T>::max())) return std::numeric_limits<T>::max();
    return value > static_cast<double>(std::numeric_limits<T>::lowest()) ? static_cast<T>(value)
                                                                         : std::numeric_limits<T>::lowest();
  }
}

}  // namespace pixelpipe::run
