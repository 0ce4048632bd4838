// The table of operations, and programs that run on masks and maps.
#pragma once

#include <nanobind/nanobind.h>

namespace pixelpipe::python {

void define_programs(nanobind::module_& module);

}  // namespace pixelpipe::python
