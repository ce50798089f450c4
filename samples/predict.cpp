// Runs a trained model on arrays, tables or images. See docs/tools.md.
//
//   sluice predict --model net.onnx --input x.npy --output results    writes results/0.npy, results/1.npy ...
//   sluice predict --model net-0010.safetensors photos/               prints each image's top classes
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/io/serving.h>
#include <sluice/numerics.h>
#include <sluice/ops.h>

#include <algorithm>
#include <span>
#include <utility>

#include "tools/array_inputs.h"
#include "tools/source.h"
#include "train/flags/options.h"
#include "train/outputs.h"

namespace sluice::tools {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

struct Options {
  std::string model;
  std::string weights;
  Words inputs;
  std::string output;
  bool overwrite = false;
  Words layers;
  int top_k = 5;
  int batch_size = 0;
  std::string gpus;
  std::string dtype = "float32";
  Words calibration;
  ImageFlags images;
  TableFlags table;
};

/// A line for each entry of the first axis, with tabs between its values.
template <typename Number>
void print_values_as(const Array& output) {
  const std::vector<Number> values = astype(output, dtype_of<Number>).template to_vector<Number>();
  const std::size_t rows = output.rank() == 0 ? 1 : output.shape()[0];
  for (std::size_t row = 0; row < rows; ++row) {
    const std::size_t width = values.size() / rows;
    fmt::print("{}\n", fmt::join(std::span(values).subspan(row * width, width), "\t"));
  }
}

void print_values(const Array& output) {
  if (!is_floating(output.dtype())) return print_values_as<std::int64_t>(output);
  output.dtype() == DType::float64 ? print_values_as<double>(output) : print_values_as<float>(output);
}

void add_flags(Flags& flags, Options& options) {
  flags.add_text("model", options.model,
                 "ONNX, an MXNet symbol, a checkpoint, or the name of a network of the zoo");
  flags.add_text("weights", options.weights, "The weights of a symbol or of a network of the zoo");
  flags.add_repeated("input", options.inputs,
                     "A file of arrays, a CSV file, NAME=FILE, an image or a folder of them");
  flags.add_operands("inputs", options.inputs, "The same as --input");
  flags.add_text("output", options.output,
                 "The folder for 0.npy, 1.npy and so on; without it, results are printed");
  flags.add_switch("overwrite", options.overwrite, "Replace the results that are in that folder");
  flags.add_repeated("layer", options.layers, "Take this layer's feature map in place of the outputs");
  flags.add_number("top-k", options.top_k, {.min = 1}, "How many classes to print for an image");
  flags.add_number("batch-size", options.batch_size, {.min = 0, .max = 1 << 24},
                   "Samples in a run; 0 to suit their size");
  flags.add_text("gpus", options.gpus, "A GPU's number; auto for the first if there is one; else the CPU");
  flags.add_choice("dtype", options.dtype, {"float32", "float16", "bfloat16", "int8"},
                   "What the layers work in");
  flags.add_repeated("calibration", options.calibration, "Typical inputs, from which int8 finds its ranges");
  add_flags(flags, options.images);
  add_flags(flags, options.table);
}

void choose_device(const Options& options) {
  use_gpu(options.dtype == "int8" && options.gpus == "auto" ? "" : options.gpus);
  if (options.dtype == "int8" && default_device() != cpu())
    throw Error("--dtype int8 runs on the CPU; leave out --gpus");
  set_numerics({.tf32 = Tf32::off});
}

/// Any one will do, so that a missing or damaged image among them is reported like the others.
bool are_images(const Words& words) {
  const auto is_image = [](const std::string& word) {
    std::error_code reported_by_read;
    return io::file_kind_of_name(word) == FileKind::image ||
           fs::is_directory(InputWord(word).path, reported_by_read);
  };
  return std::ranges::any_of(words, is_image) ||
         io::file_kind_of(InputWord(words.front()).path) == FileKind::image;
}

class Prediction {
 public:
  Prediction(Tool& tool, const Options& options)
      : tool_(tool),
        options_(options),
        source_(source_of(options)),
        network_(load_network(source_, options.layers, options.images)) {
    if (!options.output.empty()) prepare_folder();
  }

  void run() {
    const io::Pipeline pipeline = calibrated(make_pipeline());
    if (are_images(options_.inputs)) return run_images(pipeline);
    report(pipeline(read_inputs(options_.inputs, pipeline, options_.table)));
  }

 private:
  /// A network of the zoo whose file does not say what it was made for was made for the input.
  static Source source_of(const Options& options) {
    Source source = find_source(options.model, options.weights);
    const fs::path first = InputWord(options.inputs.front()).path;
    if (source.network.empty() || !options.images.image_shape.empty() || are_images(options.inputs) ||
        io::file_kind_of(first) != FileKind::arrays)
      return source;
    for (const io::ArrayDescription& array : io::describe_arrays(first).arrays)
      source.assume_input(array.shape);
    return source;
  }

  [[nodiscard]] fs::path file_for(std::size_t output) const {
    return fs::path(options_.output) / fmt::format("{}.npy", output);
  }

  void prepare_folder() const {
    std::vector<fs::path> inputs = source_.files();
    for (const Words* words : {&options_.inputs, &options_.calibration}) {
      for (const std::string& word : *words) inputs.push_back(InputWord(word).path);
    }
    const std::size_t outputs = network_.outputs.size();
    for (std::size_t output = 0; output < outputs; ++output) {
      check_not_input(file_for(output), inputs);
      if (!options_.overwrite) training::check_vacant(file_for(output));
    }
    if (training::holds_data(file_for(outputs))) {
      throw Error(fmt::format("{} would pass for a result of this run; remove it, or choose another --output",
                              file_for(outputs).string()));
    }
    std::error_code error;
    fs::create_directories(options_.output, error);
    if (error)
      throw Error(fmt::format("--output: cannot make the folder {}: {}", options_.output, error.message()));
    // So that none outlasts a failure.
    for (std::size_t output = 0; output < outputs; ++output) training::remove_file(file_for(output));
  }

