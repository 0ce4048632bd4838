// Draws an object's mask from its polygons or run lengths, with the pixels that pycocotools gives.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "common/plane.h"

namespace pixelpipe::pixels {

// Polygons, or else the lengths of runs down the image's columns, starting with zeros.
struct Outline {
  std::vector<std::vector<double>> polygons;  // each is x, y, x, y... in pixels
  std::vector<int64_t> runs;
  bool has_runs = false;
};

// COCO's string of run lengths. This and `draw` throw std::invalid_argument.
std::vector<int64_t> unpack_runs(std::string_view text);

class Drawing {
 public:
  // Draws the part of the mask that lies in `region` of an image of this size.
  void draw(const Outline& outline, int width, int height, const Rect& region);

  Rect box;                     // the mask is 0 elsewhere in the region
  std::vector<uint8_t> pixels;  // the rows of the box

 private:
  struct Point {
    int x, y;
  };

  void draw_polygons(const Outline& outline, const Rect& region);
  void draw_runs(const std::vector<int64_t>& runs, int width, int height, const Rect& region);
  void cross(Point from, Point to);
  void start(const Rect& part);
  void toggle(int x, int y);
  void finish();

  Rect part_;
  std::vector<uint8_t> toggles_;  // for `part_`: 1 where a column changes between outside and inside
  int64_t work_ = 0;
};

}  // namespace pixelpipe::pixels
