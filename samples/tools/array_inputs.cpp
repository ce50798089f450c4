#include "tools/array_inputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/ops.h>

#include <algorithm>

#include "tools/file_kind.h"

namespace sluice::tools {
namespace {

struct Given {
  /// Names the model input that the array is meant for, if any.
  std::string name;
  std::string file;
  Array value;
};

std::string names_of(const Network& network) {
  std::vector<std::string> names;
  names.reserve(network.inputs.size());
  for (const io::ModelInput& input : network.inputs) names.push_back(input.name);
  return fmt::to_string(fmt::join(names, ", "));
}

bool has_input(const Network& network, const std::string& name) {
  return std::ranges::count(network.inputs, name, &io::ModelInput::name) > 0;
}

/// Reads a file. Of several arrays, it takes those named after inputs, or all of them if they have no names.
void read_file(const InputWord& word, const Network& network, const TableFlags& table,
               std::vector<Given>& given) {
  const std::string file = word.path.string();
  const FileKind kind = kind_of(word.path);
  if (kind == FileKind::table) {
    given.push_back({.name = word.name, .file = file, .value = table.read_array(file, DType::float64)});
    return;
  }
  if (kind != FileKind::arrays) {
    throw Error(fmt::format("{}: it is {}, but inputs are either all arrays and tables, or all images", file,
                            to_string(kind)));
  }
  const io::ArrayFile arrays = io::load_arrays(file, cpu());
  const std::size_t before = given.size();
  std::vector<std::string> names;
  for (const auto& [name, value] : arrays.arrays) {
    names.push_back(name);
    if (!word.name.empty()) {
      if (arrays.arrays.size() == 1 || name == word.name) given.push_back({word.name, file, value});
    } else if (has_input(network, name)) {
      given.push_back({name, file, value});
    } else if (arrays.arrays.size() == 1 || name.starts_with("arr_")) {
      given.push_back({"", file, value});
    }
  }
  if (given.size() > before) return;
  names.resize(std::min<std::size_t>(names.size(), 8));
  throw Error(fmt::format("{}: no array is named after an input of the model ({}); it has {}", file,
                          names_of(network), names));
}

/// Returns what is known of an input's shape, with -1 for unknown sizes.
std::optional<Shape> usual_shape(const io::ModelInput& input, const Network& network) {
  const bool takes_images =
      network.inputs.size() == 1 && (!input.shape.has_value() || input.shape->rank() == 4);
  const std::optional<Shape> image = takes_images ? image_shape_of(network.metadata) : std::nullopt;
  return image.has_value() ? Shape{-1, (*image)[0], (*image)[1], (*image)[2]} : input.shape;
}

bool fits(const Shape& wanted, const Shape& shape) {
  return std::ranges::equal(wanted, shape,
                            [](std::int64_t size, std::int64_t has) { return size < 0 || size == has; });
}

/// Adds a batch axis to a single sample, and reshapes flat rows to the shape of a sample.
Array with_axes(const Array& value, Shape usual) {
  if (usual.rank() == 0 || usual.rank() == value.rank()) return value;
  usual[0] = 1;
  if (value.rank() == usual.rank() - 1 && fits(usual, expand_dims(value, 0).shape()))
    return expand_dims(value, 0);
  if (std::ranges::min(usual) < 1 || value.rank() == 0 || value.size() != value.shape()[0] * usual.size())
    return value;
  // Do not reshape any other array of the same size, as it might be channels-last.
  if (std::ranges::count(value.shape(), 1) + 2 < value.rank() && usual[1] != 1) return value;
  usual[0] = value.shape()[0];
  return reshape(value, usual);
}

Array fitted(const Given& given, const io::ModelInput& input, const Network& network) {
  const Shape& shape = given.value.shape();
  if (shape.size() == 0)
    throw Error(fmt::format("{}: the array is empty, with the shape {}", given.file, to_string(shape)));
  const Array value = with_axes(given.value, usual_shape(input, network).value_or(shape));
  if (Shape wanted = input.shape.value_or(Shape()); wanted.rank() > 0 && input.enforces_shape) {
    wanted[0] = -1;  // batching takes care of a fixed batch size
    if (!fits(wanted, value.shape())) {
      throw Error(fmt::format("{}: the array has the shape {}, but the model's input {} takes {}", given.file,
                              to_string(shape), input.name, describe_sizes(wanted)));
    }
  }
  Array converted = astype(value, input.dtype);
  if (is_floating(input.dtype) || value.dtype() == input.dtype) return converted;
  const Array change = astype(converted, DType::float64) - astype(value, DType::float64);
  if (sum(abs(change)).item<double>() == 0) return converted;
  throw Error(fmt::format("{}: the model's input {} takes {}, which cannot hold all of these values",
                          given.file, input.name, to_string(input.dtype)));
}

}  // namespace

InputWord::InputWord(const std::string& word) : path(word) {
  const std::size_t equals = word.find('=');
  std::error_code no_such_file;
  if (equals == std::string::npos || std::filesystem::exists(path, no_such_file)) return;
  name = word.substr(0, equals);
  path = word.substr(equals + 1);
}

std::vector<Array> read_inputs(const std::vector<std::string>& words, const Network& network,
                               const TableFlags& table) {
  std::vector<Given> given;
  for (const std::string& word : words) read_file(InputWord(word), network, table, given);
  if (given.size() != network.inputs.size()) {
    throw Error(fmt::format("the model takes an array for each of its inputs ({}), but was given {}",
                            names_of(network), given.size()));
  }
  std::ranges::stable_partition(given, [](const Given& each) { return !each.name.empty(); });
  std::vector<Array> arrays(given.size());
  for (const Given& each : given) {
    const auto place = static_cast<std::size_t>(
        each.name.empty()
            ? std::ranges::find(arrays, false, &Array::defined) - arrays.begin()
            : std::ranges::find(network.inputs, each.name, &io::ModelInput::name) - network.inputs.begin());
    if (place == arrays.size()) {
      throw Error(fmt::format("the model has no input {}, only {}", each.name, names_of(network)));
    }
    if (arrays[place].defined())
      throw Error(fmt::format("{}: the input {} is given twice", each.file, each.name));
    arrays[place] = fitted(each, network.inputs[place], network);
  }
  return arrays;
}

std::string describe_sizes(const Shape& shape) {
  std::vector<std::string> sizes;
  for (const std::int64_t size : shape) sizes.push_back(size < 0 ? "?" : std::to_string(size));
  return fmt::format("({})", fmt::join(sizes, ", "));
}

}  // namespace sluice::tools
