#include <sluice/autograd.h>
#include <sluice/io/arrays.h>
#include <sluice/ops.h>

#include "io/hub/parts.h"

namespace sluice::detail {
namespace {

namespace fs = std::filesystem;
using Json = Settings::Json;

Json adapter_config(const TransformerParts& parts, const io::LoraOptions& lora) {
  constexpr std::string_view kEnd = ".lora_A.weight";
  Json modules = Json::array();
  for (const auto& [name, value, is_transposed] : parts.stored) {
    if (name.ends_with(kEnd))
      modules.push_back(
          name.substr(kAdapterPrefix.size(), name.size() - kAdapterPrefix.size() - kEnd.size()));
  }
  return {{"peft_type", "LORA"},
          {"task_type", parts.architecture.is_causal ? Json("CAUSAL_LM") : Json()},
          {"base_model_name_or_path", fs::absolute(parts.folder).lexically_normal().string()},
          {"r", lora.rank},
          {"lora_alpha", alpha_of(lora)},
          {"fan_in_fan_out", parts.architecture.is_transposed},
          {"target_modules", modules}};
}

/// `transformers` loads a model in the type that its configuration names.
Json model_config(const TransformerParts& parts) {
  Json config = parts.config.json();
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (config.contains(key)) config[key] = to_string(parts.options.dtype);
  }
  return config;
}

}  // namespace

void TransformerParts::save(const fs::path& target) const {
  std::error_code error;
  if (options.int8 && !options.lora) throw_file_error(target, "int8 weights cannot be saved");
  if (fs::equivalent(target, folder, error))
    throw_file_error(target, "the model came from this folder; save it to another");
  if (fs::create_directories(target, error); error)
    throw_file_error(target, "cannot create the folder: " + error.message());

  const NoGrad constant;
  io::ArrayFile file{.metadata = {{"format", "pt"}}};
  for (const auto& [name, value, is_transposed] : stored)
    file.arrays.push_back({name, is_transposed ? transpose(value) : value});
  io::save_arrays(target / (options.lora ? "adapter_model.safetensors" : "model.safetensors"), file);
  const Json settings = options.lora ? adapter_config(*this, *options.lora) : model_config(*this);
  write_file(target / (options.lora ? "adapter_config.json" : "config.json"),
             settings.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
  if (options.lora) return;
  for (const char* name : {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
                           "added_tokens.json", "chat_template.jinja", "generation_config.json", "vocab.json",
                           "vocab.txt", "merges.txt", "tokenizer.model"}) {
    if (!fs::is_regular_file(folder / name) || fs::is_empty(folder / name)) continue;
    const InputFile source(folder / name);
    write_file(target / name, source.first_bytes(source.size()));
  }
}

}  // namespace sluice::detail
