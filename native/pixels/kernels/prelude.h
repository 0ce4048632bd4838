// What the kernels' bodies need. They are included inside a namespace, and perhaps for another instruction set, so
// they can include nothing themselves.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "common/cpu.h"
#include "pixels/kernels.h"
#include "pixels/keys.h"

#if PP_X86
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif
