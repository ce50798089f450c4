// Times our Winograd convolution beside oneDNN's direct one, and prints a table. See bench.py.
#include <fmt/format.h>
#include <sluice/sluice.h>

#include <algorithm>
#include <cmath>

#include "ops/convolution/convolution.h"
#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/eager.h"
#include "ops/kernel/kernel.h"
#include "train/console.h"

namespace {

using namespace sluice;
using namespace sluice::detail;

/// A convolution that always goes to oneDNN.
struct Direct final : Op {
  explicit Direct(Convolution op) : inner(std::move(op)) {}
  [[nodiscard]] std::string_view name() const override { return inner.name(); }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override {
    return inner.infer(inputs);
  }

  Convolution inner;
};

/// A call whose operands are already in the layouts that its kernel wants.
class Call {
 public:
  Call(OpPtr op, const Array& first, const Array& second) : op_(std::move(op)) {
    const std::vector types{data_of(first).type, data_of(second).type};
    const auto kernel = prepare_kernel(*op_, {types, op_->infer(types), cpu()});
    operands_ = {in_layout(first, kernel->input_layout(0), Where::current()),
                 in_layout(second, kernel->input_layout(1), Where::current())};
  }

  [[nodiscard]] Array run() const { return apply_into(op_, operands_, {}, Where::current())[0]; }
  [[nodiscard]] double seconds() const {
    const training::Stopwatch time;
    run().wait();
    return time.seconds();
  }

 private:
  OpPtr op_;
  std::vector<Array> operands_;
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void compare(std::int64_t batch, std::int64_t channels, std::int64_t side) {
  const Shape images{batch, channels, side, side};
  const Shape filters{channels, channels, 3, 3};
  const Array x = randn(images);
  const Array dy = randn(images);
  const Array weight = randn(filters);
  double ours = 0;
  double theirs = 0;
  double error = 0;
  for (const ConvPass pass : {ConvPass::forward, ConvPass::backward_data, ConvPass::backward_weight}) {
    const Convolution op(pass, {images, filters, images}, {.padding = 1});
    const Array& second = pass == ConvPass::backward_weight ? dy : weight;
    const Call winograd(std::make_shared<Convolution>(op), x, second);
    const Call direct(std::make_shared<Direct>(op), x, second);
    const Array expected = direct.run();
    const Array worst = max(square(winograd.run() - expected)) / max(square(expected));
    error = std::max<double>(error, std::sqrt(worst.item<float>()));
    std::vector<double> our_times;
    std::vector<double> their_times;
    for (int round = 0; round < 21; ++round) {
      our_times.push_back(winograd.seconds());
      their_times.push_back(direct.seconds());
    }
    ours += median(our_times);
    theirs += median(their_times);
  }
  fmt::print("| {} | {:.1f} | {:.1f} | {:.2f} | {:.0e} |\n", to_string(images), 1e3 * ours, 1e3 * theirs,
             theirs / ours, error);
}

}  // namespace

int main() try {
  for (const KernelEntry& entry : registered_kernels()) {
    if (entry.op != typeid(Convolution) || entry.options.accepts != nullptr) continue;
    register_kernel(
        {typeid(Direct), entry.device, [make = entry.make](const Op& op, const KernelRequest& request) {
           return make(static_cast<const Direct&>(op).inner, request);
         }});
  }
  fmt::print("| Images | Winograd, ms | Direct, ms | Speed-up | Error |\n|---|---|---|---|---|\n");
  for (const int scale : {1, 2, 4}) compare(128, std::int64_t{16} * scale, 28 / scale);
  for (const int scale : {1, 2, 4, 8}) compare(32, std::int64_t{64} * scale, 56 / scale);
} catch (const std::exception& error) {
  fmt::print(stderr, "winograd: {}\n", error.what());
  return 1;
}
