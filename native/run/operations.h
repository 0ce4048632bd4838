// The table of what a program can do. Python's Program reads it too, so a new operation on pixels is a kernel and a
// row.
#pragma once

#include <string_view>
#include <vector>

#include "pixels/image.h"

namespace pixelpipe::run {

struct Action;
class Arguments;

// The plan has to understand whatever moves pixels or makes floats. All else is kPixels, and known only by its row.
enum class Kind {
  kCrop,
  kResize,
  kHflip,
  kVflip,
  kTranspose,
  kPad,
  kAffine,
  kToFloat,
  kToHalf,
  kNormalize,
  kErase,
  kResample,
  kPixels
};

enum Trait : unsigned {
  kPointwise = 1,  // a pixel depends on no other, so only those that are kept are worked on
  kGreyOrRgb = 2,  // it needs 1 or 3 channels
  kOnFloats = 4,   // it may follow to_float
};

struct Operation {
  const char* name;
  Kind kind;
  unsigned traits = 0;
  // Checks one image's arguments and puts them into the action. Null if there are none, or the plan reads them.
  void (*read)(Arguments&, Action&) = nullptr;
  // For kPixels, kErase and kResample, and for a kAffine that has its own `read`.
  void (*apply)(const Action&, pixels::Image&, pixels::Workspace&) = nullptr;
  // The part of the input that the wanted pixels are made from. Null if the kind or the traits say it.
  Rect (*needs)(const Action&) = nullptr;
  // For masks, in a kAffine that has its own `read`: replaces output pixels by those that they show. An x of -1 is
  // fill.
  void (*trace_back)(const Action&, int* xs, int* ys, int count) = nullptr;
};

const std::vector<Operation>& operations();

// Throws std::invalid_argument if there is none.
const Operation* operation_named(std::string_view name);

}  // namespace pixelpipe::run
