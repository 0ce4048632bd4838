#include "tests/jpeg_encoder.h"

#include <algorithm>

#include "tests/jpeg_symbols.h"

namespace pixelpipe::testing {
namespace {

int signed_below(int limit, Random& random) { return random.between(-limit, limit); }

Coefficients random_block(Texture texture, const Coefficients& quant, int previous_dc, Random& random) {
  Coefficients block = {};
  const bool repeats = texture == Texture::kFlat && random.between(0, 40) > 0;
  block[0] = repeats ? previous_dc : signed_below(1000 / quant[0], random);
  if (repeats) return block;
  if (texture == Texture::kFlat || texture == Texture::kSparse) {
    for (int count = random.between(0, 3); count > 0; --count) {
      const int k = random.between(1, 63);
      block[k] = signed_below(600 / quant[k], random);
    }
    return block;
  }
  const int last = texture == Texture::kPhoto ? random.between(0, 63) : 63;
  for (int k = 1; k <= last; ++k) {
    block[k] = signed_below(texture == Texture::kHuge ? 16000 : 1 + 150 / (k * quant[k]), random);
    if (texture == Texture::kDense && block[k] == 0) block[k] = 1;
  }
  return block;
}

void add_symbols(const Coefficients& block, int predictor, int table, std::vector<Symbol>& symbols) {
  symbols.push_back(symbol_for(table, 0, block[0] - predictor));
  int run = 0;
  for (int k = 1; k < 64; ++k, ++run) {
    if (block[k] == 0) continue;
    for (; run > 15; run -= 16) symbols.push_back({table + 1, 0xF0, 0});
    symbols.push_back(symbol_for(table + 1, run, block[k]));
    run = -1;
  }
  if (run > 0) symbols.push_back({table + 1, 0, 0});
}

int table_slot(const JpegSpec& spec, size_t component) { return component > 0 && spec.codes != Codes::kShared; }

// Fills the components with blocks.
std::vector<Symbol> draw(Jpeg& jpeg, Random& random) {
  const JpegSpec& spec = jpeg.spec;
  const std::vector<Sampling> samplings = spec.sampling.size() == 1 ? std::vector<Sampling>(1) : spec.sampling;
  int mcu_width = 0, mcu_height = 0;
  for (const Sampling& sampling : samplings) {
    mcu_width = std::max(mcu_width, 8 * sampling.across);
    mcu_height = std::max(mcu_height, 8 * sampling.down);
  }
  const int across = (spec.width + mcu_width - 1) / mcu_width, down = (spec.height + mcu_height - 1) / mcu_height;
  for (const Sampling& sampling : samplings) {
    JpegComponent component = {sampling, {}, across * sampling.across, {}};
    component.blocks.resize(component.blocks_across * down * sampling.down);
    const int coarsest = random.between(1, 12);
    for (int16_t& step : component.quant) step = random.between(1, coarsest);
    if (spec.wide_quant) component.quant[63] = 300;
    jpeg.components.push_back(component);
  }

  std::vector<Symbol> symbols;
  std::vector<int> predictors(samplings.size());
  for (int mcu = 0; mcu < across * down; ++mcu) {
    if (mcu > 0 && spec.restart_interval && mcu % spec.restart_interval == 0) {
      symbols.push_back({kRestart, 0xD0 + (mcu / spec.restart_interval - 1) % 8, 0});
      std::fill(predictors.begin(), predictors.end(), 0);
    }
    for (size_t c = 0; c < samplings.size(); ++c) {
      JpegComponent& component = jpeg.components[c];
      const auto [wide, tall] = component.sampling;
      for (int i = 0; i < wide * tall; ++i) {
        const int x = mcu % across * wide + i % wide, y = mcu / across * tall + i / wide;
        Coefficients& block = component.blocks[y * component.blocks_across + x];
        block = random_block(spec.texture, component.quant, predictors[c], random);
        add_symbols(block, predictors[c], 2 * table_slot(spec, c), symbols);
        predictors[c] = block[0];
      }
    }
  }
  return symbols;
}

}  // namespace

Bytes segment(int marker, const std::string& body) {
  const std::string text = u8(0xFF) + u8(marker) + u16(body.size() + 2) + body;
  return {text.begin(), text.end()};
}

Jpeg encode(const JpegSpec& spec, Random& random) {
  Jpeg jpeg = {spec, {}, {0xFF, 0xD8}, 0};
  const std::vector<Symbol> symbols = draw(jpeg, random);
  const auto append = [&](const Bytes& bytes) { jpeg.file.insert(jpeg.file.end(), bytes.begin(), bytes.end()); };
  append(spec.segments);

  const size_t count = jpeg.components.size();
  std::string frame = u8(8) + u16(spec.height) + u16(spec.width) + u8(count), scan = u8(count), tables;
  for (size_t c = 0; c < count; ++c) {
    std::string quant = u8(spec.wide_quant << 4 | c);
    for (int step : jpeg.components[c].quant) quant += spec.wide_quant ? u16(step) : u8(step);
    append(segment(0xDB, quant));
    frame += spec.ids[c] + u8(spec.sampling[c].across << 4 | spec.sampling[c].down) + u8(c);
    scan += spec.ids[c] + u8(0x11 * table_slot(spec, c));
  }
  std::vector<Code> codes;
  for (int table = 0; table < 4; ++table) {
    codes.emplace_back(symbols, table, spec.codes);
    tables += u8(table % 2 << 4 | table / 2) + codes.back().spec;
  }
  append(segment(spec.progressive ? 0xC2 : spec.wide_quant ? 0xC1 : 0xC0, frame));
  if (!spec.progressive) append(segment(0xC4, tables));
  if (spec.restart_interval) append(segment(0xDD, u16(spec.restart_interval)));
  if (spec.progressive) {
    write_progressively(jpeg, random);
    return jpeg;
  }
  append(segment(0xDA, scan + u8(0) + u8(63) + u8(0)));
  jpeg.scan_offset = jpeg.file.size();
  write_symbols(symbols, codes, jpeg.file);
  append({0xFF, 0xD9});
  return jpeg;
}

const std::vector<std::vector<Sampling>>& all_samplings() {
  static const std::vector<std::vector<Sampling>> samplings = [] {
    std::vector<std::vector<Sampling>> all = {{{1, 1}},
                                              {{2, 2}},
                                              {{2, 2}, {2, 1}, {1, 2}},
                                              {{1, 1}, {2, 2}, {2, 2}},
                                              {{4, 1}, {2, 1}, {1, 1}},
                                              {{1, 4}, {1, 2}, {1, 1}},
                                              {{2, 1}, {2, 1}, {2, 1}},
                                              {{1, 1}, {1, 1}, {1, 1}, {1, 1}},
                                              {{2, 2}, {1, 1}, {1, 1}, {2, 2}}};
    for (int across = 1; across <= 4; ++across) {
      for (int down = 1; down <= 4 && across * down <= 8; ++down) all.push_back({{across, down}, {1, 1}, {1, 1}});
    }
    return all;
  }();
  return samplings;
}

JpegSpec random_spec(int max_side, Random& random) {
  JpegSpec spec;
  spec.width = random.between(1, max_side);
  spec.height = random.between(1, max_side);
  spec.sampling = all_samplings()[random.between(0, all_samplings().size() - 1)];
  spec.texture = static_cast<Texture>(random.between(0, 3));
  spec.codes = static_cast<Codes>(random.between(0, 5) % 4);
  spec.restart_interval = random.between(0, 1) ? random.between(1, 1 + max_side / 8) : 0;
  spec.wide_quant = random.between(0, 7) == 0;
  return spec;
}

}  // namespace pixelpipe::testing
