// Takes each weight that the architecture needs from the files, checks it, and converts it.
#include <sluice/sluice.h>

#include <algorithm>
#include <cmath>

#include "io/hub/parts.h"
#include "ops/core/checks.h"
#include "ops/kernel/elements.h"

namespace sluice::detail {
namespace {

using std::int64_t;

class WeightLoader {
 public:
  WeightLoader(TransformerParts& parts, const TransformerParts::AddParameter& add_parameter)
      : parts_(parts),
        options_(parts.options),
        add_parameter_(add_parameter),
        trains_(!options_.lora && !options_.int8 && options_.dtype == DType::float32),
        prefix_(parts.architecture.names.prefix) {
    if (!options_.adapter.empty()) adapter_.emplace(options_.adapter);
    arrays_ = read_weight_files(parts.folder);
    const bool is_bare =
        std::ranges::none_of(arrays_, [&](const auto& each) { return each.first.starts_with(prefix_); });
    // A causal model is always saved with its head, and so with the prefix.
    if (is_bare && !parts.architecture.is_causal) prefix_.clear();
  }

  void run() {
    const Architecture& model = parts_.architecture;
    const ModuleNames& names = model.names;
    parts_.tokens = matrix(prefix_ + names.tokens, {model.vocabulary, model.width});
    if (!names.positions.empty())
      parts_.positions = plain(prefix_ + names.positions + ".weight", {model.positions, model.width});
    if (!names.token_types.empty())
      parts_.token_types = plain(prefix_ + names.token_types + ".weight", {model.token_types, model.width});
    if (!model.frequencies.empty()) parts_.frequencies = array(model.frequencies);
    parts_.embedding_norm = norm(prefix_, names.embedding_norm);
    for (int64_t layer = 0; layer < model.layers; ++layer)
      parts_.blocks.push_back(block(fmt::format("{}{}{}.", prefix_, names.blocks, layer)));
    parts_.final_norm = norm(prefix_, names.final_norm);
    if (model.is_causal)
      parts_.head = model.has_tied_head ? parts_.tokens : matrix("lm_head", {model.vocabulary, model.width});
    check_leftovers();
    trim_memory();
  }

 private:
  BlockWeights block(const std::string& path) {
    const Architecture& model = parts_.architecture;
    const ModuleNames& names = model.names;
    const int64_t width = model.width;
    const int64_t queries = model.heads * model.head_width;
    const int64_t keys = model.key_heads * model.head_width;
    return {
        .attention_norm = norm(path, names.attention_norm),
        .query = projection(path, names.query, {names.key.empty() ? 3 * queries : queries, width},
                            model.has_query_bias),
        .key = projection(path, names.key, {keys, width}, model.has_query_bias),
        .value = projection(path, names.value, {keys, width}, model.has_query_bias),
        .attention_output = projection(path, names.attention_output, {width, queries}, model.has_output_bias),
        .mlp_norm = norm(path, names.mlp_norm),
        .gate = projection(path, names.gate, {model.hidden, width}, model.has_mlp_bias),
        .up = projection(path, names.up, {model.hidden, width}, model.has_mlp_bias),
        .down = projection(path, names.down, {width, model.hidden}, model.has_mlp_bias)};
  }

  NormWeights norm(const std::string& path, const std::string& name) {
    if (name.empty()) return {};
    const Shape shape{parts_.architecture.width};
    return {plain(path + name + ".weight", shape),
            parts_.architecture.has_rms_norm ? Array() : plain(path + name + ".bias", shape)};
  }

  Projection projection(const std::string& path, const std::string& last, const Shape& shape, bool has_bias) {
    if (last.empty()) return {};
    const std::string name = path + last;
    Projection made = matrix(name, shape, parts_.architecture.is_transposed);
    if (has_bias) made.bias = plain(name + ".bias", {shape[0]});
    if (!options_.lora) return made;
    const int64_t rank = options_.lora->rank;
    const double bound = 1 / std::sqrt(shape[1]);
    const auto add = [&](const std::string& full, const Array& initial) {
      parts_.stored.push_back({std::string(kAdapterPrefix) + full, add_parameter_(full, initial)});
      return parts_.stored.back().value;
    };
    made.lora_a = add(name + ".lora_A.weight", uniform(-bound, bound, {rank, shape[1]}));
    made.lora_b = add(name + ".lora_B.weight", zeros({shape[0], rank}));
    made.lora_scale = alpha_of(*options_.lora) / static_cast<double>(rank);
    return made;
  }

  Projection matrix(const std::string& name, const Shape& shape, bool is_transposed = false) {
    Array weight = take(name + ".weight", is_transposed ? Shape{shape[1], shape[0]} : shape);
    if (is_transposed) weight = copy(transpose(weight));
    if (adapter_) weight = with_adapter(name, weight);
    Projection made;
    if (options_.int8) {
      made.int8 = Int8Weight::of(weight);
    } else {
      made.weight = keep(name + ".weight", astype(weight, options_.dtype), is_transposed);
    }
    // Waiting here frees the file's copy before the next weight is converted.
    (options_.int8 ? made.int8.codes : made.weight).wait();
    return made;
  }

