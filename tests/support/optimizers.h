// Each optimiser's formula as a plain loop in double, beside the means to make the real one.
#pragma once

#include <sluice/optim.h>

#include <cmath>
#include <functional>
#include <vector>

namespace sluice::testing {

/// One element of a weight, with all the state that any formula keeps.
struct PlainWeight {
  double value;
  double mean = 0;
  double square = 0;
  double velocity = 0;
  int steps = 0;
  /// Adam then adds epsilon before the bias correction.
  bool is_sparse = false;
};

struct Formula {
  static constexpr double kDecay = 0.125;

  const char* name;
  /// With the weight decay `kDecay`.
  std::function<optim::Optimizer(const std::vector<optim::Group>&, const optim::StepOptions&)> make;
  std::function<void(PlainWeight&, double gradient, double rate, double decay)> step;
};

inline void plain_adam(PlainWeight& w, double gradient, double rate) {
  ++w.steps;
  w.mean = (0.8 * w.mean) + (0.2 * gradient);
  w.square = (0.95 * w.square) + (0.05 * gradient * gradient);
  const double correction = std::sqrt(1 - std::pow(0.95, w.steps));
  w.value -= rate * (w.mean / (1 - std::pow(0.8, w.steps))) /
             ((std::sqrt(w.square) / correction) + (w.is_sparse ? 0.01 / correction : 0.01));
}

inline Formula rms_prop_formula(const char* name, double momentum, bool centered) {
  const optim::RmsPropOptions options{.alpha = 0.9,
                                      .epsilon = 0.01,
                                      .weight_decay = Formula::kDecay,
                                      .momentum = momentum,
                                      .centered = centered};
  return {name, [=](const auto& groups, const auto& step) { return optim::RmsProp(groups, options, step); },
          [=](PlainWeight& w, double gradient, double rate, double decay) {
            gradient += decay * w.value;
            w.square = (0.9 * w.square) + (0.1 * gradient * gradient);
            if (centered) w.mean = (0.9 * w.mean) + (0.1 * gradient);
            w.velocity =
                (momentum * w.velocity) + (gradient / (std::sqrt(w.square - (w.mean * w.mean)) + 0.01));
            w.value -= rate * w.velocity;
          }};
}

inline std::vector<Formula> formulas() {
  return {
      {"Sgd",
       [](const auto& groups, const auto& step) {
         return optim::Sgd(groups, {.momentum = 0.5, .weight_decay = Formula::kDecay}, step);
       },
       [](PlainWeight& w, double gradient, double rate, double decay) {
         w.velocity = (0.5 * w.velocity) - (rate * (gradient + (decay * w.value)));
         w.value += w.velocity;
       }},
      {"Adam",
       [](const auto& groups, const auto& step) {
         return optim::Adam(
             groups, {.beta1 = 0.8, .beta2 = 0.95, .epsilon = 0.01, .weight_decay = Formula::kDecay}, step);
       },
       [](PlainWeight& w, double gradient, double rate, double decay) {
         plain_adam(w, gradient + (decay * w.value), rate);
       }},
      {"AdamW",
       [](const auto& groups, const auto& step) {
         return optim::AdamW(
             groups, {.beta1 = 0.8, .beta2 = 0.95, .epsilon = 0.01, .weight_decay = Formula::kDecay}, step);
       },
       [](PlainWeight& w, double gradient, double rate, double decay) {
         w.value *= 1 - (rate * decay);
         plain_adam(w, gradient, rate);
       }},
      rms_prop_formula("RmsProp", 0, false),
      rms_prop_formula("centered RmsProp", 0, true),
      rms_prop_formula("RmsProp with momentum", 0.5, false),
      rms_prop_formula("centered RmsProp with momentum", 0.5, true),
  };
}

/// Trains four parameters of the default device in two groups, and the same in double, while the rate
/// changes. One step has a NaN loss, and the first parameter is frozen for the first three. Returns the
/// relative error at the end.
double error_of_training(const Formula& formula, const optim::StepOptions& options, bool compiled,
                         std::int64_t largest_size, DType dtype = DType::float32);

/// Trains a sparse table and a dense bias, and the same in double, where only the rows that a step looked up
/// move. Each micro-batch looks the table up twice, with repeats. One step has a NaN loss, one leaves the
/// table out, and one also uses all of it. Returns the largest error of the weights and of the gradients'
/// norms.
double error_of_sparse_training(const Formula& formula, const optim::StepOptions& options, bool compiled,
                                DType dtype = DType::float32);

}  // namespace sluice::testing
