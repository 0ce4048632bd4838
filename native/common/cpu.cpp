#include "common/cpu.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace pixelpipe {
namespace {

constexpr const char* kNames[] = {"plain", "vector", "avx2", "avx512"};

Level best_level() {
#if PP_X86
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("ssse3") || !__builtin_cpu_supports("sse4.1") || !__builtin_cpu_supports("sse4.2") ||
      !__builtin_cpu_supports("popcnt")) {
    return Level::kPlain;
  }
  // Every CPU with AVX2 and BMI2 also has LZCNT and MOVBE.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return Level::kVector;
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi") &&
                      __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512vnni") &&
                      __builtin_cpu_supports("gfni");
  return avx512 ? Level::kAvx512 : Level::kAvx2;
#else
  return PP_NEON ? Level::kVector : Level::kPlain;
#endif
}

// Turns " AVX-512" into "avx512", in any locale.
std::string normalized(std::string_view name) {
  std::string word;
  for (const char c : name) {
    if (c == ' ' || (c >= '\t' && c <= '\r') || ((c == '-' || c == '_') && word == "avx")) continue;
    word += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return word;
}

// Python can show a message only if it is valid UTF-8.
std::string printable(std::string_view name) {
  std::string shown(name.substr(0, 40));
  std::replace_if(shown.begin(), shown.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  return shown;
}

Level level_of_environment() {
  const char* const name = std::getenv("PIXELPIPE_CPU");
  return level_up_to(name ? name : "");
}

std::atomic<Level>& current_level() {
  static std::atomic<Level> level{level_of_environment()};
  return level;
}

}  // namespace

Level cpu_level() { return current_level().load(std::memory_order_relaxed); }

Level level_up_to(std::string_view name) {
  const std::string word = normalized(name);
  if (word.empty()) return best_level();
  const auto* const found = std::find(std::begin(kNames), std::end(kNames), word);
  if (found == std::end(kNames)) {
    throw std::domain_error("PIXELPIPE_CPU='" + printable(name) +
                            "' is not known: use plain, vector, avx2 or avx512, or unset it for this CPU's best");
  }
  return std::min(static_cast<Level>(found - kNames), best_level());
}

bool set_cpu_level(Level level) {
  if (level < Level::kPlain || level > best_level()) return false;
  current_level().store(level, std::memory_order_relaxed);
  return true;
}

std::vector<Level> supported_levels() {
  std::vector<Level> levels;
  for (int i = 0; i <= static_cast<int>(best_level()); ++i) levels.push_back(static_cast<Level>(i));
  return levels;
}

const char* level_name(Level level) { return kNames[static_cast<int>(level)]; }

}  // namespace pixelpipe
