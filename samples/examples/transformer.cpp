// Trains a small GPT to predict the next byte of the King James Bible, part of which comes with Sluice, and
// lets it write. It shows causal attention, a compiled step in a loop written by hand, and sampling.
//
//   c++ -O2 transformer.cpp $(pkg-config --cflags --libs sluice) -o transformer
//   ./transformer [STEPS]
#include <sluice/sluice.h>

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <iostream>

namespace sl = sluice;
namespace nn = sl::nn;
using sl::Array;
using sl::Slice;

constexpr int kVocabulary = 256;
constexpr int kContext = 48;
constexpr int kWidth = 64;

// `add` is libtorch's `register_module`. The module owns its child, and the member refers to it.
struct Block : nn::Module {
  nn::Module& norm1 = add("norm1", nn::LayerNorm(kWidth));
  nn::Module& attention = add("attention", nn::MultiHeadAttention(kWidth, 4, {.causal = true}));
  nn::Module& norm2 = add("norm2", nn::LayerNorm(kWidth));
  nn::Module& expand = add("expand", nn::Linear(kWidth, 4 * kWidth));
  nn::Module& project = add("project", nn::Linear(4 * kWidth, kWidth));

  Array forward(const Array& input) override {
    const Array x = input + attention(norm1(input));
    return x + project(gelu(expand(norm2(x))));
  }
};

// Maps tokens (N, T) to the scores (N, T, vocabulary) of the token after each.
struct Gpt : nn::Module {
  nn::Module& embed = add("embed", nn::Embedding(kVocabulary, kWidth));
  Array positions = add_parameter("positions", sl::zeros({kContext, kWidth}));
  nn::Module& blocks = add("blocks", nn::Sequential{Block(), Block()});
  nn::Module& head = add("head", nn::Sequential{nn::LayerNorm(kWidth), nn::Linear(kWidth, kVocabulary)});

  Gpt() { nn::initialize(*this, nn::init::normal(0.05)); }

  Array forward(const Array& tokens) override {
    return head(blocks(embed(tokens) + positions(Slice{0, tokens.shape()[1]})));
  }
};

Array read_bytes(const std::filesystem::path& path) {
  std::vector<std::uint8_t> bytes(std::filesystem::file_size(path));
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  return astype(sl::array(bytes), sl::DType::int64);
}

// Returns the mean cross-entropy of the next token, over `count` random passages of a text.
Array passage_loss(Gpt& model, const Array& text, int count) {
  const Array places = sl::randint(0, text.size() - kContext, {count, 1}) + sl::arange(kContext);
  return cross_entropy(model(take(text, places)), take(text, places + 1));
}

// Continues the tokens (1, T), by drawing one at a time.
std::string write(Gpt& model, Array tokens, int length) {
  for (int i = 0; i < length; ++i) {
    const Array scores = model(tokens(Slice{}, Slice{-kContext}))(Slice{}, Slice{-1});  // [:, -1:]
    tokens = sl::concatenate({tokens, categorical(scores / 0.7)}, 1);
  }
  const std::vector<std::uint8_t> bytes = tokens.to_vector<std::uint8_t>();
  return {bytes.end() - length, bytes.end()};
}

int main(int argc, char** argv) {
  const std::int64_t steps = argc > 1 ? std::strtoll(argv[1], nullptr, 10) : 1500;
  if (steps < 1) {
    std::cerr << "usage: transformer [STEPS]\n";
    return 2;
  }
  if (sl::gpu_count() > 0) sl::set_default_device(sl::gpu(0));

  const Array text = read_bytes(sl::io::sample_data("kjv/genesis-to-judges.txt"));
  const Array train = text(Slice{0, -50'000});
  const Array test = text(Slice{-50'000});
  Gpt model;
  sl::optim::AdamW adam(model.parameters(), {.beta2 = 0.99}, {.clip_norm = 1});
  const sl::optim::Schedule schedule = sl::optim::one_cycle(0.01, steps, {.rise = 0.1});

  // `minimize` is `zero_grad`, `backward` and `step` in one. `compile` makes one graph of all this, and each
  // call of it still draws new passages.
  const auto train_step = sl::compile([&] {
    Array loss = passage_loss(model, train, 16);
    adam.minimize(loss);
    return loss;
  });
  for (std::int64_t step = 0; step < steps; ++step) {
    adam.set_learning_rate(schedule(step));
    const Array loss = train_step();  // The step is only queued, and reading a value waits for it.
    if (step % 250 == 0) std::cout << "step " << step << ": loss " << loss.item<float>() << '\n';
  }

  model.eval();
  const sl::NoGrad no_grad;
  std::cout << '\n' << write(model, test(sl::newaxis, Slice{-kContext}), 300) << "\n\n";
  const Array counts = 1 + segment_sum(ones_like(train), train, kVocabulary);
  std::cout << "Held-out bits per byte: " << passage_loss(model, test, 256).item<double>() / std::log(2)
            << ", against " << mean(-log2(take(counts / sum(counts), test))).item<double>()
            << " for the bytes' frequencies\n";
}
