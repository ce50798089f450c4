#include "io/model/formats.h"

#include <fmt/format.h>

#include "engine/support/module.h"
#include "io/file.h"

namespace sluice::io {
namespace {

/// Loads libNAME.so, whose entry point is NAME. An error names the file that needed it.
template <typename Exports>
const Exports& format_module(const char* name, std::string_view format, const std::filesystem::path& path) {
  const std::string library = fmt::format("lib{}.so", name);
  void* entry = detail::load_module(library.c_str(), name, detail::Symbols::hidden);
  if (entry == nullptr)
    detail::throw_file_error(
        path, fmt::format("Sluice was built without {}: there is no {} beside the library", format, library));
  return *reinterpret_cast<const Exports* (*)()>(entry)();
}

const detail::onnx::Exports& onnx_module(const std::filesystem::path& path) {
  return format_module<detail::onnx::Exports>("sluice_onnx", "ONNX", path);
}

const detail::mxnet::Exports& mxnet_module(const std::filesystem::path& path) {
  return format_module<detail::mxnet::Exports>("sluice_mxnet", "MXNet's format", path);
}

}  // namespace

Model load_onnx(const std::filesystem::path& path) { return onnx_module(path).load(path); }

void save_onnx(const std::filesystem::path& path, nn::Module& module, const detail::TracedFunction& function,
               const std::vector<Array>& examples, const SaveOnnxOptions& options) {
  onnx_module(path).save(path, module, function, examples, options);
}

void save_onnx(const std::filesystem::path& path, nn::Module& module, const Array& example,
               const SaveOnnxOptions& options) {
  const auto function = [&](const std::vector<Array>& inputs) { return std::vector{module(inputs[0])}; };
  save_onnx(path, module, function, {example}, options);
}

Model load_mxnet(const std::filesystem::path& symbol, const std::filesystem::path& weights,
                 const LoadMxnetOptions& options) {
  return mxnet_module(symbol).load(symbol, weights, options);
}

Model load_mxnet_symbol(const std::filesystem::path& symbol, const std::vector<Shape>& input_shapes,
                        const LoadMxnetOptions& options) {
  return mxnet_module(symbol).load_symbol(symbol, input_shapes, options);
}

void save_mxnet(const std::filesystem::path& symbol, const std::filesystem::path& weights, nn::Module& module,
                const detail::TracedFunction& function, const std::vector<Array>& examples,
                const SaveMxnetOptions& options) {
  mxnet_module(symbol).save(symbol, weights, module, function, examples, options);
}

void save_mxnet(const std::filesystem::path& symbol, const std::filesystem::path& weights, nn::Module& module,
                const Array& example, const SaveMxnetOptions& options) {
  const auto function = [&](const std::vector<Array>& inputs) {
    const auto* model = dynamic_cast<const Model*>(&module);
    return model != nullptr ? (*model)(inputs) : std::vector{module(inputs[0])};
  };
  save_mxnet(symbol, weights, module, function, {example}, options);
}

}  // namespace sluice::io