  [[nodiscard]] io::Pipeline make_pipeline() const {
    const bool is_int8 = options_.dtype == "int8";
    return {network_.call,
            network_.inputs,
            {.batch_size = options_.batch_size,
             .precision = is_int8 ? DType::float32 : training::precision_of({.dtype = options_.dtype}),
             .metadata = network_.metadata,
             .fit_images = !options_.images.resize.has_value(),
             .on_bad_image = [this](const std::string& message) { tool_.fail(message); }}};
  }

  [[nodiscard]] std::vector<fs::path> image_paths(const Words& words) const {
    if (network_.inputs.size() != 1) return {words.begin(), words.end()};  // which the pipeline refuses
    require_image_shape(network_.metadata);
    std::vector<fs::path> paths;
    for (const std::string& word : words) {
      const InputWord input(word);
      paths.push_back(input.name == network_.inputs[0].name ? input.path : fs::path(word));
    }
    return paths;
  }

  [[nodiscard]] io::Pipeline calibrated(const io::Pipeline& pipeline) const {
    const Words& words = options_.calibration;
    if (words.empty()) return pipeline;
    return are_images(words) ? pipeline.quantized_on_images(image_paths(words))
                             : pipeline.quantized(read_inputs(words, pipeline, options_.table));
  }

  [[nodiscard]] Words class_names() const try {
    return io::classes_of(network_.metadata);
  } catch (const Error& error) {
    throw Error(fmt::format("{}; give --labels", error.what()));
  }

  void run_images(const io::Pipeline& pipeline) {
    if (network_.outputs.size() > 1 && options_.output.empty()) {
      throw Error(fmt::format(
          "there are several outputs ({}); give --output, or choose a classifier's scores with --layer",
          fmt::join(network_.outputs, ", ")));
    }
    const Words classes = class_names();
    bool is_normalised = network_.metadata.contains("mean") || network_.metadata.contains("stddev");
    std::vector<std::vector<Array>> parts(network_.outputs.size());
    pipeline.run_images(image_paths(options_.inputs), [&](const io::ImageOutputs& batch) {
      if (!std::exchange(is_normalised, true)) {
        tool_.note(
            "the model does not say how to normalise images, so it gets pixels from 0 to 255; see --rgb-mean "
            "and --rgb-std");
      }
      print_rows(batch, classes);
      if (options_.output.empty()) return;
      for (std::size_t i = 0; i < parts.size(); ++i) parts[i].push_back(batch.outputs[i]);
    });
    if (parts.front().empty()) return;
    std::vector<Array> outputs;
    for (const std::vector<Array>& batches : parts) outputs.push_back(concatenate(batches));
    report(outputs);
  }

  /// A line for each image: its name and then, if the output is scores, each top class and its probability.
  void print_rows(const io::ImageOutputs& batch, const Words& classes) const {
    const Shape& shape = batch.outputs.front().shape();
    const bool is_scores = std::count(shape.begin() + 1, shape.end(), 1) + 2 >= shape.rank();
    if (!is_scores && options_.output.empty()) {
      throw Error(
          fmt::format("the model's output has the shape {}, so it is not scores of classes; give --output",
                      to_string(shape)));
    }
    const bool is_map = !is_scores || !options_.layers.empty() || network_.outputs.size() > 1;
    std::vector<std::vector<io::ClassScore>> tops(batch.paths.size());
    if (!is_map || options_.output.empty())
      tops = io::top_classes(batch.outputs.front(), classes, options_.top_k);
    for (std::size_t row = 0; row < tops.size(); ++row) {
      std::string line = path_cell(batch.paths[row]);
      for (const io::ClassScore& score : tops[row])
        line += fmt::format("\t{}\t{:.4f}", text_cell(score.name), score.probability);
      fmt::print("{}\n", line);
    }
    training::finish_printing();  // so that a reader at the end of a pipe gets each batch at once
  }

  void report(const std::vector<Array>& outputs) const {
    for (const Array& output : outputs) output.wait();  // so that a failure leaves no file
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::string name = printable(network_.outputs.at(i));
      if (options_.output.empty()) {
        fmt::print("{}\n", text_cell(name + ":"));
        print_values(outputs[i]);
        continue;
      }
      // NumPy has no bfloat16.
      const Array value =
          outputs[i].dtype() == DType::bfloat16 ? astype(outputs[i], DType::float32) : outputs[i];
      if (!options_.overwrite)
        training::check_vacant(file_for(i));  // another run may have finished meanwhile
      io::save_array(file_for(i), value);
      tool_.note(fmt::format("wrote {}: {}, {} {}", file_for(i).string(), name, to_string(value.dtype()),
                             to_string(value.shape())));
    }
  }

  Tool& tool_;
  const Options& options_;
  Source source_;
  Network network_;
};

}  // namespace
}  // namespace sluice::tools

int main(int argc, char** argv) {
  using namespace sluice::tools;
  Tool tool("predict", "Runs a trained model on arrays, tables or images.");
  Options options;
  add_flags(tool.flags, options);
  return tool.run(argc, argv, [&] {
    if (options.model.empty() || options.inputs.empty())
      throw sluice::Error("--model and --input are needed; see --help");
    if (!options.calibration.empty() && !tool.flags.given("dtype")) options.dtype = "int8";
    if ((options.dtype == "int8") == options.calibration.empty())
      throw sluice::Error("--dtype int8 and --calibration go together");
    choose_device(options);
    Prediction(tool, options).run();
  });
}
