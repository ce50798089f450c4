// Locates a trained network: either a model file, or a network from the zoo plus a file of weights.
#pragma once

#include <sluice/io/arrays.h>
#include <sluice/io/model.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tools/metadata.h"

namespace sluice::tools {

struct Source {
  /// Names a network from the zoo. If it is empty, `graph` is an ONNX file or an MXNet symbol.
  std::string network{};
  std::filesystem::path graph{};
  /// This is empty if the graph contains or finds its own weights, or if a zoo network was given none.
  std::filesystem::path weights{};
  /// These describe a zoo network. They come from the file of weights, or else from defaults.
  Metadata metadata{};
  int depth = 0;
  int classes = 0;

  /// Assumes that a zoo network was built for this batch's shape, unless its shape is already known.
  void assume_input(const Shape& batch);
  /// Returns all the files that may be read.
  [[nodiscard]] std::vector<std::filesystem::path> files() const;
};

/// Interprets `--model` and `--weights` using the files' headers. Throws if they name no network.
Source find_source(const std::string& model, const std::string& weights);

/// Loads a zoo network. If `new_classes` is given, the last layer is newly initialised instead of loaded.
nn::Sequential load_zoo_network(const Source& source, const Shape& image_shape, int new_classes = 0);

/// Holds a network from any source, in evaluation mode on the default device.
struct Network {
  std::shared_ptr<nn::Module> module{};
  std::function<std::vector<Array>(const std::vector<Array>&)> call{};
  /// The inputs exclude the labels.
  std::vector<io::ModelInput> inputs{};
  std::vector<std::string> outputs{};
  /// The metadata includes the flags' overrides.
  Metadata metadata{};
};

/// If there are `layers`, their feature maps are the outputs.
Network load_network(const Source& source, const std::vector<std::string>& layers, const ImageFlags& images);

/// Returns whether an array in a file is a checkpoint's training state rather than a weight.
bool is_state(const std::string& name, const Metadata& metadata);

}  // namespace sluice::tools
