# Defines the target pixelpipe_libtorch: the headers and the CPU libraries of a libtorch, unzipped or installed by pip.
# find_package(Torch) is not used, since for a CUDA build it demands the CUDA toolkit, which nothing here needs.
find_path(Torch_DIR TorchConfig.cmake PATH_SUFFIXES Torch share/cmake/Torch)
if(NOT Torch_DIR)
  message(FATAL_ERROR "libtorch was not found: pass -DCMAKE_PREFIX_PATH=/path/to/libtorch, or for the one in Python "
                      "-DCMAKE_PREFIX_PATH=$(python -c 'import torch; print(torch.utils.cmake_prefix_path)')")
endif()
get_filename_component(libtorch "${Torch_DIR}/../../.." ABSOLUTE)
find_path(LIBTORCH_HEADERS torch/library.h HINTS "${libtorch}/include" REQUIRED)
find_library(LIBTORCH_CPU torch_cpu HINTS "${libtorch}/lib" REQUIRED)
find_library(LIBTORCH_C10 c10 HINTS "${libtorch}/lib" REQUIRED)

# Up to version 2.6, some builds use the old std::string.
file(READ "${Torch_DIR}/TorchConfig.cmake" libtorch_settings)
string(REGEX MATCH "_GLIBCXX_USE_CXX11_ABI=[01]" libtorch_abi "${libtorch_settings}")

add_library(pixelpipe_libtorch INTERFACE)
target_include_directories(pixelpipe_libtorch SYSTEM INTERFACE
                           "${LIBTORCH_HEADERS}" "${LIBTORCH_HEADERS}/torch/csrc/api/include")
target_link_libraries(pixelpipe_libtorch INTERFACE "${LIBTORCH_CPU}" "${LIBTORCH_C10}")
target_compile_definitions(pixelpipe_libtorch INTERFACE ${libtorch_abi})
target_compile_features(pixelpipe_libtorch INTERFACE cxx_std_20)
