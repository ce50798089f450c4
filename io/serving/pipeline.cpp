#include <fmt/ranges.h>
#include <sluice/autograd.h>
#include <sluice/io/folder.h>
#include <sluice/io/serving.h>
#include <sluice/ops.h>

#include <algorithm>

#include "io/serving/batching.h"
#include "io/serving/image_batches.h"
#include "io/serving/inputs.h"
#include "io/serving/preprocessing.h"
#include "ops/core/apply.h"
#include "ops/core/checks.h"

namespace sluice::io {
namespace {

using detail::BatchRunner;
using detail::ImageBatches;
using detail::require;
using Paths = std::vector<std::filesystem::path>;

std::int64_t fixed_batch_size(const std::vector<ModelInput>& inputs) {
  const Shape shape = inputs.empty() ? Shape() : inputs.front().shape.value_or(Shape());
  return shape.rank() == 0 ? 0 : std::max<std::int64_t>(shape[0], 0);
}

std::vector<ModelInput> required_inputs(std::vector<ModelInput> inputs) {
  std::erase_if(inputs, [](const ModelInput& input) { return !input.required; });
  return inputs;
}

PipelineOptions over_metadata_of(const Model& model, PipelineOptions options) {
  options.metadata.insert(model.metadata().begin(), model.metadata().end());
  return options;
}

/// `Pointer` may own the model. The line is part of each trace, so it must be the same at every run.
template <typename Pointer>
Pipeline pipeline_of(const Pointer& model, const PipelineOptions& options, Where where) {
  return Pipeline([model, where](const std::vector<Array>& inputs) { return (*model)(inputs, where); },
                  model->inputs(), over_metadata_of(*model, options));
}

/// Scores are made probabilities, unless they are already, or there is only one.
Array probabilities_of(const Array& output) {
  const Shape& shape = output.shape();
  require(shape.rank() > 0 &&
              std::count_if(shape.begin() + 1, shape.end(), [](std::int64_t size) { return size != 1; }) <= 1,
          "the model's output has the shape {}, so it is not scores of classes", shape);
  if (output.size() == 0) return zeros({shape[0], 0}, {.device = cpu()});
  const Array scores = reshape(astype(to_device(output, cpu()), DType::float32), {shape[0], -1});
  // A row of NaN says nothing of the others.
  const bool differs =
      any(scores < 0).item<bool>() || any(abs(sum(scores, {.axes = {1}}) - 1) > 1e-2).item<bool>();
  return differs && scores.shape()[1] > 1 ? softmax(scores) : scores;
}

/// A model that ends in an argmax gives each sample's class itself.
std::vector<std::vector<ClassScore>> chosen_classes(const Array& labels,
                                                    const std::vector<std::string>& names) {
  std::vector<std::vector<ClassScore>> rows;
  for (const std::int64_t label : astype(labels, DType::int64).to_vector<std::int64_t>()) {
    require(names.empty() || (label >= 0 && label < std::ssize(names)),
            "there are {} names of classes, but the model gives the class {}", names.size(), label);
    rows.push_back(
        {{.label = label, .name = names.empty() ? std::to_string(label) : names[label], .probability = 1}});
  }
  return rows;
}

const Array& scores_among(const std::vector<Array>& outputs) {
  require(outputs.size() == 1, "the model has {} outputs; choose a classifier's scores with Model::up_to",
          outputs.size());
  return outputs.front();
}

}  // namespace

std::vector<std::vector<ClassScore>> top_classes(const Array& scores, const std::vector<std::string>& names,
                                                 int top_k, Where where) {
  const NoGrad no_grad;
  const detail::Attribution attribution(where);
  require(top_k > 0, "top_k must be at least 1, but is {}", top_k);
  if ((scores.dtype() == DType::int64 || scores.dtype() == DType::int32 ||
       scores.dtype() == DType::boolean) &&
      scores.rank() > 0 && scores.size() == scores.shape()[0])
    return chosen_classes(scores, names);
  const Array probabilities = probabilities_of(scores);
  std::vector<std::vector<ClassScore>> rows(probabilities.shape()[0]);
  const std::int64_t count = probabilities.shape()[1];
  if (count == 0) return rows;
  require(names.empty() || std::ssize(names) == count,
          "there are {} names of classes, but the model gives {} scores", names.size(), count);
  const std::int64_t shown = std::min<std::int64_t>(top_k, count);
  const TopK top = topk(probabilities, shown);
  const std::vector<float> values = top.values.to_vector<float>();
  const std::vector<std::int64_t> labels = top.indices.to_vector<std::int64_t>();
  for (std::size_t i = 0; i < labels.size(); ++i) {
    rows[i / shown].push_back({.label = labels[i],
                               .name = names.empty() ? std::to_string(labels[i]) : names[labels[i]],
                               .probability = values[i]});
  }
  return rows;
}

class Pipeline::State {
 public:
  State(Predictor::Function call, std::vector<ModelInput> specs, PipelineOptions chosen, Device device)
      : function(std::move(call)),
        inputs(std::move(specs)),
        options(std::move(chosen)),
        runner(function, fixed_batch_size(inputs), options, device) {
    options.metadata = detail::with_image_shape(std::move(options.metadata), inputs);
  }

