// Converts models and arrays between formats. The output's name chooses its format. See docs/tools.md.
//
//   sluice convert net-symbol.json net.onnx --input-shape 1,3,224,224
//   sluice convert net-0010.params net.safetensors
#include <fmt/format.h>
#include <sluice/io/mxnet.h>
#include <sluice/io/onnx.h>
#include <sluice/io/weights.h>
#include <sluice/ops.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "tools/source.h"
#include "tools/table_flags.h"
#include "train/flags/words.h"
#include "train/outputs.h"

namespace sluice::tools {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr std::string_view kSymbolEnding = "-symbol.json";

std::string extension_of(const fs::path& path) { return training::lower_case(path.extension().string()); }

struct Options {
  Words files;
  bool overwrite = false;
  std::string weights;
  Words layers;
  Words input_shapes;
  std::optional<int> batch_axis;
  Words arrays;
  std::string dtype = "same";
  ImageFlags images;
  TableFlags table;
};

void add_flags(Flags& flags, Options& options) {
  flags.add_operands(
      "files", options.files,
      "The input, a file or a network of the zoo; and then the output: NAME.onnx, NAME-symbol.json, "
      "NAME.safetensors, NAME.npz, NAME.npy or NAME.params");
  flags.add_switch("overwrite", options.overwrite, "Replace the output if it exists");
  flags.heading("Models");
  flags.add_text("weights", options.weights, "The weights of a symbol or of a network of the zoo");
  flags.add_repeated("layer", options.layers, "End the model at this layer");
  flags.add_repeated("input-shape", options.input_shapes,
                     "An example for each input, as in 1,3,224,224, if the model does not say");
  flags.add_optional("batch-axis", options.batch_axis, {.min = -1, .max = Shape::kMaxRank - 1},
                     "The inputs' axis that ONNX leaves free; -1 for none");
  flags.heading("Arrays");
  flags.add_repeated("array", options.arrays, "Take only the array of this name");
  flags.add_choice("dtype", options.dtype, {"same", "float64", "float32", "float16", "bfloat16"},
                   "The type to store floats in");
  add_flags(flags, options.images);
  add_flags(flags, options.table);
}

/// With a free batch size of 2, as 1 could be taken for an axis that is broadcast.
Shape example_shape(const io::ModelInput& input, const Network& network) {
  Shape shape = input.shape.value_or(Shape{-1, -1, -1, -1});
  if (network.inputs.size() == 1 && shape.rank() == 4 && std::ranges::count(shape, -1) > 1) {
    if (const std::optional<Shape> image = io::image_shape_of(network.metadata))
      shape = shape[3] == (*image)[0] && shape[1] != (*image)[0]  // channels-last
                  ? Shape{shape[0], (*image)[1], (*image)[2], (*image)[0]}
                  : Shape{shape[0], (*image)[0], (*image)[1], (*image)[2]};
  }
  if (std::ranges::count(shape, -1) > 1) {
    throw Error(fmt::format(
        "the model does not give the whole shape of its input {}; give --input-shape, as in 1,3,224,224",
        input.name));
  }
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] < 0) shape[axis] = 2;
  }
  return shape;
}

std::vector<Array> examples_for(const Network& network, const Words& shapes) {
  if (!shapes.empty() && shapes.size() != network.inputs.size()) {
    throw Error(fmt::format("the model has {} inputs, but --input-shape is given {} times",
                            network.inputs.size(), shapes.size()));
  }
  std::vector<Array> examples;
  for (const io::ModelInput& input : network.inputs) {
    const Shape shape = shapes.empty() ? example_shape(input, network)
                                       : parse_shape("--input-shape", shapes[examples.size()]);
    examples.push_back(zeros(shape, {.dtype = input.dtype}));
  }
  return examples;
}

/// The first axis that the model leaves free.
std::optional<int> batch_axis_of(const io::ModelInput& input, std::optional<int> flag) {
  if (flag.has_value()) return *flag < 0 ? std::nullopt : flag;
  const Shape shape = input.shape.value_or(Shape{-1});
  const auto axis = static_cast<int>(std::ranges::find(shape, -1) - shape.begin());
  return axis < shape.rank() ? std::optional(axis) : std::nullopt;
}

