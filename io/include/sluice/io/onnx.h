// Saves and loads ONNX files, which ONNX Runtime, TensorRT, TVM and Netron read, and which are Sluice's
// format for saved graphs. docs/onnx.md lists the operators and the limits.
#pragma once

#include <sluice/io/model.h>

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sluice::io {

struct SaveOnnxOptions {
  /// The default names are "input" and "output", or "input_0", "input_1" and so on if there are several.
  std::vector<std::string> input_names{};
  std::vector<std::string> output_names{};
  /// Gives each input's dynamic axis, which is named "batch", or `std::nullopt` to keep the example's shape.
  /// If the list is empty, the batch axis is axis 0 of every input.
  std::vector<std::optional<int>> batch_axes{};
  /// Sets the file's `metadata_props`. Keys that start with "sluice." are reserved.
  std::map<std::string, std::string> metadata{};
  /// Puts the weights into a second file, PATH.data. That is done anyway if they would not fit ONNX's 2 GB.
  bool external_data = false;
  /// Names other dynamic axes of each input: `{{{1, "sequence"}}}` makes axis 1 of the first input dynamic.
  /// Axes with the same name have the same size. An input's axis 0 is still the batch axis, unless this
  /// option names that axis, or names another axis "batch".
  std::vector<std::map<int, std::string>> free_axes{};
};

/// Saves what `module` computes in evaluation mode from an array with the shape and dtype of `example`, whose
/// values are not read. Weights keep their names, and each layer's output is named after the layer. No
/// module's own mode is changed.
///
/// Throws, and leaves an old file as it was, if ONNX cannot express some operators, which are all named; if
/// the network cannot run with another size of a dynamic axis; or if it writes into an array that outlives
/// the call.
void save_onnx(const std::filesystem::path& path, nn::Module& module, const Array& example,
               const SaveOnnxOptions& options = {});

/// Saves a `function` of several arrays that calls `module`, as above. The function is traced a few times.
void save_onnx(const std::filesystem::path& path, nn::Module& module,
               const std::function<std::vector<Array>(const std::vector<Array>&)>& function,
               const std::vector<Array>& examples, const SaveOnnxOptions& options = {});

/// Loads an ONNX file from any exporter onto the default device. A layer can be looked up by the name of its
/// node or of its output. Throws, naming the file and the position, if the file is corrupt or has unsupported
/// operators, which are all listed. External data must be in the file's folder or below it.
Model load_onnx(const std::filesystem::path& path);

}  // namespace sluice::io
