// The decoded cache's files, and the identities that its keys are made from.
#pragma once

#include <nanobind/nanobind.h>

namespace pixelpipe::python {

void define_store(nanobind::module_& module);

}  // namespace pixelpipe::python
