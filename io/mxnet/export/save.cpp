#include "io/file.h"
#include "io/model/export.h"
#include "io/model/formats.h"
#include "io/mxnet/export/writer.h"

namespace sluice::detail::mxnet {
namespace {

/// Fills in Gluon's default names for the inputs that the user did not name.
std::vector<std::string> input_names(std::vector<std::string> names, std::size_t count) {
  while (names.size() < count) names.push_back(count == 1 ? "data" : fmt::format("data{}", names.size()));
  return names;
}

}  // namespace

void save_checkpoint(const std::filesystem::path& symbol, const std::filesystem::path& weights,
                     nn::Module& module, const TracedFunction& function, const std::vector<Array>& examples,
                     const io::SaveMxnetOptions& options) {
  if (lower_case_extension(weights) != ".params")
    throw_file_error(weights, "the name of MXNet's weights must end in .params");
  std::string text;
  io::ArrayFile arrays;
  try {
    const ModelGraph network = trace_for_export(module, function, examples,
                                                {input_names(options.input_names, examples.size()),
                                                 options.output_names,
                                                 options.batch_axes,
                                                 {},
                                                 has_translation});
    auto [graph, stored] = SymbolWriter(network, !options.output_names.empty()).finish();
    graph.metadata = options.metadata;
    text = to_json(graph);
    arrays = std::move(stored);
  } catch (const Error& error) {
    throw_file_error(symbol, error.what());
  }
  // Both files are written before the symbol is renamed into place, so a full disk leaves an old pair intact.
  StagedFile file(symbol);
  file.write(std::as_bytes(std::span(text)));
  file.close();
  io::save_arrays(weights, arrays);
  file.publish();
}

}  // namespace sluice::detail::mxnet
