// hidden_states FOLDER INPUTS OUTPUT cpu|simulated TYPE: runs a transformer on the tokens, the mask and the
// token types of a file. A causal model also gives its logits, from one call and from calls that each add a
// few tokens to a cache.
#include <sluice/io.h>
#include <sluice/sluice.h>

#include <iostream>

#include "tests/support/simulated_kernels.h"

int main(int argc, char** argv) try {
  using namespace sluice;
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.at(3) == "simulated") {
    testing::simulate_gpu_kernels();
    set_default_device(gpu());
  }
  const std::string& type = words.at(4);
  io::Transformer model(
      words[0], {.dtype = type == "bfloat16" ? DType::bfloat16 : DType::float32, .int8 = type == "int8"});
  const io::ArrayFile inputs = io::load_arrays(words[1]);
  const Array& tokens = inputs.at("tokens");
  const NoGrad constant;
  const Array types = inputs.contains("types") ? inputs.at("types") : Array();
  io::ArrayFile results{{{"hidden", model(tokens, {.mask = inputs.at("mask"), .token_types = types})}}};
  if (model.sizes().is_causal) {
    results.arrays.push_back(
        {"logits", compile([&](const Array& x) { return model.logits(model(x)); })(tokens)});
    io::KeyValueCache cache = model.make_cache(tokens.shape()[0], tokens.shape()[1] + 3);
    const auto step = compile([&](const Array& x) { return model.logits(model(x, {.cache = &cache})); });
    std::vector<Array> parts;
    for (const Array& part : split_sizes(tokens, {5, 1, 1, tokens.shape()[1] - 8, 1}, 1))
      parts.push_back(step(part));
    results.arrays.push_back({"cached", concatenate(parts, 1)});
  }
  io::save_arrays(words[2], results);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
