// These read the weights of a Hugging Face folder, and of a `peft` adapter.
#pragma once

#include <sluice/array.h>

#include <filesystem>
#include <map>
#include <string>

namespace sluice::detail {

using ArraysByName = std::map<std::string, Array>;

/// Reads model.safetensors or pytorch_model.bin, or the shards that an index names, onto the CPU.
ArraysByName read_weight_files(const std::filesystem::path& folder);

/// `peft` puts this before the names of the model's modules.
inline constexpr std::string_view kAdapterPrefix = "base_model.model.";

struct Adapter {
  explicit Adapter(const std::filesystem::path& folder);

  std::filesystem::path file;
  /// The names lack `kAdapterPrefix`.
  ArraysByName arrays;
  double scale;
};

}  // namespace sluice::detail