/// A zoo's network that does not say what it was made for was made for the example.
Source source_of(const Options& options) {
  Source source = find_source(options.files[0], options.weights);
  if (!options.input_shapes.empty() && options.images.image_shape.empty()) {
    source.assume_input(parse_shape("--input-shape", options.input_shapes.front()));
  }
  return source;
}

void write_model(const Tool& tool, const Options& options, const fs::path& output) {
  const Source source = source_of(options);
  check_not_input(output, source.files());
  const bool is_onnx = extension_of(output) == ".onnx";
  const fs::path params = output.string().substr(0, output.string().rfind(kSymbolEnding)) + "-0000.params";
  if (!is_onnx) check_not_input(params, source.files());
  for (const fs::path& other : is_onnx ? std::vector<fs::path>() : io::params_beside(output)) {
    if (other.filename() == params.filename()) continue;
    throw Error(fmt::format("{} {} the graph of {}; choose another name, or move that away first",
                            output.string(), fs::exists(output) ? "is" : "would pass for", other.string()));
  }
  if (!options.overwrite) training::check_vacant(output);
  if (!options.overwrite && !is_onnx) training::check_vacant(params);

  const Network network = load_network(source, options.layers, options.images);
  const std::vector<Array> examples = examples_for(network, options.input_shapes);
  Words input_names;
  std::vector<std::optional<int>> batch_axes;
  for (const io::ModelInput& input : network.inputs) {
    input_names.push_back(input.name);
    batch_axes.push_back(batch_axis_of(input, options.batch_axis));
  }
  Metadata metadata = source.network.empty() ? network.metadata : image_keys_of(network.metadata);
  std::erase_if(metadata, [](const auto& entry) { return entry.first.starts_with("sluice."); });
  if (!options.layers.empty() && options.images.labels.empty()) metadata.erase("classes");
  if (is_onnx) {
    io::save_onnx(output, *network.module, network.call, examples,
                  {.input_names = input_names,
                   .output_names = network.outputs,
                   .batch_axes = batch_axes,
                   .metadata = metadata});
    tool.note("wrote " + output.string());
    return;
  }
  if (input_names == Words{"input"}) input_names = {"data"};  // each format's usual name
  io::save_mxnet(output, params, *network.module, network.call, examples,
                 {.input_names = input_names, .batch_axes = batch_axes, .metadata = metadata});
  tool.note(fmt::format("wrote {} and {}", output.string(), params.string()));
}

io::ArrayFile weights_in(const Options& options, const fs::path& output) {
  const Source source = source_of(options);
  check_not_input(output, source.files());
  const Network network = load_network(source, options.layers, options.images);
  io::ArrayFile file = io::weights_of(*network.module);
  file.metadata = image_keys_of(network.metadata);
  if (!source.network.empty()) file.metadata["network"] = source.network;
  if (extension_of(output) == ".params") {
    const std::size_t parameters = network.module->parameters().size();
    for (std::size_t i = 0; i < file.arrays.size(); ++i)
      file.arrays[i].name.insert(0, i < parameters ? "arg:" : "aux:");
  }
  return file;
}

/// Of a checkpoint, only the weights: the rest means nothing in any other file.
io::ArrayFile arrays_in(const Tool& tool, const Options& options, const fs::path& input) {
  io::ArrayFile file = io::load_arrays(input);
  if (std::erase_if(file.arrays,
                    [&](const io::NamedArray& each) { return is_state(each.name, file.metadata); }) > 0) {
    tool.note(input.string() + " is a checkpoint; only its weights are taken");
    std::erase_if(file.metadata, [](const auto& entry) {
      return entry.first.starts_with("sluice_") || entry.first == "serial";
    });
  }
  file.metadata = options.images.over(file.metadata);
  return file;
}

io::ArrayFile read_arrays(const Tool& tool, const Options& options, const fs::path& output) {
  const fs::path input = options.files[0];
  const bool is_model = !options.weights.empty() || !options.layers.empty() || !fs::exists(input);
  const FileKind kind = is_model ? FileKind::onnx : io::file_kind_of(input);
  if (kind == FileKind::onnx || kind == FileKind::mxnet_symbol) return weights_in(options, output);
  check_not_input(output, {input});
  if (kind == FileKind::arrays && input.string().ends_with(".index.json")) {
    const nlohmann::json index = nlohmann::json::parse(std::ifstream(input));
    for (const auto& shard : index.at("weight_map"))
      check_not_input(output, {input.parent_path() / shard.get<std::string>()});
  }
  if (kind == FileKind::arrays) return arrays_in(tool, options, input);
  if (kind == FileKind::table)
    return {.arrays = {{.name = "arr_0", .value = options.table.read_array(input, DType::float64)}}};
  throw Error(fmt::format("{}: it is {}, but only models, arrays and tables are converted", input.string(),
                          to_string(kind)));
}

