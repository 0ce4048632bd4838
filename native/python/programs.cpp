#include "python/programs.h"

#include <nanobind/stl/array.h>

#include <cstring>
#include <stdexcept>
#include <string>

#include "python/buffers.h"
#include "python/gil.h"
#include "run/planes.h"

namespace pixelpipe::python {
namespace {

template <typename T>
std::vector<T> copied(nb::handle array, std::string_view types) {
  const Buffer buffer(array, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
  if (buffer.itemsize != sizeof(T) || types.find(buffer.type()) == types.npos) {
    throw std::invalid_argument("an outline must be a list of float64 arrays, an int64 array or bytes");
  }
  std::vector<T> values(buffer.len / sizeof(T));
  if (buffer.len) std::memcpy(values.data(), buffer.buf, buffer.len);
  return values;
}

pixels::Outline outline_in(nb::handle shape) {
  pixels::Outline outline;
  outline.has_runs = !nb::isinstance<nb::list>(shape);
  if (!outline.has_runs) {
    for (nb::handle polygon : shape) outline.polygons.push_back(copied<double>(polygon, "d"));
  } else if (nb::isinstance<nb::bytes>(shape)) {
    const auto text = nb::borrow<nb::bytes>(shape);
    outline.runs = pixels::unpack_runs({text.c_str(), text.size()});
  } else {
    outline.runs = copied<int64_t>(shape, "lq");
  }
  return outline;
}

const Buffer& planes_in(nb::handle array, int flags, Buffers& held) {
  const Buffer& buffer = held.emplace_back(array, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | flags);
  if (buffer.ndim != 3 || buffer.shape[1] > INT_MAX || buffer.shape[2] > INT_MAX ||
      reinterpret_cast<uintptr_t>(buffer.buf) % buffer.itemsize) {
    throw std::invalid_argument("planes must be an aligned array with 3 axes");
  }
  return buffer;
}

run::Planes field_in(const nb::tuple& fields, Buffers& held) {
  const Buffer& out = planes_in(fields[0], PyBUF_WRITABLE, held);
  run::Planes planes;
  planes.type = out.type();
  planes.out = out.buf;
  planes.out_height = static_cast<int>(out.shape[1]), planes.out_width = static_cast<int>(out.shape[2]);
  if (nb::isinstance<nb::list>(fields[1])) {
    for (nb::handle shape : nb::cast<nb::list>(fields[1])) planes.outlines.push_back(outline_in(shape));
    planes.height = nb::cast<int>(fields[2]), planes.width = nb::cast<int>(fields[3]);
  } else {
    const Buffer& in = planes_in(fields[1], 0, held);
    if (in.itemsize != out.itemsize) throw std::invalid_argument("planes and their output must be of one type");
    planes.height = static_cast<int>(in.shape[1]), planes.width = static_cast<int>(in.shape[2]);
    for (nb::handle item : nb::cast<nb::list>(fields[2])) {
      const auto plane = nb::cast<Py_ssize_t>(item);
      if (plane < 0 || plane >= in.shape[0]) throw std::invalid_argument("there is no such plane");
      planes.data.push_back(static_cast<const char*>(in.buf) + plane * (in.len / in.shape[0]));
    }
    if (fields.size() > 3) {
      const auto [top, left, height, width] = nb::cast<std::array<int, 4>>(fields[3]);
      if (top < 0 || left < 0 || height < 0 || width < 0 || planes.height > height - top ||
          planes.width > width - left) {
        throw std::invalid_argument("that is no part of the planes");
      }
      planes.part = {left, top, planes.width, planes.height};
      planes.height = height, planes.width = width;
    }
  }
  if (static_cast<Py_ssize_t>(planes.data.size() + planes.outlines.size()) != out.shape[0]) {
    throw std::invalid_argument("the output has another number of planes");
  }
  return planes;
}

nb::list move_planes(const nb::list& steps, const nb::list& fields) {
  const run::Program program = program_in(1, steps, fields.size());
  Buffers held;
  std::vector<run::Planes> rows(fields.size());
  std::vector<std::string> reasons(rows.size());
  const auto attempt = [&](size_t row, const auto& work) {
    try {
      if (reasons[row].empty()) work();
    } catch (const std::invalid_argument& error) {
      reasons[row] = error.what();
    }
  };
  for (size_t row = 0; row < rows.size(); ++row) {
    if (!fields[row].is_none()) attempt(row, [&] { rows[row] = field_in(nb::cast<nb::tuple>(fields[row]), held); });
  }
  without_gil([&] {
    for (size_t row = 0; row < rows.size(); ++row) {
      if (rows[row].out) attempt(row, [&] { run::move_planes(program, row, rows[row]); });
    }
  });
  nb::list failures;
  for (size_t row = 0; row < rows.size(); ++row) {
    if (!reasons[row].empty()) failures.append(nb::make_tuple(row, reasons[row].c_str()));
  }
  return failures;
}

nb::list regions(const nb::list& steps, const nb::list& sizes, const nb::list& out_sizes) {
  if (out_sizes.size() != sizes.size()) throw std::invalid_argument("each plane needs the size of its output");
  const run::Program program = program_in(1, steps, sizes.size());
  nb::list found;
  for (size_t row = 0; row < sizes.size(); ++row) {
    run::Planes planes;
    planes.height = nb::cast<int>(sizes[row][0]), planes.width = nb::cast<int>(sizes[row][1]);
    planes.out_height = nb::cast<int>(out_sizes[row][0]), planes.out_width = nb::cast<int>(out_sizes[row][1]);
    Rect region{0, 0, 1, 1};
    try {
      region = run::region_read(program, row, planes);
    } catch (const std::invalid_argument&) {  // move_planes will say why
    }
    found.append(nb::make_tuple(region.top, region.left, region.height, region.width));
  }
  return found;
}

}  // namespace

void define_programs(nb::module_& module) {
  module.def("operations", [] {
    nb::dict table;
    for (const run::Operation& operation : run::operations()) {
      table[operation.name] =
          nb::make_tuple((operation.traits & run::kGreyOrRgb) != 0, (operation.traits & run::kOnFloats) != 0);
    }
    return table;
  });
  module.def("regions", &regions);
  module.def("move_planes", &move_planes);
}

}  // namespace pixelpipe::python
