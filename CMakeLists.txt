# The Python module, which `pip install .` builds through scikit-build-core. native/ also builds alone, with its tests.
cmake_minimum_required(VERSION 3.18...3.31)
project(pixelpipe LANGUAGES CXX)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

add_subdirectory(native)
file(GLOB bindings CONFIGURE_DEPENDS native/python/*.cpp)
nanobind_add_module(_core NOMINSIZE ${bindings})
target_link_libraries(_core PRIVATE pixelpipe_native)
install(TARGETS _core LIBRARY DESTINATION pixelpipe/image)
