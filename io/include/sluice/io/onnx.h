// Saves and loads ONNX files, which ONNX Runtime, TensorRT, TVM and Netron read, and which are Sluice's
// format for saved graphs. docs/onnx.md lists the operators that load.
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
  /// Sets the file's `metadata_props`. Keys that start with "sluice." are reserved. They come back as
  /// `Model::metadata`, and Sluice adds three that other readers ignore:
  ///
  /// - "sluice.version" is 1, and a later version is refused.
  /// - "sluice.weights" is a JSON object with each weight's role: "parameter", "undecayed", "fixed" or
  ///   "buffer". Other initialisers are constants.
  /// - "sluice.aliases" is a JSON object that leads from a module to its value, where that has another name.
  std::map<std::string, std::string> metadata{};
  /// Puts the weights into a second file, PATH.data. That is done anyway if they would not fit ONNX's 2 GB. A
  /// crash just as such a pair is replaced can leave no file at PATH, but never an old graph over new
  /// weights.
  bool external_data = false;
  /// Names other dynamic axes of each input: `{{{1, "sequence"}}}` makes axis 1 of the first input dynamic.
  /// Axes with the same name have the same size. An input's axis 0 is still the batch axis, unless this
  /// option names that axis, or names another axis "batch". Each size in the network that changes with them
  /// must be a product of axes, a sum or a difference of two, a·axis + b, or an axis divided by a number, and
  /// the operators must stay the same.
  std::vector<std::map<int, std::string>> free_axes{};
};

/// Saves what `module` computes in evaluation mode from an array with the shape and dtype of `example`, whose
/// values are not read. Weights keep their names, and each layer's output is named after the layer. No
/// module's own mode is changed.
///
/// Throws, and leaves an old file as it was, if ONNX cannot express some operators, which are all named; if
/// the network cannot run with another size of a dynamic axis; or if it writes into an array that outlives
/// the call. ONNX lacks custom operators, indexing by several arrays or writing through one, `in_top_k`,
/// `batch_norm` in training, `ctc_loss`, NMS, and all factorizations but `det`. A bitwise operator, or a
/// scatter by maximum or minimum, raises the operator set from 17 to 18.
///
/// Each other operator becomes the ONNX operator of that meaning, or a few simpler ones. Attention is MatMul
/// and Softmax, `group_norm` uses InstanceNormalization, and uneven pooling and resizing use Gather. A
/// module's second call gets the suffix "_2". Arithmetic on bfloat16 is written in float32, and random draws
/// use the runtime's numbers. ONNX leaves open what NaN does in a maximum, a sort or a conversion to
/// integers, and runtimes differ there. A build without ONNX throws.
void save_onnx(const std::filesystem::path& path, nn::Module& module, const Array& example,
               const SaveOnnxOptions& options = {});

/// Saves a `function` of several arrays that calls `module`, as above. The function is traced a few times.
void save_onnx(const std::filesystem::path& path, nn::Module& module,
               const std::function<std::vector<Array>(const std::vector<Array>&)>& function,
               const std::vector<Array>& examples, const SaveOnnxOptions& options = {});

/// Loads an ONNX file from any exporter onto the default device. A layer can be looked up by the name of its
/// node or of its output. Throws, naming the file and the position, if the file is corrupt or has unsupported
/// operators, which are all listed. External data must be in the file's folder or below it.
///
/// - Shapes that the graph computes are worked out on the host, so each input shape gets a plan. `If`, `Loop`
///   and `Scan` compile to the branch taken or the unrolled loop, if their conditions follow from shapes and
///   constants. Otherwise they depend on values, as do the shapes after `NonZero`, `Compress`, `Unique` and
///   `NonMaxSuppression`.
/// - The file's functions are inlined. So is an operator that ONNX defines by others, if the ONNX library
///   that Sluice was built with knows the file's operator set.
/// - In a recognised attention, a query that may see no key gives zeros.
/// - `MatMulInteger` and `QLinearMatMul` multiply bytes on the CPU, with exact sums. `ConvInteger` and
///   `QLinearConv` are exact too, but run in float64. In the QDQ form, the layers between the roundings run
///   in floats. `DynamicQuantizeLSTM` keeps its states in floats, so it is nearer the float model than ONNX
///   Runtime is. Quantized weights are not trained.
/// - int8, int16 and uint16 arrays are given and returned as int32, and uint32 and uint64 as int64. Results
///   wrap around as in their own type, but a uint64 of 2⁶³ or more is an error.
/// - `Resize` computes its sizes and places in float32, and cuts integers toward 0, as ONNX Runtime does.
///   Norms, means and other formulas are worked out in float32 for 16-bit inputs, and in float64 for
///   integers.
/// - Batch norm's statistics are always buffers, and masks that hold infinities or their type's extremes are
///   constants. In PyTorch's files, what it has folded from parameters is a parameter, as are named scalars
///   under `dynamo=False`. A foreign parameter decays if it has two axes.
///
/// A file may have 2 GB beside its external data, whose links are followed before its place is checked.
/// Messages may nest 100 deep. Tensors that share stored bytes get a copy each, up to four times those bytes
/// plus 256 MiB. A loop may take a million steps, with those of the loops inside it, and must take one if it
/// has a scanned output. Functions may nest 32 deep and expand to 64 MiB. ONNX has no checksum, so a changed
/// weight is not noticed, nor a cut just before an entry of the metadata.
Model load_onnx(const std::filesystem::path& path);

}  // namespace sluice::io
