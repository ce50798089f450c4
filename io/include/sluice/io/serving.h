// Runs a trained model on any number of images or rows, with the preprocessing that its file describes:
//
//   const io::Pipeline pipeline("net.onnx");
//   for (const auto& [path, top] : pipeline.classify({"photos", "more.jpg"}))
//     std::cout << path << ' ' << top[0].name << ' ' << top[0].probability << '\n';
//   const Array scores = pipeline(rows);
#pragma once

#include <sluice/io/model.h>
#include <sluice/io/preprocessing.h>
#include <sluice/predictor.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

namespace sluice::io {

/// Configures a `Pipeline`.
struct PipelineOptions {
  /// Sets the samples in one run. With 0 there are up to 256, and fewer if they are large. A model whose file
  /// fixes its batch size always gets that size, and a short batch is padded.
  int batch_size = 0;
  /// With float16 or bfloat16, the model runs as under a `MixedPrecision`.
  DType precision = DType::float32;
  /// These entries replace the model's own, or supply what its file does not say. See `image_metadata`.
  Metadata metadata{};
  /// If false, an image is scaled only if the metadata has a "shorter_side", and one that is then smaller
  /// than the crop is a bad image.
  bool fit_images = true;
  /// If set, this is called with "PATH: CAUSE" for each file that cannot be read as an image, and that file
  /// is left out of the results. Otherwise such a file throws.
  std::function<void(const std::string& message)> on_bad_image{};
};

/// Holds one class of a prediction.
struct ClassScore {
  /// The label is the class's position among the scores.
  std::int64_t label = 0;
  /// The name is the label's digits if the classes have no names.
  std::string name{};
  /// The probability is from 0 to 1, unless the model has only one score, which is given as it is.
  float probability = 0;
};

/// Holds what a classifier says of one image file.
struct Classification {
  /// The path is the one that was given, or lies below the folder that was.
  std::filesystem::path path{};
  /// The likeliest class comes first.
  std::vector<ClassScore> top{};
};

/// Holds a model's outputs for some image files.
struct ImageOutputs {
  /// The paths are in the order of `list_images`.
  std::vector<std::filesystem::path> paths{};
  /// There is a CPU array for each output, with a row for each path, or none if there are no paths.
  std::vector<Array> outputs{};
};

/// Returns the `top_k` likeliest classes, or all if there are fewer, for each row of `scores`, whose shape is
/// (samples, classes) but for axes of size 1. Softmax is applied unless the rows are probabilities already.
/// One integer for each sample, as from `argmax`, is its class, with probability 1. Throws for another shape,
/// or if there are `names` but not one for each class.
std::vector<std::vector<ClassScore>> top_classes(const Array& scores,
                                                 const std::vector<std::string>& names = {}, int top_k = 5,
                                                 Where where = Where::current());

/// Puts preprocessing and batching around a `Predictor`. The model runs in evaluation mode on the device that
/// is the default when the pipeline is made, and the results are on the CPU. The weights are taken at the
/// first run. Copies share everything, and any number of threads may call a pipeline.
class Pipeline {
 public:
  /// Opens any model that `load_model` does, with the metadata in its file.
  explicit Pipeline(const std::filesystem::path& model, const PipelineOptions& options = {},
                    Where where = Where::current());
  /// Takes ownership of a loaded model, such as `load_model(path).up_to({"features"})`.
  explicit Pipeline(Model&& model, const PipelineOptions& options = {}, Where where = Where::current());
  /// Runs a loaded model, which must outlive the pipeline and not be trained meanwhile.
  explicit Pipeline(const Model& model, const PipelineOptions& options = {}, Where where = Where::current());
  /// Runs a module with one input, which must outlive the pipeline and not be trained meanwhile. Arrays reach
  /// it as they are given.
  explicit Pipeline(nn::Module& module, const PipelineOptions& options = {}, Where where = Where::current());
  /// Runs a function of several arrays. `inputs` describes them, and may be empty to pass them as they are.
  Pipeline(Predictor::Function function, std::vector<ModelInput> inputs, const PipelineOptions& options = {});

  /// Returns the inputs that a run needs, which leaves out a loss layer's labels.
  [[nodiscard]] const std::vector<ModelInput>& inputs() const;
  /// Returns the model's metadata with the options' entries over it. If neither has an "image_shape", that of
  /// the model's input is added, if it has one.
  [[nodiscard]] const Metadata& metadata() const;

  /// Runs the model on an array for each input, with any number of rows, and returns each output with all its
  /// rows. The arrays are not normalised, but are adapted as by `prepare`.
  ///
  /// Before it cuts the arrays into batches, it runs two samples with and without others. If the results
  /// differ, as when the first axis is time, the arrays are run whole; that is an error if the options or the
  /// model's file ask for another batch size.
  std::vector<Array> operator()(const std::vector<Array>& arrays, Where where = Where::current()) const;
  /// Takes the arrays in braces, and is otherwise the same.
  std::vector<Array> operator()(std::initializer_list<Array> arrays, Where where = Where::current()) const;
  /// Runs a model that has one input, and returns its first output.
  Array operator()(const Array& rows, Where where = Where::current()) const;

  /// Adapts an array to the input with this index. A lone sample gets a batch axis, flat rows get a sample's
  /// shape, and the values get the input's dtype. Throws if the shape does not fit, or if that dtype cannot
  /// hold the values; floats may be rounded.
  [[nodiscard]] Array prepare(const Array& array, std::size_t input = 0,
                              Where where = Where::current()) const;

  /// Decodes and preprocesses image files in the background, and runs the model on them. `paths` are files,
  /// or folders that are searched as by `list_images`. The model must have one input, which may be
  /// channels-last, flat or of an integer type. Throws if the metadata has no "image_shape".
  [[nodiscard]] ImageOutputs run_images(const std::vector<std::filesystem::path>& paths,
                                        Where where = Where::current()) const;
  /// Hands `take` the results of one batch at a time, so that memory does not grow with the number of files.
  void run_images(const std::vector<std::filesystem::path>& paths,
                  const std::function<void(const ImageOutputs&)>& take, Where where = Where::current()) const;

  /// Returns the `top_classes` of each image file, with the metadata's names. The model must have one output.
  [[nodiscard]] std::vector<Classification> classify(const std::vector<std::filesystem::path>& paths,
                                                     int top_k = 5, Where where = Where::current()) const;
  /// Classifies one image that is in memory, as a server would.
  [[nodiscard]] std::vector<ClassScore> classify(const Image& image, int top_k = 5,
                                                 Where where = Where::current()) const;

  /// Returns a CPU pipeline that runs in int8, as `Predictor::quantized` describes. It is calibrated on an
  /// array of typical rows for each input.
  [[nodiscard]] Pipeline quantized(const std::vector<Array>& arrays, const QuantizeOptions& options = {},
                                   Where where = Where::current()) const;
  /// Calibrates on image files or folders instead. A bad image among them always throws.
  [[nodiscard]] Pipeline quantized_on_images(const std::vector<std::filesystem::path>& paths,
                                             const QuantizeOptions& options = {},
                                             Where where = Where::current()) const;

 private:
  class State;
  explicit Pipeline(std::shared_ptr<const State> state);
  std::shared_ptr<const State> state_;
};

}  // namespace sluice::io
