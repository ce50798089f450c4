// Declares the optimisers. See docs/models.md.
//
// For each weight, SGD and Muon keep one array of state, Adam and AdamW two, and RMSProp one to three. An
// update is one pass over the weight, except Muon's, which is made of ordinary operators. The rate and Adam's
// count of steps are in device memory, so compiled steps follow them, and a skipped step changes no state.
// The check for values that are not finite runs on the device, and reads all the gradients before the first
// update.
#pragma once

#include <sluice/array.h>
#include <sluice/nn/module.h>

#include <functional>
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
  /// If not 0, the gradients are scaled down until their joint L2 norm is at most this. Infinity clips
  /// nothing, but makes the ranks of a distributed optimiser measure the norm.
  double clip_norm = 0;
  /// The backward pass works on gradients this many times larger, which keeps small ones from
  /// vanishing in 16 bits.
  ///
  /// Unless it is set, a loss that came through float16 is scaled dynamically, and any other not at all. The
  /// scale starts at 65,536, halves at each skipped step, and doubles after 2,000 good ones. It stays between
  /// 1 and 2²³, and lives on the device, so the host never waits for it. A loss that is itself float16
  /// overflows at 65,536, and loses a step each time; `mean` and `cross_entropy` give float32.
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

/// Holds the gradient of one parameter, which is dense or row-sparse.
struct Gradient {
  /// Has the parameter's shape if `rows` is undefined, and otherwise the shape of `take(parameter, rows)`. If
  /// it is undefined, the parameter has no gradient.
  Array values;
  /// Holds the row that each of the `values` belongs to, as integers from 0. They may be in any order, and
  /// the values of a repeated row are summed. Every other row's gradient is 0.
  Array rows{};
};

/// Works like `grad`, but gives each `sparse` parameter a row-sparse gradient. A parameter that is frozen,
/// not trainable or unused gets none. Throws if the loss depends on none of the others.
std::vector<Gradient> gradients(const Array& loss, const std::vector<nn::Parameter>& parameters,
                                Where where = Where::current());

/// An optimiser takes the trainable parameters among those given, and updates those that are not frozen.
/// Create it outside a compiled function, and use it inside or outside. Copies refer to the same optimiser,
/// which one thread may use at a time.
///
/// A parameter's state and arithmetic have its type. Making an optimiser throws if a setting is out of range,
/// or if it would take no parameter, or one that is neither float32 nor float64.
class Optimizer {
 public:
  /// Differentiates `loss` and updates the parameters that it depends on; the others are not touched. If the
  /// loss or the gradients' norm is not finite, the whole step is skipped and counted. Throws unless the loss
  /// has one element and depends on a parameter that is not frozen.
  void minimize(const Array& loss, Where where = Where::current());
  /// Takes a step on the loss that `closure` computes, and returns that loss, detached, as it was before the
  /// step. `Lbfgs` calls the closure many times, and the other optimisers once.
  Array minimize(const std::function<Array()>& closure, Where where = Where::current());
  /// Differentiates `loss` and keeps the gradients for the next step. Throws unless `micro_batches` is above
  /// 1.
  void accumulate(const Array& loss, Where where = Where::current());

  /// Works like `minimize`, but takes the gradients instead of a loss: one for each of `parameters()`, with
  /// no loss scale. They are averaged with accumulated ones and over the ranks, and clipped. A parameter
  /// whose gradient is undefined is not touched, and a tied one takes the first of its gradients. Throws if
  /// their number or a shape is wrong.
  void step(const std::vector<Array>& gradients, Where where = Where::current());
  /// Takes gradients that may be row-sparse. Only a `sparse` parameter is updated lazily.
  void step(const std::vector<Gradient>& gradients, Where where = Where::current());

  /// Returns the parameters that the optimiser was given, group after group, including those that it does not
  /// update.
  [[nodiscard]] const std::vector<nn::Parameter>& parameters() const;
  /// Returns a scalar with the joint L2 norm of the gradients of the last step queued, before clipping and
  /// without the loss scale. It is 0 before the first step. Distributed ranks need not measure the norm of
  /// their mean gradient, so there it throws unless `clip_norm` is set.
  [[nodiscard]] Array gradient_norm(Where where = Where::current()) const;

  /// Returns the dynamic loss scale, as it will be once the steps queued so far have run.
  [[nodiscard]] Array dynamic_loss_scale(Where where = Where::current()) const;
  /// Returns an int64 count of the steps skipped since construction, including those queued so far.
  [[nodiscard]] Array skipped_steps(Where where = Where::current()) const;

  /// Returns the rate that was last set.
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
///
/// A `sparse` parameter follows PyTorch's `SparseAdam`, which adds epsilon to sqrt(v) before the correction.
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

/// Implements Keller Jordan's Muon. It steps each of the `matrices` along its orthogonalised momentum, whose
/// singular values are all near 1. A convolution's weight is a matrix with a row for each filter.
///
///     velocity = momentum·velocity + gradient
///     step = orthogonalize(gradient + momentum·velocity)·sqrt(max(1, rows / columns))
///     weight −= rate·(step + weight_decay·weight)
///
/// The `others`, which are usually the vectors, the embeddings and the last layer, follow `Sgd` with
/// Nesterov's momentum. Either group may be empty. Making one also throws if one of the `matrices` has under
/// two axes. They are updated whole, even if they are `sparse`.
class Muon : public Optimizer {
 public:
  Muon(const Group& matrices, const Group& others, const MuonOptions& options = {},
       const StepOptions& step = {}, Where where = Where::current());
};

struct LbfgsOptions {
  /// Sets the length of the first step that each iteration tries, as a multiple of the quasi-Newton step.
  double learning_rate = 1;
  /// One call of `minimize` runs at most this many iterations.
  int max_iterations = 20;
  /// It starts no iteration once it has evaluated the loss this many times. 0 means 1.25 times
  /// `max_iterations`.
  int max_evaluations = 0;
  /// It also stops once no element of the gradient is larger than this.
  double gradient_tolerance = 1e-7;
  /// It also stops once an iteration changes the loss, or every weight, by less than this.
  double change_tolerance = 1e-9;
  /// The curvature is estimated from this many past steps, each of which takes twice the parameters' memory.
  int history = 100;
  /// Searches along each direction for a point that meets the strong Wolfe conditions. Otherwise the first
  /// step that is tried is taken.
  bool line_search = true;
};

/// Implements L-BFGS, as `torch.optim.LBFGS` does, for a smooth loss that is the same function at every call,
/// such as that of a physics-informed network. It takes only a closure:
///
///     optim::Lbfgs lbfgs(model.parameters(), {.max_iterations = 500});
///     lbfgs.minimize([&] { return mean(square(model(x) - y)); });
///
/// The search reads each loss, so `minimize` waits, and cannot be compiled or distributed. The closure may be
/// a compiled function. The search backs away from a point where the loss or its gradient is not finite, and
/// throws if it starts at one; `linalg::cholesky_ex` fails in that way. If the closure throws, the weights
/// return to the last accepted point. `gradient_norm` is that at the weights where the search stopped.
/// Parameters are updated whole, even if they are `sparse`.
class Lbfgs : public Optimizer {
 public:
  explicit Lbfgs(const std::vector<nn::Parameter>& parameters, const LbfgsOptions& options = {},
                 Where where = Where::current());
};

}  // namespace sluice::optim
