// Read-ahead for files that Python reads itself.
#pragma once

#include <nanobind/nanobind.h>

#include "run/reader.h"

namespace pixelpipe::python {

// None for a file that could not be read.
nanobind::object bytes_of(const run::Content& content);

void define_reading(nanobind::module_& module);

}  // namespace pixelpipe::python
