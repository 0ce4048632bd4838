// Writes JPEGs of random coefficients, in more shapes than any real encoder offers.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "common/random.h"

namespace pixelpipe::testing {

using Bytes = std::vector<uint8_t>;
using Coefficients = std::array<int16_t, 64>;  // in zigzag order

enum class Texture {
  kFlat,    // hardly any AC coefficients, in long runs of equal blocks
  kSparse,  // a few, anywhere in the block
  kPhoto,   // falling off with frequency
  kDense,   // all of them, so that no block has an end-of-block symbol
  kHuge,    // beyond what decoders agree on
};

enum class Codes {
  kFitted,  // short for the common symbols
  kShared,  // the same, with one pair of tables for all components
  kLong,    // 12 to 16 bits each
  kSkewed,  // one of each length up to 7 bits, for symbols taken at random, so all the others start with seven ones
};

struct Sampling {
  int across = 1;
  int down = 1;
};

struct JpegSpec {
  int width = 17;
  int height = 11;
  std::vector<Sampling> sampling = {{2, 2}, {1, 1}, {1, 1}};  // one for each component
  Texture texture = Texture::kPhoto;
  Codes codes = Codes::kFitted;
  int restart_interval = 0;
  bool wide_quant = false;
  std::string ids = "\1\2\3\4";
  Bytes segments;  // put after the start marker
  bool progressive = false;
};

struct JpegComponent {
  Sampling sampling;
  Coefficients quant;
  int blocks_across;
  std::vector<Coefficients> blocks;
};

struct Jpeg {
  JpegSpec spec;
  std::vector<JpegComponent> components;
  Bytes file;
  size_t scan_offset;
};

Jpeg encode(const JpegSpec& spec, Random& random);

// A baseline one of any sampling, texture but kHuge, codes and restart interval.
JpegSpec random_spec(int max_side, Random& random);

// The samplings that the decoder takes, grey and CMYK included.
const std::vector<std::vector<Sampling>>& all_samplings();

Bytes segment(int marker, const std::string& body);

}  // namespace pixelpipe::testing
