#include <sluice/io/transformer.h>
#include <sluice/sluice.h>

#include <map>

#include "io/hub/parts.h"
#include "ops/core/apply.h"
#include "ops/core/checks.h"

namespace sluice {
namespace detail {
namespace {

using std::int64_t;

/// Makes the modules along a parameter's dotted name.
class NameTree final : public nn::Module {
 public:
  Array add_at(const std::string& name,
               const Array& value) {  // NOLINT(misc-no-recursion): a name has few parts
    const std::size_t dot = name.find('.');
    if (dot == std::string::npos) return add_parameter(name, value, {.decay = value.rank() > 1});
    NameTree*& child = children_[name.substr(0, dot)];
    if (child == nullptr) child = &add(name.substr(0, dot), NameTree());
    return child->add_at(name.substr(dot + 1), value);
  }

 private:
  std::map<std::string, NameTree*> children_;
};

/// While it lasts, matmuls take the type of 16-bit weights, so that those are never widened.
class WeightPrecision {
 public:
  explicit WeightPrecision(const TransformerParts& parts) {
    if (parts.options.dtype != DType::float32) scope_.emplace(parts.options.dtype);
  }

 private:
  std::optional<MixedPrecision> scope_;
};

/// Computes one call. The residual stream is float32 whatever the weights are.
class ForwardPass {
 public:
  ForwardPass(const TransformerParts& parts, const Array& tokens, const io::TransformerInputs& inputs,
              bool drops)
      : parts_(parts),
        model_(parts.architecture),
        tokens_(tokens),
        inputs_(inputs),
        drops_(drops),
        precision_(parts) {
    const Shape& shape = tokens.shape();
    require(shape.rank() == 2 && !is_floating(tokens.dtype()),
            "needs integer tokens (N, tokens), but got {} {}", to_string(tokens.dtype()), shape);
    require(!parts.positions.defined() || shape[1] <= model_.positions,
            "the model has {} positions, but got {} tokens", model_.positions, shape[1]);
    for (const Array& each : {inputs.mask, inputs.token_types})
      require(!each.defined() || each.shape() == shape,
              "the mask and the token types must have the tokens' shape, {}", shape);
    require(!inputs.token_types.defined() || parts.token_types.defined(), "a {} model has no token types",
            model_.family);
    require(inputs.cache == nullptr || !inputs.mask.defined(), "a call with a cache takes no mask");
    places_ = arange(shape[1], {.device = tokens.device()});
    if (inputs.mask.defined())
      mask_ = reshape(astype(inputs.mask, DType::boolean), {shape[0], 1, 1, shape[1]});
    if (inputs.cache == nullptr) return;
    require(
        std::ssize(inputs.cache->keys) == model_.layers && std::ssize(inputs.cache->values) == model_.layers,
        "the cache is another model's");
    places_ = places_ + inputs.cache->length;
    key_length_ = inputs.cache->length + shape[1];
  }

  Array run() {
    Array x = parts_.tokens.rows(tokens_);
    if (parts_.token_types.defined())
      x = x + embedding(inputs_.token_types.defined() ? inputs_.token_types : zeros({}, {DType::int64}),
                        parts_.token_types);
    if (parts_.positions.defined()) x = x + embedding(places_, parts_.positions);
    x = dropped(normalized(x, parts_.embedding_norm), model_.embedding_dropout);
    for (int64_t layer = 0; const BlockWeights& block : parts_.blocks) {
      x = residual(x, block.attention_norm, [&](const Array& in) { return attend(in, block, layer); });
      x = residual(x, block.mlp_norm, [&](const Array& in) { return think(in, block); });
      ++layer;
    }
    if (inputs_.cache != nullptr) inputs_.cache->length.assign(key_length_);
    return normalized(x, parts_.final_norm);
  }

 private:
  [[nodiscard]] Array dropped(const Array& x, double probability) const {
    return drops_ && probability > 0 ? dropout(x, probability) : x;
  }

  [[nodiscard]] Array normalized(const Array& x, const NormWeights& norm) const {
    if (!norm.gamma.defined()) return x;
    return norm.beta.defined() ? layer_norm(x, norm.gamma, norm.beta, model_.epsilon)
                               : rms_norm(x, norm.gamma, model_.epsilon);
  }

  template <typename Branch>
  [[nodiscard]] Array residual(const Array& x, const NormWeights& norm, Branch branch) const {
    const Array y =
        x + dropped(branch(model_.has_post_norm ? x : normalized(x, norm)), model_.residual_dropout);
    return model_.has_post_norm ? normalized(y, norm) : y;
  }

