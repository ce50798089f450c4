#include <sluice/ops/elementwise.h>

#include <algorithm>

#include "io/file.h"
#include "io/onnx/read/stages.h"
#include "ops/core/checks.h"

namespace sluice::detail::onnx {
namespace {

namespace fs = std::filesystem;

std::uint64_t number_in(const Tensor& tensor, const std::string& key, std::uint64_t otherwise) {
  const auto found = tensor.external.find(key);
  if (found == tensor.external.end()) return otherwise;
  const std::string& text = found->second;
  const std::optional<std::uint64_t> number = number_from<std::uint64_t>(text);
  require(number.has_value(), "its {} {:?} is not a number", key, text);
  return *number;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// Finds the external data file. Download caches use symlinks, so it may also be beside the model's target.
fs::path data_file_of(const Tensor& tensor, const fs::path& model) {
  const std::string& location = tensor.external.at("location");
  const auto resolved = [&](const fs::path& path) {
    std::error_code error;
    fs::path result = fs::weakly_canonical(path, error);
    require(!error, "cannot find its data {:?}: {}", location, error.message());
    return result;
  };
  const fs::path folder = resolved(fs::absolute(model).parent_path());
  const fs::path file = resolved(folder / location);
  require(fs::path(location).is_relative() &&
              (lies_in(file, folder) || lies_in(file, resolved(model).parent_path())),
          "its data {:?} is outside the model's folder", location);
  return file;
}

Array load_external(const Tensor& tensor, const fs::path& model, StoredType type, const Shape& shape,
                    Device device) {
  const InputFile file(data_file_of(tensor, model));
  const std::uint64_t bytes = stored_bytes(shape, type);
  const std::uint64_t offset = number_in(tensor, "offset", 0);
  const std::uint64_t length = number_in(tensor, "length", bytes);
  require(length == bytes, "its shape {} takes {} bytes, but its length is {}", shape, bytes, length);
  require(offset <= file.size() && bytes <= file.size() - offset,
          "it takes {} bytes from byte {} of {}, which has {}", bytes, offset, file.path().string(),
          file.size());
  return array_filled_by([&](std::span<std::byte> values) { file.read(offset, values); }, type, shape,
                         device);
}

}  // namespace

void check_external_totals(const Document& document, const fs::path& model) {
  std::map<fs::path, std::uint64_t> taken;
  for (const Tensor& tensor : document.initializers) {
    if (tensor.external.empty()) continue;
    with_error_context(fmt::format("tensor {:?}", tensor.name), [&] {
      const fs::path file = data_file_of(tensor, model);
      const std::uint64_t bytes = stored_bytes(Shape(tensor.sizes), stored_type_for(tensor.type));
      std::error_code reported_by_load;
      const std::uint64_t size = fs::file_size(file, reported_by_load);
      if (reported_by_load || bytes > size) return;
      require((taken[file] += bytes) <= most_copied(size),
              "so many tensors share the {} bytes of {} that the copies would pass the limit of {}", size,
              file.string(), most_copied(size));
    });
  }
}

Array load_tensor(const Tensor& tensor, const fs::path& model, Device device) {
  try {
    const StoredType type = stored_type_for(tensor.type);
    const Shape shape(tensor.sizes);
    const Array values = tensor.external.empty()
                             ? array_from_bytes(std::as_bytes(std::span(tensor.bytes)), type, shape, device)
                             : load_external(tensor, model, type, shape, device);
    return tensor.flips_sign_bits ? values + 128 : values;
  } catch (const Error& error) {
    throw Error(fmt::format("tensor {:?}: {}", tensor.name, error.what()));
  }
}

}  // namespace sluice::detail::onnx
