#include "tests/jpeg_symbols.h"

namespace pixelpipe::testing {
namespace {

struct ScanSpec {
  std::vector<int> components;
  int first, last, known_bit, low_bit;
};

// Turns the blocks of one scan into symbols (T.81 G.1.2).
class ScanWriter {
 public:
  explicit ScanWriter(const ScanSpec& scan) : scan_(scan) {}

  void add(const Coefficients& block, int part) {
    if (scan_.first > 0) return add_ac(block);
    const int value = block[0] >> scan_.low_bit;
    symbols.push_back(scan_.known_bit ? Symbol{kRaw, 1, value & 1} : symbol_for(part, 0, value - predictors_[part]));
    predictors_[part] = value;
  }

  void finish_interval() {
    end_run();
    std::fill_n(predictors_, 4, 0);
  }

  std::vector<Symbol> symbols;

 private:
  void add_ac(const Coefficients& block) {
    const auto magnitude = [&](int k) { return std::abs(block[k]) >> scan_.low_bit; };
    const auto is_known = [&](int k) { return scan_.known_bit && magnitude(k) > 1; };
    int last_new = scan_.last;
    while (last_new >= scan_.first && (magnitude(last_new) == 0 || is_known(last_new))) --last_new;
    if (last_new >= scan_.first) end_run();
    for (int k = scan_.first, run = 0; k <= scan_.last; ++k) {
      if (is_known(k)) {
        corrections_.push_back({kRaw, 1, magnitude(k) & 1});
      } else if (k <= last_new && (magnitude(k) || ++run == 16)) {
        emit(symbol_for(0, std::min(run, 15), block[k] < 0 ? -magnitude(k) : magnitude(k)));
        run = 0;
      }
    }
    if (last_new < scan_.last && ++ended_ == 0x7FFF) end_run();
  }

  void end_run() {
    if (ended_ == 0) return;
    int size = 0;
    while (ended_ >> (size + 1)) ++size;
    symbols.push_back({0, size << 4, 0});
    emit({kRaw, size, ended_ - (1 << size)});
    ended_ = 0;
  }

  void emit(const Symbol& symbol) {
    symbols.push_back(symbol);
    symbols.insert(symbols.end(), corrections_.begin(), corrections_.end());
    corrections_.clear();
  }

  const ScanSpec& scan_;
  std::vector<Symbol> corrections_;
  int ended_ = 0;
  int predictors_[4] = {};
};

std::vector<Symbol> symbols_of(const Jpeg& jpeg, const ScanSpec& scan) {
  Sampling most;
  for (const JpegComponent& component : jpeg.components) {
    most = {std::max(most.across, component.sampling.across), std::max(most.down, component.sampling.down)};
  }
  const bool is_alone = scan.components.size() == 1;
  const Sampling scale = is_alone ? jpeg.components[scan.components[0]].sampling : Sampling{};
  const int across = (jpeg.spec.width * scale.across - 1) / (8 * most.across) + 1;
  const int down = (jpeg.spec.height * scale.down - 1) / (8 * most.down) + 1, interval = jpeg.spec.restart_interval;
  ScanWriter writer(scan);
  for (int unit = 0; unit < across * down; ++unit) {
    if (unit > 0 && interval && unit % interval == 0) {
      writer.finish_interval();
      writer.symbols.push_back({kRestart, 0xD0 + (unit / interval - 1) % 8, 0});
    }
    for (size_t part = 0; part < scan.components.size(); ++part) {
      const JpegComponent& component = jpeg.components[scan.components[part]];
      const auto [wide, tall] = is_alone ? Sampling{} : component.sampling;
      for (int i = 0; i < wide * tall; ++i) {
        const int x = unit % across * wide + i % wide, y = unit / across * tall + i / wide;
        writer.add(component.blocks[y * component.blocks_across + x], part);
      }
    }
  }
  writer.finish_interval();
  return writer.symbols;
}

void write_scan(Jpeg& jpeg, const ScanSpec& scan) {
  const std::vector<Symbol> symbols = symbols_of(jpeg, scan);
  std::vector<Code> codes;
  std::string tables, header = u8(scan.components.size());
  for (size_t part = 0; part < scan.components.size(); ++part) {
    codes.emplace_back(symbols, part, jpeg.spec.codes);
    tables += u8((scan.first > 0) << 4 | part) + codes.back().spec;
    header += jpeg.spec.ids[scan.components[part]] + u8(0x11 * part);
  }
  header += u8(scan.first) + u8(scan.last) + u8(scan.known_bit << 4 | scan.low_bit);
  for (const Bytes& bytes : {segment(0xC4, tables), segment(0xDA, header)}) {
    jpeg.file.insert(jpeg.file.end(), bytes.begin(), bytes.end());
  }
  if (!jpeg.scan_offset) jpeg.scan_offset = jpeg.file.size();
  write_symbols(symbols, codes, jpeg.file);
}

}  // namespace

void write_progressively(Jpeg& jpeg, Random& random) {
  // The first scan of each band. Those of DC come first, and each of the rest takes its turn at random.
  std::vector<ScanSpec> waiting;
  const int count = jpeg.components.size();
  for (int c = 0; c < count; ++c) {
    if (c == 0 || random.between(0, 2) == 0) waiting.push_back({{}, 0, 0, 0, random.between(0, 2)});
    waiting.back().components.push_back(c);
  }
  size_t dc_scans = waiting.size();
  for (int c = 0; c < count; ++c) {
    for (int first = 1, bands = random.between(1, 3); first < 64; first = waiting.back().last + 1) {
      const int last = --bands ? random.between(first, 63) : 63;
      waiting.push_back({{c}, first, last, 0, random.between(0, 2)});
    }
  }
  while (!waiting.empty()) {
    const auto scan = waiting.begin() + (dc_scans ? --dc_scans : random.between(0, waiting.size() - 1));
    write_scan(jpeg, *scan);
    scan->known_bit = scan->low_bit--;
    if (scan->low_bit < 0) waiting.erase(scan);
  }
  jpeg.file.push_back(0xFF);
  jpeg.file.push_back(0xD9);
}

}  // namespace pixelpipe::testing
