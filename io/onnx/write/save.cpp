#include <optional>
#include <unordered_map>

#include "io/file.h"
#include "io/model/export.h"
#include "io/model/formats.h"
#include "io/onnx/conventions.h"
#include "io/onnx/write/writer.h"
#include "ops/core/checks.h"

namespace sluice::detail::onnx {
namespace {

Conventions conventions_of(const ModelGraph& network) {
  Conventions conventions;
  for (const ModelValue& value : network.values) {
    if (value.role == ModelValue::Role::parameter) conventions.weights[value.name] = value.options;
    if (value.role == ModelValue::Role::buffer) conventions.weights[value.name] = std::nullopt;
    for (const std::string& alias : value.aliases) conventions.aliases[alias] = value.name;
  }
  return conventions;
}

bool fits_one_file(const ModelGraph& network) {
  constexpr std::uint64_t kRoomForNodes = 64 << 20;
  std::uint64_t bytes = kRoomForNodes;
  for (const ModelValue& value : network.values) {
    if (value.array.defined()) bytes += static_cast<std::uint64_t>(value.array.size()) * size_of(value.dtype);
  }
  return bytes <= kLargestFile;
}

/// Gives the initialisers their values. Large ones go to the external file `data`, unless it is null.
void store_arrays(const ModelGraph& network, Document& document, StagedFile* data) {
  constexpr std::size_t kSmallestExternal = 1024;
  constexpr std::size_t kPage = 4096;  // aligned so that runtimes can mmap the tensors
  std::unordered_map<std::string, Array> arrays;
  for (const ModelValue& value : network.values) {
    if (value.array.defined()) arrays.emplace(value.name, value.array);
  }
  for (Tensor& tensor : document.initializers) {
    const auto found = arrays.find(tensor.name);
    if (found == arrays.end()) continue;
    const ArrayBytes values(found->second);
    const std::span<const std::byte> bytes = values.bytes();
    if (data == nullptr || bytes.size() < kSmallestExternal) {
      tensor.bytes.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      continue;
    }
    data->write(std::vector<std::byte>((kPage - (data->size() % kPage)) % kPage));
    tensor.external = {{"location", data->path().filename().string()},
                       {"offset", std::to_string(data->size())},
                       {"length", std::to_string(bytes.size())}};
    data->write(bytes);
  }
}

template <typename Action>
auto for_file(const std::filesystem::path& path, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    throw_file_error(path, error.what());
  }
}

}  // namespace

void save_file(const std::filesystem::path& path, nn::Module& module, const TracedFunction& function,
               const std::vector<Array>& examples, const io::SaveOnnxOptions& options) {
  const ModelGraph network = for_file(path, [&] {
    return trace_for_export(
        module, function, examples,
        {options.input_names, options.output_names, options.batch_axes, options.free_axes, has_translation});
  });
  Document document = for_file(path, [&] { return Writer::translate(network); });
  document.name = "network";
  document.metadata = options.metadata;
  for_file(path, [&] { add_conventions(document.metadata, conventions_of(network)); });

  StagedFile file(path);
  std::optional<StagedFile> data;
  if (options.external_data || !fits_one_file(network)) data.emplace(path.string() + ".data");
  store_arrays(network, document, data.has_value() ? &*data : nullptr);
  const std::string bytes = for_file(path, [&] { return encode(std::move(document)); });
  file.write(std::as_bytes(std::span(bytes)));
  file.close();
  if (data.has_value()) {
    data->close();
    std::error_code reported_by_publish;
    std::filesystem::remove(path, reported_by_publish);  // the old graph would read the new data as its own
    data->publish();
  }
  file.publish();
}

}  // namespace sluice::detail::onnx
