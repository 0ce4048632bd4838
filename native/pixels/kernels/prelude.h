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

// Unrolls the next loop, but not under Clang's sanitizers, where the long forms would take minutes to compile.
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define PP_UNROLL(count)
#endif
#endif
#ifndef PP_UNROLL
#define PP_UNROLL(count) PP_PRAGMA(GCC unroll count)
#endif