  [[nodiscard]] Array adapt(const Array& array, std::size_t input) const {
    require(array.defined(), "the array for input {} is undefined", input);
    if (inputs.empty()) return array;
    require(input < inputs.size(), "the model has {} inputs, and no input {}", inputs.size(), input);
    const std::optional<Shape>& shape = inputs[input].shape;
    const bool needs_axes = inputs.size() == 1 && array.rank() != 4 && (!shape || shape->rank() == 4);
    return detail::adapted_array(array, inputs[input],
                                 needs_axes ? image_shape_of(options.metadata) : std::nullopt);
  }

  [[nodiscard]] std::vector<Array> adapt(std::vector<Array> arrays) const {
    if (!inputs.empty() && arrays.size() != inputs.size()) {
      std::vector<std::string> names;
      for (const ModelInput& input : inputs) names.push_back(input.name);
      throw Error(fmt::format("the model takes an array for each of its inputs ({}), but was given {}",
                              fmt::join(names, ", "), arrays.size()));
    }
    for (std::size_t i = 0; i < arrays.size(); ++i) arrays[i] = adapt(arrays[i], i);
    return arrays;
  }

  [[nodiscard]] LoaderOptions image_options() const {
    require(inputs.size() <= 1, "the model has {} inputs, so it takes arrays and not images", inputs.size());
    LoaderOptions loader = loader_options_of(options.metadata);
    loader.batch_size = static_cast<int>(runner.batch_size(loader.image_shape.size()));
    return loader;
  }

  [[nodiscard]] Array adapt_images(const Array& images) const {
    return inputs.empty() ? images : detail::adapted_images(images, inputs.front());
  }

  /// Runs one batch, and leaves out the rows of bad images.
  [[nodiscard]] ImageOutputs run_images(ImageBatches& images, std::int64_t index, Where where) const {
    std::vector<ImageBatches::Row> rows;
    const Array batch = images.batch(index, rows);
    ImageOutputs results;
    std::vector<std::int64_t> good;
    for (std::size_t row = 0; row < rows.size(); ++row) {
      if (rows[row].fault.empty()) {
        good.push_back(static_cast<std::int64_t>(row));
        results.paths.push_back(rows[row].path);
      } else if (options.on_bad_image) {
        options.on_bad_image(rows[row].fault);
      } else {
        throw Error(rows[row].fault);
      }
    }
    if (good.empty()) return results;
    results.outputs = runner.run({adapt_images(batch)}, where);
    for (Array& output : results.outputs) {
      require(output.rank() > 0 && output.shape()[0] == std::ssize(rows),
              "an output has the shape {}, and no row for each of {} images", output.shape(), rows.size());
      if (good.size() < rows.size()) output = take(output, array(good, {std::ssize(good)}, cpu()), 0);
      output.wait();  // so that few runs hold memory
    }
    return results;
  }

  /// Returns a twin for the CPU whose predictor is calibrated on these batches.
  [[nodiscard]] std::shared_ptr<const State> quantized(std::vector<BatchRunner::Batch> calibration,
                                                       const QuantizeOptions& quantize, Where where) const {
    const auto state = std::make_shared<State>(function, inputs, options, cpu());
    state->runner.quantize(std::move(calibration), quantize, where);
    return state;
  }

