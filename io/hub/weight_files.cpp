#include "io/hub/weight_files.h"

#include <sluice/io/arrays.h>

#include <cmath>
#include <set>

#include "io/hub/settings.h"

namespace sluice::detail {

namespace fs = std::filesystem;

ArraysByName read_weight_files(const fs::path& folder) {
  std::set<std::string> files{"model.safetensors"};
  if (!fs::exists(folder / "model.safetensors")) {
    const fs::path index = folder / "model.safetensors.index.json";
    if (!fs::exists(index))
      throw_file_error(folder, "it has neither model.safetensors nor model.safetensors.index.json");
    files.clear();
    for (const auto& [name, file] : Settings(index).get<std::map<std::string, std::string>>("weight_map")) {
      if (fs::path(file).has_parent_path())
        throw_file_error(index, fmt::format("the shard {:?} is not in this folder", file));
      files.insert(file);
    }
  }
  ArraysByName arrays;
  for (const std::string& file : files) {
    for (auto& [name, value] : io::load_arrays(folder / file, cpu()).arrays) {
      if (!arrays.emplace(name, std::move(value)).second)
        throw_file_error(folder / file, fmt::format("another shard has {:?} too", name));
    }
  }
  return arrays;
}

Adapter::Adapter(const fs::path& folder) : file(folder / "adapter_model.safetensors") {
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
  for (auto& [name, value] : io::load_arrays(file, cpu()).arrays)
    arrays.emplace(name.substr(name.starts_with(kAdapterPrefix) ? kAdapterPrefix.size() : 0),
                   std::move(value));
}

}  // namespace sluice::detail
