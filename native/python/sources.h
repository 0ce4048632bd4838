// Python's ways of naming files, as the core's sources.
#pragma once

#include <vector>

#include "python/buffers.h"
#include "run/batch.h"

namespace pixelpipe::python {

// A path, which may be a StampedPath, or an open file. One that cannot be used leaves the slice without a path, so
// that reading it fails as any other file's would.
void locate(run::FileSlice& slice, nb::handle file);

// The rows of a storage.ranges.Ranges, unopened. What they point into is kept alive by `kept` and `held`.
std::vector<run::Source> sources_in(nb::handle ranges, nb::list& kept, Buffers& held);

// The same rows as files. One that lies in memory has neither a path nor a descriptor.
std::vector<run::FileSlice> slices_in(nb::handle ranges, nb::list& kept);

void define_sources(nb::module_& module);

}  // namespace pixelpipe::python
