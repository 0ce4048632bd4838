#include "common/cpu.h"

#include <atomic>

namespace pixelpipe {
namespace {

Level best_level() {
#if PP_X86
  __builtin_cpu_init();
  // Every CPU with AVX2 and BMI2 also has LZCNT, MOVBE and POPCNT.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return Level::kVector;
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi") &&
                      __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512vnni");
  return avx512 ? Level::kAvx512 : Level::kAvx2;
#else
  return Level::kVector;
#endif
}

std::atomic<Level>& current_level() {
  static std::atomic<Level> level{best_level()};
  return level;
}

}  // namespace

Level cpu_level() { return current_level().load(std::memory_order_relaxed); }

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

const char* level_name(Level level) {
  static constexpr const char* kNames[] = {"plain", "vector", "avx2", "avx512"};
  return kNames[static_cast<int>(level)];
}

}  // namespace pixelpipe
