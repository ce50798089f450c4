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
///
/// The inputs are in the graph's order, except that Gluon's "data", "data0" and so on come first, and labels
/// last. They are converted to float32 unless the file declares another type, and `__shape__` is only a hint.
/// `up_to` also takes MXNet's "NAME_output".
///
/// A variable is looked up with or without "arg:" and "aux:", and without the network's prefix, as Gluon's
/// old `save_params` wrote it. Recurrent weights that `mx.rnn` saved gate by gate are packed again. 16-bit
/// weights are widened to float32, and int8, int16 and wider unsigned types to the next wider signed type.
///
/// - With `fix_gamma`, gamma is kept, is not trainable and counts as 1.
/// - An `lr_mult` of 0 freezes a parameter. For other multipliers, use the optimiser's groups.
/// - A `wd_mult` of 0, biases and betas have no weight decay.
/// - A Gluon `Constant` is a buffer.
/// - An optimiser's loss scale is applied to a loss layer's own gradient.
///
/// A symbol may have 128 MiB, be nested 64 deep and hold 4,194,304 values, and may have no cycle. A window,
/// stride, padding, scale or state size may be 1,048,576, a split may have 65,536 parts, an `RNN` 1,024
/// layers, and a bin of `ROIAlign` 64 samples a side. A constant, pooled regions, and all the random weights
/// together may each have 2³¹ elements. A detector's selections stay on the model's device, and their time is
/// bounded by the arrays' sizes and not by the file's, as suppression compares every two boxes.
Model load_mxnet(const std::filesystem::path& symbol, const std::filesystem::path& weights = {},
                 const LoadMxnetOptions& options = {});

/// Returns the files PREFIX-NNNN.params that lie beside PREFIX-symbol.json, from the first epoch to the last.
/// The symbol need not exist.
std::vector<std::filesystem::path> params_beside(const std::filesystem::path& symbol);

/// Loads a symbol with new random weights, for training from scratch. Their shapes are inferred from
/// `input_shapes`, which has a shape for each input but the labels, in order. Any batch size will do. The
/// weights follow He's initialisation, or the constant in a variable's `__init__`.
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
/// if the network cannot run with another batch size. MXNet lacks sorting, `cumsum`, `round`, scatters, NMS,
/// pooling over regions, random draws, custom operators and recurrent layers with lengths.
///
/// Booleans and bfloat16 are saved as float32, and a scalar as shape (1). A loaded model is traced like any
/// other, so its dropout is left out and a `SoftmaxOutput` becomes a `softmax`.
void save_mxnet(const std::filesystem::path& symbol, const std::filesystem::path& weights, nn::Module& module,
                const Array& example, const SaveMxnetOptions& options = {});

/// Saves a `function` of several arrays that calls `module`, as above. The function is traced a few times.
void save_mxnet(const std::filesystem::path& symbol, const std::filesystem::path& weights, nn::Module& module,
                const std::function<std::vector<Array>(const std::vector<Array>&)>& function,
                const std::vector<Array>& examples, const SaveMxnetOptions& options = {});

}  // namespace sluice::io
