#include "tools/array_inputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/io/arrays.h>

#include <algorithm>

namespace sluice::tools {
namespace {

struct Given {
  /// Names the model input that the array is meant for, if any.
  std::string name;
  std::string file;
  Array value;
};

std::string names_of(const io::Pipeline& pipeline) {
  std::vector<std::string> names;
  names.reserve(pipeline.inputs().size());
  for (const io::ModelInput& input : pipeline.inputs()) names.push_back(input.name);
  return fmt::to_string(fmt::join(names, ", "));
}

bool has_input(const io::Pipeline& pipeline, const std::string& name) {
  return std::ranges::count(pipeline.inputs(), name, &io::ModelInput::name) > 0;
}

/// Reads a file. Of several arrays, it takes those named after inputs, or all of them if they have no names.
void read_word(const InputWord& word, const io::Pipeline& pipeline, const TableFlags& table,
               std::vector<Given>& given) {
  const std::string file = word.path.string();
  const FileKind kind = io::file_kind_of(word.path);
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
    } else if (has_input(pipeline, name)) {
      given.push_back({name, file, value});
    } else if (arrays.arrays.size() == 1 || name.starts_with("arr_")) {
      given.push_back({"", file, value});
    }
  }
  if (given.size() > before) return;
  names.resize(std::min<std::size_t>(names.size(), 8));
  throw Error(fmt::format("{}: no array is named after an input of the model ({}); it has {}", file,
                          names_of(pipeline), names));
}

Array fitted(const Given& given, const io::Pipeline& pipeline, std::size_t input) try {
  if (given.value.size() == 0)
    throw Error("the array is empty, with the shape " + to_string(given.value.shape()));
  return pipeline.prepare(given.value, input);
} catch (const Error& error) {
  throw Error(given.file + ": " + error.what());
}

}  // namespace

InputWord::InputWord(const std::string& word) : path(word) {
  const std::size_t equals = word.find('=');
  std::error_code no_such_file;
  if (equals == std::string::npos || std::filesystem::exists(path, no_such_file)) return;
  name = word.substr(0, equals);
  path = word.substr(equals + 1);
}

std::vector<Array> read_inputs(const std::vector<std::string>& words, const io::Pipeline& pipeline,
                               const TableFlags& table) {
  std::vector<Given> given;
  for (const std::string& word : words) read_word(InputWord(word), pipeline, table, given);
  if (given.size() != pipeline.inputs().size()) {
    throw Error(fmt::format("the model takes an array for each of its inputs ({}), but was given {}",
                            names_of(pipeline), given.size()));
  }
  std::ranges::stable_partition(given, [](const Given& each) { return !each.name.empty(); });
  std::vector<Array> arrays(given.size());
  for (const Given& each : given) {
    const auto place = static_cast<std::size_t>(
        each.name.empty() ? std::ranges::find(arrays, false, &Array::defined) - arrays.begin()
                          : std::ranges::find(pipeline.inputs(), each.name, &io::ModelInput::name) -
                                pipeline.inputs().begin());
    if (place == arrays.size()) {
      throw Error(fmt::format("the model has no input {}, only {}", each.name, names_of(pipeline)));
    }
    if (arrays[place].defined())
      throw Error(fmt::format("{}: the input {} is given twice", each.file, each.name));
    arrays[place] = fitted(each, pipeline, place);
  }
  return arrays;
}

}  // namespace sluice::tools
