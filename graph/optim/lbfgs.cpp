// Implements L-BFGS with ordinary operators, on one vector that holds all the weights. Only the scalars that
// the search branches on are read by the host.
#include <sluice/autograd.h>
#include <sluice/ops.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "graph/optim/line_search.h"
#include "graph/optim/optimizer.h"
#include "ops/core/tape.h"

namespace sluice {
namespace detail {
namespace {

Array dot_product(const Array& a, const Array& b) { return sum(a * b); }
double largest_magnitude(const Array& x) { return x.size() == 0 ? 0 : max(abs(x)).item<double>(); }

/// Estimates the inverse Hessian from the last steps, and from the changes of the gradient along them.
class CurvatureHistory {
 public:
  struct Pair {
    Array step;
    Array change;
    /// Holds step·change.
    double curvature;
    /// Holds change·change.
    double squared_change;
  };

  explicit CurvatureHistory(int capacity) : capacity_(capacity) {}

  /// Ignores a step along which the loss is not convex. The test is of an angle, so it holds at any scale.
  void add(const Array& step, const Array& change) {
    const std::vector<double> dots =
        stack({dot_product(step, change), dot_product(change, change), dot_product(step, step)})
            .to_vector<double>();
    if (!(dots[0] > 1e-10 * std::sqrt(dots[1]) * std::sqrt(dots[2])) || dots[1] == 0) return;
    if (std::ssize(pairs) == capacity_) pairs.pop_front();
    pairs.push_back({.step = step, .change = change, .curvature = dots[0], .squared_change = dots[1]});
  }

  /// Returns the quasi-Newton step, by the two-loop recursion.
  [[nodiscard]] Array direction(const Array& gradient) const {
    Array result = -gradient;
    if (pairs.empty()) return result;
    std::vector<Array> shares(pairs.size());
    for (std::size_t i = pairs.size(); i-- > 0;) {
      shares[i] = dot_product(pairs[i].step, result) / pairs[i].curvature;
      result -= shares[i] * pairs[i].change;
    }
    result *= pairs.back().curvature / pairs.back().squared_change;
    for (std::size_t i = 0; i < pairs.size(); ++i)
      result += (shares[i] - (dot_product(pairs[i].change, result) / pairs[i].curvature)) * pairs[i].step;
    return result;
  }

  std::deque<Pair> pairs;

 private:
  int capacity_;
};

class LbfgsOptimizer final : public OptimizerState {
 public:
  LbfgsOptimizer(const std::vector<optim::Group>& groups, const optim::LbfgsOptions& lbfgs,
                 const optim::StepOptions& step)
      : OptimizerState(groups, lbfgs.learning_rate, 0, step), lbfgs_(lbfgs), history_(lbfgs.history) {
    require(lbfgs.max_iterations >= 1, "max_iterations must be at least 1, but is {}", lbfgs.max_iterations);
    require(lbfgs.max_evaluations >= 0, "max_evaluations must not be negative, but is {}",
            lbfgs.max_evaluations);
    require(lbfgs.history >= 1, "the history must be at least 1, but is {}", lbfgs.history);
    check_setting("gradient tolerance", lbfgs.gradient_tolerance);
    check_setting("change tolerance", lbfgs.change_tolerance);
    for (const Slot& slot : slots_) sizes_.push_back(slot.weight.size());
    last_step_ = zeros_like(flat_weights());
    last_gradient_ = zeros_like(last_step_);
  }

  [[nodiscard]] UpdateRule rule(double /*weight_decay*/) const override {
    throw Error("Lbfgs has no rule for a single weight");
  }
  [[nodiscard]] std::vector<std::string> state_names() const override { return {}; }
  [[nodiscard]] std::string name() const override { return "Lbfgs"; }
  [[nodiscard]] bool is_elementwise() const override { return false; }
  [[nodiscard]] bool needs_closure() const override { return true; }

  Array minimize_closure(const std::function<Array()>& closure, Where where) override {
    if (active_recorder() != nullptr) {
      throw Error("minimize: Lbfgs reads each loss, so it cannot be compiled; compile the closure instead",
                  where);
    }
    // The closure runs with the caller's settings, and the optimiser's own operators without them.
    const CallSettings callers = call_settings();
    Array first_loss;
    std::int64_t evaluations = 0;
    const auto evaluate = [&] {
      const ScopedSettings restores;
      call_settings() = callers;
      if (evaluations > 0) call_settings().detects_nans = false;  // the line search backs off from a NaN
      const ScopedTaping taped(true);
      const Array loss = closure();
      LinePoint point{};
      with_loss("minimize", loss, where, [&] { point = differentiate(loss, where); });
      if (evaluations++ == 0) first_loss = copy(detach(loss));
      return point;
    };
    const NoImplicitConversions placed;
    const NoGrad constant;
    LinePoint here = evaluate();
    if (std::isinf(here.loss)) {
      throw Error(
          fmt::format("minimize: Lbfgs cannot start where the loss ({}) or its gradient is not finite; "
                      "SLUICE_DETECT_NANS=1 finds the source of a NaN",
                      first_loss.item<double>()),
          where);
    }
    const std::int64_t budget =
        lbfgs_.max_evaluations > 0 ? lbfgs_.max_evaluations : std::int64_t{lbfgs_.max_iterations} * 5 / 4;
    for (int iteration = 0; iteration < lbfgs_.max_iterations; ++iteration) {
      if (largest_magnitude(here.gradient) <= lbfgs_.gradient_tolerance) break;
      if (!iterate(evaluate, here) || evaluations >= budget) break;
    }
    norm.assign(sluice::norm(here.gradient));
    return first_loss;
  }

