// The harness of the C++ tests. Each native/tests/*_test.cpp includes it once and becomes a program.
//
//   TEST(flipping_twice_changes_nothing) {
//     for_each_level([&] { CHECK(flip(flip(image)) == image); });
//   }
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

#include "common/cpu.h"
#include "common/random.h"

namespace pixelpipe::testing {

struct Test {
  const char* name;
  void (*run)();
};

struct Failure {
  std::string message;
};

inline std::vector<Test> tests;
inline uint64_t running_digest;
// Set this to say which case of a loop is running; it is printed with a failure.
inline std::string context;

// Folds output into the digest printed beside the test's name, which `check.sh arm` compares between architectures.
// They have different numbers of levels, so call it outside for_each_level.
inline void digest(const void* data, size_t size) {
  for (size_t i = 0; i < size; ++i) {
    running_digest = (running_digest ^ static_cast<const uint8_t*>(data)[i]) * 0x100000001b3;
  }
}

// Runs `body` at each level that this CPU has, plain first, and leaves the best one selected.
template <typename Body>
void for_each_level(Body body) {
  for (Level level : supported_levels()) {
    set_cpu_level(level);
    body();
  }
}

}  // namespace pixelpipe::testing

#define TEST(name)                                                                                                    \
  static void name();                                                                                                 \
  [[maybe_unused]] static const bool name##_is_listed = (::pixelpipe::testing::tests.push_back({#name, name}), true); \
  static void name()

#define CHECK(...)                                                                                      \
  do {                                                                                                  \
    if (!(__VA_ARGS__))                                                                                 \
      throw ::pixelpipe::testing::Failure{__FILE__ ":" + std::to_string(__LINE__) + ": " #__VA_ARGS__}; \
  } while (false)

// Runs every test, or those whose names contain the argument.
int main(int argc, char** argv) {
  using namespace pixelpipe;
  int ran = 0, failed = 0;
  for (const testing::Test& test : testing::tests) {
    if (argc > 1 && !std::strstr(test.name, argv[1])) continue;
    set_cpu_level(supported_levels().back());
    testing::running_digest = 0xcbf29ce484222325;
    testing::context.clear();
    ++ran;
    try {
      test.run();
      std::printf("ok %s %016llx\n", test.name, static_cast<unsigned long long>(testing::running_digest));
    } catch (const testing::Failure& failure) {
      ++failed;
      std::fprintf(stderr, "FAILED %s at level %s: %s %s\n", test.name, level_name(cpu_level()),
                   failure.message.c_str(), testing::context.c_str());
    }
  }
  return ran == 0 || failed > 0;
}
