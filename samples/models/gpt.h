// Defines the transformer that train_gpt trains.
#pragma once

#include <sluice/nn.h>
#include <sluice/ops.h>
#include <vector>

namespace sluice::models {

struct GptOptions {
  int layers = 3;
  int width = 128;
  int heads = 4;
  double dropout = 0;
};

struct GptBlock : nn::Module {
  explicit GptBlock(const GptOptions& options)
      : attend(add("attend",
                   nn::Sequential(nn::LayerNorm(options.width),
                                  nn::MultiHeadAttention(options.width, options.heads, {.causal = true}),
                                  nn::Dropout(options.dropout)))),
        think(add("think",
                  nn::Sequential(nn::LayerNorm(options.width), nn::Linear(options.width, 4 * options.width),
                                 nn::Gelu(), nn::Linear(4 * options.width, options.width),
                                 nn::Dropout(options.dropout)))) {}

  Array forward(const Array& x) override {
    const Array y = x + attend(x);
    return y + think(y);
  }

  nn::Module& attend;
  nn::Module& think;
};

struct Gpt : nn::Module {
  Gpt(std::int64_t alphabet, int context, const GptOptions& options)
      : characters(add("characters", nn::Embedding(alphabet, options.width))),
        places(add("places", nn::Embedding(context, options.width))),
        layers(add("layers", nn::Sequential())) {
    for (int i = 0; i < options.layers; ++i) trunk.push_back(&layers.append(GptBlock(options)));
    trunk.push_back(&layers.append("norm", nn::LayerNorm(options.width)));
    decode = &layers.append("decode", nn::Linear(options.width, alphabet));
    nn::initialize(*this, nn::init::normal(0.04));
  }

  Array forward(const Array& tokens) override { return layers(embedded(tokens)); }

  /// Returns the cross-entropy of the next tokens, without ever holding all the logits.
  Array loss(const Array& tokens, const Array& next) {
    Array x = embedded(tokens);
    for (nn::Module* layer : trunk) x = (*layer)(x);
    const auto head = decode->parameters();
    return linear_cross_entropy(x, head[0].value, next, {.bias = head[1].value});
  }

  Array embedded(const Array& tokens) { return characters(tokens) + places(arange(tokens.shape()[1])); }

  nn::Module& characters;
  nn::Module& places;
  nn::Sequential& layers;
  std::vector<nn::Module*> trunk;
  nn::Module* decode;
};

}  // namespace sluice::models
