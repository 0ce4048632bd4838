// Keyed draws for a column of keys. NumPy needs ten calls for each, all with the GIL held.
#pragma once

#include <nanobind/nanobind.h>

namespace pixelpipe::python {

void define_keys(nanobind::module_& module);

}  // namespace pixelpipe::python
