// Puts a new head on a pretrained network, and trains it on a folder of images. See docs/tools.md.
//
//   finetune --model resnet_v1 --weights model.safetensors --data-train photos --model-prefix mine
//   predict --model mine.onnx new.jpg
#include <fmt/format.h>
#include <sluice/autograd.h>
#include <sluice/nn.h>
#include <sluice/ops.h>

#include <algorithm>
#include <ranges>

#include "models/models.h"
#include "tools/source.h"
#include "train/flags/image_flags.h"

namespace sluice::tools {
namespace {

using training::Run;

struct Options {
  std::string model;
  std::string weights;
  std::string layer;
  bool freeze = false;
  bool from_scratch = false;
  int num_layers = 0;
  int num_classes = 0;
  std::string labels;
  int top_k = 0;
  int data_nthreads = 4;
  /// What is empty is the pretrained model's.
  training::ImageOptions images{.image_shape = {},
                                .rgb_mean = {},
                                .rgb_std = {},
                                .augment = {.random_mirror = true},
                                .random_resized_crop = true,
                                .random_area = {.min = 0.6, .max = 1},
                                .max_random_aspect_ratio = 0.25};
};

void add_flags(Flags& flags, Options& options) {
  flags.add_text("model", options.model,
                 "ONNX, an MXNet symbol, a checkpoint, or the name of a network of the zoo");
  flags.add_text("weights", options.weights, "The weights of a symbol or of a network of the zoo");
  flags.add_text("layer", options.layer,
                 "The layer of an ONNX or MXNet model that the new head reads; else the old head's input");
  flags.add_switch("freeze", options.freeze, "Train only the new head");
  flags.add_switch("from-scratch", options.from_scratch,
                   "For comparison, start a network of the zoo with random weights");
  flags.add_number("num-layers", options.num_layers, {.min = 0},
                   "Its depth, if there are no weights to tell that");
  flags.add_number("num-classes", options.num_classes, {.min = 0},
                   "The number of classes; 0 for as many as have names");
  flags.add_text("labels", options.labels, "A text file with each class's name on a line, for records");
  flags.add_number("top-k", options.top_k, {.min = 0}, "Also report top-k accuracy; 0 for none");
  flags.add_number("data-nthreads", options.data_nthreads, {.min = 1, .max = 1024}, "Threads that load data");
  training::add_flags(flags, options.images);
}

Source checked_source(const Options& options, const training::Options& run) {
  if (options.model.empty() || options.images.data_train.empty())
    throw Error("--model and --data-train are needed; see --help");
  Source source = find_source(options.model, options.weights);
  const bool in_zoo = !source.network.empty();
  if (options.from_scratch && (!in_zoo || options.freeze))
    throw Error("--from-scratch is for a network of the zoo, without --freeze");
  if (in_zoo && source.weights.empty() && !options.from_scratch) {
    throw Error(fmt::format("the network {} needs --weights, or --from-scratch", source.network));
  }
  if (in_zoo && !options.layer.empty())
    throw Error("--layer is for ONNX and MXNet models; `sluice convert` makes one of a network of the zoo");
  if (run.initializer != "default" && !options.from_scratch)
    throw Error("--initializer would overwrite the pretrained weights");
  if (options.num_layers != 0 && !(in_zoo && source.weights.empty()) && options.num_layers != source.depth) {
    throw Error("the weights have a depth of their own; leave out --num-layers");
  }
  if (in_zoo && source.weights.empty()) source.depth = options.num_layers;
  const std::vector<std::filesystem::path> inputs = source.files();
  for (const std::string& output : {run.metrics, run.report, run.profile, run.graph_dot, run.memory_svg})
    check_not_input(output, inputs);
  for (const std::string& output : training::files_of_run(run.model_prefix)) check_not_input(output, inputs);
  return source;
}

/// The flags' pipelines, with the model's own shape and normalisation where they give none.
training::ClassifierData pipelines_for(const Run& run, const Options& options, const Metadata& metadata) {
  training::ImageOptions images = options.images;
  const bool has_resize = run.flags.given("resize");
  const ImageFlags flags{.image_shape = images.image_shape,
                         .resize = has_resize ? std::optional(images.resize) : std::nullopt,
                         .rgb_mean = images.rgb_mean,
                         .rgb_std = images.rgb_std};
  const Metadata wanted = flags.over(metadata);
  require_image_shape(wanted);
  const io::LoaderOptions loader = io::loader_options_of(wanted);
  if (!wanted.contains("mean") && !wanted.contains("stddev")) {
    run.console.log(
        "The model does not say how to normalise images, so it gets pixels from 0 to 255; see --rgb-mean and "
        "--rgb-std");
  }
  const auto three = [](const std::vector<float>& values) {
    return values.size() == 3 ? values : std::vector(3, values[0]);
  };
  images.image_shape.assign(loader.image_shape.begin(), loader.image_shape.end());
  images.rgb_mean = three(loader.mean);
  images.rgb_std = three(loader.stddev);
  images.resize = loader.shorter_side > 0 || has_resize
                      ? loader.shorter_side
                      : std::max(images.image_shape[1], images.image_shape[2]);
  training::ClassifierData data = training::image_pipelines(images);
  data.training.loader.threads = data.validation.loader.threads = options.data_nthreads;
  training::open_image_files(run, images, data);
  if (options.labels.empty()) return data;
  if (!data.classes.empty()) throw Error("the folders name the classes; leave out --labels");
  data.classes = io::classes_of(ImageFlags{.labels = options.labels}.over({}));
  return data;
}

int count_classes(const Options& options, const std::vector<std::string>& names) {
  const int classes = names.empty() ? options.num_classes : static_cast<int>(names.size());
  if (classes == 0)
    throw Error("records do not say how many classes there are; give --labels or --num-classes");
  if (options.num_classes != 0 && options.num_classes != classes) {
    throw Error(fmt::format("--num-classes is {}, but {} classes have names", options.num_classes, classes));
  }
  if (classes < 2) throw Error("there is only one class; put each class's images in a folder of their own");
  if (options.top_k > classes)
    throw Error(fmt::format("--top-k {} is more than the {} classes", options.top_k, classes));
  return classes;
}

/// The layer before the last dense or convolutional one.
std::string layer_before_head(const io::Model& model) {
  constexpr std::array kHeads{"FullyConnected", "Gemm", "MatMul", "Convolution", "Conv"};
  bool past_head = false;
  const std::vector<io::ModelLayer> layers = model.layers();
  for (const io::ModelLayer& layer : std::views::reverse(layers)) {
    // A layer that reads no input only prepares a weight.
    if (past_head && !model.up_to({layer.name}).inputs().empty()) return layer.name;
    past_head = past_head || std::ranges::count(kHeads, layer.kind) > 0;
  }
  throw Error("the model has no head to replace; name a --layer to put one on");
}

/// A feature map with positions is averaged over them.
Array features_of(const Array& map) {
  return map.rank() > 2 ? mean(reshape(map, {map.shape()[0], map.shape()[1], -1}), {.axes = {2}}) : map;
}

nn::Sequential with_new_head(io::Model body, const Shape& image, int classes) {
  if (std::ranges::count(body.inputs(), true, &io::ModelInput::required) != 1) {
    throw Error("the model must have one input, for the images");
  }
  const NoGrad no_grad;
  const std::int64_t width = features_of(body(zeros({2, image[0], image[1], image[2]}))).shape()[-1];
  nn::Sequential net;
  net.append("body", std::move(body));
  net.append("features", nn::Function(features_of));
  net.append("head", nn::Linear(width, classes));
  net.train();
  return net;
}

/// Holds all but the head still, with the statistics of batch norm.
void freeze_body(nn::Module& net, const std::string& head) {
  net.freeze();
  net.unfreeze(head);
  net.train();
  for (const nn::Buffer& buffer : net.buffers()) {
    const bool in_model = buffer.name.starts_with("body.");
    net.child(in_model ? "body" : buffer.name.substr(0, buffer.name.rfind('.'))).eval();
  }
}

void finetune(const Run& run, const Options& options, const Source& source) {
  std::optional<io::Model> body;
  std::string layer = options.layer;
  if (source.network.empty()) {
    if (layer.empty()) layer = layer_before_head(io::load_model(source.graph, source.weights));
    body = io::load_model(source.graph, source.weights, {layer});
  }
  const training::ClassifierData data =
      pipelines_for(run, options, body.has_value() ? io::metadata_of(*body) : source.metadata);
  const int classes = count_classes(options, data.classes);
  const Shape& shape = data.training.loader.image_shape;

  if (body.has_value()) run.console.log(fmt::format("The new head reads the layer {:?}", layer));
  const std::string head = body.has_value() ? "head" : models::head_of(source.network);
  nn::Sequential net = [&] {
    if (body.has_value()) return with_new_head(std::move(*body), shape, classes);
    if (!options.from_scratch) return load_zoo_network(source, shape, classes);
    return models::make(source.network, {.image_shape = shape, .classes = classes, .layers = source.depth});
  }();
  // Large random scores would send large gradients into the body at first.
  nn::initialize(net.child(head), nn::init::normal(0.01));

  training::Task task = training::classification(
      source.network.empty() ? source.graph.filename().string() : source.network, net, options.top_k);
  task.training = options.images.benchmark ? training::benchmark_feed(run, shape, classes)
                                           : training::training_feed(run, data.training, classes);
  if (!source.network.empty()) {
    task.metadata.insert({{"network", source.network},
                          {"num_layers", std::to_string(source.depth)},
                          {"num_classes", std::to_string(classes)}});
  }
  if (options.freeze) freeze_body(net, head);
  training::fit_images(run, task, data, classes);
}

}  // namespace
}  // namespace sluice::tools

int main(int argc, char** argv) {
  using namespace sluice::tools;
  sluice::training::Program program(
      "finetune", "Puts a new head on a pretrained network, and trains it on a folder of images.",
      {.num_epochs = 10,
       .batch_size = 32,
       .optimizer = "adamw",
       .lr = 1e-3,
       .lr_schedule = "one-cycle",
       .wd = 0.01,
       .model_prefix = "finetuned"});
  Options options;
  add_flags(program.flags, options);
  Source source;
  program.adapt_defaults = [&] {
    if (options.freeze) program.flags.change_defaults({{"lr", "0.01"}});
    if (!program.options.model_prefix.empty())
      program.flags.change_defaults({{"save-period", std::to_string(program.options.num_epochs)}});
  };
  program.after_flags = [&] { source = checked_source(options, program.options); };
  return program.run(argc, argv, [&](const Run& run) { finetune(run, options, source); });
}