  Array plain(const std::string& name, const Shape& shape) {
    return keep(name, astype(take(name, shape), DType::float32), false);
  }

  Array keep(const std::string& name, const Array& value, bool is_transposed) {
    Array kept = trains_ ? add_parameter_(name, value) : value;
    if (!options_.lora) parts_.stored.push_back({name, kept, is_transposed});
    return kept;
  }

  /// Removes an array, under any of the spellings that files use. It is undefined if there is none.
  [[nodiscard]] Array extract(ArraysByName& arrays, const std::string& name) const {
    std::vector spellings{name, name.substr(name.starts_with(prefix_) ? prefix_.size() : 0)};
    for (const auto& [usual, older] :
         {std::pair<std::string_view, const char*>{"LayerNorm.weight", "LayerNorm.gamma"},
          {"LayerNorm.bias", "LayerNorm.beta"}}) {
      if (name.ends_with(usual)) spellings.push_back(name.substr(0, name.size() - usual.size()) + older);
    }
    // safetensors keeps only one of two tied arrays.
    if (parts_.architecture.has_tied_head && name == prefix_ + parts_.architecture.names.tokens + ".weight")
      spellings.emplace_back("lm_head.weight");
    for (const std::string& spelling : spellings) {
      if (auto node = arrays.extract(spelling)) return to_device(node.mapped(), default_device());
    }
    return {};
  }

  Array take(const std::string& name, const Shape& shape) {
    Array found = extract(arrays_, name);
    if (!found.defined()) throw_file_error(parts_.folder, fmt::format("the weights lack {:?}", name));
    if (found.shape() != shape || !is_floating(found.dtype())) {
      throw_file_error(parts_.folder, fmt::format("{:?} is {} {}, but config.json asks for floats {}", name,
                                                  to_string(found.dtype()), found.shape(), shape));
    }
    return found;
  }

  Array with_adapter(const std::string& name, const Array& weight) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the caller has checked
    Adapter& adapter = *adapter_;
    const Array a = extract(adapter.arrays, name + ".lora_A.weight");
    const Array b = extract(adapter.arrays, name + ".lora_B.weight");
    if (!a.defined() && !b.defined()) return weight;
    if (!a.defined() || !b.defined() || a.rank() != 2 || a.shape()[1] != weight.shape()[1] ||
        b.shape() != Shape{weight.shape()[0], a.shape()[0]})
      throw_file_error(adapter.file, fmt::format("its two matrices for {:?} do not fit the model's {}", name,
                                                 weight.shape()));
    return weight + matmul(astype(b, DType::float32) * adapter.scale, astype(a, DType::float32));
  }

  /// An encoder's heads are for the user's own code, and are saved again as they are.
  void check_leftovers() {
    const Architecture& model = parts_.architecture;
    if (adapter_ && !adapter_->arrays.empty())
      throw_file_error(adapter_->file, fmt::format("{:?} is not part of a LoRA term for this model",
                                                   adapter_->arrays.begin()->first));
    for (const auto& [name, value] : arrays_) {
      const auto ends_it = [&](std::string_view end) { return name.ends_with(end); };
      // Older files hold constants that are now computed.
      if (std::ranges::any_of(std::array{".attn.bias", ".attn.masked_bias", ".inv_freq", ".position_ids"},
                              ends_it))
        continue;
      if (name == "lm_head.weight" && model.has_tied_head) continue;
      if (model.is_causal || name.starts_with(prefix_ + model.names.blocks))
        throw_file_error(
            parts_.folder,
            fmt::format("the weight {:?} has no place in a {} model of these sizes", name, model.family));
      if (!options_.lora) parts_.stored.push_back({name, value});
    }
  }

  TransformerParts& parts_;
  const io::TransformerOptions& options_;
  const TransformerParts::AddParameter& add_parameter_;
  bool trains_;
  std::string prefix_;
  std::optional<Adapter> adapter_;
  ArraysByName arrays_;
};

std::filesystem::path checked_folder(const std::filesystem::path& folder) {
  if (!std::filesystem::is_directory(folder))
    throw_file_error(folder, "it is not a folder; give one with a model's config.json and safetensors files");
  if (!exists(folder / "config.json") && exists(folder / "adapter_config.json"))
    throw_file_error(
        folder,
        "it holds an adapter; give its base model's folder as the model, and this one as the adapter");
  return folder;
}

}  // namespace

TransformerParts::TransformerParts(const std::filesystem::path& source, const io::TransformerOptions& chosen,
                                   const AddParameter& add_parameter)
    : folder(checked_folder(source)), options(chosen), config(source / "config.json"), architecture(config) {
  require(fits_float(options.dtype), "a transformer's type must be float32, bfloat16 or float16, but is {}",
          to_string(options.dtype));
  require(!options.lora || options.lora->rank > 0, "LoRA's rank must be positive");
  require(!options.lora || options.adapter.empty(),
          "a new adapter cannot be trained on top of another; save the merged model first");
  const NoGrad constant;
  WeightLoader(*this, add_parameter).run();
}

}  // namespace sluice::detail
