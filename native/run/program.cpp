#include "run/program.h"

#include <stdexcept>
#include <string>

namespace pixelpipe::run {
namespace {

// In the order of Kind.
constexpr std::string_view kNames[] = {"crop",       "resize",   "hflip",        "vflip",    "pad",       "affine",
                                       "brightness", "contrast", "saturation",   "hue",      "sharpness", "posterize",
                                       "solarize",   "invert",   "autocontrast", "equalize", "grayscale", "permute",
                                       "blur",       "erase",    "noise",        "to_float", "normalize", "transpose"};
static_assert(std::size(kNames) == static_cast<size_t>(Kind::kTranspose) + 1);

}  // namespace

Kind kind_named(std::string_view name) {
  for (int i = 0; i < static_cast<int>(Kind::kTranspose); ++i) {
    if (kNames[i] == name) return static_cast<Kind>(i);
  }
  throw std::invalid_argument("there is no step called " + std::string(name));
}

const char* name_of(Kind kind) { return kNames[static_cast<int>(kind)].data(); }

}  // namespace pixelpipe::run