  Predictor::Function function;
  std::vector<ModelInput> inputs;
  PipelineOptions options;
  BatchRunner runner;
};

Pipeline::Pipeline(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Pipeline::Pipeline(Predictor::Function function, std::vector<ModelInput> inputs,
                   const PipelineOptions& options)
    : state_(std::make_shared<State>(std::move(function), required_inputs(std::move(inputs)), options,
                                     default_device())) {}

Pipeline::Pipeline(const std::filesystem::path& model, const PipelineOptions& options, Where where)
    : Pipeline(load_model(model), options, where) {}

Pipeline::Pipeline(Model&& model, const PipelineOptions& options, Where where)
    : Pipeline(pipeline_of(std::make_shared<const Model>(std::move(model)), options, where)) {}

Pipeline::Pipeline(const Model& model, const PipelineOptions& options, Where where)
    : Pipeline(pipeline_of(&model, options, where)) {}

Pipeline::Pipeline(nn::Module& module, const PipelineOptions& options, Where where)
    : Pipeline(
          [&module, where](const std::vector<Array>& inputs) {
            require(inputs.size() == 1, "the module takes one array, but was given {}", inputs.size());
            return std::vector{module(inputs.front(), where)};
          },
          {}, options) {}

const std::vector<ModelInput>& Pipeline::inputs() const { return state_->inputs; }
const Metadata& Pipeline::metadata() const { return state_->options.metadata; }

Array Pipeline::prepare(const Array& array, std::size_t input, Where where) const {
  const detail::Attribution attribution(where);
  return state_->adapt(array, input);
}

std::vector<Array> Pipeline::operator()(const std::vector<Array>& arrays, Where where) const {
  const NoGrad no_grad;
  return state_->runner.run_all(
      detail::checked_call("Pipeline", where, [&] { return state_->adapt(arrays); }), where);
}

std::vector<Array> Pipeline::operator()(std::initializer_list<Array> arrays, Where where) const {
  return (*this)(std::vector<Array>(arrays), where);
}

Array Pipeline::operator()(const Array& rows, Where where) const { return (*this)({rows}, where).at(0); }

void Pipeline::run_images(const Paths& paths, const std::function<void(const ImageOutputs&)>& take,
                          Where where) const {
  const LoaderOptions options = state_->image_options();
  if (paths.empty()) return;
  ImageBatches images(list_images(paths), options, state_->options.fit_images);
  for (std::int64_t index = 0; index < images.count(); ++index) {
    const ImageOutputs results = state_->run_images(images, index, where);
    if (!results.paths.empty()) take(results);
  }
}

ImageOutputs Pipeline::run_images(const Paths& paths, Where where) const {
  ImageOutputs all;
  std::vector<BatchRunner::Batch> batches;
  const auto keep = [&](const ImageOutputs& batch) {
    all.paths.insert(all.paths.end(), batch.paths.begin(), batch.paths.end());
    batches.push_back(batch.outputs);
  };
  run_images(paths, keep, where);
  all.outputs = BatchRunner::join(batches);
  return all;
}

std::vector<Classification> Pipeline::classify(const Paths& paths, int top_k, Where where) const {
  const std::vector<std::string> names = classes_of(metadata());
  std::vector<Classification> results;
  const auto rank = [&](const ImageOutputs& batch) {
    std::vector<std::vector<ClassScore>> rows = top_classes(scores_among(batch.outputs), names, top_k, where);
    for (std::size_t row = 0; row < rows.size(); ++row)
      results.push_back({.path = batch.paths[row], .top = std::move(rows[row])});
  };
  run_images(paths, rank, where);
  return results;
}

std::vector<ClassScore> Pipeline::classify(const Image& image, int top_k, Where where) const {
  const Array pixels =
      detail::preprocess_image(image, state_->image_options(), state_->options.fit_images, cpu());
  const std::vector<Array> outputs =
      state_->runner.run({state_->adapt_images(expand_dims(pixels, 0))}, where);
  std::vector<std::vector<ClassScore>> rows =
      top_classes(scores_among(outputs), classes_of(metadata()), top_k, where);
  require(rows.size() == 1, "the output has the shape {}, and no row for the image", outputs.front().shape());
  return std::move(rows.front());
}

Pipeline Pipeline::quantized(const std::vector<Array>& arrays, const QuantizeOptions& options,
                             Where where) const {
  const NoGrad no_grad;
  return Pipeline(state_->quantized(state_->runner.split(state_->adapt(arrays)), options, where));
}

Pipeline Pipeline::quantized_on_images(const Paths& paths, const QuantizeOptions& options,
                                       Where where) const {
  require(!paths.empty(), "there are no images to calibrate on");
  ImageBatches images(list_images(paths), state_->image_options(), state_->options.fit_images);
  std::vector<BatchRunner::Batch> batches;
  std::vector<ImageBatches::Row> rows;
  for (std::int64_t index = 0; index < images.count(); ++index) {
    batches.push_back({state_->adapt_images(images.batch(index, rows))});
    for (const ImageBatches::Row& row : rows) require(row.fault.empty(), "cannot calibrate on {}", row.fault);
  }
  return Pipeline(state_->quantized(std::move(batches), options, where));
}

}  // namespace sluice::io
