// Loads and saves MXNet checkpoints: a graph in PREFIX-symbol.json, and its weights in PREFIX-NNNN.params.
#pragma once

#include <sluice/io/model.h>

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sluice::io {

struct LoadMxnetOptions {
  /// The model ends at these layers instead of the file's outputs. The layers after them may use operators
  /// that Sluice does not support.
  std::vector<std::string> outputs{};
};

/// Loads a symbol that any version of MXNet wrote. The weights may be in any file that `load_arrays` reads,
/// and are the last PREFIX-NNNN.params beside the symbol if none is named. Variables that have no weights
/// become the inputs.
///
/// Throws if either file is corrupt, naming the file and the node. Also throws if operators are unsupported
/// or weights are missing, and lists them.
Model load_mxnet(const std::filesystem::path& symbol, const std::filesystem::path& weights = {},
                 const LoadMxnetOptions& options = {});

/// Returns the files PREFIX-NNNN.params that lie beside PREFIX-symbol.json, from the first epoch to the last.
/// The symbol need not exist.
std::vector<std::filesystem::path> params_beside(const std::filesystem::path& symbol);

/// Loads a symbol with new random weights, for training from scratch. Their shapes are inferred from
/// `input_shapes`, which has a shape for each input but the labels, in order. Any batch size will do.
Model load_mxnet_symbol(const std::filesystem::path& symbol, const std::vector<Shape>& input_shapes,
                        const LoadMxnetOptions& options = {});

struct SaveMxnetOptions {
  /// Unnamed inputs are called "data", or "data0", "data1" and so on if there are several.
  std::vector<std::string> input_names{};
  /// Names the nodes that produce the outputs. By default, they are named after their layers.
  std::vector<std::string> output_names{};
  /// Gives each input's dynamic batch axis, or `std::nullopt` if it has none. If the list is empty, the batch
  /// axis is axis 0 of every input.
  std::vector<std::optional<int>> batch_axes{};
  /// The metadata is loaded back as `Model::metadata`, and MXNet ignores it.
  std::map<std::string, std::string> metadata{};
};

/// Saves what `module` computes in evaluation mode from an array with the shape and dtype of `example`, as
/// two files that MXNet 1.9 loads. The name of `weights` ends in ".params". Weights and layers keep their
/// names, and a `Model` keeps all its outputs. No module's own mode is changed.
///
/// Throws, and leaves old files as they were, if MXNet cannot express some operators, which are all named, or
/// if the network cannot run with another batch size.
void save_mxnet(const std::filesystem::path& symbol, const std::filesystem::path& weights, nn::Module& module,
                const Array& example, const SaveMxnetOptions& options = {});

/// Saves a `function` of several arrays that calls `module`, as above. The function is traced a few times.
void save_mxnet(const std::filesystem::path& symbol, const std::filesystem::path& weights, nn::Module& module,
                const std::function<std::vector<Array>(const std::vector<Array>&)>& function,
                const std::vector<Array>& examples, const SaveMxnetOptions& options = {});

}  // namespace sluice::io
