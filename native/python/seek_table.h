// The table of seek points that Python keeps alive.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "codecs/seek_table.h"

namespace pixelpipe::python {

// The latest that Python made, or null if it has let go of that one. Call it with the GIL.
std::shared_ptr<codecs::SeekTable> current_seek_table();

void define_seek_table(nanobind::module_& module);

}  // namespace pixelpipe::python
