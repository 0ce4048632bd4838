// Carries out the actions of a deep plan, which is one for samples of any type, in any number of planes.
#pragma once

#include "pixels/steps.h"
#include "run/plan.h"

namespace pixelpipe::run {

// Runs those from plan.first_deep on. `in` holds what the first of them needs, and its strides are in bytes. `out` gets
// samples of the plan's type, or float32 once the actions have converted them. The plan's `float_actions` and `half`
// are left to the caller.
void write_deep(const Plan& plan, const pixels::Array& in, const Output& out);

// The part of a warp that is wanted, for an 8-bit image that holds only what that needs.
void warp_in_part(const Action& action, pixels::Image& image, pixels::Workspace& workspace);

}  // namespace pixelpipe::run
