// Runs a trained model on arrays, tables or images. See docs/tools.md.
//
//   predict --model net.onnx --input x.npy --output results    writes results/0.npy, results/1.npy ...
//   predict --model net-0010.safetensors photos/               prints each image's top classes
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/numerics.h>
#include <sluice/ops.h>

#include <algorithm>
#include <span>

#include "tools/array_inputs.h"
#include "tools/batching.h"
#include "tools/file_kind.h"
#include "tools/image_inputs.h"
#include "train/checkpoint/outputs.h"
#include "train/flags/options.h"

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
  const std::vector<Device> devices = training::launch_options({.gpus = options.gpus}).devices;
  if (devices.size() > 1 && options.gpus != "auto")
    throw Error("--gpus takes one GPU here, not " + options.gpus);
  if (!devices.empty() && options.dtype == "int8" && options.gpus != "auto")
    throw Error("--dtype int8 runs on the CPU; leave out --gpus");
  if (!devices.empty() && options.dtype != "int8") set_default_device(devices.front());
  set_numerics({.tf32 = Tf32::off});
}

/// Any one will do, so that a missing or damaged image among them is reported like the others.
bool are_images(const Words& words) {
  if (std::ranges::any_of(
          words, [](const std::string& word) { return is_named_as_image(word) || fs::is_directory(word); }))
    return true;
  return kind_of(InputWord(words.front()).path) == FileKind::image;
}

