// The training recipe without Python, for arm.py to count its instructions.
//
//   arm_recipe WORK COUNT < crops      each line has top, left, height, width, flip and a JPEG's path
//
// It reads all the files, does WORK on the first COUNT of them, and prints a sample of the results' values.
#include <cstdio>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

// It needs <cstdio> first.
#include <jpeglib.h>

#include "run/batch.h"

namespace {

using namespace pixelpipe;

constexpr int kSide = 224;

struct Crop {
  int top, left, height, width, flip;
  std::vector<uint8_t> file;
};

// Decodes the crop, and with `is_whole_recipe` goes on to normalised floats. Gives the last value of the first row.
float with_pixelpipe(const Crop& crop, bool is_whole_recipe, Scratch<float>& memory) {
  run::Batch batch({3, false, false, INT32_MAX});
  run::Source& source = batch.sources.emplace_back();
  source.state = run::Source::State::kUnopened;
  source.bytes = crop.file.data();
  source.size = crop.file.size();
  batch.open();
  const int height = is_whole_recipe ? kSide : crop.height, width = is_whole_recipe ? kSide : crop.width;
  float* const out = memory.reserve(3 * height * width);
  run::Job job{{3, {}}, {{out, is_whole_recipe, 3, height, width}}};
  const auto add = [&](const char* name, std::vector<int> arguments) -> run::Step& {
    return job.program.steps.emplace_back(
        run::Step{run::operation_named(name), {arguments.begin(), arguments.end()}, {}});
  };
  add("crop", {crop.top, crop.left, crop.height, crop.width});
  if (is_whole_recipe) {
    add("resize", {kSide, kSide, static_cast<int>(pixels::Interpolation::kBilinear), true});
    add("hflip", {}).applies = crop.flip;
    add("to_float", {}).arguments = {1.0 / 255};
    add("normalize", {}).constants = {0.485f, 0.456f, 0.406f, 0.229f, 0.224f, 0.225f};
  }
  if (!batch.run({job}).empty() || !batch.failures.empty()) throw std::runtime_error("a file is irregular");
  return is_whole_recipe ? out[width - 1] : reinterpret_cast<uint8_t*>(out)[width - 1];
}

// Decodes only the crop, and as much around it as the library needs.
float with_libjpeg(const Crop& crop, Scratch<uint8_t>& memory) {
  jpeg_decompress_struct jpeg;
  jpeg_error_mgr errors;
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, crop.file.data(), crop.file.size());
  jpeg_read_header(&jpeg, true);
  if (jpeg.num_components < 4) jpeg.out_color_space = JCS_EXT_RGBX;
  jpeg_start_decompress(&jpeg);
  JDIMENSION left = crop.left, width = crop.width;
  jpeg_crop_scanline(&jpeg, &left, &width);
  jpeg_skip_scanlines(&jpeg, crop.top);
  uint8_t* const out = memory.reserve(size_t{4} * width * crop.height);
  std::vector<uint8_t*> rows(crop.height);
  for (int y = 0; y < crop.height; ++y) rows[y] = out + size_t{4} * width * y;
  for (int y = 0; y < crop.height;) y += jpeg_read_scanlines(&jpeg, &rows[y], crop.height - y);
  jpeg_destroy_decompress(&jpeg);
  return out[4 * (width - 1)];
}

}  // namespace

int main(int, char** arguments) {
  std::vector<Crop> crops;
  std::string path;
  for (Crop crop; std::cin >> crop.top >> crop.left >> crop.height >> crop.width >> crop.flip >> std::ws;) {
    std::getline(std::cin, path);
    std::ifstream file(path, std::ios::binary | std::ios::ate);
    crop.file.resize(file.tellg());
    file.seekg(0).read(reinterpret_cast<char*>(crop.file.data()), crop.file.size());
    crops.push_back(std::move(crop));
  }
  const std::string work = arguments[1];
  Scratch<float> floats;
  Scratch<uint8_t> bytes;
  for (int i = 0; i < std::stoi(arguments[2]); ++i) {
    const Crop& crop = crops.at(i);
    std::printf("%.3f\n",
                work == "libjpeg" ? with_libjpeg(crop, bytes) : with_pixelpipe(crop, work == "recipe", floats));
  }
}
