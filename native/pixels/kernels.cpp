#include "pixels/kernels.h"

#include "common/cpu.h"

namespace pixelpipe::pixels {

extern const Kernels kPlainKernels, kVectorKernels, kAvx2Kernels;
Kernels with_avx512(Kernels table);

const Kernels& kernels() {
  const Level level = cpu_level();
#if PP_X86
  if (level >= Level::kAvx512) {
    static const Kernels widest = with_avx512(kAvx2Kernels);
    return widest;
  }
  if (level >= Level::kAvx2 && __builtin_cpu_supports("fma")) return kAvx2Kernels;
#endif
  return level == Level::kPlain ? kPlainKernels : kVectorKernels;
}

}  // namespace pixelpipe::pixels