Array stored_as(const io::NamedArray& array, DType dtype) {
  Array stored = astype(array.value, dtype);
  if (any(isfinite(array.value) != isfinite(stored)).item<bool>())
    throw Error(fmt::format("{} has values that are too large for {}", array.name, to_string(dtype)));
  return stored;
}

void write_arrays(const Tool& tool, const Options& options, const fs::path& output) {
  io::ArrayFile file = read_arrays(tool, options, output);
  const std::string prefix =
      file.metadata.contains(io::kWeightsPrefixKey) ? file.metadata.at(io::kWeightsPrefixKey) : "";
  if (!options.arrays.empty()) {
    std::vector<io::NamedArray> chosen;
    for (const std::string& name : options.arrays) {
      const std::string stored = file.contains(name) ? name : prefix + name;
      if (!file.contains(stored))
        throw Error(
            fmt::format("{}: it has no array '{}'; `sluice inspect` lists them", options.files[0], name));
      chosen.push_back({.name = name, .value = file.at(stored)});
    }
    file.arrays = chosen;
    file.metadata.erase(io::kWeightsPrefixKey);
  } else if (!prefix.empty() && extension_of(output) != ".safetensors") {
    // Only safetensors can record which arrays are the weights.
    const auto others = std::erase_if(
        file.arrays, [&](const io::NamedArray& each) { return !each.name.starts_with(prefix); });
    for (io::NamedArray& each : file.arrays) each.name.erase(0, prefix.size());
    if (others > 0)
      tool.note(
          fmt::format("left out {} arrays that are not under '{}'; .safetensors keeps them", others, prefix));
  }
  if (extension_of(output) == ".npy" && file.arrays.size() != 1) {
    throw Error(
        fmt::format("{} has {} arrays, but a .npy file holds one; choose it with --array, or write .npz",
                    options.files[0], file.arrays.size()));
  }
  for (const DType dtype : {DType::float64, DType::float32, DType::float16, DType::bfloat16}) {
    if (to_string(dtype) != options.dtype) continue;
    for (io::NamedArray& each : file.arrays) {
      if (is_floating(each.value.dtype())) each.value = stored_as(each, dtype);
    }
  }
  if (!options.overwrite) training::check_vacant(output);
  io::save_arrays(output, file);
  tool.note(fmt::format("wrote {} {} to {}", file.arrays.size(), file.arrays.size() == 1 ? "array" : "arrays",
                        output.string()));
}

void refuse_flags(const Flags& flags, const Words& names, const char* output) {
  for (const std::string& name : names) {
    if (flags.given(name))
      throw Error(fmt::format("--{} does not apply when the output is {}", name, output));
  }
}

void convert(const Tool& tool, const Options& options) {
  if (options.files.size() != 2) throw Error("give an input and an output; see --help");
  const fs::path output = options.files[1];
  const std::string extension = extension_of(output);
  if (extension == ".onnx" || output.string().ends_with(kSymbolEnding)) {
    refuse_flags(tool.flags, {"array", "dtype"}, "a model");
    write_model(tool, options, output);
  } else if (extension == ".safetensors" || extension == ".npz" || extension == ".npy" ||
             extension == ".params") {
    refuse_flags(tool.flags, {"batch-axis"}, "arrays");
    write_arrays(tool, options, output);
  } else {
    throw Error(output.string() +
                ": the output's name must end in .onnx, -symbol.json, .safetensors, .npz, .npy or .params");
  }
}

}  // namespace
}  // namespace sluice::tools

int main(int argc, char** argv) {
  using namespace sluice::tools;
  Tool tool("convert", "Converts a model or a file of arrays to the format that the output's name says.");
  Options options;
  add_flags(tool.flags, options);
  return tool.run(argc, argv, [&] { convert(tool, options); });
}
