// Stands in for cuDNN's attention, with plain loops that follow the strides that cuDNN would be given.
#include <algorithm>
#include <cmath>
#include <map>

#include "ops/attention/attention_cuda.h"
#include "ops/kernel/elements.h"
#include "tests/cuda/simulated_grid.h"
#include "tests/cuda/stand_ins.h"

namespace sluice::detail::cuda {
namespace {

using std::int64_t;

struct Token {
  int64_t sample;
  int64_t head;
  int64_t position;

  [[nodiscard]] int64_t in(const Region& region) const {
    return (sample * region.strides[0]) + (head * region.strides[1]) + (position * region.strides[2]);
  }
};

class PlainAttention final : public Kernel {
 public:
  explicit PlainAttention(AttentionCall call)
      : call_(std::move(call)), is_wrong_(simulated_libraries.wrong_algorithms > 0) {
    // cuDNN sums the query's gradient in float32.
    needs_ = {.workspace = call_.is_backward ? call_.inputs[0].shape.size() * sizeof(float) : 0,
              .strided_inputs = call_.strided_inputs};
  }

  void run(const KernelCall& call) const override {
    testing::enqueue(*call.stream, [this, inputs = std::vector(call.inputs.begin(), call.inputs.end()),
                                    outputs = std::vector(call.outputs.begin(), call.outputs.end())] {
      if (!skips_work) compute({inputs, outputs});
    });
  }

 private:
  using Sums = std::vector<std::vector<double>>;

  void compute(const KernelCall& call) const {
    Sums sums;
    for (const Region& output : call_.outputs) sums.emplace_back(output.shape.size());
    const Shape& shape = call_.inputs[0].shape;
    for (int64_t row = 0; row < shape[0] * shape[1] * shape[2]; ++row)
      attend(call, {row / shape[2] / shape[1], row / shape[2] % shape[1], row % shape[2]}, sums);
    if (is_wrong_) std::ranges::reverse(sums[0]);
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const Elements output{call.outputs[i], i == 1 && !call_.is_backward ? DType::float32 : call_.dtype};
      for (int64_t at = 0; at < std::ssize(sums[i]); ++at) output.set(at, sums[i][at]);
    }
  }

  void attend(const KernelCall& call, const Token& query, Sums& sums) const {
    const int64_t width = call_.inputs[0].shape[3];
    const auto read = [&](std::size_t input, const Token& token, int64_t i) {
      return Elements{call.inputs[input], call_.dtype}.get<double>(token.in(call_.inputs[input]) + i);
    };
    const auto dot = [&](std::size_t a, const Token& of_a, std::size_t b, const Token& of_b) {
      double total = 0;
      for (int64_t i = 0; i < width; ++i) total += read(a, of_a, i) * read(b, of_b, i);
      return total;
    };
    const auto add = [&](std::size_t output, const Token& to, double factor, std::size_t input,
                         const Token& from) {
      for (int64_t i = 0; i < width; ++i)
        sums[output][to.in(call_.outputs[output]) + i] += factor * read(input, from, i);
    };
    const int64_t key_head = query.head / (call_.inputs[0].shape[1] / call_.inputs[1].shape[1]);
    const int64_t end = call_.rule.causal_offset ? query.position + 1 : call_.inputs[1].shape[2];
    std::map<int64_t, double> scores;
    double total = 0;
    for (int64_t key = std::max<int64_t>(end - call_.rule.window.value_or(end), 0); key < end; ++key)
      total += std::exp(scores[key] = call_.rule.scale * dot(0, query, 1, {query.sample, key_head, key}));
    const double log_total = call_.is_backward ? call.input(5)[query.in(call_.inputs[5])] : std::log(total);
    if (sums.size() == 2) sums[1][query.in(call_.outputs[1])] = log_total;
    for (const auto& [position, score] : scores) {
      const Token key{query.sample, key_head, position};
      const double weight = std::exp(score - log_total);
      if (!call_.is_backward) {
        add(0, query, weight, 2, key);
        continue;
      }
      const double slope = call_.rule.scale * weight * (dot(3, query, 2, key) - dot(3, query, 4, query));
      add(0, query, slope, 1, key);
      add(1, key, slope, 0, query);
      add(2, key, weight, 3, query);
    }
  }

  AttentionCall call_;
  bool is_wrong_;
};

}  // namespace

bool register_attention_stand_in() {
  return register_attention_library(
      [](const AttentionCall& call, Device /*device*/) { return std::make_unique<PlainAttention>(call); });
}

}  // namespace sluice::detail::cuda