  /// A checkpoint's arrays have fixed shapes, so the history is padded with steps of 0, which `add` ignores.
  [[nodiscard]] std::vector<NamedState> common_state() override {
    std::vector<Array> vectors{last_step_, last_gradient_};
    for (const auto& pair : history_.pairs) vectors.insert(vectors.end(), {pair.step, pair.change});
    vectors.resize(2 * (static_cast<std::size_t>(lbfgs_.history) + 1), zeros_like(last_step_));
    const auto put = [this](const Array& saved) {
      const auto row = [&](std::int64_t index) { return to_device(take(saved, index), norm.device()) * 1; };
      last_step_ = row(0);
      last_gradient_ = row(1);
      history_.pairs.clear();
      for (std::int64_t i = 2; i < saved.shape()[0]; i += 2) history_.add(row(i), row(i + 1));
    };
    return {{.name = "lbfgs_history", .value = stack(vectors), .put = put}};
  }

 private:
  /// Moves the weights and `here` by one step. Returns false if the search should stop.
  bool iterate(const std::function<LinePoint()>& evaluate, LinePoint& here) {
    history_.add(last_step_, here.gradient - last_gradient_);
    last_step_ = zeros_like(last_step_);
    const Array direction = without_frozen(history_.direction(here.gradient));
    here.step = 0;
    here.slope = dot_product(here.gradient, direction).item<double>();
    if (!(here.slope < -lbfgs_.change_tolerance) || std::isinf(here.slope)) {
      if (!(here.slope < 0) || std::isinf(here.slope)) history_.pairs.clear();
      return false;
    }
    // Without a history, nothing tells the scale of a good step.
    const double first_step =
        rate() * (history_.pairs.empty() ? std::min(1.0, 1 / sum(abs(here.gradient)).item<double>()) : 1);
    const Array origin = flat_weights();
    const auto evaluate_at = [&](double step) {
      set_weights(origin + (step * direction));
      LinePoint point = evaluate();
      point.step = step;
      point.slope = dot_product(point.gradient, direction).item<double>();
      return point;
    };
    const double reach = largest_magnitude(direction);
    LinePoint next = here;
    try {
      next = lbfgs_.line_search
                 ? strong_wolfe_search(evaluate_at, here, first_step, lbfgs_.change_tolerance / reach)
                 : evaluate_at(first_step);
    } catch (...) {
      set_weights(origin);
      throw;
    }
    if (next.step == 0 || std::isinf(next.loss)) {
      set_weights(origin);
      history_.pairs.clear();  // or the next call would try the same direction
      return false;
    }
    last_step_ = next.step * direction;
    last_gradient_ = here.gradient;
    set_weights(origin + last_step_);
    const double gain = std::abs(here.loss - next.loss);
    here = std::move(next);
    return here.step * reach > lbfgs_.change_tolerance && gain >= lbfgs_.change_tolerance;
  }

  LinePoint differentiate(const Array& loss, Where where) {
    // A closure may reject a point with a constant infinity, which has no gradient to ask for.
    const auto value = loss.item<double>(where);
    if (!std::isfinite(value))
      return {.step = 0, .loss = INFINITY, .slope = 0, .gradient = zeros_like(last_gradient_)};
    std::vector<Array> gradients(slots_.size());
    backward(
        {.loss = loss},
        [&](std::size_t slot, SlotGradient gradient) { gradients[slot] = std::move(gradient.value); }, where);
    const NoGrad constant;
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      if (!gradients[i].defined()) gradients[i] = zeros_like(slots_[i].weight);
    }
    const Array gradient = as_vector(gradients);
    const bool is_good = all(isfinite(gradient)).item<bool>(where);
    return {.step = 0, .loss = is_good ? value : INFINITY, .slope = 0, .gradient = gradient};
  }

  [[nodiscard]] Array as_vector(std::vector<Array> arrays) const {
    for (Array& array : arrays) array = to_device(reshape(detach(array), {array.size()}), norm.device());
    return concatenate(arrays);
  }

  [[nodiscard]] Array flat_weights() const {
    std::vector<Array> weights;
    for (const Slot& slot : slots_) weights.push_back(slot.weight);
    return as_vector(std::move(weights));
  }

  /// The history may be from before a parameter was frozen.
  [[nodiscard]] Array without_frozen(Array direction) const {
    std::int64_t first = 0;
    for (const Slot& slot : slots_) {
      if (slot.is_frozen())
        assign_slice(direction, {{first, first + slot.weight.size()}}, zeros({}, {.device = norm.device()}));
      first += slot.weight.size();
    }
    return direction;
  }

  void set_weights(const Array& flat) {
    const std::vector<Array> parts = split_sizes(flat, sizes_);
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      if (!slots_[i].is_frozen()) slots_[i].weight.assign(reshape(parts[i], slots_[i].weight.shape()));
    }
  }

  optim::LbfgsOptions lbfgs_;
  std::vector<std::int64_t> sizes_;
  CurvatureHistory history_;
  /// These hold the last step, or zeros if it is in the history already, and the gradient from before it.
  Array last_step_;
  Array last_gradient_;
};

}  // namespace
}  // namespace detail

optim::Lbfgs::Lbfgs(const std::vector<nn::Parameter>& parameters, const LbfgsOptions& options, Where where)
    : Optimizer(detail::make_optimizer<detail::LbfgsOptimizer>(
          "Lbfgs", {detail::without_sparse({.parameters = parameters})}, options, {.loss_scale = 1}, where)) {
}

}  // namespace sluice