/// Scores are made probabilities, unless they are already, or there is only one.
Array probabilities_of(const Array& output) {
  if (output.rank() == 0 || std::count_if(output.shape().begin() + 1, output.shape().end(),
                                          [](std::int64_t size) { return size != 1; }) > 1) {
    throw Error(
        fmt::format("the model's output has the shape {}, so it is not scores of classes; give --output",
                    to_string(output.shape())));
  }
  const Array scores = reshape(astype(output, DType::float32), {output.shape()[0], -1});
  const bool already =
      min(scores).item<float>() >= 0 && max(abs(sum(scores, {.axes = {1}}) - 1)).item<float>() < 1e-2F;
  return already || scores.shape()[1] == 1 ? scores : softmax(scores);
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
    const DType precision =
        options_.dtype == "int8" ? DType::float32 : training::precision_of({.dtype = options_.dtype});
    Runner runner(network_, precision, calibration_batches());
    if (are_images(options_.inputs)) return run_images(runner);
    std::vector<Arrays> results;
    for (const Arrays& batch : array_batches(options_.inputs)) {
      results.push_back(runner(batch));
      if (results.size() > 1) results[results.size() - 2].front().wait();  // so that few runs hold memory
    }
    report(join_batches(results));
  }

 private:
  /// A network of the zoo whose file does not say what it was made for was made for the input.
  static Source source_of(const Options& options) {
    Source source = find_source(options.model, options.weights);
    const fs::path first = InputWord(options.inputs.front()).path;
    if (source.network.empty() || !options.images.image_shape.empty() || are_images(options.inputs) ||
        kind_of(first) != FileKind::arrays)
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

  [[nodiscard]] std::vector<Arrays> array_batches(const Words& words) const {
    return split_into_batches(network_, read_inputs(words, network_, options_.table), options_.batch_size);
  }

  [[nodiscard]] ImageBatches image_batches(const Words& words) const {
    if (network_.inputs.size() != 1) {
      throw Error(
          fmt::format("the model has {} inputs, so it takes arrays and not images", network_.inputs.size()));
    }
    io::LoaderOptions loader = loader_options_of(network_.metadata);
    loader.batch_size =
        static_cast<int>(choose_batch_size(network_, loader.image_shape.size(), options_.batch_size));
    return {list_images(words), loader, /*fits_odd_sizes=*/!options_.images.resize.has_value()};
  }

  [[nodiscard]] std::vector<Arrays> calibration_batches() const {
    if (options_.calibration.empty()) return {};
    if (!are_images(options_.calibration)) return array_batches(options_.calibration);
    ImageBatches images = image_batches(options_.calibration);
    std::vector<Arrays> batches;
    std::vector<ImageBatches::Row> rows;
    for (std::int64_t index = 0; index < images.count(); ++index) {
      batches.push_back({images.batch(index, rows)});
      for (const auto& [path, fault] : rows) {
        if (!fault.empty()) throw Error(fmt::format("--calibration: {}: {}", path.string(), fault));
      }
    }
    return batches;
  }

  void run_images(Runner& runner) {
    if (network_.outputs.size() > 1 && options_.output.empty()) {
      throw Error(fmt::format(
          "there are several outputs ({}); give --output, or choose a classifier's scores with --layer",
          fmt::join(network_.outputs, ", ")));
    }
    ImageBatches images = image_batches(options_.inputs);
    if (!network_.metadata.contains("mean") && !network_.metadata.contains("stddev")) {
      tool_.note(
          "the model does not say how to normalise images, so it gets pixels from 0 to 255; see --rgb-mean "
          "and --rgb-std");
    }
    std::vector<Arrays> results;
    std::vector<ImageBatches::Row> rows;
    for (std::int64_t index = 0; index < images.count(); ++index) {
      Arrays outputs = runner({images.batch(index, rows)});
      std::vector<std::int64_t> good;
      Words names;
      for (std::size_t row = 0; row < rows.size(); ++row) {
        if (rows[row].fault.empty()) {
          good.push_back(static_cast<std::int64_t>(row));
          names.push_back(path_cell(rows[row].path));
        } else {
          tool_.fail(fmt::format("{}: {}", rows[row].path.string(), rows[row].fault));
        }
      }
      if (good.empty()) continue;
      for (Array& output : outputs) {
        if (output.rank() == 0 || output.shape()[0] != std::ssize(rows)) {
          throw Error(fmt::format("an output has the shape {}, and no row for each of {} images",
                                  to_string(output.shape()), rows.size()));
        }
        output = take(output, array(good, {std::ssize(good)}, cpu()), 0);
      }
      print_rows(names, outputs.front());
      if (!options_.output.empty()) results.push_back(outputs);
    }
    if (!results.empty()) report(join_batches(results));
  }

  /// A line for each image: its name and then, if the output is scores, each top class and its probability.
  void print_rows(const Words& names, const Array& output) const {
    const bool is_map = !options_.layers.empty() || network_.outputs.size() > 1 ||
                        output.size() != output.shape()[0] * (output.rank() > 1 ? output.shape()[1] : 1);
    if (is_map && !options_.output.empty()) {
      for (const std::string& name : names) fmt::print("{}\n", name);
      return;
    }
    const Array probabilities = probabilities_of(output);
    const std::int64_t count = probabilities.shape()[1];
    if (!classes_.empty() && std::ssize(classes_) != count) {
      throw Error(fmt::format("there are {} names of classes, but the model gives {} scores", classes_.size(),
                              count));
    }
    const std::int64_t shown = std::min<std::int64_t>(options_.top_k, count);
    const TopK top = topk(probabilities, shown);
    const std::vector<float> values = top.values.to_vector<float>();
    const std::vector<std::int64_t> labels = top.indices.to_vector<std::int64_t>();
    std::size_t place = 0;
    for (std::string line : names) {
      for (std::int64_t rank = 0; rank < shown; ++rank, ++place) {
        const std::int64_t label = labels[place];
        line +=
            fmt::format("\t{}\t{:.4f}", classes_.empty() ? std::to_string(label) : text_cell(classes_[label]),
                        values[place]);
      }
      fmt::print("{}\n", line);
    }
  }

  void report(const Arrays& outputs) const {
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
  Words classes_ = are_images(options_.inputs) ? classes_of(network_.metadata) : Words();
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
