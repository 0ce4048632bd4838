#include "codecs/jpeg/kernels.h"
#include "common/simd.h"

namespace pixelpipe::jpeg {

// Also the portable form: the C library's search and copy are vectorised.
void unstuff_plain(const uint8_t*& in, const uint8_t* end, uint8_t*& out) {
  while (in < end) {
    const void* found = std::memchr(in, 0xFF, end - in);
    const size_t count = (found ? static_cast<const uint8_t*>(found) : end) - in;
    std::memcpy(out, in, count);
    in += count;
    out += count;
    if (end - in < 2 || in[1] != 0) return;
    *out++ = 0xFF;
    in += 2;
  }
}

#if PP_X86
PP_TARGET_AVX2 void unstuff_avx2(const uint8_t*& in, const uint8_t* end, uint8_t*& out) {
  const uint8_t* from = in;
  uint8_t* to = out;
  const __m256i ones = _mm256_set1_epi8(-1);
  while (end - from > 64) {
    const __m256i low = load256(from), high = load256(from + 32);
    store256(to, low);
    store256(to + 32, high);
    const uint64_t found = static_cast<uint32_t>(_mm256_movemask_epi8(_mm256_cmpeq_epi8(low, ones))) |
                           static_cast<uint64_t>(_mm256_movemask_epi8(_mm256_cmpeq_epi8(high, ones))) << 32;
    if (!found) {
      from += 64;
      to += 64;
      continue;
    }
    const size_t count = _tzcnt_u64(found);
    if (from[count + 1] != 0) break;
    from += count + 2;
    to += count + 1;
  }
  unstuff_plain(in = from, end, out = to);
}

PP_TARGET_AVX512 void unstuff_avx512(const uint8_t*& in, const uint8_t* end, uint8_t*& out) {
  const uint8_t* from = in;
  uint8_t* to = out;
  uint64_t carry = 0;  // whether the next byte is a stuffed one
  for (; end - from > 64; from += 64) {
    const __m512i bytes = _mm512_loadu_si512(from), next = _mm512_loadu_si512(from + 1);
    const uint64_t found = _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(-1));
    if (found & _mm512_test_epi8_mask(next, next)) break;
    const uint64_t kept = ~(found << 1 | carry);
    carry = found >> 63;
    // Merging into `bytes` avoids a false dependency that the zeroing form has on Zen 4.
    _mm512_storeu_si512(to, _mm512_mask_compress_epi8(bytes, kept, bytes));
    to += _mm_popcnt_u64(kept);
  }
  unstuff_plain(in = from + carry, end, out = to);
}
#endif

}  // namespace pixelpipe::jpeg
