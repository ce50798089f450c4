#include "io/hub/architecture.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

namespace sluice::detail {
namespace {

using Activation = Architecture::Activation;
using std::int64_t;

Activation activation_of(const Settings& config, const char* key, const std::string& otherwise) {
  using enum Activation;
  const std::map<std::string, Activation> known{
      {"gelu", gelu}, {"gelu_new", gelu_tanh}, {"gelu_fast", gelu_tanh}, {"gelu_pytorch_tanh", gelu_tanh},
      {"relu", relu}, {"silu", silu},          {"swish", silu}};
  const auto found = known.find(config.get<std::string>(key, otherwise));
  if (found == known.end()) config.refuse(key);
  return found->second;
}

void set_heads(Architecture& model, const Settings& config, const char* key) {
  model.heads = model.key_heads = config.size(key);
  model.head_width = model.width / model.heads;
  if (model.width % model.heads != 0 && !config.has("head_dim"))
    config.refuse(key, "it must divide the width");
}

/// The angles are rounded as `transformers` rounds them, since late positions multiply the difference.
std::vector<float> frequencies_of(const Settings& config, int64_t width) {
  const Settings rope = config.section(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  rope.expect({{"partial_rotary_factor", 1}});
  const auto base = rope.get<float>("rope_theta", config.get<float>("rope_theta", 10000));
  const char* key = rope.has("rope_type") ? "rope_type" : "type";
  const auto type = rope.get<std::string>(key, "default");
  if (type != "default" && type != "linear" && type != "llama3")
    rope.refuse(key, "the rotary types are default, linear and llama3");
  std::vector<float> frequencies;
  for (int64_t i = 0; i < width; i += 2) {
    const float frequency = 1 / std::pow(base, static_cast<float>(i) / static_cast<float>(width));
    float kept = type == "default" ? 1 : 0;
    if (type == "llama3") {  // Only the pairs that turn few times in the original context are slowed.
      const float turns =
          rope.get<float>("original_max_position_embeddings") * frequency / (2 * std::numbers::pi_v<float>);
      const auto low = rope.get<float>("low_freq_factor");
      kept = std::clamp((turns - low) / (rope.get<float>("high_freq_factor") - low), 0.0F, 1.0F);
    }
    frequencies.push_back(
        kept == 1 ? frequency : ((1 - kept) * frequency / rope.get<float>("factor")) + (kept * frequency));
  }
  return frequencies;
}

void read_gpt2(Architecture& model, const Settings& config) {
  config.expect({{"scale_attn_weights", true}, {"scale_attn_by_inverse_layer_idx", false}});
  model.names = {.prefix = "transformer.",
                 .tokens = "wte",
                 .positions = "wpe",
                 .final_norm = "ln_f",
                 .blocks = "h.",
                 .attention_norm = "ln_1",
                 .query = "attn.c_attn",
                 .attention_output = "attn.c_proj",
                 .mlp_norm = "ln_2",
                 .up = "mlp.c_fc",
                 .down = "mlp.c_proj"};
  model.width = config.size("n_embd");
  model.layers = config.size("n_layer");
  model.positions = config.size("n_positions");
  set_heads(model, config, "n_head");
  model.hidden = config.size("n_inner", 4 * model.width);
  model.activation = activation_of(config, "activation_function", "gelu_new");
  model.epsilon = config.get<double>("layer_norm_epsilon", 1e-5);
  model.is_transposed = true;
  model.has_tied_head = config.get<bool>("tie_word_embeddings", true);
  model.embedding_dropout = config.get<double>("embd_pdrop", 0.1);
  model.attention_dropout = config.get<double>("attn_pdrop", 0.1);
  model.residual_dropout = config.get<double>("resid_pdrop", 0.1);
}

void read_usual_sizes(Architecture& model, const Settings& config) {
  model.width = config.size("hidden_size");
  model.layers = config.size("num_hidden_layers");
  model.positions = config.size("max_position_embeddings");
  model.hidden = config.size("intermediate_size");
  set_heads(model, config, "num_attention_heads");
}

void read_bert(Architecture& model, const Settings& config) {
  config.expect({{"position_embedding_type", "absolute"}, {"is_decoder", false}});
  model.names = {.prefix = "bert.",
                 .tokens = "embeddings.word_embeddings",
                 .positions = "embeddings.position_embeddings",
                 .token_types = "embeddings.token_type_embeddings",
                 .embedding_norm = "embeddings.LayerNorm",
                 .blocks = "encoder.layer.",
                 .attention_norm = "attention.output.LayerNorm",
                 .query = "attention.self.query",
                 .key = "attention.self.key",
                 .value = "attention.self.value",
                 .attention_output = "attention.output.dense",
                 .mlp_norm = "output.LayerNorm",
                 .up = "intermediate.dense",
                 .down = "output.dense"};
  read_usual_sizes(model, config);
  model.is_causal = false;
  model.has_post_norm = true;
  model.token_types = config.size("type_vocab_size", 2);
  model.activation = activation_of(config, "hidden_act", "gelu");
  model.epsilon = config.get<double>("layer_norm_eps", 1e-12);
  model.embedding_dropout = model.residual_dropout = config.get<double>("hidden_dropout_prob", 0.1);
  model.attention_dropout = config.get<double>("attention_probs_dropout_prob", 0.1);
}

void read_windows(Architecture& model, const Settings& config) {
  const bool slides =
      model.family == "mistral" || (model.family == "qwen2" && config.get<bool>("use_sliding_window", false));
  // An absent window has a default, but a null one is off.
  if (slides && (config.has("sliding_window") || !config.json().contains("sliding_window")))
    model.window = config.size("sliding_window", 4096);
  if (model.family == "qwen2") model.first_sliding = config.get<int64_t>("max_window_layers", 28);
  for (int64_t layer = 0;
       const std::string& type : config.get<std::vector<std::string>>("layer_types", {{}})) {
    if (type != (layer++ >= model.first_sliding && model.window ? "sliding_attention" : "full_attention"))
      config.refuse("layer_types");
  }
}

void read_llama(Architecture& model, const Settings& config) {
  config.expect({{"partial_rotary_factor", 1}, {"rope_interleaved", false}});
  model.names = {.prefix = "model.",
                 .tokens = "embed_tokens",
                 .final_norm = "norm",
                 .blocks = "layers.",
                 .attention_norm = "input_layernorm",
                 .query = "self_attn.q_proj",
                 .key = "self_attn.k_proj",
                 .value = "self_attn.v_proj",
                 .attention_output = "self_attn.o_proj",
                 .mlp_norm = "post_attention_layernorm",
                 .gate = "mlp.gate_proj",
                 .up = "mlp.up_proj",
                 .down = "mlp.down_proj"};
  read_usual_sizes(model, config);
  model.key_heads = config.size("num_key_value_heads", model.heads);
  if (model.heads % model.key_heads != 0) config.refuse("num_key_value_heads", "it must divide the heads");
  model.head_width = config.size("head_dim", model.head_width);
  if (model.head_width % 2 != 0 || model.head_width > 1 << 16)
    config.refuse(config.has("head_dim") ? "head_dim" : "hidden_size");
  model.activation = activation_of(config, "hidden_act", "silu");
  model.epsilon = config.get<double>("rms_norm_eps", 1e-6);
  model.has_rms_norm = true;
  model.has_tied_head = config.get<bool>("tie_word_embeddings", false);
  const bool is_llama = model.family == "llama";
  model.has_output_bias = is_llama && config.get<bool>("attention_bias", false);
  model.has_query_bias = model.has_output_bias || model.family == "qwen2";
  model.has_mlp_bias = is_llama && config.get<bool>("mlp_bias", false);
  model.attention_dropout = config.get<double>("attention_dropout", 0);
  model.frequencies = frequencies_of(config, model.head_width);
  read_windows(model, config);
}

}  // namespace

Architecture::Architecture(const Settings& config) {
  const std::map<std::string, void (*)(Architecture&, const Settings&)> readers{{"bert", read_bert},
                                                                                {"gpt2", read_gpt2},
                                                                                {"llama", read_llama},
                                                                                {"mistral", read_llama},
                                                                                {"qwen2", read_llama}};
  family = config.get<std::string>("model_type");
  if (!readers.contains(family))
    config.refuse("model_type", "the families are bert, gpt2, llama, mistral and qwen2");
  config.expect({{"quantization_config", nullptr},
                 {"auto_map", nullptr},
                 {"pruned_heads", nullptr},
                 {"add_cross_attention", false}});
  vocabulary = config.size("vocab_size");
  readers.at(family)(*this, config);
}

}  // namespace sluice::detail
