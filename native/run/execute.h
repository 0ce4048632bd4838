// Carries out a plan.
#pragma once

#include "pixels/image.h"
#include "run/plan.h"

namespace pixelpipe::run {

// Between images, a thread keeps each buffer that is no larger than this.
constexpr size_t kKeptBytes = 8 << 20;

// `image` is the region that plan.trace() gave. It is left as it is, for other views.
void execute(const Plan& plan, pixels::Image image, const Output& output, pixels::Workspace& workspace);

// The same for a deep plan.
void execute_deep(const Plan& plan, const pixels::Array& samples, const Output& output, pixels::Workspace& workspace);

}  // namespace pixelpipe::run
