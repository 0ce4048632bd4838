// The inverse DCT with x86's instructions that multiply and add pairs. Nothing is transposed: the first pass combines
// whole vectors, and the second combines neighbours within them. Each lane of 16 bytes works on its own.
//
// It is included once for each size of vector, after `Raw` and these: dot_pairs, add_dot_pairs, pack_shorts, pack_bytes
// and reorder.

typedef uint32_t Sums __attribute__((vector_size(sizeof(Raw))));
typedef int32_t Signed __attribute__((vector_size(sizeof(Raw))));

// The weights that sample x gives to the stored pair of frequencies `p`.
PP_INLINE Raw weights(int x, int p) { return Raw(Signed{} + pair(kWeights[x][2 * p], kWeights[x][2 * p + 1])); }

// For the second pass, where neighbouring elements work on different samples.
PP_INLINE Raw weights(int x0, int p0, int x1, int p1) {
  return (weights(x0, p0) & 0xFFFFFFFF) | (weights(x1, p1) & ~0xFFFFFFFFll);
}

// The second pass leaves samples 0 1, 3 2, 7 6 and 4 5 of two rows, in turns. This puts each row in order.
constexpr uint8_t kRowOrder[16] = {0, 1, 5, 4, 12, 13, 9, 8, 2, 3, 7, 6, 14, 15, 11, 10};

PP_INLINE Raw sum(Raw a, Raw b) { return Raw(Sums(a) + Sums(b)); }
PP_INLINE Raw difference(Raw a, Raw b) { return Raw(Sums(a) - Sums(b)); }
PP_INLINE Raw descaled(Raw low, Raw high, int shift) {
  return pack_shorts(Raw(Signed(low) >> shift), Raw(Signed(high) >> shift));
}

// A lane has four columns. in[i] has their stored rows 2i and 2i + 1 interleaved, and rows[i] gets one after the other.
PP_INLINE void transform_columns(const Raw (&in)[4], Raw (&rows)[4]) {
  Raw even[4], out[8];
#pragma GCC unroll 2
  for (int x = 0; x < 2; ++x) {
    const Raw outer = add_dot_pairs(Raw(Signed{} + kColumnBias), in[0], weights(x, 0));
    const Raw inner = dot_pairs(in[1], weights(x, 1));
    even[x] = sum(outer, inner);
    even[3 - x] = difference(outer, inner);
  }
#pragma GCC unroll 4
  for (int x = 0; x < 4; ++x) {
    const Raw odd = add_dot_pairs(dot_pairs(in[2], weights(x, 2)), in[3], weights(x, 3));
    out[x] = sum(even[x], odd);
    out[7 - x] = difference(even[x], odd);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) rows[i] = descaled(out[2 * i], out[2 * i + 1], kColumnShift);
}

// A lane has the even or the odd frequencies of two rows, and gets their bytes, for kRowOrder to sort.
PP_INLINE Raw transform_rows(Raw evens, Raw odds) {
  const Raw swapped = reorder<0xB1>(odds);
  const Raw outer = add_dot_pairs(Raw(Signed{} + kRowBias), reorder<0xA0>(evens), weights(0, 0, 1, 0));
  const Raw inner = dot_pairs(reorder<0xF5>(evens), weights(0, 1, 1, 1));
  const Raw even01 = sum(outer, inner), even32 = difference(outer, inner);
  const Raw odd01 = add_dot_pairs(dot_pairs(odds, weights(0, 2, 1, 3)), swapped, weights(0, 3, 1, 2));
  const Raw odd32 = add_dot_pairs(dot_pairs(odds, weights(3, 2, 2, 3)), swapped, weights(3, 3, 2, 2));
  return pack_bytes(descaled(sum(even01, odd01), sum(even32, odd32), kRowShift),
                    descaled(difference(even01, odd01), difference(even32, odd32), kRowShift));
}
