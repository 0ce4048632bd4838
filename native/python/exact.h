// What deferred images need besides programs.
#pragma once

#include <nanobind/nanobind.h>

namespace pixelpipe::python {

void define_exact(nanobind::module_& module);

}  // namespace pixelpipe::python
