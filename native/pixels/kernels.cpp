#include "pixels/kernels.h"

#include "common/cpu.h"

namespace pixelpipe::pixels {

extern const Kernels kPlainKernels, kVectorKernels, kAvx2Kernels, kAvx512Kernels;

const Kernels& kernels() {
  const Level level = cpu_level();
#if PP_X86
  if (level >= Level::kAvx512) return kAvx512Kernels;
  if (level >= Level::kAvx2 && __builtin_cpu_supports("fma")) return kAvx2Kernels;
#endif
  return level == Level::kPlain ? kPlainKernels : kVectorKernels;
}

}  // namespace pixelpipe::pixels
