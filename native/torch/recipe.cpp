#include "torch/recipe.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <sstream>
#include <stdexcept>

#include "run/arguments.h"

namespace pixelpipe::serving {
namespace {

constexpr int64_t kMostPixels = 1 << 28;  // that a step may make of a smaller image
constexpr int kSides = 2;                 // the first values are the height and the width

// As in NumPy, the remainder has the sign of the divisor, and the quotient agrees with it.
double remainder_of(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

#define FORMULA(name, value) \
  {name, [](double a, [[maybe_unused]] double b, [[maybe_unused]] double c) -> double { return value; }}

// Only functions whose results are the same on every machine.
const std::map<std::string, double (*)(double, double, double)> kFunctions = {
    FORMULA("add", a + b),
    FORMULA("subtract", a - b),
    FORMULA("multiply", a* b),
    FORMULA("divide", a / b),
    FORMULA("floor_divide", std::round((a - remainder_of(a, b)) / b)),
    FORMULA("remainder", remainder_of(a, b)),
    FORMULA("minimum", std::min(a, b)),
    FORMULA("maximum", std::max(a, b)),
    FORMULA("negative", -a),
    FORMULA("absolute", std::fabs(a)),
    FORMULA("sqrt", std::sqrt(a)),
    FORMULA("floor", std::floor(a)),
    FORMULA("ceil", std::ceil(a)),
    FORMULA("trunc", std::trunc(a)),
    FORMULA("rint", std::nearbyint(a)),
    FORMULA("less", a < b),
    FORMULA("less_equal", a <= b),
    FORMULA("greater", a > b),
    FORMULA("greater_equal", a >= b),
    FORMULA("equal", a == b),
    FORMULA("not_equal", a != b),
    FORMULA("where", a != 0 ? b : c),
};

const std::map<std::string, Type> kTypes = {
    {"uint8", Type::kUint8}, {"float32", Type::kFloat32}, {"float16", Type::kFloat16}, {"bfloat16", Type::kBfloat16}};

// The program's own locale may write numbers with a comma.
std::istringstream stream_of(const std::string& text) {
  std::istringstream stream(text);
  stream.imbue(std::locale::classic());
  return stream;
}

template <typename Number>
Number number_in(const std::string& word) {
  Number value;
  std::istringstream stream = stream_of(word);
  if (!(stream >> value) || !stream.eof()) throw std::invalid_argument(word);
  return value;
}

int64_t side_of(double value) {
  if (!(value >= 1 && value <= run::kMaxSide)) run::refuse("the result would have a side of %.10g pixels", value);
  return static_cast<int64_t>(value);
}

}  // namespace

Recipe::Recipe(const std::string& text) {
  std::istringstream lines = stream_of(text);
  std::string line;
  try {
    if (!std::getline(lines, line) || line != "recipe 1") throw std::invalid_argument(line);
    while (std::getline(lines, line)) {
      std::istringstream words = stream_of(line);
      read_line({std::istream_iterator<std::string>(words), {}});
    }
  } catch (const std::logic_error&) {
    throw std::invalid_argument("this file's transform has the line '" + line +
                                "', which is not known: it is damaged, or needs a later pixelpipe");
  }
}

void Recipe::read_line(const std::vector<std::string>& words) {
  const std::string& kind = words.at(0);
  if (kind == "decode") {
    options.channels = std::map<std::string, int>{{"None", 0}, {"L", 1}, {"RGB", 3}, {"RGBA", 4}}.at(words.at(1));
    options.exif = number_in<int>(words.at(2));
    options.draft = number_in<int>(words.at(3));
  } else if (kind == "value") {
    Formula formula{kFunctions.at(words.at(1)), {}};
    for (size_t i = 2; i < std::min<size_t>(words.size(), 5); ++i) formula.operands[i - 2] = operand(words[i]);
    formulas_.push_back(formula);
  } else if (kind == "step") {
    Step& step = steps_.emplace_back(Step{run::operation_named(words.at(1)), operand(words.at(2)), {}, {}});
    auto word = words.begin() + 3;
    for (; word != words.end() && *word != ";"; ++word) step.arguments.push_back(operand(*word));
    if (word == words.end()) throw std::invalid_argument(kind);
    while (++word != words.end()) step.constants.push_back(static_cast<float>(number_in<double>(*word)));
  } else if (kind == "output") {
    type = kTypes.at(words.at(1));
    channels_ = number_in<int>(words.at(2));
    if (channels_ < 0 || channels_ > pixels::kMaxChannels) throw std::invalid_argument(kind);
    height_ = operand(words.at(3));
    width_ = operand(words.at(4));
  } else {
    throw std::invalid_argument(kind);
  }
}

Recipe::Operand Recipe::operand(const std::string& word) const {
  if (word[0] != '%') return {number_in<double>(word)};
  const int place = number_in<int>(word.substr(1));
  if (place < 0 || static_cast<size_t>(place) >= kSides + formulas_.size()) throw std::invalid_argument(word);
  return {0, place};
}

run::Job Recipe::job_for(const run::Shape& shape) const {
  std::vector<double> values{static_cast<double>(shape.upright().height), static_cast<double>(shape.upright().width)};
  const auto value = [&](const Operand& operand) { return operand.place < 0 ? operand.number : values[operand.place]; };
  for (const auto& [function, operands] : formulas_) {
    values.push_back(function(value(operands[0]), value(operands[1]), value(operands[2])));
  }

  run::Job job;
  job.program.channels = shape.channels;
  for (const Step& step : steps_) {
    run::Step& made = job.program.steps.emplace_back();
    made.operation = step.operation;
    made.applies = value(step.applies);
    made.constants = step.constants;
    for (const Operand& argument : step.arguments) made.arguments.emplace_back(value(argument));
  }
  run::Output& output = job.outputs.emplace_back();
  output.is_float = type != Type::kUint8;
  output.is_half = type == Type::kFloat16 || type == Type::kBfloat16;
  output.channels = channels_ ? channels_ : shape.channels;
  output.height = side_of(value(height_));
  output.width = side_of(value(width_));
  if (output.height * output.width > std::max(kMostPixels, int64_t{shape.size.height} * shape.size.width)) {
    run::refuse("the result would be %.0f×%.0f pixels, which is too large", value(width_), value(height_));
  }
  return job;
}

}  // namespace pixelpipe::serving
