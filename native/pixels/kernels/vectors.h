// Vector types of kBytes bytes. A vector is made of lanes of 16 bytes, which is as far as a byte shuffle reaches.

constexpr int kLanes = kBytes / 16;
constexpr int kFloats = kBytes / 4;
typedef uint8_t Bytes __attribute__((vector_size(kBytes)));
typedef int16_t Shorts __attribute__((vector_size(kBytes)));
typedef uint16_t Words __attribute__((vector_size(kBytes)));
typedef int32_t Ints __attribute__((vector_size(kBytes)));
typedef float Floats __attribute__((vector_size(kBytes)));

PP_INLINE Floats to_floats(Ints v) { return __builtin_convertvector(v, Floats); }
PP_INLINE Ints to_ints(Floats v) { return __builtin_convertvector(v, Ints); }

#include "pixels/kernels/values.h"
