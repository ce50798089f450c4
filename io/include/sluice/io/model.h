// Loads networks from ONNX and MXNet files.
#pragma once

#include <sluice/nn/module.h>

#include <filesystem>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sluice::detail {
class ModelBuilder;
struct ModelGraph;
}  // namespace sluice::detail

namespace sluice::io {

/// Describes one input of a loaded model.
struct ModelInput {
  std::string name;
  /// An array of another dtype is converted to this one, except that floats are not converted to integers.
  DType dtype = DType::float32;
  /// The shape has -1 for each dynamic size. It is unset if the file does not give it.
  std::optional<Shape> shape{};
  /// Labels are not required: only a loss layer's gradient reads them. They come after the other inputs.
  bool required = true;
  /// If false, `shape` is only a hint, as in an MXNet symbol, and any shape that the layers accept will do.
  bool enforces_shape = true;
};

/// Describes one layer of a loaded model.
struct ModelLayer {
  std::string name;
  /// Holds the file's name for the layer's operator, such as "Convolution".
  std::string kind;
};

/// A network loaded from a file is an ordinary module: it runs eagerly or under `compile`, lives on the
/// device that was the default when it was loaded, and can be trained. Unlike other modules it starts in
/// evaluation mode, in which any number of threads may call it.
///
/// Parameters and buffers keep the file's names. Each layer is a child module, which `freeze`, `nn::Probe`
/// and `nn::summary` know by its name, and which owns the weights that it is the first to read.
class Model : public nn::Module {
 public:
  /// Returns the inputs, in the order in which a call takes them.
  [[nodiscard]] const std::vector<ModelInput>& inputs() const;
  /// Returns the names of the outputs.
  [[nodiscard]] const std::vector<std::string>& outputs() const;
  /// Returns the layers in execution order.
  [[nodiscard]] std::vector<ModelLayer> layers() const;
  /// Returns the metadata that the file was saved with.
  [[nodiscard]] const std::map<std::string, std::string>& metadata() const;

  /// Runs the model on one input, and returns the first output.
  Array operator()(const Array& x, Where where = Where::current()) const;
  /// Takes an array for each of `inputs`, and returns one for each of `outputs`. Inputs that are not required
  /// may be left off the end, or be undefined. An error names the layer that failed.
  std::vector<Array> operator()(const std::vector<Array>& arguments, Where where = Where::current()) const;
  std::vector<Array> operator()(std::initializer_list<Array> arguments, Where where = Where::current()) const;

  /// Returns a truncated model that outputs these layers' feature maps. A name may also refer to one output
  /// of a layer. The new model has only the inputs, layers and weights that it needs, shares weights with
  /// this one, and starts in the same mode. Throws for an unknown name, suggesting the nearest ones.
  [[nodiscard]] Model up_to(const std::vector<std::string>& names, Where where = Where::current()) const;

 protected:
  Array forward(const Array& x) override;

 private:
  friend class detail::ModelBuilder;
  explicit Model(std::shared_ptr<const detail::ModelGraph> graph);
  [[nodiscard]] std::vector<Array> run(const std::vector<Array>& arguments) const;

  std::shared_ptr<const detail::ModelGraph> graph_;
  std::vector<std::string> output_names_;
  std::vector<const nn::Module*> children_;
};

/// Names the files that make up a saved model.
struct ModelFiles {
  /// The graph is an ONNX file or an MXNet symbol. It is empty for weights that have no graph beside them.
  std::filesystem::path graph{};
  /// The weights are empty if the graph contains or finds its own.
  std::filesystem::path weights{};
};

/// Finds a model's files from any one name for it, and reads only their headers. `path` may be an ONNX file
/// or an MXNet symbol, whatever it is called; PREFIX-NNNN.params, whose graph is PREFIX-symbol.json; a
/// checkpoint PREFIX-NNNN.safetensors, whose graph is PREFIX.onnx; the PREFIX alone; or a Hugging Face folder
/// with model.onnx, onnx/model.onnx or model.safetensors. Throws for anything else but a file of weights, or
/// if both arguments are weights.
ModelFiles find_model(const std::filesystem::path& path, const std::filesystem::path& weights = {});

/// Loads the model that `find_model` finds. `weights` replace those of an ONNX file. Without them,
/// PREFIX-symbol.json uses the last of the files PREFIX-NNNN.params. If there are `outputs`, the model ends
/// at those layers, as after `Model::up_to`. Errors name the file.
Model load_model(const std::filesystem::path& path, const std::filesystem::path& weights = {},
                 const std::vector<std::string>& outputs = {});

/// Returns the model's metadata. If that has no "image_shape", and the model's first input fixes the size of
/// its images, that size is added.
std::map<std::string, std::string> metadata_of(const Model& model);

}  // namespace sluice::io
