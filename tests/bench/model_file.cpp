// model_file MODEL INPUTS.npz: times an ONNX file through a predictor. The peer is onnxruntime_inference.py.
#include <sluice/io.h>
#include <sluice/sluice.h>

#include "tests/bench/timing.h"

int main(int argc, char** argv) try {
  using namespace sluice;
  const std::vector<std::string> words(argv + 1, argv + argc);
  std::vector<Array> inputs;
  for (const auto& [name, value] : io::load_arrays(words.at(1)).arrays) {
    if (name.starts_with("input")) inputs.push_back(value);
  }
  const Predictor predictor(io::load_model(words.at(0)), inputs);
  predictor(inputs)[0].wait();
  fmt::print("{{\"samples_per_sec\": {}}}\n", 1 / median_seconds([&] { predictor(inputs); }, 1, 2));
} catch (const std::exception& error) {
  fmt::print(stderr, "model_file: {}\n", error.what());
  return 1;
}
