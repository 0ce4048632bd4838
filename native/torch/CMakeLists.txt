# libpixelpipe_torch, which gives a C++ program the operators that a saved Predictor calls. See docs/deployment.md.
#
#   cmake -S native/torch -B build/torch -DCMAKE_PREFIX_PATH=/path/to/libtorch && cmake --build build/torch
cmake_minimum_required(VERSION 3.18)
project(pixelpipe_torch LANGUAGES CXX)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

include(libtorch.cmake)
add_subdirectory(.. core EXCLUDE_FROM_ALL)
target_compile_definitions(pixelpipe_native PUBLIC ${libtorch_abi})

add_library(pixelpipe_torch SHARED images.cpp operators.cpp recipe.cpp)
target_link_libraries(pixelpipe_torch PRIVATE pixelpipe_native PUBLIC pixelpipe_libtorch)
set_target_properties(pixelpipe_torch PROPERTIES CXX_VISIBILITY_PRESET hidden INSTALL_RPATH_USE_LINK_PATH ON)
if(NOT APPLE)
  # A program calls nothing in it by name, so the linker would drop it.
  target_link_options(pixelpipe_torch INTERFACE LINKER:--no-as-needed)
endif()
# Next to no time is spent in these files, and optimising them would take much of the build's.
set_source_files_properties(operators.cpp recipe.cpp ../../examples/classify.cpp PROPERTIES COMPILE_OPTIONS -O0)
install(TARGETS pixelpipe_torch)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  add_executable(classify ../../examples/classify.cpp)
  target_link_libraries(classify PRIVATE pixelpipe_torch)
endif()
