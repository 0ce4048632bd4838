// The kernels on 16-byte vectors. kernels/sse4.h and kernels/neon.h have what compilers' vector extensions lack.
#include "common/emulated_fma.h"
#include "pixels/kernels/prelude.h"

#if PP_VECTOR
PP_BEGIN_TARGET(PP_VECTOR_FEATURES)
namespace pixelpipe::pixels {
namespace {

constexpr int kBytes = 16;
#include "pixels/kernels/vectors.h"

// Each lane from its own offset; and every lane from the same place.
PP_INLINE Bytes load_lanes(const uint8_t* base, const std::ptrdiff_t* offsets) { return load<Bytes>(base + *offsets); }
PP_INLINE Bytes repeat_lane(const uint8_t* from) { return load<Bytes>(from); }

#if PP_X86
#include "pixels/kernels/sse4.h"
#else
#include "pixels/kernels/neon.h"
#endif

PP_INLINE Bytes reversed(Bytes v) { return pick(v, Bytes{15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0}); }

#include "pixels/kernels/bytes.h"
#include "pixels/kernels/resize.h"
#include "pixels/kernels/table.h"

}  // namespace

extern const Kernels kVectorKernels = kTable;

}  // namespace pixelpipe::pixels
PP_END_TARGET
#else
namespace pixelpipe::pixels {
extern const Kernels kVectorKernels = {};  // only the plain level is ever chosen on such a CPU
}  // namespace pixelpipe::pixels
#endif
