// fusion rms_norm|gelu|dice: times a hand-written function and its gradients, compiled. The peer is
// torch_fusion.py. With a second argument, it prints the plan too.
#include <sluice/sluice.h>

#include "tests/bench/timing.h"

namespace {

using namespace sluice;

Array loss_of(std::string_view name, const Array& x, const Array& weight, const Array& target) {
  if (name == "rms_norm")
    return sum(x / sqrt(mean(x * x, {.axes = {-1}, .keepdims = true}) + 1e-6) * weight * target);
  if (name == "gelu")
    return sum(0.5 * x * (1 + tanh(0.7978845608 * (x + (0.044715 * power(x, 3))))) * target);
  if (name != "dice") throw Error("takes rms_norm, gelu or dice");
  const Array p = sigmoid(x);
  const ReduceOptions rows{.axes = {-1}};
  return 1 - mean(((2 * sum(p * target, rows)) + 1) / (sum(p, rows) + sum(target, rows) + 1));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view name = argc > 1 ? argv[1] : "";
  const Shape shape = name == "dice" ? Shape{64, 65536} : Shape{4096, 1024};
  const Array weight = parameter(rand({shape[1]}));
  const auto step = compile([&](const Array& x, const Array& target) {
    const Array loss = loss_of(name, x, weight, target);
    std::vector results = name == "rms_norm" ? grad(loss, {x, weight}) : grad(loss, {x});
    results.push_back(loss);
    return results;
  });
  const Array x = randn(shape);
  const Array target = rand(shape);
  const double seconds = median_seconds([&] { step(x, target); });
  if (argc > 2) fmt::print("{}", step.dump());
  print_seconds(seconds);
} catch (const std::exception& error) {
  fmt::print(stderr, "fusion: {}\n", error.what());
  return 1;
}
