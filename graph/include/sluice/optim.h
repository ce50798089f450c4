// Declares the optimisers. See docs/models.md.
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

/// Controls how gradients are processed before any optimiser's update rule sees them.
struct StepOptions {
  /// A step uses the mean gradient of this many losses: pass all but the last to `accumulate`, and the last
  /// to `minimize`. A step with fewer or more losses also uses their mean.
  int micro_batches = 1;
  /// If not 0, the gradients are scaled down until their joint L2 norm is at most this.
  double clip_norm = 0;
  /// The backward pass works on gradients this many times larger, which keeps small ones from
  /// vanishing in 16 bits.
  ///
  /// Unless it is set, a loss that came through float16 is scaled dynamically, and any other not at all.
  /// The scale starts at 65,536, halves at each skipped step, and doubles after 2,000 good ones.
  std::optional<double> loss_scale{};
  /// `minimize` throws within 32 steps after this many consecutive steps are skipped. 0 means no limit.
  int max_skipped_steps = 50;
};

/// Gives parameters their own learning rate and weight decay. No parameter may be in two groups.
struct Group {
  std::vector<nn::Parameter> parameters;
  /// The group's learning rate is the optimiser's times this factor, so that it follows a schedule.
  double rate_factor = 1;
  /// Overrides the optimiser's weight decay. Parameters whose options disable decay are still exempt.
  std::optional<double> weight_decay{};
};

/// An optimiser takes the trainable parameters among those given, and updates those that are not frozen.
/// Create it outside a compiled function, and use it inside or outside. Copies refer to the same optimiser,
/// which one thread may use at a time.
///
/// Making one throws if a setting is out of range, or if it would take no parameter, or one that is not
/// float32.
class Optimizer {
 public:
  /// Differentiates `loss` and updates the parameters that it depends on; the others are not touched. If the
  /// loss or the gradients' norm is not finite, the whole step is skipped and counted. Throws unless the loss
  /// has one element and depends on a parameter that is not frozen.
  void minimize(const Array& loss, Where where = Where::current());
  /// Differentiates `loss` and keeps the gradients for the next `minimize`. Throws unless `micro_batches` is
  /// above 1.
  void accumulate(const Array& loss, Where where = Where::current());

  /// Returns the dynamic loss scale, as it will be once the steps queued so far have run.
  [[nodiscard]] Array dynamic_loss_scale(Where where = Where::current()) const;
  /// Returns an int64 count of the steps skipped since construction, including those queued so far.
  [[nodiscard]] Array skipped_steps(Where where = Where::current()) const;

  [[nodiscard]] double learning_rate() const;
  /// Sets the rate for the updates queued from now on, including those of compiled functions. Throws inside a
  /// function that is traced once.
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

/// Implements stochastic gradient descent with MXNet's formula, which keeps the rate inside the velocity:
///
///     velocity = momentum·velocity − rate·(gradient + weight_decay·weight)
///     weight += velocity
class Sgd : public Optimizer {
 public:
  explicit Sgd(const std::vector<nn::Parameter>& parameters, const SgdOptions& options = {},
               const StepOptions& step = {}, Where where = Where::current());
  explicit Sgd(const std::vector<Group>& groups, const SgdOptions& options = {}, const StepOptions& step = {},
               Where where = Where::current());
};

struct AdamOptions {
  double learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
};

/// Uses PyTorch's formula, where g is gradient + weight_decay·weight and t counts the parameter's updates:
///
///     m = beta1·m + (1 − beta1)·g
///     v = beta2·v + (1 − beta2)·g²
///     weight −= rate·(m / (1 − beta1^t)) / (sqrt(v / (1 − beta2^t)) + epsilon)
class Adam : public Optimizer {
 public:
  explicit Adam(const std::vector<nn::Parameter>& parameters, const AdamOptions& options = {},
                const StepOptions& step = {}, Where where = Where::current());
  explicit Adam(const std::vector<Group>& groups, const AdamOptions& options = {},
                const StepOptions& step = {}, Where where = Where::current());
};

struct AdamWOptions {
  double learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;
};

/// Implements Adam with decoupled weight decay: each step also subtracts rate·weight_decay·weight.
class AdamW : public Optimizer {
 public:
  explicit AdamW(const std::vector<nn::Parameter>& parameters, const AdamWOptions& options = {},
                 const StepOptions& step = {}, Where where = Where::current());
  explicit AdamW(const std::vector<Group>& groups, const AdamWOptions& options = {},
                 const StepOptions& step = {}, Where where = Where::current());
};

struct RmsPropOptions {
  double learning_rate = 0.01;
  double alpha = 0.99;
  double epsilon = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  /// Subtracts the square of g's running mean from v, under the square root.
  bool centered = false;
};

/// Uses PyTorch's formula, in which g is gradient + weight_decay·weight:
///
///     v = alpha·v + (1 − alpha)·g²
///     velocity = momentum·velocity + g / (sqrt(v) + epsilon)
///     weight −= rate·velocity
class RmsProp : public Optimizer {
 public:
  explicit RmsProp(const std::vector<nn::Parameter>& parameters, const RmsPropOptions& options = {},
                   const StepOptions& step = {}, Where where = Where::current());
  explicit RmsProp(const std::vector<Group>& groups, const RmsPropOptions& options = {},
                   const StepOptions& step = {}, Where where = Where::current());
};

struct MuonOptions {
  double learning_rate = 0.02;
  double momentum = 0.95;
  double weight_decay = 0;
  /// Sets the number of Newton-Schulz iterations, each of which costs three matmuls.
  int iterations = 5;
  /// After each step, scales a matrix so that its rows have a mean squared norm of 1. Where batch norm
  /// follows, that changes no output, and the rate alone then sets the relative size of a step.
  bool normalize = false;
  /// Sets the momentum of the `others` group, which follows SGD.
  double sgd_momentum = 0.9;
};

/// Steps each of the `matrices` along its orthogonalised momentum, whose singular values are all near 1. A
/// convolution's weight is a matrix with a row for each filter.
///
///     velocity = momentum·velocity + gradient
///     step = orthogonalize(gradient + momentum·velocity)·sqrt(max(1, rows / columns))
///     weight −= rate·(step + weight_decay·weight)
///
/// The `others`, which are usually the vectors, the embeddings and the last layer, follow `Sgd` with
/// Nesterov's momentum. Either group may be empty. Making one also throws if one of the `matrices` has under
/// two axes.
class Muon : public Optimizer {
 public:
  Muon(const Group& matrices, const Group& others, const MuonOptions& options = {},
       const StepOptions& step = {}, Where where = Where::current());
};

}  // namespace sluice::optim
