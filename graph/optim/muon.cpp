// Implements Muon (Jordan et al., 2024) with ordinary operators, so that it runs on every device.
#include <sluice/autograd.h>
#include <sluice/numerics.h>
#include <sluice/ops.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "graph/optim/optimizer.h"
#include "ops/core/checks.h"

namespace sluice {
namespace detail {
namespace {

/// Returns the Frobenius norm, clamped above 0 so that a matrix of zeros can be divided by it.
Array positive_norm(const Array& x) { return maximum(sqrt(sum(square(x))), 1e-20); }

/// Moves a matrix's singular values towards 1, by Newton-Schulz iterations. Their polynomial is steep at 0
/// rather than convergent, so the values end between about 0.7 and 1.2.
Array orthogonalized(const Array& matrix, int iterations) {
  const bool is_tall = matrix.shape()[0] > matrix.shape()[1];
  Array x = (is_tall ? transpose(matrix) : matrix) / positive_norm(matrix);
  const Array identity = eye(x.shape()[0], {x.dtype(), x.device()});
  for (int i = 0; i < iterations; ++i) {
    const Array gram = linear(x, x);
    x = matmul((3.4445 * identity) - (4.7750 * gram) + (2.0315 * matmul(gram, gram)), x);
  }
  return is_tall ? transpose(x) : x;
}

class MuonOptimizer final : public OptimizerState {
 public:
  /// The first group holds the matrices.
  MuonOptimizer(const std::vector<optim::Group>& groups, const optim::MuonOptions& muon,
                const optim::StepOptions& step)
      : OptimizerState(groups, muon.learning_rate, muon.weight_decay, step), muon_(muon) {
    check_setting("momentum", muon.momentum);
    check_setting("momentum of the other parameters", muon.sgd_momentum);
    require(muon.iterations >= 1 && muon.iterations <= 100,
            "the iterations must be from 1 to 100, but are {}", muon.iterations);
    for (const auto& [name, weight, options] : groups.front().parameters) {
      if (!options.trainable) continue;
      require(weight.rank() >= 2, "{:?} is {}, which is no matrix; give it with the other parameters", name,
              weight.shape());
      matrices_.insert(data_of(weight).storage.get());
    }
    for (Slot& slot : slots_) slot.state = {zeros_like(slot.weight)};
  }

  [[nodiscard]] UpdateRule rule(double weight_decay) const override {
    return SgdRuleOf<double>{.momentum = muon_.sgd_momentum, .weight_decay = weight_decay, .nesterov = true};
  }
  [[nodiscard]] std::vector<std::string> state_names() const override { return {"muon_velocity"}; }
  [[nodiscard]] std::string name() const override { return "Muon"; }
  [[nodiscard]] bool is_elementwise() const override { return false; }

  [[nodiscard]] std::string describe(const Slot& slot) const override {
    if (!is_matrix(slot)) return OptimizerState::describe(slot);
    return fmt::format("muon(momentum={}, weight_decay={}, iterations={}, normalize={})", muon_.momentum,
                       static_cast<float>(slot.weight_decay), muon_.iterations, muon_.normalize);
  }

  void update(const Slot& slot, const SlotGradient& given, const Array& gate, bool scales) const override {
    if (!is_matrix(slot) || slot.weight.size() == 0) return OptimizerState::update(slot, given, gate, scales);
    const NoGrad constant;
    const MixedPrecision full(DType::float32);
    Array weight = slot.weight;
    Array velocity = slot.state.front();
    const std::int64_t rows = weight.shape()[0];
    const std::int64_t columns = weight.size() / rows;

    const Array gradient = scales ? given.value * gate : given.value;
    // Tiny values are flushed to 0, or a dead unit's velocity would stick among the slow subnormal numbers.
    const Array exact = (muon_.momentum * velocity) + gradient;
    const Array new_velocity = where(abs(exact) < 0x1p-100, 0, exact);
    const Array direction = reshape(gradient + (muon_.momentum * new_velocity), {rows, columns});
    const double stretch = std::sqrt(std::max(1.0, static_cast<double>(rows) / static_cast<double>(columns)));
    const Array step = reshape(orthogonalized(direction, muon_.iterations), weight.shape());
    Array new_weight = slot.weight_decay == 0 ? weight : weight * (1 - (slot.rate * slot.weight_decay));
    new_weight = new_weight - (step * (slot.rate * stretch));
    if (muon_.normalize) new_weight = new_weight * (std::sqrt(rows) / positive_norm(new_weight));

    const Array skips = logical_not(isfinite(new_weight + gate));
    velocity.assign(where(skips, velocity, new_velocity));
    weight.assign(where(skips, weight, new_weight));
  }

 private:
  [[nodiscard]] bool is_matrix(const Slot& slot) const {
    return matrices_.contains(data_of(slot.weight).storage.get());
  }

  optim::MuonOptions muon_;
  std::unordered_set<const Storage*> matrices_;
};

}  // namespace
}  // namespace detail

optim::Muon::Muon(const Group& matrices, const Group& others, const MuonOptions& options,
                  const StepOptions& step, Where where)
    : Optimizer(detail::make_optimizer<detail::MuonOptimizer>(
          "Muon", {detail::without_sparse(matrices), others}, options, step, where)) {}

}  // namespace sluice
