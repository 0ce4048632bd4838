// The patches of Qwen's image processors.
#pragma once

#include <nanobind/nanobind.h>

namespace pixelpipe::python {

void define_patches(nanobind::module_& module);

}  // namespace pixelpipe::python
