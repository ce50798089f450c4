#include "io/hub/weight_files.h"

#include <sluice/io/arrays.h>

#include <cmath>

#include <fmt/ranges.h>
#include "io/hub/settings.h"

namespace sluice::detail {

namespace fs = std::filesystem;

namespace {

fs::path first_of(const fs::path& folder, const std::vector<const char*>& names) {
  for (const char* name : names) {
    if (fs::exists(folder / name)) return folder / name;
  }
  throw_file_error(folder, fmt::format("it has none of {}", fmt::join(names, ", ")));
}

}  // namespace

ArraysByName read_weight_files(const fs::path& folder) {
  const fs::path file = first_of(folder, {"model.safetensors", "model.safetensors.index.json",
                                          "pytorch_model.bin", "pytorch_model.bin.index.json"});
  ArraysByName arrays;
  for (auto& [name, value] : io::load_arrays(file, cpu()).arrays) arrays.emplace(name, std::move(value));
  return arrays;
}

Adapter::Adapter(const fs::path& folder) {
  const Settings config(folder / "adapter_config.json");
  config.expect({{"peft_type", "LORA"},
                 {"bias", "none"},
                 {"use_dora", false},
                 {"lora_bias", false},
                 {"use_qalora", false},
                 {"rank_pattern", nullptr},
                 {"alpha_pattern", nullptr},
                 {"modules_to_save", nullptr},
                 {"layer_replication", nullptr},
                 {"alora_invocation_tokens", nullptr},
                 {"trainable_token_indices", nullptr},
                 {"target_parameters", nullptr}});
  // The other initialisations change the base weights, which the adapter does not record.
  if (const auto start = config.json().value("init_lora_weights", Settings::Json(true));
      !start.is_boolean() && start != "gaussian" && start != "eva" && start != "orthogonal")
    config.refuse("init_lora_weights");
  const auto rank = static_cast<double>(config.size("r"));
  scale = config.get<double>("lora_alpha") / (config.get<bool>("use_rslora", false) ? std::sqrt(rank) : rank);
  file = first_of(folder, {"adapter_model.safetensors", "adapter_model.bin"});
  for (auto& [name, value] : io::load_arrays(file, cpu()).arrays)
    arrays.emplace(name.substr(name.starts_with(kAdapterPrefix) ? kAdapterPrefix.size() : 0),
                   std::move(value));
}

}  // namespace sluice::detail
