// Each model format is translated by a module, so that a program that reads and writes no model files neither
// builds nor loads it. The public functions of <sluice/io/onnx.h> and <sluice/io/mxnet.h> call these.
#pragma once

#include <sluice/io/mxnet.h>
#include <sluice/io/onnx.h>

namespace sluice::detail {

using TracedFunction = std::function<std::vector<Array>(const std::vector<Array>&)>;

namespace onnx {

io::Model load_file(const std::filesystem::path& path);
void save_file(const std::filesystem::path& path, nn::Module& module, const TracedFunction& function,
               const std::vector<Array>& examples, const io::SaveOnnxOptions& options);

/// The module's entry point, `sluice_onnx`, returns this.
struct Exports {
  decltype(&load_file) load;
  decltype(&save_file) save;
};

}  // namespace onnx

namespace mxnet {

io::Model load_checkpoint(const std::filesystem::path& symbol, const std::filesystem::path& weights,
                          const io::LoadMxnetOptions& options);
io::Model load_untrained(const std::filesystem::path& symbol, const std::vector<Shape>& input_shapes,
                         const io::LoadMxnetOptions& options);
void save_checkpoint(const std::filesystem::path& symbol, const std::filesystem::path& weights,
                     nn::Module& module, const TracedFunction& function, const std::vector<Array>& examples,
                     const io::SaveMxnetOptions& options);

/// The module's entry point, `sluice_mxnet`, returns this.
struct Exports {
  decltype(&load_checkpoint) load;
  decltype(&load_untrained) load_symbol;
  decltype(&save_checkpoint) save;
};

}  // namespace mxnet
}  // namespace sluice::detail
