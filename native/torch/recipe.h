// A transform as a saved Predictor holds it: a program whose arguments are formulas of the image's height and width.
// pixelpipe/deploy/recipe.py writes the text, and describes it.
#pragma once

#include <string>
#include <vector>

#include "run/batch.h"

namespace pixelpipe::serving {

enum class Type { kUint8, kFloat32, kFloat16, kBfloat16 };

class Recipe {
 public:
  // Throws std::invalid_argument if the text is damaged, or of a later version.
  explicit Recipe(const std::string& text);

  // The job for one image, with the size of its output but no place for it yet.
  run::Job job_for(const run::Shape& shape) const;

  run::Options options;
  Type type = Type::kUint8;

 private:
  // A number, or else the place of an earlier value.
  struct Operand {
    double number = 0;
    int place = -1;
  };
  struct Formula {
    double (*function)(double, double, double);
    Operand operands[3];
  };
  struct Step {
    const run::Operation* operation;
    Operand applies;
    std::vector<Operand> arguments;
    std::vector<float> constants;
  };

  void read_line(const std::vector<std::string>& words);
  Operand operand(const std::string& word) const;

  std::vector<Formula> formulas_;
  std::vector<Step> steps_;
  int channels_ = 0;  // of the output, or 0 for the image's own
  Operand height_{0, 0}, width_{0, 1};
};

}  // namespace pixelpipe::serving
