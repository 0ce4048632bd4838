# The native core without its Python bindings. Built on its own, it also has the C++ tests (see check.sh).
cmake_minimum_required(VERSION 3.18)
project(pixelpipe_native LANGUAGES CXX)

file(GLOB sources CONFIGURE_DEPENDS common/*.cpp codecs/jpeg/*.cpp pixels/*.cpp run/*.cpp)
add_library(pixelpipe_native STATIC ${sources})
target_include_directories(pixelpipe_native PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_features(pixelpipe_native PUBLIC cxx_std_17)
# Fused multiply-adds would round differently from one CPU to another.
target_compile_options(pixelpipe_native PUBLIC -ffp-contract=off -Wall -Wextra -Wno-psabi)
set_target_properties(pixelpipe_native PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
find_package(Threads REQUIRED)
target_link_libraries(pixelpipe_native PUBLIC Threads::Threads)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  # Each tests/*_test.cpp is a program; the other files there are their helpers.
  file(GLOB tests CONFIGURE_DEPENDS tests/*_test.cpp)
  file(GLOB helpers CONFIGURE_DEPENDS tests/*.cpp)
  list(FILTER helpers EXCLUDE REGEX "_test\\.cpp$")
  add_library(test_helpers STATIC ${helpers})
  target_link_libraries(test_helpers PUBLIC pixelpipe_native)
  foreach(source ${tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE test_helpers)
  endforeach()

  foreach(name jpeg_fuzzer jpeg_seeds)
    add_executable(${name} EXCLUDE_FROM_ALL fuzz/${name}.cpp)
    target_link_libraries(${name} PRIVATE test_helpers)
  endforeach()
  target_link_options(jpeg_fuzzer PRIVATE -fsanitize=fuzzer)
endif()
