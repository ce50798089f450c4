#pragma once

#include <sluice/array.h>
#include <sluice/nn/module.h>

#include <memory>
#include <optional>
#include <vector>

namespace sluice::detail {
class OptimizerState;
struct OptimizerAccess;
}  // namespace sluice::detail

namespace sluice::optim {

/// What happens to the gradients on their way to any optimiser's formula.
struct StepOptions {
  /// A step follows the mean gradient of this many losses: all but the last are given to
  /// `accumulate`, and the last to `minimize`.
  int micro_batches = 1;
  /// If not 0, the gradients are scaled down until their joint L2 norm is at most this.
  double clip_norm = 0;
  /// The backward pass works on gradients this many times larger, which keeps small ones from
  /// vanishing in 16 bits. With this or clipping, a step whose gradients are not finite is skipped.
  ///
  /// Unless it is set, a loss that came through float16 is scaled dynamically, and any other not at all.
  /// The scale starts at 65,536, halves at each skipped step, and doubles after 2,000 good ones.
  std::optional<double> loss_scale{};
};

/// Make one outside a compiled function, and use it inside or out. Copies name the same optimiser.
class Optimizer {
 public:
  /// Differentiates `loss` and updates the parameters. A loss that is NaN changes nothing.
  void minimize(const Array& loss, Where where = Where::current());
  /// Differentiates `loss` and keeps the gradients for the next `minimize`; see `micro_batches`.
  void accumulate(const Array& loss, Where where = Where::current());

  /// The dynamic scale, as it will be once the steps queued so far have run.
  [[nodiscard]] Array dynamic_loss_scale(Where where = Where::current()) const;

  [[nodiscard]] double learning_rate() const;
  /// Holds for the updates queued from now on, those of compiled functions too.
  void set_learning_rate(double rate, Where where = Where::current());

 protected:
  explicit Optimizer(std::shared_ptr<detail::OptimizerState> state);

 private:
  friend struct detail::OptimizerAccess;
  std::shared_ptr<detail::OptimizerState> state_;
};

struct SgdOptions {
  double learning_rate = 0.01;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// Stochastic gradient descent with MXNet's formula, which keeps the rate inside the velocity:
///
///     velocity = momentum·velocity − rate·(gradient + weight_decay·weight)
///     weight += velocity
class Sgd : public Optimizer {
 public:
  /// Takes those of `parameters` that are trainable.
  explicit Sgd(const std::vector<nn::Parameter>& parameters, const SgdOptions& options = {},
               const StepOptions& step = {}, Where where = Where::current());
};

}  // namespace sluice::optim
