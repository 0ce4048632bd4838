#include "codecs/jpeg/kernels.h"

namespace pixelpipe::jpeg {

const Kernels& kernels() {
  static constexpr Kernels kByLevel[] = {
      {unstuff_plain, find_blocks_plain, scatter_plain, idct_plain, halve_plain, blend_plain, widen_plain,
       colour_plain},
#if PP_VECTOR
      {unstuff_plain, find_blocks_vector, scatter_vector, idct_vector, halve_vector, blend_vector, widen_vector,
       colour_vector},
#endif
#if PP_X86
      {unstuff_avx2, find_blocks_avx2, scatter_avx2, idct_avx2, halve_avx2, blend_avx2, widen_avx2, colour_avx2},
      {unstuff_avx512, find_blocks_avx512, scatter_avx512, idct_avx512, halve_avx2, blend_avx2, widen_avx2,
       colour_avx512},
#endif
  };
  return kByLevel[static_cast<int>(cpu_level())];
}

}  // namespace pixelpipe::jpeg
