// Images that are stored as tiles or strips.
#pragma once

#include <nanobind/nanobind.h>

namespace pixelpipe::python {

void define_segments(nanobind::module_& module);

}  // namespace pixelpipe::python
