// sparse sgd|adam eager|compiled: times a training step on a table of two million rows. The peer is
// torch_sparse.py.
#include <sluice/sluice.h>

#include "tests/bench/timing.h"

int main(int argc, char** argv) try {
  using namespace sluice;
  if (argc != 3) throw Error("takes sgd or adam, then eager or compiled");
  constexpr std::int64_t kRows = 2'000'000;
  constexpr std::int64_t kBatch = 8192;
  nn::Embedding table(kRows, 64, {.sparse = true});
  optim::Optimizer optimizer = std::string_view(argv[1]) == "sgd"
                                   ? optim::Optimizer(optim::Sgd(table.parameters()))
                                   : optim::Adam(table.parameters());
  const Array target = randn({kBatch, 64});
  std::function<void(const Array&)> step = [&](const Array& ids) {
    optimizer.minimize(mean(square(table(ids) - target)));
  };
  if (std::string_view(argv[2]) == "compiled") step = compile(step);
  // The batches differ, so that a step does not find its rows in the cache.
  std::vector<Array> batches;
  for (int i = 0; i < 256; ++i) batches.push_back(astype(rand({kBatch}) * (kRows - 1), DType::int64));
  step(batches[0]);
  wait_all();
  std::size_t count = 0;
  print_seconds(median_seconds([&] { step(batches[++count % batches.size()]); }, 10));
} catch (const std::exception& error) {
  fmt::print(stderr, "sparse: {}\n", error.what());
  return 1;
}