  [[nodiscard]] Array attend(const Array& x, const BlockWeights& block, int64_t layer) const {
    const Shape& shape = tokens_.shape();
    std::vector<Array> parts = block.key.exists() ? std::vector{block.query(x), block.key(x), block.value(x)}
                                                  : split(block.query(x), 3, -1);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      parts[i] = reshape(parts[i],
                         {shape[0], shape[1], i == 0 ? model_.heads : model_.key_heads, model_.head_width});
      if (i < 2 && parts_.frequencies.defined())
        parts[i] = rotary(parts[i], expand_dims(places_, 1), {.frequencies = parts_.frequencies});
      if (i > 0 && inputs_.cache != nullptr) {
        Array& past = (i == 1 ? inputs_.cache->keys : inputs_.cache->values)[layer];
        past(Slice{}, places_) = detach(parts[i]);
        parts[i] = past;
      }
      parts[i] = swapaxes(parts[i], 1, 2);
    }
    const Array y = attention(parts[0], parts[1], parts[2],
                              {.mask = mask_,
                               .causal = model_.is_causal,
                               .dropout = drops_ ? model_.attention_dropout : 0,
                               .window = layer >= model_.first_sliding ? model_.window : std::nullopt,
                               .key_length = key_length_});
    return block.attention_output(
        reshape(swapaxes(y, 1, 2), {shape[0], shape[1], model_.heads * model_.head_width}));
  }

  [[nodiscard]] Array activated(const Array& x) const {
    using Kind = Architecture::Activation;
    if (model_.activation == Kind::gelu) return gelu(x);
    if (model_.activation == Kind::gelu_tanh) return gelu_tanh(x);
    return model_.activation == Kind::relu ? relu(x) : silu(x);
  }

  [[nodiscard]] Array think(const Array& x, const BlockWeights& block) const {
    if (!block.gate.exists()) return block.down(activated(block.up(x)));
    const Array gate = block.gate(x);
    const Array up = block.up(x);
    return block.down(model_.activation == Architecture::Activation::silu ? swiglu(gate, up)
                                                                          : activated(gate) * up);
  }

  const TransformerParts& parts_;
  const Architecture& model_;
  const Array& tokens_;
  const io::TransformerInputs& inputs_;
  bool drops_;
  WeightPrecision precision_;
  Array places_;
  Array mask_;
  Array key_length_;
};

/// Runs the body of a method that only a causal model has.
template <typename Body>
auto if_causal(const TransformerParts& parts, Where where, Body body) {
  return composed("Transformer", {}, where, [&] {
    require(parts.architecture.is_causal, "a {} model is an encoder, and does not predict the next token",
            parts.architecture.family);
    const WeightPrecision precision(parts);
    const WatchEachCall by_operator;
    return body();
  });
}

}  // namespace

Array Projection::operator()(const Array& x) const {
  Array y = weight.defined() ? linear(x, weight, bias) : int8.linear(x);
  if (!weight.defined() && bias.defined()) y = y + astype(bias, y.dtype());
  return lora_a.defined() ? y + linear(linear(x, lora_a) * lora_scale, lora_b) : y;
}

Array Projection::rows(const Array& indices) const {
  return weight.defined() ? astype(embedding(indices, weight), DType::float32) : int8.rows(indices);
}

}  // namespace detail

namespace io {

Transformer::Transformer(const std::filesystem::path& folder, const TransformerOptions& options) {
  std::map<std::string, detail::NameTree*> roots;
  parts_ = std::make_shared<detail::TransformerParts>(
      folder, options, [&](const std::string& name, const Array& value) {
        const std::string first = name.substr(0, name.find('.'));
        if (!roots.contains(first)) roots[first] = &add(first, detail::NameTree());
        return roots[first]->add_at(name.substr(first.size() + 1), value);
      });
  eval();
}

const TransformerSizes& Transformer::sizes() const { return parts_->architecture; }

Array Transformer::operator()(const Array& tokens, const TransformerInputs& inputs, Where where) {
  const Call call(*this, tokens, where);
  return call.output(detail::composed("Transformer", {call.input()}, where, [&] {
    const detail::WatchEachCall by_operator;
    return detail::ForwardPass(*parts_, call.input(), inputs, training() && parts_->options.dropout).run();
  }));
}

Array Transformer::forward(const Array& tokens) {
  return detail::composed("Transformer", {tokens}, caller(), [&] {
    const detail::WatchEachCall by_operator;
    return detail::ForwardPass(*parts_, tokens, {}, training() && parts_->options.dropout).run();
  });
}

Array Transformer::logits(const Array& hidden, Where where) const {
  return detail::if_causal(*parts_, where, [&] { return astype(parts_->head(hidden), DType::float32); });
}

Array Transformer::loss(const Array& hidden, const Array& labels, const LinearCrossEntropyOptions& options,
                        Where where) const {
  return detail::if_causal(*parts_, where, [&] {
    const detail::Projection& head = parts_->head;
    return linear_cross_entropy(
        hidden, head.weight.defined() ? head.weight : head.int8.dequantized(parts_->options.dtype), labels,
        options);
  });
}

KeyValueCache Transformer::make_cache(std::int64_t batch, std::int64_t capacity, Where where) const {
  return detail::if_causal(*parts_, where, [&] {
    const detail::Architecture& model = parts_->architecture;
    KeyValueCache cache{.keys = {}, .values = {}, .length = zeros({}, {DType::int64})};
    for (std::int64_t layer = 0; layer < model.layers; ++layer) {
      for (std::vector<Array>* list : {&cache.keys, &cache.values})
        list->push_back(zeros({batch, capacity, model.key_heads, model.head_width}, {parts_->options.dtype}));
    }
    return cache;
  });
}

void Transformer::save(const std::filesystem::path& folder) const { parts_->save(folder); }

}  // namespace io
}  // namespace sluice
