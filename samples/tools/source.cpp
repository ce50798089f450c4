#include "tools/source.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/io/mxnet.h>
#include <sluice/io/weights.h>
#include <sluice/nn/inspect.h>

#include <algorithm>

#include "models/models.h"

namespace sluice::tools {
namespace {

namespace fs = std::filesystem;

bool is_in_zoo(const std::string& name) { return std::ranges::count(models::names(), name) > 0; }

/// Converts a weight's name to MXNet's spelling, so that all files can be searched alike.
std::string flat_name(std::string name) {
  if (name.starts_with("arg:")) name.erase(0, 4);
  std::ranges::replace(name, '.', '_');
  return name;
}

/// Leaves only the weights in a file or its description, under their own names.
template <typename File>
void keep_weights(File& file) {
  std::erase_if(file.arrays, [&](const auto& each) { return !io::weight_name(each.name, file.metadata); });
  for (auto& each : file.arrays) each.name = io::weight_name(each.name, file.metadata).value_or("");
  file.metadata.erase(io::kWeightsPrefixKey);
  // A wrapper such as Lightning's holds the network under a name of its own. No network of the zoo has a
  // single child.
  const std::string first = file.arrays.size() > 2 ? file.arrays[0].name : "";
  const std::string wrapper = first.substr(0, first.find('.') + 1);
  if (!std::ranges::all_of(file.arrays, [&](const auto& each) { return each.name.starts_with(wrapper); }))
    return;
  for (auto& each : file.arrays) each.name.erase(0, wrapper.size());
}

/// Fills in what the file's header says of the network.
Source describe_weights(Source source) {
  io::ArrayFileDescription file = io::describe_arrays(source.weights);
  keep_weights(file);
  source.metadata = file.metadata;
  if (source.network.empty()) {
    const bool is_pytorchs =
        std::ranges::count(file.arrays, "layer4.0.downsample.0.weight", &io::ArrayDescription::name) > 0;
    source.network =
        file.metadata.contains("network") ? file.metadata.at("network") : (is_pytorchs ? "resnet_v1" : "");
  }
  if (source.network.empty()) {
    throw Error(
        fmt::format("{}: it has arrays, but names no network; give its ONNX file, or an MXNet symbol or "
                    "a name from the zoo with this file as --weights",
                    source.weights.string()));
  }
  if (!is_in_zoo(source.network)) {
    throw Error(
        fmt::format("{}: its network '{}' is not in the zoo", source.weights.string(), source.network));
  }
  const std::string head = models::head_of(source.network) + "_weight";
  for (const io::ArrayDescription& array : file.arrays) {
    if (array.shape.rank() < 2 || array.shape.size() == 0) continue;
    const std::string name = flat_name(array.name);
    const bool is_shortcut =
        name.find("_sc_") != std::string::npos || name.find("_downsample_") != std::string::npos;
    if (!is_shortcut) ++source.depth;
    if (name == head) source.classes = static_cast<int>(array.shape[0]);
  }
  if (source.classes == 0) {
    throw Error(fmt::format("{}: these are not the weights of {}, as there is no {}.weight",
                            source.weights.string(), source.network, models::head_of(source.network)));
  }
  // torchvision and timm use this preprocessing for ImageNet, but their files do not record it.
  if (source.network == "resnet_v1" && !source.metadata.contains("image_shape")) {
    source.metadata.insert({{"image_shape", "3,224,224"},
                            {"shorter_side", "256"},
                            {"mean", "123.675,116.28,103.53"},
                            {"stddev", "58.395,57.12,57.375"}});
  }
  return source;
}

bool names_zoo_network(const fs::path& weights) {
  const Metadata metadata = io::describe_arrays(weights).metadata;
  return metadata.contains("network") && is_in_zoo(metadata.at("network"));
}

Network graph_network(const Source& source, const std::vector<std::string>& layers,
                      const ImageFlags& images) {
  const auto model = std::make_shared<io::Model>(io::load_model(source.graph, source.weights, layers));
  Network network{.module = model,
                  .call = [model](const std::vector<Array>& inputs) { return (*model)(inputs); },
                  .inputs = model->inputs(),
                  .outputs = model->outputs(),
                  .metadata = images.over(io::metadata_of(*model))};
  std::erase_if(network.inputs, [](const io::ModelInput& input) { return !input.required; });
  return network;
}

Network zoo_network(const Source& source, const std::vector<std::string>& layers, const ImageFlags& images) {
  if (source.weights.empty()) throw Error(fmt::format("the network {} needs --weights", source.network));
  const Metadata metadata = images.over(source.metadata);
  // The image size used in training determined the layers, whatever size is given now.
  const std::optional<Shape> shape =
      io::image_shape_of(source.metadata.contains("image_shape") ? source.metadata : metadata);
  if (!shape.has_value()) {
    throw Error(
        fmt::format("{} does not say what images {} was made for; give --image-shape, as in 3,224,224",
                    source.weights.string(), source.network));
  }
  const auto net = std::make_shared<nn::Sequential>(load_zoo_network(source, *shape));
  net->eval();
  const auto call = [net, layers](const std::vector<Array>& inputs) -> std::vector<Array> {
    if (layers.empty()) return {(*net)(inputs.at(0))};
    const nn::Probe probe(*net, layers);
    (*net)(inputs.at(0));
    std::vector<Array> maps;
    maps.reserve(layers.size());
    for (const std::string& layer : layers) maps.push_back(probe.at(layer));
    return maps;
  };
  return {.module = net,
          .call = call,
          .inputs = {{.name = "data", .shape = Shape{-1, (*shape)[0], -1, -1}}},
          .outputs = layers.empty() ? std::vector<std::string>{"scores"} : layers,
          .metadata = metadata};
}

}  // namespace

void Source::assume_input(const Shape& batch) {
  if (batch.rank() == 4)
    metadata.try_emplace("image_shape", fmt::format("{},{},{}", batch[1], batch[2], batch[3]));
}

std::vector<fs::path> Source::files() const {
  std::vector<fs::path> all = weights.empty() ? io::params_beside(graph) : std::vector{weights};
  all.push_back(graph);
  return all;
}

Source find_source(const std::string& model, const std::string& weights) {
  if (model.empty()) throw Error("--model is needed; see --help");
  if (is_in_zoo(model) && !fs::is_regular_file(model)) {
    const Source source{.network = model, .weights = weights};
    return weights.empty() ? source : describe_weights(source);
  }
  io::ModelFiles files;
  try {
    files = io::find_model(model, weights);
  } catch (const Error&) {
    if (fs::exists(model) || model.find_first_of("./") != std::string::npos) throw;
    throw Error(fmt::format("'{}' is neither a file nor a network of the zoo, which has {}", model,
                            fmt::join(models::names(), ", ")));
  }
  // A checkpoint of a network of the zoo needs no graph, even if one lies beside it.
  if (files.graph.empty() || (files.weights == model && names_zoo_network(model)))
    return describe_weights({.weights = files.weights});
  return {.graph = files.graph, .weights = files.weights};
}

nn::Sequential load_zoo_network(const Source& source, const Shape& image_shape, int new_classes) {
  const std::string head = models::head_of(source.network);
  io::ArrayFile file = io::load_arrays(source.weights, cpu());
  keep_weights(file);
  try {
    nn::Sequential net =
        models::make(source.network, {.image_shape = image_shape,
                                      .classes = new_classes > 0 ? new_classes : source.classes,
                                      .layers = source.depth});
    if (new_classes > 0) {
      std::erase_if(file.arrays,
                    [&](const io::NamedArray& each) { return flat_name(each.name).starts_with(head + "_"); });
      for (const nn::Parameter& own : net.parameters(head))
        file.arrays.push_back({.name = own.name, .value = own.value});
    }
    io::load_weights(net, file);
    return net;
  } catch (const Error& error) {
    throw Error(fmt::format("{}, as {} for images of {}: {}", source.weights.string(), source.network,
                            to_string(image_shape), error.what()));
  }
}

Network load_network(const Source& source, const std::vector<std::string>& layers, const ImageFlags& images) {
  return source.network.empty() ? graph_network(source, layers, images) : zoo_network(source, layers, images);
}

bool is_state(const std::string& name, const Metadata& metadata) {
  return metadata.contains("sluice_checkpoint") && name.starts_with("state:");
}

}  // namespace sluice::tools
