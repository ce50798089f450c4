#include <sluice/io/mxnet.h>

#include "io/file.h"
#include "io/model/export.h"
#include "io/mxnet/export/writer.h"

namespace sluice::io {
namespace {

/// Fills in Gluon's default names for the inputs that the user did not name.
std::vector<std::string> input_names(std::vector<std::string> names, std::size_t count) {
  while (names.size() < count) names.push_back(count == 1 ? "data" : fmt::format("data{}", names.size()));
  return names;
}

}  // namespace

void save_mxnet(const std::filesystem::path& symbol, const std::filesystem::path& weights, nn::Module& module,
                const Array& example, const SaveMxnetOptions& options) {
  const auto function = [&](const std::vector<Array>& inputs) {
    const auto* model = dynamic_cast<const Model*>(&module);
    return model != nullptr ? (*model)(inputs) : std::vector{module(inputs[0])};
  };
  save_mxnet(symbol, weights, module, function, {example}, options);
}

void save_mxnet(const std::filesystem::path& symbol, const std::filesystem::path& weights, nn::Module& module,
                const std::function<std::vector<Array>(const std::vector<Array>&)>& function,
                const std::vector<Array>& examples, const SaveMxnetOptions& options) {
  if (detail::lower_case_extension(weights) != ".params")
    detail::throw_file_error(weights, "the name of MXNet's weights must end in .params");
  std::string text;
  ArrayFile arrays;
  try {
    const detail::ModelGraph network =
        detail::trace_for_export(module, function, examples,
                                 {input_names(options.input_names, examples.size()),
                                  options.output_names,
                                  options.batch_axes,
                                  {},
                                  detail::mxnet::has_translation});
    auto [graph, stored] = detail::mxnet::SymbolWriter(network, !options.output_names.empty()).finish();
    graph.metadata = options.metadata;
    text = to_json(graph);
    arrays = std::move(stored);
  } catch (const Error& error) {
    detail::throw_file_error(symbol, error.what());
  }
  // Both files are written before the symbol is renamed into place, so a full disk leaves an old pair intact.
  detail::StagedFile file(symbol);
  file.write(std::as_bytes(std::span(text)));
  file.close();
  save_arrays(weights, arrays);
  file.publish();
}

}  // namespace sluice::io
